"""Several workers at once, through the commands and the assets."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

from sim_assets.api import SimAssetsError, render
from sim_assets.simulation.worker.process import Worker
from sim_assets_tests.conftest import INTERRUPTIBLE, without_progress
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE
from sim_assets_tests.simulation.test_controllers import ends_soon

# Each attempt waits until as many processes as the file `company` says have come this far.
MEETING = """
    def reset(self):
        import os, time
        os.makedirs("pids", exist_ok=True)
        open(f"pids/{os.getpid()}", "w")
        while len(os.listdir("pids")) < int(open("company").read()):
            time.sleep(0.02)
        self.data.qpos[1] += self.random.uniform(0, 0.05)
"""
LONG = "    def plan(self):\n        yield Chunk(np.linspace([0.0], [0.32], 64))"


def contents(episode):
    """Every dataset of the episode, pictures and snapshots included."""
    found = {}
    for path in episode.glob("*.hdf5"):
        with h5py.File(path) as file:
            names = []
            file.visit(names.append)
            found |= {(path.name, name): file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}
    assert len(found) > 20
    return found


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def launched(monkeypatch):
    """Grows by one for each worker process that is started."""
    workers = []
    launch = Worker._launch
    monkeypatch.setattr(Worker, "_launch", lambda worker: workers.append(worker) or launch(worker))
    return workers


def test_two_workers_collect_at_once_what_one_does(push):
    Path("company").write_text("2")
    several = push(MEETING, output="several", tasks=2, attempts=2, simulator={"workers": 2, "timeout_s": 60})
    assert len(os.listdir("pids")) == 2
    one = push(MEETING, output="one", tasks=2, attempts=2)
    assert len(os.listdir("pids")) == 3 and all(map(ends_soon, os.listdir("pids")))
    for ours, theirs in zip(several, one, strict=True):
        assert ours.status == "complete" and ours.path.parts[-2:] == theirs.path.parts[-2:]
        np.testing.assert_equal(contents(ours.path), contents(theirs.path))
    assert len({contents(result.path)["trajectory.hdf5", "images/front/bytes"].tobytes() for result in one}) == 4
    with pytest.raises(SimAssetsError, match="seed 0, not 1"):
        push(MEETING, output="several", attempts=4, seed=1, simulator={"workers": 2})
    assert len(list(Path("several").glob("*/*/attempt_*"))) == 4


def test_a_crash_in_one_worker_costs_one_attempt(push):
    more = "    def success(self):\n        import os\n        return os._exit(3) if self.draw == 1 else True"
    results = push(more, attempts=3, simulator={"workers": 2})
    assert [result.status for result in results] == ["complete", "failed", "complete"]


def test_a_refusal_in_a_worker_reaches_the_user_as_it_does_from_one(push):
    with pytest.raises(SimAssetsError) as refusal:
        push("    action_hz = 30", attempts=2, simulator={"workers": 2})
    assert str(refusal.value).endswith("Change the timestep, or the controller's `action_hz`.")
    assert not list(Path().rglob("episode.json"))


def test_two_workers_render_the_files_that_one_does(push, cli, launched):
    (episode,) = push(LONG)
    render(episode.path, "one", simulator={"workers": 1})
    assert cli("render", episode.path, "several", "--workers", 2).code == 0
    assert len(launched) == 1 + 1 + 2
    assert files("several") == files("one") and len(files("one")) == 65 * 4 + 2
    assert len(set(files("one/front/rgb").values())) > 30
    assert "workers" in cli("render", episode.path, "none", "--workers", 0).err


@pytest.mark.slow
def test_ctrl_c_ends_workers_that_are_busy(profile):
    Path("push.xml").write_text(SCENE)
    Path("push.py").write_text(CONTROLLER + MEETING)
    Path("company").write_text("3")  # which never comes
    command = ["collect", "out", "--scene", "push.xml", "--controller", "push.py", "--cameras", "front"]
    options = ["--source-profile", profile, "--workers", "2"]
    with subprocess.Popen(
        [*INTERRUPTIBLE, sys.executable, "-m", "sim_assets", *command, *options], stderr=subprocess.PIPE
    ) as parent:
        while len(list(Path().glob("pids/*"))) < 2:
            assert parent.poll() is None
            time.sleep(0.05)
        parent.send_signal(signal.SIGINT)
        assert without_progress(parent.communicate(timeout=60)[1].decode()) == [] and parent.returncode == 130
    assert all(map(ends_soon, os.listdir("pids")))


@pytest.mark.slow
def test_the_assets_take_their_workers_from_the_settings(cli, profile, launched):
    home = Path("sim-assets-home")
    home.mkdir()
    (home / "push.xml").write_text(SCENE)
    (home / "push.py").write_text(CONTROLLER + MEETING)
    Path("company").write_text("2")
    collection = {"family": "push", "scene": "push.xml", "controller": "push.py", "cameras": ["front"]}
    settings = {
        "collect": [collection | {"profile": profile}],
        "simulators": {"mujoco": {"workers": 2, "timeout_s": 60}},
        "replays": {"enabled": False},
        "debug_views": {"episodes": 0},
    }
    (home / "sim_assets.yaml").write_text(json.dumps(settings))
    result = cli("run", "--json")
    assert result.code == 0 and result.json["datasets"][0]["episodes"] == 3
    assert len(launched) == 2 + 2
    for episode in home.glob("collected/push/*/attempt_*"):
        (rendered,) = home.glob(f"renders/push/*/{episode.name}*")
        observations = json.loads((rendered / "render_report.json").read_text())["observations"]
        render(episode, "alone", observations=observations)
        assert files(rendered / "front") == files("alone/front")
