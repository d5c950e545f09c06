"""What every job is: a function from images to a result, whose pixels are made when they are read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from fuselet.image import Image, Pixels, Window
from fuselet.image.lazy import in_memory
from fuselet.image.units import at_bits
from fuselet.runtime.threads import Workers


@dataclass(frozen=True, eq=False)
class Result:
    image: Image
    maps: Sequence[Pixels] = ()
    """Of a fusion: (h, w, sources) weights for each level, finest first, and then for the low-pass."""
    heights: Image | None = None
    """Of a stack, like the next two."""
    confidence: Image | None = None
    window: Window | None = None


# A job shows its blank result to this before the work, to have it refused or given another type.
Convert = Callable[[Image], Image]
Job = Callable[[Sequence[Image], Workers, Convert], Result]


def run_in_memory(job: Job, images: Sequence[Image], workers: int | None, convert: Convert) -> Result:
    with Workers(workers) as pool:
        result = job(images, pool, convert)
        made = {
            name: replace(own, pixels=in_memory(own.pixels, pool), mask=in_memory(own.mask, pool))
            for name, own in vars(result).items()
            if isinstance(own, Image)
        }
        maps = [in_memory(own, pool) for own in result.maps]
    return replace(result, maps=maps, **made)  # type: ignore[arg-type]


def to_bits(bits: int | None) -> Convert:
    return partial(at_bits, bits=bits)
