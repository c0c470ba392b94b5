"""Collects, renders, replays and views MJCF scenes, and renders robosuite's demos and RoboCasa's datasets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from sim_assets.common.textfiles import read_bytes
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats import robosuite
from sim_assets.episodes.formats.lerobot import format as lerobot
from sim_assets.episodes.formats.source.manifest import MJCF_SCENE
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.model import Location, ReadOptions
from sim_assets.simulation.backends.base import CanPreviewScenes, CanRollOut, CanShareGeometry, CanVary, CanView
from sim_assets.simulation.backends.mujoco.profile import MujocoProfile
from sim_assets.simulation.backends.mujoco.worker.tasks import FAMILIES
from sim_assets.simulation.profiles import Profile, recorded_profile
from sim_assets.simulation.recorded import source_episode_states
from sim_assets.simulation.replay.stepping import ReplaysInWorker
from sim_assets.simulation.scenes.mjcf import MjcfScene, load_scene, recorded_scene, robosuite_scene
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.self_test import known_states
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States
from sim_assets.simulation.worker.messages import Document, Geometry, Renderer, Settled, Snapshot
from sim_assets.simulation.worker.protocol import GeometryService, SettleService

_ROBOSUITE_FPS = 20


class Mujoco(CanRollOut, CanVary, ReplaysInWorker, CanView, CanShareGeometry, CanPreviewScenes):
    name = "mujoco"
    distributions: ClassVar[tuple[str, ...]] = ("mujoco-core", "mujoco")
    profile: ClassVar[type[Profile]] = MujocoProfile
    recorders = {"mujoco": "MuJoCo", robosuite.SIMULATOR: "MuJoCo"}
    needs_own_python = False
    card_variables: ClassVar[tuple[str, ...]] = ("MUJOCO_EGL_DEVICE_ID",)
    usual_workers = 16
    moves_lights = True
    splits_episodes = True
    driven_by = "controller"
    families = FAMILIES
    scene_suffixes: ClassVar[tuple[str, ...]] = (".xml", ".mjcf")

    def named_profiles(self) -> list[Profile]:
        return [MujocoProfile(), _preview_profile()]

    def opengl(self, simulators: Simulators) -> Renderer | None:
        _, opened = known_states().open(simulators, _preview_profile())
        return opened["runtime"]["renderer"]

    def states_of(self, location: Location, stage: OwnStage | None) -> States:
        if location.group is None:
            return source_episode_states(location, self, _scene_of)
        if location.format == lerobot.FORMAT:
            return self._robocasa_states(location)
        return self._robosuite_states(location)

    def profile_for(self, states: States) -> Profile:
        """With the recorded cameras and size, so that only the renderer differs."""
        if not isinstance(states.backend, Mujoco) or not states.profile:
            return self.profile()
        recorded = recorded_profile(states.profile, states.backend.profile, states.where)
        return self.profile().with_resolution(recorded.resolution).with_cameras(recorded.camera_keys)

    def adopt(self, states: States, profile: Profile, simulators: Simulators) -> States:
        """Back ends that differ only in their renderer restore each other's states."""
        if isinstance(states.scene, MjcfScene):
            return replace(states, backend=self)
        return super().adopt(states, profile, simulators)

    def embedded_scene(self, record: Document, where: str) -> MjcfScene:
        return recorded_scene(str(record.get("scene")), record.get("scene_assets"), where)

    def load_scene(self, path: Path) -> MjcfScene:
        return load_scene(path)

    def geometry(self, states: States, profile: Profile, simulators: Simulators) -> Geometry:
        plain = self._plain_profile().model_copy(update=profile.model_dump(include={"resolution", "camera_keys"}))
        worker, _ = states.open(simulators, plain)
        return worker.call(GeometryService.geometry, next(states.snapshots(states.ids[:1])))

    def poses(self, states: States, observations: Sequence[int], simulators: Simulators) -> Iterator[Snapshot]:
        for batch in states.batches(observations):
            with simulators.worker(self).stream(GeometryService.poses, batch) as stream:
                yield from stream

    def states_of_scene(self, path: Path, fps: float) -> States:
        scene = load_scene(path)
        return States(
            where=str(path),
            backend=self,
            scene=scene,
            ids=[],
            snapshots=lambda ids: iter(()),
            fps=fps,
            profile=MujocoProfile().model_dump(),
            cameras=scene.camera_names(),
        )

    def settle(
        self, states: States, cameras: Sequence[str], frames: int, seconds_per_frame: float, simulators: Simulators
    ) -> tuple[list[Snapshot], Settled]:
        worker, _ = states.open(simulators, MujocoProfile().with_cameras(cameras))
        with worker.stream(SettleService.settle, frames, seconds_per_frame) as stream:
            return list(stream), stream.result()

    def _plain_profile(self) -> Profile:
        """The cheapest to open a scene with."""
        return MujocoProfile(shadow_size=0)

    def _robosuite_states(self, location: Location) -> States:
        with hdf5.opened(location.path) as file:
            demo = robosuite.open_demo(file, location, ReadOptions())
            try:
                scene = robosuite_scene(robosuite.model_of(file, location), str(location))
            except robosuite.NoModel as error:
                raise robosuite.NoModel(f"{location}: {error}") from None
            rows = demo.rows("states", spare=1)
            rate = robosuite.rate_of(demo, robosuite.settings_of(file["data"]))
        # All of robosuite's arenas have that camera.
        return self._flat_states(location, scene, rows, rate or _ROBOSUITE_FPS, ["agentview"])

    def _robocasa_states(self, location: Location) -> States:
        reading = lerobot.reading_of(location)
        extras = reading.checked_extras()
        scene = robosuite_scene(extras.model, str(location))
        in_scene = scene.camera_names()
        cameras = [camera for camera in reading.camera_names if camera in in_scene] or in_scene[:1] or ["agentview"]
        return self._flat_states(location, scene, extras.states, reading.fps, cameras)

    def _flat_states(
        self, location: Location, scene: MjcfScene, rows: np.ndarray, fps: float, cameras: list[str]
    ) -> States:
        """With a profile that renders as robosuite does."""
        return States(
            where=str(location),
            backend=self,
            scene=scene,
            ids=list(range(len(rows))),
            snapshots=lambda ids: ({"flat": rows[at]} for at in ids),
            fps=fps,
            profile=MujocoProfile(name="robosuite", camera_keys=cameras, shadow_size=4096).model_dump(),
        )


def _preview_profile() -> MujocoProfile:
    return MujocoProfile(name="preview", resolution=[256, 256], shadow_size=1024, antialiasing_samples=0)


def _scene_of(recording: Recording) -> MjcfScene:
    path = recording.folder / MJCF_SCENE
    with hdf5.blaming(path):
        return recorded_scene(read_bytes(path), recording.document.get("scene_assets"), path)
