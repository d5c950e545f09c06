"""A comparison as CSV and JSON."""

import csv
import io
import json
import math
from collections.abc import Iterable
from dataclasses import asdict, astuple, fields
from typing import Any

from fuselet.evaluation.comparison import Comparison, Standing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def trial_rows(comparison: Comparison) -> list[dict[str, Any]]:
    """Every trial's scores, each followed by its Z-score."""
    z = {
        (metric, scene, method): value
        for metric, table in comparison.tables.items()
        for scene, row in zip(table.scenes, table.z.tolist(), strict=True)
        for method, value in zip(comparison.scored, row, strict=True)
    }
    rows = []
    for trial in comparison.trials:
        row: dict[str, Any] = {"scene": trial.scene, "method": trial.method, "seconds": trial.seconds}
        for metric in comparison.metrics:
            row |= {metric: trial.scores.get(metric), f"{metric}_z": z.get((metric, trial.scene, trial.method))}
        rows.append(row)
    return rows


def scores_csv(comparison: Comparison) -> str:
    rows = trial_rows(comparison)
    return _csv([rows[0], *(row.values() for row in rows)])


def tests_csv(comparison: Comparison) -> str:
    return _csv([[item.name for item in fields(Standing)], *map(astuple, comparison.standings)])


def as_json(comparison: Comparison) -> str:
    tables = {
        "scores": trial_rows(comparison),
        "tests": list(map(asdict, comparison.standings)),
        "failures": list(map(asdict, comparison.failures)),
    }
    finite = {
        title: [{name: _defined(value) for name, value in row.items()} for row in rows]
        for title, rows in tables.items()
    }
    return json.dumps({"methods": comparison.methods, "metric": comparison.metric, **finite}, indent=1)


EXPORTS = {"scores.csv": scores_csv, "tests.csv": tests_csv, "results.json": as_json}


def _defined(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _csv(rows: Iterable[Iterable[object]]) -> str:
    def cell(value: object) -> object:
        # An apostrophe stops a spreadsheet from running a name as a formula.
        return (
            f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS) else _defined(value)
        )

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue()
