"""Which columns are the state and the action, and what their dimensions are called."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sim_assets.common.errors import UnsuitableOptions
from sim_assets.common.textfiles import read_json_object
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.lerobot.catalogue import MODALITY
from sim_assets.episodes.formats.lerobot.info import Info
from sim_assets.episodes.formats.lerobot.tables import Rows
from sim_assets.episodes.model import Location, Signal

# LeRobot's name, then openpi's and ManiGuard's. Without either, a dataset has a column for each part.
_USUAL = {"state": ("observation.state", "state"), "action": ("action", "actions")}
_PARTS = {
    "state": ("observation.state.", "observation.states.", "state."),
    "action": ("action.", "actions."),
}
_RELATED = {"state": ("observation.", "state."), "action": ("action.", "actions.", "action_")}

Groups = Mapping[str, Mapping[str, slice]]
"""By column, the named parts of its vector."""


def read_groups(root: Path) -> Groups:
    """From GR00T's `meta/modality.json`, if the dataset has one."""
    path = root / MODALITY
    if not path.exists():
        return {}
    with hdf5.blaming(path):
        document = read_json_object(path)
    groups: dict[str, dict[str, slice]] = {}
    for role, (usual, _) in _USUAL.items():
        parts: Any = document.get(role)
        for name, part in parts.items() if isinstance(parts, dict) else ():
            if isinstance(part, dict) and type(part.get("start")) is type(part.get("end")) is int:
                groups.setdefault(str(part.get("original_key") or usual), {})[name] = slice(part["start"], part["end"])
    return groups


class Vectors:
    """The numeric columns of one episode."""

    def __init__(self, location: Location, info: Info, rows: Rows, groups: Groups) -> None:
        self._location = location
        self._info = info
        self._rows = rows
        self._groups = groups
        not_numbers = {
            key for key, one in info.features.items() if one.is_picture or one.dtype in ("string", "language")
        }
        self.columns = [name for name in rows.names if name not in not_numbers]

    def usual(self, role: str) -> list[str]:
        """The columns that are the `state` or the `action` unless others are asked for. There may be none."""
        whole = [name for name in _USUAL[role] if name in self.columns]
        return whole[:1] or [name for name in self.columns if name.startswith(_PARTS[role])]

    def signal(self, role: str, asked: Sequence[str] | None, warnings: list[str]) -> Signal:
        chosen = list(asked or self.usual(role))
        unknown = [name for name in chosen if name not in self.columns]
        if unknown or not chosen:
            lacking = unknown[0] if unknown else _USUAL[role][0]
            raise UnsuitableOptions(
                f"{self._location}: has no numeric column `{lacking}`. For this source's `{role}`, choose among: "
                f"{', '.join(self.columns)}."
            )
        left_out = [name for name in self.columns if name.startswith(_RELATED[role]) and name not in chosen]
        if left_out and not asked:
            warnings.append(
                f"The {role} is `{'`, `'.join(chosen)}`, without `{'`, `'.join(left_out)}`. To take more, list the "
                f"columns in this source's `{role}`."
            )
        parts = [self._rows.numbers(name).reshape(self._rows.length, -1) for name in chosen]
        values = np.hstack(parts)
        with hdf5.blaming(self._rows.path):
            hdf5.require(values.size, f"`{chosen[0]}` holds no values")
        named = [self._names(name, part.shape[1], role) for name, part in zip(chosen, parts, strict=True)]
        names = [name for part in named for name in part]
        if len(set(names)) < len(names):
            names = [f"{column}.{name}" for column, part in zip(chosen, named, strict=True) for name in part]
        return Signal(
            values if values.dtype.kind == "f" else values.astype(np.float32), tuple(names), None, "+".join(chosen)
        )

    def _names(self, column: str, width: int, role: str) -> tuple[str, ...]:
        declared = self._info.features.get(column)
        if declared and (names := declared.dimension_names(width)):
            return names
        label = role if column in _USUAL[role] else column.removeprefix("observation.")
        found = [f"{label}_{position}" for position in range(width)]
        for group, span in self._groups.get(column, {}).items():
            positions = range(width)[span]
            for number, position in enumerate(positions if group.isprintable() else ()):
                found[position] = group if len(positions) == 1 else f"{group}_{number}"
        return tuple(found)
