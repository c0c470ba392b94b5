"""`lerobot_datasets`: a recipe's dataset, or a family's with any combined dataset that the family is part of."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sim_assets.common.errors import SimAssetsError, SourceUnavailable
from sim_assets.common.fingerprint import stamp
from sim_assets.common.names import counted
from sim_assets.home.layout import DATASETS, Home
from sim_assets.home.partition import Partition, Partitioning, in_order
from sim_assets.home.rows import Manifest, Outcome
from sim_assets.stages import accepted_exports, action_replays, source_episodes, variant_renders
from sim_assets.stages.base.checks import Check, Finding, rows_that_are
from sim_assets.stages.base.jobs import Job
from sim_assets.stages.base.stage import Absence, Fact, Preview, Stage
from sim_assets.stages.base.step import Damage, Foreseen, Step, Update
from sim_assets.stages.lerobot_datasets.absences import absent_upstream
from sim_assets.stages.lerobot_datasets.records import Dataset, Member, Summary

if TYPE_CHECKING:
    from sim_assets.home.context import Context
    from sim_assets.stages.lerobot_datasets.building import Group


def _validation_errors(manifest: Manifest[Member]) -> list[Finding]:
    summary = Summary.of(manifest)
    found = [Finding(dataset.name, error) for dataset in summary.datasets for error in dataset.errors]
    for refused in summary.refused:
        found += [Finding(refused.name, f"The new version is not published: {error}") for error in refused.errors]
    return found


def _holds(manifest: Manifest[Member]) -> list[Finding]:
    return [Finding("dataset", reason) for reason in Summary.of(manifest).held]


class LerobotDatasets(Stage[Member]):
    name = "lerobot_datasets"
    description = (
        "A LeRobot dataset per family and per recipe, in immutable versions. A row is one training "
        "episode, or an export that was left out, with the reason."
    )
    kinds = ("huggingface", "parquet")
    partitioning = Partitioning.FAMILY
    reads = (accepted_exports.STAGE, variant_renders.STAGE)
    jobs = (Job("build_datasets", "Brings one family's or one recipe's LeRobot dataset up to date with its exports."),)
    audited = False
    folder = DATASETS
    details = Member
    checks = (
        Check("all_included", "Every export fits its dataset.", rows_that_are(Outcome.REJECTED, Outcome.INVALID)),
        Check(
            "files_valid",
            "What was written reads back without a fault.",
            _validation_errors,
            examines=lambda row: row.outcome == Outcome.INCLUDED,
        ),
        Check("follows_exports", "Nothing keeps the dataset from following its exports.", _holds, warning=True),
    )
    columns = {"Dataset": lambda details: details.dataset, "Index": lambda details: details.episode_index}

    def partitions(self, context: Context) -> list[Partition]:
        return in_order(Partition(name) for name in [*context.once(_tasks_by_family), *context.settings.recipes])

    def inputs(self, step: Step) -> list[tuple[Stage[Any], Partition]]:
        tasks = step.context.once(_tasks_by_family)
        stages: list[Stage[Any]] = [source_episodes.STAGE, accepted_exports.STAGE]
        recipe = step.settings.recipes.get(step.partition.family)
        if recipe is None:
            families = {family for members in _families_by_dataset(step).values() for family in members}
        else:
            families = {family for family in tasks if family in recipe}
            if recipe.needs_renders:
                stages.append(variant_renders.STAGE)
            if recipe.reads_score("replay_drift"):
                stages.append(action_replays.STAGE)
        return [(stage, task) for family in families for task in tasks.get(family, ()) for stage in stages]

    def named_files(self, context: Context) -> object:
        models = [recipe.like for recipe in context.settings.recipes.values() if recipe.like]
        return stamp(context.home.resolve(model) / "meta/info.json" for model in models)

    def reported(self, step: Step) -> Manifest[Member]:
        """Its own dataset's manifest, joined with those of the combined datasets."""
        parts = [self.salvaged(step.home, Partition(name)) for name in _families_by_dataset(step)]
        summaries = [Summary.of(part) for part in parts]
        joined = Summary(
            datasets=[dataset for summary in summaries for dataset in summary.datasets],
            held=[reason for summary in summaries for reason in summary.held],
            refused=[refused for summary in summaries for refused in summary.refused],
        )
        return Manifest([row for part in parts for row in part.rows], summary=joined.stored())

    def is_current(self, step: Step) -> bool:
        return all(group.is_current() for group in self._groups(step))

    def update(self, step: Step) -> Update:
        redone = 0
        postponed = []
        for group in self._groups(step):
            with ExitStack() as locks:
                locks.enter_context(step.home.lock(self.name, group.name))
                # An export that is being replaced must not be mistaken for one that was withdrawn.
                for task in group.tasks:
                    locks.enter_context(step.home.lock(accepted_exports.STAGE.name, *task))
                if group.is_current() and not step.force:
                    continue
                label = f"Building the dataset {group.name}"
                step.progress(label, 0, 1)
                try:
                    redone += group.build()
                except SourceUnavailable as error:
                    postponed.append(f"The dataset {group.name} stays as it is. {error}")
                    group.hold(postponed[-1])
                except SimAssetsError as refusal:
                    if group.name in step.settings.recipes:
                        group.hold(f"The dataset {group.name} was not brought up to date. {refusal}")
                    raise
                step.progress(label, 1, 1)
        return Update(self.reported(step), redone, postponed)

    def rehearse(self, step: Step) -> Foreseen:
        foreseen = Foreseen()
        rehearsed = step.context.once(_rehearsed)
        for group in self._groups(step):
            try:
                if group.name not in rehearsed and not group.is_current():
                    rehearsed.add(group.name)
                    group.rehearse(foreseen)
            except SourceUnavailable as error:
                foreseen.postponed.append(f"The dataset {group.name} stays as it is. {error}")
        return foreseen

    def _groups(self, step: Step) -> list[Group]:
        from sim_assets.stages.lerobot_datasets.building import Group
        from sim_assets.stages.lerobot_datasets.recipe_group import RecipeGroup

        name = step.partition.family
        combined = step.settings.datasets.combined
        if name in step.settings.recipes:
            if name in combined or name in step.context.once(_tasks_by_family):
                raise SimAssetsError(
                    f"{step.home.settings_path}: `recipes.{name}` has the name of a family or of a combined dataset, "
                    f"which has a dataset of its own. Rename the recipe, such as to `{name}_train`."
                )
            return [RecipeGroup(self, step, name)]
        if name in combined:
            raise SimAssetsError(
                f"{step.home.settings_path}: `datasets.combined.{name}` has the name of a family. Rename it."
            )
        groups = []
        for dataset, families in _families_by_dataset(step).items():
            tasks = in_order(task for family in families for task in step.home.stored_tasks(family))
            groups.append(Group(self, step, dataset, families, tasks))
        return groups

    def sides(self, home: Home, name: str) -> tuple[Dataset | None, Dataset | None]:
        """The current versions of a dataset and of its validation dataset."""
        datasets = Summary.of(self.manifest(home, Partition(name))).datasets
        training = next((dataset for dataset in datasets if dataset.name == name), None)
        validation = next((dataset for dataset in datasets if dataset.name != name), None)
        return training, validation

    def verify(self, step: Step) -> list[Damage]:
        from sim_assets.datasets.versions import Versions
        from sim_assets.stages.lerobot_datasets.damage import damage_by_version

        found: list[Damage] = []
        with step.home.lock(self.name, step.partition.family):
            manifest = self.salvaged(step.home, step.partition)
            summary = Summary.of(manifest)
            for dataset in summary.datasets:
                versions = Versions(self.outputs(step.home) / dataset.name)
                damage = damage_by_version(versions)
                found += damage.values()
                if versions.current() in damage:
                    marked = replace(summary, damaged=True)
                    self.save(step.home, step.partition, replace(manifest, summary=marked.stored()))
        return found

    def reassess(self, home: Home, found: list[Damage]) -> list[Damage]:
        from sim_assets.stages.lerobot_datasets.damage import reassessed

        return reassessed(self.outputs(home), found)

    def preview(self, home: Home, manifest: Manifest[Member]) -> Preview | None:
        from sim_assets.datasets.card import PICTURE

        datasets = Summary.of(manifest).datasets
        if not datasets:
            return None
        return Preview("The first episodes.", "image/jpeg", (home.root / datasets[0].path / PICTURE).read_bytes())

    def facts(self, step: Step, manifest: Manifest[Member]) -> dict[str, Fact]:
        datasets = Summary.of(manifest).datasets
        if not datasets:
            return {}
        first, *others = datasets
        facts: dict[str, Fact] = {"contents": " ".join(_contents(dataset, manifest) for dataset in datasets)}
        facts |= {"path": step.home.root / first.path, "format": first.format}
        facts["dagster/row_count"] = first.frames
        for dataset in others:
            facts[f"path ({dataset.name})"] = step.home.root / dataset.path
        for dataset in datasets:
            tasks = _tasks_in(dataset, manifest)
            facts["tasks" if dataset is first else f"tasks ({dataset.name})"] = [task.key for task in tasks]
        return facts

    def left_out(self, step: Step) -> list[Absence]:
        manifest = self.reported(step)
        name = step.partition.family
        tasks = step.context.once(_tasks_by_family)
        families = step.settings.recipes.get(name) or [name]
        own_tasks = in_order(task for family in tasks if family in families for task in tasks[family])
        refused = [row for row in manifest.rows if row.outcome != Outcome.INCLUDED]
        return [
            *absent_upstream(step.home, own_tasks, manifest),
            *(Absence(row.key, self.name, row.outcome, row.reason) for row in refused),
        ]

    def warnings(self, manifest: Manifest[Member]) -> list[str]:
        return sorted({warning for dataset in Summary.of(manifest).datasets for warning in dataset.warnings})


def _tasks_in(dataset: Dataset, manifest: Manifest[Member]) -> list[Partition]:
    members = [row for row in manifest.having(Outcome.INCLUDED) if row.details.dataset == dataset.name]
    return in_order(Partition(*row.key.split("/")[:2]) for row in members)


def _contents(dataset: Dataset, manifest: Manifest[Member]) -> str:
    size = f"{counted(dataset.episodes, 'episode')} with {counted(dataset.frames, 'frame')}"
    version = dataset.path.rpartition("/")[2]
    return f"{dataset.name} {version} has {size}, from {counted(len(_tasks_in(dataset, manifest)), 'task')}."


def _rehearsed(context: Context) -> set[str]:
    """The datasets that a dry run has been through. A combined one is in several partitions."""
    return set()


def _tasks_by_family(context: Context) -> dict[str, list[Partition]]:
    tasks: dict[str, list[Partition]] = {}
    for task in accepted_exports.STAGE.partitions(context):
        tasks.setdefault(task.family, []).append(task)
    return tasks


def _families_by_dataset(step: Step) -> dict[str, list[str]]:
    """The datasets that the partition's family feeds, each with all its families."""
    family = step.partition.family
    combined = {name: members for name, members in step.settings.datasets.combined.items() if family in members}
    return {family: [family]} | combined


STAGE = LerobotDatasets()
