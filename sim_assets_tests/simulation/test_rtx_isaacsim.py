"""The back end `isaacsim`, against a stand-in for each release of Isaac Sim."""

import ast
import json
from pathlib import Path

import dagster as dg
import h5py
import numpy as np
import pytest
from PIL import Image
from pxr import Usd, UsdGeom, UsdPhysics

from sim_assets.api import SimAssetsError, validate
from sim_assets.deployment.instance import open_instance
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.home.layout import Home
from sim_assets.simulation.recorded import one_episode
from sim_assets.simulation.replay.gripper import require_stated_gripper
from sim_assets.simulation.rtx.profile import RtxProfile
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets_tests.factories import state_at
from sim_assets_tests.recordings import write_teleop
from sim_assets_tests.simulation.cell import write_cell, write_lab_recording

RENDER = ("render", "lab.hdf5", "frames", "--stage", "cell.yaml", "--cameras", "image_left")
REPLAY = ("replay", "--stage", "cell.yaml", "--validate-states", "--json")


@pytest.fixture
def stage(tmp_path):
    write_lab_recording("lab.hdf5")
    return write_cell(tmp_path)


def describe(stage, **changes):
    Path("cell.yaml").write_text(json.dumps(stage | changes))


def write_robolab_recording():
    """Its gripper opens, and then closes."""
    write_lab_recording("run/Bowl/run_0.hdf5", gripper=(0, 1), fingers=(0.04, 0))
    with h5py.File("run/Bowl/run_0.hdf5", "r+") as file:
        file["data"].attrs["recorded_at"] = "2026-01-01T00:00:00+00:00"  # only RoboLab writes this


def robot_x(path):
    return (np.flatnonzero(np.asarray(Image.open(path))[320, :, 0] > 128).mean() - 320) / 160


def class_at(folder, x, y):
    labels = json.loads(next(Path(folder).rglob("*labels*")).read_text())
    classes = {ast.literal_eval(colour): label["class"] for colour, label in labels.items()}
    return classes[Image.open(min(Path(folder).rglob("semantic*.png"))).getpixel((x, y))]


@pytest.mark.parametrize(
    ("release", "archive", "version", "mode"),
    [
        ("5.0", False, "5.0.0.0", "RaytracedLighting"),
        ("5.1", True, "5.1.0-rc.19", "RaytracedLighting"),
        ("6.0", True, "6.0.1-rc.7", "RealTimePathTracing"),
        ("6.2", False, "6.2.0.0", "RealTimePathTracing"),
    ],
)
def test_each_release_renders_on_the_chosen_card(configure, cli, stage, release, archive, version, mode):
    configure("isaacsim", release=release, archive=archive, gpu=2, accept_nvidia_licence=archive)
    result = cli(*RENDER, "--json")
    runtime = result.json["runtime"]
    assert (
        "rendering on card 2, with physics on 2" in result.err and runtime["renderer"]["gpu"] == "Second stand-in RTX"
    )
    assert runtime["render_settings"]["actual"]["/rtx/rendermode"] == mode
    assert version.startswith(runtime["packages"]["isaacsim"])
    places = [robot_x(path) for path in sorted(Path("frames").glob("image_left/rgb/*"))]
    assert places == pytest.approx([0, 0.5, 1], abs=0.1)


def test_the_zip_and_the_container_ask_nobody_so_they_need_consent(configure, cli, stage):
    folder = configure("isaacsim", release="5.1", archive=True)
    result = cli(*RENDER)
    assert "needs your consent" in result.err and "Stand-in started" not in result.err
    (folder / "isaac-sim/VERSION").write_text("4.5.0-rc.36+release.1")
    (folder / "isaac-sim/old.sh").symlink_to("python.sh")
    assert "has isaacsim 4.5.0-rc.36, but" in cli(*RENDER, "--python", folder / "isaac-sim/old.sh").err


@pytest.mark.parametrize("release", ["5.1", "6.2"])
def test_labels_survive_capitals_commas_and_the_stages_own(configure, cli, stage, release):
    configure("isaacsim", release=release)
    describe(stage, objects={"Tile, Green": "/Tile"})
    assert cli(*RENDER, "--observations", 0).code == 0
    classes = [class_at("frames", *pixel) for pixel in ((320, 320), (80, 80), (600, 600))]
    assert classes == ["robot", "Tile, Green", "BACKGROUND"]


@pytest.mark.parametrize("release", ["5.0", "6.0"])
def test_a_replay_steps_at_the_stages_rate_in_each_environment(configure, cli, stage, release):
    configure("isaacsim", release=release)
    describe(stage, objects={"tile": "/Tile"}, physics_hz=93, action_hz=31)  # 1 / (1 / 93) is under 93
    with h5py.File("lab.hdf5", "r+") as file:  # a start in motion must not leave the drives pushing
        file["data/demo_0/initial_state/articulation/robot/joint_velocity"] = np.ones((1, 9))
    report = cli(*REPLAY, "lab.hdf5", "--num_envs", 2, "--output", "replay").json
    assert report["passed"] and report["drift"]["max_drift"] == pytest.approx(0, abs=1e-6)
    with h5py.File(Path("replay", report["recording"])) as file:
        for demo in file["data"].values():
            falling = demo["states/rigid_object/tile/root_velocity"][:, 2]
            assert np.diff(falling) == pytest.approx([-9.81 / 31], rel=1e-4)
        first, second = (demo["states/rigid_object/tile/root_pose"][()] for demo in file["data"].values())
    assert np.array_equal(first, second)  # the tile was not recorded, so each takes it from the stage's file


def test_a_kinematic_object_is_drawn_where_it_was_recorded_at_its_own_size(configure, cli, stage):
    configure("isaacsim")
    describe(stage, objects={"tile": "/Tile"})
    usd = Usd.Stage.Open("cell.usda")
    UsdPhysics.RigidBodyAPI.Get(usd, "/Tile").CreateKinematicEnabledAttr(True)
    UsdGeom.Xformable.Get(usd, "/Tile").AddScaleOp().Set((2, 1, 1))
    usd.Save()
    with h5py.File("lab.hdf5", "r+") as file:
        for group, rows in (("initial_state", 1), ("states", 2)):
            tile = file.create_group(f"data/demo_0/{group}/rigid_object/tile")
            tile["root_pose"] = [[1.25, -1, 0, 0.5**0.5, 0, 0, 0.5**0.5]] * rows  # a quarter turn
            tile["root_velocity"] = np.zeros((rows, 6))
    assert cli(*RENDER, "--observations", 0, 1).code == 0
    green = np.asarray(Image.open(max(Path("frames").glob("image_left/rgb/*"))))[..., 1] > 128
    rows, columns = np.nonzero(green)
    assert [rows.min(), rows.max(), columns.min(), columns.max()] == [400, 559, 480, 559]


def test_a_step_that_physx_would_round_is_refused(configure, cli, stage):
    configure("isaacsim")
    Path("env_cfg.json").write_text(json.dumps({"sim": {"dt": 0.007}}))
    assert "where 0.007 s was asked for" in cli(*REPLAY, "lab.hdf5").err


def test_a_gripper_opens_as_its_recorder_has_it(configure, cli, stage):
    configure("isaacsim")
    write_robolab_recording()
    report = cli(*REPLAY, "run/Bowl/run_0.hdf5", "--output", "replay").json
    assert report["passed"], report["failures"]
    assert cli("replay", "replay", "--validate-states", "--output", "again").code == 0

    with pytest.raises(SimAssetsError, match="opens at 0 and closes at 1"):  # as `collect` asks
        require_stated_gripper(OwnStage.load(Path("cell.yaml")), one_episode("run"), np.ones((2, 8)))

    write_lab_recording("lab.hdf5", gripper=(0, 1), fingers=(0.04, 0))
    assert "it is not known which opens" in cli(*REPLAY, "lab.hdf5").err
    describe(stage, gripper=stage["gripper"] | {"open_command": 0, "close_command": 1})
    assert cli(*REPLAY, "lab.hdf5").json["passed"]
    describe(stage, gripper=stage["gripper"] | {"open": 0})
    assert "`open` and `closed` are both 0" in cli(*REPLAY, "lab.hdf5").err


@pytest.mark.slow
def test_the_graph_takes_robolabs_gripper_commands_until_others_are_stated(configure, cli, stage):
    def replayed(**commands):
        source = {"path": "../run", "fps": 20, "stage": stage | {"gripper": stage["gripper"] | commands}}
        configure("isaacsim", {"sources": [source], "renders": {"enabled": False}})
        (episode,) = cli("run", "--json").json["episodes"]
        return episode["replay"]["outcome"]

    write_robolab_recording()
    assert replayed() == "tracked"
    assert replayed(open_command=1, close_command=-1) == "diverged"


def test_a_pose_that_does_not_reach_the_stage_is_never_rendered(configure, cli, stage, monkeypatch):
    configure("isaacsim")
    monkeypatch.setenv("FAULT", "stale")
    assert "did not write the pose of /Robot/hand" in cli(*RENDER).err and not Path("frames").exists()


@pytest.mark.parametrize(
    ("fault", "code", "cause"),
    [
        ("blank", 1, "FAILED  the frame is not blank"),
        ("setting", 2, "/rtx/post/aa/op reads back as 3, not 4"),
        ("stalled", 2, "gave rgb of shape (0,)"),
        ("restless", 2, "Physics advanced"),
        ("stale", 2, "did not write the pose of /World/Slider"),
        ("licence", 2, "your decision"),
    ],
)
def test_a_renderer_that_misbehaves_is_caught(configure, cli, monkeypatch, fault, code, cause):
    configure("isaacsim")
    monkeypatch.setenv("FAULT", fault)
    result = cli("doctor", "--self-test", "isaacsim")
    assert result.code == code and cause in result.out + result.err


def test_the_built_in_demo_is_rendered_through_usd(configure, cli, episode):
    configure("isaacsim")
    command = ("render", episode, "out", "--backend", "isaacsim", "--observations", 60, "--cameras", "image_right")
    assert "needs MuJoCo's renderer" in cli(*command, "--source-profile", "preview").err
    assert cli(*command, "--json").json["overrides"]["name"] == {"original": "tiny", "replacement": "high_fidelity"}
    assert class_at("out", 320, 620) == "table"


@pytest.mark.slow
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
