"""What a dataset says about itself, in `meta/sim_assets/`: its record, its lineage table and its files' hashes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
    pass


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


def write_lineage(root: Path, record: Record, entries: Sequence[Entry], files: Mapping[str, FileRecord]) -> None:
    (root / RECORD).parent.mkdir(parents=True)
    columns = {name: [_storable(getattr(entry, name)) for entry in entries] for name in Entry.__annotations__}
    pq.write_table(pa.table(columns), root / LINEAGE)
    files = {**files, LINEAGE: FileRecord.of(root / LINEAGE)}
    sizes, hashes = zip(*files.values(), strict=True)
    pq.write_table(pa.table({"path": list(files), "size": sizes, "sha256": hashes}), root / FILES)
    (root / RECORD).write_bytes(json_bytes({"format_version": FORMAT_VERSION, **vars(record)}, indent=2))


def _storable(value: Any) -> Any:
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def read_record(root: Path) -> Record:
    try:
        document = read_json_object(root / RECORD)
        require_version(document.pop("format_version"), FORMAT_VERSION, root / RECORD)
        return Record(**document)
    except (FileNotFoundError, NotADirectoryError):
        raise NoLineage(f"{root}: has no {RECORD}, so it is no dataset made by sim-assets. Check the path.") from None
    except (UnreadableText, KeyError, TypeError):
        raise NoLineage(f"{root / RECORD}: is damaged. Build the dataset again.") from None


def _read_columns(path: Path, names: Sequence[str]) -> list[list[Any]]:
    try:
        table = pq.ParquetFile(path).read()
        return [table[name].to_pylist() for name in names]
    except (pa.ArrowException, OSError, KeyError):
        raise NoLineage(f"{path}: is missing or damaged. Build the dataset again.") from None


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
