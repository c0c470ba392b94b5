"""Bringing a recipe's dataset up to date: choosing its episodes, shaping them, and building from the results."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from sim_assets.common.errors import InvalidEpisode, SimAssetsError, SourceUnavailable
from sim_assets.common.fingerprint import digest
from sim_assets.common.names import counted
from sim_assets.common.textfiles import read_json_object
from sim_assets.datasets.builder import Build
from sim_assets.datasets.candidates import Candidate, Offer
from sim_assets.datasets.likeness import obstacles
from sim_assets.datasets.lineage import Record
from sim_assets.datasets.omissions import Omission
from sim_assets.datasets.options import BuildOptions, Datasets
from sim_assets.datasets.selection import MemberAtRisk
from sim_assets.datasets.versions import Versions
from sim_assets.exports.reader import open_trajectory
from sim_assets.home.decisions import Rule, hold_outs
from sim_assets.home.rows import Outcome, Row
from sim_assets.recipes.like import INFO
from sim_assets.recipes.shape import Shape
from sim_assets.stages import action_replays, source_episodes, variant_renders
from sim_assets.stages.base.shapes import shape_of
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import folder_of
from sim_assets.stages.lerobot_datasets.building import Group
from sim_assets.stages.lerobot_datasets.foreseeing import Prospect
from sim_assets.stages.lerobot_datasets.foreseeing_recipes import foresee_shaping
from sim_assets.stages.lerobot_datasets.offering import Members
from sim_assets.stages.lerobot_datasets.recipe_choice import choose
from sim_assets.stages.lerobot_datasets.records import Dataset, Member, Summary, variant_key
from sim_assets.stages.lerobot_datasets.reshaping import Shaped
from sim_assets.stages.lerobot_datasets.scoring import Scores, scores_of
from sim_assets.stages.lerobot_datasets.shaped_exports import ShapedExports

_FOR_A_FAMILY = "Give such episodes a family of their own."
_FOR_A_RECIPE = (
    "Make them alike with the recipe's `cameras`, `resize`, `fps`, `codec`, `robot_type`, `state.names` and "
    "`action.names`, or leave some out with `where`."
)


class RecipeGroup(Group):
    def __init__(self, stage: Stage[Member], step: Step, name: str) -> None:
        self._recipe = step.settings.recipes[name]
        tasks = [task for task in step.home.stored_tasks() if task.family in self._recipe]
        super().__init__(stage, step, name, self._recipe, tasks)
        self._warnings: set[str] = set()

    @cached_property
    def _shape(self) -> Shape:
        return shape_of(self._step.context, self.name)

    @property
    def _settings(self) -> Datasets:
        return self._recipe.datasets(self._step.settings.datasets)

    def _hold_outs(self) -> list[Rule]:
        if self._recipe.validation is None:
            return super()._hold_outs()
        return hold_outs(f"recipes.{self.name}.validation", self._recipe.validation)

    def _trigger(self) -> str:
        replayed = self.tasks if self._recipe.reads_score("replay_drift") else []
        replays = [action_replays.STAGE.salvaged(self._home, task).data_version for task in replayed]
        renders = [
            [row.key, row.fingerprint, row.outcome, row.checksum, row.details.of]
            for task in (self.tasks if self._recipe.needs_renders else [])
            for row in variant_renders.STAGE.salvaged(self._home, task).rows
        ]
        recordings = [
            row.details.mark()
            for task in (self.tasks if self._recipe.reads_signals else [])
            for row in source_episodes.STAGE.salvaged(self._home, task).rows
        ]
        recipe = self._recipe.model_dump(exclude={"publish"})
        screen = self._step.settings.screen.model_dump()
        return digest(super()._trigger(), recipe, self._shape.fingerprint, replays, renders, recordings, screen)

    def _refusal(self, reason: str) -> SimAssetsError:
        return SimAssetsError(f"{self._home.settings_path}: {reason}")

    def _build_from(
        self, offer: Offer, members: Members, options: BuildOptions
    ) -> tuple[list[Build], list[Row[Member]]]:
        shape = self._shape
        self._require_families()
        like = shape.like.declarations() if shape.like else {}
        options = replace(options, tracing=self._tracing, like=like)

        shaping = ShapedExports(shape, offer.candidates, self._scores())
        try:
            return self._shape_and_build(shaping, offer, members, options)
        except _Damaged as damage:
            shaping.damaged = damage.keys
        try:
            return self._shape_and_build(shaping, offer, members, options)
        except _Damaged as damage:
            raise SourceUnavailable(damage.reason) from None

    def _foresee_choice(self, prospects: list[Prospect]) -> list[str]:
        self._require_families()
        unknown = foresee_shaping(self._step, self._shape, prospects, self._scores())
        left_out = [(prospect.key, *prospect.left_out) for prospect in prospects if prospect.left_out]
        if prospects and len(left_out) == len(prospects):
            key, _, reason = next((item for item in left_out if item[1] != Outcome.SKIPPED), left_out[0])
            raise self._taking_nothing(key, reason)
        return unknown

    def _has_other_form(self, record: Record) -> bool:
        return super()._has_other_form(record) or record.tracing != self._tracing

    @property
    def _tracing(self) -> bool:
        like = self._shape.like
        if self._recipe.tracing is None:
            return like is None or "sim_time_s" in like.declarations()
        return self._recipe.tracing

    def _require_families(self) -> None:
        if not self.tasks and Versions(self._folder / self.name).current():
            raise self._refusal(
                f"{self._shape.setting('families')} matches no family. Correct it. Nothing is withdrawn."
            )

    def _taking_nothing(self, key: str, reason: str | None) -> SimAssetsError:
        return self._refusal(f"the recipe `{self.name}` takes no episode, so it changes no dataset. {key}: {reason}")

    def _scores(self) -> dict[str, Scores]:
        recipe = self._recipe
        if not recipe.reads_score("scores"):
            return {}
        nearest = recipe.reads_score("nearest_duplicate")
        return scores_of(self._home, self.tasks, nearest=nearest, drift=recipe.reads_score("replay_drift"))

    def _shape_and_build(
        self, shaping: ShapedExports, offer: Offer, members: Members, options: BuildOptions
    ) -> tuple[list[Build], list[Row[Member]]]:
        update = shaping.update(self._step)
        if update.postponed:
            raise SourceUnavailable(update.postponed[0])
        shaped = update.manifest.by_key()
        self._warnings = {warning for row in shaped.values() for warning in row.warnings}
        if held_out := [row for row in shaped.values() if row.details.is_held_out]:
            first = held_out[0]
            self._warnings.add(f"It lacks {counted(len(held_out), 'episode')}, such as {first.key}. {first.reason}")
        choice = choose(self.name, offer.candidates, shaped, members, self._recipe)
        if offer.candidates and not choice.taken:
            misfit = next((row for row in choice.left_out if row.outcome != Outcome.SKIPPED), choice.left_out[0])
            raise self._taking_nothing(misfit.key, misfit.reason)

        candidates = [
            self._opened(export, variant, shaped)
            for export in offer.candidates
            if export.key in choice.taken
            for variant in range(1 + self._recipe.variant_count)
        ]
        omitted = Counter(offer.not_offered) + choice.omitted
        try:
            builds, rows = super()._build_from(Offer(candidates, not_offered=omitted), members, options)
        except MemberAtRisk as risk:
            _require_sound({key: why.reason for key, why in risk.left_out.items() if why.kind == Omission.DAMAGED})
            raise SourceUnavailable(str(risk).replace(_FOR_A_FAMILY, _FOR_A_RECIPE)) from None
        left_out = {key: why for build in builds for key, why in build.left_out.items()}
        _require_sound({key: why.reason for key, why in left_out.items() if why.kind == Omission.DAMAGED})
        rows = [replace(row, reason=row.reason and row.reason.replace(_FOR_A_FAMILY, _FOR_A_RECIPE)) for row in rows]
        return builds, rows + choice.left_out

    def _opened(self, export: Candidate, variant: int, shaped: Mapping[str, Row[Shaped]]) -> Candidate:
        key = variant_key(export.key, variant)
        try:
            trajectory = open_trajectory(folder_of(self._home, shaped[key]))
        except InvalidEpisode as error:
            raise _Damaged({key}, str(error)) from None
        return replace(export, key=key, trajectory=trajectory, seal=None, variant=variant)

    def _described(self, build: Build, earlier: Summary) -> Dataset:
        dataset = super()._described(build, earlier)
        warnings = [*dataset.warnings, *sorted(self._warnings)]
        like = self._shape.like
        if like is not None and build.path is not None:
            theirs = {"fps": like.fps, "robot_type": like.robot_type, "features": like.declarations()}
            if found := obstacles(read_json_object(build.path / INFO), theirs):
                warnings.append(f"LeRobot will not merge it with {self._shape.like_path}: {'; '.join(found)}.")
            if tuned := [name for name, feature in like.features.items() if feature.is_tuned_hevc]:
                warnings.append(
                    f"`{tuned[0]}` in {self._shape.like_path} is HEVC with encoder settings of its own, so LeRobot's "
                    "merge may garble the pictures. Add that dataset as a source, and to the recipe's `families`."
                )
        return replace(dataset, warnings=list(dict.fromkeys(warnings)))


class _Damaged(Exception):
    """Shaped exports are damaged. They can be made again."""

    def __init__(self, keys: set[str], reason: str) -> None:
        self.keys = keys
        self.reason = reason


def _require_sound(damaged: dict[str, str]) -> None:
    if damaged:
        raise _Damaged(set(damaged), next(iter(damaged.values())))
