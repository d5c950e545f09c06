"""Rules by name."""

import runpy
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from fuselet.errors import InputError, unknown_name
from fuselet.rules.blending import Burt, Flom, Loza
from fuselet.rules.coherent import CauchyBP, Coherent
from fuselet.rules.context import Context
from fuselet.rules.exposure import Exposure
from fuselet.rules.focus import Focus
from fuselet.rules.hill_bull import BeliefPropagation
from fuselet.rules.joint import Joint
from fuselet.rules.likelihood import CauchyPrior, CauchyWindow, GgdPrior, Stable
from fuselet.rules.medical import Medical
from fuselet.rules.rule import Rule
from fuselet.rules.selection import Majority, Max
from fuselet.rules.thermal import Thermal
from fuselet.rules.wan import Cauchy

RULES: dict[str, type[Rule]] = {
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


# These expect the sources as their preset, or `enhance`, prepares them.
JOB_RULES: dict[str, type[Rule]] = {
    "thermal": Thermal,
    "medical": Medical,
    "exposure": Exposure,
    "context": Context,
    "focus": Focus,
}


def find_rule(rule: str | Rule) -> Rule:
    """The rule of this name, or in "file.py:Class", at its defaults. A rule itself is returned as it is.

    A name followed by "-bp" is that rule made coherent by belief propagation.
    """
    if isinstance(rule, str) and rule.endswith("-bp") and rule not in RULES:
        return Coherent(find_rule(rule.removesuffix("-bp")))
    if isinstance(rule, str) and ".py:" in rule:
        rule = _users_rule(*rule.rsplit(":", 1))
    elif isinstance(rule, str):
        if rule not in RULES | JOB_RULES:
            raise unknown_name("rule", rule, RULES)
        return (RULES | JOB_RULES)[rule]()
    if isinstance(rule, type) or not isinstance(rule, Rule):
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


def with_parameters(rule: Any, parameters: Mapping[str, object]) -> Rule:
    """A copy of a rule with some of its dataclass fields changed."""
    known = [item.name for item in fields(rule)] if is_dataclass(rule) else []
    for name in parameters:
        if name not in known:
            raise unknown_name(f"parameter of {type(rule).__name__}", name, known)
    return replace(rule, **parameters) if parameters else rule
