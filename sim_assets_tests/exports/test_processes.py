"""Exports that are made in worker processes, as those of many small episodes are."""

import os
import subprocess
import sys
import time

import av
import psutil
import pytest

from sim_assets.api import SimAssetsError, export
from sim_assets.common import processes
from sim_assets.exports import spreading, videos
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.factories import (
    damage_jpeg,
    edit_json,
    picture,
    read_code,
    record_attempt,
    tree,
    video_frames,
    write_demos,
)
from sim_assets_tests.stages.conftest import Platform
from sim_assets_tests.stages.recipes import episodes, shown

pytestmark = pytest.mark.skipif(processes.WORKERS == 1, reason="one core needs no workers")


@pytest.fixture
def only_in_workers(monkeypatch):
    """From the call on, eight episodes are enough, and this process can encode nothing."""

    def switch():
        monkeypatch.setattr(spreading, "_LEAST_PICTURES", 0)
        monkeypatch.setattr(videos, "encode_video", None)

    return switch


def contents(root):
    return {name: data for name, (data, _) in tree(root).items()}


def test_workers_give_the_files_and_the_verdicts_of_threads(tmp_path, only_in_workers):
    sources = [record_attempt(tmp_path / "in", draw, cameras=["front"], success=draw != 1) for draw in range(7)]
    record_attempt(tmp_path / "in", 7, cameras=["front"], paint=lambda *_: picture(0, 0, 0) * 0)
    damage_jpeg(sources[2], "front", 3)
    for source in (sources[1], sources[3], *sources[4:6]):  # the rejected one must not take the id
        edit_json(source / "episode.json", episode_id="same")

    def verdicts(output):
        return [(result.outcome, result.reason) for result in export("in", output, accepted_datagen=True)]

    expected = verdicts("threads")
    only_in_workers()
    assert verdicts("workers") == expected
    assert [outcome for outcome, _ in expected] == [
        *("exported", "rejected", "invalid", "exported", "invalid", "invalid", "exported", "rejected")
    ]
    assert f"duplicate of {sources[3]}" in expected[5][1]
    assert contents("workers") == contents("threads")
    frames = video_frames(tmp_path / "workers/jars/task_0000/traj_000006_g0/front.mp4")
    assert [read_code(frame)[:2] for frame in frames] == [(6, step) for step in range(6)]
    assert [outcome for outcome, _ in verdicts("workers")].count("kept") == 3
    for source in sources[4:6]:
        edit_json(source / "episode.json", episode_id=source.name)
    with pytest.raises(SimAssetsError, match="has no camera `back`"):
        export("in", "other", accepted_datagen=True, cameras=["back"])
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError):
        export("in", "file", accepted_datagen=True)


def test_a_home_exports_in_workers_with_its_settings(tmp_path, only_in_workers):
    platform = Platform(tmp_path)
    platform.configure(export={"resize": [32, 48]})
    sources = [record_attempt(platform.source, draw, cameras=["front"]) for draw in range(8)]
    damage_jpeg(sources[4], "front", 3)
    only_in_workers()
    platform.update(["source_episodes", "accepted_exports"])
    shown = [video_frames(path)[2] for path in sorted(platform.videos())]
    assert [read_code(frame)[:2] for frame in shown] == [(mark, 2) for mark in (0, 1, 2, 3, 5, 6, 7)]
    assert shown[0].shape == (32, 48, 3)
    assert "frame 3 of `front` is a damaged JPEG" in platform.reasons()[4]
    assert platform.update(["source_episodes", "accepted_exports"]) == {}


def test_a_recipe_is_shaped_in_workers_with_its_edits_and_its_rule(tmp_path, only_in_workers, cli):
    platform = Platform(tmp_path)
    recipe = {"families": "jars", "resize": [32, 48], "where": '.episode.name | endswith("5_g0") | not'}
    platform.configure(recipes={"train": recipe})
    for draw in range(8):
        record_attempt(platform.source, draw, cameras=["front"])
    only_in_workers()
    platform.update(["source_episodes"])
    edit = ("edit", "jars/task_0000/attempt_000002_g0", "--instruction", "Shut it.")
    assert cli(*edit, "--home", platform.home.root).code == 0

    assets = ["source_episodes", "accepted_exports", "lerobot_datasets"]
    platform.update(assets)
    taken = episodes(platform.dataset("train"))
    marks = (0, 1, 2, 3, 4, 6, 7)
    for mark, episode in zip(marks, taken, strict=True):
        assert shown(episode, "front") == [(mark, step, 0) for step in range(6)]
    assert [episode["prompts"][0] == "Shut it." for episode in taken] == [mark == 2 for mark in marks]
    assert "`where` is false" in platform.status()["episodes"][5]["recipes"]["train"]["reason"]
    assert platform.update(assets) == {}


def open_video(path):
    av.open(path)


def test_an_error_keeps_its_traceback_and_a_dead_worker_is_replaced():
    with pytest.raises(ValueError, match="invalid literal") as raised:
        processes.in_worker(int, "x")
    assert "in carry_out" in raised.value.__notes__[0]
    with pytest.raises(OSError, match="No such file"):  # as a full disk shows, too
        processes.in_worker(open_video, "/no/such.mp4")
    with pytest.raises(SimAssetsError, match="ended with status 3"):
        processes.in_worker(os._exit, 3)
    assert processes.in_worker(os.getppid) == os.getpid()


def test_a_kill_ends_the_workers_and_the_next_export_finishes(tmp_path):
    write_demos(tmp_path / "in/a.hdf5", dict.fromkeys(range(100), (3, True)), camera=True)
    command = [sys.executable, "-m", "sim_assets", "export", "in", "out", "--accepted-datagen"]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(CHECKOUT)}) as parent:
        while not list(tmp_path.glob("out/*/*/traj_*")):
            assert parent.poll() is None
            time.sleep(0.01)
        workers = psutil.Process(parent.pid).children()
        parent.kill()
    assert len(workers) >= 2
    deadline = time.monotonic() + 30
    while any(map(is_at_work, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.01)

    results = export("in", "out", accepted_datagen=True)
    assert {result.outcome for result in results} == {"kept", "exported"}
    assert sorted(results[0].path.parent.glob("traj_*")) == sorted(result.path for result in results)
    for mark, result in enumerate(results):
        assert read_code(video_frames(result.path / "table_cam.mp4")[2])[:2] == (mark, 2)


def is_at_work(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
