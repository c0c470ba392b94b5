"""The RTX back ends' own logic, in real processes, against stand-ins for the vendors' packages."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from sim_assets.simulation.rtx.profile import RtxProfile
from sim_assets_tests.conftest import INTERRUPTIBLE
from sim_assets_tests.factories import picture, record_attempt, write_demos
from sim_assets_tests.recordings import write_robolab
from sim_assets_tests.simulation.test_controllers import ends_soon

ROBOLAB_REPLAY = ("replay", "--task", "Bowl", "--dir", "run", "--file", "run_0.hdf5", "--episode", 2)


@pytest.mark.parametrize("backend", ["mujoco", "mitsuba", "isaacsim", "ovrtx"])
def test_the_self_test(configure, cli, backend):
    configure(backend, accept_nvidia_licence=backend == "ovrtx")
    report = cli("doctor", "--self-test", backend, "--json").json
    assert [row["passed"] for row in report["checks"]] == [True] * 4
    with zipfile.ZipFile(f"output/self_test_{backend}.zip") as saved:
        assert json.loads(saved.read("report.json"))["result"] == report
        with Image.open(saved.open("rgb_0.png")) as colour:
            red, green, *_ = colour.getpixel((colour.width // 2, colour.height // 2))
    assert red > green + 30


def test_a_self_test_that_breaks_leaves_a_bug_report_with_no_secret(configure, cli, monkeypatch):
    secrets = {"HF_TOKEN": "hf_abc", "TEAM_HOOK": "T0000/B0000/XXXXXXXX", "my_password": "hunter2"}
    folder = configure("isaacsim")
    for name, value in (secrets | {"FAULT": "chatty", "NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}).items():
        monkeypatch.setenv(name, value)
    with open(folder / "isaacsim/__init__.py", "a") as package:
        package.write("raise OSError('Cannot reach omniverse://ada:s3cret@nucleus.invalid with hf_abc')")
    result = cli("doctor", "--self-test", "isaacsim", "--report", "bug.zip")
    assert result.code == 2 and "Saved bug.zip" in result.err
    with zipfile.ZipFile("bug.zip") as saved:
        texts = {name: saved.read(name).decode() for name in saved.namelist()}
    assert "Cannot reach omniverse://nucleus.invalid with $HF_TOKEN" in texts["error.txt"]
    assert "'TEAM_HOOK': '$TEAM_HOOK'" in texts["worker.log"]
    assert not [secret for secret in (*secrets.values(), "s3cret") if secret in "".join(texts.values())]
    report = json.loads(texts["report.json"])
    assert report["variables"]["NVIDIA_DRIVER_CAPABILITIES"] == "compute,utility"
    assert report["gpus"][2]["driver"] == "580.95.05"
    assert "End it in .zip" in cli("doctor", "--self-test", "isaacsim", "--report", "notes.txt").err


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
    (folder / "isaacsim/kit/EULA_ACCEPTED").write_text("no")
    assert "that decision is yours" in remedy("isaacsim") and not os.path.exists("imported")


def test_ovrtx_shows_motion_in_both_views_and_colour_without_noise(configure, cli, episode, monkeypatch):
    configure("ovrtx", accept_nvidia_licence=True, gpu=2)
    Path("small.yaml").write_text("renderer: RealTimePathTracing\nresolution: [160, 160]")
    small = ("--backend", "ovrtx", "--source-profile", "small.yaml", "--json")
    report = cli("debug-views", episode, *small).json
    assert len(report["views"]) == 14 and list(report["unavailable"]) == ["texcoord1", "nonVisualMaterialId"]
    for view in ("targetMotion", "targetMotionArrows"):
        assert 0 < max(report["views"][view]["changed_pixels"]) < 160 * 160 / 2

    result = cli("render", episode, "out", "--observations", 0, "--cameras", "image_left", "image_right", *small)
    assert "rendering on card 2" in result.err
    for camera in result.json["cameras"]:
        block = np.asarray(Image.open(f"out/{camera}/rgb/rgb_0000.png"))[144:, 80:96]
        assert (block == block[0, 0]).all()
    monkeypatch.setenv("FAULT", "no vulkan")
    assert "ovrtx cannot start (Failed to create" in cli("debug-views", episode, *small).err


def test_ovrtxs_views_are_clamped_and_not_tone_mapped(monkeypatch):
    from sim_assets_tests.simulation.stand_ins import ovrtx, ovstage

    monkeypatch.setitem(sys.modules, "ovrtx", ovrtx)
    monkeypatch.setitem(sys.modules, "ovstage", ovstage)
    from sim_assets.simulation.backends.ovrtx.worker import display_colours

    assert display_colours(np.float16([[np.nan, 0.25, 7, 1], [-1, 0.5, np.inf, 1]])).tolist() == [
        [0, 64, 255],
        [0, 128, 255],
    ]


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
        pytest.param("early", ("failed", "skipped"), "no complete preview.json", marks=pytest.mark.slow),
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


def test_maniguard_renders_some_of_its_cameras_on_the_chosen_card(configure, cli):
    record_for_maniguard(1)
    configure("maniguard", accept_nvidia_licence=True, gpu=2)
    command = ("render", "in", "out", "--observations", 1, "--cameras")
    Path("more.yaml").write_text("render_deliveries: 8")
    for profile in ((), ("--source-profile", "more.yaml")):
        result = cli(*command, "wrist_image", *profile)
        assert result.code == 0 and "rendering on card 2, with physics on 2" in result.err, result.err
        assert [path.parts[1] for path in Path("out").glob("*/rgb/*")] == ["wrist_image"]
    assert "has no camera `nose`" in cli(*command, "nose").err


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
    assert "Set `simulators.robolab.python`" in cli(*ROBOLAB_REPLAY).err
    folder = configure("robolab", release="5.0")
    monkeypatch.setenv("FAULT", "drifts")
    report = cli(*ROBOLAB_REPLAY, "--validate-states", "--json").json
    assert (report["recorded_success"], report["replayed_success"]) == (True, False)
    assert report["drift"]["first_step_over"] == 3
    assert Path(report["output"], report["recording"]).is_file() and not list((folder / "RoboLab/output").iterdir())
    monkeypatch.setenv("FAULT", "error")
    assert "out of memory" in cli(*ROBOLAB_REPLAY).err.splitlines()[-1]


@pytest.mark.parametrize(("steps", "kept"), [(6, 0), (495, 495)])
def test_a_robolab_replay_that_never_ends_fails_and_keeps_its_video(configure, cli, monkeypatch, steps, kept):
    write_demos("run/Bowl/run_0.hdf5", {2: (steps, True)})
    with h5py.File("run/Bowl/run_0.hdf5", "r+") as file:
        file["data"].attrs["recorded_at"] = "2026-01-01T00:00:00+00:00"
    configure("robolab")
    monkeypatch.setenv("FAULT", "endless")
    result = cli(*ROBOLAB_REPLAY, "--validate-states", "--json")
    report = result.json
    assert (result.code, report["passed"], report["replayed_success"], report["steps"]) == (1, False, False, kept)
    assert "never ended" in report["warnings"][0] and Path(report["output"], report["video"]).is_file()
    assert report["drift"]["diverged"] == (kept < steps)


def test_robolabs_video_is_found_among_several_environments(configure, cli):
    write_robolab("run", {2: (6, True)})
    configure("robolab")
    report = cli(*ROBOLAB_REPLAY, "--num_envs", 2, "--json").json
    assert report["passed"] and Path(report["output"], report["video"]).is_file()


def test_robolab_runs_on_the_chosen_card_and_writes_beside_its_package(configure, cli):
    write_robolab("run", {2: (6, True)})
    shutil.copytree(configure("robolab") / "RoboLab/examples", "second/examples")
    configure("robolab", gpu=2, checkout="../second")
    result = cli(*ROBOLAB_REPLAY)
    assert result.code == 0 and "rendering on card 2, with physics on 2" in result.err, result.err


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
