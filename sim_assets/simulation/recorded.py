"""An episode's recorded states, as a simulator restores them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sim_assets.episodes import hdf5
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.model import Location
from sim_assets.episodes.source import reader as source_reader
from sim_assets.episodes.source.manifest import MJCF_SCENE, SNAPSHOTS
from sim_assets.episodes.source.recording import Recording
from sim_assets.episodes.source.validation import check_structure
from sim_assets.errors import IncompleteEpisode, SimAssetsError
from sim_assets.simulation.backends import Backend, Simulators, backend_for
from sim_assets.simulation.channel import Message
from sim_assets.simulation.profiles import Profile, recorded_profile, resolve_profile
from sim_assets.simulation.scenes import Scene, recorded_scene
from sim_assets.simulation.workers import Worker
from sim_assets.textfiles import read_text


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

    def choose_profile(self, named: Path | str | None, cameras: Sequence[str] | None = None) -> Profile:
        """The one that is named, or else the recorded one."""
        chosen = (
            resolve_profile(str(named), self.backend.profile) if named else recorded_profile(self.profile, self.where)
        )
        self.backend.require_able(chosen)
        return chosen.with_cameras(list(cameras or ()))

    def open(
        self, simulators: Simulators, profile: Profile, moved_lights: Sequence[Message] = ()
    ) -> tuple[Worker, Message]:
        """A worker with the scene loaded, and what it says of that."""
        scene, worker = self.scene.located(simulators.asset_dirs(self.backend)), simulators.worker(self.backend)
        return worker, worker.call("open", scene=scene, profile=profile.model_dump(), moved_lights=list(moved_lights))


def one_episode(path: Path | str) -> Location:
    locations = find_episodes(path)
    if locations[0].format != source_reader.FORMAT:
        backend_for(locations[0].format, locations[0].path)
    if len(locations) > 1:
        raise SimAssetsError(f"{path}: holds {len(locations)} episodes. Name one, such as {locations[0].path}.")
    return locations[0]


def states_of(location: Location) -> States:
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
