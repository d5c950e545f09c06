import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from scenes import focus_pair, load, psnr, save
from scipy import stats

import fuselet
from fuselet import InputError, files
from fuselet.evaluation.comparison import Comparison, Trial, holm
from fuselet.fusion.catalogue import find_rule
from fuselet.rules.parameters import with_parameters

ENERGY = f"{Path(__file__).parents[1] / 'examples/energy_rule.py'}:Energy"
NAMES = ["one", "=1+1", "<img src=x onerror=alert(1)>", "Grüße, 'a' \"b\""]


@pytest.fixture
def dataset(tmp_path):
    for seed, name in enumerate(NAMES):
        for role, image in zip(("a", "b", "truth"), focus_pair((64, 80), seed=seed), strict=True):
            save(tmp_path / "set" / name / f"{role}.png", image)
    return tmp_path / "set"


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_statistics_match_scipy():
    values = np.random.default_rng(0).normal([0.5, 0.2, 0.4], 0.2, (12, 3))
    trials = [Trial(str(i), "abc"[j], None, {"qabf": value, "qcv": -value}) for (i, j), value in np.ndenumerate(values)]
    comparison, z = Comparison(list("abc"), "qabf", trials, []), stats.zscore(values, axis=1, ddof=1)
    for table in comparison.tables.values():
        np.testing.assert_allclose(table.z, z)
    for row in comparison.standings:
        if j := "abc".index(row.method):
            assert row.p_unpaired == pytest.approx(stats.ttest_ind(z[:, 0], z[:, j], alternative="greater").pvalue)
            assert row.p_paired == pytest.approx(
                stats.ttest_rel(values[:, 0], values[:, j], alternative="greater").pvalue
            )
    np.testing.assert_allclose(holm(np.array([0.01, 0.04, 0.03, 0.005])), [0.03, 0.06, 0.06, 0.02])


def test_compares_rules_a_users_rule_and_finished_pictures(cli, dataset, tmp_path):
    for name in NAMES:
        save(tmp_path / "copy" / f"{name}.tif", load(dataset / name / "a.png"))
    done = cli("compare", "set", "--rules", f"bp,max,{ENERGY}", "--results", "copy", "-o", "out")
    assert done.returncode == 0 and "p unpaired" in done.stdout and "scenes" in done.stderr
    rows = rows_of(tmp_path / "out/scores.csv")
    assert {row["scene"] for row in rows} == {*NAMES, "'=1+1"} - {"=1+1"}
    found = {row["method"]: row for row in rows if row["scene"] == "one"}
    *sources, truth = focus_pair((64, 80))
    assert float(found["max"]["qabf"]) == pytest.approx(fuselet.metrics.qabf(sources, fuselet.fuse(sources, "max")))
    assert float(found["copy"]["psnr"]) == pytest.approx(psnr(sources[0], truth))
    assert float(found[ENERGY]["psnr"]) > float(found["copy"]["psnr"]) + 10
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert results["tests"][3]["method"] == "copy" and results["tests"][3]["p_paired_holm"] < 0.01


def test_bad_scenes_and_failing_rules_do_not_lose_the_rest(dataset, tmp_path):
    class Broken(fuselet.rules.Rule):
        def weigh(self, level):
            return 1 / 0

    (dataset / "one/b.png").write_text("not a picture")
    comparison = files.compare(
        dataset, tmp_path / "out", rules={"bp": "bp", "mine": Broken(), "max": "max"}, metrics=["qabf"]
    )
    assert comparison.tables["qabf"].values.shape == (3, 2)
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "b.png is not an image" in report and "ZeroDivisionError" in report


def test_takes_a_folder_per_source_or_a_single_scene(tmp_path):
    left, right, _ = focus_pair((64, 80))
    for name in ("ir/1.png", "ir/2.png", "ir/3.png"):
        save(tmp_path / "set" / name, left)
    for name in ("vi/1.tif", "vi/2.png"):
        save(tmp_path / "set" / name, right)
    comparison = files.compare(tmp_path / "set", tmp_path / "out", rules=["bp", "max"])
    assert comparison.tables["hot_target_retention"].scenes == ["1", "2"]
    assert "no pictures named 3" in str(comparison.failures[0])

    save(tmp_path / "scene/day.png", left), save(tmp_path / "scene/night.png", right)
    (trial,) = files.compare(tmp_path / "scene", tmp_path / "out2", rules=["cauchy"], job="enhance").trials
    assert trial.scores["qabf"] == pytest.approx(
        fuselet.metrics.qabf([left, right], fuselet.enhance(right, left, "cauchy"))
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_works_offline_in_a_browser(dataset, tmp_path):
    files.compare(dataset, tmp_path / "out", rules=["bp", "max"], metrics=["qabf", "qcv"])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        trouble = []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith("data:") or trouble.append(request.url))
        page.set_content((tmp_path / "out/report.html").read_text(encoding="utf-8"))
        assert set(page.locator("#scene option").all_inner_texts()) == set(NAMES)
        assert page.evaluate("figure.naturalWidth > 0 && picture.naturalWidth") == 80

        for descending in (True, False):
            page.click("#scenes th:nth-child(2)")
            column = list(map(float, page.locator("#scenes td:nth-child(2)").all_inner_texts()))
            assert column == sorted(column, reverse=descending)

        page.hover("#stage")
        page.mouse.wheel(0, -300)
        page.wait_for_function("view.zoom > 1.5")
        zoomed = page.evaluate("picture.style.transform")
        page.keyboard.press("ArrowLeft")
        assert page.get_attribute("#picture", "alt") == "max"
        assert page.evaluate("picture.style.transform") == zoomed
        assert not trouble


def test_tuning_improves_a_poor_start_and_jobs_take_the_settings(cli, dataset, tmp_path):
    tuning = files.tune(
        dataset, tmp_path / "s.toml", rule=ENERGY, parameters={"power": 0.3}, metric="psnr", evaluations=20
    )
    assert len(tuning.fitted_on) == 1 and len(tuning.left_out) == 3
    assert tuning.left_out_scores[1] > tuning.left_out_scores[0] + 3
    assert cli("fuse", "set/one/a.png", "set/one/b.png", "-o", "f.png", "--settings", "s.toml").returncode == 0
    *sources, _ = focus_pair((64, 80))
    rule = with_parameters(find_rule(ENERGY), tuning.settings.parameters)
    np.testing.assert_array_equal(load(tmp_path / "f.png"), fuselet.fuse(sources, rule))


def test_tune_writes_a_versioned_file(cli, dataset, tmp_path):
    done = cli("tune", "set", "--rule", "bp", "--vary", "sigma,rho", "--evaluations", 8, "-o", "bp.toml")
    assert "3 scenes left out" in done.stdout
    assert (tmp_path / "bp.toml").read_text().startswith('version = 2\nrule = "bp"\n\n[parameters]\nsigma = ')
    with pytest.raises(InputError, match="no real-valued parameters"):
        files.tune(dataset, tmp_path / "max.toml", rule="max")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("rul = 'bp'", "'rul'"),
        ("rule = 'bq'", "'bq'"),
        ("version = 3", "version is 3"),
        ("", "no settings"),
        ("levels = 'four'", "levels"),
        ("rule = 'bp'\n[parameters]\nsigm = 1", "'sigm'"),
        ("rule = 'bp'\n[parameters]\nsigma = -1", "sigma must be"),
        ("rule = 'bp'\n[parameters]\nsigma = 0,2", "line 3"),
    ],
)
def test_a_mistyped_setting_is_named(dataset, tmp_path, text, named):
    (tmp_path / "s.toml").write_text(text, encoding="utf-8-sig")
    with pytest.raises(InputError, match=rf"s\.toml.*{named}"):
        files.fuse(dataset / "one", tmp_path / "f.png", settings=tmp_path / "s.toml")


def test_each_fuses_folders_of_pairs_and_goes_on_past_a_bad_one(cli, tmp_path):
    pairs = {name: focus_pair(seed=seed)[:2] for seed, name in enumerate(["x", "y.1", "z"])}
    for name, (left, right) in pairs.items():
        save(tmp_path / f"ir/{name}.png", left), save(tmp_path / f"vi/{name}.bmp", right)
    (tmp_path / "vi/x.bmp").unlink()
    assert "--each" in cli("fuse", "ir", "vi", "-o", "f.png").stderr
    done = cli("fuse", "ir", "vi", "--each", "-o", "fused")
    assert done.returncode == 2 and "no pictures named x" in done.stderr
    for name in ("y.1", "z"):
        np.testing.assert_array_equal(load(tmp_path / f"fused/{name}.png"), fuselet.fuse(pairs[name]))
