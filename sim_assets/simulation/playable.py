"""What a replay needs of an episode, from a source episode or from an earlier replay's own recording."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets.common.errors import RejectedEpisode
from sim_assets.common.stored import require_version
from sim_assets.episodes import hdf5
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.formats.base import ENV_CONFIG
from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.robolab import ROBOLAB
from sim_assets.episodes.formats.robosuite import ROBOSUITE_FAMILY
from sim_assets.episodes.formats.source.manifest import MANIFEST
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.hdf5 import Breach, require
from sim_assets.episodes.model import Location, ReadOptions
from sim_assets.episodes.records import DamagedRecord, decode_record, encode_record
from sim_assets.simulation.backends import REPLAY, NoSimulator, Simulators
from sim_assets.simulation.channel import Message
from sim_assets.simulation.motion import Motion, demo_file, read_motion
from sim_assets.simulation.recorded import States, one_episode, states_of
from sim_assets.simulation.scenes import Scene, recorded_scene
from sim_assets.simulation.usd.scenes import OwnStage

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
            "scene": getattr(states.scene, "text", None),
            **(states.scene.stored() if isinstance(states.scene, Scene | OwnStage) else {}),
            "start": next(states.snapshots([0])),
            "changes": self.changes,
            "script": self.script,
            "profile": states.profile,
            "runtime": runtime,
        }
        return np.frombuffer(encode_record(described), np.uint8)


def locate_playable(path: Path, number: int | None) -> Location:
    """`path` may also be the folder of a replay."""
    is_replay = path.is_dir() and not (path / MANIFEST).exists() and any(path.glob("*/run_*.hdf5"))
    path = demo_file(path) if is_replay or not path.exists() else path
    numbers = [each.group for each in find_episodes(path)]
    return one_episode(path, 0 if number is None and "demo_0" in numbers else number)


def is_own_replay(location: Location) -> bool:
    with hdf5.opened(location.path) as file:
        return hdf5.find(file, f"data/{location.group}/{RECORD}") is not None


def playable_of(location: Location, simulators: Simulators, stage: OwnStage | None = None) -> Playable:
    if location.group is None:
        return _of_source_episode(location, simulators)
    if location.format in ROBOSUITE_FAMILY:
        raise NoSimulator(f"{location}: only robosuite's own controllers can apply its actions.")
    number = int(location.group.removeprefix("demo_"))
    if is_own_replay(location):
        with hdf5.opened(location.path) as file:
            return _of_replay(location.path, file, f"data/{location.group}", simulators)
    states = states_of(location, simulators, stage)
    assert stage
    if states.ids[0] or not stage.stage.joints or "robot" not in stage.stage.articulations:
        raise NoSimulator(f"{location}: a replay needs its `initial_state`, and `joints` and a `robot` in its `stage`.")
    with hdf5.opened(location.path) as file:
        demo = Demo(file, location, ReadOptions())
        targets, count = demo.rows(stage.stage.targets).astype(np.float32), len(file["data"])
    script = {"controller": None, "action_hz": states.fps}
    motion = replace(read_motion(location.path, number), actions=None)
    envs = count if location.format == ROBOLAB else 1
    return Playable(
        states,
        motion,
        targets,
        [],
        script,
        demo.success,
        location.path.with_name(ENV_CONFIG),
        location.task,
        number,
        envs,
    )


def _of_source_episode(location: Location, simulators: Simulators) -> Playable:
    states = states_of(location, simulators)
    states.backend.require(REPLAY)
    recording, motion = Recording(location.path), read_motion(location.path)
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


def _of_replay(path: Path, file: h5py.File, root: str, simulators: Simulators) -> Playable:
    number, where = int(root.rpartition("_")[2]), f"{path} ({root.removeprefix('data/')})"
    try:
        record = decode_record(hdf5.column(file, f"{root}/{RECORD}", 1, "u").tobytes())
        require_version(record["format_version"], FORMAT_VERSION, path)
        backend, start = simulators.for_recorder(record["runtime"]["simulator"], path), record["start"]
        scene = (
            OwnStage.recorded(record, where)
            if backend.opens_usd
            else recorded_scene(record["scene"], record["scene_assets"], where)
        )
        states = States(where, backend, scene, [0], lambda ids: iter([start]), record["script"]["action_hz"])
        states, changes = replace(states, profile=record["profile"], runtime=record["runtime"]), record["changes"]
    except (DamagedRecord, KeyError, TypeError) as error:
        raise Breach(f"`{root}/{RECORD}` is damaged ({error})") from None
    success, actions = hdf5.attribute(file[root], "success"), hdf5.column(file, f"{root}/actions", 2)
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
