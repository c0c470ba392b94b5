"""`policy_evaluations`, through the sensor and the commands. A real checkpoint's part is in slow/test_evaluation.py."""

import base64
import io
import json
import os
import shutil
from pathlib import Path

import dagster as dg
import numpy as np
import pytest
from PIL import Image, ImageColor

from sim_assets.api import collect
from sim_assets.media.plots import COLOURS
from sim_assets_tests.factories import edit_json
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE, TINY

PUSH = {"scene": "../push.xml", "controller": "../push.py", "episodes": 1, "max_steps": 30}
NO_CHECKS = {"renders": {"enabled": False}, "replays": {"enabled": False}, "debug_views": {"episodes": 0}}
POLICY = """
import pathlib
import numpy as np

class Forward:
    files = ["{name}.txt"]

    def act(self, observation):
        speed = float(pathlib.Path(__file__).with_suffix(".txt").read_text())
        return observation["state"] + speed * np.arange(1, 5)[:, None]
"""


@pytest.fixture(autouse=True)
def _files(_away_from_real_homes):
    for name, text in {"push.xml": SCENE, "push.py": CONTROLLER, "tiny.yaml": TINY}.items():
        Path(name).write_text(text)
    Path("train").mkdir()


def save(name, speed):
    Path(f"train/{name}.txt").write_text(str(speed))
    Path(f"train/{name}.py").write_text(POLICY.format(name=name))


def by_name(ran):
    return {entry["name"]: entry for entry in ran.json["evaluations"]}


def latest_metadata(daemon):
    (record,) = daemon.instance.fetch_materializations(dg.AssetKey("policy_evaluations"), 1).records
    return record.asset_materialization.metadata


def latest_plot(daemon):
    encoded = latest_metadata(daemon)["preview"].value.split("base64,")[1][:-1]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))))


def foreseen(cli):
    return [
        (change["action"], change["subject"], change["cause"])
        for change in cli("run", "--dry-run", "--json").json["changes"]
    ]


def test_checkpoints_are_scored_in_turn_traced_plotted_and_outlasted(daemon, cli):
    collect("in", attempts=1, profile="tiny.yaml", scene="push.xml", controller="push.py")
    watched = PUSH | {"path": "../train", "dataset": "datasets/push"}
    daemon.configure(checkpoints=[watched], **NO_CHECKS)
    assert "train: holds no checkpoint yet, of LeRobot's or matching `*.py`" in cli("run").err

    save("step_20", 0.0)
    save("step_100", 0.02)
    Path("train/_helper.py").write_text("")
    assert foreseen(cli) == [("make", "train@step_20", "new"), ("make", "train@step_100", "new")]
    assert daemon.tick() == []
    Path("train/step_100.txt").write_text("0.020")
    assert daemon.tick() == ["evaluate_policies train@step_20"]
    assert daemon.settle() == ["evaluate_policies train@step_100"]
    assert not list(Path("train").glob("__pycache__"))

    slow, good = by_name(cli("status", "--json")).values()
    assert [(entry["step"], entry["successes"]) for entry in (slow, good)] == [(20, 0), (100, 1)]
    assert Path(cli("trace", good["path"], 0, "--json").json["source"]).is_relative_to(Path("in").resolve())
    assert cli("compare", slow["path"], good["path"], "--json").json["difference"] == 1
    assert "1 of 1: 100% (21% to 100%)  push v0001" in cli("status").out
    assert cli("status", "--disk", "--json").json["disk"]["kinds"]["evaluations"] > 0
    shown = latest_metadata(daemon)
    assert (shown["success_rate"].value, shown["trained_on"].value) == (1, "push v0001")
    rows, columns = np.nonzero((latest_plot(daemon)[:280] == ImageColor.getrgb(COLOURS[0])).all(axis=2))
    assert rows[columns.argmin()] - rows[columns.argmax()] == pytest.approx(240, abs=6)

    os.utime("train/step_100.txt")
    assert foreseen(cli) == []
    Path("train/step_20.txt").write_text("0.02")
    assert foreseen(cli) == [("redo", "train@step_20", "upstream")]
    ran = cli("run", "--json")
    assert (ran.json["redone"], by_name(ran)["train@step_20"]["successes"]) == ({"policy_evaluations": 1}, 1)

    Path("train/step_100.py").unlink()
    shutil.rmtree(daemon.home.root / "manifests/policy_evaluations")
    collect("in", attempts=2, profile="tiny.yaml", scene="push.xml", controller="push.py")
    daemon.configure(checkpoints=[watched | {"max_steps": 2}], **NO_CHECKS)
    ran = cli("run", "--json")
    short, gone = by_name(ran).values()
    assert ran.json["datasets"][0]["path"].endswith("v0002")
    assert (ran.code, short["successes"], short["dataset"]) == (0, 0, good["dataset"])
    assert gone == good | {"deleted": True}
    assert cli("run", "--json").json["runs"] == 0 and cli("verify").code == 0
    shutil.rmtree(gone["path"])
    assert list(by_name(cli("run", "--json"))) == ["train@step_20"]

    trained_on = Path(good["dataset"]["path"])
    edit_json(trained_on.with_name("history.json"), retired={"v0001": "2020-01-01T00:00:00Z"})
    assert cli("prune", "--json").json["kept"] == [{"path": str(trained_on), "reason": "evaluated"}]
    assert "an evaluated checkpoint was trained on it" in cli("prune").out
    daemon.configure(datasets={"keep_versions": 1}, **NO_CHECKS)
    assert cli("run").code == 0 and trained_on.is_dir()
    assert cli("run", "--json").json["runs"] == 0
    assert cli("trace", short["path"], 0, "--json").json["dataset"] == str(trained_on)
    shutil.move(short["path"], "outside")
    assert cli("run").code == 0 and not trained_on.exists()
    assert "push v0001, which is no longer at" in cli("trace", "outside", 0).err


def test_a_fault_keeps_the_result_and_a_change_meanwhile_is_not_scored(daemon, cli):
    watched = PUSH | {"path": "../train", "profile": "../tiny.yaml", "max_steps": 2}
    daemon.configure(sources=[], checkpoints=[watched])
    save("a", "fast")
    ran = cli("run", "--json")
    assert (ran.code, [failed["check"] for failed in ran.json["failed_checks"]]) == (1, ["rollouts_finished"])
    first = by_name(ran)["train@a"]

    daemon.configure(sources=[], checkpoints=[watched | {"policy_python": "/no/python"}])
    refused = cli("backfill", "policy_evaluations", "--partition", "train@*", "--force")
    assert refused.code == 2 and "Correct `checkpoints[].policy_python`" in refused.err

    daemon.configure(sources=[], checkpoints=[watched | {"policy_files": "*/policy.py"}])
    assert by_name(cli("run", "--json"))["train@a"]["deleted"]
    daemon.configure(sources=[], checkpoints=[watched | {"scene": "../none.xml"}])
    assert daemon.settle() == ["evaluate_policies train@a"]
    broken = by_name(cli("status", "--json"))["train@a"]
    assert (broken["outcome"], broken["path"]) == ("invalid", first["path"]) and "none.xml" in broken["reason"]
    assert not broken["deleted"]

    daemon.configure(sources=[], checkpoints=[watched])
    overwriting = "        pathlib.Path(__file__).with_suffix('.txt').write_text('0')\n        speed ="
    Path("train/a.py").write_text(POLICY.format(name="a").replace("        speed =", overwriting))
    assert "changed or went while it was evaluated" in cli("run").err
    assert json.loads(Path(first["path"], "evaluation.json").read_text())["policy"]["digest"] == first["digest"]


def test_the_plot_keeps_a_crash_off_the_line_and_takes_no_version_for_a_step(daemon, cli):
    daemon.configure(sources=[], checkpoints=[PUSH | {"path": "../train", "profile": "../tiny.yaml"}])
    for name, speed in {"v0001": 0.02, "v0002": "fast", "v0003": 0.02}.items():
        save(name, speed)
    entries = by_name(cli("run", "--json")).values()
    assert [(entry["step"], entry["successes"]) for entry in entries] == [(None, 1), (None, 0), (None, 1)]
    rows, columns = np.nonzero((latest_plot(daemon)[:280] == ImageColor.getrgb(COLOURS[0])).all(axis=2))
    assert np.ptp(columns) > 500 and np.ptp(rows) < 15


def test_lerobots_layout(daemon, cli):
    """As `save_checkpoint` and `update_last_checkpoint` in lerobot/common/train_utils.py of 0.7.1 write it."""
    saved = [
        "config.json",
        "model.safetensors",
        "train_config.json",
        "policy_preprocessor.json",
        "policy_postprocessor.json",
    ]
    for folder, count in {
        "act/checkpoints/005000/pretrained_model": 5,
        "act/checkpoints/005000/pretrained_model_ema": 5,
        "act/checkpoints/010000/pretrained_model": 2,
        "diffusion/checkpoints/005000/pretrained_model": 5,
        "diffusion/checkpoints/last/pretrained_model": 5,
    }.items():
        Path("train", folder).mkdir(parents=True)
        for name in saved[:count]:
            Path("train", folder, name).write_text("{}")
    Path("train/act/checkpoints/last").symlink_to("005000")
    Path("train/a_best").symlink_to("act/checkpoints/005000")
    Path("train/act/loop").symlink_to("..")
    daemon.configure(sources=[], checkpoints=[{"path": "../train"}])
    assert daemon.tick() == []
    assert len(daemon.tick()) == 1
    ran = cli("run", "--json")
    assert {name: entry["outcome"] for name, entry in by_name(ran).items()} == {
        "train.act@005000": "invalid",
        "train.act@010000": "incomplete",
        "train.act.ema@005000": "invalid",
        "train.diffusion@005000": "invalid",
    }
    assert ["config.json" in failed["reason"] for failed in ran.json["failed_checks"]] == [True] * 3
    shutil.rmtree("train")
    ran = cli("run", "--json")
    assert (ran.code, ran.json["evaluations"]) == (0, [])

    daemon.configure(checkpoints=[{"path": "a/act/checkpoints"}, {"path": "b/act"}])
    assert "two entries called `act`" in cli("run").err
