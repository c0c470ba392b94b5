"""An episode's recorded states, as a back end restores them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from sim_assets.simulation.backends.base import Backend
from sim_assets.simulation.profiles import Profile, recorded_profile, resolve_profile
from sim_assets.simulation.scenes.base import Scene, StoredScene
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.worker.messages import Document, LightMove, Opened, Snapshot
from sim_assets.simulation.worker.process import Worker
from sim_assets.simulation.worker.protocol import SceneService

_BATCH = 64


@dataclass(frozen=True)
class States:
    where: str
    backend: Backend
    scene: Scene
    ids: list[int]
    """The observations that can be restored."""
    snapshots: Callable[[Sequence[int]], Iterator[Snapshot]]
    fps: float
    episode_id: str | None = None
    profile: Document | None = None
    runtime: Document | None = None
    """Both as recorded."""
    cameras: Sequence[str] | None = None
    """Those to use unless others are asked for, where the recording has no profile of its own to name them."""
    boundaries: Callable[[Sequence[int]], Iterator[Snapshot]] = lambda ids: iter(())
    """By their ids, the states that a script made in no time."""

    def choose_profile(
        self,
        wanted: Profile | Path | str | None,
        cameras: Sequence[str] | None = None,
        resolution: Sequence[int] | None = None,
        backend: Backend | None = None,
    ) -> Profile:
        """Returns the `wanted` profile, or else the recorded one; for another `backend`, that one's own.

        One that names no cameras takes the recorded ones, if the scene lacks the standard five.
        Refuses a profile that is not the back end's kind, and a resolution that conflicts with a `wanted` one.
        """
        backend = backend or self.backend
        if isinstance(wanted, Profile):
            chosen = wanted
        elif wanted:
            chosen = resolve_profile(str(wanted), backend.profile)
        elif backend is self.backend:
            chosen = recorded_profile(self.profile, backend.profile, self.where)
        else:
            chosen = backend.profile_for(self)
        backend.require_profile(chosen)
        if resolution and wanted:
            chosen.require_resolution(list(resolution))
        return chosen.with_resolution(resolution).with_cameras(cameras or self.cameras or self._own_cameras(chosen))

    def _own_cameras(self, profile: Profile) -> list[str]:
        if not isinstance(self.scene, StoredScene) or not (in_scene := self.scene.cameras_instead(profile.camera_keys)):
            return []
        recorded = (self.profile or {}).get("camera_keys", [])
        return recorded if recorded and set(recorded) <= set(in_scene) else in_scene

    def for_backend(self, backend: Backend, profile: Profile, simulators: Simulators) -> "States":
        """Returns the same states as `backend` restores them. Refuses if it cannot."""
        if backend is self.backend:
            return self
        return backend.adopt(self, profile, simulators)

    def open(
        self, simulators: Simulators, profile: Profile, moved_lights: Sequence[LightMove] = ()
    ) -> tuple[Worker, Opened]:
        """Returns a worker with the scene loaded, and what it says of that."""
        self.scene.require_cameras(profile.camera_keys)
        scene = self.scene.located([Path(folder) for folder in self.backend.asset_dirs(simulators)])
        worker = simulators.worker(self.backend)
        return worker, worker.call(SceneService.open, scene, profile.model_dump(), list(moved_lights))

    def batches(self, ids: Sequence[int]) -> Iterator[list[Snapshot]]:
        """Yields those snapshots a few at a time, so that memory stays flat."""
        snapshots = self.snapshots(ids)
        while batch := list(islice(snapshots, _BATCH)):
            yield batch


def evenly_spaced(ids: Sequence[int], count: int) -> list[int]:
    """Returns at most `count` of `ids`, from the first to the last."""
    positions = np.linspace(0, len(ids) - 1, min(count, len(ids))).round().astype(int)
    return [ids[position] for position in np.unique(positions)]
