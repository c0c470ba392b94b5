"""The RTX back ends' own logic, in real processes, against stand-ins for the vendors' packages."""

import ast
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import dagster as dg
import h5py
import numpy as np
import pytest
from PIL import Image
from pxr import Usd, UsdGeom, UsdPhysics

from sim_assets.api import validate
from sim_assets.deployment.instance import open_instance
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.home.layout import Home
from sim_assets.simulation.rtx.profile import RtxProfile
from sim_assets.stages.graph.assets import create_home
from sim_assets_tests.conftest import INTERRUPTIBLE
from sim_assets_tests.factories import CAMERAS, picture, record_attempt, state_at
from sim_assets_tests.recordings import write_robolab, write_teleop
from sim_assets_tests.simulation import stand_ins
from sim_assets_tests.simulation.test_controllers import ends_soon

JOINTS = [f"joint{index}" for index in range(7)]


@pytest.fixture
def configure(tmp_path, monkeypatch):
    (folder := tmp_path / "stand-ins").mkdir()
    python, home = stand_ins.install(folder, monkeypatch), Home.locate()
    create_home(home)

    def write(backend, settings=(), **options):
        own = {"python": python, "checkout": str(folder / "robolab")} | options
        home.settings_path.write_text(json.dumps({"simulators": {backend: own}, **dict(settings)}))
        return folder

    return write


@pytest.fixture
def stage(tmp_path):
    """A red robot, 1 m wide, 2 m under five cameras with a 90° lens."""
    usd = Usd.Stage.CreateNew(str(tmp_path / "cell.usda"))
    UsdGeom.SetStageMetersPerUnit(usd, 1)
    robot = UsdGeom.Mesh.Define(usd, "/Robot")
    robot.CreatePointsAttr([(-0.5, -0.5, 0), (0.5, -0.5, 0), (0.5, 0.5, 0), (-0.5, 0.5, 0)])
    robot.CreateFaceVertexIndicesAttr([0, 1, 2, 0, 2, 3])
    robot.CreateDisplayColorAttr([(1, 0, 0)])
    UsdPhysics.ArticulationRootAPI.Apply(robot.GetPrim())
    for name in (*JOINTS, "left", "right"):
        UsdPhysics.RevoluteJoint.Define(usd, f"/Robot/{name}")
    camera = UsdGeom.Camera.Define(usd, "/Top")
    camera.AddTranslateOp().Set((0, 0, 2))
    for attribute, value in (("focalLength", 10), ("horizontalAperture", 20), ("verticalAperture", 20)):
        camera.GetPrim().GetAttribute(attribute).Set(value)
    usd.Save()
    described = {
        "usd": str(tmp_path / "cell.usda"),
        "cameras": dict.fromkeys(CAMERAS, "/Top"),
        "articulations": {"robot": "/Robot"},
    }
    described |= {"joints": JOINTS, "gripper": {"joints": ["left", "right"], "open": 0.04}, "action_hz": 20}
    (tmp_path / "cell.yaml").write_text(json.dumps(described))
    return described


def robot_x(path):
    return (np.flatnonzero(np.asarray(Image.open(path))[320, :, 0] > 128).mean() - 320) / 160


@pytest.mark.parametrize("backend", ["mujoco", "mitsuba", "isaacsim", "ovrtx"])
def test_the_self_test(configure, cli, backend):
    configure(backend, accept_nvidia_licence=backend == "ovrtx")
    report = cli("doctor", "--self-test", backend, "--json").json
    assert [row["passed"] for row in report["checks"]] == [True] * 4


@pytest.mark.parametrize(
    ("fault", "code", "cause"),
    [
        ("blank", 1, "FAILED  the frame is not blank"),
        ("setting", 2, "/rtx/post/aa/op reads back as 3, not 4"),
        ("stalled", 2, "delivered 0 of 4 frames"),
        ("restless", 2, "Physics advanced"),
        ("licence", 2, "your decision"),
    ],
)
def test_a_renderer_that_misbehaves_is_caught(configure, cli, monkeypatch, fault, code, cause):
    configure("isaacsim")
    monkeypatch.setenv("FAULT", fault)
    result = cli("doctor", "--self-test", "isaacsim")
    assert result.code == code and cause in result.out + result.err


def test_doctor_names_what_is_missing_and_imports_nothing(configure, cli):
    def remedy(backend, **options):
        configure(backend, **options)
        (row,) = (each for each in cli("doctor", "--json").json["backends"] if each["name"] == backend)
        assert row["note"] == "not yet run on RTX hardware"
        return row["remedy"]

    folder = configure("isaacsim")
    (folder / "isaacsim/__init__.py").write_text("open('imported', 'w')")
    assert remedy("isaacsim") is None
    assert "cannot be run" in remedy("isaacsim", python="./none")
    assert "lacks `ovrtx`" in remedy("ovrtx", python=sys.executable)
    assert "H100 has no ray reconstruction" in remedy("isaacsim", gpu=1)
    assert "shows none" in remedy("ovrtx", gpu=5, accept_nvidia_licence=True)
    assert "needs your consent" in remedy("maniguard") and "needs your consent" in remedy("ovrtx")
    assert "run_recorded.py" in remedy("robolab", checkout=".")
    (folder / "isaacsim/kit/EULA_ACCEPTED").unlink()
    assert "that decision is yours" in remedy("isaacsim") and not os.path.exists("imported")


def test_the_built_in_demo_is_rendered_through_usd(configure, cli, episode):
    configure("isaacsim", gpu=0)
    command = ("render", episode, "out", "--backend", "isaacsim", "--observations", 60, "--cameras", "image_right")
    assert "needs MuJoCo's renderer" in cli(*command, "--source-profile", "preview").err
    result = cli(*command, "--json")
    assert "Stand-in started on card 0" in result.err and len(result.json["runtime"]["render_settings"]["actual"]) == 22
    assert result.json["overrides"]["name"] == {"original": "tiny", "replacement": "high_fidelity"}
    labels = json.loads(next(Path("out").rglob("*labels*")).read_text())
    (table,) = (ast.literal_eval(colour) for colour, label in labels.items() if label["class"] == "table")
    assert Image.open(next(Path("out").rglob("semantic*.png"))).getpixel((320, 620)) == table

    configure("ovrtx", accept_nvidia_licence=True)
    (Path("small.yaml")).write_text("resolution: [160, 160]\nwarmup_frames: 2")
    report = cli("debug-views", episode, "--backend", "ovrtx", "--source-profile", "small.yaml", "--json").json
    assert (
        len(report["views"]) == 16
        and report["unavailable"] == {}
        and max(report["views"]["targetMotion"]["changed_pixels"]) > 0
    )


def test_ovrtxs_views_are_clamped_and_not_tone_mapped(monkeypatch):
    from sim_assets_tests.simulation.stand_ins import ovrtx

    monkeypatch.setitem(sys.modules, "ovrtx", ovrtx)
    monkeypatch.setitem(sys.modules, "ovstage", ovrtx)
    from sim_assets.simulation.backends.ovrtx.worker import display_colours

    assert display_colours(np.float16([[np.nan, 0.25, 7, 1], [-1, 0.5, np.inf, 1]])).tolist() == [
        [0, 64, 255],
        [0, 128, 255],
    ]


def test_a_command_stream_is_recorded_then_rendered_and_replayed(configure, cli, stage):
    configure("isaacsim")
    write_teleop("teleop.hdf5", 0, steps=3)
    (episode,) = cli(
        "collect", "out", "--backend", "isaacsim", "--scene", "cell.yaml", "--commands", "teleop.hdf5", "--json"
    ).json["episodes"]
    assert (episode["status"], episode["success"], validate(episode["path"]).findings) == ("complete", None, [])
    recording = Recording(Path(episode["path"]))
    assert recording.manifest.source_profile == RtxProfile().model_dump()
    with h5py.File(recording.trajectory) as file:
        joints, commands = file["robot/q"][()], file["commands/applied"][()]
    assert np.array_equal(joints[1:, :7], commands[:, :7]) and np.array_equal(joints[0, :7], state_at(0, 0)[:7])
    assert cli("render", episode["path"], "frames", "--observations", 3).code == 0
    assert "There is no drift" in cli("replay", episode["path"], "--validate-states").out
    Path("cell.usda").write_text(Path("cell.usda").read_text() + "\n")
    assert "has changed since" in cli("render", episode["path"], "frames").err


def test_an_isaac_lab_recording_renders_and_replays_in_its_own_stage(configure, cli, stage):
    with h5py.File("lab.hdf5", "w") as file:
        demo, joints = file.create_group("data/demo_0"), np.outer([0, 0.5, 1], np.eye(9)[0])
        demo.attrs["success"], demo["actions"] = True, np.hstack([joints[1:, :7], [[-1], [-1]]])
        demo["initial_state/articulation/robot/joint_position"], demo["states/articulation/robot/joint_position"] = (
            joints[:1],
            joints[1:],
        )
    source = {"path": "../lab.hdf5", "fps": 20, "stage": stage | {"cameras": {"top": "/Top"}}}
    configure("isaacsim", {"sources": [source], "qa": {"min_mean_rgb": 0}})
    (episode,) = cli("run", "--json").json["episodes"]
    assert [episode[key]["outcome"] for key in ("render", "replay", "qa")] == ["rendered", "tracked", "passed"]
    assert [robot_x(path) for path in sorted(Path(episode["render"]["path"]).glob("top/rgb/*"))] == pytest.approx(
        [0, 0.5, 1], abs=0.1
    )
    assert len(list(Path(episode["render"]["path"]).glob(".repeats/*/top/rgb/*"))) == 3 * 3
    with open_instance(Home.locate()) as instance:
        run = instance.get_runs(dg.RunsFilter(job_name="check_episodes"))[0]
        log = "\n".join(entry.user_message for entry in instance.all_logs(run.run_id))
    assert log.count("Stand-in started") == log.count("runs sim_assets.simulation.backends.isaacsim.worker") == 2

    for change, cause in (
        ({"cameras": {"top": "/Tpo"}}, "`cameras.top` is /Tpo, which is no camera"),
        ({"articulations": {"robot": "/Top"}}, "no articulation"),
        ({"articulations": {}}, "the recording has `robot`"),
        ({"joints": ["elbow"]}, "no joint `elbow`"),
        ({"usd": "none.usda"}, "is missing"),
    ):
        Path("cell.yaml").write_text(json.dumps(stage | change))
        result = cli("render", "lab.hdf5", "frames", "--stage", "cell.yaml")
        assert result.code == 2 and cause in result.err and "Stand-in started" not in result.err


def record_for_maniguard(count):
    def paint(mark, step, camera, boundary, size):
        return np.roll(picture(mark, step, camera, size=size), 3, (0, 1))

    for draw in range(count):
        record_attempt(
            "in", draw, steps=2, size=(640, 640), paint=paint, manifest={"source_profile": RtxProfile().model_dump()}
        )
    return {"sources": [{"path": "../in"}], "renders": {"samples": 2}}


@pytest.mark.parametrize(
    ("fault", "outcomes", "cause"),
    [
        ("changed", ("rendered", "failed"), "local change"),
        ("silent", ("failed", "skipped"), "no complete preview.json. It exited with status 0"),
        ("early", ("failed", "skipped"), "no complete preview.json"),
        ("short", ("failed", "skipped"), "has 1 frames"),
    ],
)
def test_maniguards_previews_are_judged_by_what_they_hold(configure, cli, monkeypatch, fault, outcomes, cause):
    settings = record_for_maniguard(2)
    settings["renders"]["repeats"] = 1 if fault == "changed" else 0
    configure("maniguard", settings, accept_nvidia_licence=True)
    monkeypatch.setenv("FAULT", fault)
    good, bad = cli("run", "--json").json["episodes"]
    assert (good["render"]["outcome"], good["qa"]["outcome"]) == ("rendered", "passed")  # although it segfaults
    assert (bad["render"]["outcome"], bad["qa"]["outcome"]) == outcomes and cause in bad["qa"]["reason"]


@pytest.mark.parametrize("ending", ["timeout", signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_hang_or_a_cancel_leaves_no_process_and_no_output(configure, tmp_path, ending):
    record_for_maniguard(2)
    configure("maniguard", accept_nvidia_licence=True, timeout_s=6 if ending == "timeout" else 600)
    command = [sys.executable, "-m", "sim_assets", "render", "in/jars/task_0000/attempt_000001_g0", "out"]
    environment, pids = os.environ | {"FAULT": "hang", "PIDS": "pids"}, tmp_path / "pids"
    with subprocess.Popen([*INTERRUPTIBLE, *command], env=environment) as parent:
        while not (pids.exists() and pids.read_text()):
            assert parent.poll() is None
            time.sleep(0.05)
        if ending != "timeout":
            parent.send_signal(ending)
    assert parent.returncode and ends_soon(pids.read_text()) and not os.path.exists("out")


def test_robolabs_replay_is_measured_from_its_two_files(configure, cli, monkeypatch):
    write_robolab("run", {2: (6, True)})
    command = ("replay", "--task", "Bowl", "--dir", "run", "--file", "run_0.hdf5", "--episode", 2, "--validate-states")
    assert "Set `simulators.robolab.python`" in cli(*command).err
    folder = configure("robolab")
    report = cli(*command, "--json").json
    assert (report["recorded_success"], report["replayed_success"], report["drift"]["first_step_over"]) == (
        True,
        False,
        3,
    )
    assert Path(report["output"], report["recording"]).is_file() and not list((folder / "robolab/output").iterdir())
    monkeypatch.setenv("FAULT", "error")
    assert "out of memory" in cli(*command).err.splitlines()[-1]


def test_the_self_test_of_a_back_end_that_opens_only_its_own_recordings(configure, cli):
    def passed(backend, episode):
        return [
            row["passed"]
            for row in cli("doctor", "--self-test", backend, "--episode", episode, "--json").json["checks"]
        ]

    record_for_maniguard(1)
    configure("maniguard", accept_nvidia_licence=True)
    assert "Name one with --episode" in cli("doctor", "--self-test", "maniguard").err
    assert passed("maniguard", "in") == [True, None, True, None]
    write_robolab("run", {2: (6, True)})
    configure("robolab")
    assert passed("robolab", "run") == [None, None, True, None]
