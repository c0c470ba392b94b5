"""Taking a MuJoCo episode to USD: as a file, or as states that another renderer restores."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.publish import refuse_inside, write_file
from sim_assets.simulation.backends import Backend, Simulators
from sim_assets.simulation.channel import Message
from sim_assets.simulation.profiles import MujocoProfile, Profile
from sim_assets.simulation.recorded import States, in_batches, one_episode, states_of
from sim_assets.simulation.usd.scenes import WrittenStage, require_usd


def _write(
    states: States,
    simulators: Simulators,
    profile: Profile,
    path: Path,
    ids: Sequence[int],
    moved_lights: Sequence[Message] = (),
) -> Message:
    require_usd()
    from sim_assets.simulation.usd.writer import write_stage

    if states.backend.name != "mujoco":
        raise SimAssetsError(f"{states.where}: only the built-in simulator's scenes can be written as USD.")
    plain = MujocoProfile(resolution=profile.resolution, camera_keys=profile.camera_keys, shadow_size=0)
    worker, _ = states.open(simulators, plain, moved_lights)
    geometry = worker.call("geometry", snapshot=next(states.snapshots(ids[:1])))
    frames = (item["transforms"] for item in in_batches(worker, "poses", states.snapshots(ids)))
    return write_stage(path, geometry, frames, states.fps, animated=len(ids) > 1)


def rendered_by(backend: Backend, states: States, simulators: Simulators, profile: Profile) -> States:
    """The same states for `backend`. MuJoCo turns each into transforms as it is asked for."""
    if backend == states.backend:
        return states
    if not backend.opens_usd:
        raise SimAssetsError(
            f"{states.where}: the back end `{backend.name}` cannot restore it. Use `{states.backend.name}`."
        )
    folder = TemporaryDirectory()
    path = Path(folder.name, "scene.usdc")
    scene = WrittenStage(
        _write(states, simulators, profile, path, states.ids[:1]) | {"usd": str(path), "where": states.where}, folder
    )

    def snapshots(ids: Sequence[int]) -> Iterator[Message]:
        return in_batches(simulators.worker(states.backend), "poses", states.snapshots(ids))

    return replace(states, backend=backend, scene=scene, snapshots=snapshots)


def to_usd(
    episode: Path | str,
    output: Path | str,
    *,
    number: int | None = None,
    cameras: Sequence[str] | None = None,
    simulator: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Writes an episode's scene and poses as one USD file. Returns its `path`, `frames` and `cameras`."""
    location, output = one_episode(episode, number), Path(output).resolve()
    refuse_inside(output, location.path)
    if output.suffix not in (".usd", ".usda", ".usdc"):
        raise SimAssetsError(f"{output}: is no name for a stage. End it in .usd, .usda or .usdc.")
    with closing(Simulators.standalone(simulator)) as simulators, TemporaryDirectory() as folder:
        states = states_of(location, simulators)
        written = _write(
            states, simulators, states.choose_profile(None, cameras), Path(folder, output.name), states.ids
        )
        write_file(output, Path(folder, output.name).read_bytes())
    return {"path": str(output), "frames": len(states.ids), "cameras": written["cameras"]}
