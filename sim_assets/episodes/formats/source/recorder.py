"""Writing source episodes."""

import hashlib
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np

from sim_assets.common.errors import InvalidEpisode, SimAssetsError
from sim_assets.common.paths import local_path
from sim_assets.common.publish import sync, write_file
from sim_assets.common.textfiles import json_bytes
from sim_assets.episodes.formats.source.manifest import (
    EVENTS,
    MANIFEST,
    SCHEMA_VERSION,
    SNAPSHOTS,
    STANDARD_CAMERAS,
    TRAJECTORY,
    check_cameras,
    is_plain_name,
)
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.formats.source.tables import GrowingFile
from sim_assets.episodes.formats.source.validation import check_structure
from sim_assets.episodes.options import DEFAULT_MAX_BYTES
from sim_assets.episodes.records import encode_record
from sim_assets.media import jpeg

_NO_ID = -1
"""How the format writes that a command has no boundary, or no place in a proposal."""


class RecordingTooLarge(SimAssetsError):
    """The attempt has reached its byte limit. What came before is kept, with status `failed`."""


@dataclass(frozen=True)
class Observation:
    """What the simulator shows at one instant.

    The keys, shapes and types in `robot`, `objects` and `safety` must be the same throughout an episode.

    Attributes:
        sim_time_s: The simulation's time. It rises by 1 / `action_hz` from one observation to the next.
        physics_tick: The number of physics steps so far. It must rise too.
        images: Each camera's picture: H × W × 3 uint8 RGB, or a 4:4:4 JPEG file of it.
        robot: `policy_state`, and any of `q`, `dq`, `eef_pose_world` and `eef_pose_robot`.
        objects: Arrays that describe the objects, such as their poses.
        safety: Readings of a safety monitor, such as `monitor_valid` and `monitor_rejected`.
        metadata: Plain values and arrays, such as `camera_metadata` and `render_metadata`.
        snapshot: The simulator's own state, from which it can render this instant again.
    """

    sim_time_s: float
    physics_tick: int
    images: Mapping[str, np.ndarray | bytes]
    robot: Mapping[str, np.ndarray]
    objects: Mapping[str, np.ndarray] = field(default_factory=dict)
    safety: Mapping[str, Any] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    snapshot: Mapping[str, Any] | None = None


class Recorder:
    """Records one attempt as a source episode: `observe`, then `command` and `observe` in turn, then `finish`.

    Use it as a context manager. The episode is `partial` until `finish`. An error inside the block finalises
    it as `failed`; an interrupt or a kill leaves it `partial`. Any method that stores something raises a
    `SimAssetsError` once the episode would pass `max_bytes`.

    Args:
        folder: A new folder for the episode, best at `<family>/task_<n>/<name>`.
        resolution: Height and width of every picture.
        action_hz: Commands per second.
        cameras: The names of the cameras. By default, ManiGuard's five.
        quality: Of the JPEG files, from 1 to 100.
        max_bytes: The most that the episode may hold.
        manifest: Further keys of `episode.json`, such as `configuration`, `scene` and `runtime`.

    Raises:
        SimAssetsError: `folder` exists already, or is an address such as `s3://…`.
        ValueError: `cameras` is empty, or has a name twice or one that no file can have.
    """

    def __init__(
        self,
        folder: Path | str,
        *,
        resolution: tuple[int, int],
        action_hz: int,
        cameras: Sequence[str] = STANDARD_CAMERAS,
        quality: int = 95,
        max_bytes: int = DEFAULT_MAX_BYTES,
        manifest: Mapping[str, Any] | None = None,
    ) -> None:
        self.folder = local_path(folder)
        self._cameras = check_cameras(list(cameras))
        self._shape = (*resolution, 3)
        self._quality = quality
        self._max_bytes = max_bytes
        self._manifest: dict[str, Any] = {
            "episode_id": uuid.uuid4().hex,
            **(manifest or {}),
            "camera_keys": self._cameras,
            "resolution": list(resolution),
            "rgb_encoding": {"codec": "jpeg", "quality": quality, "subsampling": "444", "color_order": "RGB"},
            "action_hz": action_hz,
            "schema_version": SCHEMA_VERSION,
        }
        self._counts = {"observations": 0, "transitions": 0, "snapshots": 0, "boundaries": 0}
        self._bytes = 0
        self._fault: str | None = None
        self._last: Observation | None = None
        self._pending: dict[str, Any] | None = None
        self._boundary_id = _NO_ID
        self._proposal_id = _NO_ID
        self._proposal_offset = 0
        self._monitor_readings: set[bool] = set()

        first_manifest = self._manifest_bytes("partial")
        try:
            self.folder.mkdir(parents=True)
        except FileExistsError:
            raise SimAssetsError(f"{self.folder}: already exists. Record into a new folder.") from None
        write_file(self.folder / MANIFEST, first_manifest)
        self._events = (self.folder / EVENTS).open("wb")
        self._trajectory = GrowingFile(self.folder / TRAJECTORY)
        self._snapshots = GrowingFile(self.folder / SNAPSHOTS)

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._events.closed:
            return
        if isinstance(error, Exception):
            self.finish({"status": "failed", "error": str(error) or type(error).__name__})
        else:
            self._close()

    def add_file(self, name: str, data: bytes) -> None:
        """Stores a task file, such as the scene, with its hash.

        Args:
            name: Its name in the episode's folder.
            data: Its content.

        Raises:
            ValueError: `name` is no plain file name.
        """
        if not is_plain_name(name):
            raise ValueError(f"{name!r} is not a plain file name")
        self._spend(len(data))
        write_file(self.folder / name, data)
        self.event("source_file", path=name, sha256=hashlib.sha256(data).hexdigest())

    def event(self, kind: str, **fields: Any) -> None:
        """Appends a line to `events.jsonl`.

        Args:
            kind: The event's `type`.
            **fields: Its other keys, as JSON values or arrays.

        Raises:
            TypeError, ValueError: JSON cannot hold a field, such as NaN.
        """
        plain = {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in fields.items()}
        line = json_bytes({"type": kind, **plain})
        self._spend(len(line))
        self._events.write(line)

    def propose(
        self, actions: np.ndarray, planned_steps: int | None = None, bounds: Sequence[np.ndarray] | None = None
    ) -> None:
        """Logs a chunk of planned actions. The commands that follow are numbered as its rows.

        Args:
            actions: A row per action.
            planned_steps: How many of them are to be carried out. By default, all.
            bounds: The lowest and the highest command, if there are such.
        """
        low, high = map(_json_numbers, bounds) if bounds else (None, None)
        self._proposal_id += 1
        self._proposal_offset = 0
        self.event(
            "proposal",
            proposal_id=self._proposal_id,
            source_observation_id=self._counts["transitions"],
            actions=np.asarray(actions),
            planned_steps=planned_steps or len(actions),
            controller_action_shape=[len(low)] if low else None,
            action_low=low,
            action_high=high,
            monotonic_s=time.monotonic(),
        )

    def command(
        self,
        applied: np.ndarray,
        *,
        raw: np.ndarray | None = None,
        transformed: np.ndarray | None = None,
        issued: bool = True,
    ) -> None:
        """Notes the command that is about to act on the last observation. It is stored with the next one.

        Args:
            applied: The vector that the robot is given.
            raw: What the policy proposed. By default, `applied`.
            transformed: That as a command, before clipping. By default, `applied`.
            issued: False for a passive hold, in which the last command is repeated.

        Raises:
            ValueError: No observation comes just before it, or a vector is empty or not finite.
        """
        self._require_between_steps("a command")
        vectors = {
            name: np.array(applied if vector is None else vector, np.float32)
            for name, vector in (("raw", raw), ("transformed", transformed), ("applied", applied))
        }
        for name, vector in vectors.items():
            if vector.ndim != 1 or not vector.size or not np.isfinite(vector).all():
                raise ValueError(f"the {name} command must be a non-empty vector of finite numbers")
        step = self._counts["transitions"]
        is_proposed = issued and self._proposal_id != _NO_ID
        command = vectors | {
            "source_observation_id": step,
            "target_observation_id": step + 1,
            "issued": issued,
            "source_boundary_id": self._boundary_id,
            "proposal_id": self._proposal_id,
            "proposal_offset": self._proposal_offset if is_proposed else _NO_ID,
            "duration_s": 1 / self._manifest["action_hz"],
        }
        self.event("action_attempt", **command, monotonic_s=time.monotonic())
        self._pending = command
        self._boundary_id = _NO_ID
        if issued:
            self._proposal_offset += 1

    def observe(self, observation: Observation) -> None:
        """Stores an observation, together with the command that led to it.

        Args:
            observation: The first one, or what the last command led to.

        Raises:
            ValueError: No command came since the last one, or its cameras, sizes or arrays do not fit the episode's.
        """
        if self._last is not None and self._pending is None:
            raise ValueError("two observations need a command between them")
        index = self._counts["observations"]
        clock = {"observation_id": index, **_clock(observation)}
        groups = {
            "time": clock,
            "robot": observation.robot,
            "objects": observation.objects,
            "safety": {"monitor_valid": False, "monitor_rejected": False, **observation.safety},
            "commands": self._pending or {},
        }
        row = {f"{group}/{name}": np.array(value) for group in groups for name, value in groups[group].items()}
        blobs = {f"images/{camera}": data for camera, data in self._encode_images(observation).items()}
        blobs["observation_metadata"] = encode_record(dict(observation.metadata))
        if self._pending:
            blobs["transition_metadata"] = encode_record({})
        snapshot = b""
        if observation.snapshot is not None:
            snapshot = encode_record({"state": dict(observation.snapshot), "checkpoint": None})
        self._spend(sum(map(len, blobs.values())) + sum(value.nbytes for value in row.values()) + len(snapshot))

        self._trajectory.append(row, blobs)
        if snapshot:
            self._snapshots.append({"observation_id": np.array(index)}, {"records": snapshot})
            self._counts["snapshots"] += 1
        self._counts |= {"observations": index + 1, "transitions": index}
        if "monitor_valid" in observation.safety:
            self._monitor_readings.add(bool(observation.safety["monitor_valid"]))
        self._last = observation
        self._pending = None

    def boundary(self, observation: Observation, reason: str) -> None:
        """Stores the scene after a script changed it in no time. The next command is paired with this view.

        Args:
            observation: The changed scene, with the time and tick of the last observation.
            reason: What the script did.

        Raises:
            ValueError: It does not follow an observation of that time, or its pictures do not fit the episode's.
        """
        self._require_between_steps("a boundary")
        if self._last is None or _clock(observation) != _clock(self._last):
            raise ValueError("a boundary must have the time and tick of the last observation")
        at = self._counts["transitions"]
        boundary_id = self._counts["boundaries"]
        seen = {
            **observation.metadata,
            "observation_id": at,
            **_clock(observation),
            "robot": {name: np.asarray(value) for name, value in observation.robot.items()},
            "objects": {name: np.asarray(value) for name, value in observation.objects.items()},
            "safety": {"monitor_valid": False},
            "encoded_rgb": self._encode_images(observation),
        }
        checkpoint = {"scene": dict(observation.snapshot or {}), "monitor": None, "rng": None}
        record = encode_record({"observation": seen, "checkpoint": checkpoint, "reason": reason})
        self._spend(len(record))
        self.event("state_boundary", boundary_id=boundary_id, source_observation_id=at, reason=reason)
        self._trajectory.append({}, {"boundaries": record})
        self._boundary_id = boundary_id
        self._counts["boundaries"] += 1

    def finish(self, result: Mapping[str, Any]) -> str:
        """Closes the episode, checks its structure and gives it its final status.

        Args:
            result: The `result` of `episode.json`, such as `{"success": True}`. A `status` other than `completed`
                marks the recording as failed.

        Returns:
            `complete`; or `failed`, if `result` says so, the last command has no observation, a safety reading was
            invalid, or the episode breaks a rule of the format. `result.error` then has the reason.
        """
        outcome = {"status": "completed", **result}
        self._manifest["result"] = outcome
        self._close()
        if self._pending:
            self._fault = self._fault or "the last command has no observation"
        if False in self._monitor_readings:
            self._fault = self._fault or "a reading of the safety monitor was invalid"
        try:
            check_structure(Recording(self.folder))
        except InvalidEpisode as error:
            self._fault = self._fault or str(error)
        if self._fault:
            outcome.setdefault("error", self._fault)
        status = "complete" if outcome["status"] == "completed" and not self._fault else "failed"
        write_file(self.folder / MANIFEST, self._manifest_bytes(status))
        return status

    def _require_between_steps(self, what: str) -> None:
        if self._last is None or self._pending is not None:
            raise ValueError(f"{what} must follow an observation")

    def _encode_images(self, observation: Observation) -> dict[str, bytes]:
        if sorted(observation.images) != sorted(self._cameras):
            raise ValueError(f"an observation needs exactly the cameras {self._cameras}")
        return {camera: self._encode(camera, observation.images[camera]) for camera in self._cameras}

    def _encode(self, camera: str, image: np.ndarray | bytes) -> bytes:
        if isinstance(image, bytes):
            jpeg.check(image, self._shape[:2])
            return image
        if image.dtype != np.uint8 or image.shape != self._shape:
            raise ValueError(f"`{camera}` is {image.dtype} {image.shape}, not uint8 {self._shape}")
        return jpeg.encode(image, self._quality)

    def _spend(self, size: int) -> None:
        if self._bytes + size > self._max_bytes:
            self._fault = f"the recording reached its limit of {self._max_bytes:,} bytes"
            raise RecordingTooLarge(f"{self._fault}; raise it with --recording-max-bytes")
        self._bytes += size

    def _manifest_bytes(self, status: str) -> bytes:
        return json_bytes(self._manifest | self._counts | {"status": status})

    def _close(self) -> None:
        self._events.close()
        sync(self.folder / EVENTS)
        self._trajectory.close()
        self._snapshots.close()
        write_file(self.folder / MANIFEST, self._manifest_bytes("partial"))


def _json_numbers(values: np.ndarray) -> list[float | str]:
    """JSON has no infinity, so that is written as text."""
    return [float(value) if np.isfinite(value) else str(value) for value in np.ravel(values)]


def _clock(observation: Observation) -> dict[str, Any]:
    return {"sim_time_s": float(observation.sim_time_s), "physics_tick": int(observation.physics_tick)}
