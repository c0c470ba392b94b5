"""What is offered to a dataset, and what it had before."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sim_assets.datasets import lineage
from sim_assets.datasets.versions import Versions
from sim_assets.exports.reader import Trajectory


@dataclass(frozen=True)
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


class Places:
    """Where candidates stood among earlier entries.

    An episode is known by its id or, since a demo's id follows its content, by its export's folder.
    """

    def __init__(self, entries: Sequence[lineage.Entry]) -> None:
        self.entries = entries
        self.by_id = {entry.episode_id: position for position, entry in enumerate(entries)}
        self.by_export = {entry.export: position for position, entry in enumerate(entries)}

    def of(self, candidate: Candidate) -> int | None:
        """None for a new episode."""
        return self.by_id.get(candidate.episode_id, self.by_export.get(candidate.export))

    def order(self, candidate: Candidate) -> tuple[int, bool, bool]:
        """A sort key that keeps the earlier order and puts new episodes last.

        Of two with one id, the one in the same folder as before comes first, or else the one with the same content.
        """
        position = self.of(candidate)
        if position is None:
            return len(self.entries), False, False
        entry = self.entries[position]
        return position, entry.export != candidate.export, entry.fingerprint != candidate.trajectory.fingerprint
