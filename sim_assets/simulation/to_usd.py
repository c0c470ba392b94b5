"""Taking an episode to USD: as a file, or as states that another renderer restores."""

from collections.abc import Iterable, Sequence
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
from sim_assets.simulation.scenes.stage import WrittenStage, require_usd
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States
from sim_assets.simulation.worker.messages import StageMessage


class WrittenUsd(TypedDict):
    path: str
    frames: int
    cameras: dict[str, str]
    """The prim of each."""


class AdoptsThroughUsd(Backend):
    """Takes another back end's episode as a stage whose prims are moved by each snapshot's `transforms`."""

    def adopt(self, states: States, profile: Profile, simulators: Simulators) -> States:
        folder = TemporaryDirectory()
        described = _write(states, profile, states.ids[:1], Path(folder.name, "scene.usdc"), simulators)
        poses = partial(_source_of(states).poses, states, simulators=simulators)
        return replace(states, backend=self, scene=WrittenStage(described, folder), snapshots=poses)


def episode_to_usd(
    location: Location, output: Path, cameras: Sequence[str] | None, simulators: Simulators
) -> WrittenUsd:
    """Writes the episode's scene, with a time sample per observation, as the file `output`."""
    refuse_inside(output, location.path)
    if output.suffix not in (".usd", ".usda", ".usdc"):
        raise SimAssetsError(f"{output}: is no name for a stage. End it in .usd, .usda or .usdc.")
    states = states_of(location, simulators)
    with TemporaryDirectory() as folder:
        written = Path(folder, output.name)
        described = _write(states, states.choose_profile(None, cameras), states.ids, written, simulators)
        write_file(output, written.read_bytes())
    return WrittenUsd(path=str(output), frames=len(states.ids), cameras=described["cameras"])


def _source_of(states: States) -> CanShareGeometry:
    if not isinstance(states.backend, CanShareGeometry):
        raise SimAssetsError(f"{states.where}: only the built-in simulator's scenes can be written as USD.")
    return states.backend


def _write(states: States, profile: Profile, ids: Sequence[int], path: Path, simulators: Simulators) -> StageMessage:
    require_usd()
    from sim_assets.simulation.scenes.usd_writer import write_stage

    source = _source_of(states)
    geometry = source.geometry(states, profile, simulators)
    frames: Iterable[np.ndarray] = (snapshot["transforms"] for snapshot in source.poses(states, ids, simulators))
    described = write_stage(path, geometry, frames, states.fps, animated=len(ids) > 1)
    described["where"] = states.where
    return described
