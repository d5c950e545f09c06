from . import dtcwt as dtcwt
from .errors import InputError as InputError
