"""An episode's recorded states, as a simulator restores them."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from sim_assets.common.errors import IncompleteEpisode, SimAssetsError
from sim_assets.common.names import counted
from sim_assets.common.textfiles import read_text, validate
from sim_assets.episodes import hdf5
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.formats import read_episode, robosuite
from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.isaaclab import ISAACLAB
from sim_assets.episodes.formats.robolab import ROBOLAB
from sim_assets.episodes.formats.robosuite import ROBOSUITE_FAMILY
from sim_assets.episodes.formats.source import reader as source_reader
from sim_assets.episodes.formats.source.manifest import MJCF_SCENE, SNAPSHOTS
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.formats.source.validation import check_structure
from sim_assets.episodes.model import Location, ReadOptions
from sim_assets.simulation.backends import BUILT_IN, Backend, NoSimulator, Simulators
from sim_assets.simulation.channel import Message
from sim_assets.simulation.motion import read_motion
from sim_assets.simulation.profiles import MujocoProfile, Profile, RtxProfile, recorded_profile, resolve_profile
from sim_assets.simulation.scenes import Scene, recorded_scene, robosuite_scene
from sim_assets.simulation.usd.scenes import OwnStage, WrittenStage
from sim_assets.simulation.workers import Worker

NEEDS_STAGE = "Isaac Sim needs the stage that it was recorded in. Describe that with `stage` for its source (--stage)."
_BATCH = 64


@dataclass(frozen=True)
class States:
    where: str
    backend: Backend
    scene: Scene | OwnStage | WrittenStage | None
    """None where the back end opens the episode itself."""
    ids: list[int]
    """The observations that can be restored."""
    snapshots: Callable[[Sequence[int]], Iterator[Message]]
    fps: float
    episode_id: str | None = None
    profile: dict[str, Any] | None = None
    runtime: dict[str, Any] | None = None

    def choose_profile(
        self,
        named: Path | str | None,
        cameras: Sequence[str] | None = None,
        resolution: Sequence[int] | None = None,
        backend: Backend | None = None,
    ) -> Profile:
        """The one that is named, or else the recorded one; for another `backend`, its own."""
        backend = backend or self.backend
        if named or backend != self.backend:
            chosen = resolve_profile(str(named), backend.profile) if named else backend.profile()
        else:
            chosen = recorded_profile(self.profile, self.where)
        backend.require_able(chosen)
        if resolution:
            if named:
                chosen.require_resolution(list(resolution))
            chosen = validate(type(chosen), chosen.model_dump() | {"resolution": list(resolution)}, "--resolution")
        if not cameras and isinstance(self.scene, OwnStage) and self.episode_id is None:
            cameras = list(self.scene.stage.cameras)
        return chosen.with_cameras(list(cameras or ()))

    def open(
        self, simulators: Simulators, profile: Profile, moved_lights: Sequence[Message] = ()
    ) -> tuple[Worker, Message]:
        """A worker with the scene loaded, and what it says of that."""
        if moved_lights and self.backend != BUILT_IN:
            raise SimAssetsError("`renders.moved_lights` works only with the back end `mujoco`. Remove it.")
        if isinstance(self.scene, OwnStage):
            self.scene.require_cameras(profile.camera_keys)
        scene = self.scene and self.scene.located(list(map(Path, simulators.settings(self.backend).asset_dirs)))
        worker = simulators.worker(self.backend)
        return worker, worker.call("open", scene=scene, profile=profile.model_dump(), moved_lights=list(moved_lights))


def in_batches(
    worker: Worker, op: str, snapshots: Iterator[Message], **arguments: Any
) -> Generator[Message, None, None]:
    """An item per snapshot. They travel a few at a time, so that memory stays flat."""
    while batch := list(islice(snapshots, _BATCH)):
        with worker.stream(op, snapshots=batch, **arguments) as items:
            yield from (item for item in items if item.get("type") != "end")


def one_episode(path: Path | str, number: int | None = None, first: bool = False) -> Location:
    found = find_episodes(path)
    chosen = [each for each in found if number is None or each.group == f"demo_{number}"][: 1 if first else None]
    if len(chosen) != 1:
        in_file = found[0].group and found[0].path == found[-1].path
        example = f"--episode {found[0].name.removeprefix('demo_')}" if in_file else found[0].path
        lacking = f" and no `demo_{number}`" if number is not None and not chosen else ""
        raise SimAssetsError(f"{path}: holds {counted(len(found), 'episode')}{lacking}. Name one, such as {example}.")
    return chosen[0]


def states_of(location: Location, simulators: Simulators, stage: OwnStage | None = None) -> States:
    if location.format == source_reader.FORMAT:
        return _of_source_episode(location, simulators)
    if location.format in ROBOSUITE_FAMILY:
        return _of_robosuite(location)
    if location.format not in (ISAACLAB, ROBOLAB):
        raise NoSimulator(f"{location}: holds no states that a back end can restore.")
    backend = simulators.for_recorder(ISAACLAB, location.path)
    if stage is None:
        raise NoSimulator(f"{location}: {NEEDS_STAGE}")
    motion = read_motion(location.path, int(str(location.group).removeprefix("demo_")))
    stage.require_prims(motion.fields)
    steps = min(map(len, motion.fields.values()), default=0)
    if not steps:
        raise SimAssetsError(f"{location}: holds no `states` to restore.")

    def snapshots(ids: Sequence[int]) -> Iterator[Message]:
        for at in ids:
            yield {"fields": {name: rows[at - 1] for name, rows in motion.fields.items()} if at else motion.start}

    ids = list(range(0 if motion.start.keys() >= motion.fields.keys() else 1, steps + 1))
    fps = read_episode(location, ReadOptions(fps=stage.stage.action_hz, cameras=[])).fps
    return States(str(location), backend, stage, ids, snapshots, fps, profile=RtxProfile().model_dump())


def _of_robosuite(location: Location) -> States:
    with hdf5.opened(location.path) as file:
        demo = Demo(file, location, ReadOptions())
        try:
            scene = robosuite_scene(robosuite.model_of(file, location), str(location))
        except robosuite.NoModel as error:
            raise SimAssetsError(f"{location}: {error}") from None
        rows, rate = demo.rows("states", spare=1), robosuite.rate_of(demo, robosuite.settings_of(file["data"]))
    # How robosuite renders, from the camera that all its arenas have.
    profile = MujocoProfile(name="robosuite", camera_keys=["agentview"], shadow_size=4096).model_dump()
    return States(
        str(location),
        BUILT_IN,
        scene,
        list(range(len(rows))),
        lambda ids: ({"flat": rows[at]} for at in ids),
        rate or 20,
        profile=profile,
    )


def _of_source_episode(location: Location, simulators: Simulators) -> States:
    recording = Recording(location.path)
    manifest, path = recording.manifest, location.path / MJCF_SCENE
    backend = simulators.for_recorder(manifest.simulator, location.path)
    if manifest.status == "partial":
        raise IncompleteEpisode(f"{location.path}: is still being recorded, or was killed. Use a finished episode.")
    check_structure(recording)
    if not (ids := recording.snapshot_ids()):
        raise NoSimulator(f"{location.path}: has no {SNAPSHOTS}, so its states cannot be restored.")
    scene: Scene | OwnStage | None = OwnStage.recorded(recording.document, location.path) if backend.opens_usd else None
    if backend == BUILT_IN:
        with hdf5.blaming(path):
            scene = recorded_scene(read_text(path), recording.document.get("scene_assets"), path)
    return States(
        str(location.path),
        backend,
        scene,
        ids,
        partial(_snapshots, recording),
        manifest.action_hz or 30,
        manifest.episode_id,
        manifest.source_profile,
        manifest.runtime,
    )


def _snapshots(recording: Recording, ids: Sequence[int]) -> Iterator[Message]:
    return (record.get("state") or {} for record in recording.snapshots(ids))
