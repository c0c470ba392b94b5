"""`policy_evaluations`: how often one checkpoint in a watched folder succeeds, and what it was trained on."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest
from sim_assets.home.evaluated import EVALUATIONS
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition, Partitioning, in_order
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.stages import lerobot_datasets
from sim_assets.stages.base.checks import Check, rows_that_are, rows_where
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.jobs import Job
from sim_assets.stages.base.stage import Fact, Preview, Stage
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work, folder_of, keeping_outputs
from sim_assets.stages.policy_evaluations import evaluating
from sim_assets.stages.policy_evaluations.inputs import conditions, is_being_saved, stamp_beside, stamp_of
from sim_assets.stages.policy_evaluations.records import Score

if TYPE_CHECKING:
    from sim_assets.home.context import Context


class PolicyEvaluations(EpisodeStage[Score]):
    name = "policy_evaluations"
    description = (
        "How often a checkpoint in a watched folder succeeds in closed loop, and the dataset version that it was "
        "trained on. A row is one checkpoint."
    )
    kinds = ("mujoco",)
    partitioning = Partitioning.CHECKPOINT
    reads = (lerobot_datasets.STAGE,)
    jobs = (Job("evaluate_policies", "Runs one checkpoint in closed loop.", gives_way=True),)
    gpu = True
    folder = EVALUATIONS
    details = Score
    checks = (
        Check(
            "policy_evaluated",
            "The checkpoint could be loaded, and fits its dataset and the scene.",
            rows_that_are(Outcome.INVALID, Outcome.FAILED),
            examines=lambda row: row.outcome != Outcome.INCOMPLETE,
        ),
        Check(
            "rollouts_finished",
            "No rollout ended in an error of the policy or the simulator.",
            rows_where(lambda row: row.has_result and row.details.errors > 0 and not row.details.deleted),
            examines=lambda row: row.has_result and not (row.details.errors and row.details.deleted),
        ),
    )
    columns = {"Step": lambda details: details.step, "Success": Score.in_words, "Trained on": Score.trained_on}
    label = "Evaluating"
    unforeseeable = (
        "No policy is loaded, so a checkpoint that does not fit its dataset or scene is listed like the rest."
    )
    owns_outputs = False  # a result cannot be made again once its checkpoint is gone

    def partitions(self, context: Context) -> list[Partition]:
        results = [Partition(folder.name) for folder in self.outputs(context.home).glob("[!.]*/")]
        return in_order([*context.checkpoints.found, *self.stored_partitions(context.home), *results])

    def inputs(self, step: Step) -> list[tuple[Stage[Any], Partition]]:
        """It reads a version, which never changes, so a dataset's next one neither outdates it nor holds it up."""
        return []

    def follows(self) -> None:
        return None

    def folder_for(self, step: Step, key: str) -> Path:
        return self.outputs(step.home, step.partition)

    def plan(self, step: Step, earlier: Manifest[Score]) -> list[Work[Score]]:
        key = step.partition.key
        folder = self.folder_for(step, key)
        before = earlier.index.get(key)
        if before is None or before.folder is None:
            before = evaluating.stored(step.home, folder, key)
        found = step.context.checkpoints.found.get(step.partition)
        if found is None:
            if before is None or not folder.is_dir():
                return []
            return [Work(evaluating.settled(before, replace(before.details, deleted=True)))]

        if before:
            before = replace(before, details=replace(before.details, deleted=False))
        stated = step.context.once(conditions)[found.watched.title]
        score = Score(
            path=step.home.stored(found.path),
            run=found.run,
            label=found.label,
            step=found.step,
            stamp=stamp_of(found.path, before.details.files if before else []),
            conditions=str(stated),
        )
        row = Row(key, key, score, trigger=evaluating.trigger_of(score), warnings=before.warnings if before else [])
        if is_being_saved(found.path):
            reason = (
                f"{found.path}: has no postprocessor yet. It is being saved, was cut short, or predates LeRobot 0.4."
            )
            row = replace(row, outcome=Outcome.INCOMPLETE, reason=reason, trigger=digest(reason))
            return [Work(keeping_outputs(row, before))]
        if isinstance(stated, SimAssetsError):
            row = replace(row, outcome=Outcome.INVALID, reason=evaluating.for_settings(stated))
            return [Work(keeping_outputs(row, before))]
        return [Work(row, partial(evaluating.evaluate, step, found, folder, before))]

    def foresee(self, step: Step, work: Work[Score], earlier: Row[Score] | None, row: Row[Score]) -> Row[Score]:
        found = step.context.checkpoints.found[step.partition]
        unchanged = evaluating.if_unchanged(step.home, found, earlier, row)
        return unchanged or replace(
            row, outcome=Outcome.WRITTEN, folder=step.home.stored(self.folder_for(step, row.key))
        )

    def was_redone(self, earlier: Row[Score], row: Row[Score]) -> bool:
        return not row.has_result or row.details.evaluated is None or row.details.evaluated != earlier.details.evaluated

    def outside_mark(self, step: Step) -> str:
        found = step.context.checkpoints.found.get(step.partition)
        if found is None:
            return ""
        loaded = [name for row in self.reported(step).rows for name in row.details.files]
        return digest(stamp_of(found.path, loaded), stamp_beside(found.path, found.label))

    def watched_mark(self, step: Step) -> str:
        """Not `named_files`, whose change has every other asset looked at again."""
        found = step.context.checkpoints.found.get(step.partition)
        return str(step.context.once(conditions)[found.watched.title]) if found else ""

    def preview(self, home: Home, manifest: Manifest[Score]) -> Preview | None:
        from sim_assets.media import pictures, plots
        from sim_assets.stages.policy_evaluations.curve import success_curve

        if not manifest.rows or not manifest.rows[0].has_result:
            return None
        own = manifest.rows[0].details
        others = [
            row.details
            for partition in self.stored_partitions(home)
            for row in self.salvaged(home, partition).rows
            if row.has_result and row.key not in manifest.keys and row.details.conditions == own.conditions
        ]
        caption = (
            "The checkpoints evaluated so far under the same settings. The large dot is this one, and the grey bars "
            "are the 95% intervals of its run. A grey dot, off the line, had rollouts that ended in an error."
        )
        return Preview(caption, "image/png", pictures.png_bytes(plots.as_image(success_curve(own, others))))

    def facts(self, step: Step, manifest: Manifest[Score]) -> dict[str, Fact]:
        """Dagster plots each number over the partitions."""
        if not manifest.rows or not manifest.rows[0].has_result:
            return {}
        row = manifest.rows[0]
        score = row.details
        facts: dict[str, Fact] = {
            "success_rate": score.rate,
            "rollouts": score.episodes or 0,
            "checkpoint": step.home.root / score.path,
            "policy_digest": str(score.digest),
            "folder": folder_of(step.home, row),
        }
        if score.dataset:
            facts["trained_on"] = str(score.trained_on())
            facts["dataset_path"] = step.home.root / score.dataset["path"]
        return facts


STAGE = PolicyEvaluations()
