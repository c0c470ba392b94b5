"""A recipe's further features, as they lie in the dataset's files. `slow/test_recipes.py` has LeRobot read them."""

import io
import json
import shutil

import av
import h5py
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import SimAssetsError, collect, replay, trace
from sim_assets.recipes import extras
from sim_assets_tests import readback
from sim_assets_tests.factories import replace_dataset, write_demos
from sim_assets_tests.simulation.conftest import TINY
from sim_assets_tests.stages.recipes import ALL_FEATURES, INTRINSICS, depth_at, episodes, ids_at, write_rich_demos
from sim_assets_tests.stages.test_recipes import cook, marks, reasons


def depths(root):
    """In metres, by the rule of `lerobot/datasets/depth_utils.py`."""
    (path,) = root.glob("videos/*_depth/*/*")
    with av.open(str(path)) as container:
        codes = np.array([frame.to_ndarray() for frame in container.decode(video=0)])
    return np.exp(np.log(3.51) + codes / 4095 * np.log(13.5 / 3.51)) - 3.5


def ids(cell):
    return np.asarray(Image.open(io.BytesIO(cell["bytes"]))).astype(int) @ [1, 256, 65536]


def test_every_feature_at_a_lower_rate(platform):
    write_rich_demos(platform.source / "jars.hdf5", {1: 7, 2: 6})
    recipe = {"cameras": {"table_cam": "top"}, "fps": 10, "action": {"absolute": True}}
    cook(platform, **recipe, features=ALL_FEATURES, extra={"observation.force": "obs/force", "note": "obs/note"})
    root = platform.dataset("train")
    first, second = episodes(root)
    seen = [0, 2, 4, 6]
    assert first["next.reward"].tolist() == [3, 7, 11, 7] and second["next.reward"].tolist() == [3, 7, 11]
    assert first["observation.force"].tolist() == [[1, step] for step in seen]
    assert first["note"].tolist() == [f"größe {step}" for step in seen]
    assert first["observation.eef_pose"].tolist() == [[step, 1, 0, 0, 0, 0, 1] for step in seen]
    assert first["object_pose.cube"][:, 0].tolist() == seen
    assert np.array_equal(first["camera.top.intrinsics"][3], INTRINSICS)
    assert np.array_equal(
        [ids(cell) for cell in first["observation.images.top_segmentation"]], [ids_at(1, s) for s in seen]
    )
    subtasks = [(entry["content"], entry["timestamp"]) for entry in first["language_persistent"][3]]
    assert subtasks == [("grasp", 0), ("after grasp", np.float32(0.2))]
    wanted = np.clip([depth_at(1, step) for step in seen] + [depth_at(2, step) for step in seen[:3]], 0.01, 10)
    assert np.abs(depths(root) - wanted).max() < 0.0012
    statistics = json.loads((root / "meta/stats.json").read_text())["observation.images.top_depth"]
    assert np.allclose(
        [statistics[key] for key in ("min", "mean", "max")],
        np.reshape([0.01, wanted.mean(), 10], (3, 1, 1, 1)),
        atol=1e-3,
    )
    card = (root / "README.md").read_text()
    assert "top_depth" in card and "an id is red" in card and "| fps | 10 |" in card
    assert not platform.failed_checks()


def test_resizing_blends_no_ids_and_moves_the_calibration(platform):
    write_rich_demos(platform.source / "jars.hdf5", {1: 4})
    cook(platform, resize=[24, 48], features=["depth", "segmentation", "calibration"])
    (episode,) = episodes(platform.dataset("train"))
    mask = ids(episode["observation.images.table_cam_segmentation"][2])
    assert np.array_equal(mask[0], np.repeat(ids_at(1, 2)[0, ::8], 6))
    assert np.allclose(episode["camera.table_cam.intrinsics"][0], [[37.5, 0, 23.5], [0, 25, 11.5], [0, 0, 1]])
    assert np.allclose(depths(platform.dataset("train"))[0, 3:5, 0], [10, 0.4], atol=0.002)


def test_depth_is_encoded_once(platform, monkeypatch):
    write_rich_demos(platform.source / "jars.hdf5", {1: 4})
    cook(platform, features=["depth"])
    before = depths(platform.dataset("train"))
    monkeypatch.setattr(extras, "encode_depth", None)
    cook(platform, features=["depth", "rewards"], cameras={"table_cam": "top"})
    assert "next.reward" in episodes(platform.dataset("train"))[0]
    assert np.array_equal(depths(platform.dataset("train")), before)


def test_nothing_is_filled_in(platform):
    path = write_rich_demos(platform.source / "jars.hdf5", {1: 4, 2: 4})
    write_demos(path, {3: (4, True)}, camera=True)
    replace_dataset(path, "data/demo_2/obs/force", lambda rows: rows * [1, np.nan])
    cook(platform, features=["depth"], extra={"force": "obs/force"})
    assert marks(platform) == [1] and "NaN" in reasons(platform)[1] and "no `depth`" in reasons(platform)[2]


def test_a_signal_that_is_recorded_after_each_action_costs_the_first_row(platform):
    write_rich_demos(platform.source / "jars.hdf5", {1: 5})
    cook(platform, extra={"contacts": "contacts"})
    (episode,) = episodes(platform.dataset("train"))
    assert episode["source_observation_id"].tolist() == [1, 2, 3, 4] and episode["contacts"][:, 0].tolist() == [
        0,
        1,
        2,
        3,
    ]
    assert trace(platform.dataset("train"), 0)["options"]["rows"] == {"first": 1, "last": 4, "step": 1}
    assert "first row is left out" in platform.status()["datasets"][1]["warnings"][-1]


def test_like_gives_what_the_recipe_leaves_open(platform, tmp_path):
    write_rich_demos(platform.source / "jars.hdf5", {1: 6})
    cook(platform, cameras={"table_cam": "top"}, resize=[32, 48], robot_type="arm", features=["rewards"], codec="hevc")
    model = platform.dataset("train")
    cook(platform, like=str(model))
    assert readback.info(platform.dataset("train"))["features"] == readback.info(model)["features"]
    assert not [warning for warning in platform.status()["datasets"][1]["warnings"] if "merge" in warning]
    cook(platform, like=str(model), robot_type="other", features=["eef_pose"])
    warning = platform.status()["datasets"][1]["warnings"][-1]
    assert "will not merge" in warning and "`robot_type` is other" in warning and "observation.eef_pose" in warning
    with pytest.raises(SimAssetsError, match=r"state has 2 values .* `recipes.train.like` has 9"):
        cook(platform, like=str(model), state={"from": "obs/force"})

    tuned = shutil.copytree(model, tmp_path / "tuned")
    info = readback.info(tuned)
    info["features"]["observation.images.top"]["info"]["video.preset"] = "ultrafast"
    (tuned / "meta/info.json").write_text(json.dumps(info))
    cook(platform, like=str(tuned))
    assert "may garble" in platform.status()["datasets"][1]["warnings"][-1]


def test_resampled_actions_still_do_the_task_in_mujoco(platform, tmp_path):
    (tmp_path / "tiny.yaml").write_text(TINY)
    (attempt,) = collect(platform.source, family="cube_transport", attempts=1, profile="tiny.yaml")

    def succeeds(actions, factor):
        """Each of `actions` is held for `factor` steps of the recorded scene, as a slower policy would."""
        held = np.repeat(actions, factor, axis=0)
        replace_dataset(
            attempt.path / "trajectory.hdf5", "commands/applied", lambda rows: held[: len(rows)].astype(rows.dtype)
        )
        return replay(attempt.path)["replayed_success"]

    slower = {}
    for fps in (15, 10):
        cook(platform, families=["cube_transport"], fps=fps, cameras=[])
        slower[30 // fps] = episodes(platform.dataset("train"))[0]["action"]
    assert [succeeds(actions, factor) for factor, actions in slower.items()] == [True, True]
    slower[3][:, -1] = slower[3][0, -1]
    assert succeeds(slower[3], 3) is False, "a gripper that never closes must fail, or this proves nothing"


def test_signals_that_change_in_the_recording_reach_the_dataset(platform):
    path = write_rich_demos(platform.source / "jars.hdf5", {1: 4})
    recipe = {"features": ["depth", "rewards"], "action": {"from": "obs/force"}}
    cook(platform, **recipe)
    first = platform.dataset("train").resolve()

    replace_dataset(path, "data/demo_1/contacts", np.zeros_like)
    cook(platform, **recipe)
    assert platform.dataset("train").resolve() == first

    replace_dataset(path, "data/demo_1/obs/force", lambda old: 0 * old + 5)
    cook(platform, **recipe)
    assert episodes(platform.dataset("train"))[0]["action"].tolist() == [[5, 5]] * 4

    replace_dataset(path, "data/demo_1/rewards", lambda _: np.float32([0, 0, 0, 9]))
    replace_dataset(path, "data/demo_1/obs/images/table_cam_depth", lambda old: np.full_like(old, 2))
    cook(platform, **recipe)
    assert episodes(platform.dataset("train"))[0]["next.reward"].tolist() == [0, 0, 0, 9]
    assert np.abs(depths(platform.dataset("train")) - 2).max() < 0.002


def test_a_signal_that_is_lost_withdraws_nothing(platform):
    path = write_rich_demos(platform.source / "jars.hdf5", {1: 4, 2: 4})
    cook(platform, features=["rewards"])
    with h5py.File(path, "r+") as file:
        del file["data/demo_1/rewards"]
    cook(platform, features=["rewards"])
    assert marks(platform) == [1, 2] and "It has no `rewards`" in platform.postponed[0]
