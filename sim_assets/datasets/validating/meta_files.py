"""Reading the files under `meta/`, as strictly as LeRobot does."""

import codecs
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter, ValidationError

from sim_assets.common import lfs
from sim_assets.common.textfiles import parse_json, read_bytes

Stated = dict[str, np.ndarray]
"""One feature's stored statistics by name."""

_BUFFER_BYTES = 1 << 14
_adapter = cache(TypeAdapter)


class BrokenIndex(Exception):
    """A fault in `meta/` that leaves nothing else to check."""


def unreadable(path: Path, error: Exception) -> str:
    """Why a file could not be read, in words that follow its name."""
    if lfs.pointer_message(path):
        return lfs.POINTER.rstrip(".")
    if isinstance(error, FileNotFoundError):
        return "is missing. Restore it"
    return f"is unreadable ({str(error).strip()}). Restore it"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        raise BrokenIndex(f"{path.name} {unreadable(path, error)}") from None


def open_parquet(path: Path) -> pq.ParquetFile:
    """So that batches can be read without holding a whole row group."""
    return pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False)


def batches(file: pq.ParquetFile, columns: list[str], rows: range, size: int) -> Iterator[pa.RecordBatch]:
    """Those rows of the file. Row groups that hold none of them are not read."""
    counts = np.array([file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)], np.int64)
    starts = np.cumsum(counts) - counts
    groups = np.flatnonzero((starts < rows.stop) & (starts + counts > rows.start)).tolist()
    if not groups:
        return
    position = int(starts[groups[0]])
    for batch in file.iter_batches(size, groups, columns, use_threads=False):
        wanted = batch[max(0, rows.start - position) : rows.stop - position]
        if len(wanted):
            yield wanted
        position += len(batch)
        if position >= rows.stop:
            return
    raise pa.ArrowInvalid("it has fewer rows than its footer says")


def read_document(path: Path) -> dict[str, Any]:
    with reading(path):
        data = read_bytes(path)
    document = parse_json(data, path, allow_nan=True)
    if json.detect_encoding(data) != "utf-8":
        raise BrokenIndex(
            f"{path.name} has a byte-order mark or is UTF-16, which LeRobot refuses. Save it as plain UTF-8"
        )
    return conforming(dict[str, Any], document, path.name)


def lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each line, with the place in the file at which it starts."""
    if lfs.pointer_message(path):
        raise BrokenIndex(f"{path.name} {lfs.POINTER}")
    with reading(path), path.open("rb") as file:
        offset = 0
        for line in file:
            yield offset, line
            offset += len(line)


def json_line(line: bytes, what: str) -> dict[str, Any]:
    if not line.strip():
        raise BrokenIndex(f"{what} has a blank line, which LeRobot refuses. Remove that line")
    try:
        document = json.loads(line.removeprefix(codecs.BOM_UTF8).decode())
    except (ValueError, RecursionError) as error:
        raise BrokenIndex(f"{what} is not valid JSON in UTF-8 ({error})") from None
    if not isinstance(document, dict):
        raise BrokenIndex(f"{what} holds a JSON {type(document).__name__} where an object is expected")
    return document


def conforming(kind: Any, value: Any, what: str) -> Any:
    """`value` if it is a `kind`, or `BrokenIndex`. Nothing is converted, since LeRobot would not take "30" for 30."""
    try:
        return _adapter(kind).validate_python(value, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "its value"
        raise BrokenIndex(f"{what} is incomplete or damaged ({place}: {fault['msg']})") from None


def stated_arrays(values: dict[str, Any], feature: str) -> Stated:
    try:
        return {name: np.asarray(value, np.float64) for name, value in values.items() if value is not None}
    except (TypeError, ValueError, OverflowError):
        raise BrokenIndex(f"the statistics of `{feature}` are not arrays of numbers") from None
