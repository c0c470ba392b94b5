"""A recipe's state and action: where their values come from, and what their dimensions are called."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sim_assets.episodes.formats.source.meanings import NEXT_ACHIEVED
from sim_assets.episodes.model import Episode, Signal
from sim_assets.episodes.signals import Series
from sim_assets.recipes.shape import DoesNotFit, Shape
from sim_assets.recipes.signals import dimension_names, find_signal, require_finite, require_numbers

DECLARED = "as the recipe names it"
"""The meaning and the source of a vector whose names a recipe gives. That lets recordings of other kinds mix."""
_ABSOLUTE = ("joint", "joint_position")


@dataclass(frozen=True)
class Vector:
    """The state or the action of one episode, before any value is read."""

    shape: Shape
    key: Literal["state", "action"]
    own: Signal
    """As the episode's format has it."""
    parts: dict[str, Series]
    """The signals that take its place, if any do."""
    names: list[str] | None
    width: int | None

    @classmethod
    def of(cls, episode: Episode, shape: Shape, key: Literal["state", "action"]) -> "Vector":
        own = episode.state if key == "state" else episode.action
        wanted = shape.recipe.state if key == "state" else shape.recipe.action
        model = shape.like.features.get("observation.state" if key == "state" else key) if shape.like else None
        names = wanted.names or (model.dimensions if model else None)
        width = len(names) if names else model.shape[0] if model and model.shape else None
        is_model = shape.like_path is not None and episode.location.path.resolve().is_relative_to(shape.like_path)
        can_stay = is_model or list(own.recorded_names or own.names) == names
        setting = shape.setting(f"{key}.from")
        try:
            parts = {name: find_signal(episode, [name], setting) for name in wanted.signals or ()}
        except DoesNotFit:
            if not can_stay:
                raise
            parts = {}
        for name, part in parts.items():
            require_numbers(part, name, setting)
        return cls(shape, key, own, parts, names, width)

    @property
    def first(self) -> int:
        """The first row that has a value."""
        return max((part.first for part in self.parts.values()), default=0)

    @property
    def is_absolute(self) -> bool:
        """Whether each command of an action is a target that makes the ones before it needless."""
        declared = self.shape.recipe.action.absolute
        if declared is not None:
            return declared
        if self.parts:
            return all(name.endswith("actions_abs") for name in self.parts)
        return self.own.meaning in _ABSOLUTE or self.own.source.endswith("actions_abs")

    def read(self, rows: range) -> Signal:
        signal = self._joined(rows) if self.parts else replace(self.own, values=self.own.values[rows.start : rows.stop])
        if self.width is None:
            return signal
        recorded = signal.recorded_names or signal.names
        if len(recorded) != self.width:
            wanted_by = self.shape.setting(f"{self.key}.names" if self._has_own_names() else "like")
            raise DoesNotFit(
                f"Its {self.key} has {len(recorded)} values ({', '.join(recorded)}), and {wanted_by} has {self.width}. "
                f"Choose signals of that size with {self.shape.setting(f'{self.key}.from')}."
            )
        names = self.names or [f"{self.key}_{index}" for index in range(self.width)]
        values = signal.values
        if sorted(names) == sorted(set(recorded)):  # the same dimensions in another order must not just be relabelled
            values = values[:, [recorded.index(name) for name in names]]
        source = NEXT_ACHIEVED if signal.source == NEXT_ACHIEVED else DECLARED
        return Signal(values, tuple(names), DECLARED, source)

    def _has_own_names(self) -> bool:
        return getattr(self.shape.recipe, self.key).names is not None

    def _joined(self, rows: range) -> Signal:
        columns = []
        names = []
        for name, part in self.parts.items():
            with np.errstate(over="ignore"):
                columns.append(part.at(rows).read().reshape(len(rows), -1).astype(np.float32))
            require_finite(columns[-1], name)
            names += [(name, dimension) for dimension in dimension_names(part, name)]
        are_distinct = len({dimension for _, dimension in names}) == len(names)
        labels = tuple(dimension if are_distinct else f"{name}.{dimension}" for name, dimension in names)
        source = "+".join(self.parts)
        return Signal(np.hstack(columns), labels, source, source)
