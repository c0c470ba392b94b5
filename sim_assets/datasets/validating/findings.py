"""What validation finds, and how a dataset's findings are kept from one version to the next."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from sim_assets.common.publish import write_file
from sim_assets.common.textfiles import UnreadableText, json_bytes, read_json_object
from sim_assets.datasets.lineage import Record

_MAX_OF_A_KIND = 5
_STORED = "findings.json"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True)
class Finding:
    """One thing that validation found.

    Attributes:
        severity: `error` or `warning`. Only an error fails the validation.
        kind: A word under which like findings are counted, such as `timestamps` or `video`.
        message: The file, and what is wrong with it.
    """

    severity: str
    kind: str
    message: str

    @classmethod
    def of(cls, severity: Severity, kind: str, message: str) -> "Finding":
        """Users print, pickle and dump findings, so they hold plain text."""
        return cls(severity.value, kind, message)


@dataclass(frozen=True)
class Fault:
    """A finding in a dataset, with the episode that it stays with."""

    severity: Severity
    kind: str
    message: str
    episode: int | None = None
    """None if it concerns the dataset as a whole."""

    @classmethod
    def error(cls, kind: str, where: object, text: str, episode: int | None = None) -> "Fault":
        return cls(Severity.ERROR, kind, f"{where}: {text}", episode)

    @classmethod
    def warning(cls, kind: str, where: object, text: str, episode: int | None = None) -> "Fault":
        return cls(Severity.WARNING, kind, f"{where}: {text}", episode)

    def relative_to(self, root: Path) -> "Fault":
        """With paths that hold in every version, and after a move."""
        return replace(self, message=self.message.replace(f"{root}/", "").removeprefix(f"{root}: "))


def has_errors(findings: Iterable[Finding | Fault]) -> bool:
    return any(finding.severity == Severity.ERROR for finding in findings)


def summarise(faults: Iterable[Fault]) -> list[Finding]:
    """Errors first. Of each kind the first few, and how many more there are."""
    grouped: defaultdict[tuple[Severity, str], list[str]] = defaultdict(list)
    for fault in faults:
        grouped[fault.severity, fault.kind].append(fault.message)
    findings = []
    for (severity, kind), messages in sorted(grouped.items()):
        findings += [Finding.of(severity, kind, message) for message in messages[:_MAX_OF_A_KIND]]
        if len(messages) > _MAX_OF_A_KIND:
            more = len(messages) - _MAX_OF_A_KIND
            findings.append(Finding.of(severity, kind, f"and {more:,} more of the kind `{kind}`"))
    return findings


class _Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)

    version: str
    fingerprint: str
    faults: list[Fault]


def load_faults(version: Path, record: Record) -> list[Fault] | None:
    """What stands against the newest version of a dataset. None if that is not known, so that it has to be checked."""
    try:
        stored = _Stored.model_validate(read_json_object(version.with_name(_STORED)))
    except (FileNotFoundError, UnreadableText, ValidationError):
        return None
    return stored.faults if (stored.version, stored.fingerprint) == (version.name, record.fingerprint) else None


def save_faults(version: Path, record: Record, faults: list[Fault]) -> None:
    """They lie beside the version, which itself never changes."""
    stored = _Stored(version=version.name, fingerprint=record.fingerprint, faults=faults)
    write_file(version.with_name(_STORED), json_bytes(stored.model_dump()))
