"""What a dataset says about itself, in `meta/sim_assets/`: its record, its lineage table and its files' hashes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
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
FILES = "meta/sim_assets/files.parquet"


class NoLineage(SimAssetsError):
    """A folder is no dataset of ours, or what it says about itself is damaged."""


@dataclass(frozen=True)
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


def write_lineage(root: Path, record: Record, entries: Sequence[Entry], files: Mapping[str, FileRecord]) -> None:
    (root / RECORD).parent.mkdir(parents=True, exist_ok=True)
    columns = {name: _storable([getattr(entry, name) for entry in entries]) for name in Entry.__annotations__}
    pq.write_table(pa.table(columns), root / LINEAGE)
    files = {**files, LINEAGE: FileRecord.of(root / LINEAGE)}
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


def _read_columns(path: Path, names: Sequence[str]) -> list[list[Any]]:
    damaged = NoLineage(f"{path}: is missing or damaged. Build the dataset again.")
    try:
        table = pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError):
        raise damaged from None
    if not set(names) <= set(table.column_names):
        raise damaged
    return [table[name].to_pylist() for name in names]


def read_entries(root: Path) -> list[Entry]:
    return list(map(Entry, *_read_columns(root / LINEAGE, list(Entry.__annotations__))))


def read_files(root: Path) -> dict[str, FileRecord]:
    paths, sizes, hashes = _read_columns(root / FILES, ["path", "size", "sha256"])
    if any(path.startswith("/") or "/../" in f"/{path}" for path in paths):
        raise NoLineage(f"{root / FILES}: names a file outside the dataset. Build the dataset again.")
    return dict(zip(paths, map(FileRecord, sizes, hashes), strict=True))


def is_intact(root: Path, sound: SoundFiles) -> bool:
    """Whether every file has its hash. Those that `sound` knows are not read."""
    try:
        return sound.changed_file(root, read_files(root)) is None
    except NoLineage:
        return False


def describe_entry(entry: Entry, home: Path | None) -> dict[str, Any]:
    """The entry for people: options unpacked, paths absolute."""
    paths = {name: str((home or Path("/")) / getattr(entry, name)) for name in ("source", "export")}
    return vars(entry) | paths | {"options": json.loads(entry.options)}
