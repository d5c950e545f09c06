"""The panel: its widgets, and what each of them does."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QLabel,
    QPlainTextEdit,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

import fuselet
from fuselet.viewer import dialogs, sources
from fuselet.viewer.brush import Brush
from fuselet.viewer.form import Form
from fuselet.viewer.guard import Closing, Drops
from fuselet.viewer.matching import Matching
from fuselet.viewer.scene import RELIEF, RESULT, SOURCE, Scene
from fuselet.viewer.task import Cancelled, Task, message_of

WELCOME = "Drop pictures or a folder here, or select layers and press Run."
KEYS = "T  flip between result and source\n, .  previous and next source"
BRUSH_KEYS = "\nS  take the sharpest frame here\n[ ]  brush size;  E  erase;  P  paint\nSpace  pan;  Ctrl+Z  undo"
MATCH = "Click the same things in both pictures, in the same order: at least two, and better five, far apart."


class Panel(QWidget):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self.viewer, self.task, self.form = viewer, Task(), Form()
        self.scene: Scene | None = None
        self.brush: Brush | None = None
        self.matching: Matching | None = None
        self._closing: Closing | None = None
        self.is_busy, self._output, self._layers = False, Path(), list[Any]()
        self.progress, self.views, self.command = QProgressBar(), QComboBox(), QPlainTextEdit(readOnly=True)
        self.message, self.chosen, self.keys = (
            QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText) for _ in range(3)
        )
        self.buttons: dict[str, Any] = {}
        layout = QVBoxLayout(self)
        rows: tuple[Any, ...] = (
            {
                "Files…": partial(self._choose, dialogs.files),
                "Folder…": partial(self._choose, dialogs.folder),
                "Layers": self._use_layers,
            },
            self.form,
            {"Run": self.run, "Cancel": self.task.cancel, "Match points": self.match},
            {"Save alignment…": self.save_alignment},
            self.progress,
            self.message,
            self.views,
            self.chosen,
            {"Brush": self.take_brush, "Open strokes…": self.open_strokes},
            self.keys,
            {"Save…": self.save},
            self.command,
        )
        for row in rows:
            layout.addLayout(self._row(row)) if isinstance(row, dict) else layout.addWidget(row)
        layout.addStretch()
        self.setMinimumWidth(300)
        self.command.setMaximumHeight(90)
        self.command.setToolTip("The command that gives the same picture")
        self.views.textActivated.connect(self.show_view)
        self.form.changed.connect(self._refresh)
        self.task.progressed.connect(self._show_progress)
        self.task.noted.connect(self._note)
        self.task.ended.connect(self._end)
        viewer.dims.events.point.connect(self._refresh)
        viewer.layers.events.inserted.connect(self._bind_keys)
        self.take_drops_on(self)
        self._say(WELCOME)

    def take_drops_on(self, widget: Any) -> None:
        drops = Drops(self, self.open)
        widget.setAcceptDrops(True)
        for own in (widget, *widget.findChildren(QWidget)):
            if own.acceptDrops():
                own.installEventFilter(drops)

    def open(self, paths: Sequence[str], retouch: str | None = None) -> None:
        if not self.is_busy and self._may_discard():
            self.form.paths = paths
            self._run(retouch)

    def run(self) -> None:
        if self._may_discard():
            self._run(None)

    def show_view(self, view: str) -> None:
        assert self.scene
        if self.brush and view == RELIEF:
            self.brush.put_down()
        self._attempt(partial(self.scene.show, view))
        self._refresh()

    def take_brush(self) -> None:
        assert self.scene and self.brush
        self.show_view(RESULT)
        self.brush.take_up()

    def open_strokes(self) -> None:
        if self._may_discard() and (path := dialogs.strokes(self)):
            self._load_strokes(path)

    def save(self) -> bool:
        """Whether it was saved."""
        assert self.scene
        session, path = self.scene.session, dialogs.to_save(self, self._output, dialogs.PICTURES)
        if not path or not dialogs.may_replace(self, session.outputs(path)):
            return False
        if is_saved := self._attempt(partial(session.save, path, overwrite=True)):
            self._output = path
            self._say(f"Saved {' and '.join(own.name for own in session.outputs(path))}.")
        return is_saved

    def match(self) -> None:
        def read(session: Any) -> tuple[Any, list[Any]]:
            if len(session.names) != 2:
                raise fuselet.InputError(f"points are matched between two pictures, and there are {len(session.names)}")
            return session, [session.original(0), session.original(1)]

        def show(found: tuple[Any, list[Any]]) -> None:
            self.matching = Matching(self.viewer, *found, self._rate_points)
            self._say(MATCH)

        if self._may_discard():
            self._start(read, show)

    def save_alignment(self) -> None:
        def save() -> None:
            assert self.matching
            alignment, path = (
                self.matching.alignment(),
                dialogs.to_save(self, self._output.with_name("alignment.json"), "*.json"),
            )
            if path and dialogs.may_replace(self, [path]):
                self.matching.session.save_alignment(alignment, path, overwrite=True)
                self.form.use_alignment(str(path))
                self._run(None)

        self._attempt(save)

    def _run(self, retouch: str | None) -> None:
        def show(session: Any) -> None:
            layers = self._layers
            shape = session.image.shape
            model = next(
                (own for own in layers if own.level_shapes[0][own.ndim - 2 : own.ndim].tolist() == list(shape)), None
            )
            axes = sources.Axes.of_layer(model or layers[0]) if layers else sources.Axes.of_image(session.image)
            for layer in layers:
                layer.visible = False
            self.scene = Scene(self.viewer, session, axes)
            self.views.addItems(self.scene.views)
            if session.strokes.size:
                self.brush = Brush(self.scene, self._say, self._refresh)
            self._closing = self._closing or Closing(self.window(), self._may_close)
            if retouch:
                self._load_strokes(retouch)

        self._start(lambda session: session.run(self.task.report), show)

    def _start(self, work: Callable[[Any], Any], then: Callable[[Any], None]) -> None:
        """Open the sources and work on them in the background. What is shown stays until that has gone well."""
        job, paths, options = self.form.job, self.form.paths, self.form.options

        def start() -> None:
            self._layers = layers = [] if paths else sources.image_layers(self.viewer)
            arrays = [] if paths else sources.pictures_of(self.viewer, layers, job)
            self.is_busy = True
            if self.brush:  # what was painted meanwhile would be lost
                self.brush.put_down()
            self._say("")
            self.task.start(
                lambda: work(fuselet.files.Session(job, paths or sources.images_of(arrays, layers, job), **options)),
                then,
            )

        self._attempt(start)

    def _end(self, then: Callable[[Any], None], outcome: Any) -> None:
        self.is_busy = False
        if isinstance(outcome, Exception):
            self._say("Cancelled." if isinstance(outcome, Cancelled) else message_of(outcome))
            return
        for part in (self.brush, self.scene, self.matching):
            if part:
                part.close()
        self.brush = self.scene = self.matching = None
        self.views.clear()
        first = Path(self.form.paths[0]).absolute() if self.form.paths else Path("result").absolute()
        self._output = first.with_name(re.sub(r"[*?\[\]]", "", first.stem) + f"_{self.form.job}.tif")
        self._attempt(partial(then, outcome))
        self._refresh()

    def _load_strokes(self, path: str) -> None:
        if self.scene and self.brush and self._attempt(partial(self.scene.session.open_strokes, path)):
            self.brush.start_afresh()
            self.take_brush()

    def _may_discard(self) -> bool:
        if not (self.scene and self.scene.session.has_unsaved_strokes):
            return True
        choice = dialogs.about_unsaved_strokes(self)
        return self.save() if choice == "save" else choice == "discard"

    def _may_close(self) -> bool:
        if may_close := self._may_discard():
            self.task.cancel()
        return may_close

    def _bind_keys(self, event: Any) -> None:
        def step(by: int, _layer: Any) -> None:
            if self.scene:
                self.scene.frame += by
                self._refresh()

        def flip(_layer: Any) -> None:
            if self.scene:
                self.show_view(SOURCE if self.scene.shown == RESULT else RESULT)

        if sources.OURS in event.value.metadata:
            for key, action in (("T", flip), (",", partial(step, -1)), (".", partial(step, 1))):
                event.value.bind_key(key, action, overwrite=True)

    def _choose(self, dialog: Callable[[Any], list[str]]) -> None:
        if paths := dialog(self):
            self.open(paths)

    def _use_layers(self) -> None:
        self.form.paths = []
        self._say("The selected layers will be used, from the bottom up. Press Run.")

    def _rate_points(self) -> None:
        assert self.matching
        try:
            residual = max(own.residual for own in self.matching.alignment().pictures)
            count = len(self.matching.points.data) // 2
            self._say(f"{count} pairs agree to {residual:.1f} pixels." if count > 2 else MATCH)
        except fuselet.InputError:
            self._say(MATCH)

    def _row(self, actions: dict[str, Callable[[], Any]]) -> Any:
        row = QHBoxLayout()
        for label, action in actions.items():
            self.buttons[label] = button = QPushButton(
                label, focusPolicy=Qt.FocusPolicy.TabFocus
            )  # Space is for panning
            button.clicked.connect(partial(lambda own, *_: own(), action))
            row.addWidget(button)
        return row

    def _attempt(self, action: Callable[[], Any]) -> bool:
        try:
            action()
        except Exception as error:
            self._say(message_of(error))
            return False
        return True

    def _show_progress(self, stage: str, done: int, total: int) -> None:
        self.progress.setRange(0, total)
        self.progress.setValue(done)
        self.progress.setFormat(f"{stage} %v of %m")

    def _note(self, text: str) -> None:
        self._say(f"{self.message.text()}\n{text}".strip())

    def _say(self, text: str) -> None:
        self.message.setText(text)
        self._refresh()

    def _refresh(self) -> None:
        """Offer what can be done now."""
        scene, is_idle = self.scene, not self.is_busy
        offered: dict[str, Any] = {
            "Run": is_idle,
            "Cancel": self.is_busy,
            "Save alignment…": self.matching,
            "Save…": scene,
        }
        offered |= {
            "Match points": self.form.job not in ("stack", "pansharpen"),
            "Brush": self.brush,
            "Open strokes…": self.brush,
        }
        for label, button in self.buttons.items():
            button.setVisible(bool(offered.get(label, True)))
            button.setEnabled(is_idle or label == "Cancel")
        self.form.setEnabled(is_idle)
        self.progress.setVisible(self.is_busy)
        self.message.setVisible(bool(self.message.text()))
        for widget in (self.views, self.chosen, self.keys, self.command):
            widget.setVisible(bool(scene))
        if scene:
            names = scene.session.names
            self.views.setCurrentText(scene.shown)
            self.chosen.setText(f"Source {scene.frame + 1} of {len(names)}: {Path(names[scene.frame]).name}")
            self.keys.setText(KEYS + BRUSH_KEYS * bool(self.brush))
            self.command.setPlainText(scene.session.command(self._output))
