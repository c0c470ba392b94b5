"""Renders, replays and records in a USD stage: the user's own, or one written from another back end's scene."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from sim_assets.common.errors import NoSimulator, SimAssetsError
from sim_assets.episodes.formats import read_episode
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS
from sim_assets.episodes.model import Location, ReadOptions
from sim_assets.simulation.backends.base import CanCollect, CanRender
from sim_assets.simulation.backends.isaacsim.self_test import states_with_physics
from sim_assets.simulation.draws import Draw
from sim_assets.simulation.motion import read_motion
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.recorded import NEEDS_STAGE, demo_number, source_episode_states
from sim_assets.simulation.replay.gripper import require_stated_gripper
from sim_assets.simulation.replay.stepping import ReplaysInWorker
from sim_assets.simulation.rtx.backend import RtxBackend
from sim_assets.simulation.rtx.profile import RtxProfile
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.self_test import Findings, on_known_geometry
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States
from sim_assets.simulation.to_usd import AdoptsThroughUsd
from sim_assets.simulation.worker.messages import CommandStream, Document, Script, Snapshot


class IsaacSim(RtxBackend, AdoptsThroughUsd, CanCollect, CanRender, ReplaysInWorker):
    name = "isaacsim"
    distributions = ("isaacsim",)
    version_prefix = ("5.0.", "5.1.", "6.")
    profile = RtxProfile
    recorders = {"isaacsim": "Isaac Sim", "isaaclab": "Isaac Lab (Isaac Sim)"}
    driven_by = "commands"

    def require_ready(self, python: str, settings: Simulator, environment: Mapping[str, str]) -> None:
        self.require_answered_licence(python, settings)
        self.require_card(environment)

    def states_of(self, location: Location, stage: OwnStage | None) -> States:
        if location.group is None:
            return source_episode_states(
                location, self, lambda recording: OwnStage.recorded(recording.document, location.path)
            )
        if stage is None:
            raise NoSimulator(f"{location}: {NEEDS_STAGE}")
        return self._demo_states(location, stage)

    def embedded_scene(self, record: Document, where: str) -> OwnStage:
        return OwnStage.recorded(record, where)

    def load_scene(self, path: Path) -> OwnStage:
        return OwnStage.load(path)

    def script_of(self, draw: Draw) -> Script:
        assert draw.commands and isinstance(draw.scene, OwnStage)
        draw.scene.require_cameras(draw.profile.camera_keys)
        episode = read_episode(draw.commands, ReadOptions(fps=draw.scene.stage.action_hz, cameras=[]))
        has_joints = episode.state.meaning == "joint" and episode.action.meaning == "joint"
        if not has_joints or "robot" not in draw.scene.stage.articulations:
            raise SimAssetsError(
                f"{draw.commands}: --commands needs joint states and targets, and a `robot` in the stage."
            )
        require_stated_gripper(draw.scene, draw.commands, episode.action.values)
        script = draw.script
        script["commands"] = CommandStream(
            actions=episode.action.values.astype(np.float32),
            start=episode.state.values[0],
            action_hz=episode.fps,
            instruction=episode.instruction,
            policy=(episode.metadata.get("configuration") or {}).get("policy", "teleop playback"),
            success=episode.outcome.success,
        )
        return script

    def self_test(self, simulators: Simulators, episode: Path | None) -> Findings:
        plain = super().self_test(simulators, episode)
        profile = self.profile().with_cameras(STANDARD_CAMERAS[:1])
        return plain.joined(on_known_geometry(self, simulators, profile, states_with_physics(self)), "physics")

    def _demo_states(self, location: Location, stage: OwnStage) -> States:
        """Observation 0 is the demo's `initial_state`, where that is whole, and N the state after action N."""
        motion = read_motion(location.path, demo_number(location))
        stage.require_prims(motion.fields)
        if not motion.steps:
            raise SimAssetsError(f"{location}: holds no `states` to restore.")

        def snapshots(ids: Sequence[int]) -> Iterator[Snapshot]:
            for observation in ids:
                if observation == 0:
                    yield {"fields": motion.start}
                else:
                    yield {"fields": {name: rows[observation - 1] for name, rows in motion.fields.items()}}

        first = 0 if motion.start.keys() >= motion.fields.keys() else 1
        return States(
            where=str(location),
            backend=self,
            scene=stage,
            ids=list(range(first, motion.steps + 1)),
            snapshots=snapshots,
            fps=read_episode(location, ReadOptions(fps=stage.stage.action_hz, cameras=[])).fps,
            profile=self.profile().model_dump(),
            cameras=stage.described_cameras(),
        )
