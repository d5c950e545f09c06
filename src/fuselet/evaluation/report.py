"""A comparison as one HTML page that needs no other file."""

import base64
import io
import math
from collections.abc import Iterator, Mapping
from typing import Any

import cv2
import jinja2
import numpy as np
from matplotlib.figure import Figure

from fuselet.evaluation.comparison import Comparison, Table
from fuselet.metrics.catalogue import METRICS
from fuselet.runtime.types import Array

LONGEST_SIDE = 2048
MARKERS = "os^vD<>pX*hP"


def preview(pixels: Array) -> str:
    """A picture as a JPEG address. Deeper types are stretched to their own range."""
    pixels = np.atleast_3d(pixels)
    shown = np.ascontiguousarray(pixels[..., 2::-1] if pixels.shape[2] >= 3 else pixels[..., :1])
    if shown.dtype != np.uint8:
        values = np.nan_to_num(shown.astype(np.float32), posinf=0, neginf=0)
        shown = np.rint((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8)
    shrink = LONGEST_SIDE / max(shown.shape[:2])
    if shrink < 1:
        shown = cv2.resize(
            shown, [math.ceil(side * shrink) for side in shown.shape[1::-1]], interpolation=cv2.INTER_AREA
        )
    flags = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return _address("image/jpeg", cv2.imencode(".jpg", shown, flags)[1].tobytes())


def as_html(comparison: Comparison, title: str, previews: Mapping[str, list[tuple[str, str]]]) -> Iterator[str]:
    """`previews` gives each scene's labelled pictures."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters["number"] = lambda value, style=".4f": "" if math.isnan(value) else format(value, style)
    table = comparison.tables[comparison.metric]
    return environment.get_template("report.html").generate(
        title=title,
        comparison=comparison,
        metrics=METRICS,
        table=table,
        figure=_address("image/svg+xml", z_score_figure(table, comparison.scored)),
        previews=[(scene, pictures) for scene, pictures in previews.items() if pictures],
    )


def _address(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def z_score_figure(table: Table, methods: list[str]) -> bytes:
    """Hill and Bull's figure 3, as SVG. Red bars are 1.96 standard errors, and blue ones a standard deviation."""
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    by_scene, by_method = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    count = len(table.scenes)
    for index, z in enumerate(table.z.T if count else []):
        style: dict[str, Any] = {"marker": MARKERS[index % len(MARKERS)], "color": f"C{index}", "ls": "", "ms": 4.5}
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
