"""How a dataset's episodes are filtered and sorted. The episode page keeps this, so that `next` follows the list."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel

from sim_assets.review.catalogue import Fate, Item

Score = Literal["length", "smoothness", "idle_share", "saturation", "replay_drift"]
SCORES = {
    "length": "Rows",
    "smoothness": "Smoothness",
    "idle_share": "Idle share",
    "saturation": "Saturation",
    "replay_drift": "Replay drift",
}


class Listing(BaseModel):
    task: str | None = None
    outcome: Fate | Literal["left_out", "successful", "unsuccessful"] | None = None
    text: str | None = None
    """Part of a name or an instruction."""
    score: Score = "smoothness"
    least: float | None = None
    most: float | None = None
    """The bounds of `score`."""
    sort: Score | Literal["name", "outcome", "index"] = "name"
    """By name, a task's episodes stay together."""
    order: Literal["up", "down"] = "up"

    def parameters(self) -> dict[str, Any]:
        """For an address."""
        return self.model_dump(include=set(Listing.model_fields), exclude_defaults=True)

    @property
    def is_filtered(self) -> bool:
        return bool(self.parameters().keys() - {"score", "sort", "order"})

    def apply(self, items: list[Item], always: Item | None = None) -> list[Item]:
        """Those that lack the value to sort by come last. `always` is listed although the filters would hide it."""
        chosen = [item for item in items if item is always or self._takes(item)] if self.is_filtered else items
        is_down = self.order == "down"
        if self.sort == "name":
            return chosen[::-1] if is_down else chosen
        value = _value(self.sort)
        with_value = sorted((item for item in chosen if value(item) is not None), key=value, reverse=is_down)
        return with_value + [item for item in chosen if value(item) is None]

    def _takes(self, item: Item) -> bool:
        if self.task and item.task != self.task:
            return False
        if self.text and self.text.casefold() not in f"{item.task}/{item.name} {item.prompt or ''}".casefold():
            return False
        return self._has_outcome(item) and self._is_within_bounds(item)

    def _has_outcome(self, item: Item) -> bool:
        if self.outcome == "left_out":
            return item.fate != Fate.INCLUDED
        if self.outcome in ("successful", "unsuccessful"):
            return item.success is (self.outcome == "successful")
        return self.outcome in (None, item.fate)

    def _is_within_bounds(self, item: Item) -> bool:
        if self.least is None and self.most is None:
            return True
        value = _value(self.score)(item)
        if value is None:
            return False
        return (self.least is None or value >= self.least) and (self.most is None or value <= self.most)


def _value(key: str) -> Callable[[Item], Any]:
    if key == "index":
        return lambda item: item.entry and item.entry.episode_index
    if key == "outcome":
        places = {fate: place for place, fate in enumerate(Fate)}
        return lambda item: (places[item.fate], not item.success, item.reason or "")
    if key == "length":
        return lambda item: item.length
    return lambda item: item.scores and item.scores.get(key)
