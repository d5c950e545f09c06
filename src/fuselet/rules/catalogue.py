"""Rules by name."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from fuselet.errors import InputError, unknown_name
from fuselet.rules.cauchy import Cauchy
from fuselet.rules.protocol import Rule
from fuselet.rules.selection import BeliefPropagation, Max

RULES: dict[str, type[Rule]] = {"bp": BeliefPropagation, "cauchy": Cauchy, "max": Max}


def find_rule(rule: str | Rule) -> Rule:
    """The rule of this name at its defaults; a rule itself is returned as it is."""
    if isinstance(rule, str):
        if rule not in RULES:
            raise unknown_name("rule", rule, RULES)
        return RULES[rule]()
    if isinstance(rule, type) or not isinstance(rule, Rule):
        raise InputError(f"rule must be a name or an instance of a subclass of fuselet.rules.Rule, not {rule!r}")
    return rule


def with_parameters(rule: Any, parameters: Mapping[str, object]) -> Rule:
    """A copy of a rule with some of its dataclass fields changed."""
    known = [item.name for item in fields(rule)] if is_dataclass(rule) else []
    for name in parameters:
        if name not in known:
            raise unknown_name(f"parameter of {type(rule).__name__}", name, known)
    return replace(rule, **parameters) if parameters else rule
