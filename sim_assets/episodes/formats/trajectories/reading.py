"""Lining the datasets of one episode up with its rows.

Row t of every dataset is the episode's row t. Some formats store one more: the world after the last action.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import h5py
import numpy as np

from sim_assets.common.errors import RejectedEpisode, UnsuitableOptions
from sim_assets.common.names import safe_name
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.attributes import plain
from sim_assets.episodes.formats.trajectories.content import content_digest, identity
from sim_assets.episodes.formats.trajectories.features import present, w_last
from sim_assets.episodes.formats.trajectories.jpegs import (
    IsSwapped,
    JpegStack,
    holds_encoded,
    holds_picture_files,
    jpeg_stack,
)
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.hdf5_pictures import (
    NO_COLOUR_PICTURE,
    NoColour,
    PictureStack,
    grey_camera_warning,
    is_image_stack,
    picture_stack,
)
from sim_assets.episodes.hdf5_series import holds_rows, series_of
from sim_assets.episodes.hdf5_text import watched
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
from sim_assets.episodes.signals import POSE_NAMES, LazySeries, Series

Stack = PictureStack | JpegStack
FeatureRule = Callable[[Mapping[str, Series]], Mapping[str, Series | None]]
"""From the episode's signals."""

_MAX_TEXT_BYTES = 16 << 20
_LISTED = 60


@dataclass
class Trajectory:
    """One episode of an open file, while a reader works out what it holds. Datasets go by their path below `root`."""

    file: h5py.File
    location: Location
    options: ReadOptions
    root: str = ""
    w_first: Callable[[str], bool] = lambda name: False
    """Whether a dataset of 7 values is a pose whose quaternion has w first."""
    steps: int = field(default=0, init=False)
    spare: int = field(default=0, init=False)
    """How many rows a dataset may have beyond `steps`."""
    warnings: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        tops = [self.root] if self.root else [str(name) for name in self.file]
        if self.root:
            require(isinstance(hdf5.find(self.file, self.root), h5py.Group), f"`{self.root}` is not a group")
        self._prefix = f"{self.root}/" if self.root else ""
        self.nodes = {
            path.removeprefix(self._prefix): node for top in tops for path, node in hdf5.datasets_under(self.file, top)
        }
        self._stacks: dict[str, Stack] = {}
        self._photographs: list[str] = []
        self._constants: set[str] = set()

    def path_of(self, name: str) -> str:
        return self._prefix + name

    def under(self, group: str) -> list[str]:
        """The datasets at or below `group`."""
        return [name for name in self.nodes if name == group or name.startswith(f"{group}/")]

    def count_steps(self, name: str, *, less: int = 0, spare: int = 0) -> None:
        """There is a row for each of that dataset's, `less` some."""
        self.steps = len(hdf5.dataset(self.file, self.path_of(name))) - less
        self.spare = spare
        if self.steps < 1:
            raise RejectedEpisode("Empty: it holds no actions.")

    def set_aside(self, *names: str) -> None:
        """Says that these datasets hold no value per step, however long they are."""
        self._constants.update(names)

    def whole(self, name: str) -> np.ndarray:
        """All the rows of a numeric dataset, each flattened."""
        path = self.path_of(name)
        node = hdf5.dataset(self.file, path)
        values = hdf5.column(self.file, path, node.ndim)
        require(self.has_row_per_step(name), f"`{path}` has {len(values)} rows for {self.steps} actions")
        require(node.id.get_storage_size(), f"`{path}` was laid out, but never written")
        return values.reshape(len(values), -1)

    def has_row_per_step(self, name: str) -> bool:
        shape = self.nodes[name].shape
        return bool(shape) and 0 <= shape[0] - self.steps <= self.spare

    def texts(self, name: str) -> list[str]:
        """The texts of a dataset; none if it is absent or holds anything else."""
        node = self.nodes.get(name)
        if node is None or node.shape is None or h5py.check_string_dtype(node.dtype) is None:
            return []
        require(node.nbytes <= _MAX_TEXT_BYTES, f"`{name}` is over the limit of {_MAX_TEXT_BYTES >> 20} MiB")
        with watched(node) as guarded:
            return np.ravel(guarded.asstr("utf-8", "replace")[()]).tolist()

    def number(self, name: str) -> Any:
        """The value of a dataset that holds one number; otherwise None."""
        node = self.nodes.get(name)
        if node is None or node.size != 1 or node.dtype.kind not in hdf5.NUMBER_KINDS:
            return None
        return plain(node[()])

    def side_by_side(self, names: Sequence[str], *, as_action: bool = False) -> Signal:
        """Those datasets, with meaning and dimensions named after them.

        As an action, a dataset that also has the world after the last action gives its next row.
        """
        parts = []
        dimensions: list[str] = []
        for name in names:
            values = self.whole(name)
            values = values[-self.steps :] if as_action else values[: self.steps]
            label = name.removeprefix("obs/").removeprefix("observations/").replace("/", "_")
            if values.shape[1] == len(POSE_NAMES) and self.w_first(name):
                values = w_last(values)
                dimensions += [f"{label}_{suffix}" for suffix in POSE_NAMES]
            else:
                dimensions += numbered(label, values.shape[1])
            parts.append(values)
        joined = "+".join(names)
        return Signal(np.hstack(parts), tuple(dimensions), joined, joined)

    def chosen_state(self) -> Signal | None:
        """The state that the options name, if they do."""
        options = self.options
        names = self._chosen("state", options.state, options.state_field, [ReadOptions.state_field])
        return self.side_by_side(names) if names else None

    def chosen_action(self) -> Signal | None:
        """The action that the options name, if they do."""
        names = self._chosen("action", self.options.action, self.options.action_source, SOURCE_COMMANDS)
        return self.side_by_side(names, as_action=True) if names else None

    def _chosen(self, setting: str, names: Sequence[str] | None, single: str, usual: Sequence[str]) -> Sequence[str]:
        if not names and single in self.nodes:
            names = [single]
        elif not names and single not in usual:
            self.warnings.append(f"There is no dataset `{single}`, so the {setting} is the format's own.")
        for name in names or ():
            if name not in self.nodes:
                raise self.lacking(f"has no dataset `{name}`", setting)
        return names or ()

    def lacking(self, fault: str, setting: str) -> UnsuitableOptions:
        """The error which lists what `setting` can name."""
        known = [name for name in self.nodes if name not in self._constants and self._is_vector(name)]
        choice = ", ".join(known[:_LISTED])
        return UnsuitableOptions(f"{self.location}: {fault}. For `{setting}` in the settings, choose among: {choice}.")

    def warn_of_unused(self, names: Sequence[str], setting: str) -> None:
        """Names those of the datasets that have a vector per step, as missing from the state or the action."""
        unused = [name for name in names if self.has_row_per_step(name) and self._is_vector(name)]
        if unused:
            self.warnings.append(
                f"Not in the {setting}: {_listed(unused)}. To take them, list all its datasets in the source's "
                f"`{setting}`."
            )

    def _is_vector(self, name: str) -> bool:
        node = self.nodes[name]
        is_numeric = holds_rows(node) and node.dtype.kind in hdf5.NUMBER_KINDS
        return is_numeric and node.ndim < 3 and not self._holds_picture_files(name)

    def _holds_picture_files(self, name: str) -> bool:
        return holds_picture_files(self.file, self.path_of(name), self.nodes[name])

    def could_be_camera(self, name: str) -> bool:
        """Whether it has a picture file or three planes of bytes for each step."""
        node = self.nodes[name]
        if not self.has_row_per_step(name):
            return False
        is_colour = node.dtype == np.uint8 and is_image_stack(node) and node.ndim > 3 and node.shape[-1] == 3
        return is_colour or self._holds_picture_files(name)

    def take_cameras(self, datasets: Mapping[str, str], is_swapped: IsSwapped = lambda data: False) -> list[Stack]:
        """Takes those that the options choose of `datasets`, which are by camera. The others are not looked into."""
        known = {safe_name(camera): name for camera, name in datasets.items()}
        self._photographs = list(known.values())
        for camera in choose_cameras(list(known), self.location, self.options):
            name = known[camera]
            try:
                stack = self._stack(name, is_swapped)
            except NoColour as reason:
                self._photographs.remove(name)
                self.warnings.append(f"`{name}` is left out of the cameras: {reason}.")
                continue
            self._stacks[camera] = stack
            if stack.is_grey and self.options.cameras is None:
                self.warnings.append(grey_camera_warning(name))
        return list(self._stacks.values())

    def _stack(self, name: str, is_swapped: IsSwapped) -> Stack:
        path = self.path_of(name)
        node = hdf5.dataset(self.file, path)
        require(self.has_row_per_step(name), f"`{path}` has {len(node)} frames for {self.steps} actions")
        if holds_encoded(node):
            return jpeg_stack(self.file, path, is_swapped)
        if not is_image_stack(node):
            raise NoColour(NO_COLOUR_PICTURE)
        require(node.id.get_storage_size(), f"`{path}` was laid out, but never written")
        return picture_stack(self.location.path, path, node)

    def assumed_rate(self, usual: int, why: str) -> int:
        """For a file that holds no rate: the options', or else `usual` with a warning."""
        if self.options.fps is None:
            self.warnings.append(f"No rate is recorded, so {usual} steps per second is used: {why}. Set it with --fps.")
        return self.options.fps or usual

    def episode(
        self,
        *,
        fps: int,
        state: Signal,
        action: Signal,
        own_actions: Sequence[str],
        instruction: Any,
        success: bool | None,
        why_unknown: str,
        features: FeatureRule,
        metadata: Mapping[str, Any],
        provenance: Mapping[str, Any],
        choices: Mapping[str, Any],
    ) -> Episode:
        """`own_actions` are the datasets of the format's own action. With how it starts, they identify the episode."""
        signals = self._signals()
        metadata = {**metadata, "success": success}
        stored = [*signals, *self._photographs]
        starts = [name for name in sorted(stored) if name in self._photographs or self._is_vector(name)]
        stored_paths = [self.path_of(name) for name in sorted(stored)]
        constants = self._constant_signals()
        the_rest = [metadata, sorted(stored), {name: one.read()[0].tolist() for name, one in constants.items()}]
        signals |= constants
        return Episode(
            location=self.location,
            episode_id=identity(self.file, map(self.path_of, own_actions), map(self.path_of, starts)),
            content_digest=cache(partial(content_digest, self.location.path, stored_paths, the_rest)),
            fps=fps,
            instruction=choose_instruction(instruction, self.location, self.options, self.warnings),
            outcome=outcome_of(success, why_unknown),
            state=state,
            action=action,
            cameras=tuple(Camera(camera, stack.height, stack.width) for camera, stack in self._stacks.items()),
            frames=partial(_frames, self._stacks, self.steps),
            pictures_file=str(self.location),
            columns=tracing_columns(action.values, fps),
            metadata=metadata,
            provenance=provenance,
            warnings=tuple(self.warnings),
            signals=signals,
            features=LazySeries(partial(_features, features, signals)),
            choices=choices,
        )

    def _signals(self) -> dict[str, Series]:
        """Every dataset with a row per step but the cameras. Warns of the images among them, and of other lengths."""
        signals = {}
        images = []
        misfits = []
        for name, node in self.nodes.items():
            if name in self._photographs or name in self._constants:
                continue
            if self._holds_picture_files(name):
                self.warnings.append(f"`{name}` is left out: of encoded pictures, only colour cameras are read.")
                continue
            if not holds_rows(node):
                continue
            if not self.has_row_per_step(name):
                if len(node) > 1:
                    misfits.append(name)
                continue
            series = series_of(self.location.path, self.path_of(name), node, range(self.steps))
            if series.shape == (len(POSE_NAMES),) and self.w_first(name):
                series = replace(series, names=("x", "y", "z", "qw", "qx", "qy", "qz"))
            signals[name] = series
            if is_image_stack(node) and not any(warning.startswith(f"`{name}`") for warning in self.warnings):
                images.append(name)
        if images:
            self.warnings.append(
                f"Not among the cameras: {_listed(images)}. A recipe's `features` or `extra` takes depth and masks."
            )
        if misfits:
            self.warnings.append(f"Left out, for want of a row per action: {_listed(misfits)}.")
        return signals

    def _constant_signals(self) -> dict[str, Series]:
        """Each matrix that was set aside, such as a fixed camera's, repeated for every row."""
        signals = {}
        for name in sorted(self._constants & self.nodes.keys()):
            if self.nodes[name].shape in ((3, 3), (3, 4), (4, 4)) and name.endswith("matrix"):
                matrix = hdf5.column(self.file, self.path_of(name), 2)
                signals[name] = Series.holding(np.broadcast_to(matrix, (self.steps, *matrix.shape)))
        return signals


def numbered(label: str, width: int) -> list[str]:
    """The names of `width` dimensions."""
    return [f"{label}_{index}" for index in range(width)]


def agree(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two copies of a quantity are the same, but for the rounding of float32."""
    with np.errstate(all="ignore"):
        return one.shape == other.shape and bool(np.allclose(one, other, rtol=1e-5, atol=1e-6))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:_LISTED])


def _frames(stacks: Mapping[str, Stack], steps: int, camera: str) -> Iterator[Frame]:
    return stacks[camera].frames(0, steps)


def _features(rule: FeatureRule, signals: Mapping[str, Series]) -> dict[str, Series]:
    return present(rule(signals))
