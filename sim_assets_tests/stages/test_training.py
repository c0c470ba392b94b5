import errno
import os
import shutil

import numpy as np
import pytest

from sim_assets.api import trace
from sim_assets.exports import videos
from sim_assets.home.layout import Home
from sim_assets_tests import readback
from sim_assets_tests.factories import (
    damage_jpeg,
    edit_json,
    overwrite,
    picture,
    record_attempt,
    tree,
    video_frames,
    write_demos,
)


def work(read=0, exported=0, written=0):
    counts = {"source_episodes": read, "accepted_exports": exported, "lerobot_datasets": written}
    return {asset: count for asset, count in counts.items() if count}


def test_exactly_what_changed_is_redone(platform):
    first, second = (record_attempt(platform.source, mark, task=mark) for mark in (5, 7))
    assert platform.update() == work(2, 2, 2)
    assert platform.update() == work()
    (first / "trajectory.hdf5").touch()
    assert platform.update() == work(read=1)
    assert platform.dataset().name == "v0001"
    record_attempt(platform.source, 1, task=5)
    assert platform.update() == work(1, 1, 1)
    assert platform.marks() == [5, 7, 1]
    edit_json(second / "episode.json", scene={"prompt": "Changed."})
    assert platform.update() == work(1, 1, 2)
    assert [each["prompts"][0] for each in readback.episodes(platform.dataset())] == [
        "Lift the cube.",
        "Changed.",
        "Lift the cube.",
    ]
    platform.configure(export={"cameras": ["wrist_image"], "resize": [32, 32]})
    assert platform.update() == work(0, 3, 3)
    (video,) = readback.episodes(platform.dataset())[0]["videos"].values()
    assert video_frames(video)[0].shape == (32, 32, 3)
    assert trace(platform.dataset(), 0)["options"]["resize"] == [32, 32]


def test_bad_episodes_are_outcomes_and_the_rest_are_delivered(platform):
    sources = [record_attempt(platform.source, mark, success=mark != 3, finish=mark != 4) for mark in range(6)]
    os.truncate(sources[0] / "trajectory.hdf5", 5000)
    damage_jpeg(sources[1], "image_left", 2)
    shutil.copytree(sources[5], platform.source / "jars/task_0001/attempt_000000_g0")
    before = tree(platform.source)
    platform.update()
    assert platform.states() == ["invalid", "invalid", "accepted", "rejected", "incomplete", "accepted", "invalid"]
    assert "duplicate" in platform.reasons()[6]
    assert platform.failed_checks() == {"no_invalid_episodes", "all_exported", "all_included"}
    assert platform.marks() == [2, 5]
    assert platform.update() == work()
    assert tree(platform.source) == before


def test_withdrawn_episodes_leave_in_a_new_version(platform):
    sources = [record_attempt(platform.source, mark, manifest={"episode_id": f"id{mark}"}) for mark in range(1, 6)]
    platform.update()
    first = platform.dataset()
    shutil.rmtree(sources[0])
    edit_json(sources[1] / "episode.json", result={"success": False})
    platform.configure(exclude=["jars/*/attempt_000003_g0", "id4"])
    assert platform.update() == work(read=3, written=1)
    assert (platform.marks(), readback.marks(first)) == ([5], [1, 2, 3, 4, 5])
    assert [path.name for path in (platform.home.root / "exports/jars/task_0000").iterdir()] == ["traj_000005_g0"]
    assert "| Excluded by \\`exclude\\` in the settings | 2 | 50% |" in (platform.dataset() / "README.md").read_text()
    platform.configure(accept="false")
    platform.update()
    assert not (platform.home.root / "datasets/jars").exists() and readback.marks(first)


@pytest.mark.parametrize("fault", ["gone", "empty mount point", "unreadable"])
def test_a_source_out_of_reach_withdraws_nothing(platform, monkeypatch, fault):
    record_attempt(platform.source, 1)
    record_attempt(platform.source, 2, task=1)
    platform.update()
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("in/jars/task_0001"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    if fault == "unreadable":
        monkeypatch.setattr(os, "scandir", refusing)
    else:
        platform.source.rename(platform.source.with_name("away"))
        if fault == "empty mount point":
            platform.source.mkdir()
    assert platform.update() == work()
    assert (platform.dataset().name, platform.states()) == ("v0001", ["accepted"] * 2)


def test_odd_contracts_are_left_out_and_never_take_over(platform):
    record_attempt(platform.source, 5)
    platform.update()
    for mark in (1, 2):
        record_attempt(platform.source, mark, fps=30)
    platform.update()
    assert platform.marks() == [5]
    assert "its rate is 30 fps, not 20 fps" in platform.reasons()[0]
    assert platform.failed_checks() == {"all_included"}


def test_the_screen_holds_out_and_can_be_switched_off_per_camera(platform, monkeypatch):
    record_attempt(platform.source, 1)
    record_attempt(
        platform.source, 2, paint=lambda mark, step, camera, *_: picture(mark, step, camera) * np.uint8(camera < 4)
    )
    platform.update()
    assert (platform.states(), platform.failed_checks()) == (["accepted", "rejected"], {"frame_screen"})
    encoded, encode = [], videos.encode_video
    monkeypatch.setattr(videos, "encode_video", lambda *given: encoded.append(1) or encode(*given))
    platform.configure(screen={"cameras": {"wrist_image": {"black": False}}})
    platform.update()
    assert (platform.marks(), platform.failed_checks(), len(encoded)) == ([1, 2], set(), 5)


def test_a_rule_of_the_user_replaces_the_default(platform):
    record_attempt(platform.source, 1)
    record_attempt(platform.source, 2, success=False)
    platform.configure(accept=".episode.success | not")
    platform.update()
    assert platform.marks() == [2]
    platform.configure(accept="if .episode.success then null else true end")
    platform.update()
    assert (platform.marks(), platform.failed_checks()) == ([2], {"acceptance_rule"})


@pytest.mark.parametrize(
    "name", ["exports/jars/task_0000/traj_000001_g0/image_left.mp4", "datasets/jars/meta/info.json"]
)
def test_damaged_outputs_are_made_again_and_keep_their_index(platform, name):
    for mark in (1, 2):
        record_attempt(platform.source, mark)
    platform.update()
    path = platform.home.root / name
    path.write_bytes(bytes(path.stat().st_size))
    if name.startswith("exports"):
        platform.update(["lerobot_datasets"])
        assert "Materialize `accepted_exports`" in platform.postponed[0]
    platform.update()
    assert (platform.marks(), platform.dataset().name) == ([1, 2], "v0002")


def test_a_moved_home_or_source_redoes_no_export(platform, tmp_path):
    record_attempt(platform.source, 1)
    platform.update()
    platform.home = Home(platform.home.root.rename(tmp_path / "moved home"))
    assert platform.update() == work()
    platform.source = platform.source.rename(tmp_path / "moved source")
    platform.configure()
    assert platform.update() == work(read=1)
    assert trace(platform.dataset(), 0)["source"] == str(platform.source / "jars/task_0000/attempt_000001_g0")
    assert trace(platform.dataset(), 0)["qa"]["outcome"] == "skipped"


def test_demo_files_that_share_names_and_grow(platform):
    path = write_demos(platform.source / "stack.hdf5", {2: (4, True)}, camera=True)
    write_demos(platform.source / "stack_failed.hdf5", {2: (3, False)}, camera=True)
    platform.update()
    write_demos(path, {1: (5, True)}, camera=True)
    assert platform.update() == work(1, 1, 1)
    assert (platform.states(), platform.marks("stack")) == (["accepted", "accepted", "rejected"], [2, 1])


def test_combined_datasets_splits_and_formats_are_settings(platform):
    for mark, family in enumerate(["jars", "lids", "lids"], 1):
        record_attempt(platform.source, mark, family=family, task=mark)
    datasets = {"format": "v2.1", "combined": {"all": ["jars", "lids"]}, "validation": {"tasks": ["lids/task_0003"]}}
    platform.configure(datasets=datasets)
    platform.update()
    names = ("jars", "lids", "lids.validation", "all", "all.validation")
    assert [platform.marks(name) for name in names] == [[1], [2], [3], [1, 2], [3]]
    assert readback.info(platform.dataset("all"))["codebase_version"] == "v2.1"
    assert platform.update() == work()


@pytest.mark.parametrize("shift_s", [-3600, 0], ids=["earlier time", "restored time"])
def test_an_overwritten_video_is_made_again_before_the_next_version(platform, shift_s):
    record_attempt(platform.source, 1)
    platform.update()
    video = platform.home.root / "exports/jars/task_0000/traj_000001_g0/image_left.mp4"
    sound = video.read_bytes()
    overwrite(video, shift_s)
    record_attempt(platform.source, 2)
    assert platform.update()["accepted_exports"] == 2
    assert readback.episodes(platform.dataset())[0]["videos"]["observation.images.image_left"].read_bytes() == sound
    assert platform.update() == work()
