"""Finding an episode, and the back end that can restore its states."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from sim_assets.common.errors import EpisodeProblem, IncompleteEpisode, NoSimulator, SimAssetsError
from sim_assets.common.names import counted
from sim_assets.episodes import hdf5
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.formats import format_named
from sim_assets.episodes.formats.source.manifest import SNAPSHOTS
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.formats.source.validation import check_structure
from sim_assets.episodes.model import Location
from sim_assets.simulation.backends.base import Backend
from sim_assets.simulation.backends.registry import all_backends, backend_named
from sim_assets.simulation.scenes.base import Scene
from sim_assets.simulation.scenes.mjcf import MjcfScene
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.scenes.traced_stage import with_recorded_joints
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States
from sim_assets.simulation.worker.messages import ASSETS_AS_IN, Snapshot

NEEDS_STAGE = "It needs the stage that it was recorded in. Describe that with `stage` for its source (--stage)."
_DEFAULT_FPS = 30


def one_episode(path: Path | str, number: int | None = None, format: str | None = None) -> Location:
    """Returns the only episode at `path`, or its demo `number`. Refuses if there are several, or no such demo."""
    found = find_episodes(path, format=format)
    chosen = [location for location in found if number is None or (location.group and demo_number(location) == number)]
    if len(chosen) == 1:
        return chosen[0]
    first = found[0]
    in_one_file = first.group is not None and first.path == found[-1].path
    example = f"--episode {demo_number(first)}" if in_one_file else first.path
    lacking = "" if chosen else f" and no `{(first.group or 'demo').partition('_')[0]}_{number}`"
    raise SimAssetsError(f"{path}: holds {counted(len(found), 'episode')}{lacking}. Name one, such as {example}.")


def demo_number(location: Location) -> int:
    """Returns N for `demo_N` or `episode_N`, and 0 for an episode that is no demo of a file."""
    return int(location.group.rpartition("_")[2]) if location.group else 0


def restorer_of(location: Location, simulators: Simulators) -> Backend:
    """Returns the back end that restores the episode's states. Raises `NoSimulator` if none is configured to."""
    simulator = format_named(location.format).restoring_simulator(location)
    if simulator is None:
        raise NoSimulator(f"{location}: holds no states that a back end can restore.")
    return simulators.for_recorder(simulator, location.path)


def states_of(
    location: Location, simulators: Simulators, stage: OwnStage | None = None, renderer: str | None = None
) -> States:
    """The recorder's simulator need not be configured if the back end `renderer` stands in for it."""
    simulator = format_named(location.format).restoring_simulator(location)
    if renderer is None or simulator not in backend_named(renderer).stands_in_for:
        return restorer_of(location, simulators).states_of(location, stage)
    if stage:
        stage = with_recorded_joints(stage, location)
    return next(backend for backend in all_backends() if simulator in backend.recorders).states_of(location, stage)


def hides_markers(location: Location, simulators: Simulators) -> bool:
    """Whether it is a demo whose model shows markers that its renders leave out."""
    try:
        scene = states_of(location, simulators).scene
    except (EpisodeProblem, NoSimulator):
        return False  # its render will say why
    return isinstance(scene, MjcfScene) and bool(scene.hidden_sites)


def source_episode_states(location: Location, backend: Backend, scene_of: Callable[[Recording], Scene]) -> States:
    """Returns a source episode's snapshots. Refuses one that is unfinished or damaged, or has none."""
    recording = Recording(location.path)
    manifest = recording.manifest
    if manifest.status == "partial":
        raise IncompleteEpisode(f"{location.path}: is still being recorded, or was killed. Use a finished episode.")
    check_structure(recording)
    ids = recording.snapshot_ids()
    if not ids:
        raise NoSimulator(f"{location.path}: has no {SNAPSHOTS}, so its states cannot be restored.")

    @lru_cache(maxsize=1)
    def assets_of(observation: int) -> object:
        with hdf5.blaming(location.path / SNAPSHOTS):
            hdf5.require(observation in ids, f"it lacks observation {observation}, whose assets a later one takes")
        return (next(recording.snapshots([observation])).get("state") or {}).get("assets")

    def snapshots(wanted: Sequence[int]) -> Iterator[Snapshot]:
        for record in recording.snapshots(wanted):
            snapshot = record.get("state") or {}
            if ASSETS_AS_IN in snapshot:
                snapshot["assets"] = assets_of(snapshot.pop(ASSETS_AS_IN))
            yield snapshot

    def boundaries(wanted: Sequence[int]) -> Iterator[Snapshot]:
        return ((record.get("checkpoint") or {}).get("scene") or {} for record in recording.boundaries(wanted))

    return States(
        where=str(location.path),
        backend=backend,
        scene=scene_of(recording),
        ids=ids,
        snapshots=snapshots,
        fps=manifest.action_hz or _DEFAULT_FPS,
        episode_id=manifest.episode_id,
        profile=manifest.source_profile,
        runtime=manifest.runtime,
        boundaries=boundaries,
    )
