"""A job whose result stays in memory, to be looked at, retouched and then saved."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fuselet.alignment.aligning import Aligner
from fuselet.alignment.placing import in_register
from fuselet.alignment.record import Alignment
from fuselet.engine.job import Result, to_bits
from fuselet.errors import InputError
from fuselet.files.destination import check_destination, write_text
from fuselet.files.listing import PathLike, files_of
from fuselet.files.options import Options
from fuselet.files.planning import plan_memory
from fuselet.files.route import fitted
from fuselet.files.saving import save
from fuselet.files.session_jobs import Request
from fuselet.formats.reading import open_images
from fuselet.formats.writing import format_of
from fuselet.fusion.job import FusionJob
from fuselet.image import Array, Image, Lazy, Window
from fuselet.image.lazy import in_memory, mapped
from fuselet.image.samples import as_type
from fuselet.image.stored import all_loaded, loaded
from fuselet.runtime.progress import shown_by
from fuselet.runtime.threads import Workers
from fuselet.stacking.aligned import AlignedStack
from fuselet.stacking.job import StackJob
from fuselet.stacking.retouch import Retoucher
from fuselet.stacking.strokes import brushed, numbers_in

Progress = Callable[[str, int, int], None]


class Session:
    """Opens the sources. After `run`, it has the result, its maps, and for a stack, strokes to paint in.

    Args:
        job: "stack", "fuse", a preset's name, "enhance" or "pansharpen".
        sources: Paths, or else arrays. The foreground or the panchromatic picture comes first.
        align: By default, only a stack is aligned.
        alignment, crop, parameters: As for the job in `fuselet.files`.

    Attributes:
        image: The result, a `fuselet.Image`. `update` changes its pixels in place.
        corner: The row and column of the reference picture at which it starts.
        maps: "depth" and "confidence" of a stack, (H, W); or "weights" of a fusion, (sources, h, w).
        strokes: Of a stack, (H, W). Write a frame's number into it, from 1, or 0 to erase, and call `update`.

    >>> session = Session("stack", [np.zeros((64, 64), np.uint8), np.full((64, 64), 90, np.uint8)], align=False).run()
    >>> session.strokes[:] = 2
    >>> changed = session.update()
    >>> int(session.image.pixels[32, 32, 0]), session.has_unsaved_strokes
    (90, True)
    """

    def __init__(
        self, job: str, sources: Sequence[Any], *, align: bool | None = None, alignment: PathLike | None = None,
        crop: bool = True, parameters: Mapping[str, Any] | None = None,
    ) -> None:  # fmt: skip
        self._request = Request(
            job, sources, job == "stack" if align is None else align, alignment, crop, parameters or {}
        )
        self._job, self._images = self._request.opened()
        self.names = [image.name for image in self._images]
        self.corner, self.maps = (0, 0), dict[str, Array]()
        self.strokes = self._painted = self._saved = np.zeros((0, 0), np.uint8)
        self._retoucher: Retoucher | None = None

    def run(self, progress: Progress | None = None) -> "Session":
        """`progress(stage, done, total)` is called along the way. What it raises ends the job."""
        report = progress or (lambda *_: None)

        def track(items: Iterable[Any], stage: str, total: int | None) -> Iterator[Any]:
            for done, item in enumerate(items, 1):
                report(stage, done, total or 0)
                yield item

        if self._request.paths and plan_memory(self._job, [self._images], Path("a.tif"), Options()).by_window:
            raise InputError(f"{self.names[0]} is too large to view in this memory; the command can do it by window")
        with Workers() as workers, shown_by(track):
            report("reading", 0, 0)
            result = self._stacked(workers) if isinstance(self._job, StackJob) else self._fused(workers)
            report("finishing", 0, 0)
            image = result.image
            self.image = replace(image, pixels=in_memory(image.pixels, workers), mask=in_memory(image.mask, workers))
            if result.maps:
                self.maps["weights"] = np.moveaxis(in_memory(result.maps[min(1, len(result.maps) - 2)], workers), 2, 0)
            if result.heights and result.confidence:
                for name, own in (("depth", result.heights), ("confidence", result.confidence)):
                    self.maps[name] = in_memory(own.pixels, workers)[..., 0]
                self._retoucher = Retoucher(replace(self.image, pixels=self.image.pixels.copy()), self._stack)
                kind = np.min_scalar_type(len(self.names))
                self.strokes, self._painted, self._saved = (np.zeros(image.shape, kind) for _ in range(3))
            report("finishing", 1, 1)
        return self

    def _stacked(self, workers: Workers) -> Result:
        self._stack = AlignedStack(self._images, self._job.align, self._job.crop, workers)
        self.corner = self._stack.window.corner
        return self._job.merged(self._stack, to_bits(None))

    def _fused(self, workers: Workers) -> Result:
        job, images = self._job, all_loaded(self._images, workers)
        self._aligned = images
        if isinstance(job, FusionJob) and job.align:
            found = job.align(images, None if job.align.saved else job.method.reference(images), workers)
            job, self._aligned = replace(job, align=Aligner(found)), in_register(images, found)
        result = job(images, workers, to_bits(None))
        self._aligned = [
            own if own.shape == result.image.shape else own.resized(result.image.shape) for own in self._aligned
        ]
        return result

    def original(self, index: int) -> Array:
        """A source as it is in its file, (h, w, C). This needs no `run`."""
        return loaded(self._images[index]).pixels

    def source(self, index: int) -> Array:
        """A source on the result's grid, (H, W, C). A stack's frame is evened out, as the brush lays it on."""
        if not self._retoucher:
            return self._aligned[index].pixels
        frame, dtype = self._retoucher.frame(index), self.image.dtype
        gains = frame.gains.astype(np.float32)

        def read(window: Window) -> Array:
            pixels = frame[window.shifted(*self.corner).slices]
            return as_type(pixels if (gains == 1).all() else pixels * gains, dtype)

        with Workers() as workers:
            return in_memory(Lazy(self.image.pixels.shape, dtype, read), workers)

    def load(self, index: int) -> None:
        """Read a stack's frame ahead of painting with it. Any thread may call this."""
        if self._retoucher:
            self._retoucher.frame(index)

    def sharpest(self, row: float, column: float) -> int:
        """The index of the frame that is sharpest at a place in the result."""
        place = np.clip(np.rint((row, column)), 0, np.subtract(self.image.shape, 1)).astype(int)
        return round(float(self.maps["depth"][*place]))

    def update(self) -> list[Window]:
        """Make again the tiles of `image` whose strokes have changed, and return them. Unknown numbers are erased."""
        if not self._retoucher or not (tiles := self._retoucher.near(self.strokes != self._painted)):
            return []
        for own in (self.strokes[tile.slices] for tile in tiles):
            own[own > len(self.names)] = 0
        with Workers() as workers:
            self._retoucher.repaint(self.image.pixels, brushed(self.strokes), tiles, workers)
        for tile in tiles:
            self._painted[tile.slices] = self.strokes[tile.slices]
        return tiles

    @property
    def has_unsaved_strokes(self) -> bool:
        return not np.array_equal(self.strokes, self._saved)

    def open_strokes(self, path: PathLike) -> None:
        """In place of those that there are. Call `update` to see them."""
        painted = loaded(open_images(Path(path))[0]).pixels
        self.strokes[:] = self._saved[:] = numbers_in(painted, self.image.shape, len(self.names), str(path))

    def outputs(self, output: PathLike) -> list[Path]:
        """What `save` writes: the picture, and any strokes beside it."""
        return [Path(output), *[Path(output).with_suffix(".strokes.png")] * bool(self.strokes.any())]

    def save(self, output: PathLike, overwrite: bool = False) -> None:
        """In as many bits as the format holds, with the sources' metadata."""
        kind, options = format_of(Path(output)), Options(overwrite=overwrite)
        picture, *strokes = self.outputs(output)
        for path in (picture, *strokes):
            check_destination(path, overwrite, self._files)
        self.update()
        image = fitted(picture, kind, None, self.image)
        if image.dtype != self.image.dtype:
            gain, dtype = np.float32(image.meaning.units.span / self.image.meaning.units.span), image.dtype
            lazy = Lazy(image.pixels.shape, self.image.dtype, lambda own: self.image.pixels[own.slices])
            image = replace(image, pixels=mapped(lambda own: as_type(np.nan_to_num(own * gain), dtype), lazy))
        with Workers() as workers:
            for path in strokes:  # first, since the picture can be made again from them
                save(path, [Image(self.strokes.astype(np.uint16)[..., None])], options, workers)
            save(picture, [image], options, workers)
        self._saved[:] = self.strokes

    def save_alignment(self, alignment: Alignment, path: PathLike, overwrite: bool = False) -> None:
        """One for these sources, such as `Alignment.from_points` gives, under their names."""
        check_destination(Path(path), overwrite, self._files)
        pictures = [replace(own, name=name) for own, name in zip(alignment.pictures, self.names, strict=True)]
        write_text(Path(path), [replace(alignment, pictures=pictures).as_json()], overwrite)

    def command(self, output: PathLike) -> str:
        """The command line that writes the same picture, once any strokes are saved."""
        return self._request.command(output, self.outputs(output)[1] if self.strokes.any() else None)

    @property
    def _files(self) -> list[Path]:
        return [path for path in files_of(self._images) if path.is_file()]
