"""A home's datasets, and for each the episodes that are in it or were left out of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from sim_assets.common.fingerprint import stamp
from sim_assets.common.names import natural_key
from sim_assets.datasets import lineage
from sim_assets.datasets.split import SUFFIX
from sim_assets.datasets.versions import Versions
from sim_assets.home.layout import DATASETS, Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Cause, Outcome, Row
from sim_assets.home.settings import load_settings
from sim_assets.review.files import output_path
from sim_assets.review.pages import missing
from sim_assets.stages import accepted_exports, action_replays, lerobot_datasets, source_episodes
from sim_assets.stages.graph.status import standing_of
from sim_assets.stages.lerobot_datasets.records import Member
from sim_assets.stages.lerobot_datasets.scoring import NearestDuplicate, Scores, scores_of

_LISTED_FROM = (source_episodes.STAGE, accepted_exports.STAGE, action_replays.STAGE)


class Fate(StrEnum):
    """What became of an episode, as far as one dataset goes."""

    INCLUDED = "included"
    HELD_OUT = "held_out"
    """It is in the validation dataset."""
    WAITING = "waiting"
    """It is accepted, and the dataset has yet to be built with it."""
    EXCLUDED = "excluded"
    REJECTED = "rejected"
    INCOMPLETE = "incomplete"
    INVALID = "invalid"
    FAILED = "failed"


_FATES = {
    Outcome.ACCEPTED: Fate.WAITING,
    Outcome.REJECTED: Fate.REJECTED,
    Outcome.INCOMPLETE: Fate.INCOMPLETE,
    Outcome.INVALID: Fate.INVALID,
    Outcome.FAILED: Fate.FAILED,
}


@dataclass(frozen=True)
class Dataset:
    """It need not have a version yet."""

    home: Home
    name: str
    kind: str
    tasks: tuple[Partition, ...]
    """Those that it chooses from."""

    @property
    def versions(self) -> Versions:
        return Versions(self.home.root / DATASETS / self.name)

    @property
    def partition(self) -> Partition:
        return Partition(self.name.removesuffix(SUFFIX))

    def version(self, name: str | None) -> Path | None:
        """By default the current one, if there is one."""
        found = self.versions.find(name) if name else self.versions.current()
        if name and not found:
            raise missing(f"`{self.name}` has no version {name}. It may have been pruned.")
        if found:
            output_path(self.home, found)
        return found


class Item(NamedTuple):
    """An episode, or one variant of it."""

    address: str
    """For `links.episode`: `family/task/key`, or the id if the recording is gone."""
    task: str
    name: str
    episode_id: str | None
    success: bool | None
    scores: Scores | None
    export: str | None
    """Its folder. This and the two above are today's, whatever the version."""
    fate: Fate
    reason: str | None
    prompt: str | None
    length: int | None
    entry: lineage.Entry | None = None
    variant: int = 0


def datasets_of(home: Home) -> dict[str, Dataset]:
    """By name. A family counts although none of its episodes got as far as a dataset."""
    settings = load_settings(home.settings_path)
    tasks = source_episodes.STAGE.stored_partitions(home)
    built = {versions.name for versions in Versions.all_in(home.root / DATASETS) if versions.all()}
    names = built | {task.family for task in tasks} | set(settings.recipes) | set(settings.datasets.combined)
    found = {}
    for name in sorted(names, key=natural_key):
        owner = name.removesuffix(SUFFIX)
        families = settings.recipes.get(owner) or settings.datasets.combined.get(owner) or [owner]
        if name != owner:
            kind = "validation"
        elif name in settings.recipes:
            kind = "recipe"
        elif name in settings.datasets.combined:
            kind = "combined"
        else:
            kind = "family"
        found[name] = Dataset(home, name, kind, tuple(task for task in tasks if task.family in families))
    return found


def dataset_named(home: Home, name: str) -> Dataset:
    datasets = datasets_of(home)
    if name not in datasets:
        raise missing(f"There is no dataset `{name}`. The overview lists those of this home.")
    return datasets[name]


def items_of(dataset: Dataset, version: Path | None) -> list[Item]:
    """In the order of their names. What was left out is known only of the current version. Do not change the list."""
    is_current = version == dataset.versions.current()
    files = [lerobot_datasets.STAGE.manifest_path(dataset.home, dataset.partition)]
    if version:
        files.append(version / lineage.LINEAGE)
    return _items(dataset, version, is_current, _tasks_stamp(dataset.home, dataset.tasks) + stamp(files))


def nearest_duplicates(dataset: Dataset) -> dict[str, NearestDuplicate | None]:
    """By address. Its cost grows with the square of a family's size, so it is no part of `items_of`."""
    return _nearest_duplicates(dataset, _tasks_stamp(dataset.home, dataset.tasks))


def count_fates(items: list[Item]) -> dict[Fate, int]:
    """Of the recorded episodes, without variants."""
    counts = Counter(item.fate for item in items if not item.variant)
    return {fate: counts[fate] for fate in Fate if counts[fate]}


def _tasks_stamp(home: Home, tasks: Iterable[Partition]) -> str:
    """For the argument `state` below, by which a cache notices a change."""
    return stamp(stage.manifest_path(home, task) for stage in _LISTED_FROM for task in tasks)


@lru_cache(maxsize=2)
def _nearest_duplicates(dataset: Dataset, state: str) -> dict[str, NearestDuplicate | None]:
    scores = scores_of(dataset.home, dataset.tasks, drift=False)
    return {address: own["nearest_duplicate"] for address, own in scores.items()}


@lru_cache(maxsize=8)
def _items(dataset: Dataset, version: Path | None, is_current: bool, state: str) -> list[Item]:
    home = dataset.home
    entries = defaultdict(list)
    for entry in lineage.read_entries(version) if version else []:
        entries[entry.family, entry.task, entry.name, entry.episode_id].append(entry)
    members = cache(lambda: lerobot_datasets.STAGE.salvaged(home, dataset.partition).index)
    items = []
    for task in dataset.tasks:
        for item in _recorded(home, task, _tasks_stamp(home, [task])):
            if own := entries.pop((*task, item.name, item.episode_id or ""), None):
                items += [_included(item, entry) for entry in own]
            elif is_current and dataset.kind != "validation":
                is_decided = item.fate != Fate.WAITING
                items.append(item if is_decided else _left_out(item, members().get(item.address), dataset.name))
    for own in entries.values():
        items += [_included(_departed(entry), entry) for entry in own]
    return items


@lru_cache(maxsize=2048)
def _recorded(home: Home, task: Partition, state: str) -> list[Item]:
    """A task's episodes before any dataset has chosen among them. After an edit, only its task is read again."""
    exports = accepted_exports.STAGE.salvaged(home, task).index
    scores = scores_of(home, [task], nearest=False)
    task_name = str(task)
    items = []
    for source in source_episodes.STAGE.salvaged(home, task).rows:
        export = exports.get(source.key)
        standing = standing_of(task, source, export, None)
        address = f"{task_name}/{source.key}"
        items.append(
            Item(
                address=address,
                task=task_name,
                name=source.name.encode(errors="backslashreplace").decode(),  # as the lineage has it
                episode_id=source.details.episode_id,
                success=source.details.success,
                scores=scores.get(address),
                export=export.folder if export else None,
                fate=Fate.EXCLUDED if source.cause == Cause.EXCLUDED else _FATES[standing.state],
                reason=standing.reason,
                prompt=source.details.prompt,
                length=source.details.steps,
            )
        )
    return items


def _included(item: Item, entry: lineage.Entry) -> Item:
    return item._replace(
        fate=Fate.INCLUDED, prompt=entry.prompt, length=entry.length, entry=entry, variant=entry.variant
    )


def _left_out(item: Item, member: Row[Member] | None, dataset: str) -> Item:
    """Of an accepted episode. `member` is its row in the dataset's manifest."""
    if member is None or (member.outcome == Outcome.INCLUDED and member.details.dataset == dataset):
        return item._replace(reason=item.reason or "It is accepted, and no version has been built with it yet.")
    if member.outcome == Outcome.INCLUDED:
        return item._replace(fate=Fate.HELD_OUT, reason=f"It is in {member.details.dataset}.")
    return item._replace(fate=_FATES.get(member.outcome, Fate.REJECTED), reason=member.reason)


def _departed(entry: lineage.Entry) -> Item:
    return Item(
        address=entry.episode_id,
        task=f"{entry.family}/{entry.task}",
        name=entry.name,
        episode_id=entry.episode_id,
        success=None,
        scores=None,
        export=None,
        fate=Fate.INCLUDED,
        reason="Its recording has been renamed, replaced or removed since this version was built.",
        prompt=entry.prompt,
        length=entry.length,
    )
