"""Finding episodes under a path. This module walks the folders; the formats say which files are theirs."""

import errno
import os
from collections import deque
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sim_assets.common.errors import IncompleteEpisode, InvalidEpisode, SimAssetsError, SourceUnavailable
from sim_assets.common.names import natural_key
from sim_assets.common.paths import link_loop_message, resolve
from sim_assets.common.stored import MARKER
from sim_assets.episodes.formats import all_formats, format_named
from sim_assets.episodes.formats.base import Format, OtherFormat, UnreadFormat
from sim_assets.episodes.model import Location
from sim_assets.episodes.unread import Unread, describe, unread_file, unread_folder


@dataclass(frozen=True)
class Attempts:
    """Episode folders side by side in one folder. A large collection has far too many to make a `Location` of each."""

    folder: Path
    family: str
    task: str
    names: list[str]
    format: str


def locations_of(item: Location | Attempts) -> list[Location]:
    if isinstance(item, Location):
        return [item]
    return [Location(item.format, item.folder / name, item.family, item.task) for name in item.names]


def watched_files(items: Iterable[Location | Attempts]) -> list[str]:
    """The files whose times show that one of `items` has changed, each once. None is opened.

    For the sake of speed it leaves out an attempt's lesser files, and those of a file's later demos.
    """
    paths: dict[str, None] = {}
    for item in items:
        format = format_named(item.format)
        if isinstance(item, Attempts):
            folder = str(item.folder)
            paths |= dict.fromkeys(f"{folder}/{name}/{file}" for name in item.names for file in format.key_files)
        elif str(item.path) not in paths:
            paths |= dict.fromkeys(map(str, [item.path, *format.files(item)]))
    return list(paths)


@dataclass
class Found:
    """What one search came upon."""

    items: list[Location | Attempts] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    """Paths that cannot be looked into just now, with the reason. They may well hold episodes."""
    damaged: dict[Path, str] = field(default_factory=dict)
    """Files that are there, but too damaged to list their episodes, with the reason. Each is also one of `items`."""
    ignored: dict[Path, str] = field(default_factory=dict)
    """What might be taken for a recording but is none, with the reason."""
    unread: dict[Path, Unread] = field(default_factory=dict)
    """Recordings in a format that we know and do not read."""
    exports: list[Path] = field(default_factory=list)
    contradicting: dict[Path, str] = field(default_factory=dict)
    """Files that show another format than the user named, and are read as that, with a sentence which says so."""

    @cached_property
    def locations(self) -> list[Location]:
        return [location for item in self.items for location in locations_of(item)]

    def notes(self) -> list[str]:
        """A sentence for each path that was unreadable, unread, ignored or not of the format named."""
        ignored = [f"{path} is ignored: {why}." for path, why in self.ignored.items()]
        return [*self.unreadable.values(), *describe(self.unread), *ignored, *self.contradicting.values()]


def search(root: Path, visited: set[str] | None = None, format: str | None = None) -> Found:
    """Everything at or under `root`, less what an earlier search with the same `visited` found.

    `format` is that of the files which do not show theirs.
    """
    told = None if format is None else format_named(format)
    return _Walk(set() if visited is None else visited, told).run(root)


def find_episodes(path: Path | str, *, format: str | None = None) -> list[Location]:
    """Finds the episodes at or under a path, in every supported format, without reading them.

    Args:
        path: An episode's folder, a demo file, or a folder with any number of those below it. Links are followed;
            hidden files, exports and homes are passed over.
        format: The format of files that do not show theirs, such as `libero`.

    Returns:
        A location for each episode, for `read_episode`, in natural order (`demo_2` before `demo_12`). A file that is
        too damaged to list its episodes is one location, whose reading raises the reason.

    Raises:
        SimAssetsError: The path does not exist, is an address such as `s3://…`, or holds no episodes; or there is no
            such `format`.
    """
    return require_episodes(resolve(path), format).locations


def require_episodes(root: Path, format: str | None = None) -> Found:
    """Like `search`, but refuses a path that does not exist or holds no episodes."""
    if not resolve(root).exists():
        raise SimAssetsError(f"{root}: no such file or folder. Check the path.")
    found = search(root, format=format)
    if not found.items and found.unread:
        raise SimAssetsError(" ".join([*describe(found.unread), *list(found.unreadable.values())[:3]]))
    if not found.items:
        *kinds, last_kind = dict.fromkeys(known.described_as for known in all_formats().values())
        remedy = f"Name a folder that holds {', '.join(kinds)} or {last_kind}."
        raise SimAssetsError(" ".join([f"{root}: no episodes found.", *found.notes()[:3], remedy]))
    return found


def _is_export(names: Set[str]) -> bool:
    return "sim_assets.json" in names or names >= {"traj.hdf5", "meta.json"}


def _why_unreadable(path: Path, error: OSError) -> str:
    if error.errno == errno.ELOOP:
        return link_loop_message(path)
    return f"{path}: cannot be read ({error.strerror}). Check that it is mounted."


class _Walk:
    """One search. Links are followed last, so that an episode which one leads to keeps its real family and task."""

    def __init__(self, visited: set[str], told: Format | None) -> None:
        self._visited = visited
        self._told = told
        self._found = Found()
        self._links: deque[Path] = deque()
        self._formats = list(all_formats().values())
        self._suffixes = tuple({suffix for format in self._formats for suffix in format.suffixes})
        self._markers = [(format.key_files[0], format) for format in self._formats if format.key_files]

    def run(self, root: Path) -> Found:
        self._root = root
        self._links.append(root)
        while self._links:
            path = self._links.popleft()
            if not os.path.isfile(path):
                self._visit_folder(path, os.path.realpath(path))
            elif path == root or path.name.lower().endswith(self._suffixes) or unread_file(path.name):
                self._visit_file(path, os.path.realpath(path))
        return self._found

    def _is_new(self, real_path: str) -> bool:
        """Whether this is the first visit, which it notes."""
        if real_path in self._visited:
            return False
        self._visited.add(real_path)
        return True

    def _visit_folder(self, folder: Path, real_path: str) -> None:
        if not self._is_new(real_path):
            return
        try:
            entries = {entry.name: entry for entry in os.scandir(folder) if not entry.name.startswith(".")}
        except OSError as error:
            self._found.unreadable[folder] = _why_unreadable(folder, error)
            return
        names = entries.keys()
        for format in self._formats:
            if format.recognises_folder(folder, names):
                self._found.items.append(format.locate_folder(folder))
                if format.is_export:
                    self._found.exports.append(folder)
                return
            if format.recognises_dataset(folder, names):
                self._visit_dataset(format, folder)
                entries = {name: entry for name, entry in entries.items() if name not in format.own_entries}
        if _is_export(names):
            self._found.exports.append(folder)
            self._found.ignored[folder] = "it is an export, which `sim-assets to-lerobot` converts"
        elif kind := unread_folder(folder, names):
            self._found.unread[folder] = kind
        elif MARKER not in names:
            self._visit_entries(folder, real_path.rstrip("/"), entries)

    def _visit_dataset(self, format: Format, folder: Path) -> None:
        if folder != self._root and format.is_built_here(folder):
            self._found.ignored[folder] = "sim-assets built that dataset. To read it as a source, name its own folder"
            return
        try:
            self._offer_file(format, format.locate_in_file, folder)
        except OtherFormat as other:
            self._found.ignored[folder] = str(other)

    def _visit_entries(self, folder: Path, real_folder: str, entries: dict[str, os.DirEntry[str]]) -> None:
        for name in sorted(entries, key=natural_key):
            entry = entries[name]
            real_path = f"{real_folder}/{name}"
            if entry.is_symlink():
                self._links.append(folder / name)
            elif entry.is_dir():
                format = self._format_marked_in(entry.path)
                if format is None:
                    self._visit_folder(folder / name, real_path)
                elif self._is_new(real_path):
                    self._add_attempt(format, folder, name)
            elif name.lower().endswith(self._suffixes) or unread_file(name):
                self._visit_file(folder / name, real_path)

    def _format_marked_in(self, folder: str) -> Format | None:
        for marker, format in self._markers:
            if os.access(f"{folder}/{marker}", os.F_OK):
                return format
        return None

    def _add_attempt(self, format: Format, folder: Path, name: str) -> None:
        items = self._found.items
        last = items[-1] if items else None
        if isinstance(last, Attempts) and last.folder is folder and last.format == format.name:
            last.names.append(name)
        else:
            first = format.locate_folder(folder / name)
            items.append(Attempts(folder, first.family, first.task, [name], format.name))

    def _visit_file(self, path: Path, real_path: str) -> None:
        if not self._is_new(real_path):
            return
        name = path.name
        if kind := unread_file(name):
            self._found.unread[path] = kind
            return
        why_ignored = None
        offers = [(format, format.locate_in_file) for format in self._formats]
        if self._told:
            offers.insert(0, (self._told, self._told.locate_as_told))
        for format, locate in offers:
            if name in format.key_files:
                self._found.items.append(format.locate_folder(path.parent))
                return
            try:
                if name.lower().endswith(format.suffixes) and self._offer_file(format, locate, path):
                    return
            except OtherFormat as other:
                why_ignored = why_ignored or str(other)
        self._found.ignored[path] = why_ignored or "it is not an HDF5 file, nor of another kind that holds episodes"

    def _offer_file(self, format: Format, locate: Callable[[Path], list[Location]], path: Path) -> bool:
        """Notes what `format` makes of the file, and returns whether that settles it."""
        try:
            locations = locate(path)
        except (SourceUnavailable, IncompleteEpisode) as error:
            self._found.unreadable[path] = str(error)
            return True
        except UnreadFormat as other:
            self._found.unread[path] = other.kind
            return True
        except InvalidEpisode as error:
            # The whole file becomes one invalid episode, so that it shows in the graph with its reason.
            self._found.damaged[path] = str(error)
            self._found.items.append(format.locate_damaged(path))
            return True
        if locations and self._told not in (None, format):
            self._found.contradicting[path] = (
                f"{path}: is read as `{format.name}`, which it shows itself to be. --format (`format`) is only for "
                "files that do not show theirs."
            )
        self._found.items += locations
        return bool(locations)
