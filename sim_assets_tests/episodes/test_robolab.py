import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from sim_assets.api import ReadOptions, find_episodes, read_episode
from sim_assets.common.errors import IncompleteEpisode, InvalidEpisode
from sim_assets.episodes.formats import episode_fingerprint
from sim_assets_tests.factories import action_at, edit_json, joints_after, picture, read_code, video_frames
from sim_assets_tests.isaac_recordings import poses, transforms, write_robolab_terms
from sim_assets_tests.recordings import write_robolab, write_video


def codes(episode, camera):
    return [read_code(frame)[:3] for frame in episode.frames(camera)]


def only(path, **options):
    (location,) = find_episodes(path)
    return read_episode(location, ReadOptions(**options))


@pytest.mark.parametrize(
    ("file", "mark", "suffix"), [("run_0.hdf5", 3, "_0_env3"), ("run_12.hdf5", 0, "_12"), ("data.hdf5", 3, "_3")]
)
def test_the_late_video_is_split_and_lined_up(file, mark, suffix):
    episode = only(write_robolab("my run", {mark: (5, True)}, file=file, suffix=suffix))
    assert (episode.location.family, episode.location.task, episode.fps, episode.instruction) == (
        "my run",
        "Bowl",
        15,
        "Fill the bowl.",
    )
    assert [(each.name, each.width) for each in episode.cameras] == [("wrist", 64), ("front", 128)]
    assert [codes(episode, name) for name in ("wrist", "front")] == [
        [(mark, step, index) for step in range(1, 5)] for index in (0, 1)
    ]
    assert np.array_equal(episode.state.values, [joints_after(mark, step) for step in range(1, 5)])
    assert np.array_equal(episode.action.values, [action_at(mark, step)[:7] for step in range(1, 5)])
    assert episode.provenance["lineage"]["first_step"] == 1 and "Row 0 is dropped" in episode.warnings[0]


def test_other_places_for_pictures():
    folder = write_robolab("run", {0: (5, True)})
    assert codes(only(folder, cameras=["viewport"]), "viewport")[0] == (0, 1, 2)
    assert only(folder, cameras=[]).length == 5
    write_video(folder / "Fill_the_bowl_0_env0__top_cam.mp4", [picture(0, step + 1, 4) for step in range(5)])
    assert [each.name for each in only(folder).cameras] == ["top_cam"]
    with h5py.File(folder / "run_0.hdf5", "r+") as file:
        file["data/demo_0/obs/image_obs/wrist"] = [picture(0, step, 5) for step in range(5)]
    assert codes(only(folder), "wrist") == [(0, step, 5) for step in range(5)]


def test_the_last_result_line_fills_in_what_the_other_files_lack():
    folder = write_robolab("run", {2: (5, None)})
    line = {"env_name": "Bowl", "run": 0, "env_id": 2, "instruction": "Vary it.", "dt": 0.1}
    lines = [line | {"success": False}, line | {"success": True}, line | {"env_id": 1, "success": False}]
    text = "\r\n\r\n".join(map(json.dumps, lines)) + '\r\n{"env_name": "Bo'
    (folder.parent / "episode_results.jsonl").write_bytes(text.encode("utf-8-sig"))
    assert (only(folder).outcome.success, only(folder).instruction) == (True, "Vary it.")
    (folder / "env_cfg.json").unlink()
    assert only(folder, cameras=[]).fps == 10
    with pytest.raises(InvalidEpisode, match=r"no env_cfg\.json beside it names them"):
        only(folder)
    (folder.parent / "episode_results.jsonl").write_text("{}\nnot json\n{}\n")
    with pytest.raises(InvalidEpisode, match="jsonl, line 2"):
        only(folder)


OWN = b'{"env_name": "Bowl", "run": 1, "env_id": 0, "success": true}'


def write_results(success, *lines):
    folder = write_robolab("run", {0: (5, success)}, file="run_1.hdf5", suffix="_1_env{}")
    (folder.parent / "episode_results.jsonl").write_bytes(b"\n".join(lines))
    return folder


@pytest.mark.parametrize(
    "torn",
    [
        b'{"env_name": "Other", "run": 1, "succ',
        b'{"env_name": "Other", ',
        b'{"env_name": "Other", "instruction": "Caf\xc3',
        b'{"env_name": "Other", "ru{"env_name": "Third", "run": 1}',
        b'{"env_name": "Bowl", "run": 12, "env_',
    ],
)
def test_a_torn_line_about_another_demo_is_a_warning(torn):
    episode = only(write_results(None, b"not json", OWN, torn, b""))
    assert episode.outcome.success is True
    assert "jsonl, line 1: is cut short" in episode.warnings[0] and "1 later line" in episode.warnings[0]


@pytest.mark.parametrize("earlier", [b"", OWN.replace(b"true", b"false")])
@pytest.mark.parametrize(
    "torn",
    [
        OWN[:-4],
        b'{"env_name": "Bo',
        b'{"env_name": "Bowl", "run": 12',
        b'{"env_name": "Bo{"env_name": "Other", "run": 1}',
        b'{"env_name": "Other", "ru' + OWN,
        b"[1]",
    ],
)
def test_a_torn_line_that_may_be_the_demos_own_is_no_rejection(earlier, torn):
    with pytest.raises(InvalidEpisode, match=r"jsonl, line 2: .* may be the result of"):
        only(write_results(None, earlier, torn, b""))


def test_a_demo_that_confirms_its_line_is_not_held_up_by_a_later_torn_one():
    assert only(write_results(True, OWN, b'{"env_', b"")).metadata["result"]["run"] == 1


@pytest.mark.parametrize("beginning", [b"", b'{"env_name": "Other", "run": 1, "su'])
def test_results_that_are_being_copied_are_no_rejection(beginning):
    with pytest.raises(InvalidEpisode, match="may be lost"):
        only(write_results(None, beginning))


@pytest.mark.parametrize("name", ["episode_results.jsonl", "Bowl/env_cfg.json"])
def test_a_sidecar_whose_link_leads_nowhere_is_not_taken_as_absent(name):
    folder = write_results(None, OWN)
    (folder.parent / name).unlink()
    (folder.parent / name).symlink_to("unmounted")
    with pytest.raises(InvalidEpisode, match=f"{name}: the file is missing"):
        only(folder / "run_1.hdf5")


def test_export_keeps_what_a_torn_line_may_be_about(cli):
    folder = write_results(None, OWN, b"")
    command = ("export", folder, "out", "--accepted-datagen", "--update", "--json")
    assert cli(*command).code == 0
    (exported,) = Path("out").glob("*/*/*")
    results = folder.parent / "episode_results.jsonl"
    results.write_bytes(OWN + b'\n{"env_name": "Other", "ru\n')
    assert cli(*command).code == 0
    results.write_bytes(OWN[:-4])
    assert cli(*command).code == 1 and (exported / "traj.hdf5").is_file()


def test_only_a_demos_own_content_changes_its_fingerprint():
    folder = write_robolab("run", {0: (5, True)})
    before = episode_fingerprint(only(folder))
    write_robolab("run", {1: (4, True)})
    edit_json(folder / "env_cfg.json", subtasks="<object at 0x7f00>")
    assert episode_fingerprint(read_episode(find_episodes(folder)[0])) == before
    write_video(folder / "Fill_the_bowl_0_env0.mp4", [np.zeros((64, 192, 3), np.uint8)] * 5)
    assert episode_fingerprint(read_episode(find_episodes(folder)[0])) != before


@pytest.mark.parametrize(("success", "problem"), [(None, IncompleteEpisode), (True, InvalidEpisode)])
@pytest.mark.parametrize("count", [3, 6])
def test_a_video_that_does_not_fit_is_never_paired(success, problem, count):
    folder = write_robolab("run", {0: (5, success)})
    write_video(folder / "Fill_the_bowl_0_env0.mp4", [np.zeros((64, 192, 3), np.uint8)] * count)
    with pytest.raises(problem, match=f"{count} frames of 192 × 64 for 5 steps"):
        only(folder)


def test_sidecars_that_do_not_belong_to_the_demo_are_not_believed():
    folder = write_robolab("run", {0: (5, None)}, suffix="_1__2_0")
    assert len(only(folder).cameras) == 2
    line = {"env_name": "Bowl", "run": 0, "success": True, "episode_step": 300}
    (folder.parent / "episode_results.jsonl").write_text(json.dumps(line))
    assert only(folder).outcome.success is None
    edit_json(folder / "env_cfg.json", scene={name: {"width": 128, "height": 128} for name in ("wrist", "front")})
    with pytest.raises(InvalidEpisode, match="cannot hold the cameras wrist, front"):
        only(folder)
    write_robolab("run", {0: (5, True)}, file="data.hdf5", suffix="_1__2_0")
    with pytest.raises(InvalidEpisode, match=r"could show run_0\.hdf5 just as well"):
        only(folder / "data.hdf5")


def test_the_sample_files(samples):
    isaac, *robolab = (
        read_episode(each)
        for each in find_episodes(samples / "demo-hdf5")
        if each.name == "demo_0" or each.format == "robolab"
    )
    assert [(each.length, each.fps, each.outcome.success) for each in (isaac, *robolab)] == [
        (20, 20, True),
        (29, 15, True),
        (23, 15, False),
    ]
    assert robolab[0].instruction == "Put the cube and the banana in the bowl"
    for episode, camera, channel in (
        (isaac, "table_cam", None),
        (robolab[0], "over_shoulder_left_camera", 1),
        (robolab[1], "wrist_cam", 2),
    ):
        for step, frame in zip(episode.columns["source_observation_id"], episode.frames(camera), strict=True):
            assert np.argmax(frame.min(axis=2).max(axis=0) > 180) == 2 * step and frame[1, 30, 0] > 2 * int(
                frame[1, 30, 2]
            )
            assert channel is None or np.median(frame[-8], axis=0).argmax() == channel
    for episode in (isaac, robolab[0]):
        state = read_episode(episode.location, ReadOptions(state=["states/articulation/robot/root_pose"])).state
        assert state.values[3, 3:].tolist() == [0, 0, 0, 1] and state.names[-1] == "robot_root_pose_qw"


def test_an_evaluation_whose_videos_lack_the_last_frame_is_exported(cli):
    """RoboLab's `eval/episode.py` writes no frame for an environment that its step has just ended."""
    folder = write_robolab("run", {0: (5, True)})
    for name, cameras in (("", (0, 1, 1)), ("_viewport", (2,))):
        filmed = [np.hstack([picture(0, step + 1, camera) for camera in cameras]) for step in range(4)]
        write_video(folder / f"Fill_the_bowl_0_env0{name}.mp4", filmed)
    assert cli("export", folder / "run_0.hdf5", "out", "--cameras", "wrist", "viewport").code == 0
    for name, index in (("wrist", 0), ("viewport", 2)):
        assert [read_code(frame)[1:3] for frame in video_frames(f"out/{name}.mp4")] == [(n, index) for n in range(1, 5)]
    with h5py.File("out/traj.hdf5") as table:
        assert np.array_equal(table["state"], [joints_after(0, step) for step in range(1, 5)])


def test_a_demo_without_a_result_line_has_the_rate_of_its_neighbours():
    folder = write_robolab("run", {1: (5, None)})
    (folder / "env_cfg.json").unlink()
    line = {"env_name": "Bowl", "run": 0, "env_id": 0, "dt": 0.1, "success": True}
    lines = [line, line | {"run": 1, "dt": 0.05}, line | {"env_name": "Other", "dt": 0.5}]
    (folder.parent / "episode_results.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    episode = only(folder, cameras=[])
    assert (episode.fps, episode.outcome.success) == (10, None)


def test_a_result_line_that_contradicts_the_demo_is_a_warning():
    episode = only(write_results(False, OWN, b""))
    assert episode.outcome.success is False and "says the opposite" in episode.warnings[0]


def test_a_configuration_with_sorted_keys_never_swaps_cameras(cli):
    config = write_robolab("run", {0: (5, True)}) / "env_cfg.json"
    config.write_text(json.dumps(json.loads(config.read_text()), sort_keys=True))
    refused = cli("export", config.with_name("run_0.hdf5"), "out")
    assert refused.code and "sorted keys" in refused.err and "--camera-order" in refused.err
    assert "each camera once" in cli("export", config.with_name("run_0.hdf5"), "out", "--camera-order", "wrist").err
    assert cli("export", config.with_name("run_0.hdf5"), "out", "--camera-order", "wrist", "front").code == 0
    assert [read_code(video_frames(f"out/{name}.mp4")[0])[2] for name in ("wrist", "front")] == [0, 1]


def test_only_the_observations_that_robolab_films_share_the_video():
    folder = write_robolab("run", {0: (5, True)})
    terms = {f"{name}_cam": {"params": {"sensor_cfg": {"name": name}}} for name in ("wrist", "front")}
    edit_json(folder / "env_cfg.json", observations={"image_obs": {"wrist_depth": {}, **terms}})
    episode = only(folder)
    assert [codes(episode, name)[0] for name in terms] == [(0, 1, 0), (0, 1, 1)]
    assert "`wrist_depth`" in episode.warnings[0]


def test_a_file_that_does_not_show_it_is_robolabs_names_the_flag(cli):
    folder = write_robolab("run", {0: (5, True)})
    with h5py.File(folder / "run_0.hdf5", "r+") as file:
        del file["data"].attrs["recorded_at"]
    assert "--format robolab" in cli("export", folder / "run_0.hdf5", "blind", "--fps", 15).err
    assert (
        cli("export", folder / "run_0.hdf5", "out", "--format", "robolab").code == 0 and Path("out/wrist.mp4").exists()
    )


def test_poses_subtasks_and_calibration():
    folder = write_robolab_terms(write_robolab("run", {0: (5, True)}))
    episode = only(folder)
    features = {key: series.read() for key, series in episode.features.items()}
    assert episode.provenance["robot_asset"] == "franka" and all(len(rows) == 4 for rows in features.values())
    assert np.allclose(features["eef_pose/arm"], poses(2)[1:5])
    assert episode.signals["subtask/completed"].read().tolist() == [0, 1, 1, 1]
    assert features["subtask"].tolist() == ["pick", "place", "place", "place"]
    assert np.allclose(features["intrinsics/front"], [[64, 0, 63.5], [0, 64, 31.5], [0, 0, 1]])
    assert np.allclose(features["extrinsics/front"], transforms(3)[0], atol=1e-6)
    mount = [[1, 0, 0, 0], [0, -1, 0, 0.1], [0, 0, -1, 0], [0, 0, 0, 1]]
    assert np.allclose(features["extrinsics/wrist"], transforms(2)[1:5] @ mount, atol=1e-6)
    blind = only(folder, cameras=[]).features
    assert (blind["eef_pose/arm"].first, blind["subtask"].read()[0], len(blind["subtask"].read())) == (1, "pick", 5)


def test_the_features_of_the_sample_run(samples):
    episode = read_episode(find_episodes(samples / "demo-hdf5/robolab_output")[0])
    assert all(len(series.read()) == 29 for series in (*episode.signals.values(), *episode.features.values()))
    assert {key.partition("/")[2] for key in episode.features if key.startswith("extrinsics")} == {
        "over_shoulder_left_camera",
        "wrist_cam",
    }
    assert set(episode.features["subtask"].read()) == {"pick_and_place"}
    assert episode.provenance["robot_asset"] == "franka_robotiq_2f_85_flattened"
