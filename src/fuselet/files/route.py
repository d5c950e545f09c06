"""The one way from opened sources to a saved file: check the outputs, plan the memory, run the job and save."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from fuselet.engine.job import Job, Result
from fuselet.files.destination import check_destination
from fuselet.files.fitting import fitted
from fuselet.files.options import Options
from fuselet.files.planning import Footprint, planned
from fuselet.files.saving import save
from fuselet.formats.writing import format_of
from fuselet.image.image import Image
from fuselet.image.lazy import in_memory


def run(
    job: Job,
    time_points: Sequence[Sequence[Image]],
    outputs: Sequence[Path],
    options: Options,
    footprint: Footprint,
    other_inputs: Sequence[Path] = (),
) -> list[Result]:
    """The job runs on each time point's images, into the first output. The caller writes any others."""
    inputs = {*other_inputs, *(image.tags.path for images in time_points for image in images)}
    options.check_encoding(outputs[0], list(map(format_of, outputs)))
    for path in outputs:
        check_destination(path, options.overwrite, inputs)
    convert, results = partial(fitted, outputs[0], format_of(outputs[0]), options.depth), []
    with options.working() as workers:
        for images in time_points:
            result = job(planned(images, footprint, workers, options.memory), workers, convert)
            if len(time_points) > 1:  # so that its frames can go
                image = replace(result.image, pixels=in_memory(result.image.pixels, workers))
                result = replace(result, image=replace(image, mask=None))
            results.append(result)
        save(outputs[0], [result.image for result in results], options, workers)
    return results
