import subprocess
import sys

import dagster as dg
import pytest

from sim_assets.common.textfiles import read_yaml
from sim_assets.definitions import defs
from sim_assets.deployment import instance
from sim_assets.home.options import Cluster


def test_the_shape_of_the_graph():
    dg.Definitions.validate_loadable(defs)
    nodes = {node.key.path[0]: node for node in defs.resolve_asset_graph().asset_nodes}
    assert {name: sorted(key.path[0] for key in node.parent_keys) for name, node in nodes.items()} == {
        "collected_episodes": [],
        "source_episodes": ["collected_episodes"],
        "accepted_exports": ["source_episodes", "state_renders"],
        "lerobot_datasets": ["accepted_exports", "variant_renders"],
        "variant_renders": ["source_episodes"],
        "state_renders": ["source_episodes"],
        "action_replays": ["source_episodes"],
        "debug_views": ["source_episodes"],
        "qa_reports": ["accepted_exports", "action_replays", "golden_sets", "state_renders"],
        "published_datasets": ["lerobot_datasets"],
        "policy_evaluations": ["lerobot_datasets"],
        "golden_sets": [],
        "captures": [],
        "capture_qa_reports": ["captures", "golden_sets"],
        "capture_diff_gifs": ["capture_qa_reports"],
        "diff_gifs": ["qa_reports"],
    }
    assert {name for name, node in nodes.items() if node.pools == {"gpu"}} == {
        "collected_episodes",
        "variant_renders",
        "state_renders",
        "action_replays",
        "debug_views",
        "policy_evaluations",
    }
    assert all(node.description and node.check_keys for node in nodes.values())


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("sim_assets.definitions", "av cv2 h5py mujoco numpy pyarrow"),
        ("sim_assets.cli.main, sim_assets.cli.app", "av cv2 dagster h5py mujoco numpy pyarrow pydantic"),
        ("sim_assets.api, sim_assets.home.context, sim_assets.stages.graph.status", "dagster mujoco torch"),
    ],
)
def test_layers_import_only_what_they_need(tmp_path, modules, unwanted):
    script = f"import sys, {modules}; print(sorted(set({unwanted.split()}) & set(sys.modules)))"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("[]\n", "")
    assert not list(tmp_path.iterdir())


def test_the_users_own_storage_and_limits_come_back_after_a_cluster(tmp_path):
    path = tmp_path / "dagster.yaml"
    path.write_text(
        "storage: {sqlite: {base_dir: /fast}}\n"
        "concurrency: {pools: {default_limit: 3}, runs: {max_concurrent_runs: 5}}\n"
    )
    own = read_yaml(path)
    for gpus in (2, 4):
        instance._write_config(path, Cluster(redis="redis://a", postgres="postgresql+psycopg2://b", gpus=gpus))
    assert list(read_yaml(path)["storage"]) == ["postgres"]
    assert read_yaml(path)["concurrency"]["pools"]["default_limit"] == 4
    instance._write_config(path, None)
    assert read_yaml(path) == own and list(tmp_path.iterdir()) == [path]
