"""Generated pictures of any size."""

import cv2
import numpy as np


def texture(shape, channels=3, seed=0):
    """8-bit, with detail at every scale."""
    rng, image = np.random.default_rng(seed), np.zeros((2, 2, channels), np.float32)
    for halvings in range(int(np.log2(min(shape))) - 1, -1, -1):
        size = shape[0] >> halvings, shape[1] >> halvings
        image = np.atleast_3d(cv2.resize(image, size[::-1], interpolation=cv2.INTER_CUBIC))
        image += rng.standard_normal((*size, channels if halvings > 2 else 1), np.float32) * np.float32(
            min(1.8**halvings, 5)
        )
    return cv2.convertScaleAbs(image, alpha=3, beta=128)


def focus_stack(shape, count, channels=3, shake=False):
    """Frames in which a band of sharpness moves down the picture."""
    sharp, rng = texture(shape, channels), np.random.default_rng(1)
    blurs = [sharp, *(cv2.GaussianBlur(sharp, (0, 0), sigma) for sigma in (1.2, 2.5, 4))]
    noise = rng.integers(-2, 3, (shape[0] + count, *sharp.shape[1:]), np.int8)
    bands = np.linspace(0, shape[0], count + 1).astype(int)
    for index in range(count):
        distance = np.minimum(np.abs(np.arange(count) - index) * (3 if count == 2 else 1), 3)
        frame = np.vstack(
            [blurs[own][top:bottom] for own, top, bottom in zip(distance, bands, bands[1:], strict=False)]
        )
        if shake:
            warp = cv2.getRotationMatrix2D(
                (shape[1] / 2, shape[0] / 2), rng.normal(0, 0.02), 1 + 0.01 * (index / count - 0.5)
            )
            warp[:, 2] += rng.normal(0, 2, 2)
            frame = cv2.warpAffine(frame, warp, shape[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        yield cv2.add(frame, noise[index : index + shape[0]], dtype=cv2.CV_8U)
