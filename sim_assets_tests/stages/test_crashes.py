"""Whatever stops a run, what is visible is whole and the next run finishes the job."""

import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sim_assets.api import validate
from sim_assets.exports import videos
from sim_assets_tests import readback
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.factories import edit_json, record_attempt
from sim_assets_tests.qa.pictures import capture, gif_frames, patched, scene
from sim_assets_tests.stages.conftest import Platform

PLATFORM = """
from pathlib import Path
from sim_assets_tests.stages.conftest import Home, Platform
platform = object.__new__(Platform)
platform.home = Home(Path("home").resolve())
"""
# For each number on its input, a fresh process updates the home and is killed at that file operation.
KILLER = f"""{PLATFORM}
import itertools, os, signal, sys

for line in sys.stdin:
    if not (child := os.fork()):
        counter = itertools.count(1)

        def count(event, arguments):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            changes = event in ("os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir", "os.mkdir")
            if (writes or changes) and next(counter) == int(line):
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(count)
        platform.update()
        print(next(counter), flush=True)
        os._exit(0)
    if os.waitpid(child, 0)[1]:
        print("killed", flush=True)
"""


def require_whole(home):
    for export in home.glob("exports/*/*/traj_*"):
        assert validate(export).findings == []
    for dataset in [*home.glob("datasets/[!.]*"), *home.glob("datasets/.versions/*/v*")]:
        assert validate(dataset).passed
    for report in home.glob("capture_qa/[!.]*"):
        assert json.loads((report / "qa_report.json").read_text())["verdict"] and (report / "qa_report.xml").exists()
    for gif in home.glob("capture_diff_gifs/[!.]*/*/rgb/*.gif"):
        assert len(gif_frames(gif)) == 1


@pytest.mark.slow
def test_sixty_seeded_kills(platform, tmp_path, cli):
    episodes = [record_attempt(platform.source, draw, cameras=["front"]) for draw in (1, 2, 3)]
    cli("golden", "promote", capture(tmp_path / "runs/a", {0: scene()}), "--home", "home")
    platform.configure(captures=[{"path": "../runs"}])
    platform.update()
    shutil.copytree("home", "before", symlinks=True)
    # One episode goes, one changes, one arrives, and a capture regresses.
    shutil.rmtree(episodes[0])
    edit_json(episodes[1] / "episode.json", scene={"prompt": "Changed."})
    record_attempt(platform.source, 4, task=1, cameras=["front"])
    capture(tmp_path / "runs/a", {0: patched(scene())})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", KILLER], env=os.environ | {"PYTHONPATH": str(CHECKOUT)}, **pipes
    ) as killer:

        def run(kill_at):
            shutil.rmtree("home")
            shutil.copytree("before", "home", symlinks=True)
            print(kill_at, file=killer.stdin, flush=True)
            return killer.stdout.readline().strip()

        operations = int(run(0))
        for point in random.Random(0).sample(range(1, operations - 5), 60):
            assert run(point) == "killed"
            require_whole(platform.home.root)
            assert readback.marks(platform.dataset()) in ([1, 2, 3], [2, 3, 4]), point
            platform.update()
            require_whole(platform.home.root)
            assert platform.marks() == [2, 3, 4] and platform.update() == {}, point
            assert platform.failed_checks() == {"capture_passes"}, point
            assert len(list(platform.home.root.glob("exports/*/*/*"))) == 3, point
            assert not list(platform.home.root.rglob("*.staging/*/*")), point


@pytest.mark.parametrize("limit", [0, 700, 1500, 3000, 9000])
def test_a_disk_that_fills_up_stops_the_run_and_blames_no_episode(platform, limit):
    """The kernel refuses every write past `limit` bytes, in FFmpeg, HDF5 and Arrow as well."""
    record_attempt(platform.source, 1)
    platform.update()
    record_attempt(platform.source, 2)
    script = f"""{PLATFORM}
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
platform.update()"""
    result = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(CHECKOUT)}, capture_output=True, text=True
    )
    assert result.returncode == 1 and "File too large" in result.stderr
    require_whole(platform.home.root)
    assert "invalid" not in platform.states() and platform.marks() == [1]
    platform.update()
    assert platform.marks() == [1, 2]


def test_a_source_is_never_opened_for_writing(platform):
    record_attempt(platform.source, 1)
    for path in [platform.source, *platform.source.rglob("*")]:
        path.chmod(0o555)
    before = {path: path.stat().st_ctime_ns for path in platform.source.rglob("*")}
    platform.update()
    assert platform.marks() == [1] and before == {path: path.stat().st_ctime_ns for path in platform.source.rglob("*")}
    for path in [platform.source, *platform.source.rglob("*")]:
        path.chmod(0o755)


@pytest.mark.parametrize("vanishes", [False, True])
def test_a_source_that_changes_or_vanishes_while_it_is_read(platform, monkeypatch, vanishes):
    record_attempt(platform.source, 1)
    episode, encode = record_attempt(platform.source, 2, cameras=["front"], family="lids"), videos.encode_video

    def interrupted(frames, camera, *rest):
        if camera.name == "front":
            shutil.rmtree(episode)
            if not vanishes:
                record_attempt(platform.source, 2, cameras=["front"], family="lids", mark=7)
        return encode(frames, camera, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(videos, "encode_video", interrupted)
        platform.update()
    assert platform.postponed and platform.marks() == [1] and not list(platform.home.root.glob("exports/lids/*/*"))
    platform.update()
    assert platform.failed_checks() == set() and (vanishes or platform.marks("lids") == [7])


def test_two_runs_on_one_partition_do_the_work_once(platform, tmp_path):
    for draw in range(4):
        record_attempt(platform.source, draw)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(Platform.update, [platform, Platform(tmp_path)]))
    assert sum(each.get("accepted_exports", 0) for each in results) == 4 and platform.marks() == [0, 1, 2, 3]
    assert [each["path"][-5:] for each in platform.status()["datasets"]] == ["v0001"]
