"""Reading an export's further features, and holding them to what its record declares."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sim_assets.common.errors import InvalidEpisode
from sim_assets.exports.extras import Declared, Levels, is_numeric, read_levels
from sim_assets.exports.layout import EXTRA_LEVELS, EXTRA_TABLE
from sim_assets.exports.reader import EXPORT_AGAIN

if TYPE_CHECKING:
    import pyarrow as pa


def read_numbers(folder: Path, declared: Declared, rows: int) -> dict[str, np.ndarray]:
    """Each numeric feature as row × its shape. Raises `InvalidEpisode` if the table is not as declared."""
    wanted = {name for name, feature in declared.items() if feature["dtype"] != "video"}
    if not wanted:
        return {}
    import pyarrow.parquet as pq  # slow to load, and `export` needs none of it

    path = folder / EXTRA_TABLE
    file = pq.ParquetFile(path)
    if odd := wanted.symmetric_difference(file.schema_arrow.names):
        raise InvalidEpisode(f"{path}: its columns and the declared features disagree on `{min(odd)}`. {EXPORT_AGAIN}")
    if file.metadata.num_rows != rows:
        raise InvalidEpisode(f"{path}: has {file.metadata.num_rows} rows, not {rows}. {EXPORT_AGAIN}")
    numeric = [name for name, feature in declared.items() if is_numeric(feature)]
    table = file.read(numeric, use_threads=False)
    return {name: _numbers(table[name].combine_chunks(), declared[name], f"{path}: `{name}`") for name in numeric}


def _numbers(array: "pa.Array", feature: Mapping[str, Any], subject: str) -> np.ndarray:
    import pyarrow as pa

    shape = list(feature["shape"])
    rows = len(array)
    misdeclared = InvalidEpisode(f"{subject} does not hold {feature['dtype']} of the shape {shape}. {EXPORT_AGAIN}")
    for size in [] if shape == [1] else shape:
        is_list = pa.types.is_list(array.type) or pa.types.is_fixed_size_list(array.type)
        if not is_list or array.value_lengths().unique().to_pylist() != [size]:
            raise misdeclared
        array = array.flatten()
    if array.type != pa.from_numpy_dtype(np.dtype(feature["dtype"])) or array.null_count:
        raise misdeclared
    values: np.ndarray = array.to_numpy(zero_copy_only=False)
    if not np.isfinite(values).all():
        raise InvalidEpisode(f"{subject} holds NaN or infinity. Leave out the feature, or the episode.")
    return values.reshape(rows, *shape)


def read_occurring_levels(folder: Path, declared: Declared) -> dict[str, Levels]:
    """Of each feature that holds pictures. Raises `InvalidEpisode` where no finite statistics would follow."""
    names = [name for name, feature in declared.items() if feature["dtype"] in ("image", "video")]
    stored = read_levels(folder) if names else {}
    found = {}
    for name in names:
        values, counts = stored.get(name, Levels(np.empty(0), np.empty((1, 0))))
        occurs = counts.any(axis=0)
        if not counts.any(axis=1).all() or not np.isfinite(values[occurs]).all():
            raise InvalidEpisode(f"{folder / EXTRA_LEVELS}: has no finite levels of `{name}`. {EXPORT_AGAIN}")
        found[name] = Levels(values[occurs], counts[:, occurs])
    return found
