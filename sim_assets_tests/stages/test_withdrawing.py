"""Only a decision withdraws: damage, a wrong path, a lost manifest and our own errors delete nothing."""

import json
import os
import shutil
from contextlib import suppress
from unittest import mock

import h5py
import pytest

from sim_assets.api import SimAssetsError
from sim_assets.common.errors import SourceUnavailable
from sim_assets.episodes import formats
from sim_assets.exports import writer
from sim_assets.stages.base.step import OwnError
from sim_assets_tests import readback
from sim_assets_tests.factories import damage_jpeg, edit_json, record_attempt, tree, write_demos
from sim_assets_tests.recordings import write_robolab
from sim_assets_tests.simulation.conftest import TINY

ONE_CAMERA = {"cameras": ["front"]}


@pytest.fixture
def delivered(platform):
    """Two tasks, whose episodes have the marks 1, 2 and 3."""
    platform.episodes = [record_attempt(platform.source, mark, task=mark // 3, **ONE_CAMERA) for mark in (1, 2, 3)]
    platform.update()
    platform.before = platform.videos()
    return platform


def assert_untouched(platform):
    assert (platform.videos(), platform.dataset().name, platform.marks()) == (platform.before, "v0001", [1, 2, 3])


def manifest(platform, asset, task="task_0000"):
    return platform.home.root / f"manifests/{asset}/jars/{task}.json"


def cut_short(episode):
    os.truncate(episode / "trajectory.hdf5", 900)


def with_a_damaged_picture(episode):
    damage_jpeg(episode, "front", 1)


def without_its_files(episode):
    (episode / "episode.json").unlink()
    (episode / "trajectory.hdf5").unlink()


def break_for_first_episode(monkeypatch, module, name):
    original = getattr(module, name)

    def broken(subject, *rest):
        if str(getattr(subject, "location", subject)).endswith("1_g0"):
            raise AttributeError("gone after an upgrade")
        return original(subject, *rest)

    monkeypatch.setattr(module, name, broken)


@pytest.mark.parametrize(("module", "name"), [(writer, "meta_document"), (formats, "read_episode")])
def test_our_own_error_fails_the_step_once_the_others_are_done(delivered, cli, monkeypatch, module, name):
    edit_json(delivered.episodes[0] / "episode.json", scene={"prompt": "Changed."})
    record_attempt(delivered.source, 4, **ONE_CAMERA)
    with monkeypatch.context() as patch:
        break_for_first_episode(patch, module, name)
        result = cli("run", "--home", "home")
    assert result.code == 2 and "attempt_000001_g0: AttributeError: gone after an upgrade" in result.err
    assert "in broken" in result.err  # the traceback
    assert delivered.marks() == [1, 2, 3, 4] and delivered.videos().items() > delivered.before.items()
    assert "invalid" not in delivered.states() and "sim_assets itself" in delivered.reasons()[0]
    delivered.update()
    assert readback.episodes(delivered.dataset())[0]["prompts"][0] == "Changed." and not delivered.failed_checks()


@pytest.mark.parametrize("lose", [lambda path: os.truncate(path, 300), os.unlink], ids=["cut short", "missing"])
@pytest.mark.parametrize("asset", ["source_episodes", "accepted_exports"])
def test_a_lost_manifest_is_named_and_then_written_again(delivered, cli, asset, lose):
    lose(manifest(delivered, asset))
    downstream = ["lerobot_datasets"] if asset == "accepted_exports" else ["accepted_exports", "lerobot_datasets"]
    result = cli("backfill", *downstream, "--home", "home")
    assert result.code == 2 and str(manifest(delivered, asset)) in result.err
    assert_untouched(delivered)
    delivered.update()
    assert_untouched(delivered)
    assert not delivered.failed_checks()


def test_status_names_a_damaged_manifest(delivered):
    os.truncate(manifest(delivered, "qa_reports"), 10)
    (warning,) = delivered.status()["warnings"]
    assert warning.startswith(f"{manifest(delivered, 'qa_reports')}: is damaged")


def test_lost_manifests_are_not_written_again_while_a_source_is_out_of_reach(platform, tmp_path):
    record_attempt(platform.source, 1, **ONE_CAMERA)
    record_attempt(tmp_path / "disk", 2, **ONE_CAMERA)
    platform.configure(sources=[{"path": "../in"}, {"path": "../disk"}])
    platform.update()
    before = platform.videos()
    shutil.rmtree(platform.home.root / "manifests")
    (tmp_path / "disk").rename(tmp_path / "away")
    with pytest.raises(SimAssetsError, match=r"task_0000\.json: is missing or damaged.*traj_000002_g0"):
        platform.update()
    assert platform.videos() == before and platform.marks() == [1, 2]

    shutil.rmtree(platform.home.root / "exports")  # now only the dataset knows of the second episode
    platform.update()
    assert platform.marks() == [1, 2] and "attempt_000002_g0" in platform.postponed[0]


def test_the_loss_of_all_manifests_is_named(delivered):
    shutil.rmtree(delivered.home.root / "manifests")
    with pytest.raises(SimAssetsError, match=r"task_0000\.json: is missing"):
        delivered.update(["lerobot_datasets"])
    assert_untouched(delivered)

    shutil.rmtree(delivered.episodes[2].parent)
    with pytest.raises(SimAssetsError, match="delete the export too"):
        delivered.update()
    assert_untouched(delivered)
    shutil.rmtree(delivered.home.root / "exports/jars/task_0001/traj_000003_g0")
    delivered.update()
    assert delivered.marks() == [1, 2]


@pytest.mark.parametrize("damage", [cut_short, with_a_damaged_picture])
def test_a_lost_export_manifest_beside_a_damaged_recording_keeps_the_export(delivered, damage):
    damage(delivered.episodes[0])
    manifest(delivered, "accepted_exports").unlink()
    delivered.update()
    assert_untouched(delivered)


def test_a_mistyped_source_is_refused_but_a_removed_one_is_a_decision(delivered, cli):
    delivered.configure(sources=[{"path": "../inn"}])
    result = cli("run", "--home", "home")
    assert result.code == 2 and "../inn holds no episodes" in result.err and "Nothing is withdrawn" in result.err
    assert_untouched(delivered)
    delivered.configure(sources=[])
    delivered.update()
    assert not delivered.videos() and not (delivered.home.root / "datasets/jars").exists()


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        (cut_short, "no_invalid_episodes"),
        (without_its_files, "no_invalid_episodes"),
        (lambda episode: (episode / "episode.json").write_text("{"), "no_invalid_episodes"),
        (with_a_damaged_picture, "all_exported"),
    ],
)
def test_a_damaged_recording_stays_in_its_dataset_until_it_is_restored_or_excluded(delivered, tmp_path, damage, check):
    episode = delivered.episodes[0]
    whole = shutil.copytree(episode, tmp_path / "whole")
    damage(episode)
    delivered.update()
    assert_untouched(delivered)
    assert delivered.failed_checks() == {check} and delivered.status()["episodes"][0]["episode_index"] == 0
    assert delivered.update() == {}

    shutil.copytree(whole, episode, dirs_exist_ok=True)
    delivered.update()
    assert_untouched(delivered)
    assert not delivered.failed_checks()

    damage(episode)
    record_attempt(delivered.source, 4, **ONE_CAMERA)
    delivered.update()
    assert delivered.marks() == [1, 2, 3, 4]
    delivered.configure(exclude=["jars/*/attempt_000001_g0"])
    delivered.update()
    assert delivered.marks() == [2, 3, 4] and not delivered.failed_checks()


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_demo_file_that_is_being_copied_over(platform, share):
    path = write_demos(platform.source / "stack.hdf5", {2: (4, True)}, camera=True)
    platform.update()
    write_demos(path, {1: (4, True)}, camera=True)
    platform.update()
    before = platform.videos()
    whole = path.read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    platform.update()
    assert platform.failed_checks() == {"no_invalid_episodes"} and platform.videos() == before
    assert [episode["name"] for episode in platform.status()["episodes"]] == ["demo_1", "demo_2"]
    path.write_bytes(whole)
    assert "accepted_exports" not in platform.update()
    assert (platform.dataset("stack").name, platform.marks("stack"), platform.failed_checks()) == (
        "v0002",
        [2, 1],
        set(),
    )

    with h5py.File(path, "r+") as file:
        del file["data/demo_2"]
    platform.update()
    assert platform.marks("stack") == [1]


def test_a_rule_that_breaks_on_one_episode_withdraws_none(delivered):
    delivered.configure(accept='if .episode.name | endswith("1_g0") then null else true end')
    delivered.update()
    assert_untouched(delivered)
    assert delivered.failed_checks() == {"acceptance_rule"}


@pytest.mark.parametrize("age_s", [0, 3600])
def test_a_video_overwritten_at_its_size_never_reaches_a_new_version(delivered, cli, age_s):
    video = min(delivered.before)
    status = video.stat()
    whole = video.read_bytes()
    video.write_bytes(whole[:-200] + bytes(200))
    os.utime(video, ns=(status.st_atime_ns, status.st_mtime_ns - age_s * 10**9))
    record_attempt(delivered.source, 4, **ONE_CAMERA)
    for _ in range(2):
        delivered.update()
        newest = max(delivered.home.root.glob("datasets/.versions/jars/v*"))
        assert newest.name == "v0001" or cli("validate", newest).code == 0
    assert video.read_bytes() == whole and delivered.marks() == [1, 2, 3, 4]


def test_renders_and_replays_of_a_damaged_recording_stay(platform):
    (platform.home.root / "tiny.yaml").write_text(TINY)
    platform.configure(sources=[], collect=[{"attempts": 1, "profile": "tiny.yaml"}], renders={"samples": 1})
    platform.update()
    platform.configure(sources=[], renders={"samples": 1})
    folders = [platform.home.root / name for name in ("renders", "replays", "debug_views", "qa")]
    before = list(map(tree, folders))
    (recording,) = platform.home.root.glob("collected/*/*/*/trajectory.hdf5")
    whole = recording.read_bytes()
    recording.write_bytes(whole[:900])
    platform.update()
    assert all(before) and list(map(tree, folders)) == before and platform.failed_checks() == {"no_invalid_episodes"}
    recording.write_bytes(whole)
    assert platform.update() == {"source_episodes": 1}


@pytest.mark.parametrize("pattern", ["episode_results.jsonl", "Bowl/*.mp4"])
def test_a_recording_that_loses_its_sidecars(platform, pattern):
    folder = write_robolab(platform.source / "run", {0: (6, True), 1: (6, True)})
    with h5py.File(folder / "run_0.hdf5", "r+") as file:
        for demo in file["data"].values():
            del demo.attrs["success"]
    results = [{"env_name": "Bowl", "run": 0, "env_id": number, "success": True} for number in (0, 1)]
    (folder.parent / "episode_results.jsonl").write_text("".join(json.dumps(line) + "\n" for line in results))
    platform.update()
    before = platform.videos()
    (dataset,) = platform.status()["datasets"]
    for path in platform.source.glob(f"run/{pattern}"):
        path.unlink()
    for _ in range(2):
        platform.update()
        assert before and (platform.videos(), platform.status()["datasets"]) == (before, [dataset])
        assert all("since it was accepted" in reason for reason in platform.reasons())
        next(platform.source.rglob("*.hdf5")).touch()


def test_a_source_that_moves_to_a_half_copied_file(platform, tmp_path):
    whole = write_demos(platform.source / "stack.hdf5", {1: (4, True)}, camera=True).read_bytes()
    platform.update()
    before = platform.videos()
    platform.source = tmp_path / "new"
    platform.source.mkdir()
    platform.configure()
    for content, failed in ((whole[:999], {"no_invalid_episodes"}), (whole, set())):
        (platform.source / "stack.hdf5").write_bytes(content)
        platform.update()
        assert (platform.videos(), platform.marks("stack"), platform.failed_checks()) == (before, [1], failed)


def test_a_source_can_move_while_another_is_out_of_reach(delivered, tmp_path):
    delivered.source.rename(tmp_path / "moved")
    delivered.configure(sources=[{"path": "../moved"}, {"path": "../unmounted"}])
    delivered.update()
    assert delivered.videos() == delivered.before and delivered.marks() == [1, 2, 3]


def test_a_damaged_recording_whose_task_is_renamed(delivered):
    cut_short(delivered.episodes[2])
    delivered.update()
    delivered.episodes[2].parent.rename(delivered.source / "jars/task_0007")
    delivered.update()
    assert_untouched(delivered)


def test_a_renamed_task_keeps_its_place_while_it_has_no_exports(delivered, monkeypatch):
    delivered.episodes[0].parent.rename(delivered.source / "jars/task_0007")
    with monkeypatch.context() as patch, pytest.raises(OwnError):
        break_for_first_episode(patch, writer, "meta_document")
        delivered.update()
    assert delivered.dataset().name == "v0001" and "attempt_000001_g0 is in it" in delivered.postponed[0]
    assert "follows_exports" in delivered.failed_checks()
    delivered.update()
    assert (delivered.marks(), delivered.failed_checks()) == ([1, 2, 3], set())


def test_an_unmounted_disk_behind_a_link_in_a_source(platform, tmp_path, monkeypatch):
    record_attempt(platform.source, 1, **ONE_CAMERA)
    record_attempt(tmp_path / "disk", 2, task=1, **ONE_CAMERA)
    (platform.source / "more").symlink_to(tmp_path / "disk")
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "ismount", lambda path: str(path).endswith("/disk"))
        platform.update()
    shutil.rmtree(tmp_path / "disk/jars")
    platform.update()
    assert platform.marks() == [1, 2] and "disk: is not mounted" in platform.status()["episodes"][1]["warnings"][0]


@pytest.mark.parametrize("error", [SourceUnavailable("No access."), ZeroDivisionError()])
def test_an_episode_that_cannot_be_read_can_be_excluded(delivered, monkeypatch, error):
    monkeypatch.setattr(formats, "read_episode", mock.Mock(side_effect=error))
    (delivered.episodes[0] / "episode.json").touch()
    with suppress(OwnError):
        delivered.update()
    delivered.configure(exclude=["jars/*/attempt_000001_g0"])
    delivered.update()
    assert (delivered.marks(), delivered.failed_checks(), delivered.update()) == ([2, 3], set(), {})


def test_no_new_version_has_an_episode_that_is_known_to_be_excluded(delivered):
    delivered.configure(exclude=["jars/*/attempt_000001_g0"])
    delivered.update(["source_episodes", "lerobot_datasets"])
    assert delivered.marks() == [2, 3]


def test_run_reports_a_damaged_file_in_the_source_that_it_was_given(platform, cli):
    folder = write_robolab(platform.source / "run", {0: (6, True), 1: (6, True)})
    platform.update()
    os.truncate(folder / "run_0.hdf5", 999)
    result = cli("run", platform.source, "--home", "home", "--json")
    assert result.code == 1 and [episode["state"] for episode in result.json["episodes"]] == ["invalid"] * 2
