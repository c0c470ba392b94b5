"""A recipe of the settings, as the assets that follow it read it."""

from dataclasses import replace

from sim_assets.common.errors import SimAssetsError
from sim_assets.home.context import Context
from sim_assets.recipes.like import read_like
from sim_assets.recipes.shape import Shape


def shape_of(context: Context, name: str) -> Shape:
    """Raises `SimAssetsError` for a recipe that no episode could follow."""
    recipe = context.settings.recipes[name]
    shape = Shape(name, recipe)
    newer = [feature for feature in recipe.features if feature in ("depth", "subtasks")]
    if recipe.datasets(context.settings.datasets).format == "v2.1" and (newer or recipe.layout == "packed"):
        lacking = f"`{newer[0]}`" if newer else "`packed` layout"
        raise SimAssetsError(
            f"{context.home.settings_path}: LeRobot v2.1 has no {lacking}. Set {shape.setting('format')} to v3.0, or "
            "leave that out."
        )
    if recipe.like is None:
        return shape
    path = context.home.resolve(recipe.like).resolve()
    return replace(shape, like=read_like(path, f"recipes.{name}.like"), like_path=path)
