"""Camera RAW files."""

import numpy as np
import tifffile


def dng(path, mosaic, neutral):
    identity = [value for row in np.eye(3, dtype=int) for entry in row for value in (entry, 1)]
    tags = [
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, (0, 1, 1, 2)),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50717, "I", 1, 4095),
        (50721, "2i", 9, identity),
        (50728, "2I", 3, [value for part in neutral for value in (part, 100)]),
        (271, "s", 0, "Acme"),
    ]
    tifffile.imwrite(path, mosaic, photometric="cfa", extratags=tags, metadata=None)
    return path
