"""What a dataset says about itself, in `meta/sim_assets/`: its record, its lineage table and its files' hashes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, asdict, dataclass, fields
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import FileRecord
from sim_assets.common.sound_files import SoundFiles
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import UnreadableText, json_bytes, read_json_object

FORMAT_VERSION = 1
RECORD = "meta/sim_assets/dataset.json"
LINEAGE = "meta/sim_assets/lineage.parquet"
"""A file or, in a large packed dataset, a folder of them. Parquet's readers take either."""
FILES = "meta/sim_assets/files.parquet"
_ROWS_AT_ONCE = 2048
VARIANT = "variant"
"""The key of an entry's options that describes its look, if it is a variant."""


class NoLineage(SimAssetsError):
    """A folder is no dataset of ours, or what it says about itself is damaged."""


@dataclass(frozen=True, slots=True)
class Entry:
    """One training episode. `source` and `export` are relative to the home if they lie inside one."""

    episode_index: int
    episode_id: str
    family: str
    task: str
    name: str
    source: str
    source_format: str
    export: str
    fingerprint: str
    options: str
    """JSON."""
    code_version: str
    length: int
    prompt: str

    @property
    def variant(self) -> int:
        """Its number, or 0 for an original."""
        return json.loads(self.options).get(VARIANT, {}).get("number", 0) if VARIANT in self.options else 0


@dataclass(frozen=True)
class Record:
    name: str
    version: str
    created: str
    fingerprint: str
    layout: str
    """Two versions with the same layout write the same Parquet file for the same rows."""
    contract: str
    format: str
    names: str
    episodes: int
    frames: int
    repo_id: str | None
    home: str | None
    code_version: str
    packed: bool = False
    tracing: bool = True
    recorded_names: bool = False
    """Whether dimensions take their recorded names. A dataset whose first version had generic ones keeps those."""


_DEFAULTS = {field.name: field.default for field in fields(Record) if field.default is not MISSING}
"""These keys are stored only where they differ."""


def write_entries(path: Path, entries: Sequence[Entry]) -> None:
    schema = pa.schema((field.name, pa.int64() if field.type is int else pa.string()) for field in fields(Entry))
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, len(entries), _ROWS_AT_ONCE):
            part = entries[start : start + _ROWS_AT_ONCE]
            writer.write_table(
                pa.table({name: _storable([getattr(entry, name) for entry in part]) for name in schema.names})
            )


def part_name(number: int) -> str:
    """Of a lineage that is a folder."""
    return f"{LINEAGE}/part-{number:05d}.parquet"


def write_record(root: Path, record: Record, files: Mapping[str, FileRecord]) -> None:
    """Completes a version whose other `files`, the lineage among them, are written."""
    sizes, hashes = zip(*files.values(), strict=True)
    pq.write_table(pa.table({"path": list(files), "size": sizes, "sha256": hashes}), root / FILES)
    stated = {key: value for key, value in vars(record).items() if value != _DEFAULTS.get(key, MISSING)}
    (root / RECORD).write_bytes(json_bytes({"format_version": FORMAT_VERSION, **stated}, indent=2))


def _storable(values: list[Any]) -> pa.Array:
    """Undecodable file names become escapes, since Parquet's text is UTF-8."""
    try:
        return pa.array(values)
    except UnicodeEncodeError:
        return pa.array([text.encode(errors="backslashreplace").decode() for text in values])


def read_record(root: Path) -> Record:
    """Raises `NoLineage` if the record is missing or damaged, and refuses that of a later release."""
    path = root / RECORD
    try:
        document = read_json_object(path)
    except (FileNotFoundError, NotADirectoryError):
        raise NoLineage(f"{root}: has no {RECORD}, so it is no dataset made by sim-assets. Check the path.") from None
    except UnreadableText:
        document = {}
    if "format_version" in document:
        require_version(document["format_version"], FORMAT_VERSION, path)
    document = _DEFAULTS | document
    if document.keys() != {"format_version", *Record.__annotations__}:
        raise NoLineage(f"{path}: is damaged. Build the dataset again.")
    return Record(**{name: document[name] for name in Record.__annotations__})


def _damaged(path: Path) -> NoLineage:
    return NoLineage(f"{path}: is missing or damaged. Build the dataset again.")


def _read_rows(path: Path, names: list[str]) -> Iterator[tuple[Any, ...]]:
    try:
        with pq.ParquetFile(path) as file:
            if not set(names) <= set(file.schema_arrow.names):
                raise _damaged(path)
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=names, use_threads=False):
                yield from zip(*(_with_repeats_shared(batch[name].to_pylist()) for name in names), strict=True)
    except (pa.ArrowException, OSError):
        raise _damaged(path) from None


def _with_repeats_shared(values: list[Any]) -> list[Any]:
    firsts: dict[str, str] = {}
    return [firsts.setdefault(value, value) if isinstance(value, str) else value for value in values]


def read_entries(root: Path) -> list[Entry]:
    path = root / LINEAGE
    is_folder = path.is_dir()
    parts = sorted(path.glob("part-*.parquet")) if is_folder else [path]
    entries = [Entry(*row) for part in parts for row in _read_rows(part, list(Entry.__annotations__))]
    if is_folder and [entry.episode_index for entry in entries] != list(range(read_record(root).episodes)):
        raise _damaged(path)
    return entries


def read_files(root: Path) -> dict[str, FileRecord]:
    rows = _read_rows(root / FILES, ["path", "size", "sha256"])
    files = {path: FileRecord(size, sha256) for path, size, sha256 in rows}
    if any(path.startswith("/") or "/../" in f"/{path}" for path in files):
        raise NoLineage(f"{root / FILES}: names a file outside the dataset. Build the dataset again.")
    return files


def is_intact(root: Path, sound: SoundFiles) -> bool:
    """Whether every file has its hash. Those that `sound` knows are not read."""
    try:
        return sound.changed_file(root, read_files(root)) is None
    except NoLineage:
        return False


def describe_entry(entry: Entry, home: Path | None) -> dict[str, Any]:
    """The entry for people: options unpacked, paths absolute."""
    paths = {name: str((home or Path("/")) / getattr(entry, name)) for name in ("source", "export")}
    return asdict(entry) | paths | {"options": json.loads(entry.options)}
