import json

import cv2
import numpy as np
import pytest

from benchmarks.faults import FAULTS, plant
from sim_assets.api import qa
from sim_assets.qa.outline import outline
from sim_assets_tests.qa.noisy import levels, smooth, traced, workbench
from sim_assets_tests.qa.pictures import capture, patched, save, scene


def test_each_fault_planted_in_the_simulator_is_found_and_explained(tmp_path):
    for fault, folder in plant(range(len(FAULTS)), tmp_path, episodes=1):
        assert qa(folder / "faulty", golden=folder / "golden")["causes"][0]["name"] == FAULTS[fault][1]
        assert qa(folder / "clean", golden=folder / "golden")["verdict"] == "PASS"


def test_a_local_change_has_its_box_and_a_late_frame_its_neighbour(tmp_path):
    golden = capture(tmp_path / "golden", {at: patched(scene(), side=4 * at) for at in (1, 3, 5)})
    changed = patched(scene(), side=4)
    changed[50:60, 70:90] = 0
    first, second, _ = qa(
        capture(tmp_path / "new", {1: changed, 3: patched(scene(), side=20), 5: scene()}), golden=golden
    )["frame_metrics"]
    assert first["cause"]["name"] == "local_change" and first["cause"]["box"] == [69, 49, 91, 61]
    assert (second["cause"]["name"], second["cause"]["better_frame"]) == ("wrong_time", 5)


def test_patterns_across_frames_and_the_settings_that_differ(tmp_path):
    def causes(frames, cameras):
        for root in ("golden", "new"):
            capture(tmp_path / root, dict.fromkeys(range(8), scene()), "abc")
        capture(tmp_path / "new", dict.fromkeys(frames, patched(scene())), cameras)
        return qa("new", golden="golden")["causes"][1:]

    assert [(cause["name"], cause["camera"]) for cause in causes(range(8), "b")] == [("one_camera", "b")]
    assert [(cause["name"], cause["frames"]) for cause in causes((2, 6), "abc")] == [("clustered_frames", [2, 6])]
    assert causes(range(8), "abc") == causes([4], "a") == []
    for root, gpu, seed in (("golden", "L40", 1), ("new", "RTX 4090", 1)):
        (tmp_path / root / "capture_info.json").write_text(json.dumps({"gpu": gpu, "settings": {"spp": 4}}))
        (tmp_path / root / "metadata.txt").write_text(json.dumps({"replicator_global_seed:": seed}))
    assert qa("new", golden="golden")["settings_that_differ"] == [
        {"setting": "gpu", "golden": "L40", "captured": "RTX 4090"}
    ]


SPOILT = [
    ("channels_swapped", "red and blue swapped", lambda large: smooth(large)[..., ::-1]),
    ("channels_swapped", "order green, blue, red", lambda large: smooth(large)[..., [1, 2, 0]]),
    ("flipped", "upside down", lambda large: smooth(large)[::-1]),
    ("flipped", "left to right", lambda large: smooth(large)[:, ::-1]),
    ("flipped", "180°", lambda large: smooth(large)[::-1, ::-1]),
    ("colour_range", "squeezed", lambda large: 16 + smooth(large) * 219 / 255),
    ("colour_range", "stretched", lambda large: (smooth(large) - 16) * 255 / 219),
    ("brightness_shift", "darker", lambda large: smooth(large) * 0.93),
    ("lighting", "shading", lambda large: np.dstack([smooth(large) @ [0.299, 0.587, 0.114]] * 3)),
    ("lighting", "material", lambda large: np.add(smooth(large), [8, -4, -4])),
    ("detail_lost", "less fine detail", lambda large: cv2.GaussianBlur(smooth(large), (0, 0), 1.5)),
    ("aliasing", "harder", lambda large: smooth(cv2.resize(large[2::4, 2::4], None, fx=4, fy=4, interpolation=0))),
]


@pytest.mark.parametrize("is_noisy", [False, True])
@pytest.mark.parametrize(("name", "words", "spoil"), SPOILT, ids=[words for _, words, _ in SPOILT])
def test_what_went_wrong_with_a_picture_is_named(tmp_path, name, words, spoil, is_noisy):
    def run(seed, picture):
        noisy = picture + (traced(np.full_like(picture, 128), seed) - 128.0) / 4
        return capture(tmp_path / str(seed), {0: levels(noisy if is_noisy else picture)})

    golden, *repeats = (run(seed, smooth(workbench())) for seed in range(3))
    cause = qa(run(9, spoil(workbench())), golden=golden, repeats=repeats)["causes"][0]
    assert cause["name"] == name and words in cause["evidence"]


def test_swapped_cameras_name_each_other(tmp_path):
    for root, order in (("golden", (0, 1, 2)), ("new", (2, 1, 0))):
        for camera, view in zip("abc", order, strict=True):
            capture(tmp_path / root, {0: levels(smooth(workbench(view)))}, camera)
    causes = [entry["cause"] for entry in qa("new", golden="golden")["frame_metrics"]]
    assert [cause and (cause["name"], cause["better_camera"]) for cause in causes] == [
        *[("cameras_swapped", "c"), None, ("cameras_swapped", "a")]
    ]


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ((30, 250), (34, 250), "has changed"),
        ((30, 250), (30, 0), "has changed"),
        ((30, 0), None, "is gone"),
        (None, (30, 0), "is new"),
    ],
)
def test_a_local_change_names_its_object_whatever_ids_the_classes_have(tmp_path, before, after, words):
    for root, mug, ids in (("golden", before, (1, 2, 3)), ("new", after, (7, 5, 6))):
        picture = scene()
        classes = np.full(picture.shape[:2], ids[0], np.uint8)
        classes[20:32, 10:28] = ids[1]
        if mug:
            left, level = mug
            picture[20:32, left : left + 12] = level
            classes[20:32, left : left + 12] = ids[2]
        folder = capture(tmp_path / root, {0: picture}) / "front"
        save(folder / "semantic_segmentation_0.png", classes)
        labels = {code: {"class": name} for code, name in zip(ids, ("table", "plate", "mug"), strict=True)}
        (folder / "semantic_segmentation_labels_0.json").write_text(json.dumps(labels))
    cause = qa("new", golden="golden")["causes"][0]
    assert cause["object"] == "mug" and f"`mug` {words}." in cause["evidence"]


def test_the_object_that_moved_is_named_and_not_the_one_in_its_shadow(tmp_path):
    for root, left in (("golden", 30), ("new", 38)):
        picture = scene()
        classes = np.ones(picture.shape[:2], np.uint8)
        classes[20:36, 14:28] = 2
        if root == "new":
            picture[20:36, 14:28] //= 2
        picture[20:36, left : left + 24] = 250
        classes[20:36, left : left + 24] = 3
        folder = capture(tmp_path / root, {0: picture}) / "front"
        save(folder / "semantic_segmentation_0.png", classes)
        labels = {code: {"class": name} for code, name in enumerate(("table", "plate", "mug"), 1)}
        (folder / "semantic_segmentation_labels_0.json").write_text(json.dumps(labels))
    assert qa("new", golden="golden")["causes"][0]["object"] == "mug"


def test_a_picture_of_another_kind_is_named_and_no_light_is_blamed(tmp_path):
    for root, normals in (("golden", scene()), ("new", scene() // 2)):
        save(capture(tmp_path / root, {0: scene()}) / "front/normals_0.png", normals)
    cause = qa("new", golden="golden")["causes"][0]
    assert cause["name"] == "whole_frame" and "In `normals`" in cause["evidence"] and "light" not in cause["evidence"]


def test_a_setting_that_is_a_list_is_put_in_words(tmp_path):
    moved = {"light": "key", "original": [1.2, -0.9, 2.0], "replacement": [0, 1, 2]}
    for root, picture, changes in (("golden", scene(), []), ("new", patched(scene()), [moved])):
        capture(tmp_path / root, {0: picture})
        (tmp_path / root / "render_report.json").write_text(json.dumps({"profile": {"a": 1}, "changes": changes}))
    words = "the light named key was moved from (1.2, -0.9, 2.0) to (0, 1, 2)"
    assert outline(qa("new", golden="golden")).reason.endswith(f" For this render, {words}.")
    assert f"<td>{words}</td>" in (tmp_path / "new/qa_report.html").read_text()
    reversed_reason = outline(qa("golden", golden="new")).reason
    assert reversed_reason.endswith(f" For the golden, {words}; for this render, nothing was changed.")


def test_noise_under_a_black_sky_is_not_taken_for_more_light(tmp_path):
    picture = smooth(workbench())
    picture[:80] = 0
    noisy = picture + np.random.default_rng(0).normal(0, 12, picture.shape)
    golden = capture(tmp_path / "golden", {0: levels(picture)})
    assert qa(capture(tmp_path / "new", {0: levels(noisy)}), golden=golden)["causes"][0]["name"] == "even_noise"


def test_one_texture_that_is_lost_has_its_box(tmp_path):
    textured = scene()
    textured[16:32, 32:48] += np.uint8(30) * (np.indices((16, 16, 1)).sum(axis=0) % 2 * 2 - 1).astype(np.uint8)
    report = qa(capture(tmp_path / "new", {0: scene()}), golden=capture(tmp_path / "golden", {0: textured}))
    cause = report["frame_metrics"][0]["cause"]
    assert cause["name"] == "detail_lost" and cause["box"] == pytest.approx([32, 16, 48, 32], abs=2)
