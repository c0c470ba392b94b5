"""Collecting with a robot, a scene and a controller that are not ours."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sim_assets.api import SimAssetsError, collect, render, replay, validate
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE
from sim_assets_tests.simulation.test_controllers import POLICY, column
from sim_assets_tests.stages.conftest import Platform

TWO_ARMS = """<mujoco><worldbody>
  <light pos="0 0 2"/><camera name="front" pos="0 -2 0.5" xyaxes="1 0 0 0 0 1"/><camera name="top" pos="0 0 2"/>
  <body name="left" pos="-0.5 0 0"><geom size="0.05"/>
    <body pos="0 0 0.2"><joint name="left_slide" type="slide" axis="1 0 0"/><geom size="0.04"/></body></body>
  <body name="right" pos="0.5 0 0" euler="0 0 90"><geom size="0.05"/>
    <body pos="0 0 0.3"><joint name="right_slide" type="slide" axis="1 0 0"/><geom size="0.04"/>
      <site name="tool"/></body></body>
  <body name="box" pos="0.4 0.5 0"><geom size="0.03"/></body>
</worldbody><actuator>
  <position name="left_drive" joint="left_slide" kp="300" kv="20"/><position joint="right_slide" kp="300" kv="20"/>
</actuator></mujoco>"""
REACH = """
    tool_site = "tool"

    def plan(self):
        yield Chunk(np.linspace([0, 0], [0.1, 0.2], 10))
"""
STICKER = '<geom size="0.01" pos="%s" group="1" contype="0" conaffinity="0"/>'
# As robosuite's `robots/panda/robot.xml` has a link: a hull in group 0, and a visual in group 1 that touches nothing.
WITH_HULL = SCENE.replace(
    '<geom type="box" size="0.01 0.08 0.03" rgba="0.9 0.5 0.1 1"/>',
    '<geom type="box" size="0.032 0.082 0.032" rgba="0 1 0 1"/>'
    '<geom type="box" size="0.03 0.08 0.03" rgba="1 0 0 1" group="1" contype="0" conaffinity="0"/>',
).replace("<freejoint/>", "<freejoint/>" + STICKER % "0.03 0.03 0.03" + STICKER % "-0.03 -0.03 -0.03")
WAITING = "    def plan(self):\n        yield Hold(8)\n        yield Chunk(%s)\n"
WITH_HELPERS = """
    def plan(self):
        from paths import straight
        yield Chunk(straight.rows())
"""


def write_helpers(folder, steps):
    (folder / "paths").mkdir(exist_ok=True)
    (folder / "paths/straight.py").write_text("from .sizes import STEPS\ndef rows():\n    return [[0.1]] * STEPS\n")
    (folder / "paths/sizes.py").write_text(f"STEPS = {steps}\n")


def test_two_arms_need_no_options_and_reach_the_dataset_under_their_own_names(cli):
    Path("arms.xml").write_text(TWO_ARMS)
    Path("arms.py").write_text(CONTROLLER + REACH)
    own = ("--scene", "arms.xml", "--controller", "arms.py")
    assert cli("collect", "out", *own, "--resolution", 32, 48, "--attempts", 1).code == 0
    (episode,) = collect("out", scene="arms.xml", controller="arms.py", resolution=[32, 48], attempts=1)
    document = Recording(episode.path).document
    assert (document["camera_keys"], document["resolution"]) == (["front", "top"], [32, 48])
    assert (document["robot_bodies"], document["object_names"]) == (["left", "right"], ["box"])
    slid = column(episode, "robot/q")[:, 1]
    assert slid[-1] > 0.15
    assert np.allclose(column(episode, "robot/eef_pose_robot"), [[x, 0, 0.3, 0, 0, 0, 1] for x in slid], atol=1e-6)

    assert cli("export", "out", "exports", "--accepted-datagen").code == 0
    assert cli("to-lerobot", "--dataset", "exports", "--family", "arms", "--out-root", "dataset").code == 0
    info = json.loads(next(Path().glob("dataset*/**/meta/info.json")).read_text())
    assert info["robot_type"] == "left"
    assert "['left_slide', 'right_slide']" in str(info["features"]["observation.state"]["names"])
    assert "['left_drive', 'right_slide']" in str(info["features"]["action"]["names"])


def test_a_hull_gives_way_to_its_visual_but_an_object_with_stickers_stays(push, profile):
    (episode,) = push(scene=WITH_HULL)
    recording = Recording(episode.path)
    render(episode.path, "again", observations=[0])
    render("push.xml", "scene", profile=profile, cameras=["front"], frames=1)
    renders = [np.asarray(Image.open(f"{folder}/front/rgb/rgb_0000.png")) for folder in ("again", "scene")]
    for picture in (recording.decode(next(recording.jpegs("front", [0])), ""), *renders):
        stands_out = np.sort(picture, axis=2)[..., 2].astype(int) - np.sort(picture, axis=2)[..., 1] > 60
        red, green, blue = np.bincount(picture.argmax(axis=2)[stands_out], minlength=3)
        assert red > 20 and blue > 10 and green == 0
    assert episode.success  # the hull still pushes


def test_a_plan_may_begin_with_a_hold(push):
    dropped = SCENE.replace('pos="0.1 0 0.03"', 'pos="0.1 0 0.2"')
    (episode,) = push(WAITING % "[[0.01]] * 2", scene=dropped)
    assert (episode.status, validate(episode.path).findings) == ("complete", [])
    assert column(episode, "commands/issued").tolist() == [False] * 8 + [True] * 2
    assert column(episode, "commands/applied")[:8].tolist() == [[0]] * 8

    (episode,) = push(POLICY + WAITING % "[[1, 1]] * 2", scene=dropped, output="transformed")
    assert (episode.status, episode.steps, validate(episode.path).findings) == ("complete", 2, [])
    assert column(episode, "commands/source_boundary_id").tolist() == [0, -1]
    assert column(episode, "objects/pose_world")[:2, 0, 2] == pytest.approx([0.2, 0.03], abs=0.005)
    assert replay(episode.path, "again", controller="push.py", validate_states=True)["drift"]["max_drift"] == 0


def test_a_comment_changes_nothing_but_a_helper_does(push, tmp_path):
    write_helpers(tmp_path, 3)
    (first,) = push(WITH_HELPERS)
    assert first.steps == 3
    commented = WITH_HELPERS.replace("        from", '        """Goes straight."""\n\n        # Why not?\n        from')
    write_helpers(tmp_path, "(3)  # enough")
    assert [result.resumed for result in push(commented, attempts=2)] == [True, False]
    write_helpers(tmp_path, 4)
    with pytest.raises(SimAssetsError, match=r"another version of it \(.*paths/sizes.py differs\)"):
        push(commented)
    assert "sizes.py has changed" in replay(first.path, "again", controller="push.py")["warnings"][0]


def test_the_assets_notice_a_helper_and_let_a_comment_pass(tmp_path, profile):
    platform = Platform(tmp_path)
    root = platform.home.root
    (root / "push.xml").write_text(SCENE)
    (root / "push.py").write_text(CONTROLLER + WITH_HELPERS)
    write_helpers(root, 3)
    own = {"family": "push", "scene": "push.xml", "controller": "push.py", "attempts": 1, "profile": profile}
    platform.configure(sources=[], collect=[own])
    assets = ["collected_episodes", "source_episodes", "action_replays"]
    assert platform.update(assets) == dict.fromkeys(assets, 1)
    write_helpers(root, 4)
    assert platform.update(assets) == {"collected_episodes": 1, "action_replays": 1}
    assert "all_recorded" in platform.failed_checks()
    write_helpers(root, 3)
    (root / "push.py").write_text("# Pushes.\n" + CONTROLLER + WITH_HELPERS)
    platform.update(assets[:1])
    assert "all_recorded" not in platform.failed_checks()


def test_a_package_that_the_interpreter_lacks_is_not_the_controllers_fault(push):
    with pytest.raises(SimAssetsError, match=r"No module named 'torch_like'.*with --python") as refusal:
        push("import torch_like")
    assert "Correct the controller" not in str(refusal.value)
