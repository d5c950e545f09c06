from . import dtcwt as dtcwt
from .errors import InputError as InputError
from . import rules as rules
from .jobs.fusion import fuse as fuse
from . import metrics as metrics
