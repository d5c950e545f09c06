"""Pairs of points that show the same place in two pictures that are nearly in register."""

import cv2
import numpy as np

from fuselet.runtime.types import Array

MOST_POINTS = 500
FLOW_WINDOW = 25
BLOCKS = 7  # along the longer side


def local_contrast(grey: Array) -> Array:
    """8-bit detail around 128, nearly free of the exposure, which would bias the flow."""
    grey = grey.astype(np.float32)
    detail: Array = cv2.GaussianBlur(grey, (0, 0), 0.8) - wide_mean(grey, 4)
    size = wide_mean(np.abs(detail), 8)
    detail /= size + np.float32(0.5 * size.mean() + 1e-20)
    return cv2.convertScaleAbs(np.maximum(detail, -4, out=detail), alpha=32, beta=128)


def edge_directions(contrast: Array) -> Array:
    """(h, w, 2): each edge's doubled angle, which is the same whichever side is brighter."""
    smooth = cv2.GaussianBlur(contrast.astype(np.float32), (0, 0), 0.8)
    x, y = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    power = x * x + y * y
    return np.dstack([x * x - y * y, 2 * x * y]) / (power + np.float32(power.mean() / 2 + 1e-20))[..., None]


def best_shift(fixed: Array, moving: Array) -> tuple[Array, float]:
    """The (x, y) of greatest correlation between two (h, w, C) pictures, up to a third of their size.

    Also by how many standard deviations it stands out.
    """
    height, width = fixed.shape[:2]
    size = cv2.getOptimalDFTSize(height * 4 // 3), cv2.getOptimalDFTSize(width * 4 // 3)
    one, other = (np.fft.rfft2(image - image.mean(axis=(0, 1)), size, (0, 1)) for image in (fixed, moving))
    product = (one.conj() * other).sum(axis=2)
    surface = np.fft.irfft2(product / (np.abs(product) + 1e-20) ** 0.25, size)
    reach = np.array([height // 3, width // 3])
    near = np.roll(surface, reach, (0, 1))[: 2 * reach[0] + 1, : 2 * reach[1] + 1]
    y, x = np.add(np.unravel_index(near[1:-1, 1:-1].argmax(), near[1:-1, 1:-1].shape), 1)
    shift = x - reach[1] + _peak(near[y, x - 1 : x + 2]), y - reach[0] + _peak(near[y - 1 : y + 2, x])
    return np.array(shift), float((near[y, x] - near.mean()) / (near.std() + 1e-20))


def corners(contrast: Array) -> Array:
    """Well spread points that can be followed."""
    half = cv2.pyrDown(contrast)
    found = cv2.goodFeaturesToTrack(
        half, MOST_POINTS, 0.02, max(np.sqrt(half.size / MOST_POINTS) / 1.5, 2), blockSize=5
    )
    return np.empty((0, 2), np.float32) if found is None else 2 * found.reshape(-1, 2)


def follow(fixed: Array, moving: Array, points: Array, levels: int) -> tuple[Array, Array]:
    """Lucas and Kanade's flow, averaged over both directions, for the points on which they agree."""

    def flow(start: Array, end: Array) -> tuple[Array, Array]:
        criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 0.005)
        window = (FLOW_WINDOW, FLOW_WINDOW)
        found, status, _ = cv2.calcOpticalFlowPyrLK(
            start, end, points, points.copy(), winSize=window, maxLevel=levels, criteria=criteria
        )
        return found.reshape(-1, 2) - points, status.ravel() > 0

    if not len(points):
        return points, points
    (there, went), (back, returned) = flow(fixed, moving), flow(moving, fixed)
    kept = went & returned & (np.hypot(*(there + back).T) < 0.5 + 0.2 * np.hypot(*there.T))
    return points[kept], (points + (there - back) / 2)[kept]


def match_blocks(fixed: Array, moving: Array, reach: int) -> tuple[Array, Array]:
    """The best place of each block of one picture's edge directions in the other's."""
    height, width = fixed.shape[:2]
    size = max(max(height, width) // BLOCKS, 24)
    points, shifts = [], []
    for top in range(reach, height - size - reach + 1, size * 2 // 3):
        for left in range(reach, width - size - reach + 1, size * 2 // 3):
            area = moving[top - reach : top + size + reach, left - reach : left + size + reach]
            scores = cv2.matchTemplate(area, fixed[top : top + size, left : left + size], cv2.TM_CCOEFF_NORMED)
            _, best, _, (x, y) = cv2.minMaxLoc(scores)
            if best > 0.05 and 0 < x < 2 * reach and 0 < y < 2 * reach:
                points.append((left + (size - 1) / 2, top + (size - 1) / 2))
                shifts.append(
                    (x - reach + _peak(scores[y, x - 1 : x + 2]), y - reach + _peak(scores[y - 1 : y + 2, x]))
                )
    found = np.array(points, np.float32).reshape(-1, 2)
    return found, found + np.array(shifts, np.float32).reshape(-1, 2)


def _peak(values: Array) -> float:
    return float(np.clip((values[0] - values[2]) / min(2 * (values[0] - 2 * values[1] + values[2]), -1e-9), -1, 1))


def wide_mean(image: Array, factor: int) -> Array:
    height, width = image.shape
    small = cv2.resize(image, (-(-width // factor), -(-height // factor)), interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), 1.2), (width, height))
