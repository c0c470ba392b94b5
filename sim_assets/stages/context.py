"""A home with its settings and one look at its sources: all that a stage needs."""

from collections import ChainMap, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sim_assets.common.names import natural_key, safe_name, short_hash
from sim_assets.common.paths import real_path
from sim_assets.common.progress import Progress, silent
from sim_assets.episodes.discovery import Attempts, locations_of, search
from sim_assets.episodes.model import Location
from sim_assets.home.layout import Home
from sim_assets.home.manifest import WHOLE, Partition
from sim_assets.home.settings import Settings, Source, load_settings
from sim_assets.qa.options import WatchedCaptures
from sim_assets.simulation.draws import Draw, draws
from sim_assets.simulation.simulators import Simulators


@dataclass
class Scan:
    items: defaultdict[Partition, list[tuple[Location | Attempts, Source]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    unavailable: list[Path] = field(default_factory=list)
    """Nothing is known about what lies under these, so nothing under them is withdrawn."""
    absent_sources: set[str] = field(default_factory=set)
    """Those with nothing in reach, as the settings name them. Where their links led is unknown now."""
    notes: list[str] = field(default_factory=list)


@dataclass
class CaptureScan:
    runs: dict[Partition, tuple[Path, WatchedCaptures]] = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)
    """The watched folders that are missing or empty. What was made from them stays."""


class Context:
    def __init__(self, home: Home, progress: Progress = silent) -> None:
        self.home, self.progress = home, progress
        self.settings: Settings = load_settings(home.settings_path)
        self.forced: Collection[str] = ()
        """The assets to rebuild although they are current."""
        self.sample: int | None = None
        """How many episodes of a partition that goes for; by default all."""
        self.simulators = Simulators(self.settings.simulators, home.root)

    @cached_property
    def scan(self) -> Scan:
        scan, visited = Scan(), set[str]()
        roots = [(real_path(self.home.resolve(source.path)), source) for source in self.settings.sources]
        # Where sources overlap, an episode belongs to the innermost, which takes what it does not state from outside.
        roots.sort(key=lambda item: -len(item[0].parts))
        holding: list[Path] = []
        for root, own in roots:
            stated = [
                {key: value for key, value in each if value is not None}
                for outer, each in roots
                if root.is_relative_to(outer)
            ]
            source = own.model_copy(update=dict(ChainMap({"path": own.path}, *stated)))
            found = search(root, visited)
            for item in found.items:
                named = replace(item, family=source.family) if source.family else item
                scan.items[Partition(named.family, named.task)].append((named, source))
            scan.unavailable += found.unreadable
            scan.notes += found.notes()
            holding += [root] * bool(found.items)
            if not any(each.is_relative_to(root) for each in holding):
                scan.absent_sources.add(source.path)
                if not found.unreadable:  # an empty mount point looks just like this
                    scan.unavailable.append(root)
                    scan.notes.append(f"{root}: holds no episodes. Mount it, or remove it from `sources`.")
        return scan

    @cached_property
    def captures(self) -> CaptureScan:
        """Each folder directly inside a watched one is a run."""
        scan = CaptureScan()
        for watched in self.settings.captures:
            runs = sorted(path for path in self.home.resolve(watched.path).glob("[!.]*/") if path.is_dir())
            if not runs:
                scan.absent.add(watched.path)
            for run in runs:
                key = Partition(safe_name(run.name))
                scan.runs[Partition(f"{key}_{short_hash(watched.path)}") if key in scan.runs else key] = run, watched
        return scan

    def partitions_of(self, asset: str) -> list[Partition]:
        if asset == "golden_sets":
            return [WHOLE]
        if asset.startswith("capture"):
            found = {*self.captures.runs, *self.home.partitions("captures")}
        else:
            found = {Partition(cell.family) if asset == "lerobot_datasets" else cell for cell in self.partitions()}
        return sorted(found, key=lambda partition: natural_key(str(partition)))

    @cached_property
    def draws(self) -> dict[Partition, dict[str, Draw]]:
        """The attempts that the settings ask for, by name."""
        wanted: defaultdict[Partition, dict[str, Draw]] = defaultdict(dict)
        for collection in self.settings.collect:
            for draw in draws(collection, self.home.root):
                wanted[Partition(collection.family, draw.task_name)][draw.name] = draw
        return dict(wanted)

    def rerenders(self, partition: Partition) -> bool:
        """Whether its dataset waits for rendered pictures."""
        return any(source.rerender for _, source in self.scan.items.get(partition, ()))

    def episodes(self, partition: Partition) -> dict[Location, Source]:
        """Collected episodes are looked for afresh, since an earlier step may just have recorded them."""
        folder = self.home.outputs("collected_episodes", partition)
        collected = dict.fromkeys(search(folder).locations, Source(path=self.home.stored(folder)))
        return collected | {
            location: source for item, source in self.scan.items.get(partition, ()) for location in locations_of(item)
        }

    def partitions(self) -> set[Partition]:
        """The cells of the grid that have episodes, are to get some, or had some."""
        collected = self.home.outputs("collected_episodes").glob("*/task_*/")
        return {
            *self.scan.items,
            *self.draws,
            *(Partition(folder.parent.name, folder.name) for folder in collected),
            *self.home.partitions("source_episodes"),
        }
