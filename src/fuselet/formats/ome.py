"""What OME-XML says of images, and of the files and pages that hold them.

tifffile's own series open every file of a set for each of its files, ignore companion files, and fill in missing
planes with zeros.
"""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from fuselet.errors import InputError
from fuselet.formats.measures import TIMES, interval, micrometres, number
from fuselet.image import Array, Geometry, Image
from fuselet.runtime.limits import check_size

CHANNEL_KEYS = re.compile(r"Name|Color|Fluor|(Emission|Excitation)Wavelength(Unit)?|\w+(Mode|Method|Type)")
MODULO_AXES = {"angle": "A", "phase": "P", "tile": "R", "lifetime": "H", "lambda": "E"}
OWN_UUID = re.compile(r"""(<(?:\w+:)?OME\b[^>]*?)\sUUID=["']([^"']*)["']""")
PREVIEW_NAMES = re.compile(r"(thumbnail|label|macro|overview|preview)( image)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Series:
    """One OME Image."""

    name: str
    pixels: Element
    modulo: list[Element]
    """Further axes, each folded into Z, C or T."""
    opened: dict[Any, list[Image]] = field(default_factory=dict)
    """So that the files of a set share its images."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.size("Y"), self.size("X")

    @property
    def frames(self) -> int:
        return self.size("Z") * self.size("T")

    @cached_property
    def first_pages(self) -> dict[str, int]:
        """By the file's name."""
        return {_file_of(data): int(data.get("IFD", 0)) for data in reversed(self.pixels.findall("{*}TiffData"))}

    def size(self, axis: str) -> int:
        return int(self.pixels.attrib[f"Size{axis}"])

    def planes(self, samples: int) -> tuple[Array, str]:
        """The (file's name, page) of each plane, or None, and the array's axes. The name is empty if not given."""
        axes = self.pixels.attrib["DimensionOrder"][:1:-1]
        shape = [max(self.size(axis) // (samples if axis == "C" else 1), 1) for axis in axes]
        planes = np.full(math.prod(shape), None)
        for data in self.pixels.findall("{*}TiffData") or [Element("TiffData")]:
            corner = [int(data.get(f"First{axis}", 0)) for axis in axes]
            if any(index >= size for index, size in zip(corner, shape, strict=True)):
                continue  # left behind by a crop
            start, name = int(np.ravel_multi_index(corner, shape)), _file_of(data)
            count = int(data.get("PlaneCount", data.get("NumPlanes", 1 if "IFD" in data.attrib else 0))) or planes.size
            for step in range(min(count, planes.size - start)):
                planes[start + step] = name, int(data.get("IFD", 0)) + step
        for along in self.modulo:
            first, last, stride = (number(along.get(key)) for key in ("Start", "End", "Step"))
            size = len(along.findall("{*}Label")) or round((last - first) / (stride or 1)) + 1
            if along.tag[-1] != "C":
                index = axes.index(along.tag[-1]) + 1
                shape[index - 1 : index] = shape[index - 1] // size, size
                axes = axes[:index] + MODULO_AXES.get(along.get("Type", ""), "Q") + axes[index:]
        return planes.reshape(shape), axes

    @property
    def geometry(self) -> Geometry:
        given = self.pixels.get
        x, y, z = (micrometres(given(f"PhysicalSize{own}"), given(f"PhysicalSize{own}Unit", "µm")) for own in "XYZ")
        between = interval(given("TimeIncrement"), given("TimeIncrementUnit", "s"))
        return Geometry(pixel_size=(x, y or x) if x else None, z_step=z, interval=between)

    @property
    def kept(self) -> dict[str, Any]:
        """What passes to a result about its channels."""
        listed = self.pixels.findall("{*}Channel")
        channels = tuple({key: own for key, own in one.items() if CHANNEL_KEYS.fullmatch(key)} for one in listed)
        bits = int(number(self.pixels.get("SignificantBits")))
        return ({"Channel": channels} if any(channels) else {}) | ({"SignificantBits": bits} if bits else {})


@dataclass(frozen=True)
class Description:
    companion: str
    """The file that has the description, if this one only points there."""
    series: list[Series]
    by_file: dict[str, list[int]]
    """Which of them have planes in a file, by its name."""
    names: dict[str, str]
    """Of the files, by their UUIDs."""


def parse(xml: str) -> tuple[Description, str]:
    """With the file's own UUID, which is all that differs between the descriptions in a set."""
    own = OWN_UUID.search(xml)
    return _parse(xml[: own.end(1)] + xml[own.end() :] if own else xml), own[2] if own else ""


def check(path: Path, series: Series) -> None:
    """Before anything is made from the sizes that it claims."""
    check_size(path, (*series.shape, series.size("C")), series.frames)
    if series.frames * series.size("C") > 10_000_000:
        raise InputError(f"{path} has too many planes; save fewer channels or time points in one file")


def is_preview(series: Series, main: Series) -> bool:
    """A thumbnail, a slide's label, or the same field in fewer pixels."""
    if series.shape == main.shape:
        return False
    sizes = series.geometry.pixel_size, main.geometry.pixel_size
    same_field = (
        sizes[0] and sizes[1] and abs(sizes[0][0] * series.shape[1] - sizes[1][0] * main.shape[1]) < sizes[0][0]
    )
    return series.frames == 1 or bool((same_field and sizes[0] != sizes[1]) or PREVIEW_NAMES.fullmatch(series.name))


def header_for(image: Image, kept: dict[str, Any], gain: float, channels: int) -> dict[str, Any]:
    """As tifffile takes it, for values that are `gain` times the source's."""
    geometry, header = image.geometry, dict[str, Any]()
    if geometry.pixel_size and not geometry.size_unit:
        header["PhysicalSizeX"], header["PhysicalSizeY"] = geometry.pixel_size
    if geometry.z_step:
        header["PhysicalSizeZ"] = geometry.z_step
    if geometry.interval and geometry.interval[1] in TIMES:
        header["TimeIncrement"], header["TimeIncrementUnit"] = geometry.interval
    if len(kept.get("Channel", ())) == channels:
        header["Channel"] = list(kept["Channel"])
    if gain == 1 and "SignificantBits" in kept:
        header["SignificantBits"] = kept["SignificantBits"]
    return header


@lru_cache(maxsize=2)  # a set's companion, and what points to it
def _parse(xml: str) -> Description:
    root = fromstring(xml)
    modulo = {note.get("ID"): note.findall(".//{*}Modulo/*") for note in root.iterfind("{*}StructuredAnnotations/*")}
    pointer, found = root.find("{*}BinaryOnly"), list[Series]()
    by_file, names = dict[str, list[int]](), dict[str, str]()
    for image in root.iterfind("{*}Image"):
        if (pixels := image.find("{*}Pixels")) is None:
            continue
        for name in {_file_of(data) for data in pixels.iterfind("{*}TiffData")} or ([] if found else [""]):
            by_file.setdefault(name, []).append(len(found))
        names |= {(data.findtext("{*}UUID") or "").strip(): _file_of(data) for data in pixels.iterfind("{*}TiffData")}
        notes = [along for note in image.iterfind("{*}AnnotationRef") for along in modulo.get(note.get("ID"), ())]
        found.append(Series(image.get("Name", ""), pixels, notes))
    names.pop("", None)
    return Description("" if pointer is None else _base(pointer.get("MetadataFile", "")), found, by_file, names)


def _file_of(data: Element) -> str:
    uuid = data.find("{*}UUID")
    return "" if uuid is None else _base(uuid.get("FileName", ""))


def _base(name: str) -> str:
    """A relative path, whichever system wrote it. An absolute one is taken to be in the same folder."""
    path = PureWindowsPath(name)
    return path.name if path.anchor else path.as_posix() if name else ""
