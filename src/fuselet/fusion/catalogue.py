"""Rules and methods by name, and the one place where a job's options become its method."""

import runpy
from collections.abc import Mapping
from typing import Any

from fuselet.engine.method import Hybrid, Method, RuleMethod
from fuselet.errors import InputError, unknown_name
from fuselet.fusion.methods.context import Context
from fuselet.fusion.methods.exposure import Exposure
from fuselet.fusion.methods.focus.method import Focus
from fuselet.fusion.methods.importance import WithImportance
from fuselet.fusion.methods.joint import Joint
from fuselet.fusion.methods.medical import Medical
from fuselet.fusion.methods.thermal import Thermal
from fuselet.rules import (
    BeliefPropagation,
    Burt,
    Cauchy,
    CauchyBP,
    CauchyPrior,
    CauchyWindow,
    Coherent,
    Flom,
    GgdPrior,
    Loza,
    Majority,
    Max,
    Rule,
    Stable,
)
from fuselet.rules.parameters import with_parameters

RULES: dict[str, type[Rule | Method]] = {
    "joint": Joint,
    "bp": BeliefPropagation,
    "cauchy": Cauchy,
    "cauchy-window": CauchyWindow,
    "cauchy-bp": CauchyBP,
    "stable": Stable,
    "max": Max,
    "majority": Majority,
    "burt": Burt,
    "flom": Flom,
    "loza": Loza,
    "cauchy-prior": CauchyPrior,
    "ggd-prior": GgdPrior,
}
PRESETS: dict[str, type[Method]] = {"thermal": Thermal, "medical": Medical, "exposure": Exposure}
NAMES = RULES | PRESETS | {"context": Context, "focus": Focus}
PREPARING = {"infrared", "black_hot", "deghost"}  # the presets' parameters that serve any rule

RuleLike = str | Rule | Method | None
Parameters = Mapping[str, object] | None


def fusion_method(rule: RuleLike, preset: str | None = None, parameters: Parameters = None) -> Method:
    """The preset prepares the sources. It weighs them too, unless the rule is another than "joint"."""
    if preset is None:
        return Hybrid(find_method(rule or "joint", parameters))
    if not isinstance(preset, str) or preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    chosen = find_rule(preset if not rule or rule == "joint" else rule)
    if isinstance(chosen, PRESETS[preset]):
        return find_method(chosen, parameters)
    others = dict(parameters or {})
    preparing = {name: others.pop(name) for name in others.keys() & PREPARING}
    return Hybrid(find_method(chosen, others), find_method(preset, preparing))


def enhancement_method(rule: RuleLike, parameters: Parameters = None) -> Method:
    """Any rule but `context` is used with Wan et al.'s importance map."""
    method = find_method(rule or "context", parameters)
    return method if isinstance(method, Context) else WithImportance(method)


def find_method(rule: RuleLike, parameters: Parameters = None) -> Method:
    found = with_parameters(find_rule(rule), parameters or {})
    return found if isinstance(found, Method) else RuleMethod(found)


def find_rule(rule: RuleLike) -> Any:
    """The rule or method of this name, or in "file.py:Class", at its defaults. One itself is returned as it is.

    A name followed by "-bp" is that rule made coherent by belief propagation.
    """
    if isinstance(rule, str) and rule.endswith("-bp") and rule not in RULES:
        return Coherent(find_rule(rule.removesuffix("-bp")))
    if isinstance(rule, str) and ".py:" in rule:
        rule = _users_rule(*rule.rsplit(":", 1))
    elif isinstance(rule, str):
        if rule not in NAMES:
            raise unknown_name("rule", rule, RULES)
        return NAMES[rule]()
    if not isinstance(rule, Rule | Method):
        raise InputError(f"rule must be a name or an instance of a subclass of fuselet.rules.Rule, not {rule!r}")
    return rule


def _users_rule(file: str, name: str) -> Any:
    try:
        names = runpy.run_path(file)
        if name in names:
            return names[name]()
    except Exception as error:
        raise InputError(f"cannot load the rule {name} from {file}: {type(error).__name__}: {error}") from error
    raise InputError(f"{file} defines no rule called {name}")
