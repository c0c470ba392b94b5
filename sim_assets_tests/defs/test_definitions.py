import subprocess
import sys

import dagster as dg
import pytest

from sim_assets.definitions import defs
from sim_assets.defs.instance import open_instance
from sim_assets.defs.sensors import discover_partitions
from sim_assets.pipeline.context import Context
from sim_assets.pipeline.sources import add_sources
from sim_assets.store.home import Home
from sim_assets_tests.factories import record_attempt


def test_the_shape_of_the_graph():
    dg.Definitions.validate_loadable(defs)
    nodes = {node.key.path[0]: node for node in defs.resolve_asset_graph().asset_nodes}
    assert {name: sorted(key.path[0] for key in node.parent_keys) for name, node in nodes.items()} == {
        "collected_episodes": [],
        "source_episodes": ["collected_episodes"],
        "accepted_exports": ["source_episodes"],
        "lerobot_datasets": ["accepted_exports"],
        "state_renders": ["source_episodes"],
        "action_replays": ["source_episodes"],
        "debug_views": ["source_episodes"],
        "qa_reports": ["accepted_exports", "action_replays", "golden_sets", "state_renders"],
        "golden_sets": [],
        "captures": [],
        "capture_qa_reports": ["captures", "golden_sets"],
        "capture_diff_gifs": ["capture_qa_reports"],
        "diff_gifs": ["qa_reports"],
    }
    assert {name for name, node in nodes.items() if node.pools == {"gpu"}} == {
        "collected_episodes",
        "state_renders",
        "action_replays",
        "debug_views",
    }
    assert all(node.description and node.check_keys for node in nodes.values())


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("sim_assets.definitions", "av cv2 h5py mujoco numpy pyarrow"),
        ("sim_assets.cli.main", "av cv2 dagster h5py mujoco numpy pyarrow pydantic"),
        ("sim_assets.api, sim_assets.pipeline.stages, sim_assets.pipeline.status", "dagster mujoco torch"),
    ],
)
def test_layers_import_only_what_they_need(tmp_path, modules, unwanted):
    script = f"import sys, {modules}; print(sorted(set({unwanted.split()}) & set(sys.modules)))"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("[]\n", "")
    assert not list(tmp_path.iterdir())


def test_the_sensor_adds_partitions_and_explains_idle_ticks(tmp_path):
    home = Home(tmp_path / "home")

    def tick(instance):
        return discover_partitions(dg.build_sensor_context(instance=instance), home=Context(home)).skip_message

    assert "no home" in tick(dg.DagsterInstance.ephemeral())
    add_sources(home, [record_attempt(tmp_path / "in", 0)], {})
    with open_instance(home) as instance:
        assert not instance.telemetry_enabled and instance.run_monitoring_enabled
        assert [tick(instance), tick(instance)] == ["Added 2 partition keys.", "No new family or task."]
        assert instance.get_dynamic_partitions("task") == ["task_0000"]
