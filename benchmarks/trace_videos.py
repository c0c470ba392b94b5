"""Renders an episode's variants into videos, as `variant_renders` does but without Dagster, and prints the frames.

Usage: EPISODE OUTPUT COUNT SIDE CAMERA...
"""

import sys
from contextlib import closing
from pathlib import Path

from sim_assets.api import ReadOptions, read_episode
from sim_assets.episodes.edits import Edit
from sim_assets.exports.options import Export
from sim_assets.recipes.options import Recipe
from sim_assets.recipes.shape import Shape
from sim_assets.simulation.pool import pooled
from sim_assets.simulation.recorded import one_episode
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.variants.orders import RecipeRenders, order_of
from sim_assets.simulation.variants.rendering import render_order

path, output, count, side, *cameras = sys.argv[1:]
render = {"backend": "mitsuba", "cameras": cameras, "resolution": [int(side)] * 2}
recipe = Recipe.model_validate({"families": ["*"], "render": render, "variants": {"count": int(count)}})
renders = RecipeRenders.of(Shape("benchmark", recipe), Path())
episode = read_episode(one_episode(path), ReadOptions(prompt="Move."))


def render_variant(variant: int) -> int:
    folder = Path(output, str(variant))
    folder.mkdir(parents=True)
    order = order_of(episode, Edit(), renders, variant, Export(), simulators)
    render_order(order, folder, simulators)
    return order.episode.length * len(order.views)


with (
    closing(Simulators({})) as simulators,
    pooled(render_variant, range(int(count)), simulators, simulators.workers(renders.backend)) as frames,
):
    print(sum(frames))
