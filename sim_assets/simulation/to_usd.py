"""Taking an episode to USD: as a file, or as states that another renderer restores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.publish import refuse_inside, write_file
from sim_assets.episodes.model import Location
from sim_assets.simulation.backends.base import Backend, CanShareGeometry
from sim_assets.simulation.profiles import Profile
from sim_assets.simulation.recorded import states_of
from sim_assets.simulation.scenes.mjcf import MjcfScene
from sim_assets.simulation.scenes.stage import WrittenStage, require_usd
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States
from sim_assets.simulation.worker.description import NO_TEXTURE


class WrittenUsd(TypedDict):
    path: str
    frames: int
    cameras: dict[str, str]
    """The prim of each."""
    not_written: list[str]


class AdoptsThroughUsd(Backend):
    """Takes another back end's episode as a stage whose prims are moved by each snapshot's `transforms`."""

    def adopt(self, states: States, profile: Profile, simulators: Simulators) -> States:
        require_usd()
        from sim_assets.simulation.scenes.usd_writer import has_coordinates, write_stage

        source = _source_of(states)
        geometry = source.geometry(states, profile, simulators)
        geometry["description"]["sky"] = NO_TEXTURE  # so that one dome lights the stage, on any renderer
        poses = partial(source.poses, states, simulators=simulators)
        first = [snapshot["transforms"] for snapshot in poses(states.ids[:1])]
        folder = TemporaryDirectory()
        path = Path(folder.name, "scene.usdc")
        described = write_stage(path, geometry, first, states.fps, animated=False, textures=_textures_of(path))
        described["where"] = states.where
        return replace(
            states, backend=self, scene=WrittenStage(described, folder, has_coordinates(path)), snapshots=poses
        )


def episode_to_usd(
    location: Location, output: Path, cameras: Sequence[str] | None, simulators: Simulators
) -> WrittenUsd:
    """Writes the episode's scene, with a time sample per observation, as the file `output` and a folder of textures."""
    refuse_inside(output, location.path)
    if output.suffix not in (".usd", ".usda", ".usdc"):
        raise SimAssetsError(f"{output}: is no name for a stage. End it in .usd, .usda or .usdc.")
    require_usd()
    from sim_assets.simulation.scenes.usd_writer import write_stage

    states = states_of(location, simulators)
    source = _source_of(states)
    geometry = source.geometry(states, states.choose_profile(None, cameras), simulators)
    restyled = []

    def frames() -> Iterator[np.ndarray]:
        for observation, snapshot in zip(states.ids, source.poses(states, states.ids, simulators), strict=True):
            if snapshot["restyled"]:
                restyled.append(observation)
            yield snapshot["transforms"]

    with TemporaryDirectory() as folder:
        written = Path(folder, output.name)
        described = write_stage(written, geometry, frames(), states.fps, len(states.ids) > 1, _textures_of(output))
        write_file(output, written.read_bytes())
    left_out = geometry["left_out"]
    if restyled:
        left_out.append(f"the shapes, colours, lights or lenses that change at observation {restyled[0]}")
    return WrittenUsd(path=str(output), frames=len(states.ids), cameras=described["cameras"], not_written=left_out)


def _textures_of(stage: Path) -> Path:
    return stage.with_name(f"{stage.stem}_textures")


def _source_of(states: States) -> CanShareGeometry:
    if not isinstance(states.backend, CanShareGeometry) or not isinstance(states.scene, MjcfScene):
        raise SimAssetsError(f"{states.where}: only the built-in simulator's scenes can be written as USD.")
    return states.backend
