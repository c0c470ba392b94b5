"""What a home holds, read from its manifests alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from sim_assets.home.layout import Home
from sim_assets.home.manifest import DamagedManifest
from sim_assets.home.partition import Partition, Partitioning
from sim_assets.home.rows import Cause, Details, Manifest, Outcome, Row
from sim_assets.home.settings import load_settings
from sim_assets.stages import accepted_exports, lerobot_datasets, source_episodes
from sim_assets.stages.base.checks import Check
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.graph.assets import STAGES
from sim_assets.stages.graph.idle_settings import idle_settings
from sim_assets.stages.lerobot_datasets.records import Dataset, Member, Summary


class Standing(NamedTuple):
    """How far an episode got."""

    partition: Partition
    source: Row[Recorded]
    member: Row[Member] | None
    """Its row in its family's dataset."""
    state: Outcome
    reason: str | None
    warnings: list[str]


@dataclass(frozen=True)
class Fault:
    asset: str
    check: Check
    partition: Partition
    subject: str
    reason: str


@dataclass(frozen=True)
class Unchecked:
    """A check that had nothing to look at in a partition."""

    asset: str
    check: Check
    partition: Partition


@dataclass
class Tally:
    """What is reported of one asset, over all its partitions."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    faults: list[Fault] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    renderers: set[str] = field(default_factory=set)
    own_reasons: Counter[str | None] = field(default_factory=Counter)
    """Why episodes were skipped here, and not further upstream."""


class Status:
    """Manifests are read one at a time and not kept, so that a large home takes no more memory than a small one."""

    def __init__(self, home: Home, families: set[str] | None = None, captures: bool = True) -> None:
        """Covers those families, by default all, with their combined datasets; and if so, captures and goldens."""
        self.home = home
        self._settings = load_settings(home.settings_path)
        stored = {name: stage.stored_partitions(home) for name, stage in STAGES.items()}
        if families is None:
            by_task = [name for name, stage in STAGES.items() if stage.partitioning == Partitioning.TASK]
            families = {partition.family for name in by_task for partition in stored[name]}
        combined = self._settings.datasets.combined
        covered = families | {name for name, members in combined.items() if families.intersection(members)}
        self.recipes = [
            name for name, recipe in self._settings.recipes.items() if any(map(recipe.__contains__, families))
        ]
        covered.update(self.recipes)
        self._partitions: dict[str, list[Partition]] = {}
        for name, stage in STAGES.items():
            if stage.partitioning in (Partitioning.TASK, Partitioning.FAMILY):
                self._partitions[name] = [partition for partition in stored[name] if partition.family in covered]
            else:
                self._partitions[name] = stored[name] if captures else []
        self._tallies: dict[str, Tally] = {}
        self._damaged: dict[str, None] = {}

    def manifest(self, stage: Stage[Details], partition: Partition) -> Manifest[Details]:
        """A damaged one reads as empty, and is among the `warnings`."""
        try:
            return stage.manifest(self.home, partition)
        except DamagedManifest as damage:
            self._damaged[str(damage)] = None
            return Manifest()

    def manifests(self, stage: Stage[Details]) -> Iterator[tuple[Partition, Manifest[Details]]]:
        for partition in self._partitions[stage.name]:
            yield partition, self.manifest(stage, partition)

    def tasks(self) -> list[Partition]:
        return self._partitions[source_episodes.STAGE.name]

    def rows(self, stage: Stage[Details]) -> Iterator[Row[Details]]:
        for _, manifest in self.manifests(stage):
            yield from manifest.rows

    def tally(self, stage: Stage[Any]) -> Tally:
        if stage.name not in self._tallies:
            tally = self._tallies[stage.name] = Tally()
            for partition, manifest in self.manifests(stage):
                _count(tally, stage, partition, manifest)
        return self._tallies[stage.name]

    def standings(self) -> Iterator[Standing]:
        for family, of_family in groupby(self.manifests(source_episodes.STAGE), lambda item: item[0].family):
            members = self.manifest(lerobot_datasets.STAGE, Partition(family)).by_key()
            for partition, manifest in of_family:
                exports = self.manifest(accepted_exports.STAGE, partition).by_key()
                for source in manifest.rows:
                    yield standing_of(
                        partition, source, exports.get(source.key), members.get(f"{partition}/{source.key}")
                    )

    def datasets(self) -> list[Dataset]:
        manifests = self.manifests(lerobot_datasets.STAGE)
        return [dataset for _, manifest in manifests for dataset in Summary.of(manifest).datasets]

    def faults(self) -> list[Fault]:
        return [fault for stage in STAGES.values() for fault in self.tally(stage).faults]

    def unchecked(self) -> list[Unchecked]:
        return [unchecked for stage in STAGES.values() for unchecked in self.tally(stage).unchecked]

    def warnings(self) -> list[str]:
        for stage in STAGES.values():
            self.tally(stage)  # which comes upon every damaged manifest
        return [*self._damaged, *idle_settings(self.home, self._settings)]


def _count(tally: Tally, stage: Stage[Any], partition: Partition, manifest: Manifest[Any]) -> None:
    tally.outcomes.update(manifest.counts())
    for check in stage.checks:
        verdict = check.judge(manifest)
        tally.faults += [Fault(stage.name, check, partition, *finding) for finding in verdict.findings]
        if verdict.is_vacuous and manifest.rows:
            tally.unchecked.append(Unchecked(stage.name, check, partition))
    for row in manifest.rows:
        if row.cause == Cause.NOT_APPLICABLE:
            tally.own_reasons[row.reason] += 1
        elif device := stage.renderer(row):
            tally.renderers.add(device)


def standing_of(
    partition: Partition, source: Row[Recorded], export: Row[Any] | None, member: Row[Member] | None
) -> Standing:
    """The export and the dataset can each still find a fault in an episode that was accepted."""
    state = source.outcome
    reason = source.reason
    if state == Outcome.ACCEPTED and export and export.outcome not in (Outcome.EXPORTED, Outcome.SKIPPED):
        reason = export.reason
        if export.cause != Cause.OWN_ERROR:
            state = export.outcome
    elif state == Outcome.ACCEPTED and member and member.reason:
        reason = member.reason
        if member.outcome == Outcome.INVALID:
            state = Outcome.INVALID
    warnings = source.warnings + (export.warnings if export else [])
    return Standing(partition, source, member, state, reason, warnings)
