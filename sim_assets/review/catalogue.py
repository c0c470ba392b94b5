"""A home's datasets, and for each the episodes that are in it or were left out of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path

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
from sim_assets.stages.graph.status import Standing, Status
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


@dataclass(slots=True)
class Item:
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
    state = _manifests_stamp(dataset) + stamp([version / lineage.LINEAGE] if version else [])
    return _items(dataset, version, is_current, state)


def nearest_duplicates(dataset: Dataset) -> dict[str, NearestDuplicate | None]:
    """By address. Its cost grows with the square of a family's size, so it is no part of `items_of`."""
    return _nearest_duplicates(dataset, _manifests_stamp(dataset))


def count_fates(items: list[Item]) -> dict[Fate, int]:
    """Of the recorded episodes, without variants."""
    counts = Counter(item.fate for item in items if not item.variant)
    return {fate: counts[fate] for fate in Fate if counts[fate]}


def _manifests_stamp(dataset: Dataset) -> str:
    home = dataset.home
    paths = [stage.manifest_path(home, task) for stage in _LISTED_FROM for task in dataset.tasks]
    return stamp([*paths, lerobot_datasets.STAGE.manifest_path(home, dataset.partition)])


@lru_cache(maxsize=2)
def _nearest_duplicates(dataset: Dataset, state: str) -> dict[str, NearestDuplicate | None]:
    scores = scores_of(dataset.home, dataset.tasks, drift=False)
    return {address: own["nearest_duplicate"] for address, own in scores.items()}


@lru_cache(maxsize=4)
def _items(dataset: Dataset, version: Path | None, is_current: bool, state: str) -> list[Item]:
    entries = defaultdict(list)
    for entry in lineage.read_entries(version) if version else []:
        entries[entry.family, entry.task, entry.name, entry.episode_id].append(entry)
    members = lerobot_datasets.STAGE.salvaged(dataset.home, dataset.partition).index
    items = []
    for standing, scores, export in _recorded(dataset):
        source = standing.source
        details = source.details
        task = str(standing.partition)
        address = f"{task}/{source.key}"
        name = source.name.encode(errors="backslashreplace").decode()  # as the lineage has it
        item = partial(Item, address, task, name, details.episode_id, details.success, scores, export)
        if own := entries.pop((*standing.partition, name, details.episode_id or ""), None):
            items += [
                item(Fate.INCLUDED, standing.reason, entry.prompt, entry.length, entry, entry.variant) for entry in own
            ]
        elif is_current and dataset.kind != "validation":
            fate, reason = fate_outside(standing, members.get(address), dataset.name)
            items.append(item(fate, reason, details.prompt, details.steps))
    for own in entries.values():
        items += map(_departed, own)
    return items


def _recorded(dataset: Dataset) -> Iterator[tuple[Standing, Scores | None, str | None]]:
    """Each episode with its scores and its export's folder. It goes task by task, so each manifest is read once."""
    home = dataset.home
    status = Status(home, {task.family for task in dataset.tasks}, captures=False)
    for task, standings in groupby(status.standings(), lambda standing: standing.partition):
        scores = scores_of(home, [task], nearest=False)
        folders = {row.key: row.folder for row in accepted_exports.STAGE.salvaged(home, task).rows}
        for standing in standings:
            key = standing.source.key
            yield standing, scores.get(f"{task}/{key}"), folders.get(key)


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
        entry=entry,
        variant=entry.variant,
    )


def fate_outside(standing: Standing, member: Row[Member] | None, dataset: str) -> tuple[Fate, str | None]:
    """Why an episode is not in that dataset. `member` is its row in the dataset's manifest."""
    if standing.source.cause == Cause.EXCLUDED:
        return Fate.EXCLUDED, standing.reason
    if standing.state != Outcome.ACCEPTED:
        return Fate(standing.state), standing.reason
    if member is None:
        return Fate.WAITING, standing.reason or "It is accepted, and no version has been built with it yet."
    if member.outcome == Outcome.INCLUDED:
        if member.details.dataset == dataset:
            return Fate.WAITING, "The dataset is being built."
        return Fate.HELD_OUT, f"It is in {member.details.dataset}."
    return (Fate.INVALID if member.outcome in (Outcome.INVALID, Outcome.FAILED) else Fate.REJECTED), member.reason
