"""The declaration of an asset. Its dependencies, jobs, checks and place in the order all come from this."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from sim_assets.home.layout import Home
from sim_assets.home.manifest import DamagedManifest, read_manifest, write_manifest
from sim_assets.home.partition import WHOLE, Partition, Partitioning
from sim_assets.home.rows import Details, Manifest, Row
from sim_assets.stages.base.checks import Check
from sim_assets.stages.base.jobs import Job
from sim_assets.stages.base.rendered import Rendered
from sim_assets.stages.base.step import Damage, Foreseen, Step, Update

if TYPE_CHECKING:
    from sim_assets.home.context import Context


@dataclass(frozen=True)
class Preview:
    """One small picture of a partition. It is stored in Dagster's event log, so it stays near 200 kB."""

    caption: str
    media_type: str
    data: bytes
    original: str | None = None
    """The file that it is a small copy of, from the home."""


@dataclass(frozen=True)
class Link:
    """A file to open in the browser."""

    path: Path


class Absence(NamedTuple):
    """An episode that did not get into a partition's output."""

    key: str
    """`family/task/key`."""
    asset: str
    """The one that left it out."""
    outcome: str
    reason: str | None


Fact = str | int | float | list[str] | Path | Link


class Stage(ABC, Generic[Details]):
    """An asset. Most derive from `EpisodeStage`, which works a row at a time.

    Every process that loads the graph imports these modules, so they import codecs and simulators where they use them.
    """

    name: str
    description: str
    kinds: tuple[str, ...]
    """The icons that the UI shows."""
    partitioning: Partitioning = Partitioning.TASK
    reads: tuple[Stage[Any], ...] = ()
    """The assets whose manifests or outputs it uses. It has the partitions of the first, unless it says otherwise."""
    jobs: tuple[Job, ...]
    gpu: bool = False
    """Whether it needs a slot of the `gpu` pool."""
    audited: bool = True
    """Whether an idle sensor asks `is_current` now and then. Not where that takes long."""
    folder: str | None = None
    """The folder of the home that holds its outputs."""
    details: type[Details]
    checks: tuple[Check, ...]
    columns: Mapping[str, Callable[[Details], object]] = {}
    """What the UI's table shows of a row that has details, by heading."""

    @abstractmethod
    def is_current(self, step: Step) -> bool:
        """Whether `update` would change nothing. It is cheap, and opens no recording."""

    @abstractmethod
    def update(self, step: Step) -> Update:
        """Brings the partition up to date. Raises `SimAssetsError` to refuse, and `OwnError` for our own bugs."""

    def rehearse(self, step: Step) -> Foreseen:
        """Like `update` for a home from `rehearsing`: it saves the manifest that it expects, and makes no output."""
        return Foreseen(unknown=[f"`{self.name}` would run for {step.partition}, and cannot tell what it would do."])

    def verify(self, step: Step) -> list[Damage]:
        """Reads the outputs back against their hashes, and marks what the next update has to make again."""
        return []

    def verified_partitions(self, home: Home) -> list[Partition]:
        """Those that `verify` is asked about."""
        return self.stored_partitions(home) if self.folder else []

    def reassess(self, home: Home, found: list[Damage]) -> list[Damage]:
        """What `verify` found in the whole home, corrected where this asset's next update did not mend it."""
        return found

    def partitions(self, context: Context) -> list[Partition]:
        """The partitions that hold something, are to get something, or had something."""
        return self.reads[0].partitions(context)

    def inputs(self, step: Step) -> list[tuple[Stage[Any], Partition]]:
        """The partitions of `reads` that this one really uses."""
        return [(stage, WHOLE if stage.partitioning == Partitioning.NONE else step.partition) for stage in self.reads]

    def outside_mark(self, step: Step) -> str:
        """Changes when files that others write do. The sensor asks on every tick, and waits for it to go quiet."""
        return ""

    def watched_mark(self, step: Step) -> str:
        """Like `outside_mark`, for files that are published whole and so need no wait."""
        return ""

    def named_files(self, context: Context) -> object:
        """A JSON value that changes with the files that the settings name for this asset, such as a profile."""
        return None

    def nightly_rows(self, manifest: Manifest[Details]) -> list[Row[Details]]:
        """The rows that are worth making again to find a regression."""
        return []

    def preview(self, home: Home, manifest: Manifest[Details]) -> Preview | None:
        return None

    def facts(self, step: Step, manifest: Manifest[Details]) -> dict[str, Fact]:
        """What the UI shows of a partition besides its counts, table and preview."""
        return {}

    def viewable(self, row: Row[Details]) -> list[str]:
        """The pictures and videos in a row's folder that the UI links to."""
        return []

    def left_out(self, step: Step) -> list[Absence]:
        """It may change while the manifest does not, and Dagster is then told of the partition again."""
        return []

    def warnings(self, manifest: Manifest[Details]) -> list[str]:
        return sorted({warning for row in manifest.rows for warning in row.warnings})

    def renderer(self, row: Row[Details]) -> str | None:
        """The device that drew the row's pictures."""
        return row.details.device() if isinstance(row.details, Rendered) else None

    def outputs(self, home: Home, partition: Partition | None = None) -> Path:
        assert self.folder is not None, f"{self.name} declares no folder"
        return home.root.joinpath(self.folder, *(partition or ()))

    def manifest_path(self, home: Home, partition: Partition) -> Path:
        return home.manifest_path(self.name, partition)

    def stored_partitions(self, home: Home) -> list[Partition]:
        """Those that have a manifest."""
        return home.stored_partitions(self.name, self.partitioning)

    def manifest(self, home: Home, partition: Partition) -> Manifest[Details]:
        """Empty if there is none yet. Raises `DamagedManifest`, so that damage is never taken for emptiness."""
        return read_manifest(self.manifest_path(home, partition), self.details) or Manifest()

    def manifest_if_sound(self, home: Home, partition: Partition) -> Manifest[Details] | None:
        """None if the manifest is missing or damaged."""
        try:
            return read_manifest(self.manifest_path(home, partition), self.details)
        except DamagedManifest:
            return None

    def salvaged(self, home: Home, partition: Partition) -> Manifest[Details]:
        """Empty if the manifest is missing or damaged. It is for its owner, and for readers that change nothing."""
        return self.manifest_if_sound(home, partition) or Manifest()

    def reported(self, step: Step) -> Manifest[Details]:
        """What Dagster is told of the partition."""
        return self.salvaged(step.home, step.partition)

    def save(self, home: Home, partition: Partition, manifest: Manifest[Details]) -> None:
        write_manifest(self.manifest_path(home, partition), manifest)
