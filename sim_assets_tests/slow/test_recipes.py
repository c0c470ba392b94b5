"""The real LeRobot reads recipes back row by row, merges them with its own datasets, and trains on them."""

import json
import pickle

import numpy as np
import pytest

from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.factories import action_at, joints_after, picture, read_code
from sim_assets_tests.slow.test_lerobot import run_lerobot
from sim_assets_tests.stages.conftest import Platform
from sim_assets_tests.stages.recipes import ALL_FEATURES, INTRINSICS, depth_at, ids_at, write_rich_demos
from sim_assets_tests.stages.test_recipes import ASSETS

pytestmark = pytest.mark.slow
SCRIPT = CHECKOUT / "sim_assets_tests/slow/recipes_in_lerobot.py"
LENGTHS = {1: 23, 2: 12, 3: 4}
SLOWER = {"families": ["jars"], "cameras": {"table_cam": "top"}, "fps": 10, "action": {"absolute": True}}
SEEN = [(mark, step) for mark, steps in LENGTHS.items() for step in range(0, steps, 2)]
REAL = [(9, step) for step in range(7)]


@pytest.fixture
def platform(tmp_path):
    made = Platform(tmp_path)
    write_rich_demos(made.source / "jars.hdf5", LENGTHS)
    return made


def read(tmp_path, jobs):
    (tmp_path / "jobs.json").write_text(json.dumps(jobs, default=str))
    run_lerobot(tmp_path, "v3.0", SCRIPT, "read", tmp_path / "jobs.json", tmp_path / "rows.pickle")
    return pickle.loads((tmp_path / "rows.pickle").read_bytes())


def levels(row, key):
    return np.rint(np.moveaxis(row[key], 0, -1) * 255).astype(int)


def shown(rows):
    return [read_code(levels(row, "observation.images.top"))[:2] for row in rows]


def test_every_feature_in_every_row_and_a_few_steps_of_training(tmp_path, platform):
    full = SLOWER | {"features": ALL_FEATURES, "extra": {"observation.force": "obs/force", "note": "obs/note"}}
    recipes = {"packed": full, "apart": full | {"layout": "per_episode", "codec": "hevc"}}
    platform.configure(recipes=recipes | {"plain": SLOWER | {"features": ["rewards", "subtasks"], "codec": "av1"}})
    platform.update(ASSETS)
    jobs = [([platform.dataset(name)], backend) for name in recipes for backend in ("pyav", "torchcodec")]
    for rows in read(tmp_path, jobs):
        assert shown(rows) == SEEN
        for row, (mark, step) in zip(rows, SEEN, strict=True):
            last = min(step + 1, LENGTHS[mark] - 1)
            assert np.allclose(row["observation.state"], joints_after(mark, step))
            assert np.allclose(row["action"], action_at(mark, last)[:7])
            assert row["next.reward"] == sum(range(step + 1, last + 2))
            assert (
                np.abs(row["observation.images.top_depth"][0] - np.clip(depth_at(mark, step), 0.01, 10)).max() < 0.0012
            )
            assert np.array_equal(
                levels(row, "observation.images.top_segmentation") @ [1, 256, 65536], ids_at(mark, step)
            )
            assert np.array_equal(row["camera.top.intrinsics"], INTRINSICS)
            assert row["observation.eef_pose"][:2] == row["object_pose.cube"][:2] == [step, mark]
            assert (row["observation.force"], row["note"]) == ([mark, step], f"größe {step}")
            assert row["subtask"] == ("grasp" if step < 4 else "after grasp")

    small = {"dim_model": 32, "n_heads": 2, "dim_feedforward": 32, "n_encoder_layers": 1, "n_vae_encoder_layers": 1}
    policy = small | {"type": "act", "device": "cpu", "push_to_hub": "false", "chunk_size": 4, "n_action_steps": 4}
    run_lerobot(
        tmp_path,
        "v3.0",
        *(
            "-m",
            "lerobot.scripts.lerobot_train",
            "--dataset.repo_id=a/b",
            f"--dataset.root={platform.dataset('plain')}",
        ),
        *(f"--policy.{key}={value}" for key, value in (policy | {"pretrained_backbone_weights": "null"}).items()),
        *(
            "--steps=3",
            "--batch_size=4",
            "--num_workers=0",
            "--trackio.enable=false",
            f"--output_dir={tmp_path / 'trained'}",
        ),
    )
    step = json.loads((tmp_path / "trained/checkpoints/last/training_state/training_step.json").read_text())
    assert step["step"] == 3


def test_lerobot_merges_a_recipe_with_its_own_dataset_and_a_recipe_mixes_one_in(tmp_path, platform):
    planned = {
        "observation.state": [joints_after(*place) for place in REAL],
        "action": [action_at(*place)[:7] for place in REAL],
        "observation.images.top": [picture(*place, 0, size=(160, 192)) for place in REAL],
        "observation.images.top_depth": np.full((len(REAL), 160, 192, 1), 2, np.float32),
        "next.reward": np.ones((len(REAL), 1), np.float32),
        "next.done": np.arange(len(REAL))[:, None] == len(REAL) - 1,
    }
    np.savez(tmp_path / "planned.npz", **planned)
    run_lerobot(tmp_path, "v3.0", SCRIPT, "write", tmp_path / "planned.npz", tmp_path / "real")
    real = {codec: tmp_path / "real" / codec for codec in ("libsvtav1", "h264", "hevc")}
    recipes = {}
    for codec, root in real.items():
        recipes[f"like_{codec}"] = {"families": ["jars"], "like": str(root), "action": {"absolute": True}}
        recipes[f"with_{codec}"] = recipes[f"like_{codec}"] | {"families": ["jars", codec]}
    sources = [{"path": str(path)} for path in (platform.source, *real.values())]
    platform.configure(sources=sources, recipes=recipes)
    platform.update(ASSETS)
    assert not platform.failed_checks()
    assert not [text for dataset in platform.status()["datasets"] for text in dataset["warnings"] if "merge" in text]

    jobs = []
    for codec, root in real.items():
        ours = platform.dataset(f"like_{codec}")
        # torchcodec returns wrong frames of LeRobot's own HEVC, whose GOPs are open, even before any merge.
        for backend in ("pyav",) if codec == "hevc" else ("pyav", "torchcodec"):
            jobs += [([root, ours], backend), ([ours, root], backend), ([platform.dataset(f"with_{codec}")], backend)]
    for job, rows in zip(jobs, read(tmp_path, jobs), strict=True):
        assert shown(rows) in (REAL + SEEN, SEEN + REAL), job
        for row, place in zip(rows, shown(rows), strict=True):
            assert np.allclose(row["observation.state"], joints_after(*place))
            assert (row["task"] == "On the real robot.") == (place in REAL)
            if "observation.images.top_depth" in row:
                depth = 2 if place in REAL else depth_at(*place)[20, 0]
                assert abs(row["observation.images.top_depth"][0][80][0] - depth) < 0.002
        assert sum(row["next.done"] for row in rows) == 4
