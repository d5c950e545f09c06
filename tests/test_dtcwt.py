import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuselet import InputError, dtcwt
from fuselet.dtcwt import transform
from fuselet.dtcwt.banks import DEFAULT_FILTERS, bank
from fuselet.dtcwt.level import analyse_into
from fuselet.dtcwt.taps import FIRST_LEVEL, QSHIFT
from fuselet.image.windows import Patch, Window

PAIRS = [(first, later) for first, later in zip([*FIRST_LEVEL, "antonini"], QSHIFT, strict=True)]


def random_image(shape, dtype=np.float64):
    return np.random.default_rng(0).uniform(0, 255, shape).astype(dtype)


def test_taps_are_the_published_ones(shared):
    published = json.loads((shared / "reference/filters.json").read_text())
    assert {name: list(taps) for name, taps in QSHIFT.items()} == published["qshift"]
    expected = {name: [taps["analysis_low"], taps["synthesis_low"]] for name, taps in published["level1"].items()}
    assert {name: list(map(list, taps)) for name, taps in FIRST_LEVEL.items()} == expected


def test_matches_the_reference_coefficients(shared):
    reference = np.load(shared / "reference/dtcwt.npz")
    for pair in {key.split("/")[0] for key in reference}:
        levels = sum(key.startswith(f"{pair}/level") for key in reference)
        pyramid = dtcwt.forward(reference[f"{pair}/image"], levels, pair.split("+"))
        np.testing.assert_allclose(pyramid.lowpass, reference[f"{pair}/lowpass"], rtol=0, atol=1e-9)
        for level, bands in enumerate(pyramid.highpasses, 1):
            np.testing.assert_allclose(bands, reference[f"{pair}/level{level}"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("filters", PAIRS)
def test_every_filter_set_reconstructs(filters):
    for shape in [(1, 1), (3, 70), (45, 38)]:
        image = random_image(shape)
        np.testing.assert_allclose(dtcwt.inverse(dtcwt.forward(image, 3, filters)), image, rtol=0, atol=1e-9)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 6), st.sampled_from([np.float32, np.float64]))
def test_any_size_reconstructs_in_its_own_type(height, width, levels, dtype):
    image = random_image((height, width), dtype)
    restored = dtcwt.inverse(dtcwt.forward(image, levels))
    assert restored.dtype == dtype
    np.testing.assert_allclose(restored, image, rtol=0, atol=1e-3 if dtype == np.float32 else 1e-9)


@pytest.mark.parametrize("band", range(6))
def test_each_subband_answers_to_its_orientation(band):
    y, x = np.mgrid[:128, :128]
    angle = np.radians(15 + 30 * band)
    grating = np.cos(1.2 * (x * np.sin(angle) + y * np.cos(angle)))
    assert np.abs(dtcwt.forward(grating, 2).highpasses[1]).sum(axis=(1, 2)).argmax() == band


def test_energy_barely_changes_with_a_shift():
    energies = [
        np.sum(
            np.abs(dtcwt.forward(np.tile(np.arange(128) > edge, (64, 1)), 3, ("near_sym_b", "qshift_b")).highpasses[2])
            ** 2
        )
        for edge in range(60, 68)
    ]
    assert np.ptp(energies) < 0.15 * np.mean(energies)


def test_workers_never_change_a_bit():
    image = random_image((900, 1100), np.float32)
    one, many = dtcwt.forward(image, workers=1), dtcwt.forward(image, workers=5)
    assert all(map(np.array_equal, one.highpasses, many.highpasses))
    np.testing.assert_array_equal(dtcwt.inverse(one, workers=1), dtcwt.inverse(many, workers=3))
    np.testing.assert_allclose(dtcwt.inverse(many), image, atol=1e-3)


def test_coefficients_can_be_edited_in_place():
    image = random_image((64, 64))
    pyramid = dtcwt.forward(image)
    for bands in pyramid.highpasses:
        bands[:] = 0
    assert dtcwt.inverse(pyramid).std() < image.std() / 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((4, 4, 3)),), "one channel at a time"),
        ((np.zeros((0, 4)),), "at least one pixel"),
        ((np.zeros((4, 4)), 0), "levels"),
        ((np.zeros((4, 4)), 2, ("haar", "qshift_a")), "antonini"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        dtcwt.forward(*arguments)


def test_a_mangled_pyramid_is_refused():
    pyramid = dtcwt.forward(np.zeros((32, 32)))
    with pytest.raises(InputError, match="shapes"):
        dtcwt.inverse(replace(pyramid, highpasses=pyramid.highpasses[1:]))


@pytest.mark.parametrize("filters", PAIRS)
def test_strips_do_not_change_a_bit(monkeypatch, filters):
    image = random_image((150, 70))
    whole = dtcwt.forward(image, 3, filters)
    restored = dtcwt.inverse(whole)
    monkeypatch.setattr(transform, "LEAST_CELLS", 1)
    monkeypatch.setattr(transform, "MOST_CELLS", 20)
    pyramid = dtcwt.forward(image, 3, filters)
    assert all(map(np.array_equal, [pyramid.lowpass, *pyramid.highpasses], [whole.lowpass, *whole.highpasses]))
    assert np.array_equal(dtcwt.inverse(pyramid), restored)


def test_magnitudes_and_activity_are_those_of_the_subbands():
    image = random_image((40, 70), np.float32)
    expected, cells = np.abs(dtcwt.forward(image, 1).highpasses[0]), Window(3, 17, 2, 35)
    magnitudes, activity = np.empty((1, 6, *cells.shape), np.float32), np.empty((1, *cells.shape), np.float32)
    analyse_into(bank(DEFAULT_FILTERS, 1), Patch(image[None]), cells, magnitudes=magnitudes, activity=activity)
    assert magnitudes[0] == pytest.approx(Patch(expected).crop(cells), rel=1e-5)
    assert activity == pytest.approx(np.sqrt(np.square(magnitudes).mean(axis=1)), rel=1e-5)
