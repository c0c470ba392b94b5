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

from sim_assets.common.errors import InvalidEpisode, RejectedEpisode, UnsuitableOptions
from sim_assets.common.fingerprint import digest
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.attributes import plain_attribute
from sim_assets.episodes.formats.demos.series import (
    BEFORE,
    FeatureRule,
    Timing,
    TimingRule,
    features_of,
    initial_row,
    signals_of,
)
from sim_assets.episodes.formats.stated_outcomes import truth_of
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import (
    SOURCE_COMMANDS,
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
from sim_assets.episodes.signals import changed

_STATE_SETTING = "`state` in the settings"
_ACTION_SETTING = "`action` in the settings (--action-source)"
_XYZW = ("qx", "qy", "qz", "qw")


class SurplusRow(InvalidEpisode):
    """A dataset has a row more than there are actions, and the demo does not show at which end."""


@dataclass(frozen=True)
class Numbers:
    """One dataset, lined up with the actions."""

    values: np.ndarray
    """From row `first` on."""
    names: Sequence[str]
    first: int = 0
    recorded_names: Sequence[str] = ()
    """The recording's own, where it has them."""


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
    dataset: str = ""
    """Its path in the demo, unless it is a video."""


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
        self.members = hdf5.members(self.file, self.root)
        self._datasets: dict[str, dict[str, h5py.Dataset]] = {}
        self._take_export_choices()
        self.has_own_actions = self.has(self.actions_name)
        self.actions = self._own_actions() if self.has_own_actions else self._first_chosen_action()
        self.steps = len(self.actions)
        self.attributes = {name: plain_attribute(self.group, name) for name in ("num_samples", "success", "seed")}
        self.success = truth_of(self.attributes["success"])

    def _take_export_choices(self) -> None:
        """`state_field` and `action_source` stand for `state` and `action`, unless meant for source episodes."""
        field_name = self.options.state_field
        if field_name != ReadOptions.state_field and not self.options.state:
            if self.has(field_name):
                self.options = replace(self.options, state=[field_name])
            else:
                self.warnings.append(f"The demo has no dataset `{field_name}`, so `state_field` does not apply to it.")
        source = self.options.action_source
        if source != ReadOptions.action_source and not self.options.action:
            if source in SOURCE_COMMANDS and not self.has(source):
                self.warnings.append(f"The demo has no dataset `{source}`, so `action_source` does not apply to it.")
            else:
                self.options = replace(self.options, action=[source])

    def _own_actions(self) -> np.ndarray:
        path = f"{self.root}/{self.actions_name}"
        if isinstance(hdf5.find(self.file, path), h5py.Group):
            self.has_own_actions = False
            return self._first_chosen_action()
        if not len(hdf5.dataset(self.file, path)):
            raise RejectedEpisode("Empty: the demo holds no actions.")
        return hdf5.column(self.file, path, 2)

    def _first_chosen_action(self) -> np.ndarray:
        """It tells the number of steps of a demo that lacks the format's own actions."""
        if all(len(hdf5.dataset(self.group, name)) == 1 for name in self.choosable()):
            raise RejectedEpisode("Empty: the demo holds no actions.")
        values = self._whole((self.options.action or [self.actions_name])[0], _ACTION_SETTING)
        if not len(values):
            raise RejectedEpisode("Empty: the demo holds no actions.")
        return values.reshape(len(values), -1)

    def require_declared_length(self) -> None:
        """Isaac Lab declares no samples for a demo whose actions have another name."""
        declared = self.attributes["num_samples"]
        require(
            declared in (None, self.steps) or (declared == 0 and not self.has_own_actions),
            f"`{self.root}` declares {declared} samples, but holds {self.steps} actions",
        )

    def last_success_flag(self) -> bool | None:
        """A recorder may store `success` as a dataset instead of an attribute."""
        node = hdf5.find(self.group, "success")
        if isinstance(node, h5py.Dataset) and node.dtype.kind == "b" and node.shape and node.size == len(node) > 0:
            return bool(hdf5.column(self.file, f"{self.root}/success", node.ndim).flat[-1])
        return None

    def has(self, name: str) -> bool:
        return hdf5.find(self.file, f"{self.root}/{name}") is not None

    def datasets(self, group: str) -> dict[str, h5py.Dataset]:
        """Those at or below `group`, by their paths in the demo. Each group is walked once."""
        if group not in self._datasets:
            found = hdf5.datasets_under(self.file, f"{self.root}/{group}")
            self._datasets[group] = {path.removeprefix(f"{self.root}/"): node for path, node in found}
        return self._datasets[group]

    def choosable(self) -> list[str]:
        """The datasets that could be a state or an action."""
        names = [
            path.removeprefix(f"{self.root}/")
            for path, dataset in hdf5.datasets_under(self.file, self.root)
            if 0 < dataset.ndim < 4 and len(dataset)
        ]
        return [name for name in names if not name.startswith("initial_state/")]

    def _whole(self, name: str, setting: str) -> np.ndarray:
        node = hdf5.find(self.file, f"{self.root}/{name}")
        if not isinstance(node, h5py.Dataset):
            raise UnsuitableOptions(
                f"{self.location}: has no dataset `{name}`. For {setting}, choose among: "
                f"{', '.join(self.choosable()[:60])}."
            )
        return hdf5.column(self.file, f"{self.root}/{name}", node.ndim)

    def rows(self, name: str, spare: int = 0, setting: str = _STATE_SETTING) -> np.ndarray:
        """A row per action, flattened. The dataset may have up to `spare` more. `setting` is what named it."""
        values = self._whole(name, setting)
        require(
            0 <= len(values) - self.steps <= spare,
            f"`{self.root}/{name}` has {len(values)} rows for {self.steps} actions",
        )
        return values[: self.steps].reshape(self.steps, -1)

    def refuse_surplus_row(self, name: str, other_remedy: str) -> None:
        """Raises if that dataset has one row too many, which is a recorder's habit rather than damage."""
        node = hdf5.find(self.group, name)
        if isinstance(node, h5py.Dataset) and node.shape and len(node) == self.steps + 1:
            raise SurplusRow(
                f"{self.location}: `{name}` has {len(node)} rows for {self.steps} actions, and the demo does not show "
                "that the extra one is the last. If row 0 was taken just before the first action, remove the last "
                f"row, in a copy of the file; otherwise remove the row that is too many, or {other_remedy}."
            )

    def numbers(
        self,
        name: str,
        *,
        after: bool,
        start: str | None = None,
        start_row: int = 0,
        wxyz: bool = False,
        spare: int = 0,
    ) -> Numbers:
        """A dataset recorded before each action or `after` it. `start` names the one with its value before action 0.

        Quaternions come out as x y z w; `wxyz` says that they are stored with w first.
        """
        values = self.rows(name, spare)
        first = 0
        if after:
            initial = initial_row(self.file, self.root, Timing(after, start, start_row), values.shape[1])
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
        timing: TimingRule = lambda name: None,
        features: FeatureRule = lambda group, signals: {},
    ) -> Episode:
        """The episode, from the first row for which the state and every chosen camera have a value.

        `action` is the format's own, which `options.action` replaces. `timing` and `features` are called when the
        episode's signals or features are first used, by when this file is closed.
        """
        by_name = {view.camera.name: view for view in pictures}
        chosen = {name: by_name[name] for name in choose_cameras(list(by_name), self.location, self.options)}
        first = self._first_whole_row(state, chosen.values())
        values = np.hstack([part.values[first - part.first :] for part in state.parts])
        names = tuple(name for part in state.parts for name in part.names)
        recorded = tuple(name for part in state.parts for name in part.recorded_names)
        metadata = self.attributes | dict(metadata) | {"success": self.success}
        identity = hashlib.sha256(self._action_bytes())
        identity.update(self._start_bytes())
        all_but_pictures = [metadata, identity.hexdigest(), hashlib.sha256(values.tobytes()).hexdigest()]
        if self.options.action and list(self.options.action) != [self.actions_name]:
            action = self._chosen_action(self.options.action, action.meaning, timing)
            all_but_pictures.append(hashlib.sha256(action.values.tobytes()).hexdigest())
        signals = signals_of(self.location.path, self.root, self.steps, timing)
        known = features_of(self.location.path, self.root, signals, features)
        return Episode(
            location=self.location,
            episode_id=digest(self.location.group, identity.hexdigest()),
            content_digest=cache(partial(_content_digest, chosen, all_but_pictures)),
            fps=fps,
            instruction=choose_instruction(instruction, self.location, self.options, self.warnings),
            outcome=outcome_of(self.success, why_unknown),
            state=Signal(values, names, state.meaning, state.source, recorded if len(recorded) == len(names) else None),
            action=replace(action, values=action.values[first:]),
            cameras=tuple(view.camera for view in chosen.values()),
            frames=partial(_frames, chosen, range(first, self.steps)),
            pictures_file=str(self.location),
            columns=tracing_columns(self.actions[first:], fps, first),
            metadata=metadata,
            provenance=dict(provenance) | {"lineage": {"first_step": first, **provenance.get("lineage", {})}},
            warnings=tuple(self.warnings),
            signals=changed(signals, lambda _, series: series.from_row(first)),
            features=changed(known, lambda _, series: series.from_row(first)),
        )

    def _chosen_action(self, datasets: Sequence[str], own_meaning: str | None, timing: TimingRule) -> Signal:
        """Row t is row t as stored, so a state that is recorded after the action serves as its target."""
        parts = [self.rows(name, setting=_ACTION_SETTING) for name in datasets]
        names = []
        for name, part in zip(datasets, parts, strict=True):
            names += [f"{_label_of(name)}_{index}" for index in range(part.shape[1])]
            if timing(name) == BEFORE:
                self.warnings.append(f"`{name}` is taken as the action, although it is recorded before each step.")
        source = "+".join(datasets)
        return Signal(np.hstack(parts), tuple(names), f"{own_meaning}/{source}", source)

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

    def _action_bytes(self) -> bytes:
        """The format's own actions or, without them, every dataset named like one. No option changes this."""
        if self.has_own_actions:
            return self.actions.tobytes()
        alike = [name for name in self.choosable() if "action" in name]
        return b"".join(self._whole(name, _ACTION_SETTING).tobytes() for name in alike) + str(self.steps).encode()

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
