from . import dtcwt as dtcwt
from . import files as files
from . import metrics as metrics
from . import rules as rules
from .alignment.aligning import align as align
from .alignment.record import Alignment as Alignment
from .errors import InputError as InputError
from .fusion.job import Fusion as Fusion
from .fusion.job import Maps as Maps
from .fusion.stills import enhance as enhance
from .fusion.stills import enhance_in_full as enhance_in_full
from .fusion.stills import fuse as fuse
from .fusion.stills import fuse_in_full as fuse_in_full
from .fusion.stream import Stream as Stream
from .image.geometry import Geometry as Geometry
from .image.image import Image as Image
from .image.meaning import Meaning as Meaning
from .image.meaning import Tags as Tags
from .pansharpening.job import pansharpen as pansharpen
from .stacking.stacking import Stacked as Stacked
from .stacking.stacking import stack as stack
from .stacking.stacking import stack_in_full as stack_in_full

__version__: str
