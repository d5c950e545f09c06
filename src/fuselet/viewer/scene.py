"""The layers that show a finished session."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from fuselet.viewer import pyramids
from fuselet.viewer.relief import relief_layer
from fuselet.viewer.sources import Axes

RESULT, SOURCE, RELIEF = "result", "source", "3-D surface"


class Scene:
    """One view is shown at a time, and its layers are made when it first is."""

    def __init__(self, viewer: Any, session: Any, axes: Axes) -> None:
        self.viewer, self.session, self.axes = viewer, session, axes.from_corner(session.corner)
        self.views = [RESULT, SOURCE, *session.maps, *([RELIEF] if "depth" in session.maps else ())]
        self.on_choice: Callable[[], None] = lambda: None
        self.layers: dict[str, list[Any]] = {}
        self.shown, self._chosen, self._pyramids = RESULT, 0, list[list[Any]]()
        meaning = session.image.meaning
        self._channels = pyramids.channels_of(session.image.pixels, meaning.rgb, meaning.channels.get("Channel", ()))
        self._add(RESULT)
        self._add(SOURCE)
        viewer.layers.selection.active = self.layers[RESULT][0]
        viewer.reset_view()

    def show(self, view: str) -> None:
        was_deep, selected = self.shown == RELIEF, set(self.viewer.layers.selection)
        if was_deep:  # its texture would be out of date next time
            self._remove(RELIEF)
        self.shown = view
        for name, layers in self.layers.items():
            for layer in layers:
                layer.visible = layer.visible and name == view
        self.viewer.dims.ndisplay = 3 if view == RELIEF else 2
        if not any(layer in self.viewer.layers for layer in self.layers.get(view, ())):
            self._add(view)
            self.viewer.layers.selection = {own for own in selected if own in self.viewer.layers}
        is_one_of_many = view != RESULT and not self._is_stack
        for index, layer in enumerate(self.layers[view]):
            layer.visible = not is_one_of_many or index == self._chosen
        if was_deep or view == RELIEF:
            self.viewer.reset_view()
        if view == RELIEF:
            self.viewer.scene.camera.angles = (0, 25, -15)

    @property
    def frame(self) -> int:
        """The source that is chosen."""
        if not self._has_slider:
            return self._chosen
        index = (self.viewer.dims.point[-3] - self.axes.translate[0]) / self.axes.scale[0]
        return int(np.clip(round(index), 0, len(self.session.names) - 1))

    @frame.setter
    def frame(self, index: int) -> None:
        self._chosen = index = int(np.clip(index, 0, len(self.session.names) - 1))
        if self._has_slider:
            self.viewer.dims.set_point(self.viewer.dims.ndim - 3, self.axes.translate[0] + index * self.axes.scale[0])
        self.on_choice()
        if not self._is_stack:
            for view in (SOURCE, "weights"):
                for k, layer in enumerate(self.layers.get(view, ())):
                    layer.visible = view == self.shown and k == index

    def refresh(self, tiles: list[Any]) -> None:
        for levels, layer in zip(self._pyramids, self.layers[RESULT], strict=True):
            pyramids.refresh(levels, tiles)
            layer.refresh(thumbnail=False, extent=False)

    def close(self) -> None:
        self.viewer.dims.ndisplay = 2
        for view in list(self.layers):
            self._remove(view)

    @property
    def _is_stack(self) -> bool:
        return "depth" in self.session.maps

    @property
    def _has_slider(self) -> bool:
        return self._is_stack and any(layer in self.viewer.layers for layer in self.layers.get(SOURCE, ()))

    def _remove(self, view: str) -> None:
        for layer in self.layers.pop(view, ()):
            with suppress(ValueError):  # the user has
                self.viewer.layers.remove(layer)

    def _add(self, view: str) -> None:
        session, flat, count = self.session, self.axes.placing(2), len(self.session.names)
        pixels = session.image.pixels

        def add(levels: list[Any], name: str, **options: Any) -> Any:
            name = f"{name} {options.pop('label', '')}".strip()
            data = levels if levels[1:] else levels[0]
            return self.viewer.add_image(
                data, name=name, multiscale=len(levels) > 1, visible=view == self.shown, **options
            )

        if view == RESULT:
            self._pyramids = [pyramids.pyramid(pixels[..., index]) for index, _ in self._channels]
            layers = [
                add(own, view, **flat | options)
                for own, (_, options) in zip(self._pyramids, self._channels, strict=True)
            ]
        elif view == SOURCE and self._is_stack:
            read, layers = lru_cache(1)(session.source), []
            for index, options in self._channels:
                picture = partial(lambda own, frame: read(frame)[..., own], index)
                frames = pyramids.Frames.at_every_level(picture, (count, *pixels[..., index].shape), pixels.dtype)
                layers.append(add(frames, "frames", **self.axes.placing(3) | options))
        elif view == SOURCE:
            layers = []
            for number, own in enumerate(map(session.source, range(count)), 1):
                index, options = pyramids.channels_of(own := own[..., : 3 if own.shape[2] > 2 else 1], True)[0]
                layers.append(add(pyramids.pyramid(own[..., index]), f"source {number}", **flat | options))
        elif view == "weights":
            placing = self.axes.placing(2, round(len(pixels) / session.maps[view].shape[1]))
            layers = [
                add([own], f"weight {k}", contrast_limits=(0, 1), **placing)
                for k, own in enumerate(session.maps[view], 1)
            ]
        elif view == RELIEF:
            layers = [relief_layer(self.viewer, session.maps["depth"], self._pyramids, self._channels, self.axes)]
        else:
            limits, colours = ((0, max(count - 1, 1)), "turbo") if view == "depth" else ((0, 1), "gray")
            layers = [add(pyramids.pyramid(session.maps[view]), view, contrast_limits=limits, colormap=colours, **flat)]
        self.layers[view] = layers
