from .aligning import align as align
from .comparing import compare as compare
from .fusing import enhance as enhance
from .fusing import fuse as fuse
from .pansharpening import pansharpen as pansharpen
from .scoring import score as score
from .stacking import stack as stack
from .tuning import tune as tune
