"""What the sensor remembers between ticks.

Dagster stores a cursor with every tick, so the memory is kept in the home, and the cursor only names it. A file is
named after its content: a tick that Dagster does not record, such as a trial from the UI, leaves the one before
in force.
"""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sim_assets.common.fingerprint import digest
from sim_assets.common.publish import write_file
from sim_assets.common.textfiles import json_bytes
from sim_assets.home.layout import Home

_FOLDER = "automation"
_CURSOR = re.compile(r"([0-9a-f]{16}):([0-9]+)")
_KEPT_S = 600


@dataclass
class Seen:
    """What is known of one task."""

    inputs: str = ""
    outside: str = ""
    changed_at: float = 0
    """When `outside` last changed."""
    due_since: float | None = None
    current_with: str | None = None
    """The mark of its own manifests when it was last found current."""
    tries: int = 0
    tried_at: float = 0


@dataclass
class Memory:
    seen: dict[str, Seen] = field(default_factory=dict)
    audited: int = 0
    """Where the audit has got to. It changes on every idle tick, so it is part of the cursor."""


def recall(home: Home, cursor: str | None) -> Memory:
    """Empty if the cursor names no readable file. That only makes the sensor ask every stage once more."""
    match = _CURSOR.fullmatch(cursor or "")
    if match is None:
        return Memory()
    try:
        stored = json.loads((home.root / _FOLDER / f"{match[1]}.json").read_bytes())
        return Memory({task: Seen(*values) for task, values in stored.items()}, int(match[2]))
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        return Memory()


def store(home: Home, memory: Memory, earlier_cursor: str | None) -> str:
    """Returns the cursor. Other files are deleted once they are some minutes old."""
    stored = {task: list(vars(seen).values()) for task, seen in memory.seen.items()}
    name = digest(stored)[:16]
    path = home.root / _FOLDER / f"{name}.json"
    if not path.exists():
        write_file(path, json_bytes(stored))
    for other in path.parent.iterdir():
        if other != path and other.stem not in (earlier_cursor or ""):
            _delete_if_old(other)
    return f"{name}:{memory.audited}"


def _delete_if_old(path: Path) -> None:
    with suppress(FileNotFoundError):
        if time.time() - path.stat().st_mtime > _KEPT_S:
            path.unlink()
