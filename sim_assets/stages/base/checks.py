"""Asset checks. Each is a function of a manifest, so the UI and a command's exit code always agree."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sim_assets.home.rows import Manifest, Outcome, Row


class Finding(NamedTuple):
    subject: str
    reason: str


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]
    examined: int
    """How many rows the check really looked at."""
    applies: bool = True

    @property
    def is_vacuous(self) -> bool:
        """Whether it applies, yet had nothing to look at. Such a check has neither passed nor found a fault."""
        return self.applies and not self.findings and not self.examined


def _was_attempted(row: Row[Any]) -> bool:
    return row.outcome != Outcome.SKIPPED


@dataclass(frozen=True)
class Check:
    name: str
    description: str
    findings: Callable[[Manifest[Any]], list[Finding]]
    examines: Callable[[Row[Any]], bool] = _was_attempted
    compares: bool = False
    """Whether it measures against a reference. The text summary names such a check if it had none."""
    warning: bool = False
    """A failed warning is reported, but leaves the exit code at 0."""
    applies: Callable[[Manifest[Any]], bool] = lambda manifest: True
    """False where another check of the asset is the one for this partition, so that this one is not missed."""

    def judge(self, manifest: Manifest[Any]) -> Verdict:
        return Verdict(self.findings(manifest), sum(map(self.examines, manifest.rows)), self.applies(manifest))


def rows_where(is_at_fault: Callable[[Row[Any]], bool]) -> Callable[[Manifest[Any]], list[Finding]]:
    """For `Check.findings`: one for each row that is at fault, with its reason."""

    def findings(manifest: Manifest[Any]) -> list[Finding]:
        return [Finding(row.key, row.reason or row.outcome) for row in manifest.rows if is_at_fault(row)]

    return findings


def rows_that_are(*outcomes: Outcome) -> Callable[[Manifest[Any]], list[Finding]]:
    return rows_where(lambda row: row.outcome in outcomes)
