"""Every job takes one way from paths to a file."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scenes import focus_pair, load, save, texture

import fuselet
from fuselet import InputError, files
from fuselet.formats import stills
from fuselet.fusion import catalogue

PAIR = ["set/a/x.png", "set/b/x.png"]
CALLS = {
    "fuse": lambda **options: files.fuse(PAIR, "out.png", **options),
    "jpeg": lambda **options: files.fuse(PAIR, "out.jpg", **options),
    "each": lambda **options: files.fuse(["set/a", "set/b"], "out", each=True, **options),
    "enhance": lambda **options: files.enhance(*PAIR, "out.png", **options),
    "stack": lambda **options: files.stack(PAIR, "out.png", **options),
    "stacks": lambda **options: files.stack("set", "out", each=True, **options),
    "sequence": lambda **options: files.fuse(["set/a", "set/b"], "out.mkv", sequence=True, **options),
    "pansharpen": lambda **options: files.pansharpen(*PAIR, "out.png", **options),
}


@pytest.fixture(autouse=True)
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = focus_pair(channels=1)[:2]
    for path, image in zip(PAIR, images, strict=True):
        save(Path(path), image)
    Path("bp.toml").write_text('rule = "bp"')
    Path("levels.toml").write_text("levels = 3")
    return images


@pytest.mark.parametrize("call", CALLS)
def test_each_header_is_read_once(monkeypatch, call):
    opened, original = Counter(), stills.headers
    monkeypatch.setattr(stills, "headers", lambda path, kind: opened.update([str(path)]) or original(path, kind))
    CALLS[call]()
    assert opened == Counter(PAIR)


@pytest.mark.parametrize("call", [name for name in CALLS if name != "pansharpen"])
def test_a_users_rule_is_loaded_once(monkeypatch, call):
    loaded = []
    monkeypatch.setattr(catalogue, "_users_rule", lambda *name: loaded.append(name) or fuselet.rules.Max())
    CALLS[call](rule="mine.py:Mine")
    assert loaded == [("mine.py", "Mine")]


@pytest.mark.parametrize("rule", [None, "joint", "bp", fuselet.rules.Joint()])
@pytest.mark.parametrize("preset", [None, "thermal", "medical", "exposure"])
def test_files_arrays_and_streams_agree_on_what_a_rule_and_a_preset_mean(pair, rule, preset):
    expected = fuselet.fuse(pair, rule, preset)
    np.testing.assert_array_equal(load(CALLS["fuse"](rule=rule, preset=preset)), expected)
    if preset:
        np.testing.assert_array_equal(fuselet.Stream(rule, preset)(pair), expected)


@pytest.mark.parametrize(
    ("call", "options"),
    [
        ("fuse", {"quality": 50}),
        ("jpeg", {"compression": "lzw"}),
        ("enhance", {"fps": 10}),
        ("stack", {"levels": 3}),
        ("stack", {"settings": "levels.toml"}),
        ("sequence", {"quality": 50}),
        ("sequence", {"scheduler": "tcp://127.0.0.1:1"}),
        ("pansharpen", {"settings": "bp.toml"}),
        ("pansharpen", {"parameters": {"sigma": 1}}),
    ],
)
def test_an_option_without_effect_is_refused(call, options):
    with pytest.raises(InputError, match="has no effect"):
        CALLS[call](**options)
    assert not list(Path().glob("out*"))


def test_levels_reach_the_rule_that_fuses_a_stack(pair):
    stacked = load(CALLS["stack"](rule="bp", levels=2, align=False))
    np.testing.assert_array_equal(stacked, fuselet.fuse(pair, "bp", levels=2))
    assert not np.array_equal(stacked, fuselet.fuse(pair, "bp"))


def test_thermals_parameter_names_the_infrared():
    warm, scene = texture(channels=1, seed=1) // 4, texture(channels=1)
    named = fuselet.fuse([scene, warm], fuselet.rules.Thermal(infrared=1), "thermal")
    assert np.abs(named - fuselet.fuse([warm, scene], preset="thermal").astype(int)).max() <= 1


@pytest.mark.parametrize("preset", ["thermal", "medical"])
def test_settings_fitted_to_joint_stay_with_it_under_a_preset(pair, preset):
    Path("joint.toml").write_text('version = 1\nrule = "joint"\n[parameters]\nprominence = 3.0')
    expected = fuselet.fuse(pair, fuselet.rules.Joint(prominence=3.0), preset)
    np.testing.assert_array_equal(load(CALLS["fuse"](settings="joint.toml", preset=preset)), expected)
