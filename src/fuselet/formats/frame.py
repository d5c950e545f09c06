"""A picture in a file: what its header says, and how to decode it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fuselet.errors import InputError
from fuselet.formats.directories import Directory
from fuselet.runtime.types import Array
from fuselet.runtime.windows import Shape, Window

SOFTWARE = "fuselet"  # marks our outputs


@dataclass(frozen=True)
class Geo:
    profile: dict[str, Any]
    """rasterio's crs, transform and nodata, or ground control points and RPCs."""
    bands: dict[str, tuple[Any, ...]]
    """rasterio's descriptions, units, scales, offsets and colorinterp."""
    tags: dict[str, str]
    dtype: np.dtype[Any]
    """Of the values that the scales apply to."""


@dataclass(frozen=True)
class Microscopy:
    is_ome: bool
    rgb: bool
    pixel_size: tuple[float, float] | None = None
    """Width and height in µm."""
    z_step: float | None = None
    """In µm."""
    channels: dict[str, Any] = field(default_factory=dict)
    """Names, colours and display ranges, as tifffile writes them."""
    times: int = 1
    """Of a result: the time points that lie one below the other in it."""


@dataclass(frozen=True)
class Metadata:
    exif: Directory = field(default_factory=dict)
    xmp: bytes = b""
    profile: bytes = b""
    dpi: tuple[float, float] | None = None
    geo: Geo | None = None
    microscopy: Microscopy | None = None
    is_output: bool = False
    """Whether fuselet wrote the file."""


class Raster(NamedTuple):
    pixels: Array
    """Upright, (H, W, C), without alpha and not premultiplied."""
    mask: Array | None = None
    """Alpha in the pixels' type, or booleans that are False for nodata."""


@dataclass(frozen=True)
class Frame:
    path: Path
    shape: Shape
    """Once upright."""
    channels: int
    dtype: np.dtype[Any]
    metadata: Metadata
    decode: Callable[[], Raster]
    page: int | None = None
    """Its place in a file of several."""
    time: int = 0
    """Its time point in a file of several stacks."""
    rgb: bool = True
    window: Callable[[Window], Raster] | None = None
    """Decodes just a window, if the file allows that."""

    @property
    def name(self) -> str:
        return str(self.path) if self.page is None else f"{self.path} (frame {self.page + 1})"

    @property
    def bytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.channels * self.dtype.itemsize


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is truncated or damaged; copy or export it again")


@contextmanager
def naming(path: Path, action: str) -> Iterator[None]:
    """Turn the system's complaint about a file into a one-line error."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action} {path}: {error.strerror or error}") from error


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Whatever a decoding library raises means that the file is damaged."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise damaged(path) from error
