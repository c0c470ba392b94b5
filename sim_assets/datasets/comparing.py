"""What `versions list` and `versions diff` show."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from sim_assets.datasets import lineage
from sim_assets.datasets.candidates import pair_up
from sim_assets.datasets.versions import Versions
from sim_assets.episodes.edits import EDITS

_SETTINGS = {"format": "format", "names": "names", "contract": "contract", "layout": "packed", "tracing": "tracing"}
"""What a difference is called, and the field of the record that shows it."""


@dataclass(frozen=True)
class ListedVersion:
    """`created`, `format`, `episodes` and `frames` are None if the version's record is damaged."""

    version: str
    path: Path
    created: str | None
    format: str | None
    episodes: int | None
    frames: int | None
    current: bool
    pinned: bool


class NamedEpisode(TypedDict):
    episode_index: int
    episode_id: str
    family: str
    task: str
    name: str


class RenumberedEpisode(NamedEpisode):
    was: int


class EditedEpisode(NamedEpisode):
    edits: dict[str, Any]
    """As they are in the newer version. Empty if they were undone."""


Difference = TypedDict(
    "Difference",
    {
        "from": str,
        "to": str,
        "added": list[NamedEpisode],
        "removed": list[NamedEpisode],
        "changed": list[NamedEpisode],
        "renumbered": list[RenumberedEpisode],
        "edited": list[EditedEpisode],
        "settings": list[str],
    },
)


def list_versions(versions: Versions) -> list[ListedVersion]:
    """Oldest first."""
    pinned = versions.history().pinned
    current = versions.current()
    listed = []
    for path in versions.all():
        try:
            record = lineage.read_record(path)
        except lineage.NoLineage:
            listed.append(ListedVersion(path.name, path, None, None, None, None, path == current, path.name in pinned))
        else:
            facts = record.created, record.format, record.episodes, record.frames
            listed.append(ListedVersion(path.name, path, *facts, path == current, path.name in pinned))
    return listed


def compare_versions(old: Path, new: Path) -> Difference:
    """Episodes are matched by id."""
    before = lineage.read_entries(old)
    after = lineage.read_entries(new)
    pairs = {
        index: position
        for index, position in sorted(pair_up(before, after).items())
        if before[position].episode_id == after[index].episode_id
    }
    kept = set(pairs.values())
    old_record = lineage.read_record(old)
    new_record = lineage.read_record(new)
    shared = [(before[position], after[index]) for index, position in pairs.items()]
    return {
        "from": old.name,
        "to": new.name,
        "added": [_named(entry) for index, entry in enumerate(after) if index not in pairs],
        "removed": [_named(entry) for position, entry in enumerate(before) if position not in kept],
        "changed": [_named(now) for was, now in shared if was.fingerprint != now.fingerprint],
        "renumbered": [
            {**_named(now), "was": was.episode_index} for was, now in shared if was.episode_index != now.episode_index
        ],
        "edited": [
            {**_named(entry), "edits": _edits(entry)}
            for index, entry in enumerate(after)
            if _edits(entry) != (_edits(before[pairs[index]]) if index in pairs else {})
        ],
        "settings": [key for key, name in _SETTINGS.items() if getattr(old_record, name) != getattr(new_record, name)],
    }


def _edits(entry: lineage.Entry) -> dict[str, Any]:
    return json.loads(entry.options).get(EDITS, {})


def _named(entry: lineage.Entry) -> NamedEpisode:
    return {
        "episode_index": entry.episode_index,
        "episode_id": entry.episode_id,
        "family": entry.family,
        "task": entry.task,
        "name": entry.name,
    }
