"""Generated pictures, and reading and writing them without fuselet."""

from pathlib import Path

import cv2
import numpy as np
import rasterio

SHARED = Path(__file__).parents[2] / "shared"


def blur(image, sigma):
    return cv2.GaussianBlur(image, (0, 0), sigma)


def texture(shape=(96, 128), channels=3, seed=0):
    """An 8-bit picture with detail at every scale and no noise."""
    rng = np.random.default_rng(seed)

    def layers(sigmas):
        return sum(blur(rng.normal(size=shape), sigma) * sigma for sigma in sigmas)

    grey = layers((1, 2, 4, 8))
    planes = [grey + 0.8 * layers((3, 9)) for _ in range(channels)]
    image = np.dstack(planes) if channels > 1 else grey
    return np.rint(25 + 205 * (image - image.min()) / (np.ptp(image) or 1)).astype(np.uint8)


def scenery(shape, seed=0):
    """A grey texture with an even histogram, so that nothing in it stands out."""
    return cv2.equalizeHist(texture(shape, 1, seed))


def focus_pair(shape=(96, 128), channels=3, seed=0):
    """A picture sharp on the left, one sharp on the right, and the truth."""
    truth = texture(shape, channels, seed)
    left, right, middle = truth.copy(), truth.copy(), shape[1] // 2
    left[:, middle:], right[:, :middle] = blur(truth, 2.5)[:, middle:], blur(truth, 2.5)[:, :middle]
    return left, right, truth


def noisy(image, sigma, seed=0):
    return np.clip(np.rint(image + np.random.default_rng(seed).normal(0, sigma, image.shape)), 0, 255).astype(np.uint8)


def psnr(one, other, peak=255):
    return 10 * np.log10(peak**2 / max(np.mean((np.asarray(one, float) - other) ** 2), 1e-20))


def difference(one, other):
    return np.abs(np.asarray(one, float) - other)


def luminance(image):
    return image @ np.array([0.298936, 0.587043, 0.114021]) if image.ndim == 3 else image.astype(float)


def _swap_red_and_blue(image):
    return image[..., [2, 1, 0, 3][: image.shape[2]]] if image.ndim == 3 else image


def save(path, image, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, _swap_red_and_blue(image), flags)[1].tobytes())
    return path


def load(path):
    return _swap_red_and_blue(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED))


def shifted(image, x=9.4, y=-6.3, angle=0.0):
    height, width = image.shape[:2]
    warp = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1) + np.array([[0, 0, x], [0, 0, y]])
    return cv2.warpAffine(image, warp, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def geotiff(path, pixels, left=500_000, top=4_100_000, size=10, crs="EPSG:32633", **options):
    pixels = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    transform = rasterio.Affine(size, 0, left, 0, -size, top)
    with rasterio.open(path, "w", "GTiff", *pixels.shape[::-1], crs, transform, pixels.dtype, **options) as dataset:
        dataset.write(pixels)
        dataset.descriptions = [f"band <{index}>" for index in dataset.indexes]
    return path


def real(shared, folder):
    return [list(map(load, sorted(scene.iterdir()))) for scene in sorted((shared / "data" / folder).iterdir())]


def slanted(truth, noise=1):
    """Seven frames of a plane that runs from the first one's focus on the left to the last one's on the right."""
    width = truth.shape[1]
    sigmas = np.arange(0, 6.1, 0.25)
    blurs = np.array([blur(truth, sigma) if sigma else truth for sigma in sigmas])
    columns = [np.rint(0.8 * np.abs(np.linspace(0, 6, width) - k) / 0.25).astype(int) for k in range(7)]
    return [noisy(blurs[which, :, np.arange(width)].swapaxes(0, 1), noise, k) for k, which in enumerate(columns)]
