"""Videos that a recording offers encoded, and instructions that change within an episode."""

import json
from dataclasses import replace

import av
import numpy as np
import pytest

from sim_assets.api import ReadOptions, find_episodes, read_episode, to_lerobot
from sim_assets.common.errors import InvalidEpisode, UnsuitableOptions
from sim_assets.episodes.adjusting import adjusted
from sim_assets.episodes.model import instruction_fields
from sim_assets.episodes.videos import EncodedFrames
from sim_assets.exports.options import Export
from sim_assets.exports.videos import wanted_videos
from sim_assets.exports.writer import Plan, write_export
from sim_assets.media.codecs import Clip
from sim_assets_tests import lerobot_sources, readback
from sim_assets_tests.factories import CAMERAS, read_code, record_attempt, video_frames
from sim_assets_tests.lerobot_sources import ENCODERS, packets

CAMERA = CAMERAS[0]


def write_video(path, kind, count):
    return lerobot_sources.write_video(path, kind, [(1, step) for step in range(count)])


def recorded(root, draw, steps):
    return read_episode(find_episodes(record_attempt(root / "in", draw, steps=steps, cameras=[CAMERA]))[0])


def offering(root, video, kind, first, steps, draw=1):
    clip = Clip(video, kind.split()[-1], 64, 64, (first + np.arange(steps)) / 20, 1e-4)
    return replace(recorded(root, draw, steps), frames=EncodedFrames({CAMERA: clip}, {}))


def exported(root, episode, **options):
    folder = root / "exports/jars/task_0000" / episode.location.name.replace("attempt", "traj")
    folder.mkdir(parents=True)
    record = write_export(
        Plan(episode, wanted_videos(episode, Export(**options)), options), folder, episode.episode_id, True
    )
    return folder / f"{CAMERA}.mp4", record.videos[CAMERA]


def steps_shown(video):
    return [read_code(frame)[1] for frame in video_frames(video)]


@pytest.mark.parametrize("kind", ENCODERS)
def test_a_span_has_exactly_its_frames_and_is_copied_where_it_stands_alone(tmp_path, kind):
    source = write_video(tmp_path / "shared.mp4", kind, 24)
    spans = [(0, 24), (6, 12), (18, 6), (5, 9), (11, 3), (6, 3), (12, 1)]
    for draw, (first, steps) in enumerate(spans):
        video, record = exported(tmp_path, offering(tmp_path, source, kind, first, steps, draw))
        assert steps_shown(video) == list(range(first, first + steps))
        with av.open(str(video)) as container:
            assert container.streams.video[0].codec.canonical_name == (record.codec or "h264") == kind.split()[-1]
            assert [frame.time for frame in container.decode(video=0)] == pytest.approx(np.arange(steps) / 20)
        if first % 6 or (kind.startswith("open") and steps > 6):
            assert not record.copied
        elif steps % 6 == 0 and not kind.startswith("open"):
            assert record.copied
            assert packets(video) == packets(source)[first : first + steps]
        assert video.stat().st_nlink == 1


@pytest.mark.parametrize("change", ["skip_rows", "mirror", "resize", "codec"])
def test_a_video_that_has_to_change_is_encoded(tmp_path, change):
    episode = offering(tmp_path, write_video(tmp_path / "v.mp4", "av1", 6), "av1", 0, 6)
    reading = ReadOptions(skip_rows=2 if change == "skip_rows" else 0, mirror=change == "mirror")
    options = {"resize": {"resize": [32, 32]}, "codec": {"codec": "h264"}}.get(change, {})
    video, record = exported(tmp_path, adjusted(episode, reading), **options)
    assert (record.codec, record.copied) == (None, None)
    frames = [frame[:, ::-1] if reading.mirror else frame for frame in video_frames(video)]
    assert [read_code(frame)[1] for frame in frames] == list(range(reading.skip_rows, 6))


def test_a_size_that_would_crash_the_encoder_is_refused(tmp_path):
    with pytest.raises(UnsuitableOptions, match="AV1 video needs 16 on each side"):
        exported(tmp_path, recorded(tmp_path, 1, 3), codec="av1", resize=[8, 8])


def test_a_span_past_the_end_names_the_source(tmp_path):
    episode = offering(tmp_path, write_video(tmp_path / "v.mp4", "h264", 12), "h264", 6, 7)
    with pytest.raises(InvalidEpisode, match=r"v\.mp4: has no frame at 0\.6000 s, where row 6"):
        exported(tmp_path, episode)


def test_a_dataset_declares_its_codec_and_takes_no_other(tmp_path):
    source = write_video(tmp_path / "v.mp4", "av1", 12)
    exported(tmp_path, offering(tmp_path, source, "av1", 0, 6, draw=1))
    exported(tmp_path, offering(tmp_path, source, "av1", 7, 5, draw=2))
    root = to_lerobot(tmp_path / "exports", "jars", tmp_path / "out").datasets[0].path
    described = readback.info(root)["features"][f"observation.images.{CAMERA}"]["info"]
    assert described["video.codec"] == "av1"
    assert "video.crf" not in described
    exported(tmp_path, recorded(tmp_path, 3, 6))
    with pytest.raises(Exception, match=r"video is H\.264, not AV1 \(`export.codec`"):
        to_lerobot(tmp_path / "exports", "jars", tmp_path / "out")


@pytest.mark.parametrize("format", ["v2.1", "v3.0"])
def test_each_row_keeps_its_instruction(tmp_path, format):
    texts = ["Skipped.", "Reach.", "Reach.", "Lift.", "Reach.", "Lift the cube."]
    episode = replace(recorded(tmp_path, 1, 6), **instruction_fields(texts))
    exported(tmp_path, adjusted(episode, ReadOptions(skip_rows=1)))
    video, _ = exported(tmp_path, recorded(tmp_path, 2, 3))
    assert "prompt_changes" not in json.loads(video.with_name("meta.json").read_text())
    root = to_lerobot(tmp_path / "exports", "jars", tmp_path / "out", format=format).datasets[0].path
    assert [rows["prompts"] for rows in readback.episodes(root)] == [texts[1:], ["Lift the cube."] * 3]
    assert readback.info(root)["total_tasks"] == 3
