"""Two pictures side by side, in which the user clicks the same things."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

import fuselet
from fuselet.viewer import pyramids
from fuselet.viewer.sources import OURS

GAP = 0.03  # of their height


class Matching:
    def __init__(self, viewer: Any, session: Any, pictures: list[Any], changed: Callable[[], None]) -> None:
        self.viewer, self.session = viewer, session
        self.shapes, self._layers = [own.shape[:2] for own in pictures], list[Any]()
        self._hidden = [layer for layer in viewer.layers if layer.visible]
        for layer in self._hidden:
            layer.visible = False
        height, left = max(shape[0] for shape in self.shapes), 0.0
        for number, own in enumerate(pictures, 1):
            index, options = pyramids.channels_of(own := own[..., : 3 if own.shape[2] > 2 else 1], True)[0]
            scale, self._border = height / len(own), left - GAP * height / 2
            options |= {
                "scale": (scale, scale),
                "translate": np.add((0, left), (scale - 1) / 2),
                "metadata": {OURS: True},
            }
            self._layers.append(viewer.add_image(own[..., index], name=f"picture {number}", **options))
            left += scale * own.shape[1] + GAP * height
        style = {"symbol": "ring", "face_color": "yellow", "border_width": 0, "size": height / 30}
        self.points = viewer.add_points(ndim=2, name="matches", metadata={OURS: True}, **style)
        self.points.mode = "add"
        self.points.events.data.connect(lambda _: self._number())
        self.points.events.data.connect(lambda _: changed())
        viewer.reset_view()

    def alignment(self) -> "fuselet.Alignment":
        """The larger picture stays put."""
        points, is_second = self.points.data, self.points.data[:, 1] > self._border
        places = [
            np.reshape([layer.world_to_data(point)[::-1] for point in points[is_second == side]], (-1, 2))
            for side, layer in enumerate(self._layers)
        ]
        return fuselet.Alignment.from_points(self.shapes, places, int(np.prod(self.shapes, axis=1).argmax()))

    def close(self) -> None:
        for layer in (self.points, *self._layers):
            with suppress(ValueError):  # the user has removed it
                self.viewer.layers.remove(layer)
        for layer in self._hidden:
            layer.visible = True

    def _number(self) -> None:
        is_second = self.points.data[:, 1] > self._border
        numbers = np.where(is_second, is_second.cumsum(), (~is_second).cumsum())
        self.points.text = {"string": list(map(str, numbers)), "color": "yellow", "anchor": "upper_left"}
