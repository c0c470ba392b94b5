"""Our datasets in the real loaders, row by row."""

import json
import os

import h5py
import numpy as np
import pytest

from sim_assets.api import export, to_lerobot, validate
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.factories import (
    BOUNDARY_SHIFT,
    CAMERAS,
    SWATCHES,
    action_at,
    read_code,
    record_attempt,
    state_at,
    write_demos,
)
from sim_assets_tests.slow.processes import checked, environment_python

pytestmark = pytest.mark.slow
LOADERS = {"v3.0": "lerobot-0.7.1", "v2.1": "lerobot-0.3.3"}


def run_lerobot(tmp_path, format, *arguments):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": str(tmp_path / "hf")}
    checked(environment_python(LOADERS[format]), *arguments, env=os.environ | offline)


def load(tmp_path, format, roots, backend="pyav"):
    script = CHECKOUT / "sim_assets_tests/slow/load_with_lerobot.py"
    run_lerobot(tmp_path, format, script, backend, tmp_path / "rows.json", *roots)
    return json.loads((tmp_path / "rows.json").read_text())


def codes(row, camera):
    """What the previous and the current frame show."""
    return [read_code(np.array(grid)) for grid in row["pictures"][camera]]


@pytest.mark.parametrize("backend", ["pyav", "torchcodec"])
@pytest.mark.parametrize(("format", "names"), [("v3.0", "lerobot"), ("v2.1", "maniguard")])
def test_every_row_after_appends(tmp_path, format, names, backend):
    plan = [(9, 23, "Öffne 罐"), (4, 5, "Close it."), (6, 12, "Öffne 罐")]
    for mark, steps, prompt in plan:
        record_attempt("in", mark, steps=steps, prompt=prompt, boundaries=(3,), fps=30)
        export("in", "exports", accepted_datagen=True)
        (dataset,) = to_lerobot("exports", "jars", "out", format=format, names=names).datasets
    (loaded,) = load(tmp_path, format, [dataset.link], backend)
    wanted = [(index, *episode, step) for index, episode in enumerate(plan) for step in range(episode[1])]
    for row, (index, mark, steps, prompt, step) in zip(loaded["rows"], wanted, strict=True):
        assert (row["episode"], row["frame"], row["prompt"]) == (index, step, prompt)
        assert np.allclose(row["state"], state_at(mark, step) + BOUNDARY_SHIFT * (step == 3))
        assert np.allclose(row["actions"], [action_at(mark, min(step + ahead, steps - 1)) for ahead in range(3)])
        for number, camera in enumerate(CAMERAS):
            assert codes(row, camera) == [(mark, at, number, 0 if at == 3 else -1) for at in (max(step - 1, 0), step)]
            assert np.abs(row["pictures"][camera][1][7] - SWATCHES).max() <= 8
    assert np.allclose(loaded["mean"], np.mean([row["state"] for row in loaded["rows"]], axis=0))


@pytest.fixture(scope="module")
def many_exports(tmp_path_factory):
    root = tmp_path_factory.mktemp("many")
    write_demos(root / "many.hdf5", {mark: (2 + mark % 2, True) for mark in range(1003)}, camera=True)
    export(root / "many.hdf5", root / "exports", accepted_datagen=True, screen=False)
    return root / "exports"


@pytest.mark.parametrize("format", LOADERS)
def test_a_dataset_past_one_chunk(tmp_path, many_exports, format):
    to_lerobot(many_exports, "many", "out", format=format, limit=999)
    (dataset,) = to_lerobot(many_exports, "many", "out", format=format).datasets
    assert (dataset.path / "data/chunk-001").is_dir() and validate(dataset.path).passed
    (loaded,) = load(tmp_path, format, [dataset.path])
    wanted = [(mark, step) for mark in range(1003) for step in range(2 + mark % 2)]
    for row, (mark, step) in zip(loaded["rows"], wanted, strict=True):
        assert (row["episode"], row["frame"], codes(row, "table_cam")[1][:2]) == (mark, step, (mark % 256, step))
        assert np.allclose(row["actions"][0], action_at(mark, step)[:7])


def test_the_datasets_of_the_samples(tmp_path, samples, cli):
    demos = samples / "public/isaaclab-stack-cube/dataset.hdf5"
    assert (
        cli("run", samples / "source-collection").code == cli("run", demos, "--fps", 20, "--prompt", "Stack.").code == 0
    )
    datasets = {each["family"]: each["path"] for each in cli("status", "--json").json["datasets"]}
    loaded = dict(zip(datasets, load(tmp_path, "v3.0", datasets.values()), strict=True))

    stacking = loaded.pop("dataset")["rows"]
    assert len(stacking) == 2163 and {row["prompt"] for row in stacking} == {"Stack."}
    with h5py.File(demos) as file:
        demo, joints = file["data/demo_0"], "articulation/robot/joint_position"
        before = [demo[f"initial_state/{joints}"][0], *demo[f"states/{joints}"][:-1]]
        assert np.array_equal([row["state"] for row in stacking[:236]], before)
        assert np.array_equal([row["actions"][0] for row in stacking[:236]], demo["actions"])

    assert len(loaded) == 4
    for family, dataset in loaded.items():
        rows = iter(dataset["rows"])
        for folder in sorted((samples / "source-collection-export" / family).glob("*/*")):
            prompt = json.loads((folder / "meta.json").read_text())["prompt"]
            with h5py.File(folder / "traj.hdf5") as table:
                for step, boundary in enumerate(table["source_boundary_id"]):
                    row = next(rows)
                    assert (row["prompt"], row["state"]) == (prompt, table["state"][step].tolist())
                    assert row["actions"][0] == table["actions"][step].tolist()
                    for number, camera in enumerate(CAMERAS):
                        assert codes(row, camera)[1][:2] == (step, number << 5 | boundary + 1)
        assert next(rows, None) is None


def test_validate_passes_what_lerobot_itself_writes_and_edits(tmp_path):
    for mark in range(3):
        record_attempt("in", mark, steps=12, prompt=f"Task {mark}", cameras=CAMERAS[:2])
    export("in", "exports", accepted_datagen=True)
    (ours,) = to_lerobot("exports", "jars", "out").datasets
    script = """
import sys
from lerobot.datasets.dataset_tools import merge_datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset
ours = LeRobotDataset("a/ours", root=sys.argv[1], video_backend="pyav")
merge_datasets([ours, ours], "a/merged", output_dir="merged")
keys = ["observation.state", "action", *ours.meta.video_keys]
features = {key: {part: ours.features[key][part] for part in ("dtype", "shape", "names")} for key in keys}
written = LeRobotDataset.create("a/written", 20, features, root="written")
for row in (ours[index] for index in range(len(ours))):
    values = {key: row[key].permute(1, 2, 0) if key in ours.meta.video_keys else row[key] for key in keys}
    written.add_frame({key: value.numpy() for key, value in values.items()} | {"task": row["task"]})
    if row["frame_index"] == 11:
        written.save_episode(parallel_encoding=False)
written.finalize()
"""
    run_lerobot(tmp_path, "v3.0", "-c", script, ours.path)
    for name in ("merged", "written"):
        assert [each for each in validate(name).findings if each.severity == "error"] == []
