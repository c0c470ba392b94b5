"""Bringing one dataset of a home up to date, and writing its manifest."""

from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.fingerprint import digest
from sim_assets.datasets import builder, lineage
from sim_assets.datasets.builder import Build, VersionRefused, build_datasets, is_settled
from sim_assets.datasets.candidates import Offer, newest
from sim_assets.datasets.mending import mend_versions
from sim_assets.datasets.omissions import Omission
from sim_assets.datasets.options import BuildOptions, Datasets
from sim_assets.datasets.selection import MemberAtRisk
from sim_assets.datasets.validating.findings import Finding, Severity
from sim_assets.datasets.versions import Versions
from sim_assets.home.changes import Ground, Why
from sim_assets.home.decisions import GENERAL_SPLIT, Rule, hold_outs
from sim_assets.home.evaluated import evaluated_versions
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.base.step import Foreseen, Step
from sim_assets.stages.lerobot_datasets.foreseeing import (
    MISFITS,
    Prospect,
    changed_members,
    foreseen_rows,
    foreseen_summary,
    gather_prospects,
    note_stale_entries,
)
from sim_assets.stages.lerobot_datasets.offering import Members, gather_offer
from sim_assets.stages.lerobot_datasets.records import Dataset, Member, Refused, Summary, variant_name
from sim_assets.stages.lerobot_datasets.upstream import manifests_of


class Group:
    """A dataset with its validation dataset, and the families that feed them."""

    def __init__(
        self, stage: Stage[Member], step: Step, name: str, families: Container[str], tasks: list[Partition]
    ) -> None:
        """`tasks` also has those with only some of their manifests, or only exports, so that a loss is noticed."""
        self.name = name
        self.tasks = tasks
        self._stage = stage
        self._step = step
        self._families = families
        self._home = step.home
        self._folder = stage.outputs(step.home)

    @property
    def _settings(self) -> Datasets:
        return self._step.settings.datasets

    def _hold_outs(self) -> list[Rule]:
        return hold_outs(GENERAL_SPLIT, self._settings.validation)

    def is_current(self) -> bool:
        trigger = self._trigger()
        manifest = self._stage.manifest_if_sound(self._home, Partition(self.name))
        if manifest is None:
            return not self._stage.manifest_path(self._home, Partition(self.name)).exists() and not self._has_anything()
        summary = Summary.of(manifest)
        if summary.damaged or summary.held or summary.trigger != trigger:
            return False
        keep = self._settings.keep_versions
        return all(
            is_settled(Versions(self._folder / dataset.name), self._home.root / dataset.path, keep, self._evaluated())
            for dataset in summary.datasets
        )

    def _evaluated(self) -> frozenset[Path]:
        return evaluated_versions(self._home) if self._settings.keep_versions else frozenset()

    def _has_anything(self) -> bool:
        """Whether there is a dataset, or an export to make one of."""
        if Versions(self._folder / self.name).folder.exists():
            return True
        return any(row.folder for task in self.tasks for row in manifests_of(self._home, task).exports.rows)

    def _trigger(self) -> str:
        inputs = []
        for task in self.tasks:
            sources, exports = manifests_of(self._home, task)
            places = [(row.details.path, row.details.keep_failed, row.details.inherited) for row in sources.rows]
            seals = [row.details.seal for row in exports.rows]
            inputs.append([task, sources.data_version, exports.data_version, places, seals])
        settings = self._settings
        unstated = {"combined", "layout"} if settings.layout == "per_episode" else {"combined"}
        return digest(builder.VERSION, settings.model_dump(exclude=unstated), inputs)

    def build(self) -> int:
        """Returns how many episodes were written. Raises `SourceUnavailable` if the dataset has to stay as it is."""
        partition = Partition(self.name)
        trigger = self._trigger()  # first, so that it cannot cover a change made during the build
        before = self._stage.salvaged(self._home, partition)
        earlier = Summary.of(before)
        members = Members.of(Versions(self._folder / self.name))
        offer = gather_offer(self._step, self._families, self.tasks, members, self._hold_outs())
        anew = self._step.force or earlier.damaged
        options = BuildOptions(
            self._settings, home=self._home.root, anew=anew, layout=self._settings.layout, evaluated=self._evaluated()
        )
        try:
            builds, rows = self._build_from(offer, members, options)
        except MemberAtRisk as error:
            if any(why.kind != Omission.DAMAGED for why in error.left_out.values()):
                raise
            key = next(iter(error.left_out))
            raise SourceUnavailable(
                f"The export of {key} is damaged. Materialize `accepted_exports` first. If its recording is "
                "damaged too, restore or exclude it."
            ) from None
        except VersionRefused as refusal:
            refused = Refused(refusal.name, _messages(refusal.findings, Severity.ERROR))
            summary = replace(earlier, trigger=trigger, refused=[refused], held=[])
            self._stage.save(self._home, partition, replace(before, summary=summary.stored()))
            return 0
        if earlier.damaged:
            self._mend_older_versions(builds)
        summary = Summary(trigger, [self._described(build, earlier) for build in builds if build.path])
        self._stage.save(self._home, partition, Manifest(rows, summary=summary.stored()))
        return sum(build.written for build in builds)

    def _build_from(
        self, offer: Offer, members: Members, options: BuildOptions
    ) -> tuple[list[Build], list[Row[Member]]]:
        """Also returns the manifest's rows."""
        builds = build_datasets(self._folder / self.name, offer, options)
        return builds, _rows(builds, offer)

    def rehearse(self, foreseen: Foreseen) -> None:
        """Adds to `foreseen` what `build` would do, and raises like it."""
        partition = Partition(self.name)
        versions = Versions(self._folder / self.name)
        before = self._stage.salvaged(self._home, partition)
        prospects = gather_prospects(self._step, self._families, self.tasks, Members.of(versions), self._hold_outs())
        foreseen.unknown += self._foresee_choice(prospects)
        rows = foreseen_rows(self._step, self.name, prospects, before, self._settings.validation)
        changed, whys = changed_members(prospects, rows, before, self._why_rewritten(versions, Summary.of(before)))
        foreseen.rows += changed
        foreseen.whys |= whys
        if changed:
            foreseen.unknown.append(MISFITS)
        summary = foreseen_summary(self._trigger(), before, rows, changed)
        self._stage.save(self._home, partition, Manifest(rows, summary=summary.stored()))

    def _foresee_choice(self, prospects: list[Prospect]) -> list[str]:
        """Marks those that would be left out or written anew. Returns what cannot be known."""
        note_stale_entries(prospects)
        return []

    def _why_rewritten(self, versions: Versions, earlier: Summary) -> Why | None:
        """If every episode would be written again."""
        previous = newest(versions)
        if previous is None:
            return None
        if self._has_other_form(previous.record):
            return Why(Ground.SETTING, "The dataset's `format`, `names`, `layout` or `tracing` has changed.")
        for dataset in earlier.datasets:
            path = self._home.root / dataset.path
            if earlier.damaged or not lineage.is_intact(path, versions.sound_files()):
                return Why(Ground.REPAIR, "Files of the current version are missing or damaged.")
        return None

    def _has_other_form(self, record: lineage.Record) -> bool:
        settings = self._settings
        return (record.format, record.names, record.packed) != (
            settings.format,
            settings.names,
            settings.layout == "packed",
        )

    def hold(self, reason: str) -> None:
        """Notes why it stays as it is, so that the status and the checks show it."""
        manifest = self._stage.salvaged(self._home, Partition(self.name))
        summary = replace(Summary.of(manifest), held=[reason])
        self._stage.save(self._home, Partition(self.name), replace(manifest, summary=summary.stored()))

    def _mend_older_versions(self, builds: list[Build]) -> None:
        for build in builds:
            versions = Versions(self._folder / build.name)
            with versions.lock():
                mend_versions(versions)

    def _described(self, build: Build, earlier: Summary) -> Dataset:
        """A version that was current already keeps what was noted when it was published."""
        assert build.path is not None and build.record is not None
        path = self._home.stored(build.path)
        noted = [warning for dataset in earlier.datasets if dataset.path == path for warning in dataset.warnings]
        warnings = [*noted, *build.notes, *_messages(build.findings, Severity.WARNING)]
        return Dataset(
            name=build.name,
            path=path,
            fingerprint=build.record.fingerprint,
            format=build.record.format,
            episodes=build.record.episodes,
            frames=build.record.frames,
            errors=_messages(build.findings, Severity.ERROR),
            warnings=list(dict.fromkeys(warnings)),
        )


def _messages(findings: list[Finding], severity: Severity) -> list[str]:
    return [finding.message for finding in findings if finding.severity == severity]


def _rows(builds: list[Build], offer: Offer) -> list[Row[Member]]:
    names = {candidate.key: variant_name(candidate.name, candidate.variant) for candidate in offer.candidates}
    rows = []
    for build in builds:
        fingerprint = build.record.fingerprint if build.record else ""
        for index, key in enumerate(build.included):
            rows.append(Row(key, names[key], Member(build.name, index), Outcome.INCLUDED, fingerprint=fingerprint))
        for key, why in build.left_out.items():
            rows.append(Row(key, names[key], Member(build.name), Outcome(why.state), why.reason))
    return rows
