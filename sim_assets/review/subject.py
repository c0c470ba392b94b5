"""Which episode an address means, and which of its appearances in a dataset."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Row
from sim_assets.review.catalogue import Dataset, Fate, Item, dataset_named, items_of
from sim_assets.review.listing import Listing
from sim_assets.review.pages import missing
from sim_assets.review.playback import Playback, RecordedRows, from_dataset, from_export
from sim_assets.stages import source_episodes
from sim_assets.stages.base.recordings import Recorded


class EpisodeQuery(Listing):
    name: str
    dataset: str | None = None
    version: str | None = None
    variant: int = 0


@dataclass(frozen=True)
class Subject:
    dataset: Dataset
    version: Path | None
    items: list[Item]
    item: Item
    task: Partition | None
    source: Row[Recorded] | None
    """Both are None if only an older version still knows the episode."""

    @cached_property
    def playback(self) -> Playback | None:
        """None if it is in no dataset and has no export."""
        if self.version and self.item.entry:
            return from_dataset(self.dataset.home, self.version, self.item.entry)
        if self.item.export:
            return from_export(self.dataset.home, self.item.export)
        return None

    @property
    def recorded_rows(self) -> RecordedRows | None:
        skip_rows = self.source.details.options.get("skip_rows", 0) if self.source else 0
        return self.playback.recorded_rows(skip_rows) if self.playback else None


def find_subject(home: Home, query: EpisodeQuery) -> Subject:
    """An episode that has gone to the other side of the validation split is followed there."""
    task, source = find_source(home, query.name) or (None, None)
    name = query.dataset or (task and task.family)
    if not name:
        raise missing(f"There is no episode `{query.name}`. It may have been renamed or removed.")
    dataset = dataset_named(home, name)
    version = dataset.version(query.version)
    items = items_of(dataset, version)
    addresses = [f"{task}/{source.key}", source.details.episode_id] if source else [query.name]
    own = next(filter(None, ([item for item in items if item.address == address] for address in addresses)), [])
    if not own and dataset.kind == "validation" and not query.version:
        return _followed(home, query, dataset.partition.family)
    if not own:
        raise missing(f"`{dataset.name}` {version.name if version else ''} has no episode `{query.name}`.")
    item = next((item for item in own if item.variant == query.variant), own[0])
    if item.fate == Fate.HELD_OUT and dataset.versions.validation.current():
        validation = dataset_named(home, dataset.versions.validation.name)
        held_out = items_of(validation, validation.version(None))
        if any(other.address == item.address for other in held_out):
            return _followed(home, query, validation.name)
    return Subject(dataset, version, items, item, task, source)


def _followed(home: Home, query: EpisodeQuery, dataset: str) -> Subject:
    return find_subject(home, query.model_copy(update={"dataset": dataset, "version": None}))


def find_source(home: Home, name_or_id: str) -> tuple[Partition, Row[Recorded]] | None:
    stage = source_episodes.STAGE
    tasks = stage.stored_partitions(home)
    for task in tasks:
        if name_or_id.startswith(f"{task}/"):
            name = name_or_id.removeprefix(f"{task}/")
            manifest = stage.manifest(home, task)
            row = manifest.index.get(name) or next((row for row in manifest.rows if row.name == name), None)
            return (task, row) if row else None
    for task in tasks:
        for row in stage.salvaged(home, task).rows:
            if row.details.episode_id == name_or_id:
                return task, row
    return None
