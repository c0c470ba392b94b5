"""Replaying one episode, with whichever back end can."""

from pathlib import Path

from sim_assets.common.errors import NoSimulator, SimAssetsError
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import refuse_inside, require_replaceable, staged_directory
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.formats import format_named
from sim_assets.episodes.formats.source.manifest import MANIFEST
from sim_assets.episodes.model import Location
from sim_assets.simulation.backends.base import Backend, CanReplay
from sim_assets.simulation.backends.registry import able_to
from sim_assets.simulation.motion import demo_file
from sim_assets.simulation.recorded import demo_number, one_episode, restorer_of
from sim_assets.simulation.replay import robolab_output
from sim_assets.simulation.replay.options import ReplayOptions
from sim_assets.simulation.replay.playable import read_replay_record
from sim_assets.simulation.replay.report import PLOT, REPORT, ReplayReport, store_report
from sim_assets.simulation.simulators import Simulators

# Raise when the same episode gives another replay or report, so that old ones are redone.
VERSION = 1


def replay_episode(
    location: Location, output: Path, options: ReplayOptions, simulators: Simulators, progress: Progress = silent
) -> ReplayReport:
    """Replaces the folder `output` by the new recording, its video and the report that it returns.

    Raises `NoSimulator` if nothing that is configured can apply the episode's actions.
    """
    backend = able_to(CanReplay, _backend_for(location, options, simulators))  # type: ignore[type-abstract]
    with staged_directory(output) as staging:
        played = backend.replay(location, staging, options, simulators, progress)
        return store_report(staging, output, played, options)


def locate_playable(path: Path, number: int | None, format: str | None = None) -> Location:
    """As `one_episode`, but `path` may also be the folder of a replay, and the demo is 0 by default."""
    is_replay = path.is_dir() and not (path / MANIFEST).exists() and any(path.glob("*/run_*.hdf5"))
    if is_replay or not path.exists():
        path = demo_file(path)
    if number is None and any(location.group == "demo_0" for location in find_episodes(path, format=format)):
        number = 0
    return one_episode(path, number, format)


def default_replay_folder(location: Location) -> Path:
    """Returns `output/playback_*`, named as RoboLab names it."""
    folder = location.path.parent if location.group else location.path
    name = f"playback_{folder.parent.name}_{folder.name}"
    if number := demo_number(location):
        name += f"_{number}"
    return Path("output", name)


def require_replay_folder(output: Path, location: Location) -> None:
    """Refuses a folder that overlaps the recording, or holds anything but an earlier replay."""
    refuse_inside(output, location.path)
    if location.path.is_relative_to(output):
        raise SimAssetsError(f"{output}: holds the recording, which is only ever read. Choose another --output.")
    require_replaceable(output, REPORT, (PLOT, *robolab_output.PATTERNS))


def _backend_for(location: Location, options: ReplayOptions, simulators: Simulators) -> Backend:
    format = format_named(location.format)
    if format.why_not_replayable:
        raise NoSimulator(f"{location}: {format.why_not_replayable}")
    if record := read_replay_record(location):
        return simulators.for_recorder(record.simulator, location.path)
    if format.native_replayer and options.stage is None:
        return simulators.for_recorder(format.native_replayer, location.path)
    return restorer_of(location, simulators)
