import os
from pathlib import Path
from unittest import mock

from sim_assets.api import validate
from sim_assets_tests import readback
from sim_assets_tests.factories import record_attempt

HOME = Path("sim-assets-home")


def test_a_backfill_does_just_what_it_names_and_can_be_forced(cli):
    for task in (0, 1):
        record_attempt("in", task, task=task)
    cli("run", "in")
    record_attempt("in", 2, task=1)
    assert cli("backfill", "accepted_exports", "--json").json["runs"] == 0
    done = cli(
        "backfill", "source_episodes", "accepted_exports", "--partition", "jars/task_0001", "--force", "--json"
    ).json
    assert (done["runs"], done["redone"]) == (1, {"source_episodes": 2, "accepted_exports": 2})
    assert readback.marks(HOME / "datasets/jars") == [0, 1]
    versions = [
        cli("backfill", "lerobot_datasets", "--force", "--json").json["datasets"][0]["path"][-5:] for _ in range(2)
    ]
    assert versions == ["v0002", "v0003"]
    assert (
        "Choose among" in cli("backfill", "exports").err
        and "No partition" in cli("backfill", "qa_reports", "--partition", "x").err
    )
    assert "has no `cluster`" in cli("worker", "cpu").err


def rot(path):
    status = path.stat()
    path.write_bytes(path.read_bytes()[:-40] + bytes(40))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_damage_that_keeps_size_and_time_is_found_and_mended_in_every_version(cli):
    for draw in (1, 2):
        record_attempt("in", draw)
        cli("run", "in")
    assert cli("verify").code == 0
    rot(min(HOME.glob("exports/*/*/*/image_left.mp4")))
    assert [each["rebuilt"] for each in cli("verify", "--json").json["damaged"]] == [True] * 3
    versions = sorted(HOME.glob("datasets/.versions/jars/v*"))
    assert [readback.marks(version) for version in versions] == [[1], [1, 2], [1, 2]]
    assert not any(validate(path).findings for path in (HOME, *versions))
    assert cli("verify").code == 0


def test_damage_to_an_older_version_alone_is_reported_whether_or_not_it_can_be_mended(cli, monkeypatch):
    for draw in (1, 2):
        record_attempt("in", draw)
        cli("run", "in")
    (lost := HOME.resolve() / "datasets/.versions/jars/v0001/data/chunk-000/file-000.parquet").unlink()
    with monkeypatch.context() as patch:
        patch.setattr("sim_assets.datasets.mending.link_or_copy", mock.Mock(side_effect=PermissionError))
        assert cli("verify", "--json").json["damaged"] == [{"path": str(lost), "rebuilt": False}]
    assert cli("verify", "--json").json["damaged"] == [{"path": str(lost), "rebuilt": True}]
    assert cli("verify").code == 0 and (HOME / "datasets/jars").resolve().name == "v0002"


def test_a_damaged_file_that_comes_out_differently_is_not_called_rebuilt(cli):
    record_attempt("in", 1)
    cli("run", "in")
    rot(HOME / "datasets/jars/README.md")
    for _ in range(2):
        (damage,) = cli("verify", "--json").json["damaged"]
        assert damage["path"].endswith("/v0001/README.md") and not damage["rebuilt"]
    assert (HOME / "datasets/jars").resolve().name == "v0002" and not validate(HOME / "datasets/jars").findings
