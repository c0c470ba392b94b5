"""The further features of an export that a recipe has shaped, stored as a dataset will hold them.

| File | Holds |
|---|---|
| `extras.parquet` | A column for each feature that is no video, of the type that the dataset has |
| `<feature>.mp4` | Each feature that is one |
| `extras.npz` | The `Levels` of each feature that is a picture or a video |
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sim_assets.exports.layout import EXTRA_LEVELS

Declared = Mapping[str, Mapping[str, Any]]
"""Features by name, each as `meta/info.json` declares it."""


class Levels(NamedTuple):
    """How often each value occurs in an episode's pictures, from which the statistics follow."""

    values: np.ndarray
    """Rising, in the unit of the statistics, and the same for all episodes."""
    counts: np.ndarray
    """Channel × value."""


def is_numeric(feature: Mapping[str, Any]) -> bool:
    return str(feature["dtype"]).startswith(("bool", "int", "uint", "float"))


def write_levels(folder: Path, levels: Mapping[str, Levels]) -> None:
    arrays: dict[str, Any] = {}
    for name, (values, counts) in levels.items():
        arrays[f"values.{name}"] = values
        arrays[f"counts.{name}"] = counts
    np.savez_compressed(folder / EXTRA_LEVELS, **arrays)


def read_levels(folder: Path) -> dict[str, Levels]:
    """By feature. The caller has checked the file against its hash."""
    with np.load(folder / EXTRA_LEVELS, allow_pickle=False) as arrays:
        names = [key.removeprefix("values.") for key in arrays if key.startswith("values.")]
        return {name: Levels(arrays[f"values.{name}"], arrays[f"counts.{name}"]) for name in names}
