"""Whether a Parquet file's columns are those that `info.json` declares, and their numbers as arrays."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim_assets.datasets.features import INDEX_COLUMNS
from sim_assets.datasets.validating.findings import Severity
from sim_assets.datasets.validating.info import Feature, Info

Columns = dict[str, np.ndarray]
"""The numeric columns, each as row × dimension."""

_NUMERIC_DTYPE = re.compile("bool|u?int(8|16|32|64)|float(16|32|64)?|double")
_TEXT_DTYPES = ("string", "large_string")
_NUMPY_NAMES = {"float": "float32"}
_MAX_AXES = 5
# From lerobot/datasets/language.py.
_EVENT_FIELDS = {"role", "content", "style", "camera", "tool_calls"}
_LANGUAGE_FIELDS = {"language_events": _EVENT_FIELDS, "language_persistent": _EVENT_FIELDS | {"timestamp"}}
# LeRobot 0.3.3 needs `datasets` 3.6 or earlier, and these types came later.
_LATER_TYPES = re.compile(rb'"_type":\s*"(List|Json|Nifti)"')


class Misdeclared(Exception):
    """A column's values are not what its feature says."""


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind) or pa.types.is_large_list(kind))


def _innermost(kind: pa.DataType) -> tuple[pa.DataType, int]:
    """The type of the values, and how many lists deep they lie."""
    if isinstance(kind, pa.BaseExtensionType):
        return _innermost(kind.storage_type)
    if not _is_list(kind):
        return kind, 0
    values, depth = _innermost(kind.value_type)
    return values, depth + 1


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind))


def schema_faults(info: Info, schema: pa.Schema, first_names: set[str]) -> Iterator[tuple[Severity, str]]:
    """`first_names` are the columns of the dataset's first file, from which LeRobot 0.3.3 takes those of all."""
    names = set(schema.names)
    declared = {name for name, feature in info.features.items() if feature.dtype != "video"}
    if len(names) < len(schema.names):
        yield Severity.ERROR, "has two columns of one name"
        return
    for name in sorted((declared | (INDEX_COLUMNS.keys() - {"frame_index"})) - names):
        severity = Severity.WARNING if info.is_v3 and name in _LANGUAGE_FIELDS else Severity.ERROR
        yield severity, f"has no column `{name}`, so its rows lack that feature"
    for name in sorted(names - declared):
        is_refused = info.is_v3 or name in info.features
        yield Severity.ERROR if is_refused else Severity.WARNING, f"`{name}` is not declared as a column in info.json"
    for field in schema:
        if field.name in declared and (text := _type_fault(info, field.name, field.type)):
            yield Severity.ERROR, f"`{field.name}` {text}"
        elif field.name in INDEX_COLUMNS and not _suits_index(field.name, field.type):
            yield Severity.ERROR, f"`{field.name}` holds {field.type}, not {INDEX_COLUMNS[field.name]}"
    if not info.is_v3:
        if names != first_names:
            yield Severity.ERROR, f"differs from the first episode's file in the column `{min(names ^ first_names)}`"
        for text in _metadata_faults(info, (schema.metadata or {}).get(b"huggingface")):
            yield Severity.ERROR, text


def _suits_index(name: str, kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or (name == "timestamp" and pa.types.is_floating(kind)))


def _type_fault(info: Info, name: str, kind: pa.DataType) -> str | None:
    feature = info.features[name]
    values, depth = _innermost(kind)
    if info.is_v3 and name in _LANGUAGE_FIELDS:
        is_record = pa.types.is_struct(values) and {field.name for field in values} <= _LANGUAGE_FIELDS[name]
        is_right = pa.types.is_null(values) or (depth == 1 and is_record)
        return None if is_right else "does not hold lists of LeRobot's language records"
    if feature.dtype == "image":
        is_right = pa.types.is_struct(kind) and "bytes" in [field.name for field in kind]
        return None if is_right else "does not hold pictures"
    is_numeric = _NUMERIC_DTYPE.fullmatch(feature.dtype) is not None
    is_text = pa.types.is_string(values) or pa.types.is_large_string(values)
    if info.is_v3 and not is_numeric and feature.dtype not in _TEXT_DTYPES:
        return f"has the dtype {feature.dtype} in info.json, which LeRobot cannot load"
    if info.is_v3 and not 1 <= len(feature.shape) <= _MAX_AXES:
        return f"has the shape {feature.shape} in info.json, and LeRobot takes one to five axes"
    if (is_numeric and not _is_number(values)) or (feature.dtype in _TEXT_DTYPES and not is_text):
        return f"holds {values}, but info.json says {feature.dtype}"
    if not _is_number(values) and not (is_text and depth == 0):
        return f"holds {kind}, of which LeRobot cannot make a tensor"
    if feature.shape == [1] and depth == 1:
        return "holds lists where LeRobot needs plain values" if info.is_v3 else None
    if depth != (0 if feature.shape == [1] else len(feature.shape)):
        return f"holds {kind}, not the declared shape {feature.shape}"
    return None


def _metadata_faults(info: Info, metadata: bytes | None) -> Iterator[str]:
    """LeRobot 0.3.3 takes the columns' types from the file's `huggingface` metadata, and not from `info.json`."""
    described: Any = {}
    if metadata is not None:
        if later := _LATER_TYPES.search(metadata):
            yield (
                f"its metadata has the type `{later[1].decode()}` of `datasets` 4, which LeRobot 0.3.3 refuses. "
                "Write it with `datasets` 3.6"
            )
        try:
            described = json.loads(metadata).get("info", {}).get("features") or {}
            described = {name: kind.get("_type") for name, kind in described.items() if isinstance(kind, dict)}
        except (ValueError, AttributeError, RecursionError):
            yield "its `huggingface` metadata is damaged"
            return
    for key in info.keys_of("image"):
        if described.get(key) != "Image":
            yield f"its `huggingface` metadata does not call `{key}` an Image, so LeRobot 0.3.3 cannot decode it"


def plain_columns(info: Info, schema: pa.Schema) -> list[str]:
    """All but the pictures, which are read apart."""
    known = (info.features.keys() | INDEX_COLUMNS.keys()) - set(info.keys_of("image"))
    return [name for name in schema.names if name in known]


def numbers_of(info: Info, batch: pa.RecordBatch) -> Columns:
    """For a batch whose schema has no errors. Raises `Misdeclared`."""
    columns = {}
    for name, array in zip(batch.schema.names, batch.columns, strict=True):
        if name in _LANGUAGE_FIELDS:
            continue
        feature = info.features.get(name)
        shape = [1] if feature is None else feature.shape
        flat = _flattened(name, array, shape)
        if _is_number(flat.type):
            values = flat.to_numpy(zero_copy_only=False)
            if feature is not None and info.is_v3:
                _require_castable(name, values, feature)
            columns[name] = values.reshape(len(batch), math.prod(shape))
    return columns


def _flattened(name: str, array: pa.Array, shape: list[int]) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    for size in shape:
        if array.null_count or not _is_list(array.type):
            break
        if pa.types.is_fixed_size_list(array.type):
            is_right = array.type.list_size == size
        else:
            is_right = (pc.list_value_length(array).to_numpy() == size).all()
        if not is_right:
            raise Misdeclared(f"`{name}` has rows that are not of the declared shape {shape}")
        array = array.flatten()
    if array.null_count:
        raise Misdeclared(f"`{name}` has missing values")
    return array


def _require_castable(name: str, values: np.ndarray, feature: Feature) -> None:
    """LeRobot 0.7.1 casts each column to its declared type."""
    declared = np.dtype(_NUMPY_NAMES.get(feature.dtype, feature.dtype))
    if declared == values.dtype:
        return
    with np.errstate(all="ignore"):
        cast = values.astype(declared).astype(np.float64)
    if not np.allclose(cast, values, rtol=1e-6, atol=1e-30, equal_nan=True):
        raise Misdeclared(f"`{name}` holds {values.dtype} values that its declared {feature.dtype} cannot hold")
