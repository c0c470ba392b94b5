"""The attributes of a demo file, as JSON values."""

import math
from typing import Any

import h5py
import numpy as np

from sim_assets.common.textfiles import UnreadableText, parse_json
from sim_assets.episodes import hdf5
from sim_assets.episodes.hdf5 import Breach, require


def plain(value: Any) -> Any:
    """An attribute's value as one text or finite number; None if it is anything else."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.item() if value.size == 1 else None
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int) else None


def plain_attribute(node: h5py.HLObject, name: str, default: Any = None) -> Any:
    return plain(hdf5.attribute(node, name, default))


def names_attribute(node: h5py.HLObject, name: str) -> list[str]:
    """A list of texts, stored as an array or as JSON; empty if it is absent or anything else."""
    value = hdf5.attribute(node, name)
    if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) > 1:
        value = [plain(item) for item in value]
    else:
        try:
            value = parse_json(str(plain(value) or "[]"), name)
        except UnreadableText:
            return []
    return value if isinstance(value, list) and all(isinstance(item, str) for item in value) else []


def json_attribute(group: h5py.Group, name: str) -> dict[str, Any]:
    """The JSON object that an attribute holds as text. One that is absent or blank is empty."""
    text = str(plain_attribute(group, name, "")).removeprefix("\ufeff")
    try:
        value = parse_json(text or "{}", name, nan_as_null=True)
    except UnreadableText:
        raise Breach(f"the attribute `{name}` is not valid JSON") from None
    require(isinstance(value, dict), f"the attribute `{name}` is not a JSON object")
    return value
