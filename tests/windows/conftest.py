"""Qt takes over its process, so these tests run in one of their own, which test_viewer.py starts."""

import time

import numpy as np
import pytest
from qtpy.QtCore import QMimeData, QPoint, Qt, QTimer, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtOpenGLWidgets import QOpenGLWidget
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QLineEdit, QMessageBox

from fuselet.viewer import window

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class User:
    """Works the window by its mouse and keys."""

    def __init__(self, panel):
        self.panel, self.viewer, self.window = panel, panel.viewer, panel.window()
        self.canvas, self.asked = self.window.findChild(QOpenGLWidget), []
        self.window.resize(1300, 850)
        QTest.qWaitForWindowExposed(self.window)

    def wait(self):
        deadline = time.monotonic() + 240
        while self.panel.is_busy and time.monotonic() < deadline:
            time.sleep(0.01)
            QApplication.processEvents()
        QTest.qWait(50)

    def press(self, label, *answers):
        self.will_answer(*answers)
        assert self.panel.buttons[label].isVisible()
        QTest.mouseClick(self.panel.buttons[label], LEFT)
        self.wait()

    def will_answer(self, *answers):
        """A path for each file dialog that comes, and a button's name for each question."""

        def answer():
            dialog = QApplication.activeModalWidget()
            if not dialog:
                return self.will_answer(*answers)
            self.will_answer(*answers[1:])
            if isinstance(dialog, QFileDialog):
                dialog.findChild(QLineEdit).setText(str(answers[0]))
                return QTest.keyClick(dialog.findChild(QLineEdit), Qt.Key.Key_Return)
            self.asked.append(dialog.text())
            return QTest.mouseClick(dialog.button(QMessageBox.StandardButton[answers[0]]), LEFT)

        if answers:
            QTimer.singleShot(100, answer)

    def _point(self, place, layer):
        camera, world = self.viewer.scene.camera, layer.data_to_world(place)[-2:]
        y, x = np.subtract(world, camera.center[-2:]) * camera.zoom
        return self.canvas.mapTo(
            self.window, QPoint(round(x + self.canvas.width() / 2), round(y + self.canvas.height() / 2))
        )

    def hover(self, place, layer):
        QTest.mouseMove(self.window.windowHandle(), self._point(place, layer))
        QTest.qWait(50)

    def drag(self, layer, *places):
        self.hover(places[0], layer)
        QTest.mousePress(self.window.windowHandle(), LEFT, PLAIN, self._point(places[0], layer))
        for place in places[1:]:
            self.hover(place, layer)
        QTest.mouseRelease(self.window.windowHandle(), LEFT, PLAIN, self._point(places[-1], layer))
        QTest.qWait(50)

    def key(self, key, *held):
        modifiers = PLAIN
        for name in held:
            modifiers |= Qt.KeyboardModifier[f"{name}Modifier"]
        self.window.activateWindow()
        QTest.keyClick(QApplication.focusWidget() or self.canvas, Qt.Key[f"Key_{key}"], modifiers)
        QTest.qWait(50)

    def choose(self, box, text):
        QTest.keyClicks(box, text)
        QTest.qWait(QApplication.keyboardInputInterval() + 50)

    def drop(self, *paths):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        for kind in (QDragEnterEvent, QDropEvent):
            QApplication.sendEvent(self.canvas, kind(QPoint(50, 50), Qt.DropAction.CopyAction, data, LEFT, PLAIN))
        self.wait()

    def sees(self):
        return self.viewer.screenshot(flash=False)[:700, :600, :3].astype(int)


@pytest.fixture
def user():
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    found = User(window.opened([]))
    yield found
    if found.panel.scene:
        found.panel.scene = None  # nothing to ask about
    found.viewer.close()
