"""The one episode model. Row t holds an action with the state and pictures in which it was chosen."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sim_assets.common.errors import InvalidEpisode, UnsuitableOptions
from sim_assets.episodes.signals import Series

VIEWPORT = "viewport"
SOURCE_COMMANDS = ("raw", "transformed", "applied")
_TAKE_UNKNOWN = "To take it, set `accept` (--accept) to `.episode.success != false`."

Frame = bytes | np.ndarray
"""A JPEG file as recorded, or an upright H × W × 3 uint8 RGB array."""


@dataclass(frozen=True)
class Location:
    """Where an episode is: a folder, or a group inside a file.

    Attributes:
        format: The name of its format, such as `maniguard` or `isaaclab`.
        path: Its folder, or the file that holds it.
        family: The family of tasks that it belongs to, which names its dataset.
        task: Its task within that family.
        group: Its name inside the file, such as `demo_0`; None if it is all of `path`.
    """

    format: str
    path: Path
    family: str
    task: str
    group: str | None = None

    @property
    def name(self) -> str:
        """Its name within its task."""
        return self.group or self.path.name

    def __str__(self) -> str:
        return f"{self.path} ({self.group})" if self.group else str(self.path)


@dataclass(frozen=True)
class ReadOptions:
    """What `read_episode` reads, and what it fills in. Nothing here replaces what a recording holds.

    Attributes:
        fps: Steps per second, for a recording that holds no rate; for one whose rate is not whole, the nearest.
        prompt: The instruction, for a recording that holds none. By default, the task's name.
        state_field: For a source episode, the dataset of its `robot` group that is the state. For a demo that
            has a dataset of that name, the same as `state`.
        action_source: For a source episode, which of its commands is the action: `raw`, `transformed` or `applied`.
            For a demo, one dataset, as in `action`.
        cameras: The cameras to read, in this order; `[]` for none. By default, all but a spectator's.
        state: For a demo, the datasets that form the state, such as `["obs/eef_pos"]`. By default, the format's own.
        viewport: Whether RoboLab's spectator video is one of the cameras.
        action: For a demo, the datasets that form the action, such as `["actions_abs"]`. By default, the format's own.
        colour_order: `bgr` if the pictures are stored with red and blue swapped, else `rgb`. By default, the format's.
        skip_rows: How many rows to drop at the start, such as a first frame left over from the episode before.
        mirror: Whether to swap the pictures' left and right.
        camera_order: The cameras of RoboLab's side-by-side video, from the left, in place of `env_cfg.json`'s order.
    """

    fps: int | None = None
    prompt: str | None = None
    state_field: str = "policy_state"
    action_source: str = "applied"
    cameras: Sequence[str] | None = None
    state: Sequence[str] | None = None
    viewport: bool = False
    action: Sequence[str] | None = None
    colour_order: Literal["rgb", "bgr"] | None = None
    skip_rows: int = 0
    mirror: bool = False
    camera_order: Sequence[str] | None = None


@dataclass(frozen=True)
class Camera:
    """A camera's name, and the size of its pictures in pixels."""

    name: str
    height: int
    width: int


@dataclass(frozen=True)
class Signal:
    """A vector per row, with what it means."""

    values: np.ndarray
    """Rows × dimensions."""
    names: tuple[str, ...]
    """One for each dimension."""
    meaning: str | None
    """Such as `joint` or `eef_8d_axisangle`; None where the recording does not say."""
    source: str
    """The field of the recording that it was read from."""
    recorded_names: tuple[str, ...] | None = None
    """The recording's own names of the dimensions, such as its joints', where it has them and `names` are others."""
    absolute: bool | None = None
    """Of an action: whether every dimension is a target, and no step or velocity. None where that is not known."""


@dataclass(frozen=True)
class Outcome:
    """How the attempt ended."""

    success: bool | None
    """None where the recording does not say."""
    fault: str | None = None
    """Why the format's own acceptance rule turns it down, in words."""
    unsafe: bool = False
    """Whether a safety monitor rejected a step, or missed a reading."""


@dataclass(frozen=True)
class Episode:
    """One validated recording, as `read_episode` returns it.

    Row t holds an action with the state and pictures in which it was chosen. The numbers are in memory, and the
    pictures stay on disk.

    Attributes:
        location: Where it was read from.
        episode_id: Its recorded id, or else a hash of its content. It stays the same when the recording is moved.
        content_digest: Returns a digest of the whole recording. It reads all of it once, and so raises an
            `EpisodeProblem` for damage in the parts that no row shows.
        fps: Rows per second.
        instruction: What the robot was asked to do.
        outcome: `success` (None if unknown), `unsafe`, and the `fault` for which its format would turn it down.
        state: `values` (a row per step), their `names`, their declared `meaning`, and the `source` field.
            `recorded_names` are the recording's own, such as its joints', where `names` are generic; else None.
        action: As `state`. `absolute` says whether it is all targets, with no step or velocity; None if unknown.
        cameras: Each with its `name`, `height` and `width`.
        frames: Given a camera's name, streams a picture per row: JPEG bytes or an H × W × 3 uint8 RGB array, as
            recorded. Each call opens the recording anew, on any thread. Damage raises an `EpisodeProblem`.
        pictures_file: Where the pictures are stored, for messages.
        columns: Further values per row, such as `sim_time_s`, which trace it back to the recording.
        metadata: The recording's own description of itself, which acceptance rules read.
        provenance: `simulator`, and what the format knows of `profile`, `attempt`, `robot`, `runtime` and `lineage`.
        warnings: What was left out or filled in while reading.
        signals: Every per-step value that the recording holds, under its own name, as a `Series` aligned to the rows.
        features: Those of known meaning, under names and in units that are the same for every format.
        choices: The options that changed its rows or pictures, such as `mirror`. They go into the lineage.
        row_instructions: One for each row if they differ, and then `instruction` is the first. Otherwise empty.

    Raises:
        EpisodeProblem: The state and the action differ in length, or hold NaN or infinity.
    """

    location: Location
    episode_id: str
    content_digest: Callable[[], str]
    fps: int
    instruction: str
    outcome: Outcome
    state: Signal
    action: Signal
    cameras: tuple[Camera, ...]
    frames: Callable[[str], Iterator[Frame]]
    pictures_file: str
    columns: Mapping[str, np.ndarray]
    metadata: Mapping[str, Any]
    provenance: Mapping[str, Any]
    warnings: tuple[str, ...] = field(default=())
    signals: Mapping[str, Series] = field(default_factory=dict)
    features: Mapping[str, Series] = field(default_factory=dict)
    choices: Mapping[str, Any] = field(default_factory=dict)
    row_instructions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        texts = self.row_instructions
        if texts and (len(texts), texts[0]) != (self.length, self.instruction):
            raise ValueError("`row_instructions` must have one for each row, and begin with `instruction`.")
        for signal in (self.state, self.action):
            if len(signal.values) != self.length:
                raise InvalidEpisode(
                    f"{self.location}: `{signal.source}` has {len(signal.values)} rows for {self.length} "
                    "actions. Record the episode again."
                )
            bad_rows = np.flatnonzero(~np.isfinite(signal.values).all(axis=1))
            if len(bad_rows):
                raise InvalidEpisode(
                    f"{self.location}: `{signal.source}` holds NaN or infinity, first in row {bad_rows[0]}. "
                    "Record the episode again."
                )

    @property
    def length(self) -> int:
        """The number of rows."""
        return len(self.action.values)


def instruction_fields(texts: Sequence[str]) -> dict[str, Any]:
    """An `Episode`'s `instruction` and `row_instructions`, for an instruction per row or one for all."""
    return {"instruction": texts[0], "row_instructions": tuple(texts) if len(set(texts)) > 1 else ()}


def tracing_columns(commands: np.ndarray, fps: int, first_step: int = 0) -> dict[str, np.ndarray]:
    """The columns of a recording with no holds, no boundaries and no clock. A reader replaces those it has."""
    steps = np.arange(first_step, first_step + len(commands), dtype=np.int64)
    return {
        "actions_commanded": commands,
        "command_issued": np.ones(len(steps), bool),
        "source_observation_id": steps,
        "target_observation_id": steps + 1,
        "source_boundary_id": np.full(len(steps), -1, np.int64),
        "sim_time_s": steps / fps,
    }


def outcome_of(success: Any, why_unknown: str) -> Outcome:
    """The outcome in a format that accepts successes and nothing else. Any value but a bool means unknown."""
    if success is True:
        return Outcome(True)
    if success is False:
        return Outcome(False, "Unsuccessful.")
    return Outcome(None, f"Outcome unknown: {why_unknown}. {_TAKE_UNKNOWN}")


def choose_instruction(recorded: Any, location: Location, options: ReadOptions, warnings: list[str]) -> str:
    """The recorded text, or else the options' prompt, or else the task's name."""
    if isinstance(recorded, str) and recorded.strip():
        if options.prompt not in (None, recorded):
            warnings.append("The recorded instruction is kept; --prompt only fills in a missing one.")
        return recorded
    if options.prompt is None:
        warnings.append(
            f'No instruction is recorded, so the task\'s name, "{location.task}", is used. Give one with --prompt.'
        )
    return options.prompt or location.task


def choose_cameras(known: Sequence[str], location: Location, options: ReadOptions) -> list[str]:
    """Those that the options name, or else all. A name that the recording lacks is refused."""
    if unknown := [name for name in options.cameras or () if name not in known]:
        raise UnsuitableOptions(
            f"{location}: has no camera `{unknown[0]}`. For this source's `cameras`, choose among: "
            f"{', '.join(known) or 'none'}."
        )
    return list(known if options.cameras is None else options.cameras)


def choose_rate(recorded: float | None, path: Path, options: ReadOptions, warnings: list[str]) -> int:
    """The recorded rate, or else the options'. One that is missing or not whole is refused unless they settle it."""
    if recorded is None:
        if options.fps is None:
            raise UnsuitableOptions(
                f"{path}: the file holds no rate. Give its steps per second with --fps "
                "(or `fps` for this source in sim_assets.yaml, or `action_hz` in a stage description)."
            )
        return options.fps
    if not 1 <= recorded < 1e6 or abs(recorded - round(recorded)) > 1e-5 * recorded:
        if options.fps and abs(options.fps - recorded) < 1:
            warnings.append(f"The recorded rate of {recorded:g} is not whole, so times follow --fps {options.fps}.")
            return options.fps
        raise UnsuitableOptions(
            f"{path}: the rate is {recorded:g} steps per second, but videos and datasets need a whole number. "
            "Give the nearest with --fps, or record at a whole rate."
        )
    if options.fps not in (None, round(recorded)):
        warnings.append(f"The recorded rate of {recorded:g} is kept; --fps only fills in a missing one.")
    return round(recorded)
