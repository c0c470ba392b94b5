"""The one episode model. Row t holds an action with the state and pictures in which it was chosen."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sim_assets.common.errors import InvalidEpisode, UnsuitableOptions

VIEWPORT = "viewport"
TAKE_UNKNOWN = "To take it, set `accept` (--accept) to `.episode.success != false`."

Frame = bytes | np.ndarray
"""A JPEG file as recorded, or an upright H × W × 3 uint8 RGB array."""


@dataclass(frozen=True)
class Location:
    """Where an episode is: a folder, or a group inside a file."""

    format: str
    path: Path
    family: str
    task: str
    group: str | None = None

    @property
    def name(self) -> str:
        return self.group or self.path.name

    def __str__(self) -> str:
        return f"{self.path} ({self.group})" if self.group else str(self.path)


@dataclass(frozen=True)
class ReadOptions:
    """`fps` and `prompt` fill in what a recording lacks. They never replace what it holds."""

    fps: int | None = None
    prompt: str | None = None
    state_field: str = "policy_state"
    action_source: Literal["raw", "transformed", "applied"] = "applied"
    cameras: Sequence[str] | None = None
    """By default all but a spectator's."""
    state: Sequence[str] | None = None
    """The datasets of a demo that form the state."""
    viewport: bool = False
    """Whether RoboLab's spectator video is one of the cameras."""


@dataclass(frozen=True)
class Camera:
    name: str
    height: int
    width: int


@dataclass(frozen=True)
class Signal:
    """A vector per row, with what it means."""

    values: np.ndarray
    names: tuple[str, ...]
    meaning: str | None
    """Such as `joint` or `eef_8d_axisangle`; None where the recording does not say."""
    source: str
    """The field of the recording that it was read from."""


@dataclass(frozen=True)
class Outcome:
    success: bool | None
    """None where the recording does not say."""
    fault: str | None = None
    """Why the format's own acceptance rule turns it down, in words."""
    unsafe: bool = False


@dataclass(frozen=True)
class Episode:
    location: Location
    episode_id: str
    content_digest: Callable[[], str]
    """Reads the whole recording, and so also finds damage in the parts that no row shows."""
    fps: int
    instruction: str
    outcome: Outcome
    state: Signal
    action: Signal
    cameras: tuple[Camera, ...]
    frames: Callable[[str], Iterator[Frame]]
    """Streams a camera's pictures, one per row. Each call opens the recording anew, on any thread."""
    pictures_file: str
    """Where the pictures are stored, for messages."""
    columns: Mapping[str, np.ndarray]
    """Further values per row, which trace it back to the recording; see `tracing_columns`."""
    metadata: Mapping[str, Any]
    """The recording's own description of itself, which acceptance rules read."""
    provenance: Mapping[str, Any]
    """`simulator`, and what the format knows of `profile`, `attempt`, `robot`, `runtime` and `lineage`."""
    warnings: tuple[str, ...] = field(default=())

    def __post_init__(self) -> None:
        for signal in (self.state, self.action):
            if len(signal.values) != self.length:
                raise InvalidEpisode(
                    f"{self.location}: `{signal.source}` has {len(signal.values)} rows for {self.length} "
                    "actions. Record the episode again."
                )
            if len(bad := np.flatnonzero(~np.isfinite(signal.values).all(axis=1))):
                raise InvalidEpisode(
                    f"{self.location}: `{signal.source}` holds NaN or infinity, first in row {bad[0]}. "
                    "Record the episode again."
                )

    @property
    def length(self) -> int:
        return len(self.action.values)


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


def choose_instruction(recorded: Any, location: Location, options: ReadOptions, warnings: list[str]) -> str:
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
    if unknown := [name for name in options.cameras or () if name not in known]:
        raise UnsuitableOptions(
            f"{location}: has no camera `{unknown[0]}`. For this source's `cameras`, choose among: "
            f"{', '.join(known) or 'none'}."
        )
    return list(known if options.cameras is None else options.cameras)


def choose_rate(recorded: float | None, path: Path, options: ReadOptions, warnings: list[str]) -> int:
    if recorded is None:
        if options.fps is None:
            raise UnsuitableOptions(
                f"{path}: the file holds no rate. Give its steps per second with --fps "
                "(or `fps` for this source in sim_assets.yaml)."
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
