"""How exact alignment is, and how fast, against known movements."""

import time
from itertools import pairwise

import cv2
import numpy as np
from bench import LARGE, check
from pictures import focus_stack

import fuselet


def shaken(frames, rng):
    """With the matrices from the middle frame to each."""
    size, matrices = frames[0].shape[1::-1], []
    for k in range(-(len(frames) // 2), (len(frames) + 1) // 2):
        matrix = cv2.getRotationMatrix2D(np.divide(size, 2), rng.normal(0, 0.2) * bool(k), 1.015**k)
        matrix[:, 2] += rng.normal(0, size[0] / 200, 2) * bool(k)
        matrices.append(matrix)
    options = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REFLECT}
    return [cv2.warpAffine(*pair, size, **options) for pair in zip(frames, matrices, strict=True)], matrices


def by_ecc(frames):
    """OpenCV's, between neighbours and from coarse to fine, up to 1,024 pixels across."""
    greys, chain = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames], [np.eye(3)]
    for pair in pairwise(greys):
        step = np.eye(3)
        for scale in sorted({min(side / frames[0].shape[1], 1) for side in (64, 128, 256, 512, 1024)}):
            small = (cv2.resize(own, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for own in pair)
            shrink = np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2], [0, 0, 1]])
            start = np.float32(shrink @ step @ np.linalg.inv(shrink))[:2]
            found = cv2.findTransformECC(*small, start, cv2.MOTION_AFFINE, (3, 40, 1e-5), None, 5)[1]
            step = np.linalg.solve(shrink, np.vstack([found, (0, 0, 1)]) @ shrink)
        chain.append(step @ chain[-1])
    return lambda k, points: cv2.transform(points[None], (chain[k] @ np.linalg.inv(chain[len(chain) // 2]))[:2])[0]


@check
def aligned_stacks(_bench):
    """Ten hand-held frames that breathe 1.5 % each: the worst one's mean error, and the time"""
    for shape in ((600, 800), (1500, 2000), LARGE):
        frames, matrices = shaken(list(focus_stack(shape, 10)), np.random.default_rng(0))
        points, found = np.mgrid[0.1:0.9:9j, 0.1:0.9:9j].reshape(2, -1).T * shape[::-1], []
        for name, method in (("fuselet", lambda own: fuselet.align(own).map), ("ECC", by_ecc)):
            method(frames[:3])
            start, mapped, seconds = time.perf_counter(), method(frames), time.perf_counter()
            errors = (mapped(k, points) - cv2.transform(points[None], own)[0] for k, own in enumerate(matrices))
            found.append(f"{name} {max(np.hypot(*own.T).mean() for own in errors):.2f} px, {seconds - start:.2f} s")
        yield f"{shape[1]}×{shape[0]}: " + "; ".join(found)


@check
def aligned_sensors(bench):
    """Infrared, cut to a view up to 2.5 times narrower and turned: right is within 2 % of the width"""
    rng, errors, start = np.random.default_rng(0), [], time.perf_counter()
    for infrared, visible in (scene for name in ("vifb", "tno42") for scene in bench.scenes(name)):
        size, corners = np.array(visible.shape[1::-1]), np.array([[(0, 0), (319, 0), (0, 239), (319, 239)]], float)
        for zoom in (1.1, 1.7, 2.5):
            matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(-3, 3), zoom * max((320, 240) / size))
            matrix[:, 2] = (160, 120) - matrix[:, :2] @ (size * rng.uniform(0.46, 0.54, 2))
            narrow = cv2.warpAffine(infrared, matrix, (320, 240), borderMode=cv2.BORDER_REFLECT)
            truth = cv2.transform(corners, cv2.invertAffineTransform(matrix))[0]
            try:
                found = fuselet.align([visible, narrow], 1).map(0, corners[0])
                errors.append(np.hypot(*(found - truth).T).mean() / size[0])
            except fuselet.InputError:
                errors.append(np.nan)
    counts = (int(np.sum(own)) for own in (np.less_equal(errors, 0.02), np.isnan(errors), np.greater(errors, 0.02)))
    yield "{} right, {} refused, {} wrong; {:.2f} s each".format(*counts, (time.perf_counter() - start) / len(errors))
