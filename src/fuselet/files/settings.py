"""Settings files: a rule, its parameters and the number of levels, in TOML."""

import json
import logging
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fuselet.dtcwt.transform import MOST_LEVELS
from fuselet.errors import InputError, require_whole_number, unknown_name
from fuselet.formats.common import naming
from fuselet.fusion.catalogue import find_rule
from fuselet.rules.parameters import with_parameters

VERSION = 2
KEYS = ("version", "rule", "levels", "parameters")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    rule: str | None = None
    levels: int | None = None
    parameters: Mapping[str, object] = field(default_factory=dict)

    def as_toml(self) -> str:
        def lines(values: Mapping[str, object]) -> str:
            given = {key: value for key, value in values.items() if value is not None}
            # JSON spells strings, numbers and booleans as TOML does.
            return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in given.items())

        head = {"version": VERSION, "rule": self.rule, "levels": self.levels}
        return f"{lines(head)}\n[parameters]\n{lines(self.parameters)}"


def read_settings(path: Path) -> Settings:
    with naming(path, "read"):
        data = path.read_bytes()
    try:
        return _checked(tomllib.loads(data.decode("utf-8-sig")), path)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _checked(table: dict[str, object], path: Path) -> Settings:
    if not table:
        raise InputError('the file has no settings; add a line such as rule = "bp"')
    for key in table:
        if key not in KEYS:
            raise unknown_name("key", key, KEYS)
    if table.get("version", 1) not in (1, VERSION):
        raise InputError(f"version is {table['version']!r}, but this release of fuselet reads up to version {VERSION}")
    rule, levels, parameters = table.get("rule"), table.get("levels"), table.get("parameters", {})
    if not isinstance(rule, str | None):
        raise InputError(f'rule must be a name such as "bp", not {rule!r}')
    if not isinstance(parameters, dict):
        raise InputError(f"parameters must be a table, begun by the line [parameters], not {parameters!r}")
    if parameters and rule is None:
        raise InputError('there are parameters but no rule; add a line such as rule = "bp" above them')
    if table.get("version", 1) == 1 and rule == "thermal":
        parameters = _from_version_1(parameters, path)
    if rule is not None and ":" not in rule:
        with_parameters(find_rule(rule), parameters)
    return Settings(
        rule, None if levels is None else require_whole_number("levels", levels, 1, MOST_LEVELS), parameters
    )


def _from_version_1(thermal: dict[str, object], path: Path) -> dict[str, object]:
    """Its `threshold` was relative to the hottest thing, and its `infrared` of 0 meant "find out"."""
    if "threshold" in thermal:
        logger.warning("%s: threshold no longer applies, and is left out; warmth takes its place", path)
    return {name: value for name, value in thermal.items() if name != "threshold" and (name, value) != ("infrared", 0)}
