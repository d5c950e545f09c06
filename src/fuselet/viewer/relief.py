"""A depth map as a surface in three dimensions, textured with the result."""

from typing import Any

import cv2
import numpy as np
from matplotlib.colors import to_rgb

from fuselet.viewer.sources import Axes

VERTICES = 300  # along the longer side
UNKNOWN_HEIGHT = 0.25  # of that side: how deep a stack is drawn whose step is not known


def relief_layer(viewer: Any, depth: Any, pyramids: list[list[Any]], channels: list[Any], axes: Axes) -> Any:
    rows, columns = (max(round(side * min(VERTICES / max(depth.shape), 1)), 2) for side in depth.shape)
    heights = cv2.GaussianBlur(cv2.resize(depth, (columns, rows), interpolation=cv2.INTER_AREA), (0, 0), 1)
    if axes.scale[0] == axes.scale[1] == 1:
        heights = (heights - heights.min()) * (UNKNOWN_HEIGHT * max(depth.shape) / (np.ptp(heights) or 1))
    down, across = np.mgrid[0 : 1 : rows * 1j, 0 : 1 : columns * 1j].reshape(2, -1)
    vertices = np.column_stack([heights.ravel(), down * (depth.shape[0] - 1), across * (depth.shape[1] - 1)])
    corners = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    faces = np.vstack([corners + np.array((0, 1, columns)), corners + np.array((1, columns + 1, columns))])
    texture: Any = 0
    for levels, (_, options) in zip(pyramids, channels, strict=True):
        (low, high), colour = options["contrast_limits"], to_rgb(options.get("colormap", "white"))
        texture = texture + (np.atleast_3d(np.nan_to_num(levels[-1])) - np.float32(low)) / (high - low) * colour
    return viewer.add_surface(
        (vertices, faces),
        name="surface",
        texture=np.uint8(255 * np.clip(texture, 0, 1)),
        texcoords=np.column_stack([across, 1 - down]),
        shading="none",
        **axes.placing(3),
    )
