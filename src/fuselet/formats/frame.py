"""A picture in a file: what its header says, and how to decode it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError
from fuselet.runtime.kernel import Array
from fuselet.runtime.windows import Shape


@dataclass(frozen=True)
class Metadata:
    tags: dict[str, tuple[str, Any]] = field(default_factory=dict)
    """EXIF, XMP, resolution and colour profile: OpenImageIO's name, then its type and the value."""


@dataclass(frozen=True)
class Frame:
    path: Path
    name: str
    shape: Shape
    """Once upright."""
    channels: int
    dtype: np.dtype[Any]
    metadata: Metadata
    decode: Callable[[], Array]
    """Gives upright (H, W, C) pixels."""


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is truncated or damaged; copy or export it again")


@contextmanager
def naming(path: Path, action: str) -> Iterator[None]:
    """Turn the system's complaint about a file into a one-line error."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action} {path}: {error.strerror or error}") from error
