"""The JSON file that ManiSkill's recorder writes beside each HDF5 file."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.fingerprint import stamp
from sim_assets.common.textfiles import parse_json, read_bytes
from sim_assets.episodes import hdf5


@dataclass(frozen=True)
class Description:
    """What the JSON says. All is empty if there is none."""

    exists: bool = False
    env_info: dict[str, Any] = field(default_factory=dict)
    source_type: Any = None
    episodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By the name of the group."""

    @property
    def environment(self) -> str:
        """Its id, or empty."""
        name = self.env_info.get("env_id")
        return name if isinstance(name, str) else ""

    @property
    def arguments(self) -> dict[str, Any]:
        """Those with which the environment was made."""
        return _object(self.env_info.get("env_kwargs"))

    @property
    def rate(self) -> float | None:
        """It is there only if it was given as an argument."""
        arguments = self.arguments
        for settings in (arguments.get("sim_config"), arguments.get("sim_cfg"), arguments):
            rate = _object(settings).get("control_freq")
            if isinstance(rate, int | float) and abs(rate) < 1e9:
                return rate
        return None


def description_path(path: Path) -> Path:
    return path.with_suffix(".json")


def describe(path: Path) -> Description:
    """Of the HDF5 file at `path`. Raises `InvalidEpisode` for a damaged one."""
    beside = description_path(path)
    return _read(beside, stamp([beside]))


@lru_cache(maxsize=64)
def _read(path: Path, version: str) -> Description:
    if not path.exists():
        return Description()
    with hdf5.blaming(path):
        document = parse_json(read_bytes(path), path, nan_as_null=True)
    episodes = _object(document).get("episodes")
    if not isinstance(episodes, list) or not all(isinstance(entry, dict) for entry in episodes):
        raise InvalidEpisode(f"{path}: has no list of `episodes`, as ManiSkill writes it. Restore the file.")
    return Description(
        exists=True,
        env_info=_object(document.get("env_info")),
        source_type=document.get("source_type"),
        episodes={f"traj_{entry.get('episode_id')}": entry for entry in episodes},
    )


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
