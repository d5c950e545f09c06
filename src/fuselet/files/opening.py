"""From what users type to images that are not yet decoded. Each file's header is read once."""

import logging
from collections.abc import Sequence
from pathlib import Path

from fuselet.files.listing import Paths, as_paths, expand
from fuselet.formats.reading import open_images
from fuselet.image.image import Image

logger = logging.getLogger(__name__)


def open_sources(given: Paths) -> list[Image]:
    return without_outputs([image for path in expand(given) for image in open_images(path)], as_paths(given))


def without_outputs(images: list[Image], named: Sequence[Path] = ()) -> list[Image]:
    """An earlier output that a folder or wildcard picks up beside real sources is left out."""
    if all(image.tags.is_output for image in images):
        return images
    for path in dict.fromkeys(image.tags.path for image in images if image.tags.is_output):
        fate = "used as a source" if path in named else "left out"
        logger.warning("%s is an earlier output of fuselet, and is %s", path, fate)
    return [image for image in images if image.tags.path in named or not image.tags.is_output]
