"""What is in the videos. `make test-all` runs this again on the oldest and the newest av."""

import io

import av
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import export
from sim_assets.exports import encoder
from sim_assets.exports.measures import Meter
from sim_assets.media import joining, jpeg
from sim_assets_tests.factories import (
    CAMERAS,
    SWATCHES,
    cell_centres,
    damage_jpeg,
    picture,
    read_code,
    record_attempt,
    record_episode,
    video_frames,
    write_demos,
)


@pytest.mark.parametrize("size", [(64, 64), (130, 194), (402, 402)])
def test_every_frame_shows_its_observation_camera_boundary_and_colours(tmp_path, size):
    export(record_episode(tmp_path / "e", mark=7, steps=23, boundaries=(0, 11), size=size), tmp_path / "out")
    for index, camera in enumerate(CAMERAS):
        frames = video_frames(tmp_path / f"out/{camera}.mp4")
        assert [read_code(frame) for frame in frames] == [
            (7, step, index, {0: 0, 11: 1}.get(step, -1)) for step in range(23)
        ]
        assert frames[0].shape == (*size, 3)
        assert max(np.abs(cell_centres(frame)[7] - SWATCHES).max() for frame in frames) <= 6


def test_pictures_that_were_never_jpegs_get_the_same_colours(tmp_path):
    export(write_demos(tmp_path / "a.hdf5", {3: (12, True)}, camera=True), tmp_path / "out")
    frames = video_frames(tmp_path / "out/table_cam.mp4")
    assert [read_code(frame)[:2] for frame in frames] == [(3, step) for step in range(12)]
    assert np.abs(cell_centres(frames[5])[7] - SWATCHES).max() <= 6


def test_the_stream_is_tagged_timed_and_seekable(tmp_path):
    export(record_episode(tmp_path / "e", steps=25, fps=30), tmp_path / "out", cameras=["wrist_image"])
    data = (tmp_path / "out/wrist_image.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    assert b"crf=14.0" in data and b"open_gop=0" in data
    with av.open(str(tmp_path / "out/wrist_image.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.color_range, codec.colorspace) == ("h264", "yuv420p", 1, 5)
        frames = list(container.decode(video=0))
    assert np.allclose([frame.time for frame in frames], np.arange(25) / 30, atol=1e-6)
    assert [index for index, frame in enumerate(frames) if frame.key_frame] == [0, 10, 20]
    luma = frames[0].to_ndarray()[60, 4:40:8].astype(int)  # black, white, red, green, blue
    assert np.abs(luma - [16, 235, 81, 145, 41]).max() <= 2


def test_a_damaged_jpeg_spoils_only_its_own_episode(tmp_path):
    damage_jpeg(record_attempt(tmp_path / "in", 0), "image_right", 3)
    record_attempt(tmp_path / "in", 1)
    bad, good = export(tmp_path / "in", tmp_path / "out", accepted_datagen=True)
    assert (bad.outcome, good.outcome) == ("invalid", "exported")
    assert "trajectory.hdf5: frame 3 of `image_right` is a damaged JPEG" in bad.reason
    assert [path.name for path in (tmp_path / "out/jars/task_0000").iterdir()] == ["traj_000001_g0"]


def test_each_jpeg_is_decoded_once(tmp_path, monkeypatch):
    source = record_episode(tmp_path / "e", steps=6, boundaries=(2, 2))
    calls, decode = [], jpeg._decode
    monkeypatch.setattr(jpeg, "_decode", lambda data, out: calls.append(1) or decode(data, out))
    export(source, tmp_path / "out")
    assert len(calls) == len(CAMERAS) * (7 + 2)


def test_a_resize_is_explicit_and_mends_an_odd_size(tmp_path, cli):
    source = record_episode(tmp_path / "e", size=(97, 129))
    refused = cli("export", source, tmp_path / "out")
    assert refused.code == 2 and "129 × 97" in refused.err and "--resize" in refused.err
    assert not (tmp_path / "out").exists()
    assert cli("export", source, tmp_path / "out", "--resize", 48, 64).code == 0
    frames = video_frames(tmp_path / "out/image_right.mp4")
    assert (frames[4].shape, read_code(frames[4])) == ((48, 64, 3), (1, 4, 1, -1))


def test_a_jpeg_is_read_by_its_own_header_whatever_came_before():
    decoder = jpeg.YCbCrDecoder((64, 64))
    files = [jpeg.encode(picture(1, step, 0), quality) for step, quality in enumerate((95, 95, 40, 40, 95))]
    for data in files:
        with Image.open(io.BytesIO(data)) as image:
            image.draft("YCbCr", image.size)
            assert np.abs(decoder.decode(data).astype(int) - np.asarray(image)).max() <= 1
    with pytest.raises(jpeg.DamagedJpeg, match="end marker"):
        decoder.decode(files[0][:-2])
    with pytest.raises(jpeg.DamagedJpeg, match="not the declared"):
        decoder.decode(jpeg.encode(picture(1, 0, 0, size=(32, 64)), 95))


def test_the_course_of_a_long_video_has_no_seams():
    levels = [30 + index // 2 % 100 * 2 for index in range(600)]
    meter = Meter(len(levels), 32, 32)
    for index, level in enumerate(levels):
        meter.add(index, np.full((3, 32, 32), level, np.uint8))
    measures = meter.result()
    assert measures.course.levels.tolist() == levels
    assert [step.mean for step in measures.course.steps] == [0, *np.abs(np.diff(levels))]
    assert measures.course.changes == list(range(0, 600, 4))
    assert (measures.brightest, measures.change) == (228, 198)


def test_large_pictures_can_be_packed_with_those_that_the_release_encoded(tmp_path, monkeypatch):
    source = record_episode(tmp_path / "e", size=(402, 402), cameras=["front"])
    export(source, "today")
    monkeypatch.setattr(encoder, "_LARGE_PIXELS", 1000 * 1000)  # which leaves the release's settings
    export(source, "released")
    today, released = (tmp_path / name / "front.mp4" for name in ("today", "released"))
    assert today.read_bytes() != released.read_bytes()
    assert joining.read_header(today, 20) == joining.read_header(released, 20)


@pytest.mark.parametrize("steps", [32, 33, 70])
def test_no_frame_is_lost_or_moved_between_batches(tmp_path, steps):
    export(record_episode(tmp_path / "e", steps=steps, cameras=["front"]), "out")
    assert [read_code(frame)[1] for frame in video_frames(tmp_path / "out/front.mp4")] == list(range(steps))
