import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from sim_assets.api import ReadOptions, find_episodes, read_episode
from sim_assets.common.errors import IncompleteEpisode, InvalidEpisode
from sim_assets.episodes.formats import episode_fingerprint
from sim_assets_tests.factories import action_at, edit_json, joints_after, picture, read_code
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
def test_a_video_that_does_not_fit_is_never_paired(success, problem):
    folder = write_robolab("run", {0: (5, success)})
    write_video(folder / "Fill_the_bowl_0_env0.mp4", [np.zeros((64, 192, 3), np.uint8)] * 4)
    with pytest.raises(problem, match="4 frames of 192 × 64 for 5 steps"):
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
