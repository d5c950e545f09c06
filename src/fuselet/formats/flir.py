"""What FLIR's cameras add to a JPEG."""

import struct
from collections.abc import Iterable
from contextlib import suppress

PREFIX = b"FLIR\0"
PICTURE_IN_PICTURE = 0x2A


def zoom_in(blocks: Iterable[bytes]) -> float | None:
    """How many times narrower the thermal view is than the photo's, from a JPEG's APP1 blocks."""
    data = b"".join(block[8:] for block in blocks if block.startswith(PREFIX))
    with suppress(struct.error):  # it is only a hint
        order = ">" if 100 <= struct.unpack_from(">I", data, 20)[0] < 200 else "<"  # by the version
        index, count = struct.unpack_from(f"{order}II", data, 24)
        for number in range(count):
            kind, start = struct.unpack_from(f"{order}H10xI", data, index + 32 * number)
            if kind == PICTURE_IN_PICTURE:
                return struct.unpack_from("<f", data, start)[0]
    return None
