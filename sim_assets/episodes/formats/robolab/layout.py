"""Where a demo stands in a RoboLab run, and what its environment's configuration says."""

import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from sim_assets.common.fingerprint import stamp
from sim_assets.common.textfiles import read_json_object
from sim_assets.episodes import hdf5
from sim_assets.episodes.model import Location


class Place(NamedTuple):
    run: int | None
    """The n of `run_<n>.hdf5`. `data.hdf5` has none."""
    number: int
    """The n of `demo_<n>`: the environment within a run, or else the episode."""

    @classmethod
    def of(cls, location: Location) -> "Place":
        run = re.fullmatch(r"run_([0-9]+)", location.path.stem)
        number = int(str(location.group).removeprefix("demo_"))
        return cls(int(run[1]) if run else None, number)


@dataclass(frozen=True)
class Configuration:
    """`env_cfg.json`, any part of which may be missing."""

    document: dict[str, Any]

    def at(self, *keys: str) -> Any:
        """The value under those keys, or None."""
        value: Any = self.document
        for key in keys:
            if not isinstance(value, dict):
                return None
            value = value.get(key)
        return value

    def cameras(self, group: str) -> list[str]:
        """The cameras in a group of observations."""
        terms = self.at("observations", group)
        if not isinstance(terms, dict):
            return []
        return [name for name, term in terms.items() if isinstance(term, dict)]

    def sensor_of(self, camera: str) -> str:
        """The name in `scene` of the camera that an observation shows. Usually the two are the same."""
        for group in ("image_obs", "viewport_cam"):
            sensor = self.at("observations", group, camera, "params", "sensor_cfg", "name")
            if isinstance(sensor, str):
                return sensor
        return camera

    @property
    def has_sorted_keys(self) -> bool:
        """Whether a tool saved it again with its keys in order: by the alphabet or, as PostgreSQL does, by length."""
        tables = [list(table) for table in (self.document, self.at("observations", "image_obs") or ())]
        orders = (str, str.casefold, lambda key: (len(key), key))
        return any(all(keys == sorted(keys, key=order) for keys in tables) for order in orders)

    @property
    def robot_asset(self) -> str | None:
        """The name of the robot's USD file, without its ending."""
        path = self.at("scene", "robot", "spawn", "usd_path")
        return PurePosixPath(path).stem if isinstance(path, str) else None

    def aspect_ratios(self, cameras: list[str]) -> list[float] | None:
        """Each camera's width over its height; None unless all are stated."""
        ratios = []
        for camera in map(self.sensor_of, cameras):
            width = self.at("scene", camera, "width")
            height = self.at("scene", camera, "height")
            if not all(type(side) is int and 0 < side < 1 << 31 for side in (width, height)):
                return None
            ratios.append(width / height)
        return ratios


def read_configuration(path: Path) -> Configuration:
    """An empty one if there is no such file. All the demos of a folder share one reading."""
    return _read_configuration(path, stamp([path]))


@lru_cache(maxsize=32)
def _read_configuration(path: Path, version: str) -> Configuration:
    if not os.path.lexists(path):
        return Configuration({})
    with hdf5.blaming(path):
        return Configuration(read_json_object(path, allow_nan=True))
