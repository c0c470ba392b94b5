"""Finding episodes under a path, in any supported format."""

import os
from collections import deque
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sim_assets.common.errors import IncompleteEpisode, InvalidEpisode, SimAssetsError, SourceUnavailable
from sim_assets.common.names import natural_key, safe_name
from sim_assets.common.stored import MARKER
from sim_assets.common.textfiles import UnreadableText, read_json_object
from sim_assets.episodes import raw
from sim_assets.episodes.demos import flavours
from sim_assets.episodes.model import Location
from sim_assets.episodes.source import reader as source_reader
from sim_assets.episodes.source.manifest import MANIFEST, STARTUP_FAILURE, TRAJECTORY

_HDF5_SUFFIXES = (".hdf5", ".h5")


@dataclass(frozen=True)
class Attempts:
    """Source episodes side by side in one folder. A large collection has far too many to make a `Location` of each."""

    folder: Path
    family: str
    task: str
    names: list[str]


def locations_of(item: Location | Attempts) -> list[Location]:
    if isinstance(item, Location):
        return [item]
    return [Location(source_reader.FORMAT, item.folder / name, item.family, item.task) for name in item.names]


@dataclass
class Found:
    items: list[Location | Attempts] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    """Paths that cannot be looked into just now, with the reason. They may well hold episodes."""
    ignored: dict[Path, str] = field(default_factory=dict)
    """What might be taken for a recording but is none, with the reason."""
    exports: list[Path] = field(default_factory=list)

    @cached_property
    def locations(self) -> list[Location]:
        return [location for item in self.items for location in locations_of(item)]

    def notes(self) -> list[str]:
        return [*self.unreadable.values(), *(f"{path} is ignored: {why}." for path, why in self.ignored.items())]


@dataclass
class _Walk:
    links: deque[Path]
    found: Found = field(default_factory=Found)
    visited: set[str] = field(default_factory=set)

    def is_new(self, path: Path) -> bool:
        known = len(self.visited)
        self.visited.add(os.path.realpath(path))
        return len(self.visited) > known


def search(root: Path, visited: set[str] | None = None) -> Found:
    """Links are followed last, so that an episode which one also leads to keeps its real family and task.

    What an earlier search with the same `visited` found is passed over.
    """
    walk = _Walk(deque([root]), visited=set() if visited is None else visited)
    while walk.links:
        path = walk.links.popleft()
        if not path.is_file():
            _visit_folder(path, walk)
        elif path == root or path.name.lower().endswith(_HDF5_SUFFIXES):
            _visit_file(path, walk)
    return walk.found


def find_episodes(path: Path | str) -> list[Location]:
    """The episodes at or under `path`. A path with none is refused."""
    return require_episodes(Path(path).resolve()).locations


def require_episodes(root: Path) -> Found:
    if not root.exists():
        raise SimAssetsError(f"{root}: no such file or folder. Check the path.")
    found = search(root)
    if not found.locations:
        raise SimAssetsError(
            " ".join(
                [
                    f"{root}: no episodes found.",
                    *found.notes()[:3],
                    f"Name a folder that holds source episodes ({MANIFEST}), demo files (.hdf5) or RAW traj_* folders.",
                ]
            )
        )
    return found


def _visit_folder(folder: Path, walk: _Walk) -> None:
    found = walk.found
    if not walk.is_new(folder):
        return
    try:
        entries = {entry.name: entry for entry in os.scandir(folder) if not entry.name.startswith(".")}
    except OSError as error:
        found.unreadable[folder] = f"{folder}: cannot be read ({error.strerror}). Check that it is mounted."
        return
    if entries.keys() & {MANIFEST, TRAJECTORY, STARTUP_FAILURE}:
        found.items.append(source_location(folder))
    elif entries.keys() >= {"traj.hdf5", "meta.json"} or "sim_assets.json" in entries:
        found.exports.append(folder)
        if "sim_assets.json" not in entries and _is_raw(folder):
            found.items.append(replace(source_location(folder), format=raw.FORMAT))
        else:
            found.ignored[folder] = "it is an export, which `sim-assets to-lerobot` converts"
    elif MARKER not in entries:
        real, attempts = os.path.realpath(folder), None
        for name in sorted(entries, key=natural_key):
            entry = entries[name]
            if entry.is_symlink():
                walk.links.append(folder / name)
            elif entry.is_dir() and os.access(f"{entry.path}/{MANIFEST}", os.F_OK):
                if f"{real}/{name}" not in walk.visited:
                    walk.visited.add(f"{real}/{name}")
                    if attempts is None or found.items[-1] is not attempts:
                        first = source_location(folder / name)
                        found.items.append(attempts := Attempts(folder, first.family, first.task, []))
                    attempts.names.append(name)
            elif entry.is_dir():
                _visit_folder(folder / name, walk)
            elif name.lower().endswith(_HDF5_SUFFIXES):
                _visit_file(folder / name, walk)


def _is_raw(folder: Path) -> bool:
    """One that cannot be told apart counts as RAW, so that it shows in the graph with its fault."""
    try:
        return raw.is_raw(read_json_object(folder / raw.META))
    except (OSError, UnreadableText):
        return True


def source_location(folder: Path) -> Location:
    """`<family>/task_*/<episode>`. In any other layout the parent folder is both family and task."""
    task = folder.parent
    family = task.parent if task.name.startswith("task_") else task
    return Location(source_reader.FORMAT, folder, safe_name(family.name), safe_name(task.name))


def _visit_file(path: Path, walk: _Walk) -> None:
    found = walk.found
    if not walk.is_new(path):
        return
    if path.name in (MANIFEST, TRAJECTORY):
        found.items.append(source_location(path.parent))
        return
    if not path.name.lower().endswith(_HDF5_SUFFIXES):
        found.ignored[path] = "it is not an HDF5 file"
        return
    try:
        found.items += flavours.locate(path)
    except flavours.OtherFormat as other:
        found.ignored[path] = str(other)
    except (SourceUnavailable, IncompleteEpisode) as error:
        found.unreadable[path] = str(error)
    except InvalidEpisode:
        # The whole file becomes one invalid episode, so that it shows in the graph with its reason.
        family = flavours.family_of(path)
        found.items.append(Location(flavours.ISAACLAB, path, family, family))
