"""Which runs have died. A run holds a file lock while it lives, and so does each step.

The kernel lets go of the lock however the process ends, and the file goes when the work does. So a file that is
there and not locked was left by a death.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sim_assets.home.layout import Home

_FOLDER = "locks/runs"


@contextmanager
def alive(home: Home, run_id: str, step: str = "") -> Iterator[None]:
    """Holds the lock of a step or, with no `step`, of the run as a whole."""
    path = home.root / _FOLDER / f"{run_id}.{step}"
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{path.name}")
    with hidden.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        hidden.replace(path)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Sign:
    """The lock file of a run or of one of its steps."""

    path: Path
    run_id: str
    is_of_step: bool
    is_dead: bool


def signs_of_life(home: Home) -> list[Sign]:
    signs = []
    for path in (home.root / _FOLDER).glob("[!.]*"):
        run_id, _, step = path.name.partition(".")
        signs.append(Sign(path, run_id, bool(step), _has_died(path)))
    return signs


def _has_died(path: Path) -> bool:
    try:
        with path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return path.exists()
    except (BlockingIOError, FileNotFoundError):
        return False
