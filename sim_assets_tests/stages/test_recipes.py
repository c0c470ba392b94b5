"""What a recipe puts into its dataset, and what a change of one redoes."""

import json
import shutil

import numpy as np
import pytest

from sim_assets.api import SimAssetsError, trace
from sim_assets.episodes.formats.source.manifest import MANIFEST
from sim_assets.episodes.rule_keys import WHERE_KEYS
from sim_assets.home.context import Context
from sim_assets.stages.graph.assets import tasks
from sim_assets_tests import readback
from sim_assets_tests.factories import (
    action_at,
    edit_json,
    overwrite,
    picture,
    record_attempt,
    state_at,
    tree,
    write_demos,
)
from sim_assets_tests.stages.recipes import episodes, record_motion, shown

ASSETS = ("source_episodes", "accepted_exports", "lerobot_datasets")
TWO = ["left", "wrist"]


def cook(platform, settings=None, **recipe):
    platform.configure(recipes={"train": {"families": ["jar*"]} | recipe}, **settings or {})
    return platform.update(ASSETS)


def marks(platform, name="train"):
    return [shown(episode, next(iter(episode["frames"])))[0][0] for episode in episodes(platform.dataset(name))]


def reasons(platform):
    return [episode["recipes"].get("train", {}).get("reason") for episode in platform.status()["episodes"]]


def test_cameras_sizes_names_and_signals(platform):
    record_attempt(platform.source, 1, cameras=[*TWO, "spare"])
    record_attempt(platform.source, 2, family="jar_lids", cameras=TWO, size=(96, 128))
    record_attempt(platform.source, 3, family="cups", cameras=TWO)
    sources = tree(platform.source)
    cook(
        platform,
        cameras={"wrist": "hand", "left": "top"},
        resize=[48, 80],
        robot_type="franka",
        state={"from": ["robot/q", "commands/issued"]},
        action={"from": "commands/raw", "names": list("abcdefg")},
        extra={"observation.applied": "commands/applied"},
        tracing=False,
    )
    info = readback.info(platform.dataset("train"))
    features = info["features"]
    assert info["robot_type"] == "franka" and "sim_time_s" not in features
    assert features["observation.images.top"]["shape"] == [48, 80, 3] and "observation.images.spare" not in features
    assert features["observation.state"]["names"] == [*(f"panda_joint{joint}" for joint in range(1, 10)), "issued"]
    assert features["action"]["names"] == list("abcdefg")
    for mark, episode in zip((2, 1), episodes(platform.dataset("train")), strict=True):
        assert shown(episode, "top") == [(mark, step, 0) for step in range(6)]
        assert shown(episode, "hand") == [(mark, step, 1) for step in range(6)]
        assert np.allclose(episode["observation.state"], [[*state_at(mark, step), 9, 1] for step in range(6)])
        assert np.allclose(episode["action"], [2 * action_at(mark, step)[:7] for step in range(6)])
        assert np.allclose(episode["observation.applied"], [action_at(mark, step) for step in range(6)])
    found = trace(platform.dataset("train"), 1)
    assert (found["family"], found["options"]["recipe"], found["variant"]) == ("jars", "train", None)
    assert found["export"].startswith(str(platform.home.root / "exports"))
    assert platform.update(ASSETS) == {} and tree(platform.source) == sources and not platform.failed_checks()


def test_names_instructions_and_numbers_encode_no_video(platform, encoded):
    record_attempt(platform.source, 1, cameras=TWO)
    cook(platform)
    cook(platform, cameras={"left": "top"}, robot_type="arm")
    assert sorted(encoded) == TWO
    cook(platform, cameras={"left": "top"}, resize=[32, 32], fps=10)
    assert encoded[2:] == ["top"]
    cook(platform, cameras={"left": "side"}, resize=[32, 32], fps=10, extra={"q": "robot/q"})
    episode_id = platform.status()["episodes"][0]["episode_id"]
    platform.home.edits_path.write_text(json.dumps({"episodes": {episode_id: {"instruction": "Wave."}}}))
    platform.update(ASSETS)
    (episode,) = episodes(platform.dataset("train"))
    assert len(encoded) == 3 and episode["prompts"] == ["Wave."] * 3 and "q" in episode
    assert shown(episode, "side") == [(1, 0, 0), (1, 2, 0), (1, 4, 0)]
    assert platform.update(ASSETS) == {}


def test_a_new_episode_is_the_only_one_shaped(platform, encoded):
    record_attempt(platform.source, 2, cameras=["left"])
    cook(platform, resize=[32, 32])
    record_attempt(platform.source, 1, cameras=["left"])
    platform.update(ASSETS)
    assert len(encoded) == 4 and marks(platform) == [2, 1]


def test_a_lower_rate_has_the_first_observation_and_the_last_command_of_each_interval(platform):
    record_attempt(platform.source, 1, cameras=["left"], steps=10, holds=[3, 8, 9])
    cook(platform, fps=5, extra={"action.raw": "commands/raw", "observation.q": "robot/q"})
    (episode,) = episodes(platform.dataset("train"))
    assert readback.info(platform.dataset("train"))["fps"] == 5
    assert [step for _, step, _ in shown(episode, "left")] == episode["source_observation_id"].tolist() == [0, 4, 8]
    assert np.allclose(episode["observation.state"], [state_at(1, step) for step in (0, 4, 8)])
    assert np.allclose(episode["observation.q"][:, :8], episode["observation.state"])
    assert np.allclose(episode["action"], [action_at(1, step) for step in (3, 7, 9)])
    assert np.allclose(episode["action.raw"], 2 * episode["action"][:, :7])
    assert episode["target_observation_id"].tolist() == [4, 8, 10]
    assert episode["command_issued"].tolist() == [True, True, False]


def test_a_lower_rate_is_refused_for_actions_that_may_be_relative(platform):
    write_demos(platform.source / "jars.hdf5", {1: (6, True)}, camera=True)
    with pytest.raises(SimAssetsError, match=r"only for absolute targets.*recipes\.train\.action\.absolute"):
        cook(platform, fps=10)
    assert not platform.dataset("train").exists() and platform.dataset("jars").exists()
    cook(platform, fps=10, action={"absolute": True})
    assert np.allclose(episodes(platform.dataset("train"))[0]["action"], [action_at(1, step)[:7] for step in (1, 3, 5)])


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ({"cameras": ["lfet"]}, "no camera `lfet`.*choose among: left"),
        ({"fps": 15}, "whole factor: to 20, 10, 5"),
        ({"fps": 40}, "whole factor"),
        ({"state": {"from": "robot/qq"}}, "no signal `robot/qq`.*among: robot/q,"),
        ({"state": {"names": ["a", "b"]}}, "state has 8 values"),
        ({"features": ["depth"]}, "no `depth`"),
        ({"features": ["depth"], "format": "v2.1"}, "v2.1 has no `depth`"),
        ({"extra": {"action": "robot/q"}}, "has a `action` already"),
        ({"where": ".episode.length > 100"}, "takes no episode"),
        ({"where": ".episode.length"}, r"recipes\.train\.where"),
        ({"families": ["jras"]}, "matches no family"),
        ({"like": "nowhere"}, "has no meta/info.json"),
    ],
)
def test_a_slip_is_refused_and_withdraws_nothing(platform, slip, message):
    record_attempt(platform.source, 1, cameras=["left"])
    cook(platform)
    before = platform.dataset("train")
    with pytest.raises(SimAssetsError, match=message):
        cook(platform, **slip)
    assert platform.dataset("train") == before
    cook(platform)
    assert platform.dataset("train") == before and not platform.failed_checks()


def test_an_episode_that_lacks_something_is_left_out_with_the_reason(platform):
    record_attempt(platform.source, 1, cameras=["left"])
    record_attempt(platform.source, 2, family="jars_b", cameras=TWO)
    cook(platform, cameras=["left"])
    assert marks(platform) == [1, 2]
    cook(platform, cameras=TWO)
    assert marks(platform) == [2] and "no camera `wrist`" in reasons(platform)[0]
    assert platform.failed_checks() == {"all_included"}


def test_where_reads_the_episode_and_its_scores(platform):
    steady = np.linspace(0, 1, 20)[:, None] * [1, 2]
    record_motion(platform.source, 1, steady, steady)
    record_motion(platform.source, 2, steady[:10], steady[:10])
    rough = steady + np.random.default_rng(0).normal(0, 0.2, steady.shape)
    record_motion(platform.source, 3, rough, rough)
    record_motion(platform.source, 4, steady + 1e-4, steady)
    cook(platform, where=".episode.length > 10")
    assert marks(platform) == [1, 3, 4] and "`where` is false" in reasons(platform)[1]
    cook(platform, where=".scores.smoothness > 0.9")
    assert marks(platform) == [1, 4, 2]
    cook(platform, where=".scores.nearest_duplicate.distance > 0.01")
    assert marks(platform) == [2, 3] and not platform.failed_checks()
    assert "Turned down by the recipe" in (platform.dataset("train") / "README.md").read_text()


def test_scores(platform):
    ramp = np.linspace(0, 1, 21)[:, None] * [1, 0.5]
    waits = np.vstack([ramp[:1].repeat(20, axis=0), ramp])
    record_motion(platform.source, 1, waits, waits * 0.9)
    record_motion(platform.source, 2, ramp, np.clip(2 * ramp, -1, 1))
    record_motion(platform.source, 3, ramp + 1e-3, ramp * 0.9 * (-1) ** np.arange(21)[:, None])
    platform.update(ASSETS)
    waiting, clipped, zigzag = (episode["scores"] for episode in platform.status()["episodes"])
    assert (waiting["length"], waiting["idle_share"], waiting["saturation"]) == (41, 0.5, 0)
    assert (clipped["idle_share"], clipped["saturation"]) == (0, round(11 / 21, 4))
    assert zigzag["smoothness"] < 0.1 and clipped["smoothness"] > 0.8
    assert clipped["nearest_duplicate"]["episode"] == "jars/task_0000/attempt_000003_g0"
    assert clipped["nearest_duplicate"]["distance"] < 0.01 < waiting["nearest_duplicate"]["distance"]
    assert waiting["replay_drift"] is None and len(episodes(platform.dataset())) == 3


def test_a_recipe_that_reads_drift_comes_after_the_replays(platform):
    record_attempt(platform.source, 1, cameras=["left"])
    recipes = {"plain": {"families": "jars"}, "true": {"families": "jars", "where": ".scores.replay_drift < 1"}}
    platform.configure(recipes=recipes)
    order = [str(task) for task in tasks(Context(platform.home))]
    replays = order.index("check_episodes/jars/task_0000")
    assert order.index("build_datasets/plain") < replays < order.index("build_datasets/true")


@pytest.mark.parametrize("noise", [0, 2e-4])
def test_trim_idle_cuts_both_ends_and_keeps_a_grippers_closing(platform, noise):
    arm = np.concatenate([np.zeros(10), np.linspace(0, 1, 11)[1:], np.ones(40)])  # it moves from row 9 to row 19
    command = np.append(arm[1:], 1)
    gripper = np.where(np.arange(60) < 30, 1.0, -1.0)
    jitter = np.random.default_rng(0).normal(0, noise, (60, 2))
    record_motion(platform.source, 1, np.c_[arm, 0 * arm] + jitter, np.c_[command, gripper])
    record_motion(platform.source, 2, np.c_[arm, 0 * arm] + jitter, np.c_[command, 0 * gripper])
    record_motion(platform.source, 3, jitter, np.zeros((60, 2)))
    cook(platform, trim_idle=True)
    closing, plain = (
        [step for _, step, _ in shown(episode, "front")] for episode in episodes(platform.dataset("train"))
    )
    assert closing == list(range(9, 41)) and plain == list(range(9, 20))
    assert "ever changes" in reasons(platform)[2]


def test_duplicates_go_by_content_and_the_member_stays(platform):
    first = record_attempt(platform.source, 5, cameras=["left"])
    cook(platform, drop_duplicates=True)
    edit_json(shutil.copytree(first, first.with_name("attempt_000001_g0")) / MANIFEST, episode_id="another")
    record_attempt(platform.source, 6, mark=5, cameras=["left"], paint=lambda *code: 255 - picture(*code))
    platform.update(ASSETS)
    assert [trace(platform.dataset("train"), index)["name"][-4] for index in range(2)] == ["5", "6"]
    assert len(episodes(platform.dataset("train"))) == 2 and "same content as jars/" in reasons(platform)[0]


def test_the_same_names_in_another_order_move_the_values(platform):
    record_attempt(platform.source, 1, cameras=["left"])
    names = ["gripper", *(f"panda_joint{joint}" for joint in range(1, 8))]
    cook(platform, state={"names": names})
    assert np.allclose(episodes(platform.dataset("train"))[0]["observation.state"][2], np.roll(state_at(1, 2), 1))


def test_named_dimensions_let_formats_mix(platform):
    record_motion(platform.source, 1, np.eye(6, 9), np.eye(6, 7))
    write_demos(platform.source / "jar_demos.hdf5", {2: (6, True)}, camera=True)
    recipe = {"cameras": {"front": "top", "table_cam": "top"}, "resize": [64, 64], "robot_type": "franka"}
    cook(platform, **recipe)
    assert len(marks(platform)) == 1 and "`state.names`" in "".join(filter(None, reasons(platform)))
    cook(platform, **recipe, state={"names": list("abcdefghi")}, action={"names": list("abcdefg")})
    assert sorted(marks(platform)) == [1, 2] and not platform.failed_checks()


def test_the_recipes_own_split_and_format(platform):
    for task in range(2):
        record_attempt(platform.source, task + 1, task=task, cameras=["left"])
    cook(platform, validation={"tasks": ["task_0001"]}, format="v2.1")
    assert (platform.marks("train"), platform.marks("train.validation"), platform.marks()) == ([1], [2], [1, 2])
    (platform.source / "jars/task_0001").rename(platform.source / "jars/task_0007")
    platform.update(ASSETS)
    assert (platform.marks("train"), platform.marks("train.validation")) == ([1], [2])


def test_only_a_decision_withdraws(platform):
    folders = [record_attempt(platform.source, mark, cameras=["left"]) for mark in (1, 2, 3)]
    cook(platform, resize=[32, 32])
    table = folders[0] / "trajectory.hdf5"
    whole = table.read_bytes()
    table.write_bytes(whole[:100])
    shutil.rmtree(folders[2])
    platform.update(ASSETS)
    assert marks(platform) == [1, 2]
    held = platform.dataset("train")
    cook(platform, resize=[48, 48])
    assert platform.dataset("train") == held and "cannot be shaped anew" in platform.postponed[0]
    table.write_bytes(whole)
    platform.update(ASSETS)
    assert [episode["frames"]["left"][0].shape[0] for episode in episodes(platform.dataset("train"))] == [48, 48]


@pytest.mark.parametrize("name", ["left.mp4", "sim_assets.json", "traj.hdf5"])
def test_a_damaged_shaped_export_is_made_again(platform, name):
    record_attempt(platform.source, 1, cameras=["left"])
    cook(platform, resize=[32, 32])
    overwrite(next(platform.home.root.glob(f"datasets/.shaped/train/*/{name}")), 0, whole=True)
    record_attempt(platform.source, 2, cameras=["left"])
    platform.update(ASSETS)
    assert marks(platform) == [1, 2] and not platform.failed_checks()


def test_a_recipe_cannot_take_a_familys_name(platform):
    record_attempt(platform.source, 1, cameras=["left"])
    platform.configure(recipes={"jars": {"families": ["jars"]}})
    with pytest.raises(SimAssetsError, match="Rename the recipe"):
        platform.update(ASSETS)


def test_a_recipe_is_a_partition_that_run_builds(platform, cli):
    record_attempt(platform.source, 1, cameras=["left"])
    platform.configure(recipes={"train": {"families": ["jars", "lids"], "codec": "av1"}})
    result = cli("run", "--home", platform.home.root, "--json")
    assert result.code == 0 and [dataset["family"] for dataset in result.json["datasets"]] == ["jars", "train"]
    assert result.json["episodes"][0]["recipes"] == {"train": {"dataset": "train", "episode_index": 0, "reason": None}}
    assert "`lids` in `recipes.train.families` matches nothing" in result.json["warnings"][0]
    camera = readback.info(platform.dataset("train"))["features"]["observation.images.left"]
    assert camera["info"]["video.codec"] == "av1" and marks(platform) == [1]
    assert cli("run", "--home", platform.home.root, "--json").json["runs"] == 0
    assert cli("verify", "--home", platform.home.root).code == 0


def test_the_frame_screen_judges_a_camera_that_only_the_recipe_takes(platform):
    def blind_wrist(mark, step, camera, *rest):
        return picture(mark, step, camera, *rest) * np.uint8(camera == 0)

    record_attempt(platform.source, 1, cameras=TWO)
    record_attempt(platform.source, 2, cameras=TWO, paint=blind_wrist)
    settings = {"export": {"cameras": ["left"]}}
    cameras = {"left": "top", "wrist": "hand"}

    def require_held_out():
        cook(platform, settings, cameras=cameras)
        assert marks(platform) == [1] and platform.marks() == [1, 2] and not platform.failed_checks()
        assert "`wrist` is black throughout" in reasons(platform)[1]
        assert any("lacks 1 episode" in warning for warning in platform.status()["datasets"][1]["warnings"])
        assert "| Held out by the frame screen | 1 |" in (platform.dataset("train") / "README.md").read_text()

    require_held_out()
    cook(platform, settings | {"screen": {"cameras": {"wrist": {"black": False}}}}, cameras=cameras)
    assert marks(platform) == [1, 2]
    require_held_out()


def test_status_tells_of_a_refused_recipe_until_it_is_corrected(platform):
    record_attempt(platform.source, 1, cameras=["left"])
    for _ in ("before it has a dataset", "and after"):
        with pytest.raises(SimAssetsError):
            cook(platform, cameras=["lfet"])
        (failed,) = platform.status()["failed_checks"]
        assert failed["partition"] == "train" and "no camera `lfet`" in failed["reason"]
        cook(platform, cameras=["left"])
        assert marks(platform) == [1] and not platform.failed_checks()


@pytest.mark.parametrize("key", [".scores.idle", ".episode.lenght", ".scores.nearest_duplicate.dist"])
def test_a_mistyped_key_in_where_is_refused_since_null_is_less_than_any_number(platform, key):
    with pytest.raises(SimAssetsError, match=f"`recipes.train.where` reads `{key}`.* Choose among"):
        cook(platform, where=f"{key} < 5")


def test_where_may_read_every_key_that_there_is(platform):
    record_attempt(platform.source, 1, cameras=["left"])
    keys = {name: sorted(WHERE_KEYS[f".{name}"]) for name in ("episode", "scores")}
    cook(
        platform,
        where=f"(.episode | keys) == {json.dumps(keys['episode'])} and (.scores | keys) == {json.dumps(keys['scores'])}"
        ' and .result.episode.own == null and .episode.instruction != "See .scores.txt"',
    )
    assert marks(platform) == [1]
