"""The rules that a source episode must meet. Each breach names the file and the fault."""

import hashlib
from itertools import chain

import h5py
import numpy as np

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.fingerprint import file_sha256
from sim_assets.common.lfs import pointer_message
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.source.manifest import EVENTS, MANIFEST, SourceManifest, is_plain_name
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.hdf5 import Blobs, require


def check_structure(recording: Recording) -> np.ndarray:
    """Everything but the pictures' content. Returns the boundary in force before each command, or -1."""
    manifest = recording.manifest
    with hdf5.blaming(recording.folder / MANIFEST):
        require(
            manifest.observations == manifest.transitions + 1,
            f"{manifest.observations} observations do not fit {manifest.transitions} transitions",
        )
    with hdf5.opened(recording.trajectory) as file:
        times = _check_observations(file, manifest)
        boundary_ids = _check_commands(file, manifest)
        _check_boundaries(recording, times, boundary_ids)
    recording.snapshot_ids()
    _check_task_files(recording)
    return boundary_ids


def check_pictures(recording: Recording, observations: list[int], boundaries: list[int]) -> None:
    """Decodes every camera's JPEG at those observations and boundaries."""
    cameras = recording.manifest.camera_keys
    for camera in cameras:
        for observation, data in zip(observations, recording.jpegs(camera, observations), strict=True):
            recording.decode(data, f"`{camera}` at observation {observation}")
    for boundary, record in zip(boundaries, recording.boundaries(boundaries), strict=True):
        for camera in cameras:
            recording.decode(record["observation"]["encoded_rgb"][camera], f"`{camera}` at boundary {boundary}")


def check_content(recording: Recording) -> None:
    """Decodes every picture and record."""
    observations = list(range(recording.manifest.observations))
    check_pictures(recording, observations, list(range(recording.manifest.boundaries)))
    for _ in chain(recording.observation_records(observations), recording.snapshots(recording.snapshot_ids())):
        pass


def _check_rows(file: h5py.File, group: str, count: int) -> None:
    for name in hdf5.members(file, group):
        rows = len(hdf5.dataset(file, f"{group}/{name}"))
        require(rows == count, f"`{group}/{name}` has {rows} rows instead of {count}")


def _check_counts_up(file: h5py.File, path: str, first: int, count: int) -> None:
    values = hdf5.column(file, path, 1)
    counts_up = len(values) == count and np.array_equal(values, np.arange(first, first + count))
    require(counts_up, f"`{path}` does not count from {first} to {first + count - 1}")


def _check_observations(file: h5py.File, manifest: SourceManifest) -> np.ndarray:
    count = manifest.observations
    stored = sorted(hdf5.members(file, "images"))
    require(
        stored == sorted(manifest.camera_keys),
        f"its cameras are {stored}, but {MANIFEST} lists {sorted(manifest.camera_keys)}",
    )
    for group in [*(f"images/{camera}" for camera in stored), "observation_metadata"]:
        Blobs(file, group, count)
    for group in ("time", "robot", "objects", "safety"):
        _check_rows(file, group, count)
    _check_counts_up(file, "time/observation_id", 0, count)
    for path in ("time/sim_time_s", "time/physics_tick"):
        clock = hdf5.column(file, path, 1)
        require(np.isfinite(clock).all() and (clock[1:] > clock[:-1]).all(), f"`{path}` does not rise strictly")
    return hdf5.column(file, "time/sim_time_s", 1)


def _check_commands(file: h5py.File, manifest: SourceManifest) -> np.ndarray:
    count = manifest.transitions
    _check_rows(file, "commands", count)
    if count:
        Blobs(file, "transition_metadata", count)
        _check_counts_up(file, "commands/source_observation_id", 0, count)
        _check_counts_up(file, "commands/target_observation_id", 1, count)
    if hdf5.find(file, "commands/source_boundary_id") is None:
        return np.full(count, -1, np.int64)
    return hdf5.column(file, "commands/source_boundary_id", 1, "iu").astype(np.int64)


def _check_boundaries(recording: Recording, times: np.ndarray, boundary_ids: np.ndarray) -> None:
    observation_of = []
    for boundary, record in enumerate(recording.boundaries()):
        seen = record.get("observation")
        if not isinstance(seen, dict):
            seen = {}
        at = seen.get("observation_id")
        time = seen.get("sim_time_s")
        pictures = seen.get("encoded_rgb")
        require(type(at) is int and 0 <= at < len(times), f"boundary {boundary} names no recorded observation")
        require(
            isinstance(time, int | float) and time == times[at],
            f"boundary {boundary} does not have the time of observation {at}",
        )
        for camera in recording.manifest.camera_keys:
            require(
                isinstance(pictures, dict) and isinstance(pictures.get(camera), bytes),
                f"boundary {boundary} has no picture from `{camera}`",
            )
        observation_of.append(at)
    for row in np.flatnonzero(boundary_ids != -1):
        named = boundary_ids[row]
        require(0 <= named < len(observation_of), f"command {row} names boundary {named}, which does not exist")
        require(
            observation_of[named] == row,
            f"command {row} names boundary {named}, which belongs to observation {observation_of[named]}",
        )


def _check_task_files(recording: Recording) -> None:
    for event in recording.events():
        if event.get("type") != "source_file":
            continue
        with hdf5.blaming(recording.folder / EVENTS):
            require(is_plain_name(event.get("path")), f"task file {event.get('path')!r} is outside the episode")
        path = recording.folder / event["path"]
        with hdf5.blaming(path):
            if file_sha256(path) != event.get("sha256"):
                if pointer := pointer_message(path):
                    raise InvalidEpisode(pointer)
                # A checkout or an editor on Windows changes the bytes, but not the task.
                plain = path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
                require(
                    hashlib.sha256(plain).hexdigest() == event.get("sha256"),
                    f"it has changed since it was recorded (its hash is not the one in {EVENTS})",
                )
