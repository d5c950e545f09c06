"""TIFF's directories of tags, in which EXIF is kept, copied entry for entry.

The libraries rebuild them, and lose or garble ISO, lens data and text that is not ASCII.
"""

import struct
from collections.abc import Container
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, LONG8 = 1, 2, 3, 4, 5, 7, 16
# By type: the bytes in a word, and the words in a value.
WORDS = dict.fromkeys((1, 2, 6, 7, 129), (1, 1)) | dict.fromkeys((3, 8), (2, 1)) | dict.fromkeys((4, 9, 11, 13), (4, 1))
WORDS |= dict.fromkeys((5, 10), (4, 2)) | dict.fromkeys((12, 16, 18), (8, 1))
GROUPS = (0x8769, 0x8825)  # EXIF and GPS, which are directories themselves
LARGEST_VALUE = 1 << 24
EMPTY_TIFF = b"II*\0\0\0\0\0"


class Entry(NamedTuple):
    kind: int
    data: bytes
    """Little-endian."""


Directory = dict[int, "Entry | Directory"]


def text(value: str) -> Entry:
    return Entry(ASCII, value.encode() + b"\0")


@dataclass(frozen=True)
class Tiff:
    file: BinaryIO
    order: str
    width: int
    """Of an offset: 4 bytes, or 8 in BigTIFF."""

    @classmethod
    def of(cls, file: BinaryIO) -> "Tiff":
        file.seek(0)
        header = file.read(4)
        return cls(file, "<" if header.startswith(b"II") else ">", 8 if b"+" in header else 4)

    def read(self, wanted: Container[int], unwanted: Container[int]) -> Directory:
        """Some tags of the first directory, and all but some of those in its groups."""
        found: Directory = {tag: self._entry(raw) for tag, raw in self._first().items() if tag in wanted}
        for group in found.keys() & GROUPS:
            listed = self._listing(int.from_bytes(found[group][1], "little"))  # type: ignore[arg-type]
            found[group] = {
                tag: self._entry(raw) for tag, raw in listed.items() if tag not in unwanted and raw[0] in WORDS
            }
        return found

    def find(self, *route: int) -> bytes:
        """A tag's data, by way of the tags that point to its directory."""
        listed = self._first()
        for tag in route[:-1]:
            listed = self._listing(int.from_bytes(self._entry(listed[tag]).data, "little"))
        return self._entry(listed[route[-1]]).data

    def add(self, tags: Directory) -> None:
        """Append a new first directory that lists the old one's tags and these."""
        own = self._first()
        following = self.file.read(self.width) if own else bytes(self.width)
        start = self._append_directory(tags, own, following)
        self.file.seek(self.width)
        self.file.write(self._offset(start))

    @property
    def _layouts(self) -> tuple[struct.Struct, struct.Struct]:
        count, entry = ("Q", "HHQ8s") if self.width == 8 else ("H", "HHI4s")
        return struct.Struct(self.order + count), struct.Struct(self.order + entry)

    def _offset(self, value: int) -> bytes:
        return value.to_bytes(self.width, "little" if self.order == "<" else "big")

    def _number(self, data: bytes) -> int:
        return int.from_bytes(data, "little" if self.order == "<" else "big")

    def _first(self) -> dict[int, tuple[int, int, bytes]]:
        self.file.seek(self.width)
        return self._listing(self._number(self.file.read(self.width)))

    def _listing(self, start: int) -> dict[int, tuple[int, int, bytes]]:
        """By tag: the type, the count, and the value or its offset."""
        count, entry = self._layouts
        self.file.seek(start)
        size = min(count.unpack(self.file.read(count.size))[0], 4096) * entry.size if start else 0
        return {tag: (kind, number, value) for tag, kind, number, value in entry.iter_unpack(self.file.read(size))}

    def _entry(self, raw: tuple[int, int, bytes]) -> Entry:
        kind, count, data = raw
        word, words = WORDS[kind]
        size = min(word * words * count, LARGEST_VALUE)
        if size > self.width:
            self.file.seek(self._number(data))
            data = self.file.read(size)
        return Entry(kind, np.frombuffer(data[:size], f"{self.order}u{word}").astype(f"<u{word}").tobytes())

    def _append(self, data: bytes) -> int:
        end = self.file.seek(0, 2)
        self.file.write(bytes(end % 2) + data)
        return end + end % 2

    def _append_directory(self, tags: Directory, listed: dict[int, tuple[int, int, bytes]], following: bytes) -> int:
        for tag, value in tags.items():
            if isinstance(value, dict):
                start = self._append_directory(value, {}, bytes(self.width))
                listed[tag] = LONG8 if self.width == 8 else LONG, 1, self._offset(start)
            else:
                word, words = WORDS[value.kind]
                data = np.frombuffer(value.data, f"<u{word}").astype(f"{self.order}u{word}").tobytes()
                place = data if len(data) <= self.width else self._offset(self._append(data))
                listed[tag] = value.kind, len(data) // (word * words), place
        count, entry = self._layouts
        return self._append(
            count.pack(len(listed)) + b"".join(entry.pack(tag, *listed[tag]) for tag in sorted(listed)) + following
        )
