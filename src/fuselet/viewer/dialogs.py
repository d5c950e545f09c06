"""The questions that the panel asks."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox

PICTURES = "Pictures (*.tif *.tiff *.png *.jpg *.jpeg *.webp)"
Button = QMessageBox.StandardButton


def in_order(paths: Sequence[str]) -> list[str]:
    """A file manager hands them over as they were clicked. This puts img2 before img10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), path.casefold()))


def files(parent: Any) -> list[str]:
    return in_order(QFileDialog.getOpenFileNames(parent, "Open pictures")[0])


def folder(parent: Any) -> list[str]:
    return [path] if (path := QFileDialog.getExistingDirectory(parent, "Open a folder of pictures")) else []


def strokes(parent: Any) -> str:
    return QFileDialog.getOpenFileName(parent, "Open strokes", "", "Strokes (*.strokes.png);;All files (*)")[0]


def to_save(parent: Any, suggested: Path, kinds: str) -> Path | None:
    """`may_replace` asks, since more than one file may be at stake."""
    name = QFileDialog.getSaveFileName(
        parent, "Save", str(suggested), kinds, options=QFileDialog.Option.DontConfirmOverwrite
    )[0]
    return (Path(name) if Path(name).suffix[1:2].isalpha() else Path(name + suggested.suffix)) if name else None


def may_replace(parent: Any, paths: Sequence[Path]) -> bool:
    names = " and ".join(path.name for path in paths if path.exists())
    return not names or _ask(parent, f"Replace {names}?", Button.Yes | Button.No, Button.No) == Button.Yes


def about_unsaved_strokes(parent: Any) -> str:
    answer = _ask(parent, "Your strokes are not saved.", Button.Save | Button.Discard | Button.Cancel, Button.Save)
    return {Button.Save: "save", Button.Discard: "discard"}.get(answer, "cancel")


def _ask(parent: Any, text: str, buttons: Any, default: Any) -> Any:
    box = QMessageBox(QMessageBox.Icon.Question, "fuselet", text, buttons, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(default)
    return Button(box.exec())
