"""Isaac Lab demo files. `states[t]` is taken after `actions[t]` and `obs[t]` before it."""

import hashlib
import math
import re
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.hdf5 import Breach, require
from sim_assets.episodes.model import (
    Camera,
    Episode,
    Location,
    Outcome,
    ReadOptions,
    Signal,
    choose_instruction,
    choose_rate,
    tracing_columns,
)
from sim_assets.errors import InvalidEpisode, RejectedEpisode
from sim_assets.names import natural_key, safe_name
from sim_assets.store.fingerprint import digest
from sim_assets.textfiles import UnreadableText, parse_json

FORMAT = "isaaclab"
ACCEPT = ".success == true"
_BATCH_BYTES = 16 << 20


class OtherFormat(Exception):
    """A sound HDF5 file that is not an Isaac Lab recording. The message says what it is."""


def family_of(path: Path) -> str:
    return safe_name(path.stem.removesuffix("_failed"))


def files(location: Location) -> list[Path]:
    return [location.path]


def locate(path: Path) -> list[Location]:
    """The demos in a file, in numeric order."""
    with hdf5.opened(path) as file:
        data = hdf5.find(file, "data")
        if not isinstance(data, h5py.Group):
            raise OtherFormat("it has no `data` group, so it is not a demo recording")
        demos = sorted((name for name in data if re.fullmatch(r"demo_[0-9]+", str(name))), key=natural_key)
        if not demos:
            raise OtherFormat("it holds no demos")
        first = hdf5.find(data, demos[0])
        robolab_signs = ("ee_pose", "bbox", "initial_state/cameras")
        if "recorded_at" in data.attrs or any(hdf5.find(first, sign) is not None for sign in robolab_signs):
            raise OtherFormat("it is a RoboLab recording, and there is no reader for those")
        env_args = _env_args(data)
        groups = [hdf5.find(first, name) for name in ("states", "initial_state")]
        if env_args.get("type") != 2 and not any(isinstance(group, h5py.Group) for group in groups):
            raise OtherFormat("it is a robomimic, LIBERO or robosuite recording, and there is no reader for those")
    task = safe_name(str(env_args.get("env_name") or family_of(path)))
    return [Location(FORMAT, path, family_of(path), task, demo) for demo in demos]


def read(location: Location, options: ReadOptions) -> Episode:
    if location.group is None:  # discovery could not open the file; this raises the reason
        locate(location.path)
        raise InvalidEpisode(f"{location.path}: changed while it was being read. Run again.")
    warnings: list[str] = []
    if (options.state_field, options.action_source) != (ReadOptions.state_field, ReadOptions.action_source):
        warnings.append("The state field and the action source can only be chosen for source episodes.")
    root = f"data/{location.group}"
    with hdf5.opened(location.path) as file:
        if f"{root}/actions" not in file or not len(hdf5.dataset(file, f"{root}/actions")):
            raise RejectedEpisode("Empty: the demo holds no actions.")
        env_args = _env_args(file["data"])
        fps = choose_rate(_recorded_rate(env_args), location.path, options, warnings)
        actions = hdf5.column(file, f"{root}/actions", 2)
        attributes = {name: _plain(file[root].attrs.get(name)) for name in ("num_samples", "success", "seed")}
        require(
            attributes["num_samples"] in (None, len(actions)),
            f"`{root}` declares {attributes['num_samples']} samples, but holds {len(actions)} actions",
        )
        state = _read_state(file, root, len(actions))
        first_step = len(actions) - len(state.values)
        if first_step:
            warnings.append("Row 0 is dropped: no initial state like the later ones is recorded.")
        if not len(state.values):
            raise RejectedEpisode("Empty: the state before its only action is not recorded.")
        images = _find_images(file, f"{root}/obs", len(actions), warnings)
        cameras = tuple(Camera(name, *file[path].shape[1:3]) for name, path in images.items())
        metadata = attributes | {"env_args": env_args, "format_version": _plain(file.attrs.get("format_version", 0))}

    numbers = hashlib.sha256(state.values.tobytes() + actions.tobytes()).hexdigest()
    actions = actions[first_step:]
    success = bool(attributes["success"]) if attributes["success"] in (True, False) else None
    faults = {False: "Unsuccessful.", None: "Outcome unknown: the demo has no `success`. Set `accept` to take it."}
    return Episode(
        location=location,
        episode_id=digest(location.group, numbers),
        content_digest=cache(partial(_content_digest, location, images, [metadata, numbers, state.names])),
        fps=fps,
        instruction=choose_instruction(None, location, options, warnings),
        outcome=Outcome(success, faults.get(success)),
        state=state,
        # The file does not say what an action means: the environment decides.
        action=Signal(
            actions,
            tuple(f"action_{index}" for index in range(actions.shape[1])),
            f"isaaclab:{env_args.get('env_name') or 'unnamed'}",
            "actions",
        ),
        cameras=cameras,
        frames=partial(_frames, location.path, images, first_step),
        pictures_file=str(location),
        columns=tracing_columns(actions, fps, first_step),
        metadata=metadata | {"success": success},
        provenance={"simulator": "isaaclab", "runtime": env_args},
        warnings=tuple(warnings),
    )


def _plain(value: Any) -> Any:
    """An attribute as a JSON value."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.item() if value.size == 1 else None
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int) else None


def _env_args(data: h5py.Group) -> dict[str, Any]:
    try:
        env_args = parse_json(str(_plain(data.attrs.get("env_args", "{}"))), "env_args")
    except UnreadableText:
        raise Breach("the attribute `env_args` is not valid JSON") from None
    require(isinstance(env_args, dict), "the attribute `env_args` is not a JSON object")
    return env_args


def _recorded_rate(env_args: dict[str, Any]) -> float | None:
    try:
        return 1 / (float(env_args["sim_args"]["dt"]) * float(env_args["sim_args"]["decimation"]))
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None


def _read_state(file: h5py.File, root: str, steps: int) -> Signal:
    """Absolute joint positions before each action; from step 1 where the initial ones are unknown."""
    articulations = hdf5.members(file, f"{root}/states/articulation")
    if "robot" in articulations:
        articulations = ["robot"]
    if not articulations:
        # Isaac Lab's own observation is an offset from the default pose, so it gets another meaning.
        require(
            hdf5.find(file, f"{root}/obs/joint_pos") is not None,
            f"`{root}` has no joint positions, under `states/articulation` or as `obs/joint_pos`",
        )
        offsets = hdf5.column(file, f"{root}/obs/joint_pos", 2)
        require(len(offsets) == steps, f"`{root}/obs/joint_pos` has {len(offsets)} rows for {steps} actions")
        names = [f"joint_pos_{index}" for index in range(offsets.shape[1])]
        return Signal(offsets, tuple(names), "joint_observation", "obs/joint_pos")

    parts, names = [], []
    for articulation in articulations:
        field = f"articulation/{articulation}/joint_position"
        after = hdf5.column(file, f"{root}/states/{field}", 2)
        require(len(after) == steps, f"`{root}/states/{field}` has {len(after)} rows for {steps} actions")
        before = after[:-1]
        if hdf5.find(file, f"{root}/initial_state/{field}") is not None:
            initial = hdf5.column(file, f"{root}/initial_state/{field}", 2)[:1]
            if initial.shape[1] == after.shape[1]:
                before = np.concatenate([initial, before])
        parts.append(before)
        prefix = f"{articulation}_" if len(articulations) > 1 else ""
        names += [f"{prefix}joint_{index}" for index in range(after.shape[1])]
    rows = min(map(len, parts))
    values = np.hstack([part[len(part) - rows :] for part in parts])
    return Signal(values, tuple(names), "joint_position", "joint_position")


def _find_images(file: h5py.File, obs: str, steps: int, warnings: list[str]) -> dict[str, str]:
    """Camera name to dataset path."""
    paths = []
    for path, node in hdf5.datasets_under(file, obs):
        if node.ndim != 4 or min(node.shape[1:3]) <= 4:  # stacks of 4 × 4 poses are no pictures
            continue
        if node.dtype != np.uint8 or node.shape[3] not in (3, 4):
            warnings.append(f"`obs{path.removeprefix(obs)}` is left out: it is not 8-bit colour.")
            continue
        require(len(node) == steps, f"`{path}` has {len(node)} frames for {steps} actions")
        require(max(node.shape[1:3]) <= hdf5.MAX_IMAGE_SIDE, f"`{path}` is over {hdf5.MAX_IMAGE_SIDE} pixels")
        paths.append(path)
    names = [path.rpartition("/")[2] for path in paths]
    return {
        safe_name(name if names.count(name) == 1 else path.removeprefix(f"{obs}/").replace("/", ".")): path
        for name, path in zip(names, paths, strict=True)
    }


def _batches(node: h5py.Dataset, start: int = 0) -> Iterator[np.ndarray]:
    """Whole chunks at a time where they fit, since reading part of a compressed chunk unpacks all of it."""
    frame_bytes = math.prod(node.shape[1:])
    rows = max(1, _BATCH_BYTES // frame_bytes)
    if node.chunks and node.chunks[0] * frame_bytes <= 4 * _BATCH_BYTES:
        rows = max(1, rows // node.chunks[0]) * node.chunks[0]
    for first in range(0, len(node), rows):
        yield node[max(first, start) : first + rows]


def _content_digest(location: Location, images: dict[str, str], the_rest: list[Any]) -> str:
    """Of one demo alone, so that a file that gains demos keeps what was built from its earlier ones."""
    content = hashlib.sha256()
    with hdf5.opened(location.path) as file:
        for camera, path in images.items():
            node = hdf5.dataset(file, path)
            content.update(f"{camera}{node.shape}".encode())
            if node.compression:  # the stored bytes say as much, and need no unpacking
                chunks: list[Any] = []
                node.id.chunk_iter(chunks.append)
                for chunk in chunks:
                    content.update(node.id.read_direct_chunk(chunk.chunk_offset)[1])
            else:
                for batch in _batches(node):
                    content.update(batch.data)
    return digest(location.group, the_rest, content.hexdigest())


def _frames(path: Path, images: dict[str, str], first_step: int, camera: str) -> Iterator[np.ndarray]:
    with hdf5.opened(path) as file:
        for batch in _batches(hdf5.dataset(file, images[camera]), first_step):
            yield from batch[..., :3]
