"""The sensor keeps a recipe's variants current."""

from pathlib import Path

import pytest
from PIL import Image

from sim_assets_tests import readback
from sim_assets_tests.stages.balls import collect_balls


@pytest.mark.slow
def test_a_recipe_is_built_after_its_renders_and_follows_its_textures(daemon):
    collect_balls(Path.cwd(), attempts=1)
    Path("pictures").mkdir()
    Image.new("RGB", (8, 8), "green").save("pictures/cloth.png")
    variants = {"count": 1, "materials": {"textures": "../pictures", "textured": 1}}
    off = {"renders": {"enabled": False}, "replays": {"enabled": False}, "debug_views": {"episodes": 0}}
    daemon.configure(recipes={"varied": {"families": "balls", "variants": variants}}, **off)
    expected = ["render_variants balls|task_0000", "build_datasets varied"]
    assert [run for run in daemon.settle() if run in expected] == expected
    dataset = daemon.home.root / "datasets/varied"
    assert readback.info(dataset)["total_episodes"] == 2

    Image.new("RGB", (8, 8), "yellow").save("pictures/cloth.png")
    assert daemon.settle() == expected and dataset.resolve().name == "v0002"
