"""Lining a demo's datasets up with its actions.

A dataset is recorded before each action or after it. One taken after action t belongs to row t + 1, so without a
value for the start it leaves row 0 empty, and that row is dropped.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import h5py
import numpy as np

from sim_assets.common.errors import RejectedEpisode, UnsuitableOptions
from sim_assets.common.fingerprint import digest
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.attributes import plain
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import (
    TAKE_UNKNOWN,
    Camera,
    Episode,
    Frame,
    Location,
    Outcome,
    ReadOptions,
    Signal,
    choose_cameras,
    choose_instruction,
    tracing_columns,
)

_XYZW = ("qx", "qy", "qz", "qw")


@dataclass(frozen=True)
class Numbers:
    values: np.ndarray
    """From row `first` on."""
    names: Sequence[str]
    first: int = 0


@dataclass(frozen=True)
class Pictures:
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
        self.attributes = {name: plain(hdf5.attribute(self.group, name)) for name in ("num_samples", "success", "seed")}
        success = self.attributes["success"]
        self.success = bool(success) if success in (True, False) else None
        if (self.options.state_field, self.options.action_source) != (
            ReadOptions.state_field,
            ReadOptions.action_source,
        ):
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
        if not isinstance(node := hdf5.find(self.file, f"{self.root}/{name}"), h5py.Dataset):
            known = [
                path.removeprefix(f"{self.root}/")
                for path, each in hdf5.datasets_under(self.file, self.root)
                if 0 < each.ndim < 4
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
        """`start` names the dataset with its value before action 0. Quaternions come out as x y z w."""
        values, first = self.rows(name, spare), 0
        if after:
            values, first = values[:-1], 1
            if start and self.has(start):
                initial = hdf5.column(
                    self.file, f"{self.root}/{start}", hdf5.dataset(self.file, f"{self.root}/{start}").ndim
                )[:1]
                if initial.size == values.shape[1]:
                    values, first = np.concatenate([initial.reshape(1, -1), values]), 0
        width, parts = values.shape[1], name.split("/")
        label = "_".join(parts[2:] if parts[0] == "states" and len(parts) > 2 else parts[parts[0] == "obs" :])
        suffixes: Sequence[object] = range(width)
        if (name.endswith("root_pose") and width == 7) or (name.endswith(("quat", "orientation")) and width == 4):
            suffixes = ("x", "y", "z", *_XYZW)[-width:]
            values = np.hstack([values[:, :-4], np.roll(values[:, -4:], -1 if wxyz else 0, axis=1)])
        return Numbers(values, [f"{label}_{suffix}" for suffix in suffixes], first)

    def episode(
        self,
        *,
        fps: int,
        state: Sequence[Numbers],
        state_meaning: str,
        state_source: str,
        action: Signal,
        pictures: Sequence[Pictures],
        instruction: Any = None,
        why_unknown: str = "the demo has no `success`",
        metadata: Mapping[str, Any],
        provenance: Mapping[str, Any],
    ) -> Episode:
        by_name = {each.camera.name: each for each in pictures}
        chosen = {name: by_name[name] for name in choose_cameras(list(by_name), self.location, self.options)}
        first = max([*(each.first for each in state), *(each.first for each in chosen.values())])
        if first >= self.steps:
            raise RejectedEpisode("Empty: what was seen before its only action is not recorded.")
        if first:
            lacking = "state" if any(each.first for each in state) else "picture"
            self.warnings.append(f"Row 0 is dropped: the {lacking} before the first action is not recorded.")
        values = np.hstack([each.values[first - each.first :] for each in state])
        metadata = self.attributes | dict(metadata) | {"success": self.success}
        faults = {False: "Unsuccessful.", None: f"Outcome unknown: {why_unknown}. {TAKE_UNKNOWN}"}
        identity = hashlib.sha256(np.ascontiguousarray(self.actions).data)
        identity.update(self._start_bytes())
        steps = self.steps

        def frames(camera: str) -> Iterator[Frame]:
            return chosen[camera].frames(first - chosen[camera].first, steps - chosen[camera].first)

        return Episode(
            location=self.location,
            episode_id=digest(self.location.group, identity.hexdigest()),
            content_digest=cache(
                partial(
                    _content_digest,
                    chosen,
                    [metadata, identity.hexdigest(), hashlib.sha256(values.tobytes()).hexdigest()],
                )
            ),
            fps=fps,
            instruction=choose_instruction(instruction, self.location, self.options, self.warnings),
            outcome=Outcome(self.success, faults.get(self.success)),
            state=Signal(values, tuple(name for each in state for name in each.names), state_meaning, state_source),
            action=Signal(action.values[first:], action.names, action.meaning, action.source),
            cameras=tuple(each.camera for each in chosen.values()),
            frames=frames,
            pictures_file=str(self.location),
            columns=tracing_columns(self.actions[first:], fps, first),
            metadata=metadata,
            provenance=dict(provenance) | {"lineage": {"first_step": first, **provenance.get("lineage", {})}},
            warnings=tuple(self.warnings),
        )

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
                if 0 < node.ndim < 3 and node.dtype.kind in "biuf"
            ]
            if found:
                return b"".join(node[:1].tobytes() for _, node in found if node.size <= hdf5.MAX_COLUMN_BYTES // 8)
        return b""


def _content_digest(pictures: Mapping[str, Pictures], the_rest: list[Any]) -> str:
    """Of one demo alone, so that a file that gains demos keeps what was built from its earlier ones."""
    return digest(the_rest, {name: each.digest() for name, each in pictures.items()})
