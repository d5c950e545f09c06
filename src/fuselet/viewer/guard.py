"""What the panel takes over from its window: drops, and closing."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject

from fuselet.viewer.dialogs import in_order


class Drops(QObject):
    def __init__(self, parent: Any, take: Callable[[list[str]], None]) -> None:
        super().__init__(parent)
        self._take = take

    def eventFilter(self, _watched: Any, event: Any) -> bool:
        if event.type() not in (QEvent.Type.DragEnter, QEvent.Type.DragMove, QEvent.Type.Drop):
            return False
        paths = [str(Path(url.toLocalFile())) for url in event.mimeData().urls() if url.isLocalFile()]
        if paths:
            event.acceptProposedAction()
        if paths and event.type() == QEvent.Type.Drop:
            self._take(in_order(paths))
        return bool(paths)


class Closing(QObject):
    def __init__(self, window: Any, may_close: Callable[[], bool]) -> None:
        super().__init__(window)
        self._may_close = may_close
        window.installEventFilter(self)

    def eventFilter(self, _watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Close and not self._may_close():
            event.ignore()
            return True
        return False
