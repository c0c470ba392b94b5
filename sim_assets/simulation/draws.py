"""The attempts that a collection asks for, with its files read and its conflicts refused."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest
from sim_assets.common.textfiles import read_json_object, read_text
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.formats import read_episode
from sim_assets.episodes.model import Location, ReadOptions
from sim_assets.simulation.backends import COLLECT, Backend, backend_named
from sim_assets.simulation.options import Collection
from sim_assets.simulation.profiles import Profile, overrides, resolve_profile
from sim_assets.simulation.scenes import Scene, load_scene
from sim_assets.simulation.usd.scenes import OwnStage


@dataclass(frozen=True)
class Draw:
    """One attempt. The same draw always gives the same scene and commands."""

    collection: Collection
    backend: Backend
    profile: Profile
    overrides: dict[str, Any]
    scene: Scene | OwnStage | None
    controller: dict[str, Any] | None
    provenance: dict[str, Any]
    task: int
    index: int
    commands: Location | None = None
    """The episode whose commands are stepped, where the back end has no controller."""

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
            "commands": self.commands and str(self.commands),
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
    backend.require(COLLECT)
    driver = "commands" if backend.opens_usd else "controller"
    if collection.controller if backend.opens_usd else collection.commands:
        raise SimAssetsError(f"The back end `{backend.name}` is driven by --{driver} alone.")
    if bool(collection.scene) != bool(getattr(collection, driver)) or not (collection.scene or backend.families):
        raise SimAssetsError(f"A scene of your own needs what drives it. Give both --scene and --{driver}.")
    if not collection.scene and collection.family not in backend.families:
        raise SimAssetsError(
            f"The back end `{backend.name}` has no family `{collection.family}`. "
            f"Choose among {', '.join(backend.families)}, or give --scene and --controller."
        )
    named = resolve_profile(collection.profile or backend.profile().name, backend.profile, relative_to)
    backend.require_able(named)
    named.require_resolution(collection.resolution)
    profile, provenance = named.with_cameras(collection.cameras), {}
    if collection.provenance:
        path = relative_to / Path(collection.provenance).expanduser()
        if not path.is_file():
            raise SimAssetsError(f"{path}: no such provenance file. Name a file that holds one JSON object.")
        provenance = read_json_object(path)
    load = OwnStage.load if backend.opens_usd else load_scene
    scene = load(relative_to / Path(collection.scene).expanduser()) if collection.scene else None
    streams = find_episodes(relative_to / Path(collection.commands).expanduser()) if collection.commands else []
    controller = resolve_controller(collection.controller, relative_to) if collection.controller else None
    changed = overrides(named.model_dump(), profile)
    for task, index in product(
        range(collection.tasks), range(min(collection.attempts, len(streams) or collection.attempts))
    ):
        yield Draw(
            collection,
            backend,
            profile,
            changed,
            scene,
            controller,
            provenance,
            task,
            index,
            *streams[index : index + 1],
        )


def command_stream(draw: Draw) -> dict[str, Any]:
    assert draw.commands and isinstance(draw.scene, OwnStage)
    draw.scene.require_cameras(draw.profile.camera_keys)
    episode = read_episode(draw.commands, ReadOptions(fps=draw.scene.stage.action_hz, cameras=[]))
    if (episode.state.meaning, episode.action.meaning) != (
        "joint",
        "joint",
    ) or "robot" not in draw.scene.stage.articulations:
        raise SimAssetsError(f"{draw.commands}: --commands needs joint states and targets, and a `robot` in the stage.")
    return {
        "actions": episode.action.values.astype(np.float32),
        "start": episode.state.values[0],
        "action_hz": episode.fps,
        "instruction": episode.instruction,
        "policy": (episode.metadata.get("configuration") or {}).get("policy", "teleop playback"),
        "success": episode.outcome.success,
    }
