"""A home with its settings and one look at its sources: all that a stage needs."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, TypeVar

from sim_assets.common.progress import Progress, silent
from sim_assets.episodes.edits import NO_EDIT, Edit
from sim_assets.home.checkpoints import CheckpointScan, scan_checkpoints
from sim_assets.home.edits import load_edits
from sim_assets.home.layout import GOLDENS, Home
from sim_assets.home.partition import Partition
from sim_assets.home.scan import CaptureScan, Scan, scan_captures, scan_sources
from sim_assets.home.settings import Settings, load_settings
from sim_assets.qa.goldens import Goldens
from sim_assets.simulation.simulators import Simulators

Value = TypeVar("Value")


class Context:
    """Each part is read when it is first asked for, and then stays as it was for the run or the tick."""

    def __init__(self, home: Home, progress: Progress = silent) -> None:
        self.home = home
        self.progress = progress
        self.outlook = ""
        """How far a command is with all the partitions of a job. It follows the label of a step's progress."""
        self._results: dict[Callable[[Context], Any], Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process gets the settings as they were read. It would read any other part anew."""
        return Context, (self.home,), {"settings": self.settings}

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.home.settings_path)

    @cached_property
    def edits(self) -> Mapping[str, Edit]:
        return load_edits(self.home)

    def edit_of(self, episode_id: str | None) -> Edit:
        return self.edits.get(episode_id or "", NO_EDIT)

    @cached_property
    def scan(self) -> Scan:
        return scan_sources(self.home, self.settings)

    @cached_property
    def captures(self) -> CaptureScan:
        return scan_captures(self.home, self.settings)

    @cached_property
    def checkpoints(self) -> CheckpointScan:
        return scan_checkpoints(self.home, self.settings)

    @cached_property
    def simulators(self) -> Simulators:
        return Simulators(self.settings.simulators, self.home.root)

    @cached_property
    def goldens(self) -> Goldens:
        return Goldens(self.home.root / GOLDENS, partial(self.home.lock, "goldens"))

    def once(self, function: "Callable[[Context], Value]") -> Value:
        """The result of `function`, for what every partition would otherwise work out again."""
        if function not in self._results:
            self._results[function] = function(self)
        return self._results[function]

    def rerenders(self, partition: Partition) -> bool:
        """Whether its dataset waits for rendered pictures."""
        return any(source.rerender for _, source in self.scan.items.get(partition, ()))
