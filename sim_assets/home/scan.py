"""One look at the sources and at the watched folders of capture runs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sim_assets.common.names import safe_name, short_hash
from sim_assets.common.paths import real_path
from sim_assets.episodes.discovery import Attempts, locations_of, search
from sim_assets.episodes.model import Location
from sim_assets.episodes.namesakes import with_distinct_families
from sim_assets.home.layout import Home
from sim_assets.home.names import NamesInHome
from sim_assets.home.partition import Partition
from sim_assets.home.settings import Settings, Source
from sim_assets.qa.options import WatchedCaptures

Listed = tuple[Location | Attempts, Source]


@dataclass
class Scan:
    roots: list[Path] = field(default_factory=list)
    items: defaultdict[Partition, list[Listed]] = field(default_factory=lambda: defaultdict(list))
    unavailable: list[Path] = field(default_factory=list)
    """Nothing is known about what lies under these, so nothing under them is withdrawn."""
    damaged: dict[Path, str] = field(default_factory=dict)
    """Files whose episodes cannot be listed, with the reason."""
    absent_sources: set[str] = field(default_factory=set)
    """Those with nothing in reach, as the settings name them. Where their links led is unknown now."""
    notes: list[str] = field(default_factory=list)

    def hides(self, path: Path) -> bool:
        """Whether `path` lies where nothing can be seen just now."""
        return any(path.is_relative_to(folder) for folder in self.unavailable)

    def lists(self, path: Path) -> bool:
        """Whether `path` is an episode's folder, or a sound file of episodes."""
        return str(path) in self._listed and path not in self.damaged

    def namesakes(self, name: str) -> list[Location]:
        """The episodes of that name, in every task."""
        found = []
        for items in self.items.values():
            for item, _ in items:
                if isinstance(item, Attempts) and name in item.names:
                    found += locations_of(replace(item, names=[name]))
                elif isinstance(item, Location) and item.name == name:
                    found.append(item)
        return found

    @cached_property
    def _listed(self) -> set[str]:
        paths: set[str] = set()
        for items in self.items.values():
            for item, _ in items:
                if isinstance(item, Attempts):
                    paths.update(f"{item.folder}/{name}" for name in item.names)
                else:
                    paths.add(str(item.path))
        return paths


def scan_sources(home: Home, settings: Settings) -> Scan:
    """Where sources overlap, an episode belongs to the innermost."""
    roots = [(real_path(home.resolve(source.path)), source) for source in settings.sources]
    roots.sort(key=lambda item: len(item[0].parts), reverse=True)
    scan = Scan([root for root, _ in roots])
    visited: set[str] = set()
    with_episodes: list[Path] = []
    listed: list[Listed] = []
    for root, stated in roots:
        source = _inheriting(stated, [outer for path, outer in roots if root.is_relative_to(path)])
        found = search(root, visited, source.format)
        listed += [(item, source) for item in found.items]
        scan.unavailable += found.unreadable
        scan.damaged |= found.damaged
        scan.notes += found.notes()
        if found.items:
            with_episodes.append(root)
        if not any(inner.is_relative_to(root) for inner in with_episodes):
            scan.absent_sources.add(source.path)
            if not found.unreadable:  # an empty mount point looks just like this
                scan.unavailable.append(root)
                scan.notes.append(f"{root}: holds no episodes. Mount it, or remove it from `sources` to withdraw any.")
    for item, source in _with_families(listed, NamesInHome(home, scan.unavailable)):
        scan.items[Partition(item.family, item.task)].append((item, source))
    return scan


def _with_families(listed: list[Listed], in_use: NamesInHome) -> Iterator[Listed]:
    """Each under its source's family, or else one that no recording of the same name has."""
    unnamed = [item for item, source in listed if isinstance(item, Location) and not source.family]
    named = iter(with_distinct_families(unnamed, in_use))
    for item, source in listed:
        if source.family:
            yield replace(item, family=source.family), source
        elif isinstance(item, Location):
            yield next(named), source
        else:
            yield item, source


def _inheriting(source: Source, around: list[Source]) -> Source:
    """`source` with the keys that it does not state taken from the sources around it, which are innermost first."""
    values: dict[str, object] = {}
    for outer in reversed(around):
        values |= {key: value for key, value in outer if value is not None}
    return source.model_copy(update=values | {"path": source.path})


@dataclass
class CaptureScan:
    runs: dict[Partition, tuple[Path, WatchedCaptures]] = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)
    """The watched folders that are missing or empty. What was made from them stays."""


def scan_captures(home: Home, settings: Settings) -> CaptureScan:
    """Each folder directly inside a watched one is a run."""
    scan = CaptureScan()
    for watched in settings.captures:
        runs = sorted(path for path in home.resolve(watched.path).glob("[!.]*/") if path.is_dir())
        if not runs:
            scan.absent.add(watched.path)
        for run in runs:
            partition = Partition(safe_name(run.name))
            if partition in scan.runs:
                partition = Partition(f"{partition}_{short_hash(watched.path)}")
            scan.runs[partition] = run, watched
    return scan
