"""What a replay needs of an episode: of a source episode, a demo in its stage, or an earlier replay."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from sim_assets.common.errors import NoSimulator, RejectedEpisode
from sim_assets.common.stored import require_version
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats import format_named
from sim_assets.episodes.formats.base import ENV_CONFIG
from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.source.manifest import MANIFEST
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.hdf5 import Breach, require
from sim_assets.episodes.model import Location, ReadOptions
from sim_assets.episodes.records import DamagedRecord, decode_record, encode_record
from sim_assets.simulation.backends.base import Backend
from sim_assets.simulation.motion import Motion, read_motion
from sim_assets.simulation.recorded import demo_number
from sim_assets.simulation.replay.gripper import with_gripper_commands
from sim_assets.simulation.scenes.base import Scene, StoredScene
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.states import States
from sim_assets.simulation.worker.messages import Document, Runtime, Script, Snapshot

RECORD = "sim_assets_record"
"""The dataset of a demo that lets it be replayed: a source episode's kind of record, as bytes."""
FORMAT_VERSION = 1
_DRAW_KEYS = {"family", "task", "draw", "seed", "controller"}


@dataclass(frozen=True)
class Playable:
    states: States
    """Its snapshot 0 is the start."""
    motion: Motion
    actions: np.ndarray
    changes: list[Any]
    """[step, change] for each boundary."""
    script: Script
    success: bool | None
    env_config: Path
    environment: str
    number: int = 0
    num_envs: int = 1

    def record(self, runtime: Runtime) -> np.ndarray:
        """Returns the content of the dataset `RECORD`."""
        assert isinstance(self.states.scene, StoredScene)
        described = {
            "format_version": FORMAT_VERSION,
            **self.states.scene.embedded(),
            "start": next(self.states.snapshots([0])),
            "changes": self.changes,
            "script": self.script,
            "profile": self.states.profile,
            "runtime": runtime,
        }
        return np.frombuffer(encode_record(described), np.uint8)


@dataclass(frozen=True)
class ReplayRecord:
    """What one of our replays has stored so that it can be replayed in turn."""

    simulator: str
    start: Snapshot
    changes: list[Any]
    script: Script
    action_hz: float
    profile: Document | None
    runtime: Document
    document: Document
    """The whole record, from which the back end takes its scene."""


def read_replay_record(location: Location) -> ReplayRecord | None:
    """Returns None unless the episode is one of our replays. Refuses a record that is damaged."""
    if location.group is None:
        return None
    name = f"data/{location.group}/{RECORD}"
    with hdf5.opened(location.path) as file:
        if hdf5.find(file, name) is None:
            return None
        try:
            document = decode_record(hdf5.column(file, name, 1, "u").tobytes())
            require_version(document["format_version"], FORMAT_VERSION, location.path)
            return ReplayRecord(
                simulator=document["runtime"]["simulator"],
                start=document["start"],
                changes=document["changes"],
                script=document["script"],
                action_hz=document["script"]["action_hz"],
                profile=document["profile"],
                runtime=document["runtime"],
                document=document,
            )
        except (DamagedRecord, KeyError, TypeError) as error:
            raise Breach(f"`{name}` is damaged ({error})") from None


def playable_replay(location: Location, record: ReplayRecord, backend: Backend, scene: Scene) -> Playable:
    root = f"data/{location.group}"
    with hdf5.opened(location.path) as file:
        success = hdf5.attribute(file[root], "success")
        actions = hdf5.column(file, f"{root}/actions", 2)
        require(np.isfinite(actions).all(), f"`{root}/actions` holds NaN or infinity")
        num_envs = len(hdf5.members(file, "data"))
    states = States(
        where=str(location),
        backend=backend,
        scene=scene,
        ids=[0],
        snapshots=lambda ids: iter([record.start]),
        fps=record.action_hz,
        profile=record.profile,
        runtime=record.runtime,
        cameras=scene.described_cameras(),
    )
    return Playable(
        states=states,
        motion=read_motion(location.path, demo_number(location)),
        actions=actions,
        changes=record.changes,
        script=record.script,
        success=None if success is None else bool(success),
        env_config=location.path.with_name(ENV_CONFIG),
        environment=location.path.parent.name,
        number=demo_number(location),
        num_envs=num_envs,
    )


def playable_demo(location: Location, states: States, stage: OwnStage) -> Playable:
    """Raises `NoSimulator` if the demo or the stage's description lacks what a replay needs."""
    described = stage.stage
    if states.ids[0] != 0 or not described.joints or "robot" not in described.articulations:
        raise NoSimulator(f"{location}: a replay needs its `initial_state`, and `joints` and a `robot` in its `stage`.")
    with hdf5.opened(location.path) as file:
        demo = Demo(file, location, ReadOptions())
        targets = demo.rows(described.targets).astype(np.float32)
        num_envs = len(file["data"]) if format_named(location.format).runs_demos_together else 1
    return Playable(
        states=replace(states, scene=with_gripper_commands(stage, location, targets)),
        motion=replace(read_motion(location.path, demo_number(location)), actions=None),
        actions=targets,
        changes=[],
        script=Script(controller=None, action_hz=states.fps),
        success=demo.success,
        env_config=location.path.with_name(ENV_CONFIG),
        environment=location.task,
        number=demo_number(location),
        num_envs=num_envs,
    )


def playable_source_episode(location: Location, states: States) -> Playable:
    """Refuses an episode with no command, no first snapshot or no script."""
    recording = Recording(location.path)
    manifest = recording.manifest
    configuration = manifest.configuration or {}
    motion = read_motion(location.path)
    if motion.actions is None:
        raise RejectedEpisode(f"{location.path}: holds no command to replay.")
    with hdf5.blaming(recording.trajectory):
        require(np.isfinite(motion.actions).all(), "`commands/applied` holds NaN or infinity")
    drawn: Any = configuration.get("script")
    with hdf5.blaming(location.path / MANIFEST):
        require(states.ids[0] == 0, "it has no snapshot of its first observation")
        require(isinstance(drawn, dict) and drawn.keys() >= _DRAW_KEYS, "`configuration.script` is missing or partial")
    script = drawn | {
        "direct_controls": configuration.get("direct_controls"),
        "action_hz": manifest.action_hz,
        "joints": manifest.joint_names,
    }
    changes = [
        [boundary["observation"]["observation_id"], boundary["checkpoint"]["scene"]["change"]]
        for boundary in recording.boundaries()
    ]
    return Playable(
        states=states,
        motion=motion,
        actions=motion.actions,
        changes=changes,
        script=cast(Script, script),
        success=(manifest.result or {}).get("success"),
        env_config=location.path / ENV_CONFIG,
        environment=location.family,
    )
