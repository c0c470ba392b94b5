"""From an episode and a recipe to the plan of its shaped export, which a dataset is built from like any other."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from sim_assets.common.fingerprint import digest
from sim_assets.episodes.adjusting import noting, with_rows
from sim_assets.episodes.editing import edited, paraphrased
from sim_assets.episodes.edits import Edit
from sim_assets.episodes.model import Episode
from sim_assets.episodes.movement import active_rows
from sim_assets.exports.options import Export
from sim_assets.exports.videos import Stock, Video
from sim_assets.exports.writer import Plan
from sim_assets.recipes.cameras import choose_videos
from sim_assets.recipes.extras import Extras, digests_of
from sim_assets.recipes.features import Extra, choose_extras
from sim_assets.recipes.rate import rate_factor, slowed
from sim_assets.recipes.shape import DoesNotFit, Shape
from sim_assets.recipes.vectors import Vector


@dataclass(frozen=True)
class Shaping:
    episode: Episode
    """As the dataset has it."""
    videos: Mapping[str, Video]
    features: Mapping[str, Extra]
    rows: range
    """As `Extras` takes them."""
    warnings: list[str]

    def plan(self, export: Export, stock: Stock) -> Plan:
        """Writing it may raise `DoesNotFit`."""
        extras = Extras(self.episode, self.features, self.rows, stock, self._digests)
        options = export.model_dump(include={"state_field", "action_source"})
        return Plan(self.episode, self.videos, options, stock, extras.write, extras.keys())

    def signals_digest(self) -> str:
        """Reads all that it takes of the recording's signals. An episode's fingerprint need not cover those."""
        vectors = self.episode.state, self.episode.action
        return digest([hashlib.sha256(vector.values.tobytes()).hexdigest() for vector in vectors], self._digests)

    @cached_property
    def _digests(self) -> dict[str, str]:
        return digests_of(self.features, self.rows)


def shape_episode(recorded: Episode, edit: Edit, shape: Shape, export: Export) -> Shaping:
    """Reads no picture. Raises `DoesNotFit`."""
    videos = choose_videos(recorded, shape, export)
    whole = edited(recorded, edit)
    state = Vector.of(whole, shape, "state")
    action = Vector.of(whole, shape, "action")
    features = choose_extras(whole, shape, videos)
    factor = rate_factor(whole, shape, action.is_absolute)

    warnings = []
    rows = range(max(state.first, action.first, *(extra.series.first for extra in features.values())), whole.length)
    if not rows:
        raise DoesNotFit("None of its rows has a value for every signal of the recipe.")
    if rows.start:
        warnings.append("The first row is left out where a signal of the recipe is recorded only after each action.")
    episode = replace(with_rows(whole, rows), state=state.read(rows), action=action.read(rows))
    if shape.recipe.trim_idle:
        active = active_rows(episode.state.values, episode.action.values, episode.fps)
        if not active:
            raise DoesNotFit(
                f"Neither its state nor its action ever changes, so {shape.setting('trim_idle')} leaves no row."
            )
        episode = with_rows(episode, active)
        rows = rows[active.start : active.stop]
    episode = paraphrased(slowed(episode, factor), edit)

    offset = edit.keep[0] if edit.keep else 0
    episode = noting(
        _with_robot(episode, shape),
        recipe=shape.name,
        shape=shape.keys,
        rows={"first": offset + rows[0], "last": offset + rows[-1], "step": factor},
    )
    return Shaping(episode, videos, features, range(rows.start, rows.stop, factor), warnings)


def _with_robot(episode: Episode, shape: Shape) -> Episode:
    """A recipe mixes its families on purpose, so their render profiles need not agree."""
    robot = shape.recipe.robot_type or (shape.like.robot_type if shape.like else episode.provenance.get("robot"))
    return replace(episode, provenance={**episode.provenance, "robot": robot, "profile": None})
