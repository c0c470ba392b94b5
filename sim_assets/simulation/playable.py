"""What a replay needs of an episode, from a source episode or from an earlier replay's own recording."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.hdf5 import Breach, require
from sim_assets.episodes.model import Location
from sim_assets.episodes.records import DamagedRecord, decode_record, encode_record
from sim_assets.episodes.source.manifest import ENV_CONFIG, MANIFEST
from sim_assets.episodes.source.recording import Recording
from sim_assets.errors import RejectedEpisode, SimAssetsError
from sim_assets.simulation.backends import backend_for
from sim_assets.simulation.channel import Message
from sim_assets.simulation.motion import Motion, choose_demo, demo_file, read_motion
from sim_assets.simulation.recorded import States, one_episode, states_of
from sim_assets.simulation.scenes import recorded_scene
from sim_assets.store.manifest import require_version

RECORD = "sim_assets_record"
"""The dataset of a demo that lets it be replayed: a source episode's kind of record, as bytes."""
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Playable:
    states: States
    """Its snapshot 0 is the start."""
    motion: Motion
    actions: np.ndarray
    changes: list[Any]
    """[step, change] for each boundary."""
    script: Message
    """As the protocol has it, with `direct_controls`, `action_hz` and `joints`."""
    success: bool | None
    env_config: Path
    environment: str
    number: int = 0
    num_envs: int = 1

    def record(self, runtime: Message) -> np.ndarray:
        states = self.states
        described = {
            "format_version": FORMAT_VERSION,
            "scene": states.scene.text,
            "scene_assets": states.scene.assets,
            "start": next(states.snapshots([0])),
            "changes": self.changes,
            "script": self.script,
            "profile": states.profile,
            "runtime": runtime,
        }
        return np.frombuffer(encode_record(described), np.uint8)


def open_playable(path: Path, number: int | None) -> Playable:
    if path.is_dir() and ((path / MANIFEST).exists() or not any([*path.glob("*.hdf5"), *path.glob("*/run_*.hdf5")])):
        if number:
            raise SimAssetsError(f"{path}: --episode chooses a demo of an HDF5 file. Name the attempt's folder alone.")
        return of_source_episode(one_episode(path))
    path = demo_file(path)
    with hdf5.opened(path) as file:
        return _of_demo(path, file, choose_demo(file, number, "--episode"))


def of_source_episode(location: Location) -> Playable:
    states, recording, motion = states_of(location), Recording(location.path), read_motion(location.path)
    manifest, configuration = recording.manifest, recording.manifest.configuration or {}
    if motion.actions is None:
        raise RejectedEpisode(f"{location.path}: holds no command to replay.")
    with hdf5.blaming(location.path / MANIFEST):
        require(states.ids[0] == 0, "it has no snapshot of its first observation")
        require(isinstance(configuration.get("script"), dict), "`configuration.script` is missing")
    described = {
        "direct_controls": configuration.get("direct_controls"),
        "action_hz": manifest.action_hz,
        "joints": manifest.joint_names,
    }
    changes = [
        [each["observation"]["observation_id"], each["checkpoint"]["scene"]["change"]]
        for each in recording.boundaries()
    ]
    success = (manifest.result or {}).get("success")
    script = configuration["script"] | described
    return Playable(
        states, motion, motion.actions, changes, script, success, location.path / ENV_CONFIG, location.family
    )


def _of_demo(path: Path, file: h5py.File, root: str) -> Playable:
    if hdf5.find(file, f"{root}/{RECORD}") is None:
        backend_for(find_episodes(path)[0].format, path)
    number, where = int(root.rpartition("_")[2]), f"{path} ({root.removeprefix('data/')})"
    try:
        record = decode_record(hdf5.column(file, f"{root}/{RECORD}", 1, "u").tobytes())
        require_version(record["format_version"], FORMAT_VERSION, path)
        scene = recorded_scene(record["scene"], record["scene_assets"], where)
        backend, start = backend_for(record["runtime"]["simulator"], path), record["start"]
        states = States(where, backend, scene, [0], lambda ids: iter([start]), record["script"]["action_hz"])
        states, changes = replace(states, profile=record["profile"], runtime=record["runtime"]), record["changes"]
    except (DamagedRecord, KeyError, TypeError) as error:
        raise Breach(f"`{root}/{RECORD}` is damaged ({error})") from None
    success, actions = file[root].attrs.get("success"), hdf5.column(file, f"{root}/actions", 2)
    require(np.isfinite(actions).all(), f"`{root}/actions` holds NaN or infinity")
    return Playable(
        states,
        read_motion(path, number),
        actions,
        changes,
        record["script"],
        None if success is None else bool(success),
        path.with_name(ENV_CONFIG),
        path.parent.name,
        number,
        len(hdf5.members(file, "data")),
    )
