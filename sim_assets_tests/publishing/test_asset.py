"""`published_datasets`, through `run`, `backfill` and the sensor."""

import json
import shutil
from pathlib import Path

import dagster as dg
import pytest

from sim_assets.api import SimAssetsError
from sim_assets_tests import readback
from sim_assets_tests.defs.conftest import daemon  # noqa: F401
from sim_assets_tests.factories import overwrite, record_attempt
from sim_assets_tests.publishing.conftest import contents, pointer
from sim_assets_tests.stages.conftest import Platform

PUBLISHING = ["published_datasets"]
TRAINING = ["source_episodes", "accepted_exports", "lerobot_datasets", *PUBLISHING]


def recipes(target, **more):
    return {"train": {"families": "jars", "publish": target} | more}


def published_marks(target):
    return readback.marks(Path(target, pointer(target, "train")["path"]))


def test_run_publishes_and_a_failed_upload_harms_nothing(cli):
    def configure(target):
        settings = {"sources": [{"path": "../in"}], "recipes": recipes(target)}
        Path("home/sim_assets.yaml").write_text(json.dumps(settings))

    record_attempt("in", 1, steps=3)
    Path("home").mkdir()
    configure("s3://bucket/robots")
    failed = cli("run", "--home", "home", "--json")
    (check,) = failed.json["failed_checks"]
    assert failed.code == 1 and check["check"] == "all_published" and "no AWS credentials" in check["reason"]
    assert failed.json["published"] == [{"name": "train", "version": None, "path": None, "current": False}]
    assert readback.marks(Path("home/datasets/train")) == [1]

    configure("../out")
    done = cli("run", "--home", "home")
    copy = Path("out", pointer("out", "train")["path"]).resolve()
    assert done.code == 0 and str(copy) in done.out
    assert contents(copy) == contents("home/datasets/train")
    assert cli("run", "--home", "home", "--json").json["runs"] == 0

    (copy / "README.md").unlink()
    assert cli("backfill", "published_datasets", "--force", "--home", "home").code == 0
    assert contents(copy) == contents("home/datasets/train")


def test_the_sensor_publishes_each_version_and_tries_again(daemon):  # noqa: F811
    record_attempt("in", 1, steps=3)
    daemon.configure(recipes=recipes("../out") | {"unpublished": {"families": "jars"}})
    Path("out").write_text("in the way")
    runs = []
    while "publish_datasets train" not in runs:
        runs += daemon.tick()
        assert "up to date" not in (daemon.reason or "")
    assert "build_datasets train" in runs[: runs.index("publish_datasets train")]
    Path("out").unlink()
    assert [run for run in daemon.settle() if run.startswith("publish")] == ["publish_datasets train"]
    assert published_marks("out") == [1]

    record_attempt("in", 2, steps=3)
    assert daemon.settle().count("publish_datasets train") == 1
    assert published_marks("out") == [1, 2]
    (latest,) = daemon.instance.fetch_materializations(dg.AssetKey("published_datasets"), 1).records
    metadata = latest.asset_materialization.metadata
    assert Path(metadata["dagster/uri"].value).samefile(Path("out", pointer("out", "train")["path"]))
    assert metadata["episodes"].value == 2


def test_the_target_follows_the_recipe(tmp_path):
    platform = Platform(tmp_path)
    attempts = [record_attempt("in", task, task=task, steps=3) for task in (1, 2)]
    split = recipes("../out", validation={"tasks": ["task_0002"]})
    platform.configure(recipes=split)
    assert platform.update(TRAINING)["published_datasets"] == 2
    held_out = Path("out", pointer("out", "train")["validation"]["path"])
    assert (published_marks("out"), readback.marks(held_out)) == ([1], [2])

    shutil.rmtree("out")
    platform.update(PUBLISHING)
    assert published_marks("out") == [1]

    record_attempt("in", 3, task=1, steps=3)
    platform.update(TRAINING[:-1])
    overwrite(platform.dataset("train") / "README.md", shift_s=0)
    platform.update(PUBLISHING)
    assert platform.failed_checks() == {"all_published"} and published_marks("out") == [1]
    assert [(copy["version"], copy["current"]) for copy in platform.status()["published"]] == [("v0001", False)] * 2
    platform.update(TRAINING)
    assert platform.failed_checks() == set() and published_marks("out") == [1, 3]

    platform.configure(recipes=recipes(str(attempts[0].resolve() / "copy")))
    platform.update(TRAINING)
    assert "only ever read" in platform.status()["failed_checks"][0]["reason"]

    platform.configure(recipes=split, exclude=["jars"])
    platform.update(TRAINING)
    assert "follows_dataset" in platform.failed_checks() and published_marks("out") == [1, 3]

    platform.configure(recipes=recipes(None))
    platform.update(TRAINING)
    assert platform.status()["published"] == [] and published_marks("out") == [1, 3]


def test_a_familys_dataset_is_not_published_for_a_recipe_of_its_name(tmp_path):
    platform = Platform(tmp_path)
    record_attempt("in", 1, steps=3)
    platform.update(TRAINING)
    platform.configure(recipes={"jars": recipes("../out")["train"]})
    with pytest.raises(SimAssetsError, match="Rename the recipe"):
        platform.update(TRAINING)
    assert not Path("out").exists()
