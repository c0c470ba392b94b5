"""A policy sees what its dataset holds. The real LeRobot's part is in slow/test_evaluation.py."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from sim_assets.api import SimAssetsError, collect, evaluate, trace
from sim_assets.evaluation import matching
from sim_assets.evaluation.checkpoints import Checkpoint
from sim_assets.evaluation.training import read_training
from sim_assets_tests.evaluation.recipes import SHUFFLED, SMALL, build_home, play_back
from sim_assets_tests.evaluation.test_evaluate import frames_of
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE, TINY
from sim_assets_tests.stages import balls
from sim_assets_tests.stages.balls import JUMP, collect_balls, cook
from sim_assets_tests.stages.conftest import Platform
from sim_assets_tests.stages.test_recipes import ASSETS
from sim_assets_tests.stages.test_rendered_recipes import ABOVE, RIDING

ROLL_TO_THE_END = (
    balls.CONTROLLER.replace("return True", "return self.data.qpos[0] > 0.4")
    + "\n    def reset(self):\n        self.model.cam_pos += 0.2  # which must not reach a camera of the recipe's\n"
)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    privileged = SMALL | {"state": {"from": "objects/pose_world"}}
    return build_home(tmp_path_factory.mktemp("trained_on"), small=SMALL, privileged=privileged)


def column(dataset, name):
    return np.array(pq.read_table(next(dataset.glob("data/*/*.parquet")))[name].to_pylist())


def test_a_recipes_actions_solve_its_scene_and_the_policy_sees_its_rows(home):
    dataset = home.dataset("small")
    assert json.loads((dataset / "meta/info.json").read_text())["features"]["action"]["names"] == SHUFFLED
    states = column(dataset, "observation.state")
    assert states[0, SHUFFLED.index("gripper")] == pytest.approx(0.04)
    result, seen = play_back(column(dataset, "action"), home.home.root / "datasets/small", seed=0)
    assert (result["successes"], result["subtasks"]) == (1, {"lifted": 1, "placed": 1})
    assert (result["dataset"]["version"], result["dataset"]["path"]) == ("v0001", str(dataset))
    assert result["conditions"]["action_hz"] == 10
    assert "seed 0 too" in result["warnings"][0]
    assert seen[0]["prompt"] == "Put the red cube on the tray."
    given = np.array([observation["state"] for observation in seen])
    assert np.array_equal(given[0], states[0].astype(np.float32))
    assert np.abs(given - states[: len(given)]).mean() < np.abs(np.diff(states, axis=0)).mean() / 5
    for name in ("top", "image_left"):
        frames = frames_of(next(dataset.glob(f"videos/observation.images.{name}/*/*.mp4")))
        for row in (0, 15):
            assert np.abs(seen[row]["images"][name] - frames[row]).mean() < 6, (name, row)
    assert np.abs(seen[0]["images"]["top"] - frames[0]).mean() > 15


@pytest.mark.slow
def test_the_path_tracer_shows_a_policy_the_moments_that_the_rasteriser_does(home):
    dataset = home.dataset("small")
    actions = column(dataset, "action")[:9]
    _, rasterised = play_back(actions, dataset, seed=0)
    result, traced = play_back(actions, dataset, seed=0, backend="mitsuba")
    assert (result["runtime"]["simulator"], result["conditions"]["profile"]["resolution"]) == ("mitsuba", [64, 64])
    assert np.array_equal([seen["state"] for seen in traced], [seen["state"] for seen in rasterised])
    for camera in ("top", "image_left"):
        ours, theirs = (np.array([seen["images"][camera] for seen in side], float) for side in (traced, rasterised))
        assert 1 < np.abs(ours - theirs).mean() < 40
        # What moves from step to step can be compared, whatever the shading.
        our_changes, their_changes = (np.diff(pictures, axis=0).reshape(8, -1) for pictures in (ours, theirs))
        likeness = np.corrcoef(our_changes, their_changes)[:8, 8:]
        assert likeness.argmax(axis=1).tolist() == list(range(8)), camera


def test_a_cube_that_is_never_released_is_no_success(home):
    actions = column(home.dataset("small"), "action")
    gripper = SHUFFLED.index("gripper")
    actions[:, gripper] = np.minimum.accumulate(actions[:, gripper])
    result, _ = play_back(actions, home.dataset("small"), seed=0)
    assert (result["successes"], result["subtasks"]) == (0, {"lifted": 1, "placed": 1})


def test_applied_commands_skip_the_transform_and_another_robot_is_refused(tmp_path):
    platform = Platform(tmp_path)
    doubling = CONTROLLER.replace("[0.32]", "[0.16]") + "\n    def transform(self, raw):\n        return 2 * raw\n"
    for name, text in {"push.xml": SCENE, "push.py": doubling, "tiny.yaml": TINY}.items():
        Path(name).write_text(text)
    push = {"scene": "push.xml", "controller": "push.py"}
    collect(platform.source, attempts=1, profile="tiny.yaml", **push)
    platform.configure(recipes={"raw": {"families": ["push"], "action": {"from": "commands/raw"}}})
    platform.update(ASSETS)
    states = column(platform.dataset("push"), "observation.state")
    for dataset in map(platform.dataset, ("push", "raw")):
        result, seen = play_back(column(dataset, "action")[:6], dataset, seed=0, **push)
        assert len(result["warnings"]) == 1  # of the seed
        assert np.array_equal([observation["state"][0] for observation in seen], np.float32(states[:6]))

    Path("push.py").write_text(doubling + "\n    def state(self, positions):\n        return -positions\n")
    result, _ = play_back(states[:1], dataset, **push)
    assert ["push.py has changed since" in warning for warning in result["warnings"]] == [True]

    Path("push.xml").write_text(SCENE.replace('name="slide"', 'name="rail"').replace('joint="slide"', 'joint="rail"'))
    with pytest.raises(SimAssetsError, match=r"recorded with the joints \['slide'\].*\['rail'\]"):
        play_back(states, dataset, **push)
    Path("push.xml").write_text(SCENE.replace('name="front"', 'name="side"'))
    with pytest.raises(SimAssetsError, match=r"has the camera `front`, but the scene has only: side\. With --scene"):
        play_back(states, dataset, **push)
    with pytest.raises(SimAssetsError, match="has the camera `front`, but the scene has only: image_"):
        play_back(states, dataset, family="cube_stack")


def test_a_version_finds_its_recordings_after_they_have_moved(tmp_path):
    platform = Platform(tmp_path)
    for name, text in {"push.xml": SCENE, "push.py": CONTROLLER, "tiny.yaml": TINY}.items():
        Path(name).write_text(text)
    push = {"scene": "push.xml", "controller": "push.py"}
    collect(platform.source, attempts=2, profile="tiny.yaml", **push)
    platform.update(ASSETS)
    first = platform.dataset("push")
    actions = column(first, "action")[:1]

    moved = platform.source.rename(tmp_path / "moved")
    with pytest.raises(SimAssetsError, match=r"attempt_000000_g0 is missing.*build the dataset again"):
        play_back(actions, first, **push)
    platform.configure(sources=[{"path": str(moved)}])
    platform.update(ASSETS)
    shutil.rmtree(moved / "push/task_0000/attempt_000000_g0")  # the other can stand for it
    result, _ = play_back(actions, first, seed=0, **push)
    assert platform.dataset("push") != first and result["dataset"]["path"] == str(first)
    assert ["seed 0 too" in warning for warning in result["warnings"]] == [True]


def test_a_rollout_has_the_cameras_that_the_recipe_placed(tmp_path):
    platform = Platform(tmp_path)
    collect_balls(tmp_path, attempts=1, controller=ROLL_TO_THE_END)
    render = {"cameras": [ABOVE, RIDING], "resolution": [72, 96]}
    (episode,) = cook(platform, render=render, cameras={"above": "top", "riding": "hand"})
    dataset = platform.dataset("train")
    assert [camera["position"] for camera in trace(dataset, 0)["options"]["render"]["new_cameras"]] == [
        ABOVE["position"],
        RIDING["position"],
    ]
    actions = column(dataset, "action").reshape(-1, 1)[:JUMP]
    task = {"scene": tmp_path / "balls.xml", "controller": str(tmp_path / "roll.py"), "seed": 0}

    def differences(**options):
        """By camera, the most in any row."""
        _, seen = play_back(actions, dataset, **task, **options)
        assert len(seen) == JUMP
        given = {name: np.array([observation["images"][name] for observation in seen], int) for name in ("top", "hand")}
        return [np.abs(given[name] - episode["frames"][name][:JUMP]).mean(axis=(1, 2, 3)).max() for name in given]

    assert max(differences()) < 2.5
    Path("moved.yaml").write_text("{vary: cameras, cameras: {position_m: 0.3, carried_position_m: 0.3}}")
    assert min(differences(ranges="moved.yaml")) > 5
    with pytest.raises(SimAssetsError, match=r"placed the camera `above`.*--keep-episodes"):
        play_back(actions, dataset, keep_episodes=True, **task)
    task["scene"].write_text(balls.SCENE.replace("on_marker", "above"))
    with pytest.raises(SimAssetsError, match=r"placed the camera `above`.*Rename"):
        play_back(actions, dataset, **task)


def test_a_class_that_names_its_dataset_runs_at_its_rate_and_sizes(home, cli):
    dataset = home.dataset("small")
    Path("run").mkdir()
    Path("run/policy.py").write_text(
        "class Still:\n"
        f"    trained_on = {os.path.relpath(dataset, 'run')!r}\n"
        "    def act(self, observation):\n"
        "        assert observation['images']['top'].shape == (32, 48, 3)\n"
        "        return observation['state']\n"
    )
    short = {"policy": "run/policy.py", "episodes": 1, "max_steps": 1}
    ran = cli("evaluate", "out", "--policy", "run/policy.py", "--episodes", 2, "--max-steps", 1, "--tasks", 2)
    assert ran.code == 0 and "small v0001" in ran.out and "cube_transport at 10 Hz" in ran.out
    assert "has 1 task of cube_transport, and the rollouts cover 1 of those and 1 other" in ran.err
    overruled = evaluate("out", dataset=home.dataset("cube_transport"), **short)
    assert overruled["conditions"]["action_hz"] == 30
    assert [f"trained on {dataset}" in warning for warning in overruled["warnings"]] == [True]
    with pytest.raises(SimAssetsError, match="Leave out --cameras"):
        evaluate("out", cameras=["image_left"], **short)
    Path("deeper").mkdir()
    Path("run").rename("deeper/run")
    with pytest.raises(SimAssetsError, match=r"v0001, which is missing\. With --dataset"):
        evaluate("out", policy="deeper/run/policy.py")


def test_a_state_that_no_rollout_gives_is_refused(home):
    Path("policy.py").touch()
    with pytest.raises(SimAssetsError, match="its state comes from objects/pose_world"):
        evaluate("out", policy="policy.py", dataset=home.dataset("privileged"))


def checkpoint_of(dataset):
    Path("config.json").touch()
    inputs = {"observation.state": [8], "observation.images.top": [3, 32, 48]}
    return Checkpoint(Path.cwd(), "act", inputs, {"action": [8]}, {}, dataset)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"inputs": {"observation.images.top": [3, 48, 32]}}, r"shape \[3, 48, 32\]"),
        ({"inputs": {"observation.images.top_depth": [1, 32, 48]}}, "takes `observation.images.top_depth`"),
        ({"outputs": {"action": [7]}}, r"gives .*\[7\]"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(home, change, cause):
    training = read_training(home.dataset("small"), None)
    checkpoint = checkpoint_of(training.root)
    assert [view.camera for view in matching.fitted_to(checkpoint, training).interface.views] == ["image_left"]
    with pytest.raises(SimAssetsError, match=cause):
        matching.fitted_to(replace(checkpoint, **change), training)


def test_the_version_is_found_after_the_link_has_moved_on(home):
    def build(recipe):
        home.configure(recipes=json.loads(home.home.settings_path.read_text())["recipes"] | {"moving": recipe})
        home.update(ASSETS)
        return {"action": column(home.dataset("moving"), "action").mean(axis=0)}

    def version(means):
        return matching.choose_version(checkpoint, matching.versions_named_by(checkpoint), means, None, []).root.name

    first = build(SMALL)
    second = build(SMALL | {"fps": 15})
    checkpoint = checkpoint_of(home.home.root / "datasets/moving")
    assert (version(first), version(second)) == ("v0001", "v0002")
    with pytest.raises(SimAssetsError, match="those of no version"):
        version({"action": np.zeros(8)})
    build(SMALL | {"cameras": {"wrist_image": "top"}})
    os.utime("config.json")
    with pytest.raises(SimAssetsError, match=r"v0001, v0003.*differ in what a policy sees"):
        version(first)
