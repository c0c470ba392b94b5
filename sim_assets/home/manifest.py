"""A partition's manifest: one row per episode, saying what became of it."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from sim_assets.common.fingerprint import digest
from sim_assets.common.publish import write_file
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import UnreadableText, json_bytes, read_json_object

FORMAT_VERSION = 1


class Partition(NamedTuple):
    """A family and one of its tasks; a dataset's partition has no task, and a capture run's is just its name."""

    family: str
    task: str = ""

    def __str__(self) -> str:
        return f"{self.family}/{self.task}" if self.task else self.family


WHOLE = Partition("all")
"""Stands for an asset that is not partitioned."""


@dataclass
class Row:
    """Changed only by `replace`, since readers share it. A frozen class would take four times as long to make."""

    key: str
    """Unique in the partition and safe as a folder name. Equal to `name` unless two episodes share that."""
    name: str
    outcome: str
    reason: str | None = None
    fingerprint: str = ""
    """Covers the input's content, the options that affect the output and the producing code's version."""
    trigger: str = ""
    """The row is redone when this changes. It may also cover file times, so it is no part of the data version."""
    folder: str | None = None
    """Where the outputs are, relative to the home."""
    files: dict[str, int] = field(default_factory=dict)
    """Each output's size, by its path within `folder`."""
    checksum: str = ""
    """Of those files, where they have no record of their own hashes."""
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Manifest:
    rows: list[Row] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    """What concerns the partition as a whole, such as a dataset's version."""

    @cached_property
    def data_version(self) -> str:
        return digest([[row.key, row.fingerprint, row.outcome] for row in self.rows])

    def by_key(self) -> dict[str, Row]:
        return {row.key: row for row in self.rows}

    def having(self, *outcomes: str) -> list[Row]:
        return [row for row in self.rows if row.outcome in outcomes]

    def counts(self) -> dict[str, int]:
        return dict(Counter(row.outcome for row in self.rows))


def read_manifest(path: Path) -> Manifest:
    """A missing or damaged manifest reads as empty, so that its partition is simply made again."""
    try:
        status = path.stat()
    except OSError:
        return _read_manifest.__wrapped__(path, None)
    return _read_manifest(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=16)
def _read_manifest(path: Path, version: object) -> Manifest:
    """Each stage of a partition reads several of them."""
    try:
        try:
            document = from_json(path.read_bytes(), allow_inf_nan=False)
        except ValueError:  # that parser is the faster one, but takes no undecodable file name
            document = read_json_object(path)
        require_version(document["format_version"], FORMAT_VERSION, path)
        return Manifest([Row(**row) for row in document["rows"]], document["summary"])
    except (FileNotFoundError, UnreadableText, KeyError, TypeError):
        return Manifest()


def write_manifest(path: Path, manifest: Manifest) -> None:
    document = {
        "format_version": FORMAT_VERSION,
        "data_version": manifest.data_version,
        "summary": manifest.summary,
        "rows": [vars(row) for row in manifest.rows],
    }
    data = json_bytes(document)
    if not path.is_file() or path.read_bytes() != data:  # the sensor takes a new file for a change
        write_file(path, data)
