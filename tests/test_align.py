import cv2
import numpy as np
import pytest
import scenes
from scenes import blur, focus_pair, psnr, shifted, texture

import fuselet
from fuselet.alignment.aligning import aligned, warps_to
from fuselet.image.arrays import as_images

INSIDE = np.s_[30:-30, 30:-30]


def test_fuse_aligns_to_the_first_source_and_padding_never_shows():
    left, right, truth = focus_pair((240, 320))
    fused = fuselet.fuse([left, shifted(right, angle=0.7)], align=True)
    assert psnr(fused[INSIDE], truth[INSIDE]) > 39 and psnr(fused, truth) > 35


def test_another_sensor_or_light_is_aligned_by_its_edges():
    visible = texture((300, 400))
    infrared = blur(np.abs(2 * visible[..., 1].astype(int) - 255).astype(np.uint8), 1)
    for job in (
        lambda ir, **options: fuselet.fuse([ir, visible], preset="thermal", **options),
        lambda ir, **options: fuselet.enhance(visible // 9, ir, **options),
    ):
        assert (
            psnr(job(shifted(infrared), align=True)[INSIDE], job(infrared)[INSIDE])
            > psnr(job(shifted(infrared))[INSIDE], job(infrared)[INSIDE]) + 8
        )


def test_unrelated_pictures_are_refused():
    with pytest.raises(fuselet.InputError, match="cannot align source 2"):
        fuselet.fuse([texture((240, 320), seed=seed) for seed in range(2)], align=True)


@pytest.mark.parametrize(
    "scene", ["vifb/fight/*", "vifb/snow/*", "tno42/01/*", "daynight/spa/*", "seasons/forest_summer_winter/*"]
)
def test_a_shift_of_a_real_pair_is_taken_out_again(shared, scene):
    moving, fixed = map(scenes.load, sorted((shared / "data").glob(scene)))
    plain, moved = (
        aligned(pair, 0, warps_to(pair, 0))[1].pixels[INSIDE].mean(axis=2)
        for pair in (as_images([fixed, image]) for image in (moving, shifted(moving)))
    )
    assert np.hypot(*cv2.phaseCorrelate(plain, moved)[0]) < 1.5
