"""What a stage is asked to work on, and what it gives back."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sim_assets.common.progress import Progress, silent
from sim_assets.home.changes import Change, Why
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Manifest, Row
from sim_assets.home.settings import Settings

if TYPE_CHECKING:
    from sim_assets.home.context import Context


@dataclass(frozen=True)
class Step:
    """One partition of a home, with how it is to be worked on."""

    context: Context
    partition: Partition
    force: bool = False
    """Redo episodes although they are current."""
    sample: int | None = None
    """How many episodes `force` goes for; by default all."""
    progress: Progress = silent
    log_error: Callable[[str], None] = logging.getLogger("sim_assets").error

    def __reduce__(self) -> tuple[Any, ...]:
        """In a worker process, it reports neither progress nor errors."""
        return Step, (self.context, self.partition, self.force, self.sample)

    @property
    def home(self) -> Home:
        return self.context.home

    @property
    def settings(self) -> Settings:
        return self.context.settings


@dataclass(frozen=True)
class Update:
    manifest: Manifest[Any]
    redone: int
    """How many episodes were worked on."""
    postponed: list[str] = field(default_factory=list)
    """Why some work has to wait for the next run."""


@dataclass
class Foreseen:
    """What an update would do, apart from withdrawing."""

    rows: list[Row[Any]] = field(default_factory=list)
    """Those that it would work on, as they are expected to come out."""
    whys: dict[tuple[str, str], Why] = field(default_factory=dict)
    """By dataset and key, for the rows that change for a dataset's own reason."""
    changes: list[Change] = field(default_factory=list)
    """Work that is not done by the episode."""
    postponed: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """What only the work itself can show, and what is assumed of it."""


@dataclass(frozen=True)
class Damage:
    """An output that does not match its hash."""

    path: Path
    rebuilt: bool
    """False for what cannot be made again: a recording, a golden set, or a file that only old versions have."""


class OwnError(Exception):
    """sim_assets itself failed on some episodes. The others are done, and the first error is this one's cause."""
