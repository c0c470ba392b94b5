"""Lining a demo's datasets up with its actions.

A dataset is recorded before each action or after it. One taken after action t belongs to row t + 1, so without a
value for the start it leaves row 0 empty, and that row is dropped.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import h5py
import numpy as np

from sim_assets.common.errors import RejectedEpisode, UnsuitableOptions
from sim_assets.common.fingerprint import digest
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.attributes import plain_attribute
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import (
    Camera,
    Episode,
    Frame,
    Location,
    ReadOptions,
    Signal,
    choose_cameras,
    choose_instruction,
    outcome_of,
    tracing_columns,
)

_XYZW = ("qx", "qy", "qz", "qw")


@dataclass(frozen=True)
class Numbers:
    """One dataset, lined up with the actions."""

    values: np.ndarray
    """From row `first` on."""
    names: Sequence[str]
    first: int = 0


@dataclass(frozen=True)
class State:
    """The datasets that form the state, side by side. `meaning` and `source` are as in a `Signal`."""

    parts: Sequence[Numbers]
    meaning: str
    source: str

    @classmethod
    def named_after(cls, datasets: Sequence[str], parts: Sequence[Numbers]) -> "State":
        """For datasets whose meaning only their names tell."""
        name = "+".join(datasets)
        return cls(parts, meaning=name, source=name)


@dataclass(frozen=True)
class Pictures:
    """One camera's frames, which stay on disk."""

    camera: Camera
    first: int
    """The row that its frame 0 belongs to."""
    frames: Callable[[int, int], Iterator[Frame]]
    """From and up to a frame number."""
    digest: Callable[[], str]


@dataclass
class Demo:
    """One demo of an open file, while a reader works out what it holds."""

    file: h5py.File
    location: Location
    options: ReadOptions
    actions_name: str = "actions"
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.root = f"data/{self.location.group}"
        self.group = hdf5.find(self.file, self.root)
        require(isinstance(self.group, h5py.Group), f"`{self.root}` is not a group")
        if not self.has(self.actions_name) or not len(hdf5.dataset(self.file, f"{self.root}/{self.actions_name}")):
            raise RejectedEpisode("Empty: the demo holds no actions.")
        self.actions = hdf5.column(self.file, f"{self.root}/{self.actions_name}", 2)
        self.steps = len(self.actions)
        self.attributes = {name: plain_attribute(self.group, name) for name in ("num_samples", "success", "seed")}
        success = self.attributes["success"]
        self.success = bool(success) if success in (True, False) else None
        defaults = ReadOptions()
        if self.options.state_field != defaults.state_field or self.options.action_source != defaults.action_source:
            self.warnings.append("The state field and the action source can only be chosen for source episodes.")

    def require_declared_length(self) -> None:
        declared = self.attributes["num_samples"]
        require(
            declared in (None, self.steps), f"`{self.root}` declares {declared} samples, but holds {self.steps} actions"
        )

    def has(self, name: str) -> bool:
        return hdf5.find(self.file, f"{self.root}/{name}") is not None

    def rows(self, name: str, spare: int = 0) -> np.ndarray:
        """A row per action, flattened. The dataset may have up to `spare` more."""
        node = hdf5.find(self.file, f"{self.root}/{name}")
        if not isinstance(node, h5py.Dataset):
            known = [
                path.removeprefix(f"{self.root}/")
                for path, dataset in hdf5.datasets_under(self.file, self.root)
                if 0 < dataset.ndim < 4
            ]
            raise UnsuitableOptions(
                f"{self.location}: has no dataset `{name}`. For `state` in the settings, choose among: "
                f"{', '.join(known[:60])}."
            )
        values = hdf5.column(self.file, f"{self.root}/{name}", node.ndim)
        require(
            0 <= len(values) - self.steps <= spare,
            f"`{self.root}/{name}` has {len(values)} rows for {self.steps} actions",
        )
        return values[: self.steps].reshape(self.steps, -1)

    def numbers(
        self, name: str, *, after: bool, start: str | None = None, wxyz: bool = False, spare: int = 0
    ) -> Numbers:
        """A dataset recorded before each action or `after` it. `start` names the one with its value before action 0.

        Quaternions come out as x y z w; `wxyz` says that they are stored with w first.
        """
        values = self.rows(name, spare)
        first = 0
        if after:
            initial = self._initial_row(start, values.shape[1])
            if initial is None:
                values = values[:-1]
                first = 1
            else:
                values = np.concatenate([initial, values[:-1]])
        width = values.shape[1]
        suffixes: Sequence[object] = range(width)
        is_pose = name.endswith("root_pose") and width == 7
        is_quaternion = name.endswith(("quat", "orientation")) and width == 4
        if is_pose or is_quaternion:
            suffixes = ("x", "y", "z", *_XYZW)[-width:]
            values = np.hstack([values[:, :-4], np.roll(values[:, -4:], -1 if wxyz else 0, axis=1)])
        return Numbers(values, [f"{_label_of(name)}_{suffix}" for suffix in suffixes], first)

    def _initial_row(self, name: str | None, width: int) -> np.ndarray | None:
        """The dataset's first row, as 1 × `width`; None if there is none of that width."""
        if name is None or not self.has(name):
            return None
        path = f"{self.root}/{name}"
        row = hdf5.column(self.file, path, hdf5.dataset(self.file, path).ndim)[:1]
        return row.reshape(1, width) if row.size == width else None

    def episode(
        self,
        *,
        fps: int,
        state: State,
        action: Signal,
        pictures: Sequence[Pictures],
        instruction: Any = None,
        why_unknown: str = "the demo has no `success`",
        metadata: Mapping[str, Any],
        provenance: Mapping[str, Any],
    ) -> Episode:
        """The episode, from the first row for which the state and every chosen camera have a value."""
        by_name = {view.camera.name: view for view in pictures}
        chosen = {name: by_name[name] for name in choose_cameras(list(by_name), self.location, self.options)}
        first = self._first_whole_row(state, chosen.values())
        values = np.hstack([part.values[first - part.first :] for part in state.parts])
        names = tuple(name for part in state.parts for name in part.names)
        metadata = self.attributes | dict(metadata) | {"success": self.success}
        identity = hashlib.sha256(np.ascontiguousarray(self.actions).data)
        identity.update(self._start_bytes())
        all_but_pictures = [metadata, identity.hexdigest(), hashlib.sha256(values.tobytes()).hexdigest()]
        return Episode(
            location=self.location,
            episode_id=digest(self.location.group, identity.hexdigest()),
            content_digest=cache(partial(_content_digest, chosen, all_but_pictures)),
            fps=fps,
            instruction=choose_instruction(instruction, self.location, self.options, self.warnings),
            outcome=outcome_of(self.success, why_unknown),
            state=Signal(values, names, state.meaning, state.source),
            action=replace(action, values=action.values[first:]),
            cameras=tuple(view.camera for view in chosen.values()),
            frames=partial(_frames, chosen, range(first, self.steps)),
            pictures_file=str(self.location),
            columns=tracing_columns(self.actions[first:], fps, first),
            metadata=metadata,
            provenance=dict(provenance) | {"lineage": {"first_step": first, **provenance.get("lineage", {})}},
            warnings=tuple(self.warnings),
        )

    def _first_whole_row(self, state: State, views: Iterable[Pictures]) -> int:
        first_state = max(part.first for part in state.parts)
        first = max([first_state, *(view.first for view in views)])
        if first >= self.steps:
            raise RejectedEpisode("Empty: what was seen before its only action is not recorded.")
        if first:
            lacking = "state" if first_state else "picture"
            self.warnings.append(f"Row 0 is dropped: the {lacking} before the first action is not recorded.")
        return first

    def own_actions(self, environment: str) -> Signal:
        """The file does not say what an action means: the environment decides."""
        return Signal(
            self.actions, tuple(f"action_{index}" for index in range(self.actions.shape[1])), environment, "actions"
        )

    def _start_bytes(self) -> bytes:
        """Two demos with the same actions differ in where they start. No option changes this."""
        for name in ("initial_state", "states", "obs"):
            found = [
                (path, node)
                for path, node in hdf5.datasets_under(self.file, f"{self.root}/{name}")
                if 0 < node.ndim < 3 and node.dtype.kind in hdf5.NUMBER_KINDS
            ]
            if found:
                return b"".join(node[:1].tobytes() for _, node in found if node.size <= hdf5.MAX_COLUMN_BYTES // 8)
        return b""


def _label_of(dataset: str) -> str:
    """`states/articulation/robot/root_pose` as `robot_root_pose`, and `obs/eef_pos` as `eef_pos`."""
    parts = dataset.split("/")
    if parts[0] == "states" and len(parts) > 2:
        return "_".join(parts[2:])
    if parts[0] == "obs":
        return "_".join(parts[1:])
    return "_".join(parts)


def _frames(pictures: Mapping[str, Pictures], rows: range, camera: str) -> Iterator[Frame]:
    view = pictures[camera]
    return view.frames(rows.start - view.first, rows.stop - view.first)


def _content_digest(pictures: Mapping[str, Pictures], the_rest: list[Any]) -> str:
    """Of one demo alone, so that a file that gains demos keeps what was built from its earlier ones."""
    return digest(the_rest, {name: view.digest() for name, view in pictures.items()})
