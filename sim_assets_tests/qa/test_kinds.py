"""Depth, segmentation and boxes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sim_assets.api import diff_gifs, qa
from sim_assets_tests.qa.pictures import gif_frames, save, scene

DEPTH, CLASSES, BOXES = "distance_to_image_plane", "semantic_segmentation", "bounding_box_2d_tight"
BOX = np.dtype([("semanticId", "u4"), *((f"{axis}_{end}", "i4") for end in ("min", "max") for axis in "xy")])
RED, BLUE, UNLABELLED = (200, 0, 0, 255), (0, 0, 200, 255), (0, 0, 0, 255)


def put(root, kind, values, number=0, suffix="npy", labels=None):
    path = Path(root, kind, f"{kind}_{number}.{suffix}")
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, values) if suffix == "npy" else save(path, values)
    if labels:
        named = {str(key): {"class": name} for key, name in labels.items()}
        path.with_name(f"{kind}_labels_{number}.json").write_text(json.dumps(named))


def with_patch(around, inside, dtype):
    values = np.full((64, 64, *np.shape(around)), around, dtype)
    values[20:30, 20:30] = inside
    return values


def only_entry(**options):
    (entry,) = qa("new", **options)["frame_metrics"]
    return entry


@pytest.mark.parametrize(
    ("golden", "captured", "level"),
    [
        (2, 2, 0),
        (np.inf, np.inf, 0),
        (np.nan, np.nan, 0),
        (2, 3, 10),
        (2, 2.05, 1),
        (2, np.inf, 255),
        (2, np.nan, 255),
        (np.inf, np.nan, 255),
    ],
)
@pytest.mark.parametrize("suffix", ["npy", "tiff"])
def test_depth_against_a_golden(golden, captured, level, suffix):
    put("golden", DEPTH, with_patch(5, golden, np.float32)[..., None])
    put("new", DEPTH, with_patch(5, captured, np.float32), suffix=suffix)
    put("new", DEPTH, scene(), suffix="png")  # a preview
    entry = only_entry(golden="golden")
    assert entry["passed"] == (level == 0) and (entry["passed"] or entry["cause"]["box"] == [20, 20, 30, 30])
    (frame,) = gif_frames(diff_gifs("new", "golden").gifs[0].path)
    assert np.array_equal(frame, with_patch((0, 0, 0), level, np.uint8))


def test_depth_as_a_sixteen_bit_picture_and_in_numeric_order():
    for number in (1, 2, 10):
        put("golden", DEPTH, np.full((8, 8), 2, np.float32), number)
        put("new", DEPTH, np.full((8, 8), 65535 // (3 + number), np.uint16), number, "png")
    assert [frame.max() for frame in gif_frames(diff_gifs("new", "golden", amplify=2.5).gifs[0].path)] == [2, 5, 25]
    put("new", DEPTH, np.ones((4, 8), np.float32), 2)
    assert qa("new", golden="golden")["frame_metrics"][1]["cause"]["name"] == "size_mismatch"


@pytest.mark.parametrize(
    ("around", "inside", "mark"),
    [
        (2, np.nan, None),
        (np.nan, 2, "too_many_nans"),
        (-1, 2, "too_many_nans"),
        (np.inf, np.inf, "insufficient_valid_pixels"),
        (0, 0, "insufficient_valid_pixels"),
    ],
)
def test_depth_by_itself(around, inside, mark):
    put("new", DEPTH, with_patch(around, inside, np.float32))
    assert only_entry()["checks"].get("depth_fail") == mark


def test_the_real_depth_files_pass(samples, tmp_path):
    shutil.copytree(samples / "public/isaacsim-depth", "new", copy_function=shutil.copyfile)
    Path("new/distance_to_camera_float32.tiff").rename("new/distance_to_camera_0001.tiff")
    report = qa("new")
    assert report["verdict"] == "PASS"
    assert [entry["checks"]["depth_valid_ratio"] for entry in report["frame_metrics"]] == [
        1,
        pytest.approx(0.1826, abs=1e-4),
    ]
    assert {gif.path.parent.name for gif in diff_gifs("new", "new").gifs} == {DEPTH, "distance_to_camera"}


@pytest.mark.parametrize(
    ("around", "inside", "classes"),
    [(UNLABELLED, RED, 1), (BLUE, RED, 2), ((0, 0, 0, 0), UNLABELLED, 0), ((9, 9, 9, 0), (9, 0, 0, 0), 0)],
)
def test_segmentation_by_itself(around, inside, classes):
    put("new", CLASSES, with_patch(around, inside, np.uint8), suffix="png")
    entry = only_entry()
    assert (entry["checks"]["segmentation_classes"], entry["passed"]) == (classes, classes > 0)


@pytest.mark.parametrize(
    ("around", "golden", "captured", "dtype"), [(RED, (0, 0, 0, 0), UNLABELLED, np.uint8), (7, 2, 3, np.uint16)]
)
def test_segmentation_that_differs_only_in_alpha_or_by_one_id(around, golden, captured, dtype):
    put("golden", CLASSES, with_patch(around, golden, dtype), suffix="png")
    put("new", CLASSES, with_patch(around, captured, dtype), suffix="png")
    assert only_entry(golden="golden")["failed_kinds"] == [CLASSES]
    assert np.array_equal(gif_frames(diff_gifs("new", "golden").gifs[0].path)[0], with_patch((0, 0, 0), 255, np.uint8))


def test_segmentation_is_compared_by_class_name():
    put("golden", CLASSES, with_patch(BLUE, RED, np.uint8), suffix="png", labels={BLUE: "table", RED: "apple"})
    put("new", CLASSES, with_patch(RED, BLUE, np.uint8), suffix="png", labels={RED: "table", BLUE: "apple"})
    assert only_entry(golden="golden")["passed"]
    put("new", CLASSES, with_patch(BLUE, RED, np.uint8), suffix="png", labels={BLUE: "table", RED: "pear"})
    assert not only_entry(golden="golden")["passed"]


def test_boxes_are_counted_and_compared():
    apple, table = (0, 5, 5, 15, 25), (1, 0, 0, 60, 60)
    for number, boxes in enumerate(([], [apple], [table, apple], [(0, 9, 5, 15, 25), table])):
        put("new", BOXES, np.array(boxes, BOX), number)
        put("golden", BOXES, np.array([apple, table], BOX), number)
    report = qa("new")
    assert [entry["checks"]["num_detections"] for entry in report["frame_metrics"]] == [0, 1, 2, 2]
    assert report["frame_metrics"][2]["checks"]["min_bbox_area"] == 200
    assert report["failures"] == ["Only 3 of 4 frames have a detection."]
    assert [entry["passed"] for entry in qa("new", golden="golden")["frame_metrics"]] == [False, False, True, False]


def test_a_pickled_array_is_never_unpickled():
    put("new", BOXES, np.array({"data": Image.new("L", (1, 1))}, object))
    assert only_entry()["cause"]["name"] == "unreadable"


def test_a_kind_that_only_one_side_has(cli):
    for root in ("golden", "new"):
        put(root, "rgb", scene(), suffix="png")
    put("new", DEPTH, np.ones((8, 8), np.float32))
    result = cli("qa", "new", "--golden", "golden")
    assert result.code == 0 and f"the golden has no {DEPTH}" in result.err
    assert qa("golden", golden="new")["frame_metrics"][0]["cause"]["name"] == "missing_frame"
