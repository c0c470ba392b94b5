import json
from xml.etree import ElementTree

import cv2
import jq
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import diff_gifs, qa
from sim_assets.media.palette import difference_image
from sim_assets_tests.factories import tree
from sim_assets_tests.qa.pictures import capture, gif_frames, marks, patched, save, scene, with_alpha


def test_noise_passes_but_a_small_patch_or_a_shift_fails(tmp_path):
    base = scene(720, 1280)
    noisy = np.rint(base + np.random.default_rng(0).normal(0, 2, base.shape)).astype(np.uint8)
    golden = capture(tmp_path / "golden", dict.fromkeys((0, 2, 10), with_alpha(base)))
    report = qa(capture(tmp_path / "new", {0: noisy, 2: patched(base), 10: with_alpha(base + 6)}), golden=golden)
    assert marks(report) == [(0, None), (2, "local_change"), (10, "frame_differs")]
    x, y = report["frame_metrics"][1]["checks"]["local_centre_xy"]
    assert 30 <= x <= 54 and 10 <= y <= 34
    assert report["frame_metrics"][2]["checks"]["psnr_db"] == pytest.approx(20 * np.log10(255 / 6), abs=0.01)
    written = json.loads((tmp_path / "new/qa_report.json").read_text())
    assert jq.all(".frame_metrics[] | select(.passed == false) | .frame", written) == [2, 10]
    assert written["verdict"] == "FAIL"


@pytest.mark.parametrize(
    ("name", "camera"),
    [
        ("Robots/Robot_0/cam left/rgb/rgb_7.png", "Robots/Robot_0/cam left"),
        ("rgb/Product_01_rgb_0007.png", "Product_01"),
        ("rgb/rgb_0007.jpg", "default"),
        ("rgb_0007.png", "default"),
        ("rgb_7_0000.png", "default"),
    ],
)
def test_layouts(tmp_path, cli, name, camera):
    save(tmp_path / "a b" / name, scene())
    save(tmp_path / "golden" / name, scene())
    result = cli("qa", "a b/", "--golden", "golden", "--json")
    assert result.code == 0
    assert [(entry["camera"], entry["frame"]) for entry in result.json["frame_metrics"]] == [(camera, 7)]


def test_times_match_within_a_tolerance(tmp_path):
    golden = capture(tmp_path / "golden", {"0.066667": scene(), "12.500000": scene()})
    report = qa(capture(tmp_path / "new", {"0.066668": scene(), "12.600000": scene()}), golden=golden)
    assert marks(report) == [(0.066668, None), (12.5, "missing_frame"), (12.6, "missing_golden")]


def test_what_cannot_be_compared_fails(tmp_path, cli):
    golden = capture(tmp_path / "golden", dict.fromkeys(range(3), scene()), ("front", "side"))
    new = capture(tmp_path / "new", {0: scene(80, 96), 1: scene()})
    (new / "front/rgb/rgb_1.png").write_bytes(b"")
    report = qa(new, golden=golden)
    assert [mark for _, mark in marks(report)] == ["size_mismatch", "unreadable", *["missing_frame"] * 4]
    assert "rgb_1.png" in report["frame_metrics"][1]["checks"]["error"]
    (tmp_path / "empty").mkdir()
    assert cli("qa", "empty", "--golden", "empty").code == 1
    assert cli("qa", "absent").code == cli("qa", "new", "--golden", "absent").code == 2


def test_frames_judged_by_themselves(tmp_path):
    red = np.zeros((32, 32, 3), np.uint8) + np.uint8([255, 0, 0])
    grey = scene()[..., 0]
    frames = {0: scene(), 1: scene() * 0, 2: scene() * 0 + 255, 3: red, 4: grey, 5: grey.astype(np.uint16) * 257}
    report = qa(capture(tmp_path / "new", frames))
    assert [mark for _, mark in marks(report)] == [None, "too_dark", "too_bright", "low_variance", None, None]
    assert report["frame_metrics"][4]["checks"] == report["frame_metrics"][5]["checks"]


def test_kinds_that_nothing_checks_are_named(tmp_path, cli):
    np.save(capture(tmp_path / "new", {0: scene()}) / "motion_vectors_0000.npy", np.ones((2, 2)))
    result = cli("qa", "new", "--json")
    assert (
        result.code == 0 and result.json["summary"]["not_checked"] == ["motion_vectors"] and "not checked" in result.err
    )


def test_a_camera_that_repeats_itself_is_frozen(tmp_path):
    frames = {number: patched(scene(), by=by) for number, by in enumerate([0, 1, 1, 2, 3, 3, 3, 4])}
    report = qa(capture(tmp_path / "new", frames))
    assert [(frame, mark) for frame, mark in marks(report) if mark] == [(5, "frozen"), (6, "frozen")]
    assert qa("new", golden="new")["verdict"] == "PASS" != report["verdict"]


def test_a_jpeg_equals_the_picture_that_it_was_made_from(tmp_path):
    sharp = np.random.default_rng(0).integers(0, 2, (9, 12, 3), np.uint8).repeat(8, 0).repeat(7, 1) * 255
    save(tmp_path / "new/rgb_0.jpg", sharp)
    save(tmp_path / "golden/rgb_0.png", with_alpha(sharp))
    assert qa("new", golden="golden")["frame_metrics"][0]["checks"]["local_difference"] == 0


def test_what_a_blur_a_recompression_or_many_good_cameras_could_hide_fails(tmp_path):
    fine, flat = scene(360, 640), scene(360, 640)
    fine[10:34, 30:54], flat[10:34, 30:54] = np.indices((24, 24, 1)).sum(axis=0) % 2 * 255, 128
    assert marks(qa(capture(tmp_path / "a", {0: flat}), golden=capture(tmp_path / "b", {0: fine}))) == [
        (0, "local_change")
    ]
    Image.fromarray(fine).save(tmp_path / "rgb_0.jpg", quality=1)
    (tmp_path / "rgb_0.jpg").replace(capture(tmp_path / "c", {0: fine}) / "front/rgb/rgb_0.png")
    assert qa("c", golden="b")["verdict"] == "FAIL"
    capture(tmp_path / "many", {0: scene()}, map(str, range(24)))
    assert qa(capture(tmp_path / "many", {0: scene() * 0}))["verdict"] == "FAIL"


def test_a_frame_within_tolerance_of_its_golden_passes_whatever_its_brightness(tmp_path):
    dim = np.tile(np.uint8([[[10] * 3, [51] * 3]]), (32, 16, 1))
    assert (
        qa(capture(tmp_path / "new", {0: dim - 1}), golden=capture(tmp_path / "golden", {0: dim}))["verdict"] == "PASS"
    )


def test_a_trigger_that_fired_once_counts_by_its_second_number(tmp_path):
    assert marks(qa(capture(tmp_path / "new", {"0_0000": scene(), "0_0007": patched(scene())}))) == [
        (0, None),
        (7, None),
    ]


def test_sixteen_bits_are_scaled_and_a_change_in_the_lowest_shows(tmp_path):
    deep = scene().astype(np.uint16) * 257
    capture(tmp_path / "golden", {0: scene(), 1: scene()})
    (tmp_path / "new/front/rgb").mkdir(parents=True)
    for number, pixels in enumerate((deep, deep + np.uint16(1))):
        cv2.imwrite(f"new/front/rgb/rgb_{number}.png", pixels[..., ::-1])
    assert qa("new", golden="golden")["verdict"] == "PASS"
    assert [frame.max() for frame in gif_frames(diff_gifs("new", "golden").gifs[0].path)] == [0, 1]


def test_limits_are_set_per_camera_and_kind_or_in_the_original_scripts_file(tmp_path, cli):
    capture(tmp_path / "golden", {0: scene()}, ("front", "wrist"))
    capture(tmp_path / "new", {0: scene() + 5}, ("front", "wrist"))
    (tmp_path / "limits.yaml").write_text(
        "overrides:\n- {camera: wr*, max_mean_difference: 9}\n- {kind: normals, max_mean_difference: 9}"
    )
    report = qa("new", golden="golden", config="limits.yaml")
    assert [(entry["camera"], entry["passed"]) for entry in report["frame_metrics"]] == [
        ("front", False),
        ("wrist", True),
    ]
    (tmp_path / "sdg.yaml").write_text("seed: 42\nqa_thresholds:\n  min_mean_rgb: 200\n")
    assert marks(qa("new", config="sdg.yaml"))[0] == (0, "too_dark")
    (tmp_path / "sdg.yaml").write_text("seed: 42\nqa_thresholds:\n  min_mean_rbg: 200\n")
    assert "line 3: unknown key" in cli("qa", "new", "--config", "sdg.yaml").err
    assert "has 1 frame, but 2 are expected" in cli("qa", "new", "--num-frames", 2).out


def test_junit_has_a_case_per_frame(tmp_path, cli):
    capture(tmp_path / "golden", {0: scene(), 1: scene()}, ("<a>\x01",))
    capture(tmp_path / "new", {0: scene(), 1: patched(scene())}, ("<a>\x01",))
    assert cli("qa", "new", "--golden", "golden", "--junit", "junit.xml").code == 1
    cases = [
        (case.get("name"), [result.get("type") for result in case])
        for case in ElementTree.parse("junit.xml").iter("testcase")
    ]
    assert cases == [("verdict", ["verdict"]), ("frame 0", []), ("frame 1", ["local_change"])]


def test_the_original_scripts_report_counts_frames_by_position(tmp_path):
    capture(tmp_path / "golden", dict.fromkeys(("0000", "0002", "0003"), scene()))
    capture(tmp_path / "new", {"0000": scene(), "0002": scene(), "0003": scene() * 0})
    entries = [{"frame": position, "checks": {}, "passed": position != 2} for position in range(3)]
    (tmp_path / "r.json").write_text(json.dumps({"thresholds": {}, "frame_metrics": entries, "verdict": "FAIL"}))
    assert diff_gifs("new", "golden", report="r.json").gifs[0].frames == [3]


def test_gifs_leave_out_and_name_what_cannot_be_compared(tmp_path, cli):
    capture(tmp_path / "golden", dict.fromkeys(range(5), scene()), ("front", "side"))
    new = capture(tmp_path / "new", {0: scene(80, 96), 1: scene(64, 96), 2: scene(), 3: patched(scene())})
    (new / "front/rgb/rgb_2.png").write_bytes(b"")
    result = cli("diff-gifs", "new/", "golden", 2.5, 2.5, "--side-by-side")
    assert result.code == 0 and result.err.count("not in the GIF") == 9 and not list(new.rglob(".*"))
    (alone,), (labelled,) = (gif_frames(new / f"front/rgb/diff_{name}.gif") for name in ("animation", "side_by_side"))
    assert alone[20, 40].tolist() == [pytest.approx(100, abs=8)] * 3
    golden, captured, difference = (labelled[40, 40 + 204 * panel].astype(int) for panel in range(3))
    assert (
        np.abs(golden - scene()[20, 40]).max() < 20 < (captured - golden).min() and np.abs(difference - 100).max() < 20
    )


def test_a_gif_shows_the_amplified_difference_in_numeric_order(tmp_path, cli):
    base = np.full((20, 30, 3), 100, np.uint8)
    frames = {1: base, 2: base, 10: base * 0 + np.uint8([103, 100, 90]), 11: base + 100}
    capture(tmp_path / "golden", dict.fromkeys(frames, base))
    capture(tmp_path / "new", frames)
    path = tmp_path / "new/front/rgb/diff_animation.gif"
    assert cli("diff-gifs", "new", "golden").code == 0
    assert [frame[5, 5].tolist() for frame in gif_frames(path)] == [[0, 0, 0], [0, 0, 0], [30, 0, 100], [255, 255, 255]]
    assert (Image.open(path).info["duration"], Image.open(path).info["loop"]) == (200, 0)
    for arguments in ((20, 30), ("-", 20, 30)):
        assert cli("diff-gifs", "new", "golden", *arguments).code == 0
        assert (gif_frames(path)[2][5, 5].tolist(), Image.open(path).info["duration"]) == ([60, 0, 200], 30)


@pytest.mark.parametrize("amplify", [0.5, 1, 2.5, 10])
def test_with_many_colours_black_still_means_identical(amplify):
    random = np.random.default_rng(0)
    change = (random.integers(0, 30, (64, 64, 3)) * random.integers(0, 2, (64, 64, 3))).astype(np.uint8)
    shown = np.asarray(difference_image(scene(64, 64) + change, scene(64, 64), amplify).convert("RGB"))
    assert np.array_equal(shown.any(axis=2), change.any(axis=2))
    assert np.abs(shown - np.minimum(255, change * float(amplify))).mean() < 12


def test_alpha_counts_only_where_it_differs():
    half = with_alpha(scene(), 128)
    assert not np.asarray(difference_image(half, half, 10).convert("RGB")).any()
    assert np.asarray(difference_image(with_alpha(scene(), 0), half, 10).convert("RGB")).all()


def test_a_report_limits_the_gifs_and_a_clean_one_removes_them(tmp_path, cli):
    for root in ("golden", "new"):
        capture(tmp_path / root, dict.fromkeys((0, 2, 3), scene()), ("front", "side"))
    capture(tmp_path / "new", {3: patched(scene())})
    assert cli("qa", "new", "--golden", "golden", "--report-path", "r.json").code == 1
    before = tree("new")
    (gif,) = diff_gifs("new", "golden", report="r.json", output="out").gifs
    assert (gif.camera, gif.frames, tree("new")) == ("front", [3], before)
    (frame,) = gif_frames(gif.path)
    assert frame[10:34, 30:54].all() and frame.any(axis=2).sum() == 24 * 24
    assert (gif.path.parent / "diff_failed_frames.txt").read_text() == "3\n"
    assert len(diff_gifs("new", "golden", report="r.json", output="out", select="0, 2").gifs) == 2

    capture(tmp_path / "new", {3: scene()})
    assert cli("qa", "new", "--golden", "golden", "--report-path", "r.json").code == 0
    assert cli("diff-gifs", "new", "golden", "r.json", "--output", "out").code == 0
    assert tree("out") == {}


@pytest.mark.parametrize(
    "report",
    [
        "{",
        "[]",
        '{"frames": []}',
        '{"frame_metrics": [], "verdict": "FAIL"}',
        '{"frame_metrics": [{"frame": 9, "passed": false}]}',
    ],
)
def test_a_bad_report_is_refused(tmp_path, cli, report):
    capture(tmp_path / "new", {0: scene()})
    (tmp_path / "r.json").write_text(report)
    result = cli("diff-gifs", "new", "new", "r.json")
    assert result.code == 2 and "r.json" in result.err


@pytest.mark.parametrize(
    "arguments", [("other",), ("new", 0), ("new", 10, 0), ("new", "-", "x"), ("new", "absent.json")]
)
def test_bad_arguments_are_refused(tmp_path, cli, arguments):
    capture(tmp_path / "new", {0: scene()})
    capture(tmp_path / "other", {1: scene()})
    assert cli("diff-gifs", "new", *arguments).code == 2
    assert not list(tmp_path.rglob("*.gif"))


def test_the_real_captures(tmp_path, samples):
    apple, bare = (samples / "public/replicator-fruit" / name for name in ("Apple", "None"))
    report = qa(apple, golden=bare, report_path=tmp_path / "r.json")
    assert [entry["passed"] for entry in report["frame_metrics"]] == [False] * 6
    scores = [entry["checks"]["score"] for entry in report["frame_metrics"]]
    assert scores == pytest.approx([15.70, 14.09, 14.40, 12.14, 10.73, 10.42], abs=0.006)
    gifs = diff_gifs(apple, bare, report=tmp_path / "r.json", output=tmp_path / "out").gifs
    assert [gif.camera for gif in gifs] == ["RenderProduct_Replicator", "RenderProduct_Replicator_01"]
    for gif in gifs:
        first, second = (
            np.asarray(Image.open(root / gif.camera / "rgb/rgb_0002.png").convert("RGB"), int) for root in (apple, bare)
        )
        assert np.abs(gif_frames(gif.path)[2] - np.minimum(255, 10 * np.abs(first - second))).mean() < 5
    assert [entry["checks"]["num_detections"] for entry in report["frame_metrics"]] == [2] * 6
    assert [qa(root, report_path=tmp_path / "r.json")["verdict"] for root in (apple, bare)] == ["PASS", "PASS"]
