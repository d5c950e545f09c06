"""The pixels of a stack's planes, which are pages of TIFFs, and frames made of several planes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.errors import InputError
from fuselet.formats.common import damaged, decoding
from fuselet.formats.segments import whole_segments
from fuselet.formats.stills import without_alpha
from fuselet.image import Array, Image, Stored, Window
from fuselet.image.stored import WindowDecoder

Decoder = Callable[..., Image]


@dataclass(frozen=True)
class Layout:
    """How a stack's pages hold their samples."""

    shaped: tuple[int, int, int, int]
    """Separate samples, rows, columns and interleaved samples."""
    dtype: np.dtype[Any]
    """In the file's byte order."""
    alpha: int | None = None
    premultiplied: bool = False
    inverted: bool = False
    palette: bytes = b""
    """Red, green and blue tables, if the samples are only indices."""
    has_windows: bool = False
    sample: int | None = None
    """The only one to use: tifffile saves three or four slices as the colours of one page."""

    @property
    def samples(self) -> int:
        if self.sample is not None:
            return 1
        return 3 if self.palette else self.shaped[0] * self.shaped[3] - (self.alpha is not None)


@dataclass(frozen=True)
class Plane:
    path: Path
    layout: Layout
    page: int
    offset: int | None = None
    """Of its samples, if they are raw. ImageJ's files over 4 GB have no header for any page but the first."""

    @property
    def stored(self) -> Stored:
        layout = self.layout
        window = self._raw if self.offset is not None else self._window if layout.has_windows else None
        window = window and WindowDecoder(
            window, None if self.offset is not None else whole_segments((1, layout.shaped[2]))
        )
        return Stored((*layout.shaped[1:3], layout.samples), np.dtype(layout.dtype.name), self._whole, window)

    def _whole(self) -> Image:
        if self.offset is not None:
            return self._raw(Window.whole(self.layout.shaped[1:3]))
        return self._image(self._from_page(lambda page: page.asarray().reshape(self.layout.shaped)))

    def _window(self, window: Window) -> Image:
        return self._segments(window) if self._segments else self._whole().read(window)

    @cached_property
    def _segments(self) -> Any:
        from fuselet.formats.tiff_windows import window_decoder

        return self._from_page(partial(window_decoder, self.path))

    def _from_page(self, read: Callable[[Any], Any]) -> Any:
        import tifffile

        with decoding(self.path), tifffile.TiffFile(self.path) as file:
            page: Any = file.pages[self.page]
            model = page.keyframe
            if (model.shaped[0], *model.shaped[2:], model.dtype.name) != (*self.layout.shaped, self.layout.dtype.name):
                raise InputError(f"{self.path} differs in size or type from the rest of its stack; export them again")
            return read(page)

    def _raw(self, window: Window) -> Image:
        assert self.offset is not None
        (planes, height, width, samples), dtype = self.layout.shaped, self.layout.dtype
        pixels = np.empty((planes, *window.shape, samples), dtype)
        with decoding(self.path), self.path.open("rb") as file:
            for index, plane in enumerate(pixels):
                for row, run in enumerate([plane] if window.shape[1] == width else plane, index * height + window.top):
                    file.seek(self.offset + (row * width + window.left) * samples * dtype.itemsize)
                    if file.readinto(run.reshape(-1).view(np.uint8).data) < run.nbytes:
                        raise damaged(self.path)
        return self._image(pixels if dtype.isnative else pixels.byteswap(inplace=True).view(dtype.name))

    def _image(self, pixels: Array) -> Image:
        layout = self.layout
        pixels = pixels[0] if len(pixels) == 1 else np.moveaxis(pixels[..., 0], 0, 2)
        if layout.sample is not None:
            return Image(pixels[..., layout.sample, None].copy())
        if layout.palette:
            return Image(np.frombuffer(layout.palette, np.uint8).reshape(3, -1).T[pixels[..., 0]])
        image = without_alpha(pixels, layout.alpha, layout.premultiplied)
        if layout.inverted:
            np.invert(image.pixels, out=image.pixels)
        return image


def joined(channels: Sequence[Stored]) -> Stored:
    """One frame from its channels, which are of one size and type."""
    if len(channels) == 1:
        return channels[0]
    count, windows = sum(own.shape[2] for own in channels), [own.decode_window for own in channels if own.decode_window]
    whole = partial(_side_by_side, [own.decode for own in channels], count)
    window = (
        WindowDecoder(partial(_side_by_side, windows, count), channels[0].tile)
        if len(windows) == len(channels)
        else None
    )
    return Stored((*channels[0].shape[:2], count), channels[0].dtype, whole, window)


def _side_by_side(decoders: Sequence[Decoder], count: int, *window: Window) -> Image:
    pixels, masks, start = np.empty(0), [], 0
    for decode in decoders:
        part = decode(*window)
        pixels = pixels if start else np.empty((*part.shape, count), part.dtype.name)
        pixels[..., start : start + part.channels] = part.pixels
        masks += [] if part.mask is None else [part.mask]
        start += part.channels
    return Image(pixels, reduce(np.minimum, masks) if masks else None)
