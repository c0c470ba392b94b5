"""Captures of Replicator's writers other than BasicWriter, and captures that lack something.

PoseWriter's, DOPEWriter's and YCBVideoWriter's names are from isaac-sim/IsaacSim 6.0.1, `isaacsim.replicator.writers`.
CosmosWriter's are from its `cosmos_writer_simple.py`. The sources of CosmosWriter and KittiWriter are not published, so
what their files hold is from public derivatives of both (Kitti's is `UWCam_KittiWriter`). The black tiles are those of
isaac-sim/IsaacLab issue 1946.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from sim_assets.api import diff_gifs, qa
from sim_assets_tests.qa.pictures import capture, patched, save, scene, with_alpha

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 123456\n"
KITTI_NAMES = {
    False: ("rgb", "semantic_segmentation", "instance_segmentation", "object_detection"),
    True: ("image_02", "semantic_rgb", "instance", "label_02"),
}


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        save(path, content)


def crate(around, inside, dtype=np.uint8, left=30):
    values = np.full((72, 96, *np.shape(around)), around, dtype)
    values[10:40, left : left + 24] = inside
    return values


def photograph(number):
    return with_alpha(patched(scene(), by=number))


def cosmos(root, moved=None):
    for clip, length in (("clip_0000", 3), ("clip_0001", 2)):
        for kind, around, inside in (
            ("rgb", (90, 90, 140, 255), (200, 40, 30, 255)),
            ("depth", (20, 20, 20, 255), (150, 150, 150, 255)),
            ("segmentation", (0, 0, 0, 0), (140, 25, 255, 255)),
            ("shaded_seg", (0, 0, 0), (100, 18, 190)),
            ("edges", (0, 0, 0), (255, 255, 255)),
        ):
            write(f"{root}/{clip}/{kind}.mp4", "video")
            for number in range(length):
                left = 31 + number + 9 * (kind == moved)
                write(f"{root}/{clip}/{kind}/{kind}_{number:04}.png", crate(around, inside, left=left))


def kitti(root, standard_names, metres=2.0):
    colour, classes, instances, labels = KITTI_NAMES[standard_names]
    for number in range(11):
        write(f"{root}/Camera/{colour}/{number}.png", photograph(number))
        write(f"{root}/Camera/{classes}/{number}.png", crate((0, 0, 0, 0), (0, 0, 142, 255)))
        write(f"{root}/Camera/semantic/{number}.png", crate(0, 26))
        write(f"{root}/Camera/{instances}/{number}.png", crate(0, 26 * 256 + 1, np.uint16))
        write(f"{root}/Camera/depth/{number}.png", crate(0, int(256 * metres), np.uint16))
        write(f"{root}/Camera/{labels}/{number}.txt", "car 0.00 0 0.00 30 10 54 40" + " 0.00" * 7)


def failed_kinds(report):
    return {kind for entry in report["frame_metrics"] for kind in entry["failed_kinds"]}


@pytest.mark.parametrize("kind", ["depth", "segmentation", "shaded_seg", "edges"])
def test_each_of_cosmos_writers_kinds_is_compared(kind):
    cosmos("golden")
    cosmos("new", moved=kind)
    assert failed_kinds(qa("new", golden="golden")) == {kind}
    gifs = diff_gifs("new", "golden", report="new/qa_report.json").gifs
    assert Path("new/clip_0001", kind, "diff_animation.gif").resolve() in [gif.path for gif in gifs]
    alone = qa("new")  # its dark edges and depth are no dark pictures, and what we wrote there is no capture
    assert (alone["verdict"], alone["summary"]["warnings"]) == ("PASS", [])
    assert alone["summary"]["not_checked"] == [
        "depth.mp4",
        "edges.mp4",
        "rgb.mp4",
        "segmentation.mp4",
        "shaded_seg.mp4",
    ]


@pytest.mark.parametrize("standard_names", [False, True])
def test_kitti_writers_frames_are_checked_and_its_depth_is_in_metres(standard_names):
    kitti("golden", standard_names)
    report = qa("golden")
    assert (report["verdict"], report["summary"]["not_checked"]) == ("PASS", [KITTI_NAMES[standard_names][3]])
    assert [(entry["camera"], entry["frame"]) for entry in report["frame_metrics"]] == [
        ("Camera", n) for n in range(11)
    ]
    assert (report["summary"]["depth_files"], report["summary"]["segmentation_files"]) == (11, 33)
    kitti("near", not standard_names, metres=2.008)
    assert qa("near", golden="golden")["verdict"] == "PASS"
    kitti("far", standard_names, metres=2.012)
    assert failed_kinds(qa("far", golden="golden")) == {"distance_to_camera"}


@pytest.mark.parametrize(
    ("folder", "picture", "others", "named"),
    [
        ("rp1", ".png", [".json", "_overlay.png"], ["*.json", "*_overlay.png"]),
        ("", ".png", [".json"], ["*.json"]),
        ("data/0000", "-color.png", ["-label.png", "-box.txt"], ["*-box.txt", "*-label.png"]),
        ("frames", ".png", [], []),
    ],
)
def test_frames_named_by_number_alone_are_checked_and_can_be_a_golden(folder, picture, others, named, cli):
    for number in range(3):
        write(Path("new", folder, f"{number:06}{picture}"), photograph(number))
        for ending in others:
            write(Path("new", folder, f"{number:06}{ending}"), scene() * 0 if ending.endswith("png") else "{}")
    report = qa("new")
    assert (report["verdict"], len(report["frame_metrics"]), report["summary"]["not_checked"]) == ("PASS", 3, named)
    assert cli("golden", "promote", "new").code == 0
    (golden,) = Path().glob("*/goldens/new/v0001")
    assert qa("new", golden=golden)["verdict"] == "PASS"
    write(Path("new", folder, f"000001{picture}"), photograph(60))
    assert [entry["passed"] for entry in qa("new", golden=golden)["frame_metrics"]] == [True, False, True]


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("distance_to_camera_0000.png", scene(), "distance_to_camera"),
        ("distance_to_camera_0000.exr", "exr", "distance_to_camera"),
        ("depth/depth_0000.png", crate(900, 2000, np.uint16), "depth"),
        ("depth/depth_0000.npy", np.ones((2, 8, 8, 1), np.float32), "depth"),
        ("hdr/rgb_0000.npy", np.ones((8, 8, 3), np.float32), "rgb (.npy)"),
        ("rgb_0000.exr", "exr", "rgb (.exr)"),
        ("bounding_box_3d_0000.png", scene(), "bounding_box_3d"),
        ("camera_params_0000.json", "{}", "camera_params"),
        ("albedo/albedo_0000.png", scene() * 0, "albedo"),
        ("masks/0.png", scene() * 0, "masks"),
        ("thumbnails/0.png", scene() * 0, "thumbnails/*.png"),
        ("front/rgb/0.png", scene() * 0, "front/rgb/*.png"),
        ("coco_annotations.json", "{}", "coco_annotations.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_has_no_measure_is_named_and_fails_nothing(name, content, named, tmp_path):
    shutil.copytree(capture(tmp_path / "new", {0: scene()}), "golden")
    write(Path("new", name), content)
    for report in (qa("new"), qa("new", golden="golden")):
        assert (report["verdict"], report["summary"]["not_checked"]) == ("PASS", [named])


@pytest.mark.parametrize(
    "name",
    [
        "rgb_0000.png",
        "rgb_0000.npy",
        "distance_to_camera_0000.png",
        "distance_to_camera_0000.tiff",
        "bounding_box_3d_0000.npy",
        "clip_0000/depth/depth_0000.png",
        "Camera/depth/0.png",
        "rp1/000000.png",
        "semantic_segmentation_labels_0000.json",
    ],
)
def test_a_pointer_in_any_files_place_is_called_one(name):
    write("new/semantic_segmentation_0000.png", crate(0, 1))
    write("new/rp1/000000.json", "{}")
    write(Path("new", name), POINTER)
    (failure,) = qa("new")["failures"]
    assert name in failure and "git lfs pull" in failure and "capture it again" not in failure


def test_gaps_and_uneven_counts_are_told(tmp_path, cli):
    capture(tmp_path / "new", {number: photograph(number) for number in (0, 1, 2, 3, 6, 7, 9)}, ["left"])
    capture(tmp_path / "new", {number: photograph(number) for number in range(6)}, ["right"])
    for number in range(3):
        write(f"new/left/semantic_segmentation_{number}.png", crate(0, 1))
    result = cli("qa", "new")
    assert json.loads(Path("new/qa_report.json").read_text())["summary"]["warnings"] == [
        "The numbering of left, rgb has 2 gaps: frames 4 to 5 are missing, frame 8 is missing.",
        "The kinds of left are uneven: semantic_segmentation has 3 frames (0 to 2), but rgb has 7 frames (0 to 9); "
        "the first that it lacks is 3.",
        "The cameras are uneven: right has 6 frames (0 to 5), but left has 7 frames (0 to 9).",
    ]
    assert result.code == 0 and result.err.count("warning: ") == 3
    assert "frame 8 is missing" in Path("new/qa_report.html").read_text()
    result = cli("qa", "new", "--num-frames", 10)
    assert result.code == 1 and "FAIL: the run as a whole" in result.out


@pytest.mark.parametrize(
    ("numbers", "gap"),
    [
        ([0, 10, 20, 30], None),
        ([0, 3, 7, 10], None),
        ([0, 10, 30, 40], "between 10 and 30"),
        (["0.033333", "0.066667", "0.100000"], None),
        (["0.033333", "0.066667", "0.133333"], "between 0.066667 and 0.133333"),
    ],
)
def test_a_gap_is_a_step_well_over_the_usual(numbers, gap, tmp_path):
    report = qa(capture(tmp_path / "new", {number: photograph(by) for by, number in enumerate(numbers)}))
    assert [gap in warning for warning in report["summary"]["warnings"]] == ([True] if gap else [])


@pytest.mark.parametrize(
    ("rows", "columns", "black"), [(2, 2, [2, 3]), (2, 2, [0, 1]), (2, 2, [1, 2, 3]), (3, 4, [5]), (1, 3, [0])]
)
def test_black_tiles_are_told(rows, columns, black, tmp_path):
    tiles = np.array([scene() * (tile not in black) for tile in range(rows * columns)], np.uint8)
    picture = np.vstack([np.hstack(row) for row in np.split(tiles, rows)])
    report = qa(capture(tmp_path / "new", {0: with_alpha(picture)}))
    assert report["frame_metrics"][0]["checks"]["black_tile_ratio"] == pytest.approx(len(black) / len(tiles), abs=1e-4)
    assert "black tiles in 1 of 1 frame of front" in report["summary"]["warnings"][0]


def test_a_black_sky_or_background_is_no_tile(tmp_path):
    rows, columns = np.mgrid[:144, :192]
    is_ball = np.hypot(rows - 70, columns - 90) < 50
    shown = [rows >= 72, (rows >= 72) | is_ball, is_ball]
    frames = {number: scene(144, 192) * mask[..., None] for number, mask in enumerate(shown)}
    assert qa(capture(tmp_path / "new", frames))["summary"]["warnings"] == []
