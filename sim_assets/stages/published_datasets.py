"""`published_datasets`: the current version of each recipe that has `publish`, at its target."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest
from sim_assets.common.paths import real_path
from sim_assets.home.changes import Action, Change, Ground
from sim_assets.home.partition import Partition, Partitioning, in_order
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.publishing.targets import Folder, Target, parse_target
from sim_assets.stages import lerobot_datasets
from sim_assets.stages.base.checks import Check, rows_that_are
from sim_assets.stages.base.jobs import Job
from sim_assets.stages.base.stage import Fact, Stage
from sim_assets.stages.base.step import Foreseen, Step, Update

if TYPE_CHECKING:
    from sim_assets.home.context import Context
    from sim_assets.publishing.results import Copy
    from sim_assets.stages.lerobot_datasets.records import Dataset


@dataclass
class Published:
    """The copy that is current at the target. In a row that is `kept`, it is an earlier version."""

    path: str | None = None
    version: str | None = None
    episodes: int = 0
    uploaded: int = 0
    reused: int = 0


class PublishedDatasets(Stage[Published]):
    name = "published_datasets"
    description = (
        "The current version of each recipe that has `publish`, copied to that folder, bucket or Hub repository. "
        "A row is the dataset or its validation dataset."
    )
    kinds = ("huggingface", "s3")
    partitioning = Partitioning.FAMILY
    reads = (lerobot_datasets.STAGE,)
    jobs = (Job("publish_datasets", "Copies one recipe's current version to its `publish` target."),)
    details = Published
    checks = (
        Check(
            "all_published",
            "The current version is whole, and has arrived at the target.",
            rows_that_are(Outcome.INVALID, Outcome.FAILED),
        ),
        Check(
            "follows_dataset",
            "The target does not go on offering a dataset that has no episodes left.",
            rows_that_are(Outcome.SKIPPED),
            examines=lambda row: True,
            warning=True,
        ),
    )
    columns = {
        "Version": lambda details: details.version,
        "Path": lambda details: details.path,
        "Files uploaded": lambda details: details.uploaded,
        "Files reused": lambda details: details.reused,
    }

    def partitions(self, context: Context) -> list[Partition]:
        wanted = [Partition(name) for name, recipe in context.settings.recipes.items() if recipe.publish]
        return in_order([*wanted, *self.stored_partitions(context.home)])

    def is_current(self, step: Step) -> bool:
        """It asks no server, so a copy that is lost from one is noticed only by a forced update."""
        manifest = self.manifest_if_sound(step.home, step.partition)
        if manifest is None and self.manifest_path(step.home, step.partition).exists():
            return False
        rows = manifest.rows if manifest else []
        target = _target(step)
        if target is None:
            return not rows
        datasets = _datasets(step)
        if not datasets:
            return rows == _abandoned(rows)
        if isinstance(target, Folder) and not all(os.path.isdir(row.details.path or "") for row in rows):
            return False
        wanted = [(dataset.name, _fingerprint(target, dataset), Outcome.WRITTEN) for dataset in datasets]
        return [(row.key, row.fingerprint, row.outcome) for row in rows] == wanted

    def update(self, step: Step) -> Update:
        with step.home.lock(self.name, step.partition.family):
            earlier = self.salvaged(step.home, step.partition)
            if self.is_current(step) and not step.force:
                return Update(earlier, 0)
            target = _target(step)
            if target is None:
                rows = []
            elif datasets := _datasets(step):
                rows = _publish(step, target, datasets, earlier)
            else:
                rows = _abandoned(earlier.rows)
            manifest = Manifest(rows)
            self.save(step.home, step.partition, manifest)
        sent = [row.details for row in manifest.having(Outcome.WRITTEN) if row.details.uploaded or row.details.reused]
        return Update(manifest, sum(details.episodes for details in sent))

    def rehearse(self, step: Step) -> Foreseen:
        target = _target(step)
        earlier = self.salvaged(step.home, step.partition).index
        foreseen = Foreseen()
        if target is None:
            return foreseen
        datasets = _datasets(step)
        sent = {row.fingerprint for row in earlier.values() if row.outcome == Outcome.WRITTEN}
        for dataset in [dataset for dataset in datasets if _fingerprint(target, dataset) not in sent] or datasets:
            action = Action.REDO if dataset.name in earlier else Action.MAKE
            reason = f"{target} is not known to have its current version."
            foreseen.changes.append(Change(action, self.name, dataset.name, dataset.name, Ground.UPSTREAM, reason))
            foreseen.unknown = ["No target of `publish` is asked what it holds, or whether it can be written."]
        return foreseen

    def facts(self, step: Step, manifest: Manifest[Published]) -> dict[str, Fact]:
        facts: dict[str, Fact] = {"episodes": sum(row.details.episodes for row in manifest.rows)}
        for row in manifest.rows:
            if row.details.path:
                facts["dagster/uri" if row is manifest.rows[0] else f"path ({row.name})"] = row.details.path
        return facts


def _target(step: Step) -> Target | None:
    recipe = step.settings.recipes.get(step.partition.family)
    if recipe is None or recipe.publish is None:
        return None
    target = parse_target(recipe.publish)
    if isinstance(target, Folder):
        return Folder(real_path(step.home.resolve(str(target.path))))
    return target


def _datasets(step: Step) -> list[Dataset]:
    """The recipe's current version, and after it any of its validation dataset."""
    name = step.partition.family
    if name in step.settings.datasets.combined or step.home.stored_tasks(name):
        return []  # the dataset of that name is not the recipe's, which `lerobot_datasets` reports
    training, validation = lerobot_datasets.STAGE.sides(step.home, name)
    if training is None:
        return []
    return [training] if validation is None else [training, validation]


def _fingerprint(target: Target, dataset: Dataset) -> str:
    return digest(str(target), dataset.path, dataset.fingerprint)


def _publish(step: Step, target: Target, datasets: list[Dataset], earlier: Manifest[Published]) -> list[Row[Published]]:
    """A failure is recorded and not raised, so that the status goes on showing it until a later try succeeds."""
    from sim_assets.datasets.lineage import NoLineage
    from sim_assets.publishing.outgoing import DamagedVersion
    from sim_assets.publishing.sending import publish_version
    from sim_assets.stages.graph.publishing import require_outside

    rows = [
        Row(dataset.name, dataset.name, Published(), fingerprint=_fingerprint(target, dataset)) for dataset in datasets
    ]
    training, *validation = (step.home.root / dataset.path for dataset in datasets)
    try:
        if isinstance(target, Folder):
            require_outside(step.home, target.path)
        result = publish_version(training, validation[0] if validation else None, target, step.progress)
    except (DamagedVersion, NoLineage) as error:
        return _failed(rows, earlier, Outcome.INVALID, str(error))
    except SimAssetsError as error:
        return _failed(rows, earlier, Outcome.FAILED, str(error))
    except OSError as error:
        reason = f"{error.filename or target}: {error.strerror}. Check the path, its permissions and the free space."
        return _failed(rows, earlier, Outcome.FAILED, reason)
    copies = [result, result.validation] if result.validation else [result]
    return list(map(_written, rows, copies))


def _written(row: Row[Published], copy: Copy) -> Row[Published]:
    details = Published(copy.path, copy.version, copy.episodes, copy.uploaded, copy.reused)
    return replace(row, outcome=Outcome.WRITTEN, details=details, warnings=copy.warnings)


def _failed(
    rows: list[Row[Published]], earlier: Manifest[Published], outcome: Outcome, reason: str
) -> list[Row[Published]]:
    before = {row.key: row.details for row in earlier.rows if row.details.path}
    return [
        replace(row, outcome=outcome, reason=reason, details=before.get(row.key, row.details), kept=row.key in before)
        for row in rows
    ]


def _abandoned(rows: list[Row[Published]]) -> list[Row[Published]]:
    """The rows of a recipe that has no dataset. Nothing is ever deleted at a target."""
    reason = "The recipe has no dataset now, but its target still offers the last version. If it should not, delete it."
    return [replace(row, outcome=Outcome.SKIPPED, reason=reason, kept=True) for row in rows if row.details.path]


STAGE = PublishedDatasets()
