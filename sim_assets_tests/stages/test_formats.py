"""Every format through the graph, and the settings of a source."""

import subprocess
import sys

import h5py
import numpy as np
import pytest

from sim_assets.api import SimAssetsError, find_episodes, to_lerobot, trace
from sim_assets.stages.graph.assets import STAGES
from sim_assets_tests import readback
from sim_assets_tests.factories import (
    picture,
    read_code,
    record_attempt,
    record_episode,
    state_at,
    video_frames,
    write_demos,
)
from sim_assets_tests.recordings import write_raw, write_robolab, write_robosuite, write_teleop

ANY_OUTCOME = ".episode.success != false"
RENDERS_FIRST = ["source_episodes", "state_renders", *STAGES]


def test_a_mixed_nested_folder_gives_datasets_whose_pictures_and_numbers_agree(platform):
    root = platform.source / "größe v1.2"
    write_robolab(root / "lab run", {1: (6, True)})
    write_robosuite(root / "deep/er/mimic.v2.hdf5", "robomimic", {2: 1})
    write_robosuite(root / "libero.hdf5", "libero", {3: 1})
    write_teleop(root / "teleop.hdf5", 4)
    write_raw(root, 5)
    record_episode(root / "evaluation/0123abcd", mark=6, manifest={"configuration": {"policy": "pi0"}})
    write_demos(root / "isaac.hdf5", {7: (6, True)}, camera=True)
    platform.configure(sources=[{"path": str(platform.source), "fps": 20}], accept=ANY_OUTCOME, renders={"demos": 0})
    platform.update()
    assert platform.failed_checks() == set()
    for mark, family in enumerate(["lab run", "mimic.v2", "libero", "teleop", "jars", "evaluation", "isaac"], 1):
        (episode,) = readback.episodes(platform.dataset(family))
        steps, state = episode["source_observation_id"], episode["observation.state"][:, 0]
        assert np.allclose(state, mark + steps * (0.02 if mark in (4, 5, 6) else 0.1)), family
        for video in episode["videos"].values():
            assert [read_code(frame)[:2] for frame in video_frames(video)] == [(mark, step) for step in steps]
    assert platform.update() == {}


def test_next_achieved_actions_keep_their_name_and_never_mix_with_commands(platform, tmp_path):
    for mark in (1, 2):
        write_raw(platform.source, mark)
    (built,) = to_lerobot(platform.source, "jars", tmp_path / "direct", format="v2.1", names="maniguard").datasets
    features = readback.info(built.path)["features"]
    assert [features[name]["names"][0] for name in ("actions", "actions_commanded")] == ["arm_q0_next", "arm_q0_cmd"]
    assert "sim_time_s" not in features

    record_attempt(platform.source, 3)
    platform.update()
    assert platform.marks() == [1, 2] and "applied), not joint (8 values, next_achieved)" in platform.reasons()[0]
    assert np.array_equal(readback.episodes(platform.dataset())[0]["action"][0], state_at(1, 1))


def test_a_sources_own_settings(platform):
    path = write_robosuite(platform.source / "a.hdf5", "robomimic", {1: 1, 2: 0, 3: 1})
    with h5py.File(path, "r+") as file:
        file["mask/train"], file["mask/valid"] = [b"demo_1", b"demo_2"], [b"demo_3"]
    own = {"family": "mine", "prompt": "Go.", "cameras": [], "state": ["obs/robot0_gripper_qpos"], "keep_failed": True}
    platform.configure(sources=[{"path": str(path)} | own], datasets={"validation": {"by": "mask"}})
    platform.update()
    first, second = readback.episodes(platform.dataset("mine"))
    assert (first["success"].all(), second["success"].any(), first["videos"], first["prompts"][0]) == (
        True,
        False,
        {},
        "Go.",
    )
    assert first["observation.state"].shape == (6, 2)
    assert "`success` is false in 1 episode," in (platform.dataset("mine") / "README.md").read_text()
    assert "`success` is false" not in (platform.dataset("mine.validation") / "README.md").read_text()
    assert trace(platform.dataset("mine.validation"), 0)["options"]["splits"] == ["valid"]
    assert readback.episodes(platform.dataset("mine.validation"))[0]["success"].all()


def test_rendered_pictures_become_the_datasets(platform):
    write_robosuite(platform.source / "a.hdf5", "libero", {1: 1})

    def configure(camera, side):
        source = {"path": str(platform.source), "rerender": {"cameras": [camera], "resolution": [side, side]}}
        platform.configure(sources=[source], accept=ANY_OUTCOME)

    configure("agentview", 64)
    platform.update(RENDERS_FIRST)
    (episode,), version = readback.episodes(platform.dataset("a")), platform.dataset("a")
    frames = video_frames(episode["videos"]["observation.images.agentview"])
    centres = [np.flatnonzero(frame[32, :, 0] > 100).mean() for frame in frames]
    assert np.allclose(centres, 31.5 + 4 * episode["source_observation_id"], atol=0.6) and len(frames) == 5
    assert trace(version, 0)["options"]["rerendered"]["backend"] == "mujoco" and platform.update(RENDERS_FIRST) == {}

    configure("nose", 32)
    platform.update(RENDERS_FIRST)
    assert platform.dataset("a") == version and "no camera `nose`" in platform.postponed[0]
    configure("agentview", 32)
    platform.update(RENDERS_FIRST)
    assert readback.info(platform.dataset("a"))["features"]["observation.images.agentview"]["shape"] == [32, 32, 3]


def test_a_first_frame_left_over_from_the_episode_before_is_flagged(platform):
    record_attempt(platform.source, 1)
    record_attempt(
        platform.source,
        2,
        paint=lambda mark, step, camera, *rest: (
            255 - picture(1, 6, 0) if not step + camera else picture(mark, step, camera)
        ),
    )
    platform.update()
    clean, stale = (each["warnings"] for each in platform.status()["episodes"])
    assert clean == [] and len(stale) == 1 and "first frame of `image_left`" in stale[0]


def test_a_file_that_is_being_written_withdraws_nothing(platform):
    path = write_demos(platform.source / "a.hdf5", {1: (4, True)})
    platform.update()
    script = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); file['x'] = 1; file.flush(); print(); input()"
    with subprocess.Popen(
        [sys.executable, "-u", "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        with pytest.raises(SimAssetsError, match="still writing"):
            find_episodes(path)
        platform.update()
        assert platform.marks("a") == [1]
        writer.communicate(b"\n")
    write_demos(path, {2: (4, True)})
    assert platform.update()["accepted_exports"] == 1 and platform.marks("a") == [1, 2]
