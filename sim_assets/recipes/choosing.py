"""Whether a recipe's `where` takes an episode."""

from collections.abc import Mapping

from sim_assets.episodes.acceptance import rule_input, verdict
from sim_assets.episodes.model import Episode
from sim_assets.recipes.shape import Shape


def why_not_chosen(shape: Shape, episode: Episode, scores: Mapping[str, object] | None) -> str | None:
    """For a recipe that has a `where`, and an episode with its edits. Raises `BrokenRule` if the rule fails on it."""
    where = shape.recipe.where
    assert where is not None
    document = rule_input(episode) | {"scores": scores}
    if verdict(where, document, episode.location, is_users=True, setting=shape.setting("where")):
        return None
    return f"The recipe's `where` is false: `{where}`."
