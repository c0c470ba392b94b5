"""Telling the kinds of demo file apart, and listing their episodes."""

import math
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets.common.fingerprint import stamp
from sim_assets.common.names import natural_key, safe_name
from sim_assets.common.textfiles import UnreadableText, parse_json
from sim_assets.episodes import hdf5
from sim_assets.episodes.hdf5 import Breach, require
from sim_assets.episodes.model import Location

ISAACLAB, ROBOLAB, TELEOP = "isaaclab", "robolab", "maniguard-teleop"
LIBERO, ROBOMIMIC, ROBOSUITE = ROBOSUITE_FAMILY = ("libero", "robomimic", "robosuite")


class OtherFormat(Exception):
    """A sound HDF5 file with no episodes that can be read. The message says what it is."""


def plain(value: Any) -> Any:
    """An attribute as a JSON value."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.item() if value.size == 1 else None
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int) else None


def json_attribute(group: h5py.Group, name: str) -> dict[str, Any]:
    try:
        value = parse_json(
            str(plain(hdf5.attribute(group, name, "{}"))).removeprefix("\ufeff") or "{}", name, nan_as_null=True
        )
    except UnreadableText:
        raise Breach(f"the attribute `{name}` is not valid JSON") from None
    require(isinstance(value, dict), f"the attribute `{name}` is not a JSON object")
    return value


def family_of(path: Path) -> str:
    return safe_name(path.stem.removesuffix("_failed"))


def locate(path: Path) -> list[Location]:
    """The demos in a file, in numeric order. A file is opened again only once it has changed."""
    flavour, environment, demos = _survey(path, stamp([path]))
    if flavour == ROBOLAB and re.fullmatch(r"data|run_[0-9]+", path.stem):
        family, task = safe_name(path.parent.parent.name or path.parent.name), safe_name(path.parent.name)
    else:
        family, task = family_of(path), safe_name(environment or family_of(path))
    return [Location(flavour, path, family, task, demo) for demo in demos]


@lru_cache(maxsize=1 << 16)
def _survey(path: Path, version: str) -> tuple[str, str, list[str]]:
    with hdf5.opened(path) as file:
        data = hdf5.find(file, "data")
        if not isinstance(data, h5py.Group):
            if "episodes" in file and "manifest" in file:
                raise OtherFormat("it is from Isaac Sim's episode recorder, for which there is no reader")
            raise OtherFormat("it is an HDF5 file of some other kind: it has no `data` group of demos")
        demos = sorted((name for name in data if re.fullmatch(r"demo_[0-9]+", str(name))), key=natural_key)
        if not demos:
            raise OtherFormat("it holds no demos")
        env_args = json_attribute(data, "env_args")
        name = env_args.get("env_name") or plain(hdf5.attribute(data, "env_name")) or plain(hdf5.attribute(data, "env"))
        return _flavour(data, demos, env_args), str(name or ""), demos


def _flavour(data: h5py.Group, demos: list[str], env_args: dict[str, Any]) -> str:
    groups = (data[name] for name in demos if isinstance(data.get(name, getlink=True), h5py.HardLink))
    first = next((group for group in groups if isinstance(group, h5py.Group) and len(group)), data)

    def has(name: str, kind: type = object) -> bool:
        return (node := hdf5.find(first, name)) is not None and isinstance(node, kind)

    if "recorded_at" in data.attrs or (
        has("states", h5py.Group) and any(map(has, ("ee_pose", "bbox", "initial_state/cameras")))
    ):
        return ROBOLAB
    if "controller_mode" in data.attrs and "n_cams" in data.attrs:
        return TELEOP
    if (
        has("states", h5py.Group)
        or has("initial_state", h5py.Group)
        or (env_args.get("type") == 2 and not has("states"))
    ):
        return ISAACLAB
    if "problem_info" in data.attrs:
        return LIBERO
    if "env_args" in data.attrs:
        return ROBOMIMIC
    if "env" in data.attrs:
        return ROBOSUITE
    raise OtherFormat("it is an HDF5 file of some other kind: nothing in it says which tool recorded its demos")
