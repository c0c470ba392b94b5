"""The attempts that a collection asks for, with its files read and its conflicts refused."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from sim_assets.errors import SimAssetsError
from sim_assets.simulation.backends import Backend, backend_named
from sim_assets.simulation.options import Collection
from sim_assets.simulation.profiles import Profile, overrides, resolve_profile
from sim_assets.simulation.scenes import Scene, load_scene
from sim_assets.store.fingerprint import digest
from sim_assets.textfiles import read_json_object, read_text


@dataclass(frozen=True)
class Draw:
    """One attempt. The same draw always gives the same scene and commands."""

    collection: Collection
    backend: Backend
    profile: Profile
    overrides: dict[str, Any]
    scene: Scene | None
    controller: dict[str, Any] | None
    provenance: dict[str, Any]
    task: int
    index: int

    @property
    def task_name(self) -> str:
        return f"task_{self.task:04d}"

    @property
    def name(self) -> str:
        return f"attempt_{self.index:06d}_g0"

    @property
    def script(self) -> dict[str, Any]:
        family, seed = self.collection.family, self.collection.seed
        return {"family": family, "task": self.task, "draw": self.index, "seed": seed, "controller": self.controller}

    @property
    def attempt(self) -> dict[str, Any]:
        """`scene.attempt` of the manifest."""
        return {
            "family": self.collection.family,
            "source_task": f"{self.collection.family}/{self.task_name}",
            "task": self.task_name,
            "traj": self.name,
            "grasp_id": 0,
            "seed": self.collection.seed,
            "draw_index": self.index,
        }

    @property
    def configuration(self) -> dict[str, Any]:
        return {
            "seed": self.collection.seed,
            "script": self.script,
            "scene_digest": self.scene and self.scene.digest,
            "controller_digest": self.controller and self.controller["digest"],
            "recording_max_bytes": self.collection.max_bytes,
            "recording_provenance": self.collection.provenance,
        }


def resolve_controller(named: str, relative_to: Path = Path()) -> dict[str, Any]:
    """`FILE.py` or `FILE.py:CLASS`, which only a flag or the settings ever name."""
    file, name = (named, None) if named.endswith(".py") or ":" not in named else named.rsplit(":", 1)
    path = (relative_to / Path(file).expanduser()).resolve()
    if not path.is_file():
        raise SimAssetsError(f"{path}: no such controller. Name it as FILE.py or FILE.py:CLASS.")
    return {"file": str(path), "name": name, "digest": digest(read_text(path), name)}


def draws(collection: Collection, relative_to: Path = Path()) -> Iterator[Draw]:
    backend = backend_named(collection.backend)
    if bool(collection.scene) != bool(collection.controller):
        raise SimAssetsError("A scene of your own and its controller go together. Give both --scene and --controller.")
    if not collection.scene and collection.family not in backend.families:
        raise SimAssetsError(
            f"The back end `{backend.name}` has no family `{collection.family}`. "
            f"Choose among {', '.join(backend.families)}, or give --scene and --controller."
        )
    named = resolve_profile(collection.profile, backend.profile, relative_to)
    backend.require_able(named)
    named.require_resolution(collection.resolution)
    profile, provenance = named.with_cameras(collection.cameras), {}
    if collection.provenance:
        path = relative_to / Path(collection.provenance).expanduser()
        if not path.is_file():
            raise SimAssetsError(f"{path}: no such provenance file. Name a file that holds one JSON object.")
        provenance = read_json_object(path)
    scene = load_scene(relative_to / Path(collection.scene).expanduser()) if collection.scene else None
    controller = resolve_controller(collection.controller, relative_to) if collection.controller else None
    changed = overrides(named.model_dump(), profile)
    for task, index in product(range(collection.tasks), range(collection.attempts)):
        yield Draw(collection, backend, profile, changed, scene, controller, provenance, task, index)
