"""One colour description and one pixel shape for footage that is fused together."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

from fuselet.errors import InputError
from fuselet.files.footage import Footage
from fuselet.formats.video_frames import Display, square_shape, squared
from fuselet.image import Image


def on_one_display(sources: Sequence[Footage], others: Sequence[Image]) -> tuple[list[Footage], Display]:
    """The sources as they are to be fused, and how to show the result."""
    started = [source.with_first_frame() for source in sources]
    # The colours come from the last source, as a rule: infrared is named first.
    model, first = max(reversed(started), key=lambda own: _claim(*own))
    sources, display = [source for source, _ in started], _display_of(model)
    if any(image.meaning.cicp for _, image in started):
        sources = [own.changed(partial(_described, own, model, first.meaning.cicp)) for own in sources]
    shapes = [own.shape for own in sources] + [own.shape for own in others]
    if len({Fraction(*shape) for shape in shapes}) > 1 and any(map(_is_stretched, sources)):
        return list(map(_squared, sources)), replace(display, sample_aspect_ratio=Fraction(1), first_field="")
    aspect = next(filter(None, map(_aspect_of, (model, *sources))), Fraction(0))
    return sources, replace(display, sample_aspect_ratio=aspect)


def _claim(source: Footage, first: Image) -> tuple[bool, ...]:
    """To describe the result. A blank frame may be the start of a fade to colour."""
    has_colour = not first.is_grey or (first.channels == 3 and len(set(first.range or ())) < 2)
    return has_colour, bool(first.meaning.cicp), _is_tagged(source), bool(source.clip)


def _described(source: Footage, model: Footage, cicp: tuple[int, int] | None, frame: Image) -> Image:
    """Grey frames and untagged video take the model's description. Other pictures are for the job to match."""
    if frame.meaning.cicp == cicp:
        return frame
    if frame.is_grey or (source.clip and not _is_tagged(source)):
        return frame.with_meaning(cicp=cicp)
    if source.clip and model.clip:
        raise InputError(
            f"{source.name} and {model.name} have different colour primaries or transfer curves, "
            "as HDR and ordinary video do; convert them to one"
        )
    return frame


def _display_of(source: Footage) -> Display:
    return source.clip.form.display if source.clip else Display()


def _is_tagged(source: Footage) -> bool:
    return source.clip is not None and source.clip.form.display.is_tagged


def _aspect_of(source: Footage) -> Fraction:
    return _display_of(source).sample_aspect_ratio


def _is_stretched(source: Footage) -> bool:
    return square_shape(source.shape, _aspect_of(source)) != source.shape


def _squared(source: Footage) -> Footage:
    return source.changed(partial(squared, aspect=_aspect_of(source)))
