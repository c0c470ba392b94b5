"""What is offered to a dataset, and what it had before."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sim_assets.datasets import lineage
from sim_assets.datasets.versions import Versions
from sim_assets.exports.reader import Trajectory


@dataclass(frozen=True, slots=True)
class Candidate:
    key: str
    """The caller's name for it, under which the build reports what became of it."""
    trajectory: Trajectory
    family: str
    task: str
    name: str
    source: str
    export: str
    """Like `source`, as the lineage is to have it."""
    keeps_failed: bool = False
    """Whether its source may bring failures, so that the dataset needs a `success` column."""
    held_out: bool = False
    """Sends it to the validation dataset, whatever the split's rules say."""
    seal: str | None = None
    """From `update_export`. While it holds, the export's files are not hashed again."""
    variant: int = 0
    """From 1 for the variants of an episode, which share its id and its export."""

    @property
    def episode_id(self) -> str:
        return self.trajectory.meta.source_episode_id


@dataclass(frozen=True)
class Unopened:
    """An export that `open_trajectory` refused."""

    key: str
    export: str
    reason: str


@dataclass(frozen=True)
class Offer:
    """All that is meant to be in a dataset. An episode that is not offered is withdrawn."""

    candidates: Sequence[Candidate]
    unopened: Sequence[Unopened] = ()
    not_offered: Mapping[str, int] = field(default_factory=dict)
    """How many other episodes were recorded, by an `Omission` or a closer cause, for the card."""


@dataclass(frozen=True)
class Published:
    """A version with its lineage."""

    path: Path
    record: lineage.Record
    entries: list[lineage.Entry]


def newest(versions: Versions) -> Published | None:
    """The newest version with a readable lineage. After a crash it may not have become current yet."""
    for path in reversed(versions.all()):
        try:
            return Published(path, lineage.read_record(path), lineage.read_entries(path))
        except lineage.NoLineage:
            continue
    return None


Mark = Callable[[Candidate | lineage.Entry], Hashable]


def _fingerprint(episode: Candidate | lineage.Entry) -> str | None:
    return episode.trajectory.fingerprint if isinstance(episode, Candidate) else episode.fingerprint


# An id alone may not tell: a demo's follows its numbers, and a copy with other pictures shares it.
_SUREST_FIRST: tuple[Mark, ...] = (
    lambda episode: (episode.episode_id, episode.export),
    lambda episode: (episode.episode_id, _fingerprint(episode)),
    lambda episode: episode.episode_id,
    lambda episode: episode.export,
)


def pair_up(entries: Sequence[lineage.Entry], episodes: Sequence[Candidate | lineage.Entry]) -> dict[int, int]:
    """By position in `episodes`, the position of the same episode in the earlier `entries`. None is used twice."""
    pairs: dict[int, int] = {}
    for mark in _SUREST_FIRST:
        if len(pairs) == min(len(entries), len(episodes)):
            break
        used = set(pairs.values())
        free: dict[Hashable, list[int]] = {}
        for position, entry in enumerate(entries):
            if position not in used:
                free.setdefault((mark(entry), entry.variant), []).append(position)
        for index, episode in enumerate(episodes):
            if index not in pairs and (positions := free.get((mark(episode), episode.variant))):
                pairs[index] = positions.pop(0)
    return pairs


class Places:
    """Where candidates stood among earlier entries."""

    def __init__(self, entries: Sequence[lineage.Entry], candidates: Sequence[Candidate]) -> None:
        self.entries = entries
        self.by_export = {entry.export: position for position, entry in enumerate(entries)}
        self._by_key = {candidates[index].key: position for index, position in pair_up(entries, candidates).items()}

    def of(self, candidate: Candidate) -> int | None:
        """None for a new episode."""
        return self._by_key.get(candidate.key)

    def order(self, candidate: Candidate) -> int:
        """A sort key that keeps the earlier order and puts new episodes last."""
        return self._by_key.get(candidate.key, len(self.entries))

    def had_its_id(self, candidate: Candidate) -> bool:
        position = self.of(candidate)
        return position is not None and self.entries[position].episode_id == candidate.episode_id
