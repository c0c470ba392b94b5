"""`evaluate` with policies of one's own, in the manual's scene."""

import json
import re
from pathlib import Path

import av
import h5py
import numpy as np
import pytest

from sim_assets.api import SimAssetsError, evaluate, export, validate
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE, TINY

POLICY = re.search("```python\n(.*?)```", (CHECKOUT / "docs/reference/evaluation.md").read_text(), re.DOTALL)[1]
PUSH = {"scene": "push.xml", "controller": "push.py", "profile": "tiny.yaml"}
FLAGS = ["--scene", "push.xml", "--controller", "push.py", "--source-profile", "tiny.yaml"]


@pytest.fixture(autouse=True)
def _files(_away_from_real_homes):
    Path("push.xml").write_text(SCENE)
    Path("push.py").write_text(CONTROLLER + "\n    max_steps = 30\n")
    Path("tiny.yaml").write_text(TINY)
    Path("forward.py").write_text(POLICY)


def frames_of(path):
    with av.open(path) as video:
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0)]


def test_the_manuals_policy_stops_at_its_success_and_its_episodes_join_no_dataset(cli):
    ran = cli("evaluate", "out", "--policy", "forward.py", *FLAGS, "--episodes", 2, "--keep-episodes", "--json")
    result = ran.json
    assert (ran.code, result["episodes"], result["successes"], result["dataset"]) == (0, 2, 2, None)
    assert result["interval"] == pytest.approx([0.3424, 1], abs=1e-4)
    assert result["hazards"] == {"too_fast": 0}
    starts = set()
    for row in result["rollouts"]:
        with h5py.File(Path(row["episode"]) / "trajectory.hdf5") as file:
            box = file["objects/pose_world"][:, 0, 0]
            assert np.allclose(file["time/sim_time_s"], np.arange(row["steps"] + 1) / 20)
            assert np.allclose(file["commands/applied"][::4], file["robot/q"][:-1:4] + 0.02)
        assert (box > 0.3).tolist() == [False] * row["steps"] + [True]
        assert len(frames_of(row["video"])) == row["steps"] + 1
        assert row["seed"] != 0
        starts.add(box[0])
    assert len(starts) == 2
    assert validate("out/episodes").passed
    refused = export("out/episodes", "exports", accepted_datagen=True)
    assert ["Not a scripted attempt" in episode.reason for episode in refused] == [True, True]

    Path("forward.py").write_text(POLICY.replace("0.02", "0.0"))
    again = cli("evaluate", "out", "--policy", "forward.py", *FLAGS, "--episodes", 1)
    assert "0 of 1 rollout succeeded" in again.out and "timeout 1" in again.out
    assert "names no dataset" in cli("trace", "out", 0).err
    stored = json.loads(Path("out/evaluation.json").read_text())
    assert stored["policy"]["digest"] != result["policy"]["digest"]
    assert stored["rollouts"][0]["steps"] == 30


def test_each_way_to_fail_costs_one_rollout(cli):
    Path("push.py").write_text(CONTROLLER + "\n    def state(self, positions):\n        return [self.draw]\n")
    Path("moody.py").write_text(
        "import os, signal, sys\n"
        "class Moody:\n"
        "    def act(self, observation):\n"
        "        assert 'mujoco' not in sys.modules\n"
        "        draw = observation['state'][0]\n"
        "        if draw == 0: os.kill(os.getpid(), signal.SIGKILL)\n"
        "        if draw == 1: raise KeyError('wrist')\n"
        "        return {2: [float('nan')], 3: [[5.0]] * 9, 4: [[x / 50] for x in range(30)]}[draw]\n"
    )
    ran = cli("evaluate", "out", "--policy", "moody.py", *FLAGS, "--episodes", 5, "--workers", 1, "--json")
    rows = ran.json["rollouts"]
    assert [row["reason"] for row in rows] == [*["policy_failed"] * 3, "unsafe", "success"]
    assert "The policy crashed" in rows[0]["error"]
    assert "moody.py, line 7: KeyError" in rows[1]["error"]
    assert "NaN" in rows[2]["error"]
    assert (rows[3]["steps"], ran.json["hazards"]) == (1, {"too_fast": 0.2})
    assert (ran.code, ran.json["errors"], ran.json["successes"]) == (1, 3, 1)


def test_workers_and_looks_leave_the_physics_alone_and_weights_count_for_the_digest():
    Path("noisy.py").write_text(
        "import numpy as np\n"
        "class Noisy:\n"
        "    files = ['weights.txt']\n"
        "    target = 0\n"
        "    def act(self, observation):\n"
        "        self.target += np.random.uniform(0, 0.04)\n"
        "        return [self.target]\n"
    )
    Path("weights.txt").write_text("1")
    plain = evaluate("plain", policy="noisy.py", episodes=3, simulator={"workers": 1}, **PUSH)
    Path("weights.txt").write_text("2")
    varied = evaluate("varied", policy="noisy.py", episodes=3, vary=["materials"], simulator={"workers": 2}, **PUSH)
    assert plain["policy"]["digest"] != varied["policy"]["digest"]
    steps = [row["steps"] for row in plain["rollouts"]]
    assert steps == [row["steps"] for row in varied["rollouts"]] and len(set(steps)) > 1

    def floors(result):
        return np.array([frames_of(row["video"])[0][-12:].mean(axis=(0, 1)) for row in result["rollouts"]])

    films = [frames_of(result["rollouts"][0]["video"]) for result in (plain, varied)]
    paddles = [(frames[-1] @ [1, 0, -1] > 100) & (frames[0] @ [1, 0, -1] < 100) for frames in films]
    assert (paddles[0] & paddles[1]).sum() > paddles[0].sum() / 2 > 0  # it has moved to the same place
    assert np.ptp(floors(plain), axis=0).max() < 2 < 10 < np.ptp(floors(varied), axis=0).max()


def test_ranges_that_have_no_effect_are_warned_of():
    Path("ranges.yaml").write_text("materials: {recolour: [boxx, box]}\nlights: {brightness: [0.2, 0.3]}")
    short = PUSH | {"policy": "forward.py", "episodes": 1, "max_steps": 1}
    assert evaluate("out", ranges="ranges.yaml", vary=["materials", "cameras"], **short)["warnings"] == [
        "`lights` has no effect, since only these vary: materials, cameras.",
        "`boxx` in `materials` matches no geom, body or material of the scene.",
    ]
    assert evaluate("out", vary=["materials", "cameras"], **short)["warnings"] == []


def test_a_command_that_mujoco_discards_is_no_timeout(cli):
    Path("huge.py").write_text("class Huge:\n    def act(self, observation):\n        return [1e12]\n")
    ran = cli("evaluate", "out", "--policy", "huge.py", *FLAGS, "--episodes", 1, "--json")
    assert (ran.code, ran.json["errors"], ran.json["rollouts"][0]["reason"]) == (1, 1, "diverged")


def test_weights_that_change_meanwhile_are_warned_of():
    Path("weights.txt").write_text("1")
    Path("trainee.py").write_text(
        "class Trainee:\n"
        "    files = 'weights.txt'\n"
        "    def act(self, observation):\n"
        f"        open({str(Path('weights.txt').resolve())!r}, 'w').write('2')\n"
        "        return {'action': [0]}\n"
    )
    result = evaluate("out", policy="trainee.py", episodes=1, **PUSH)
    assert ["changed or went while it was evaluated" in warning for warning in result["warnings"]] == [True]
    assert "an array of actions, not dict" in result["rollouts"][0]["error"]


@pytest.mark.parametrize(
    ("policy", "options", "cause"),
    [
        ("import no_such_package", {}, "line 1: ModuleNotFoundError.*--policy-python"),
        ("class A:\n  act = 1\nclass B:\n  act = 1", {}, "are: A, B. Name one"),
        ("class A:\n  def act(self, seen): return [0, 0]", {}, "rows of 2 values, and the scene takes 1"),
        ("import time; time.sleep(60)", {"policy_timeout_s": 0.5}, "policy was silent.*--policy-timeout"),
        (POLICY, {"policy_python": "/no/python"}, "cannot be run.*--policy-python"),
        (POLICY, {"policy": "."}, "no LeRobot checkpoint.*name its file, such as .*forward.py"),
        (POLICY, {"vary": ["weather"]}, "--vary.*lights"),
        (POLICY, {"ranges": "none.yaml"}, "none.yaml"),
        (POLICY, {"vary": ["lights"], "keep_episodes": True}, "cannot hold a varied look"),
        (POLICY, {"backend": "ovrtx"}, "cannot evaluate a policy. These can: mujoco, mitsuba"),
        (POLICY, {"policy_python": "/usr"}, "is a folder. Correct --policy-python"),
        (POLICY, {"episodes": 0}, "episodes"),
    ],
)
def test_refusals_leave_nothing(policy, options, cause):
    Path("policy.py").write_text(policy)
    with pytest.raises(SimAssetsError, match=cause):
        evaluate("out", **({"policy": "policy.py", "episodes": 1} | PUSH | options))
    assert not list(Path().glob("*out*"))


def test_other_files_are_never_replaced(cli):
    ran = cli("evaluate", ".", "--policy", "forward.py", *FLAGS)
    assert ran.code == 2 and "already holds other files" in ran.err
