"""An episode's states after each action, under RoboLab's field names, from any file that holds them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import natural_key
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.isaaclab.reader import ISAACLAB
from sim_assets.episodes.formats.isaaclab.timing import schedule_of, starting_row
from sim_assets.episodes.formats.source.manifest import MANIFEST, SNAPSHOTS
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.formats.source.validation import check_structure
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import Location, ReadOptions

_WXYZ = [0, 1, 2, 6, 3, 4, 5]


@dataclass(frozen=True)
class Motion:
    where: str
    fields: dict[str, np.ndarray]
    """Such as `rigid_object/banana/root_pose`, a row per step. Quaternions are w x y z."""
    actions: np.ndarray | None = None
    start: dict[str, np.ndarray] = field(default_factory=dict)
    """A demo's state before its first action."""

    @classmethod
    def of_snapshots(cls, where: str, snapshots: Iterable[Mapping[str, Any]]) -> "Motion":
        rows = [snapshot["fields"] for snapshot in snapshots]
        names = rows[0] if rows else ()
        return cls(where, {name: np.stack([row[name] for row in rows]) for name in names})

    @property
    def steps(self) -> int:
        """The number of rows that every field has."""
        return min(map(len, self.fields.values()), default=0)

    def only(self, *endings: str) -> "Motion":
        """Returns it with the fields whose names end in one of `endings`."""
        return replace(self, fields={name: rows for name, rows in self.fields.items() if name.endswith(endings)})


def demo_file(path: Path) -> Path:
    """`path` itself, or the one demo file in a replay's folder."""
    found = sorted([*path.glob("*.hdf5"), *path.glob("*/run_*.hdf5")]) if path.is_dir() else [path]
    if not path.exists():
        raise SimAssetsError(f"{path}: no such file or folder. Check the path.")
    if len(found) != 1:
        raise SimAssetsError(
            f"{path}: holds {len(found)} demo files and no {MANIFEST}. Name one episode's folder, or one HDF5 file."
        )
    return found[0]


def choose_demo(file: h5py.File, number: int | None, flag: str, default: int = 0) -> str:
    """Without a `number`, the only demo there is, or else `default`."""
    demos = sorted((name for name in hdf5.members(file, "data") if name.startswith("demo_")), key=natural_key)
    if number is not None:
        name = f"demo_{number}"
    elif len(demos) == 1:
        name = demos[0]
    else:
        name = f"demo_{default}"
    if name not in demos:
        numbers = ", ".join(demo.removeprefix("demo_") for demo in demos[:20]) or "none"
        raise SimAssetsError(f"{file.filename}: has no `{name}`. With {flag}, choose among: {numbers}.")
    return f"data/{name}"


def read_motion(path: Path, number: int | None = None, flag: str = "--episode", default: int = 0) -> Motion:
    """Reads a source episode, or the demo that `choose_demo` picks. `flag` is the option that a refusal names."""
    if (path / MANIFEST).exists():
        return _of_source_episode(Recording(path))
    path = demo_file(path)
    with hdf5.opened(path) as file:
        root = choose_demo(file, number, flag, default)
        fields = _fields_under(file, f"{root}/states")
        start = _fields_under(file, f"{root}/initial_state")
        actions = hdf5.column(file, f"{root}/actions", 2) if hdf5.find(file, f"{root}/actions") is not None else None
        row = starting_row(file, root)
        location = Location(ISAACLAB, path, "", "", root.removeprefix("data/"))
        has_steps = actions is not None and len(actions) > 0
        states_before = has_steps and schedule_of(Demo(file, location, ReadOptions())).states_before
    first = {name: rows[min(row, len(rows) - 1)] for name, rows in start.items()}
    if states_before:
        first |= {name: rows[0] for name, rows in fields.items()}
        fields = {name: rows[1:] for name, rows in fields.items()}
    return Motion(f"{path} ({location.group})", fields, actions, first)


def _fields_under(file: h5py.File, group: str) -> dict[str, np.ndarray]:
    fields = {
        name.removeprefix(f"{group}/"): hdf5.column(file, name, node.ndim)
        for name, node in hdf5.datasets_under(file, group)
        if node.shape and node.size
    }
    xyzw = np.any(hdf5.attribute(file, "format_version", 0))
    return {name: rows[:, _WXYZ] if xyzw and is_pose(name, rows) else rows for name, rows in fields.items()}


def is_pose(name: str, rows: np.ndarray) -> bool:
    return name.endswith("root_pose") and rows.shape[1:] == (7,)


def _of_source_episode(recording: Recording) -> Motion:
    check_structure(recording)
    where = str(recording.folder)
    steps = range(1, recording.manifest.observations)
    with hdf5.opened(recording.trajectory) as file:
        actions = hdf5.column(file, "commands/applied", 2) if steps else None
        columns = {"joint_position": "robot/q", "joint_velocity": "robot/dq"}
        fields = {
            f"articulation/robot/{name}": hdf5.column(file, path, 2)[1:]
            for name, path in columns.items()
            if hdf5.find(file, path) is not None
        }
        if hdf5.find(file, "objects/pose_world") is not None:
            poses = hdf5.column(file, "objects/pose_world", 3)
            names = recording.document.get("object_names") or []
            require(poses.shape[1:] == (len(names), 7), "`objects/pose_world` does not fit `object_names`")
            fields |= {f"rigid_object/{name}/root_pose": poses[1:, index][:, _WXYZ] for index, name in enumerate(names)}
    if recording.manifest.snapshots == recording.manifest.observations and "fields" in _first_snapshot(recording):
        with hdf5.blaming(recording.folder / SNAPSHOTS):
            try:
                fields = Motion.of_snapshots(where, (record["state"] for record in recording.snapshots(steps))).fields
            except (KeyError, TypeError, ValueError):
                require(False, "its snapshots do not all hold the same `fields`")
    return Motion(where, fields, actions)


def _first_snapshot(recording: Recording) -> Any:
    return next(recording.snapshots([0])).get("state") or {}
