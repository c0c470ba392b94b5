"""Where `export` puts a collection's episodes, and whose export a folder is."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterator, Set
from functools import cached_property
from pathlib import Path

from sim_assets.common.names import short_hash
from sim_assets.common.textfiles import UnreadableText, read_json_object
from sim_assets.episodes.model import Episode, Location
from sim_assets.episodes.namesakes import name_episodes, with_distinct_families
from sim_assets.exports import layout
from sim_assets.exports.layout import Origin
from sim_assets.exports.reader import read_record


def destinations(locations: list[Location], output: Path) -> dict[Location, Path]:
    """Each episode, under the family that it gets, with its folder. One that was exported keeps the folder it has."""
    named = with_distinct_families(locations, _Exported(output))
    tasks: defaultdict[Path, list[Location]] = defaultdict(list)
    for location in named:
        tasks[output / location.family / location.task].append(location)
    folders: dict[Location, Path] = {}
    for task, members in tasks.items():
        folders |= {location: task / name for location, name in _folder_names(task, members).items()}
    return {location: folders[location] for location in named}


def _folder_names(task: Path, locations: list[Location]) -> dict[Location, str]:
    by_origin = {(str(location.path), location.name): location for location in locations}
    file_names = {location.path.name for location in locations}
    staying: dict[Location, str] = {}
    departed = {}
    for folder, origin in origins_in(task):
        path = Path(origin.path)
        group = None if origin.name == path.name else origin.name
        if location := by_origin.get((origin.path, origin.name)):
            staying.setdefault(location, folder.name)
        elif group and path.name not in file_names and os.path.exists(path):  # another file, exported by itself
            staying[Location(origin.format, path, origin.family, origin.task, group)] = folder.name
        else:
            departed[Location(origin.format, path, origin.family, origin.task, group)] = folder.name
    for location in locations:
        hashed = f"{layout.folder_name(location.name)}_{short_hash(str(location))}"
        if location not in staying and (task / hashed).exists():  # whose record is damaged
            staying[location] = hashed
    arrivals = [location for location in locations if location not in staying]
    names = staying | name_episodes(arrivals, staying, departed, layout.folder_name)
    return {location: names[location] for location in locations}


def origins_in(task: Path) -> Iterator[tuple[Path, Origin]]:
    """The exports in a task's folder that say where they are from."""
    for folder in sorted(task.glob("traj_*/")):
        if origin := _origin_of(folder):
            yield folder, origin


class _Exported:
    """The `NamesInUse` of a folder of exports."""

    def __init__(self, output: Path) -> None:
        self._output = output

    @cached_property
    def _families(self) -> set[str]:
        return {folder.name for folder in self._output.glob("*/")}

    def families(self) -> Set[str]:
        return self._families

    def recordings(self, family: str) -> list[Path]:
        tasks = (self._output / family).glob("*/")
        return sorted({Path(origin.path) for task in tasks for _, origin in origins_in(task)})

    def may_lie_elsewhere(self) -> bool:
        return True

    def may_be_moved(self, recording: Path, arrival: Location) -> bool:
        if not os.path.exists(recording):
            return True
        try:
            return filecmp.cmp(recording, arrival.path.with_name(recording.name), shallow=False)
        except OSError:
            return False


def is_export_of(folder: Path, episode: Episode) -> bool:
    """By the id in `meta.json`. Where that is unreadable, or a demo's id follows its content, by the origin."""
    try:
        episode_id = read_json_object(folder / layout.META).get("source_episode_id")
    except (OSError, UnreadableText):
        return has_origin(folder, episode.location)
    if episode_id == episode.episode_id:
        return True
    return bool(episode.location.group) and has_origin(folder, episode.location)


def has_origin(folder: Path, location: Location) -> bool:
    """Whether the folder's record says that it was exported from `location`."""
    origin = _origin_of(folder)
    return origin is not None and (origin.path, origin.name) == (str(location.path), location.name)


def _origin_of(folder: Path) -> Origin | None:
    try:
        record = read_record(folder)
    except (OSError, UnreadableText):
        return None
    return None if record is None else record.origin
