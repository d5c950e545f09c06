"""A comparison as one HTML page that needs no other file."""

import base64
import math
from collections.abc import Iterator, Mapping

import cv2
import jinja2
import numpy as np

from fuselet.evaluation.comparison import Comparison
from fuselet.evaluation.figure import z_score_figure
from fuselet.metrics.catalogue import METRICS
from fuselet.runtime.types import Array

LONGEST_SIDE = 2048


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
