from .comparing import compare as compare
from .fusing import enhance as enhance
from .fusing import fuse as fuse
from .scoring import score as score
from .tuning import tune as tune
