"""The kernels of `stack`, each beside a plain twin."""

import numpy as np
import pytest
from scenes import texture
from scipy import ndimage

from fuselet import dtcwt
from fuselet.engine.contest import SQUARINGS, Contest
from fuselet.engine.layout import Layout
from fuselet.engine.planes import Planes
from fuselet.fusion.methods.focus import network
from fuselet.fusion.methods.focus.cues import Cues
from fuselet.fusion.methods.focus.method import Focus
from fuselet.image import Image, Units, Window
from fuselet.image.windows import tiles
from fuselet.runtime.threads import Workers
from fuselet.stacking.cells import cell_means

RANDOM = np.random.default_rng(0)


def smoothed(maps):
    for axis in (-1, -2):
        maps = ndimage.correlate1d(maps, [0.25, 0.5, 0.25], axis, mode="nearest")
    return maps


def doubled(maps):
    return ndimage.zoom(maps, [1] * (maps.ndim - 2) + [2, 2], order=1, mode="nearest", grid_mode=True)


def halved(maps):
    return maps.reshape(*maps.shape[:-2], maps.shape[-2] // 2, 2, -1, 2).mean(axis=(-1, -3))


def test_the_network_is_small_and_matches_its_twin(monkeypatch):
    monkeypatch.setattr(network, "CACHED", 0)
    weights = network.fitted()

    def layer(name, *inputs):
        joined = np.concatenate([*np.broadcast_arrays(*inputs), np.ones_like(inputs[0][:, :1])], axis=1)
        found = np.einsum("oi,kiyx->koyx", weights[name].astype(float), joined)
        return found if "head" in name else np.maximum(found, 0) + (inputs[0] if inputs[1:] else 0)

    cues = Cues(RANDOM.random((3, 4, 32, 48), np.float32) / 20, RANDOM.random((3, 3, 32, 48), np.float32))
    states, expected = [layer("first", np.array([cues.of(k, Window.whole(cues.shape)) for k in range(3)]))], []
    for step in range(1, 5):
        own = halved(states[-1])
        states.append(layer(f"down{step}", own, smoothed(own), own.max(axis=0)))
    for step in range(4, 0, -1):
        own = states.pop()
        expected.insert(0, layer(f"head{step}", own)[:, 0])
        states[-1] = layer(f"up{step - 1}", doubled(own), states[-1], doubled(own.max(axis=0)))
    with Workers(2) as workers:
        fine, coarse = network.evidence(cues, workers)
    np.testing.assert_allclose(
        fine.swapaxes(0, 1), layer("head0", layer("last", states[0], smoothed(states[0]))), 1e-3, 1e-3
    )
    for found, own in zip(coarse, expected, strict=True):
        np.testing.assert_allclose(found, own, 1e-3, 1e-3)
    assert sum(own.size for own in weights.values()) < 4300


@pytest.mark.parametrize("first", [1, 2])
def test_the_contest_matches_its_twin(first):
    layout, floor = Layout((96, 160), 4, Focus().filters), 1e-4
    pictures = [texture(layout.shape, 1, seed).astype(np.float32) / 255 for seed in range(4)]
    priors, cells = RANDOM.random((3, *layout.cells(2)), np.float32), Window.whole(layout.cells(3))
    planes = [Planes(layout, 1, lambda window, out, own=own: np.copyto(out, own[window.slices])) for own in pictures]
    contest = Contest(layout, first, cells, floor)
    for own, prior in zip(planes, priors, strict=False):
        for tile in tiles(cells.shape, (5, 7)):
            contest.add(own, prior, tile)
    *sources, expected = (dtcwt.forward(own, 3, layout.filters) for own in pictures)
    for level, prior in list(enumerate([doubled(priors), priors, halved(priors)], 1))[first - 1 :]:
        bands = np.array([own.highpasses[level - 1] for own in sources], complex)
        weights = prior[:, None] * (1 + smoothed(np.abs(bands) ** 2) / floor) ** 2 ** SQUARINGS[level]
        expected.highpasses[level - 1][:] = (weights * bands).sum(axis=0) / weights.sum(axis=0)
    np.testing.assert_allclose(pictures[3] + contest.change(planes[3], cells)[0], dtcwt.inverse(expected), atol=1e-5)


def test_cell_means_match_their_twin():
    pixels = RANDOM.integers(100, 300, (24, 40, 3), np.uint16)
    expected = halved(halved(np.moveaxis(pixels - 100, 2, 0) / 200))
    np.testing.assert_allclose(
        cell_means(Image(pixels).with_meaning(units=Units(100, 300)), 4, (6, 10)), expected, 1e-5
    )
