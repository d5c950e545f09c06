"""The one image type, with its parts and operations; windows; and filters on maps."""

from fuselet.image.geometry import Geometry, Place
from fuselet.image.image import Image
from fuselet.image.lazy import Lazy, Pixels
from fuselet.image.meaning import Meaning, Tags, Units
from fuselet.image.stored import Stored
from fuselet.image.windows import Patch, Shape, Window
from fuselet.runtime.types import Array

__all__ = ["Array", "Geometry", "Image", "Lazy", "Meaning", "Patch", "Pixels", "Place", "Shape", "Stored", "Tags"]
__all__ += ["Units", "Window"]
