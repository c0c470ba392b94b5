"""Nothing unsound is published, and nothing leaves a dataset without a decision."""

import json
import os
import pickle
import shutil

import numpy as np
import pytest

from sim_assets.api import SimAssetsError, export, validate
from sim_assets.common import sound_files
from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.fingerprint import FileRecord
from sim_assets.datasets.builder import build_datasets, is_settled
from sim_assets.datasets.candidates import Candidate, Offer
from sim_assets.datasets.options import BuildOptions, Datasets, Validation
from sim_assets.datasets.split import holds_out_task
from sim_assets.datasets.validating import checks
from sim_assets.datasets.versions import Versions
from sim_assets.exports.reader import open_trajectory
from sim_assets.exports.seals import is_as_sealed, seal_export
from sim_assets_tests import readback
from sim_assets_tests.factories import CAMERAS, edit_json, overwrite, replace_dataset

ONE_CAMERA = {"cameras": CAMERAS[:1]}
VIDEO = f"{CAMERAS[0]}.mp4"


@pytest.fixture
def hashed(monkeypatch):
    """The videos that are read for their hashes."""
    paths = []
    original = sound_files.file_sha256

    def file_sha256(path):
        if str(path).endswith(".mp4"):
            paths.append(os.path.basename(os.path.dirname(path)))
        return original(path)

    monkeypatch.setattr(sound_files, "file_sha256", file_sha256)
    return paths


def add_foreign(shop, mark, change_state=np.copy, **options):
    """An export with no record, as ManiGuard makes them."""
    folder = shop.add(mark, **ONE_CAMERA, **options)
    (folder / "sim_assets.json").unlink()
    replace_dataset(folder / "traj.hdf5", "state", change_state)
    return folder


def jumping(state):
    state[20:, 4] += 50
    return state


def shorten_video(folder, shorter):
    """Leaves a record that vouches for the wrong video, as a faulty encoder would."""
    shutil.copy(shorter / VIDEO, folder / VIDEO)
    files = json.loads((folder / "sim_assets.json").read_text())["files"]
    edit_json(folder / "sim_assets.json", files=files | {VIDEO: FileRecord.of(folder / VIDEO)})


def build_like_a_home(shop, held_out=(), seals=None, **settings):
    """Unlike `to_lerobot`, a home leaves new misfits out instead of refusing."""
    candidates = [
        Candidate(
            key=folder.name,
            trajectory=open_trajectory(folder),
            family="jars",
            task=folder.parent.name,
            name=folder.name,
            source=str(folder),
            export=str(folder),
            held_out=folder in held_out,
            seal=(seals or {}).get(folder),
        )
        for folder in sorted(shop.exports.glob("*/*/traj_*"))
    ]
    return build_datasets(shop.link, Offer(candidates), BuildOptions(Datasets(**settings)))


def export_again(shop, folder, **options):
    export(shop.root / "in/jars/task_0000" / folder.name.replace("traj", "attempt"), folder, update=True, **options)


@pytest.mark.parametrize("format", ["v3.0", "v2.1"])
def test_a_version_with_errors_is_not_published(shop, cli, format, hashed):
    first = shop.add(1, steps=4, **ONE_CAMERA)
    current = shop.build(format=format)
    second = shop.add(2, **ONE_CAMERA)
    shorten_video(second, first)
    result = cli(*shop.command("--format", format))
    assert result.code == 2 and "has no frame for row 4 of the 6 rows" in result.err and second.name in result.err
    assert Versions(shop.link).all() == [current] == [shop.link.resolve()]
    hashed.clear()
    with pytest.raises(SimAssetsError) as refusal:
        shop.build(format=format)
    assert [finding.kind for finding in refusal.value.findings] == ["video"] and not hashed
    shutil.rmtree(second)
    assert shop.build(format=format) == current


def test_a_refused_validation_dataset_holds_back_the_training_dataset(shop):
    first = shop.add(1, steps=4, **ONE_CAMERA)
    current = build_like_a_home(shop)[0].path
    shop.add(2, **ONE_CAMERA)
    faulty = shop.add(3, **ONE_CAMERA)
    shorten_video(faulty, first)
    with pytest.raises(SimAssetsError, match="validation: the new version fails"):
        build_like_a_home(shop, held_out=[faulty])
    assert Versions(shop.link).all() == [current]


@pytest.mark.parametrize("were_stored", [True, False], ids=["stored", "from the release"])
def test_findings_outlast_an_append_and_leave_with_their_episode(shop, cli, monkeypatch, were_stored):
    jumper = add_foreign(shop, 1, jumping, steps=40)
    (jump,) = shop.convert().datasets[0].findings
    assert jump.message.startswith("data/chunk-000/file-000.parquet, episode 0: `observation.state` jumps")
    if not were_stored:
        (Versions(shop.link).folder / "findings.json").unlink()
    checked = []
    check_rows = checks.check_rows
    monkeypatch.setattr(checks, "check_rows", lambda *given: checked.append(given[1].name) or check_rows(*given))
    for _ in range(2):
        assert shop.convert().datasets[0].findings == [jump]
    add_foreign(shop, 2)
    assert f"warning: {jump.message}" in cli(*shop.command()).out
    assert checked == (["file-001.parquet"] if were_stored else ["file-000.parquet", "file-001.parquet"])
    shutil.rmtree(jumper)
    assert shop.convert().datasets[0].findings == []


@pytest.mark.parametrize("shift_s", [-3600, 0], ids=["earlier time", "restored time"])
def test_an_overwritten_video_is_never_published(shop, shift_s):
    folder = shop.add(1, **ONE_CAMERA)
    seal = seal_export(folder)
    current = shop.build()
    assert is_as_sealed(folder, seal, Versions(shop.link).sound_files())
    overwrite(folder / VIDEO, shift_s)
    assert not is_as_sealed(folder, seal, Versions(shop.link).sound_files())
    assert not is_settled(Versions(shop.link), current, None)
    shop.add(2, **ONE_CAMERA)
    with pytest.raises(SourceUnavailable, match=f"attempt_000001_g0 is episode 0.*{VIDEO}: is missing, damaged"):
        shop.build()
    assert shop.link.resolve() == current
    export_again(shop, folder)
    assert validate(shop.build()).passed and readback.marks(shop.link) == [1, 2]


def test_an_overwritten_video_of_the_original_is_read_again(shop):
    folder = add_foreign(shop, 1)
    shop.build()
    overwrite(folder / VIDEO, 0, whole=True)
    add_foreign(shop, 2)
    with pytest.raises(SourceUnavailable, match="not a readable MP4"):
        shop.build()


def test_rows_overwritten_in_a_version_are_not_built_upon(shop):
    shop.add(1, **ONE_CAMERA)
    overwrite(shop.build() / "data/chunk-000/file-000.parquet", 0)
    shop.add(2, **ONE_CAMERA)
    assert validate(shop.build()).passed


def test_each_video_is_hashed_once_however_it_is_linked_and_once_more_in_a_copy(shop, hashed):
    folders = []
    for mark in (1, 2, 3):
        folders.append(shop.add(mark, **ONE_CAMERA))
        shop.build(name="other")
        shop.build()
    versions = Versions(shop.link)
    edit_json(versions.folder / "history.json", retired={"v0001": "2020-01-01T00:00:00+00:00"})
    current = shop.build(keep_versions=1)
    assert versions.find("1") is None and is_settled(versions, current, 1)
    shop.build(name="other")
    assert hashed == [folder.name for folder in folders]

    hashed.clear()
    shop.exports.rename(shop.root / "original")
    shutil.copytree(shop.root / "original", shop.exports)
    assert [shop.build(), shop.build()] == [current, current]
    assert sorted(hashed) == [folder.name for folder in folders]


def test_a_sealed_export_is_not_hashed_by_the_build(shop, hashed):
    folder = shop.add(1, **ONE_CAMERA)
    assert build_like_a_home(shop, seals={folder: seal_export(folder)})[0].published and not hashed


def become_a_duplicate(shop, folders):
    edit_json(folders[1] / "meta.json", source_episode_id=open_trajectory(folders[0]).meta.source_episode_id)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda shop, folders: (folders[1] / "traj.hdf5").write_bytes(b""), "traj.hdf5: is missing, damaged"),
        (become_a_duplicate, "is a duplicate"),
        (lambda shop, folders: export_again(shop, folders[1], resize=[32, 32]), "a family of their own"),
    ],
)
def test_a_member_never_leaves_without_a_decision(shop, harm, cause):
    folders = [shop.add(mark, **ONE_CAMERA) for mark in (1, 2, 3)]
    current = build_like_a_home(shop)[0].path
    harm(shop, folders)
    with pytest.raises(SourceUnavailable, match=f"traj_000002_g0 is episode 1.*{cause}.*`exclude`"):
        build_like_a_home(shop)
    assert shop.link.resolve() == current
    shutil.rmtree(folders[1])
    assert readback.marks(build_like_a_home(shop)[0].path) == [1, 3]


def test_a_setting_that_suits_no_member_withdraws_none(shop):
    shop.add(1, **ONE_CAMERA)
    current = build_like_a_home(shop)[0].path
    with pytest.raises(SourceUnavailable, match="ManiGuard's names do not fit"):
        build_like_a_home(shop, names="maniguard")
    assert shop.link.resolve() == current


def test_a_member_that_cannot_be_opened_is_known_in_a_renamed_task(shop, cli):
    shop.add(1, **ONE_CAMERA)
    folder = shop.add(2, task=1, **ONE_CAMERA)
    shop.build()
    (folder / "meta.json").write_text("{")
    folder.parent.rename(folder.parent.with_name("renamed"))
    assert "attempt_000002_g0 is episode 1" in cli(*shop.command()).err


def test_a_change_that_all_members_share_goes_through_and_newcomers_are_left_out(shop):
    folders = [shop.add(mark, **ONE_CAMERA) for mark in (5, 6)]
    build_like_a_home(shop)
    for folder in folders:
        export_again(shop, folder, resize=[32, 32])
    shop.add(1, **ONE_CAMERA)  # with the contract that the dataset had
    shutil.copytree(folders[0], folders[0].with_name("traj_000000_g0"))
    (build,) = build_like_a_home(shop)
    assert build.included == [folder.name for folder in folders]
    kinds = {key: left_out.kind for key, left_out in build.left_out.items()}
    assert kinds == {"traj_000000_g0": "Duplicate episode id", "traj_000001_g0": "Does not fit the dataset"}


def test_held_out_forces_the_validation_side(shop):
    folders = [shop.add(mark, **ONE_CAMERA) for mark in (1, 2)]
    assert [readback.marks(build.path) for build in build_like_a_home(shop, held_out=folders[:1])] == [[2], [1]]


def test_a_held_out_episode_stays_so_when_its_task_is_renamed(shop):
    def sides(fraction):
        conversion = shop.convert(validation_fraction=fraction, validation_by="task")
        return [readback.marks(dataset.path) for dataset in conversion.datasets]

    rule = Validation(fraction=0.5, by="task")
    held = [task for task in range(20) if holds_out_task("jars", f"task_{task:04d}", rule)]
    trained = [task for task in range(20) if task not in held]
    shop.add(1, task=trained[0], **ONE_CAMERA)
    folder = shop.add(2, task=held[0], **ONE_CAMERA)
    assert sides(0.5) == [[1], [2]]
    folder.parent.rename(folder.parent.with_name(f"task_{trained[1]:04d}"))
    assert sides(0.5) == [[1], [2]]
    shop.add(3, task=trained[0], **ONE_CAMERA)
    assert sides(0.5) == [[1, 3], [2]]
    assert sides(0) == [[1, 3, 2]]


def test_the_number_of_a_deleted_version_is_not_used_again(shop):
    shop.add(1, **ONE_CAMERA)
    shutil.rmtree(shop.build())
    shop.link.unlink()
    assert shop.build().name == "v0002"


@pytest.mark.parametrize(("is_member", "cause"), [(True, "would renumber"), (False, "fails validation")])
def test_a_refusal_survives_the_way_out_of_a_process_pool(shop, is_member, cause):
    folder = shop.add(1, steps=6, **ONE_CAMERA)
    if is_member:
        shop.add(2, **ONE_CAMERA)
        shop.build()
        (folder / VIDEO).unlink()
    else:
        shorten_video(folder, shop.add(2, steps=3, **ONE_CAMERA))
    with pytest.raises(SimAssetsError, match=cause) as refusal:
        shop.build()
    received = pickle.loads(pickle.dumps(refusal.value))
    assert (str(received), vars(received)) == (str(refusal.value), vars(refusal.value))
