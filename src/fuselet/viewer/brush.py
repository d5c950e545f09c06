"""Painting from a frame. napari's labels layer gives the brush and undo, and each label is a frame's number."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from qtpy.QtCore import QTimer

from fuselet.viewer.scene import Scene
from fuselet.viewer.task import message_of

SIZE = 1 / 40  # of the picture's longer side, to begin with


class Brush:
    def __init__(self, scene: Scene, say: Callable[[str], None], painted: Callable[[], None]) -> None:
        self.scene, self._say, self._painted = scene, say, painted
        self.layer: Any = None
        self._loader = ThreadPoolExecutor(1)
        self._timer = QTimer(singleShot=True, interval=0)  # a drag's many events need one repaint
        self._timer.timeout.connect(self.repaint)
        scene.viewer.dims.events.point.connect(self._follow_slider)
        scene.on_choice = self._follow_slider

    def take_up(self) -> None:
        scene = self.scene
        if self.layer not in list(scene.viewer.layers):
            self.layer = layer = scene.viewer.add_labels(
                scene.session.strokes, name="strokes", opacity=0, **scene.axes.placing(2)
            )
            layer.brush_size = max(round(SIZE * max(layer.data.shape)), 4)
            for event in (layer.events.labels_update, layer.events.paint, layer.events.set_data):
                event.connect(lambda _: self._timer.start())
            layer.events.selected_label.connect(self._follow_label)
            layer.bind_key("S", lambda _: self.pick_sharpest())
        scene.viewer.layers.selection.active, self.layer.visible, self.layer.mode = self.layer, True, "paint"
        self._follow_slider()

    def start_afresh(self) -> None:
        """After the strokes were replaced, when undoing would bring back the wrong ones."""
        if self.layer in list(self.scene.viewer.layers):
            self.scene.viewer.layers.remove(self.layer)
        self.repaint()

    def put_down(self) -> None:
        if self.layer:
            self.layer.mode, self.layer.visible = "pan_zoom", False

    def pick_sharpest(self) -> None:
        self.scene.frame = self.scene.session.sharpest(*self.layer.world_to_data(self.scene.viewer.cursor.position))

    def repaint(self) -> None:
        try:
            tiles = self.scene.session.update()
        except Exception as error:  # a frame's file may have gone
            self._say(message_of(error))
            return
        if tiles:
            self.scene.refresh(tiles)
            self._painted()

    def close(self) -> None:
        self.scene.viewer.dims.events.point.disconnect(self._follow_slider)
        self._timer.stop()
        self._loader.shutdown(wait=False, cancel_futures=True)
        if self.layer in list(self.scene.viewer.layers):
            self.scene.viewer.layers.remove(self.layer)

    def _follow_slider(self) -> None:
        if self.layer:
            self.layer.selected_label = self.scene.frame + 1
            self._loader.submit(lambda: self.scene.session.load(self.layer.selected_label - 1))

    def _follow_label(self) -> None:
        if number := self.layer.selected_label:  # 0 erases
            self.scene.frame = number - 1
