from pathlib import Path

import h5py
import numpy as np
import pytest

from sim_assets.api import ReadOptions, SimAssetsError, find_episodes, read_episode, render
from sim_assets.episodes.acceptance import rejection
from sim_assets_tests import readback
from sim_assets_tests.factories import action_at, joints_after, picture, read_code, replace_dataset, video_frames
from sim_assets_tests.recordings import write_robosuite


def only(path, **options):
    return read_episode(find_episodes(path)[0], ReadOptions(**options))


@pytest.mark.parametrize(
    ("flavour", "camera", "first"), [("robomimic", "agentview_image", 0), ("libero", "agentview_rgb", 1)]
)
def test_each_action_has_the_upright_unmirrored_picture_and_the_state_before_it(flavour, camera, first):
    episode, steps = only(write_robosuite("a.hdf5", flavour, {5: 1})), range(first, 6)
    assert (episode.location.format, episode.location.task, episode.fps) == (flavour, "Lift", 20)
    assert np.array_equal(list(episode.frames(camera)), [picture(5, step, 0) for step in steps])
    assert np.array_equal(episode.state.values, [joints_after(5, step) for step in steps])
    assert np.array_equal(episode.action.values, [action_at(5, step)[:7] for step in steps])
    assert episode.instruction == ("lift it" if first else "Lift")


def test_a_raw_file_has_its_rate_and_state_in_states():
    episode = only(write_robosuite("a.hdf5", "robosuite", {1: 1}))
    assert episode.fps == 20 and episode.state.values[:, 0].tolist() == [0.25 * step for step in range(6)]
    assert "Outcome unknown" in rejection(episode) and rejection(episode, ".episode.success != false") is None


@pytest.mark.parametrize(
    ("flavour", "reward", "success"),
    [("robomimic", 1, True), ("robomimic", 0, False), ("robomimic", 0.4, None), ("libero", 1, None)],
)
def test_success_is_read_only_where_the_file_shows_it(flavour, reward, success):
    assert only(write_robosuite("a.hdf5", flavour, {0: reward})).outcome.success is success


def test_chosen_datasets_form_the_state_each_from_its_own_side_of_the_action():
    path = write_robosuite("a.hdf5", "libero", {0: 1})
    state = only(path, state=["states", "obs/gripper_states"], cameras=[]).state
    assert np.allclose(state.values[0], [0.25, 0, *joints_after(0, 1)[7:]]) and state.names[2] == "gripper_states_0"
    assert only(path, state=["states"], cameras=[]).length == 6
    with pytest.raises(SimAssetsError, match=r"no dataset `obs/nose`.*obs/joint_states"):
        only(path, state=["obs/nose"])
    replace_dataset(path, "data/demo_0/obs/joint_states", lambda rows: rows[1:])
    with pytest.raises(SimAssetsError, match="5 rows for 6 actions"):
        only(path)


def test_a_model_that_is_only_named_is_looked_for_beside_the_file(tmp_path):
    with h5py.File(write_robosuite("a.hdf5", "robosuite", {1: 1}), "r+") as file:
        model, file["data/demo_1"].attrs["model_file"] = file["data/demo_1"].attrs["model_file"], "model_1.xml"
    with pytest.raises(SimAssetsError, match=r"only named, as `model_1\.xml`"):
        render("a.hdf5", "out")
    (tmp_path / "models").mkdir()
    (tmp_path / "models/model_1.xml").write_text(model)
    assert render("a.hdf5", "out", resolution=[32, 48], observations=[2])["frames"] == 1


def test_the_real_file_converts_state_only_once_unknown_outcomes_are_accepted(samples, cli):
    path = samples / "public/robosuite-lift"
    (episode,) = cli("run", path, "--json").json["episodes"]
    assert episode["state"] == "rejected" and "--accept" in episode["reason"]
    status = cli("run", path, "--accept", ".episode.success != false", "--json").json
    assert status["datasets"][0]["frames"] == 412 and "model_1.xml" in status["episodes"][0]["render"]["reason"]


@pytest.mark.parametrize(("flags", "step", "said"), [((), 1, "and not mirrored"), (("--mirror",), -1, "and mirrored")])
def test_the_card_says_which_way_liberos_pictures_are(cli, flags, step, said):
    write_robosuite("in/a.hdf5", "libero", {5: 1})
    assert cli("export", "in", "out", "--accepted-datagen", "--accept", "true", *flags).code == 0
    assert cli("to-lerobot", "--dataset", "out", "--family", "a", "--out-root", "sets").code == 0
    (video,) = readback.episodes("sets/a")[0]["videos"].values()
    assert read_code(video_frames(video)[0][:, ::step])[:2] == (5, 1)
    card = Path("sets/a/README.md").read_text()
    assert f"upright {said}" in card and "`--mirror`" in card
