"""What a recipe makes of each episode, with the dataset that its `like` names filling in what it leaves open."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sim_assets.common.errors import RejectedEpisode
from sim_assets.common.fingerprint import digest
from sim_assets.recipes.like import Like
from sim_assets.recipes.options import Recipe

# Raise when the same episode and recipe give another result, so that old ones are redone.
VERSION = 2
_SHAPING_KEYS = {"cameras", "resize", "fps", "codec", "robot_type", "state", "action", "features", "extra", "trim_idle"}


class DoesNotFit(RejectedEpisode):
    """The episode is sound, but lacks something that the recipe asks for. The message does not name the episode."""


@dataclass(frozen=True)
class Shape:
    name: str
    recipe: Recipe
    like: Like | None = None
    like_path: Path | None = None

    @cached_property
    def fingerprint(self) -> str:
        """Of all that affects a single episode."""
        return digest(VERSION, self.keys, self.like)

    @property
    def keys(self) -> dict[str, object]:
        """The recipe's keys that change an episode, as the user wrote them."""
        return self.recipe.model_dump(include=_SHAPING_KEYS, exclude_defaults=True, by_alias=True)

    @property
    def fps(self) -> int | None:
        return self.recipe.fps or (self.like.fps if self.like else None)

    def setting(self, key: str) -> str:
        """A key of the recipe, as messages name it."""
        return f"`recipes.{self.name}.{key}`"
