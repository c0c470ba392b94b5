"""A partition's manifest in memory: one row per episode, saying what became of it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Generic, TypeVar

from sim_assets.common.fingerprint import digest

Details = TypeVar("Details")
"""An asset's own record of an episode: a dataclass of JSON values, each with a default."""


class Outcome(StrEnum):
    PLANNED = ""
    # Of any asset.
    SKIPPED = "skipped"
    INVALID = "invalid"
    INCOMPLETE = "incomplete"
    REJECTED = "rejected"
    FAILED = "failed"
    WRITTEN = "written"
    # Of one kind of work.
    SUCCESSFUL = "successful"
    UNSUCCESSFUL = "unsuccessful"
    ACCEPTED = "accepted"
    EXPORTED = "exported"
    INCLUDED = "included"
    RENDERED = "rendered"
    TRACKED = "tracked"
    DIVERGED = "diverged"
    CURRENT = "current"
    FOUND = "found"
    PASSED = "passed"
    FLAGGED = "flagged"


class Cause(StrEnum):
    """Why a row has its outcome, where a program has to know. `Row.reason` says it in words."""

    EXCLUDED = "excluded"
    BROKEN_RULE = "broken_rule"
    """The acceptance rule gave no verdict."""
    UNSUITABLE = "unsuitable"
    """The episode cannot be used with the present settings."""
    NOT_APPLICABLE = "not_applicable"
    """Skipped for a reason of this asset's own, such as a simulator that is not configured."""
    NOTHING_FAILED = "nothing_failed"
    """Skipped because the frames were compared, and none needs showing."""
    WAITING = "waiting"
    """Skipped because the asset before it could not decide."""
    DAMAGED_OUTPUT = "damaged_output"
    """`verify` found its files damaged, so none of them may be used again."""
    DAMAGED_GOLDEN = "damaged_golden"
    OWN_ERROR = "own_error"
    """sim_assets itself raised an error. The episode may well be sound."""


_FAULTS = (Outcome.INVALID, Outcome.INCOMPLETE, Outcome.FAILED)


@dataclass(slots=True)
class Row(Generic[Details]):
    """Changed only by `replace`, since readers share it. A frozen class would take four times as long to make."""

    key: str
    """Unique in the partition and safe as a folder name. Equal to `name` unless two episodes share that."""
    name: str
    details: Details
    outcome: Outcome = Outcome.PLANNED
    reason: str | None = None
    cause: Cause | None = None
    fingerprint: str = ""
    """Covers the input's content, the options that affect the output and the producing code's version."""
    trigger: str = ""
    """The row is redone when this changes. It may also cover file times, so it is no part of the data version."""
    retry: bool = False
    """Whether the next run redoes it whatever its trigger."""
    folder: str | None = None
    """Where the outputs are, relative to the home."""
    files: dict[str, int] = field(default_factory=dict)
    """Each output's size, by its path within `folder`."""
    checksum: str = ""
    """Of those files, where they have no record of their own hashes."""
    kept: bool = False
    """The outputs and details are an earlier attempt's. They stay because this one decided nothing."""
    warnings: list[str] = field(default_factory=list)

    @property
    def has_result(self) -> bool:
        """Whether it has outputs that follow from its present inputs."""
        return self.folder is not None and not self.kept

    @property
    def is_undecided(self) -> bool:
        """Whether a fault kept it from a result. Nothing is withdrawn for such a row."""
        if self.cause in (Cause.BROKEN_RULE, Cause.WAITING):
            return True
        return self.outcome in _FAULTS and not self.has_result

    @property
    def is_turned_down(self) -> bool:
        """Whether a decision rejected it, as opposed to a rule that gave no verdict."""
        return self.outcome == Outcome.REJECTED and not self.is_undecided


@dataclass(frozen=True)
class Manifest(Generic[Details]):
    rows: list[Row[Details]] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    """The keys of episodes that are there but have no row yet. Their absence withdraws nothing."""
    summary: dict[str, Any] = field(default_factory=dict)
    """What concerns the partition as a whole, as the asset that owns it has stored it."""

    @cached_property
    def data_version(self) -> str:
        return digest([[row.key, row.fingerprint, row.outcome] for row in self.rows])

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(row.key for row in self.rows)

    @cached_property
    def index(self) -> Mapping[str, Row[Details]]:
        """Like `by_key`, but made once and shared."""
        return self.by_key()

    def by_key(self) -> dict[str, Row[Details]]:
        return {row.key: row for row in self.rows}

    def having(self, *outcomes: Outcome) -> list[Row[Details]]:
        return [row for row in self.rows if row.outcome in outcomes]

    def counts(self) -> Counter[Outcome]:
        return Counter(row.outcome for row in self.rows)
