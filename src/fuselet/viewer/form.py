"""The part of the panel that says what to do."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QListWidget, QListWidgetItem, QSizePolicy, QVBoxLayout, QWidget

JOBS = {
    "stack": "Stack focus",
    "fuse": "Fuse",
    "thermal": "Fuse infrared with visible",
    "medical": "Fuse medical scans",
    "exposure": "Fuse exposures",
    "enhance": "Enhance (night first, then day)",
    "pansharpen": "Pansharpen (pan first, then bands)",
}
# Each switch's label, its default, and the jobs that have it.
SWITCHES = {
    "align": ("Align", False, set(JOBS) - {"pansharpen"}),
    "crop": ("Crop to what all frames cover", True, {"stack"}),
    "black_hot": ("Warm things are dark in the infrared", False, {"thermal"}),
    "tint": ("Tint warm things", True, {"thermal"}),
    "deghost": ("Leave out what moved", True, {"exposure"}),
    "muted": ("Mute what is borrowed from the day", False, {"enhance"}),
}


class Form(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.alignment: str | None = None
        self.jobs, self.listing = QComboBox(), QListWidget()
        self.switches = {name: QCheckBox(label, checked=default) for name, (label, default, _) in SWITCHES.items()}
        self.jobs.addItems(list(JOBS.values()))
        self.jobs.currentIndexChanged.connect(self._offer_switches)
        self.listing.setDragDropMode(QListWidget.DragDropMode.InternalMove)
        self.listing.setToolTip("Drag to change the order")
        self.listing.setMaximumHeight(70)
        self.switches["align"].clicked.connect(self._forget_alignment)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.listing, self.jobs, *self.switches.values()):
            layout.addWidget(widget)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.paths = []
        self._offer_switches()

    @property
    def job(self) -> str:
        return list(JOBS)[self.jobs.currentIndex()]

    @job.setter
    def job(self, name: str) -> None:
        self.jobs.setCurrentIndex(list(JOBS).index(name))

    @property
    def paths(self) -> list[str]:
        return [self.listing.item(row).data(Qt.ItemDataRole.UserRole) for row in range(self.listing.count())]

    @paths.setter
    def paths(self, paths: Sequence[str]) -> None:
        self.listing.clear()
        for path in paths:
            QListWidgetItem(Path(path).name or path, self.listing).setData(Qt.ItemDataRole.UserRole, path)
        self.listing.setVisible(bool(paths))
        self._forget_alignment()

    @property
    def options(self) -> dict[str, Any]:
        """As a session takes them."""
        values = {name: box.isChecked() for name, box in self.switches.items() if self.job in SWITCHES[name][2]}
        options = {name: values.pop(name) for name in ("align", "crop") if name in values}
        parameters = {name: value for name, value in values.items() if value != SWITCHES[name][1]}
        return options | {"parameters": parameters, "alignment": self.alignment if options.get("align") else None}

    def use_alignment(self, path: str) -> None:
        self.alignment = path
        self.switches["align"].setChecked(True)
        self.switches["align"].setText(f"Align by {Path(path).name}")

    def _forget_alignment(self) -> None:
        self.alignment = None
        self.switches["align"].setText(SWITCHES["align"][0])

    def _offer_switches(self) -> None:
        for name, box in self.switches.items():
            box.setVisible(self.job in SWITCHES[name][2])
        self.switches["align"].setChecked(self.job == "stack" or bool(self.alignment))
        self.changed.emit()
