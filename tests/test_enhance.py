import cv2
import numpy as np
import pytest
import scenes
from scenes import blur, luminance, noisy, psnr, texture

import fuselet

SHAPE = (320, 480)
LIT, DARK = np.s_[150:186, 90:114], np.s_[150:186, 390:414]


@pytest.fixture
def day():
    return texture(SHAPE) // 2 + 80


@pytest.fixture
def night(day):
    """Lit on the left and black on the right."""
    light = np.interp(np.arange(SHAPE[1]), [200, 300], [0.45, 0.01])[:, None]
    return noisy(day * light * [1, 0.9, 0.7], 1)


def pasted(image, place, colour):
    image = image.copy()
    image[place] = colour
    return image


def test_dark_parts_get_the_days_detail(day, night):
    result = luminance(fuselet.enhance(night, day))[:, 340:]
    assert result.mean() > 70 and np.corrcoef(result.ravel(), luminance(day)[:, 340:].ravel())[0, 1] > 0.95


@pytest.mark.parametrize(("place", "colour"), [(LIT, 5), (LIT, 200), (LIT, (130, 30, 30)), (DARK, 30), (DARK, 220)])
def test_nothing_in_the_foreground_is_lost(day, night, place, colour):
    changed = pasted(night, place, colour)
    shown = fuselet.enhance(changed, day)[place].mean((0, 1)) - fuselet.enhance(night, day)[place].mean((0, 1))
    expected = changed[place].mean((0, 1)) - night[place].mean((0, 1))
    assert shown @ expected > 0.6 * expected @ expected


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("colour", [0, 255, (230, 30, 30), (220, 110, 140)])
def test_nothing_appears_where_the_foreground_shows_it_absent(day, night, colour, grey):
    night = night[..., 1] if grey else night
    day = pasted(day, LIT, day.mean((0, 1)))
    changed = pasted(day, LIT, colour)

    def shown(one, other):
        """How much the object stands out from what is around it."""
        change = one.astype(float) - other
        return np.abs(change[LIT].mean((0, 1)) - np.median(change[130:206, 70:134], axis=(0, 1))).mean()

    ghosts = [
        shown(fuselet.enhance(night, changed, rule), fuselet.enhance(night, day, rule)) for rule in (None, "cauchy")
    ]
    assert ghosts[0] < 0.08 * shown(changed, day) and (grey or ghosts[0] < ghosts[1])


def test_the_red_car_is_gone_from_the_junction(shared):
    night, day = (scenes.load(shared / f"data/daynight/junction/{name}.jpg") for name in ("night", "day"))
    car = np.s_[125:170, 355:445]
    redness = [
        (image[car][..., 0].astype(int) - image[car][..., 1]).max() for image in (day, fuselet.enhance(night, day))
    ]
    assert redness[0] > 100 and redness[1] < 20


def test_passers_by_vanish_from_several_backgrounds(day, night):
    days = [pasted(day, DARK, 255), day, pasted(day, np.s_[20:60, 400:420], 0)]
    np.testing.assert_array_equal(fuselet.enhance(night, days), fuselet.enhance(night, day))


def test_lamps_keep_their_colour(day, night):
    glow = np.exp(-np.square(np.hypot(*np.mgrid[-160:160, -400:80]) / 14))[..., None]
    lamp = np.clip(night + 1.3 * glow * [255, 130, 20], 0, 255).astype(np.uint8)
    found, expected = (
        cv2.cvtColor(image[156:164, 396:404], cv2.COLOR_RGB2HSV).mean((0, 1))
        for image in (fuselet.enhance(lamp, day), lamp)
    )
    assert abs(found[0] - expected[0]) < 3 and found[1] > 0.85 * expected[1]


def test_a_noisy_night_loses_noise_and_no_figure(day, night):
    day[:120], night[:120], figure = (120, 160, 220), 30, np.s_[30:70, 300:312]
    empty, peopled = (noisy(own, 12) for own in (night, pasted(night, figure, 50)))
    results = [fuselet.enhance(own, day).astype(float) for own in (empty, peopled)]
    assert (results[1] - results[0])[figure].mean() > 0.8 * 20
    assert (results[0] - blur(results[0], 6))[:90].std() < 12 / 2


def test_a_glowing_sky_gets_no_outline(day, night):
    day[:120], night[:120], night[120:] = 240, 70, 4
    sky = luminance(fuselet.enhance(night, day))[:108]
    assert np.abs(np.diff(blur(sky, 2), axis=0)).max() < 0.3


def test_muted_backgrounds_leave_colour_to_what_is_live(cli, tmp_path, day, night):
    day, night = pasted(day, np.s_[20:100, 360:460], (40, 200, 40)), pasted(night, DARK, (60, 5, 5))
    scenes.save(tmp_path / "day.png", day), scenes.save(tmp_path / "night.png", night)
    assert cli("enhance", "night.png", "--background", "day.png", "--muted", "-o", "out.png").returncode == 0
    colour = np.ptp(scenes.load(tmp_path / "out.png"), axis=2)
    assert colour[30:90, 370:450].mean() < 25 and colour[DARK].mean() > 45


def test_a_background_of_another_size_is_aligned(tmp_path, day, night):
    larger, expected = cv2.resize(day, None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC), fuselet.enhance(night, day)
    paths = scenes.save(tmp_path / "night.png", night), scenes.save(tmp_path / "day.png", larger)
    from_files = scenes.load(fuselet.files.enhance(*paths, tmp_path / "out.png"))
    for result in (fuselet.enhance(night, larger), fuselet.Stream(background=larger)(night), from_files):
        assert psnr(result, expected) > 35


def test_a_picture_is_its_own_context(day):
    assert psnr(fuselet.enhance(day, day), day) > 60
