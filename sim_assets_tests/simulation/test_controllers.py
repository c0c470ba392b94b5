import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
from PIL import Image

from sim_assets.api import SimAssetsError, collect, find_episodes, read_episode, render, replay, validate
from sim_assets.episodes.acceptance import rejection
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.media import jpeg
from sim_assets_tests.simulation.conftest import SCENE

RELEASED_SCENE_DIGEST = "d22e9904556858499963f8ab58394df2"
POLICY = """
    policy = "my policy"
    max_steps = 7

    def plan(self):
        while True:
            yield Chunk(np.full((5, 2), self.pictures["front"].mean()), steps=3)

    def transform(self, raw):
        return raw[:1] / 100

    def bounds(self):
        return [-np.inf], [0.02]
"""
TROUBLE = """
    def subtasks(self):
        import os, signal, subprocess, time
        open("pids", "a").write(f"{os.getpid()}\\n")
        if self.draw == 1 and not os.path.exists("mended"):
            open("pids", "a").write(f"{subprocess.Popen(['sleep', '600']).pid}\\n")
            %s
        return {}
"""


def column(episode, name):
    with h5py.File(episode.path / "trajectory.hdf5") as file:
        return file[name][()]


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def ends_soon(pid):
    deadline = time.monotonic() + 30
    while is_alive(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not is_alive(pid)


def test_the_manuals_example_records_and_replays(push, cli, tmp_path):
    (tmp_path / "who.json").write_bytes(b'\xef\xbb\xbf{"run": "nightly"}\r\n')
    (episode,) = push(provenance="who.json")
    assert (episode.status, episode.success, episode.steps) == ("complete", True, 25)
    document = Recording(episode.path).document
    assert document["provenance"] == {"run": "nightly"} and document["scene"]["prompt"] == "Push the box to the right."
    assert document["profile_overrides"]["camera_keys"]["replacement"] == ["front"]
    assert len(document["profile_overrides"]["camera_keys"]["original"]) == 5
    assert column(episode, "commands/issued").tolist() == [True] * 20 + [False] * 5
    assert validate(episode.path).findings == []

    report = replay(episode.path, "again", controller="push.py", validate_states=True)
    assert (report["replayed_success"], report["drift"]["max_drift"], report["warnings"]) == (True, 0, [])
    (tmp_path / "push.py").write_text("open('imported', 'w')")
    without = cli("replay", episode.path, "--validate-states")
    assert without.code == 0 and "Replayed: unknown" in without.out and "Without its controller" in without.err
    assert not (tmp_path / "imported").exists()


def test_a_policy_is_recorded_with_its_chunks_and_kept_out_of_training(push):
    (episode,) = push(POLICY)
    assert (episode.status, episode.success, episode.reason, episode.steps) == ("complete", False, "timeout", 7)
    raw, transformed, applied = (column(episode, f"commands/{name}") for name in ("raw", "transformed", "applied"))
    recording = Recording(episode.path)
    assert raw[3, 0] == pytest.approx(recording.decode(next(recording.jpegs("front", [3])), "").mean(), abs=0.5)
    assert raw.shape == (7, 2) and np.allclose(transformed, raw[:, :1] / 100) and np.allclose(applied, 0.02)
    assert column(episode, "commands/proposal_offset").tolist() == [0, 1, 2, 0, 1, 2, 0]
    proposal = [event for event in recording.events() if event["type"] == "proposal"][1]
    assert (len(proposal["actions"]), proposal["planned_steps"], proposal["action_low"]) == (5, 3, ["-inf"])
    assert rejection(read_episode(find_episodes(push("    policy = 'mine'", output="won")[0].path)[0])).startswith(
        "Not a script"
    )


def test_the_monitor_stops_an_unsafe_attempt_and_masks_a_failed_reading(push):
    (unsafe,) = push("    def plan(self):\n        yield Chunk([[0], [0], [1], [1], [1]])")
    assert (unsafe.status, unsafe.success, unsafe.reason) == ("complete", False, "unsafe")
    assert column(unsafe, "safety/monitor_rejected").tolist() == [False, False, False, True]
    assert column(unsafe, "safety/ap_values")[:, 0].tolist() == [False, False, False, True]

    more = "    def hazards(self):\n        return {'a': False, 'b': np.nan if 0.11 < self.data.time < 0.12 else False}"
    (blind,) = push(more, output="blind")
    assert blind.status == "failed" and "safety monitor" in blind.reason
    assert np.argwhere(~column(blind, "safety/ap_valid")).tolist() == [[3, 1]]


def test_a_change_to_the_model_is_a_boundary_that_renders_and_replays(push, tmp_path):
    more = """
    def plan(self):
        yield Chunk([[0]] * 2)
        self.model.geom_rgba[2] = 0, 1, 0, 1
        self.model.opt.gravity[0] = 15
        yield Chunk([[0]] * 6, "tilt")
"""
    (episode,) = push(more)
    assert column(episode, "commands/source_boundary_id").tolist() == [-1, -1, 0, -1, -1, -1, -1, -1]
    render(episode.path, "frames", observations=[2, 3])
    for at, recorded in zip((2, 3), Recording(episode.path).jpegs("front", [2, 3]), strict=True):
        assert jpeg.encode(np.asarray(Image.open(f"frames/front/rgb/rgb_000{at}.png")), 95) == recorded
    assert np.ptp(column(episode, "objects/pose_world")[:, 0, 0]) > 0.05
    assert replay(episode.path, "again", validate_states=True)["drift"]["max_drift"] == 0


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("os.kill(os.getpid(), signal.SIGSEGV)", "crashed (Segmentation fault)"),
        ("print('Bye'); os._exit(0)", "exited with status 0 and no result. Its last output: Bye"),
        ("time.sleep(600)", "silent for 8 s"),
        ("1 / 0", "push.py, line 29: ZeroDivisionError"),
    ],
)
def test_trouble_in_the_worker_costs_one_attempt_and_leaves_no_process(push, tmp_path, trouble, cause):
    options = {"more": TROUBLE % trouble, "attempts": 3, "simulator": {"timeout_s": 8}}
    results = push(**options)
    assert [each.status for each in results] == ["complete", "failed", "complete"] and cause in results[1].reason
    pids = set((tmp_path / "pids").read_text().split())
    assert len(pids) == (2 if "/" in trouble else 3) and all(map(ends_soon, pids))
    (tmp_path / "mended").touch()
    assert [(each.status, each.resumed) for each in push(**options)] == [("complete", each != 1) for each in range(3)]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("    def plan(self):\n        return [Hold(1)]", "not an iterator"),
        ("    def plan(self):\n        yield 3", "must yield a Chunk or a Hold"),
        ("    def subtasks(self):\n        return ['pushed']", "no attribute 'items'"),
        ("    def state(self, positions):\n        return 'left'", "could not convert"),
    ],
)
def test_a_value_that_a_controller_should_not_give_is_its_own_fault(push, more, cause):
    (episode,) = push(more)
    assert episode.status == "failed" and cause in episode.reason and "Correct the controller" in episode.reason


@pytest.mark.parametrize(
    ("declared", "encoding"),
    [(None, "utf-8-sig"), ("ISO-8859-1", "latin-1"), ("UTF-16", "utf-16"), (None, "utf-16")],
)
def test_a_scene_is_the_same_scene_in_any_encoding_that_xml_allows(push, tmp_path, profile, declared, encoding):
    scene = SCENE.replace('"paddle"', '"pâle"')
    (first,) = push(scene=scene)
    assert Recording(first.path).document["configuration"]["scene_digest"] == RELEASED_SCENE_DIGEST
    declaration = f'<?xml version="1.0" encoding="{declared}"?>\n' if declared else ""
    (tmp_path / "push.xml").write_bytes((declaration + scene).replace("\n", "\r\n").encode(encoding))
    (again,) = collect("out", scene="push.xml", controller="push.py", cameras=["front"], profile=profile, attempts=1)
    assert again.resumed


@pytest.mark.parametrize("start", [b"<!-- p\xe2le -->", b'<?xml version="1.0" encoding="no-such"?>'])
def test_a_scene_in_an_undeclared_or_unknown_encoding_is_refused(tmp_path, cli, start):
    (tmp_path / "push.xml").write_bytes(start + SCENE.encode())
    result = cli("render", "push.xml", "out")
    assert result.code == 2 and "push.xml: is not valid XML" in result.err


def test_a_worker_dies_with_its_parent(push, tmp_path, profile):
    push(TROUBLE % "open('waiting', 'w'); time.sleep(600)")
    command = ["collect", "out", "--scene", "push.xml", "--controller", "push.py", "--cameras", "front"]
    with subprocess.Popen([sys.executable, "-m", "sim_assets", *command, "--source-profile", profile]) as parent:
        while not (tmp_path / "waiting").exists():
            assert parent.poll() is None
            time.sleep(0.05)
        parent.kill()
    assert all(map(ends_soon, (tmp_path / "pids").read_text().split()))


def test_physics_that_diverges_is_a_failed_recording(push):
    (episode,) = push("    def reset(self):\n        self.model.opt.gravity[2] = -1e14")
    assert episode.status == "failed" and "diverged" in episode.reason and not os.path.exists("MUJOCO_LOG.TXT")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"more": "    action_hz = 30"}, "does not divide a command at 30 Hz"),
        ({"more": "import no_such_module"}, r"push.py, line \d+: ModuleNotFoundError"),
        ({"more": "    joints = ['elbow']"}, "push.py: KeyError.*elbow"),
        ({"more": "    action_hz = 0"}, "push.py: ZeroDivisionError"),
        ({"more": "    params = {'goal_x': {1}}"}, "push.py: TypeError: `params` must be made of JSON values"),
        ({"more": "    prompt = b'Push.'"}, "push.py: TypeError: `prompt` must be made of JSON values"),
        ({"more": "class Other(Push): pass"}, "Push, Other. Name one"),
        ({"scene": SCENE.replace("plane", "plain")}, "push.xml: MuJoCo cannot load it"),
        ({"cameras": ["top"]}, "no camera `top`.*choose among: front"),
        ({"resolution": [32, 32]}, r"conflicts with \[64, 64\]"),
        ({"profile": "high_fidelity"}, "needs an RTX renderer"),
        ({"provenance": "push.py"}, "push.py: not valid JSON"),
        ({"simulator": {"python": "./none"}}, "cannot be run"),
    ],
)
def test_refusals_record_nothing(push, options, cause):
    with pytest.raises(SimAssetsError, match=cause):
        push(**options)
    assert not list(Path().rglob("episode.json"))


def test_another_controller_is_not_mixed_in(push):
    push()
    with pytest.raises(SimAssetsError, match="another controller"):
        push("    max_steps = 9", attempts=2)


def test_a_missing_or_changed_asset_is_named_and_a_moved_one_is_found(push, tmp_path, cli):
    (tmp_path / "art/paint").mkdir(parents=True)
    Image.new("RGB", (4, 4), "magenta").save(texture := tmp_path / "art/paint/rug.png")
    (tmp_path / "art/assets.xml").write_text(
        '<mujoco><compiler texturedir="art"/><asset><texture type="2d" file="paint/rug.png"/>'
        '<material name="rug" texture="rug"/></asset></mujoco>'
    )
    scene = SCENE.replace("<worldbody>", '<include file="art/assets.xml"/><worldbody>')
    (episode,) = push(scene=scene.replace('type="plane"', 'type="plane" material="rug"'))
    shutil.move(tmp_path / "art", tmp_path / "moved")
    command = ("render", episode.path, "frames", "--observations", 0)
    assert f"{texture} is missing" in cli(*command).err
    assert cli(*command, "--asset-dir", "moved").code == 0
    red, green, _ = Image.open("frames/front/rgb/rgb_0000.png").getpixel((32, 60))
    assert red > green + 80
    Image.new("RGB", (4, 4), "cyan").save("moved/paint/rug.png")
    assert "rug.png has changed since it was recorded" in cli(*command, "--asset-dir", "moved").err


def test_a_scene_is_previewed_frozen_or_left_to_show_that_it_is_stable(tmp_path, cli, profile):
    (tmp_path / "still.xml").write_text(SCENE)
    (tmp_path / "falling.xml").write_text(SCENE.replace('pos="0.1 0 0.03"', 'pos="0.1 0 0.2"'))
    assert "is stable" in cli("render", "still.xml", "out", "--mode", "idle_step", "--frames", 3).out
    options = ("--source-profile", profile, "--cameras", "front", "--frames", 6)
    for mode, code in (("frozen", 0), ("idle_step", 1)):
        result = cli("render", "falling.xml", "out", "--mode", mode, *options)
        first, last = (Path(f"out/front/rgb/rgb_000{at}.png").read_bytes() for at in (0, 5))
        assert (result.code, first != last) == (code, bool(code))
    assert "rigid_object/box/root_pose" in result.out
    assert json.loads(Path("out/render_report.json").read_text())["stable"] is False
