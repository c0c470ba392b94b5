"""Learning a renderer's noise from repeats of the golden."""

import base64
import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from sim_assets.api import qa
from sim_assets.common.errors import SimAssetsError
from sim_assets.qa.outline import describe_comparison, outline
from sim_assets_tests.qa.noisy import SIDE, levels, render, smooth, traced, workbench
from sim_assets_tests.qa.pictures import capture, save, with_alpha


def repeats_in(folder, count=3, **options):
    """Also makes `golden`."""
    render(folder / "golden", 0, **options)
    return [render(folder / f"repeat_{seed}", seed, **options) for seed in range(1, count + 1)]


def stained(x, y=60, by=60, side=12):
    picture = smooth(workbench())
    picture[y : y + side, x : x + side] += np.where(picture[y : y + side, x : x + side] > 128, -by, by)
    return picture


def unused(report):
    return [(row["repeat"].rpartition("/")[2], row["reason"], row["frames"]) for row in report["noise"]["unused"]]


@pytest.mark.parametrize("denoised", [False, True])
@pytest.mark.parametrize("count", [1, 3])
def test_another_seed_passes_and_a_change_in_the_noise_fails_with_its_box(tmp_path, count, denoised):
    repeats = repeats_in(tmp_path, count, denoised=denoised)
    clean = qa(render(tmp_path / "clean", 9, denoised=denoised), golden="golden", repeats=repeats)
    assert clean["verdict"] == "PASS" and "hint" not in clean
    assert clean["noise"] == {"repeats": list(map(str, repeats)), "frames_with_repeats": 2, "unused": []}
    faulty = qa(render(tmp_path / "faulty", 9, stained(30), denoised=denoised), golden="golden", repeats=repeats)
    for entry in faulty["frame_metrics"]:
        assert entry["cause"]["name"] == "local_change" and entry["checks"]["noise_ratio"] > 1
        assert entry["cause"]["box"] == pytest.approx([30, 60, 42, 72], abs=6)


def test_a_faint_change_fails_where_the_repeats_are_quiet_and_not_where_they_are_noisy(tmp_path):
    repeats = repeats_in(tmp_path, denoised=True)
    verdicts = [
        qa(render(tmp_path / "new", 9, stained(x, by=12), denoised=True), golden="golden", repeats=repeats)["verdict"]
        for x in (30, 112)
    ]
    assert verdicts == ["PASS", "FAIL"]
    (tmp_path / "limits.yaml").write_text("overrides: [{camera: front, max_local_difference: 20}]")
    assert qa("new", golden="golden", repeats=repeats, config="limits.yaml")["verdict"] == "PASS"


@pytest.mark.parametrize("denoised", [False, True])
def test_without_repeats_noise_fails_and_the_report_says_how_to_add_them(tmp_path, denoised):
    render(tmp_path / "golden", 0, denoised=denoised)
    report = qa(render(tmp_path / "new", 1, denoised=denoised), golden="golden")
    assert report["verdict"] == "FAIL" and "noise" not in report
    assert "--repeat" in report["hint"] and report["hint"] in outline(report).reason
    assert "--repeat" in (tmp_path / "new/qa_report.html").read_text()
    assert "hint" not in qa(render(tmp_path / "dim", 1, smooth(workbench()) * 0.8, denoised=denoised), golden="golden")


def test_the_command_takes_repeats_and_a_golden_may_keep_its_own(tmp_path, cli):
    first, second = repeats_in(tmp_path, 2)
    render(tmp_path / "new", 9)
    assert "--repeat" in cli("qa", "new", "--golden", "golden").out
    passed = cli("qa", "new", "--golden", "golden", "--repeat", first, "--repeat", second)
    assert "The noise of 2 of 2 frames was learned from 2 repeats." in passed.out
    (tmp_path / "golden/.repeats").mkdir()
    shutil.move(first, tmp_path / "golden/.repeats/1")
    report = qa("new", golden="golden", repeats=[second])
    assert report["noise"]["repeats"] == [".repeats/1", str(second)]
    assert qa("new", golden="golden")["verdict"] == "PASS"


@pytest.mark.parametrize("form", ["capture as JPEG", "all as JPEG", "repeats with alpha", "repeats without alpha"])
def test_files_of_different_forms_are_compared_alike(tmp_path, form):
    repeats = repeats_in(tmp_path, 2)
    render(tmp_path / "clean", 9)
    render(tmp_path / "faulty", 9, stained(30))
    changed = {
        "capture as JPEG": ("clean", "faulty"),
        "all as JPEG": ("",),
        "repeats with alpha": ("repeat",),
        "repeats without alpha": ("clean", "faulty", "golden"),
    }[form]
    for path in [path for start in changed for path in tmp_path.glob(f"{start}*/front/rgb/*.png")]:
        pixels = np.array(Image.open(path))
        path.unlink()
        if "JPEG" in form:
            Image.fromarray(pixels).save(path.with_suffix(".jpg"), quality=85)
        else:
            save(path, with_alpha(pixels))
    clean, faulty = (qa(name, golden="golden", repeats=repeats) for name in ("clean", "faulty"))
    assert (clean["verdict"], unused(clean), faulty["summary"]["frames_failed"]) == ("PASS", [], 2)


@pytest.mark.parametrize("fault", [stained(30), smooth(workbench()) * 0.9, smooth(workbench(1))], ids=range(3))
@pytest.mark.parametrize(("sound", "faulty"), [(0, 1), (0, 2), (2, 1)])
def test_a_fault_in_repeats_is_not_learned_as_noise(tmp_path, fault, sound, faulty):
    repeats = repeats_in(tmp_path, sound) + [render(tmp_path / f"bad_{at}", 20 + at, fault) for at in range(faulty)]
    report = qa(render(tmp_path / "new", 9, fault), golden="golden", repeats=repeats)
    assert report["summary"]["frames_failed"] == 2
    assert unused(report) == [(f"bad_{at}", "unlike", 2) for at in range(faulty)]


def test_frames_that_a_repeat_lacks_or_has_spoilt_are_named_and_the_others_are_used(tmp_path, cli):
    first, second = repeats_in(tmp_path, 2, frames=4)
    for repeat in (first, second):
        (repeat / "front/rgb/rgb_3.png").unlink()
    (first / "front/rgb/rgb_0.png").write_bytes(b"not a picture")
    save(second / "front/rgb/rgb_1.png", np.zeros((8, 8, 3), np.uint8))
    render(tmp_path / "new", 9, frames=4)
    result = cli("qa", "new", "--golden", "golden", "--repeat", first, "--repeat", second, "--json")
    report = result.json
    assert [(entry["passed"], entry["checks"].get("repeats")) for entry in report["frame_metrics"]] == [
        *[(True, 1), (True, 1), (True, 2), (False, None)]
    ]
    assert unused(report) == [
        *[("repeat_1", "unreadable", 1), ("repeat_2", "other_size", 1)],
        *[("repeat_1", "missing", 1), ("repeat_2", "missing", 1)],
    ]
    assert "lacks 1 frame, such as front, rgb 3" in " ".join(result.err.split())


def test_identical_repeats_excuse_nothing_and_show_that_small_changes_count(tmp_path):
    golden = capture(tmp_path / "golden", {0: levels(smooth(workbench()))})
    repeats = [shutil.copytree(golden, tmp_path / "same")]
    faint = levels(smooth(workbench()) + np.random.default_rng(0).normal(0, 2, (SIDE, SIDE, 3)))
    report = qa(capture(tmp_path / "new", {0: faint}), golden=golden, repeats=repeats)
    assert (report["verdict"], unused(report)) == ("PASS", [("same", "identical", 1)])
    assert "hint" in qa(render(tmp_path / "new", 1, frames=1), golden=golden, repeats=repeats)
    capture(tmp_path / "new", {0: levels(stained(30, side=4))})
    assert [qa("new", golden=golden, repeats=given)["verdict"] for given in ([], repeats)] == ["PASS", "FAIL"]


def test_only_the_repeats_that_were_used_are_counted(tmp_path):
    (sound,) = repeats_in(tmp_path, 1)
    dim = render(tmp_path / "dim", 2, smooth(workbench()) * 0.7)
    new = render(tmp_path / "new", 9)
    assert "from 1 of 2 repeats." in describe_comparison(qa(new, golden="golden", repeats=[sound, dim]))
    assert "No noise was learned from 1 repeat." in describe_comparison(qa(new, golden="golden", repeats=[dim]))


def test_repeats_that_cannot_be_meant_are_refused(tmp_path):
    (repeat,) = repeats_in(tmp_path, 1)
    render(tmp_path / "new", 9)
    capture(tmp_path / "other", {0: traced(smooth(workbench()), 0)}, ["side"])
    for golden, given, cause in (
        (None, repeat, "Name the golden too"),
        ("golden", "new", "new: is the capture itself"),
        ("golden", "other", "other: has none of the golden's frames"),
        ("golden", "absent", "absent: no such folder"),
    ):
        with pytest.raises(SimAssetsError, match=cause):
            qa("new", golden=golden, repeats=[given])


def slats(root, kind, seed, moved=0, grain=0):
    """Near slats before a far wall, each pixel by one ray at a random place in it, and a box that may have moved."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:64, :64] + random.uniform(-0.5, 0.5, (2, 64, 64))
    classes = np.where((x + 0.3 * y) % 8 < 4, 1, 2).astype(np.uint8)
    classes[(abs(x - 30 - moved) < 10) & (abs(y - 30) < 10)] = 3
    if kind == "semantic_segmentation":
        save(root / f"{kind}_0.png", classes)
    else:
        root.mkdir()
        depth = np.array([0, 1, np.inf, 0.5])[classes] + grain * random.normal(size=classes.shape)
        np.save(root / f"{kind}_0.npy", depth.astype(np.float32))
    return root


@pytest.mark.parametrize(
    ("kind", "grain"), [("semantic_segmentation", 0), ("distance_to_camera", 0), ("distance_to_camera", 0.02)]
)
def test_edges_of_depth_and_segmentation_may_waver_as_the_repeats_do(tmp_path, kind, grain):
    golden, repeat, clean = (slats(tmp_path / f"seed_{seed}", kind, seed, grain=grain) for seed in range(3))
    moved, bad = (slats(tmp_path / f"moved_{seed}", kind, seed, 7, grain) for seed in (4, 5))
    assert [qa(clean, golden=golden, repeats=given)["verdict"] for given in ([], [repeat])] == ["FAIL", "PASS"]
    report = qa(moved, golden=golden, repeats=[repeat, bad])
    assert (report["causes"][0]["name"], unused(report)) == ("local_change", [("moved_5", "unlike", 1)])


def test_the_page_shows_only_what_lies_beyond_the_noise(tmp_path):
    repeats = repeats_in(tmp_path)
    qa(render(tmp_path / "new", 9, stained(30)), golden="golden", repeats=repeats)
    page = (tmp_path / "new/qa_report.html").read_text()
    addresses = re.findall(r'base64,([^"]+)" alt="(?:difference|diff animation)"', page)
    assert len(addresses) == 3 and "difference beyond the noise" in page
    for address in addresses:
        shown = np.array(Image.open(io.BytesIO(base64.b64decode(address))).convert("L"))
        assert shown[62:70, 32:40].min() > 200
        shown[48:84, 18:54] = 0
        assert (shown > 30).mean() < 0.005


def test_mitsubas_denoised_renders_on_a_card(tmp_path, samples):
    renders = samples / "path-traced"

    def check(name, repeats=("golden_2", "golden_3")):
        given = [renders / repeat for repeat in repeats]
        return qa(renders / name, golden=renders / "golden_1", repeats=given, report_path=tmp_path / "report.json")

    for name in ("clean_1", "clean_2"):
        assert check(name)["verdict"] == "PASS" and "hint" in check(name, ())
    causes = [check(name)["causes"][0]["name"] for name in ("object_gone", "texture_lost", "dimmer")]
    assert causes == ["local_change", "local_change", "brightness_shift"]
