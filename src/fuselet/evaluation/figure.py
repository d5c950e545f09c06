"""Hill and Bull's figure 3: Z-scores by scene, and gathered by method."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fuselet.evaluation.comparison import Table

MARKERS = "os^vD<>pX*hP"


def z_score_figure(table: Table, methods: list[str]) -> bytes:
    """As SVG. Red bars are 1.96 standard errors of the mean, and blue ones a standard deviation."""
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    by_scene, by_method = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    count = len(table.scenes)
    for index, z in enumerate(table.z.T if count else []):
        style: dict[str, Any] = {
            "marker": MARKERS[index % len(MARKERS)],
            "color": f"C{index}",
            "linestyle": "",
            "markersize": 4.5,
        }
        by_scene.plot(np.arange(1, count + 1), z, **style)
        spread = z.std(ddof=1) if count > 1 else 0
        for half, width, colour in ((spread, 0.5, "#c6d8f2"), (1.96 * spread / np.sqrt(count), 0.7, "#f5b5b0")):
            by_method.bar(index, 2 * half, width, z.mean() - half, color=colour)
        by_method.hlines(z.mean(), index - 0.35, index + 0.35, "#b3261e")
        by_method.plot(index + np.linspace(-0.2, 0.2, count + 2)[1:-1], z, **style)
    by_scene.set(xlabel="scene", ylabel="Z-score")
    by_scene.locator_params(axis="x", integer=True)
    by_method.use_sticky_edges = False
    by_method.set_xticks(range(len(methods)), methods, rotation=30, ha="right", parse_math=False)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()
