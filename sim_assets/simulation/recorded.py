"""An episode's recorded states, as a simulator restores them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sim_assets.episodes import hdf5
from sim_assets.episodes.demos import robosuite
from sim_assets.episodes.demos.alignment import Demo
from sim_assets.episodes.demos.flavours import ROBOSUITE_FAMILY
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.model import Location, ReadOptions
from sim_assets.episodes.source import reader as source_reader
from sim_assets.episodes.source.manifest import MJCF_SCENE, SNAPSHOTS
from sim_assets.episodes.source.recording import Recording
from sim_assets.episodes.source.validation import check_structure
from sim_assets.errors import IncompleteEpisode, SimAssetsError
from sim_assets.names import counted
from sim_assets.simulation.backends import Backend, Simulators, backend_for, backend_named
from sim_assets.simulation.channel import Message
from sim_assets.simulation.profiles import MujocoProfile, Profile, recorded_profile, resolve_profile
from sim_assets.simulation.scenes import Scene, recorded_scene, robosuite_scene
from sim_assets.simulation.workers import Worker
from sim_assets.textfiles import read_text, validate


@dataclass(frozen=True)
class States:
    where: str
    backend: Backend
    scene: Scene
    ids: list[int]
    """The observations that can be restored."""
    snapshots: Callable[[Sequence[int]], Iterator[Message]]
    fps: float
    episode_id: str | None = None
    profile: dict[str, Any] | None = None
    runtime: dict[str, Any] | None = None

    def choose_profile(
        self, named: Path | str | None, cameras: Sequence[str] | None = None, resolution: Sequence[int] | None = None
    ) -> Profile:
        """The one that is named, or else the recorded one."""
        chosen = (
            resolve_profile(str(named), self.backend.profile) if named else recorded_profile(self.profile, self.where)
        )
        self.backend.require_able(chosen)
        if resolution:
            if named:
                chosen.require_resolution(list(resolution))
            chosen = validate(type(chosen), chosen.model_dump() | {"resolution": list(resolution)}, "--resolution")
        return chosen.with_cameras(list(cameras or ()))

    def open(
        self, simulators: Simulators, profile: Profile, moved_lights: Sequence[Message] = ()
    ) -> tuple[Worker, Message]:
        """A worker with the scene loaded, and what it says of that."""
        scene, worker = self.scene.located(simulators.asset_dirs(self.backend)), simulators.worker(self.backend)
        return worker, worker.call("open", scene=scene, profile=profile.model_dump(), moved_lights=list(moved_lights))


def one_episode(path: Path | str, number: int | None = None) -> Location:
    found = find_episodes(path)
    if found[0].format not in (source_reader.FORMAT, *ROBOSUITE_FAMILY):
        backend_for(found[0].format, found[0].path)
    chosen = [each for each in found if number is None or each.group == f"demo_{number}"]
    if len(chosen) != 1:
        in_file = found[0].group and found[0].path == Path(path).resolve()
        example = f"--episode {found[0].name.removeprefix('demo_')}" if in_file else found[0].path
        raise SimAssetsError(f"{path}: holds {counted(len(found), 'episode')}. Name one, such as {example}.")
    return chosen[0]


def states_of(location: Location) -> States:
    return _of_source_episode(location) if location.format == source_reader.FORMAT else _of_demo(location)


def _of_demo(location: Location) -> States:
    with hdf5.opened(location.path) as file:
        demo = Demo(file, location, ReadOptions())
        try:
            scene = robosuite_scene(robosuite.model_of(file, location), str(location))
        except robosuite.NoModel as error:
            raise SimAssetsError(f"{location}: {error}") from None
        rows, rate = demo.rows("states", spare=1), robosuite.rate_of(demo, {})
    # How robosuite renders, from the camera that all its arenas have.
    profile = MujocoProfile(name="robosuite", camera_keys=["agentview"], shadow_size=4096).model_dump()
    return States(
        str(location),
        backend_named("mujoco"),
        scene,
        list(range(len(rows))),
        lambda ids: ({"flat": rows[at]} for at in ids),
        rate or 20,
        profile=profile,
    )


def _of_source_episode(location: Location) -> States:
    recording = Recording(location.path)
    manifest, path = recording.manifest, location.path / MJCF_SCENE
    backend = backend_for(manifest.simulator, location.path)
    if manifest.status == "partial":
        raise IncompleteEpisode(f"{location.path}: is still being recorded, or was killed. Use a finished episode.")
    check_structure(recording)
    if not (ids := recording.snapshot_ids()):
        raise SimAssetsError(f"{location.path}: has no {SNAPSHOTS}, so its states cannot be restored.")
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
