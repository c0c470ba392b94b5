"""`sources`, `status --disk` and `prune`."""

import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from sim_assets.api import publish
from sim_assets.deployment.instance import open_instance
from sim_assets.home.context import Context
from sim_assets.home.layout import Home
from sim_assets.stages.base.step import Step
from sim_assets.stages.graph.assets import STAGES
from sim_assets_tests import readback
from sim_assets_tests.factories import edit_json, record_attempt, tree
from sim_assets_tests.stages.conftest import Platform

ASSETS = ("source_episodes", "accepted_exports", "lerobot_datasets")


@pytest.fixture
def platform(tmp_path, monkeypatch):
    monkeypatch.setenv("SIM_ASSETS_HOME", str(tmp_path / "home"))
    return Platform(tmp_path)


def record(source, mark, **options):
    return record_attempt(source, mark, cameras=["front"], steps=3, **options)


def grow(platform, marks):
    """A version for each mark."""
    for mark in marks:
        record(platform.source, mark)
        platform.update(ASSETS)


def versions(platform, name="jars"):
    return sorted(path.name for path in platform.home.root.glob(f"datasets/.versions/{name}/v*"))


def du(path):
    return int(subprocess.check_output(["du", "-s", "--block-size=1", path]).split()[0])


def kept(result):
    return {"/".join(Path(item["path"]).parts[-2:]): item["reason"] for item in result.json["kept"]}


def test_removing_a_source_says_what_the_next_run_withdraws(platform, cli, tmp_path):
    for mark, source in enumerate(["in", "extra", "unmounted"], 1):
        record(source, mark)
    settings = platform.home.settings_path
    settings.write_text("# ours\nsources:\n  - path: ../in\n  - path: ../extra\n    fps: 20\n  - path: ../unmounted\n")
    platform.update(ASSETS)
    shutil.move("unmounted", "away")
    listed = cli("sources", "list", "--json").json["sources"]
    assert listed[1] == {
        "path": str(tmp_path / "extra"),
        "exists": True,
        "settings": {"fps": 20},
        "episodes": 1,
        "accepted": 1,
        "families": ["jars"],
    }
    assert f"{tmp_path}/unmounted (not there now)\n  1 episode, 1 accepted, in jars" in cli("sources", "list").out

    files = tree(tmp_path)
    for path, remedy in [("nowhere", "sources list"), ("extra/jars", "`exclude`")]:
        refused = cli("sources", "remove", path)
        assert refused.code == 2 and remedy in refused.err
    said = cli("sources", "remove", "extra", "--dry-run").out
    assert "lerobot_datasets/jars 1\n  jars/task_0000/attempt_000002_g0: Its source" in said
    assert tree(tmp_path) == files

    recordings = tree("extra")
    foretold = cli("sources", "remove", "extra/", "--json").json["withdrawn"]
    assert settings.read_text() == "# ours\nsources:\n  - path: ../in\n  - path: ../unmounted\n"
    assert [change["asset"] for change in foretold] == list(ASSETS)
    assert cli("run", "--json").json["withdrawn"] == foretold
    assert platform.marks() == [1, 3] and tree("extra") == recordings

    assert cli("sources", "remove", "unmounted").code == 0
    platform.update(ASSETS)
    assert platform.marks() == [1]


def test_prune_frees_what_it_says_and_leaves_nothing_to_redo(platform, cli):
    root = platform.home.root
    platform.configure(recipes={name: {"families": ["jars"], "resize": [32, 32]} for name in ("old", "train")})
    grow(platform, [1, 2, 3])
    platform.configure(recipes={"train": {"families": ["jars"], "resize": [32, 32], "keep_versions": 2}})
    platform.update(ASSETS)
    cli("versions", "pin", root / "datasets/jars", 1)
    disk = cli("status", "--disk", "--json").json["disk"]
    assert disk["total"] == du(root) == sum(disk["kinds"].values())
    assert disk["kinds"]["exports"] == du(root / "exports") and disk["kinds"]["old_versions"] > 0
    assert "\n  old versions  " in cli("status", "--disk").out

    cautious = cli("prune", "--dry-run", "--json")
    assert [item["path"] for item in cautious.json["deleted"]] == [str(root / "datasets/.shaped/old")]
    assert kept(cautious)["jars/v0002"] == "recent"
    foretold = cli("prune", "--older-than", 0, "--dry-run", "--json").json
    before = tree(root / "datasets")
    assert versions(platform) == ["v0001", "v0002", "v0003"]

    size = du(root) - du(root / "locks") - du(root / "manifests")
    pruned = cli("prune", "--older-than", 0, "--json")
    assert pruned.json == foretold | {"dry_run": False}
    assert pruned.json["freed"] == pytest.approx(size - du(root) + du(root / "locks") + du(root / "manifests"), 0.05)
    assert kept(pruned) == {"jars/v0001": "pinned", "train/v0002": "newest"}
    assert [versions(platform, name) for name in ("jars", "old")] == [["v0001", "v0003"], ["v0003"]]
    assert [path.name for path in root.glob("datasets/.shaped/*")] == ["train"]
    after = tree(root / "datasets")
    assert all(before[path] == file for path, file in after.items() if path.name != "sound_files.bin")
    context = Context(platform.home)
    for stage in map(STAGES.get, ASSETS):  # so that the next run hashes no video
        assert all(stage.is_current(Step(context, partition)) for partition in stage.partitions(context)), stage.name
    assert platform.marks() == readback.marks(platform.dataset("old")) == [1, 2, 3]

    platform.configure(recipes={"old": {"families": ["jars"], "resize": [32, 32]}})
    grow(platform, [4])
    assert platform.marks("old") == [1, 2, 3, 4]


def test_prune_spares_what_is_being_built_published_or_read(platform, cli, tmp_path):
    grow(platform, [1, 2, 3])
    store = platform.dataset().parent
    retired = (datetime.now(UTC) - timedelta(days=8)).isoformat()
    edit_json(store / "history.json", retired={"v0001": retired, "v0002": retired})
    for asset in ("lerobot_datasets", "published_datasets"):
        with platform.home.lock(asset, "jars"):
            assert kept(cli("prune", "--json")) == {"jars/v0001": "in_use", "jars/v0002": "in_use"}

    meanwhile = []

    def prune_meanwhile(label, done, total):
        if total > 1 and not meanwhile:
            meanwhile.append(kept(cli("prune", "--json")))

    training = ["flock", "--shared", store / "v0002", "sh", "-c", "echo; read line"]
    with subprocess.Popen(training, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        copy = publish(store / "v0001", tmp_path / "out", progress=prune_meanwhile)
    assert meanwhile == [{"jars/v0001": "in_use", "jars/v0002": "in_use"}]
    assert readback.marks(copy.path) == [1]
    assert cli("prune").out.startswith("Freed ") and versions(platform) == ["v0003"]


def test_a_version_that_stays_keeps_its_validation_data(platform, cli):
    platform.configure(datasets={"validation": {"tasks": ["jars/task_0001"]}})
    for mark in (1, 2, 3):
        record(platform.source, mark + 10, task=1)
        grow(platform, [mark])
    store = platform.dataset().parent
    for folder in (store, store.with_name("jars.validation")):
        edit_json(folder / "history.json", retired={f"v000{day}": f"2020-01-0{day}T00:00:00Z" for day in (1, 2)})
    cli("versions", "pin", store / "v0001", 1)
    assert kept(cli("prune", "--json")) == {"jars/v0001": "pinned", "jars.validation/v0001": "paired"}
    assert versions(platform, "jars.validation") == ["v0001", "v0003"]


def test_prune_deletes_old_runs_but_not_a_partitions_latest(cli):
    home = Home.locate()
    for mark in (1, 2):
        record("in", mark)
        cli("run", "in")

    def runs():
        with open_instance(home) as instance:
            return [run.run_id for run in instance.get_runs()]

    newest_first = runs()
    assert cli("prune", "--json").json["history"] == {"runs": 0, "bytes": 0}
    assert cli("prune", "--older-than", 0, "--dry-run", "--json").json["history"]["runs"] == len(newest_first) // 2
    size = du(home.dagster)
    history = cli("prune", "--older-than", 0, "--json").json["history"]
    assert history["bytes"] == size - du(home.dagster) > 0
    assert runs() == newest_first[: history["runs"]]
    assert {path.stem for path in home.dagster.glob("history/runs/*-*.db")} == set(runs())
    assert cli("run", "--json").json["runs"] == 0


def test_status_counts_the_warnings_that_it_does_not_show(platform, cli):
    record_attempt(platform.source, 1)
    platform.update(("source_episodes",))
    platform.configure(exclude=[f"nowhere_{number}" for number in range(14)])
    assert "and 2 more warnings" in cli("status", "--home", platform.home.root).out
