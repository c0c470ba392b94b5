"""The attempts that a collection asks for, with its files read and its conflicts refused."""

import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest
from sim_assets.common.paths import local_path, resolve
from sim_assets.common.textfiles import read_json_object
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.model import Location
from sim_assets.simulation.backends.base import CanCollect
from sim_assets.simulation.backends.registry import able_to, backend_named
from sim_assets.simulation.controller_code import OWN_FILE, changed_module, code_digests
from sim_assets.simulation.options import Collection
from sim_assets.simulation.profiles import Override, Profile, overrides, resolve_profile
from sim_assets.simulation.scenes.base import StoredScene
from sim_assets.simulation.worker.messages import ControllerFile, Script


@dataclass(frozen=True)
class Draw:
    """The options of one attempt. The same draw always gives the same scene and commands."""

    collection: Collection
    backend: CanCollect
    profile: Profile
    overrides: dict[str, Override]
    scene: StoredScene | None
    controller: ControllerFile | None
    """Both None for a family of the back end's own."""
    provenance: dict[str, Any]
    task: int
    index: int
    commands: Location | None
    """The episode whose commands are stepped, for a back end that is driven by those."""

    @property
    def task_name(self) -> str:
        return f"task_{self.task:04d}"

    @property
    def name(self) -> str:
        return f"attempt_{self.index:06d}_g0"

    @property
    def script(self) -> Script:
        return Script(
            family=self.collection.family,
            task=self.task,
            draw=self.index,
            seed=self.collection.seed,
            controller=self.controller,
        )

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
        """What it adds to `configuration` in the manifest."""
        return {
            "seed": self.collection.seed,
            "script": self.script,
            "scene_digest": self.scene.digest if self.scene else None,
            "controller_digest": self.controller["digest"] if self.controller else None,
            "commands": str(self.commands) if self.commands else None,
            "recording_max_bytes": self.collection.max_bytes,
            "recording_provenance": self.collection.provenance,
        }

    @property
    def fingerprint(self) -> str:
        """Covers what decides the recording. Stored homes hold it, so it must not change."""
        collection = self.collection
        configuration = self.configuration
        files = [configuration["scene_digest"], configuration["controller_digest"]]
        task = [collection.family, self.task_name]
        return digest(task, self.name, collection.seed, collection.backend, self.profile, files)


def resolve_controller(named: str, relative_to: Path = Path()) -> ControllerFile:
    """Finds `FILE.py` or `FILE.py:CLASS`, which only a flag or the settings ever name, without importing it."""
    file = named
    class_name = None
    if ":" in named and not named.endswith(".py"):
        file, class_name = named.rsplit(":", 1)
    path = resolve(relative_to / local_path(file).expanduser())
    if not path.is_file():
        raise SimAssetsError(f"{path}: no such controller. Name it as FILE.py or FILE.py:CLASS.")
    try:
        source = importlib.util.decode_source(path.read_bytes())
    except (SyntaxError, UnicodeDecodeError) as error:
        raise SimAssetsError(f"{path}: is not Python source text ({error}). Save it as UTF-8.") from None
    return ControllerFile(file=str(path), name=class_name, digest=digest(source, class_name), code=code_digests(path))


def controller_change(recorded: ControllerFile | None, present: ControllerFile | None) -> str | None:
    """Returns None if the two do the same, and otherwise the file in which they differ."""
    if not recorded or not present:
        return None if recorded == present else "the controller"
    file = Path(str(present["file"]))
    if "code" not in recorded:
        return None if recorded.get("digest") == present["digest"] else str(file)
    if recorded.get("name") != present["name"]:
        return str(file)
    module = changed_module(recorded["code"], present["code"])
    if module is None:
        return None
    return str(file if module == OWN_FILE else file.parent / module)


def helpers_of(controller: ControllerFile | None) -> dict[str, str]:
    """Returns the digests of the modules that it imports from its folder, which no fingerprint covers."""
    return {name: code for name, code in controller["code"].items() if name != OWN_FILE} if controller else {}


def draws(collection: Collection, relative_to: Path = Path()) -> Iterator[Draw]:
    """Yields each task's attempts. Refuses options that conflict, and files that cannot be read."""

    def path_of(named: str) -> Path:
        return relative_to / Path(named).expanduser()

    backend = able_to(CanCollect, backend_named(collection.backend))  # type: ignore[type-abstract]
    _require_driver(collection, backend)
    named = resolve_profile(collection.profile or backend.profile().name, backend.profile, relative_to)
    backend.require_profile(named)
    scene = backend.load_scene(path_of(collection.scene)) if collection.scene else None
    if collection.profile:
        named.require_resolution(collection.resolution)
    cameras = collection.cameras or (scene.cameras_instead(named.camera_keys) if scene else [])
    profile = named.with_resolution(collection.resolution).with_cameras(cameras)
    changed = overrides(named.model_dump(), profile)
    provenance = _read_provenance(path_of(collection.provenance)) if collection.provenance else {}
    controller = resolve_controller(collection.controller, relative_to) if collection.controller else None
    streams = find_episodes(path_of(collection.commands)) if collection.commands else []
    attempts = min(collection.attempts, len(streams)) if streams else collection.attempts
    for task in range(collection.tasks):
        for index in range(attempts):
            commands = streams[index] if streams else None
            yield Draw(collection, backend, profile, changed, scene, controller, provenance, task, index, commands)


def _require_driver(collection: Collection, backend: CanCollect) -> None:
    """Refuses all but a family of the back end's own, or a scene together with what drives it."""
    drivers = {name for name in ("controller", "commands") if getattr(collection, name)}
    if drivers - {backend.driven_by}:
        raise SimAssetsError(f"The back end `{backend.name}` is driven by --{backend.driven_by} alone.")
    if collection.scene and drivers:
        return
    if collection.scene or drivers or not backend.families:
        raise SimAssetsError(f"A scene of your own needs what drives it. Give both --scene and --{backend.driven_by}.")
    if collection.family not in backend.families:
        raise SimAssetsError(
            f"The back end `{backend.name}` has no family `{collection.family}`. "
            f"Choose among {', '.join(backend.families)}, or give --scene and --{backend.driven_by}."
        )


def _read_provenance(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise SimAssetsError(f"{path}: no such provenance file. Name a file that holds one JSON object.")
    return read_json_object(path)
