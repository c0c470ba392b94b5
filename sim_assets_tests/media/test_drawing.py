"""Plots, contact sheets and GIFs."""

import io
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from PIL import Image

from sim_assets.media import gif, plots, sheets
from sim_assets_tests.qa.pictures import gif_frames

RED, BLUE = (255, 0, 0), (0, 0, 255)


def pixels_of(image, colour):
    """The rows and the columns at which the picture has the colour."""
    return np.nonzero((np.asarray(image) == colour).all(axis=2))


def test_a_plot_has_its_dots_in_the_same_places_as_a_picture_and_as_svg():
    name = "<b>wrist</b> & \udcff"
    dots = [plots.Dot((0, 0), "red", 3, "low"), plots.Dot((10, 4), "blue", 3, name)]
    line = plots.Line([dot.at for dot in dots], "green", name)
    plot = plots.Plot((200, 100), plots.Axis(0, 10, {0: "0"}), plots.Axis(0, 8, {8: "8"}), [line], dots)
    low, high = (np.mean(pixels_of(plots.as_image(plot), colour), axis=1) for colour in (RED, BLUE))
    assert (high - low).tolist() == [-50, 200]
    svg = ElementTree.fromstring(plots.as_svg(plot).encode(errors="replace"))
    assert [[float(dot.get("cy")), float(dot.get("cx"))] for dot in svg.iter("circle")] == [list(low), list(high)]
    assert [label.text for label in svg.iter("text")] == ["8", "0", "<b>wrist</b> & ?"]


def test_columns_that_never_change_are_a_level_line():
    image = plots.columns_strip(np.ones((1, 3)))
    rows, columns = np.nonzero((np.asarray(image) != 255).any(axis=2))
    assert image.size == (800, 160) and np.ptp(rows) <= 2 and np.ptp(columns) > 780


def test_a_contact_sheet_shows_every_tile_whole_in_its_row_and_column():
    red = sheets.Tile("two\nlines", Image.new("RGB", (300, 40), RED), "a note")
    blue = sheets.Tile("\udcff", Image.new("RGB", (50, 90), BLUE))
    sheet = sheets.contact_sheet([[red, blue], [red]], footer="The end.")
    red_rows, red_columns = pixels_of(sheet, RED)
    blue_rows, blue_columns = pixels_of(sheet, BLUE)
    assert (len(red_rows), len(blue_rows)) == (2 * 300 * 40, 50 * 90)
    assert blue_columns.min() > red_columns.max() and red_rows.min() == blue_rows.min()
    assert red_rows.max() - 40 > blue_rows.max()


def test_a_gif_keeps_identical_frames_and_leaves_out_those_of_another_size():
    images = [Image.new("RGB", size, RED) for size in ((8, 6), (8, 6), (4, 4))]
    data = gif.gif_bytes(gif.encode_frame(image, fps=5) for image in images)
    assert [frame.shape for frame in gif_frames(io.BytesIO(data))] == [(6, 8, 3)] * 2


def test_only_a_large_gif_is_shrunk_for_a_preview(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (320, 200, 3), np.uint8))
    frame = gif.encode_frame(noise, fps=4)
    path = tmp_path / "noise.gif"
    path.write_bytes(gif.gif_bytes([frame]))
    assert gif.preview_bytes(path) == path.read_bytes()
    path.write_bytes(gif.gif_bytes([frame] * 15))
    shrunk = gif.preview_bytes(path)
    assert [picture.shape for picture in gif_frames(io.BytesIO(shrunk))] == [(160, 100, 3)] * 12
    assert Image.open(io.BytesIO(shrunk)).info["duration"] == 250


@pytest.mark.parametrize("size", [(892, 601), (901, 600)])  # the first fills its last sub-block exactly
def test_a_large_noisy_frame_is_stored_uncompressed_and_read_back_exactly(size, tmp_path):
    random = np.random.default_rng(0)
    palette = random.integers(256, size=(200, 3), dtype=np.uint8)
    noise = random.integers(200, size=size[::-1], dtype=np.uint8)
    images = [Image.fromarray(indices) for indices in (noise, noise // 100, noise[::-1])]
    for image in images:
        image.putpalette(palette.tobytes())
    frames = [gif.encode_frame(image, 5) for image in images]
    assert [round(len(frame.data) / noise.size, 1) for frame in frames] == [1.1, 0.2, 1.1]
    path = tmp_path / "noise.gif"
    path.write_bytes(gif.gif_bytes(frames))
    with av.open(path) as video:
        by_ffmpeg = [(frame.time, frame.to_ndarray(format="rgb24")) for frame in video.decode()]
    assert [time for time, _ in by_ffmpeg] == pytest.approx([0, 0.2, 0.4])
    for image, by_pillow, (_, pixels) in zip(images, gif_frames(path), by_ffmpeg, strict=True):
        assert np.array_equal(by_pillow, palette[np.asarray(image)]) and np.array_equal(pixels, by_pillow)
