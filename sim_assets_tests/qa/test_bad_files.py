"""Files that are too large or damaged are the input's fault. Our own errors are not."""

import io
import os
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import SimAssetsError, diff_gifs, qa
from sim_assets.media import gif
from sim_assets.media.sizes import TooLarge
from sim_assets.qa import gifs, loading, page
from sim_assets_tests.qa.pictures import capture, save, scene
from sim_assets_tests.qa.test_kinds import BOX, BOXES, CLASSES, DEPTH, only_entry, put

pytestmark = pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")


def claim_size(path, width, height):
    """Writes a file whose header has this size. It holds no such pixels, so decoding it would give another error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.lib.format.open_memmap(path, "w+", np.uint16, (height, width))
        return
    buffer = io.BytesIO()
    Image.new("L", (8, 8)).save(buffer, Image.registered_extensions()[path.suffix])
    data = bytearray(buffer.getvalue())
    if path.suffix == ".png":
        struct.pack_into(">II", data, 16, width, height)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif path.suffix == ".jpg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    else:  # the values of a TIFF's first two tags
        struct.pack_into("<I", data, 18, width)
        struct.pack_into("<I", data, 30, height)
    path.write_bytes(data)


@pytest.mark.parametrize("size", [(12_000, 12_000), (16_385, 2)])
@pytest.mark.parametrize(
    "name", ["rgb_0.png", "rgb_0.jpg", "normals_0.tiff", "rgb_0.npy", f"{DEPTH}_0.npy", f"{CLASSES}_0.png"]
)
def test_a_frame_over_the_limit_is_refused_from_its_header(tmp_path, cli, name, size):
    claim_size(tmp_path / "new" / name, *size)
    words = f"{name} is {size[0]:,} × {size[1]:,} pixels, but the limit is 16,384 on a side and 33,554,432 in all"
    alone = cli("qa", "new")
    assert alone.code == 1 and words in alone.out
    for command in (("diff-gifs", "new", "new"), ("golden", "promote", "new")):
        result = cli(*command)
        assert result.code == 2 and words in result.err


def test_a_golden_over_the_limit_fails_and_a_frame_at_the_limit_passes(tmp_path):
    save(tmp_path / "new/rgb_0.png", scene(2, 16_384))
    assert only_entry(golden="new")["passed"]
    claim_size(tmp_path / "golden/rgb_0.png", 12_000, 12_000)
    assert "golden/rgb_0.png is 12,000 × 12,000 pixels" in only_entry(golden="golden")["checks"]["error"]


def test_previews_keep_to_the_limit(tmp_path):
    claim_size(tmp_path / "rgb_0.png", 12_000, 12_000)
    with pytest.raises(loading.NotComparable, match="the limit"):
        loading.load_picture(tmp_path / "rgb_0.png")
    (tmp_path / "large.gif").write_bytes(gif.gif_bytes([gif.Frame((12_000, 12_000), bytes(300_000))]))
    with pytest.raises(TooLarge):
        gif.preview_bytes(tmp_path / "large.gif")


@pytest.mark.parametrize(
    ("kind", "values", "words"),
    [
        (BOXES, np.zeros(20_001, BOX), "holds 20,001 boxes, but the limit is 20,000"),
        (BOXES, np.zeros(1, [(name, "U3") for name in BOX.names]), "not a structured array of boxes"),
        (BOXES, np.full(1, np.nan, [(name, "f4") for name in BOX.names]), "a box has no class"),
        ("rgb", np.zeros((4, 4, 900), np.uint8), "not 1, 3 or 4 numbers per pixel"),
        ("rgb", np.zeros((0, 4), np.uint8), "not 1, 3 or 4 numbers per pixel"),
        (DEPTH, np.float32(1), "not 1, 3 or 4 numbers per pixel"),
    ],
)
def test_an_array_of_another_shape_is_unreadable(kind, values, words):
    put("new", kind, values)
    assert words in only_entry(golden="new")["checks"]["error"]


@pytest.mark.filterwarnings("ignore:Corrupt EXIF", "ignore:Truncated File")
@pytest.mark.parametrize("suffix", ["png", "jpg", "tiff", "npy"])
def test_a_file_that_is_cut_short_anywhere_is_unreadable(suffix):
    put("whole", "rgb", scene(), suffix=suffix)
    data = Path(f"whole/rgb/rgb_0.{suffix}").read_bytes()
    lengths = [0, 3, 9, 20, 40, 100, len(data) // 2]
    Path("new").mkdir()
    for length in lengths:
        Path(f"new/rgb_{length}.{suffix}").write_bytes(data[:length])
    assert [entry["cause"]["name"] for entry in qa("new")["frame_metrics"]] == ["unreadable"] * len(lengths)


def test_a_pipe_with_a_frames_name_is_not_waited_for():
    Path("new").mkdir()
    os.mkfifo("new/rgb_0.png")
    assert "no ordinary file" in only_entry()["checks"]["error"]


def test_a_label_that_is_no_colour_is_named():
    put("new", CLASSES, scene(), suffix="png", labels={(300, 0, 0): "apple"})
    assert "'(300, 0, 0)', which is no id or colour" in only_entry()["checks"]["error"]


@pytest.mark.parametrize(
    ("module", "name", "error"),
    [(cv2, "cvtColor", ValueError), (loading, "require_size", OSError), (page, "difference", OSError)],
)
def test_our_own_error_is_no_verdict_on_the_input(tmp_path, monkeypatch, module, name, error):
    def broken(*arguments):
        raise error("ours")

    capture(tmp_path / "new", {0: scene()[..., 0]})
    monkeypatch.setattr(module, name, broken)
    monkeypatch.setattr(gifs, "difference", broken)
    with pytest.raises(error, match="ours"):
        qa("new", golden="new")
    with pytest.raises(error, match="ours"):
        diff_gifs("new", "new")
    assert not list(tmp_path.rglob("qa_report.*"))


def test_a_record_that_cannot_be_read_is_not_taken_for_an_unwritable_output(tmp_path):
    (capture(tmp_path / "golden", {0: scene()}) / "capture_info.json").write_text('{"gpu": "L40"}')
    (capture(tmp_path / "new", {0: scene()}) / "capture_info.json").mkdir()
    with pytest.raises(SimAssetsError, match=r"capture_info\.json: cannot be read"):
        qa("new", golden="golden")


@pytest.mark.parametrize("option", ["report_path", "junit"])
def test_an_output_that_cannot_be_written_is_refused(tmp_path, option):
    capture(tmp_path / "new", {0: scene()})
    Path("file").touch()
    with pytest.raises(SimAssetsError, match=r"file/out.*cannot be written"):
        qa("new", **{option: "file/out"})
