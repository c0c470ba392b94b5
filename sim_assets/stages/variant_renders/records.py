"""What a row of `variant_renders` holds, and how a dataset finds the one that it needs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sim_assets.common.fingerprint import digest
from sim_assets.home.rows import Row
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.rendered import Rendered
from sim_assets.stages.base.step import Step

if TYPE_CHECKING:
    from sim_assets.recipes.options import Recipe
    from sim_assets.recipes.shape import Shape


@dataclass
class Variant(Rendered):
    of: str = ""
    """What `wish_of` gave when it was planned."""
    frames: int = 0
    seed: int | None = None
    promised: list[dict[str, Any]] | None = None
    """The fields of each `Camera` that takes the place of the recorded ones."""
    in_scene: dict[str, str] = field(default_factory=dict)
    was_there: bool = False
    """Whether its files were found ready, as another recipe or an earlier name had left them."""


def key_of(episode_key: str, recipe: str, variant: int) -> str:
    """Variant 0 is the scene as it is."""
    return f"{episode_key}/{recipe}/{variant}"


def rendered_variants(recipe: Recipe, source: Row[Recorded]) -> range:
    details = source.details
    has_cameras = bool(details.cameras or details.rerender)
    return range(0 if recipe.replaces_pictures(has_cameras) else 1, recipe.variant_count + 1)


def wish_of(step: Step, shape: Shape, source: Row[Recorded], variant: int) -> str:
    """Of the recording and the settings that a render has to follow. It asks no simulator."""
    recipe = shape.recipe
    looks = recipe.variants.model_dump(exclude={"count"}) if recipe.variants and variant else None
    edit = step.context.edit_of(source.details.episode_id).changes()
    return digest(source.fingerprint, edit, shape.fingerprint, step.settings.export, recipe.where, recipe.render, looks)
