"""`lerobot_datasets`: a family's dataset, and any combined dataset that the family is part of."""

from collections import Counter
from contextlib import ExitStack
from typing import Any

from sim_assets.common.errors import InvalidEpisode, SimAssetsError, SourceUnavailable
from sim_assets.common.fingerprint import digest
from sim_assets.datasets import builder
from sim_assets.datasets.builder import Build, VersionRefused, build_datasets, is_settled
from sim_assets.datasets.candidates import Candidate, Offer
from sim_assets.datasets.findings import Finding, Severity
from sim_assets.datasets.mending import mend_versions
from sim_assets.datasets.omissions import Omission
from sim_assets.datasets.options import BuildOptions
from sim_assets.datasets.selection import MemberAtRisk
from sim_assets.datasets.versions import Versions
from sim_assets.exports.reader import Trajectory, open_trajectory
from sim_assets.exports.writer import export_fingerprint
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.stages import exporting, inspecting
from sim_assets.stages.context import Context
from sim_assets.stages.stage import Update

ASSET = "lerobot_datasets"


def groups_of(context: Context, family: str) -> dict[str, list[str]]:
    """The datasets that `family` feeds, each with all its families."""
    combined = context.settings.datasets.combined
    if family in combined:
        raise SimAssetsError(
            f"{context.home.settings_path}: `datasets.combined.{family}` has the name of a family. Rename it."
        )
    return {family: [family]} | {name: families for name, families in combined.items() if family in families}


class DatasetStage:
    def manifest(self, context: Context, partition: Partition) -> Manifest:
        parts = [context.home.manifest(ASSET, Partition(name)) for name in groups_of(context, partition.family)]
        datasets = [dataset for part in parts for dataset in part.summary.get("datasets", [])]
        refused = [version for part in parts for version in part.summary.get("refused", [])]
        return Manifest([row for part in parts for row in part.rows], {"datasets": datasets, "refused": refused})

    def is_current(self, context: Context, partition: Partition) -> bool:
        return all(_is_current(context, *group) for group in groups_of(context, partition.family).items())

    def update(self, context: Context, partition: Partition) -> Update:
        redone, postponed = 0, []
        for name, families in groups_of(context, partition.family).items():
            with ExitStack() as locks:
                locks.enter_context(context.home.lock(ASSET, name))
                # An export that is being replaced must not be mistaken for one that was withdrawn.
                for cell in _cells(context, families):
                    locks.enter_context(context.home.lock(exporting.ASSET, *cell))
                if ASSET in context.forced or not _is_current(context, name, families):
                    context.progress(f"Building the dataset {name}", 0, 1)
                    try:
                        redone += _build(context, name, families)
                    except SourceUnavailable as error:
                        postponed.append(f"The dataset {name} stays as it is. {error}")
                    context.progress(f"Building the dataset {name}", 1, 1)
        return Update(self.manifest(context, partition), redone, postponed)


def _cells(context: Context, families: list[str]) -> list[Partition]:
    return [cell for cell in context.home.partitions(exporting.ASSET) if cell.family in families]


def _trigger(context: Context, families: list[str]) -> str:
    home, inputs = context.home, []
    for cell in _cells(context, families):
        exports = home.manifest(exporting.ASSET, cell)
        paths = [
            (row.details["path"], row.details["keep_failed"]) for row in home.manifest(inspecting.ASSET, cell).rows
        ]
        inputs.append([cell, exports.data_version, paths, [row.details.get("seal") for row in exports.rows]])
    return digest(builder.VERSION, context.settings.datasets.model_dump(exclude={"combined"}), inputs)


def _is_current(context: Context, name: str, families: list[str]) -> bool:
    summary = context.home.manifest(ASSET, Partition(name)).summary
    if summary.get("damaged") or summary.get("trigger") != _trigger(context, families):
        return False
    for dataset in summary["datasets"]:
        versions, path = (Versions(context.home.outputs(ASSET) / dataset["name"]), context.home.root / dataset["path"])
        if not is_settled(versions, path, context.settings.datasets.keep_versions):
            return False
    return True


def _omission(row: Row, source: Row | None) -> Omission:
    """Why the episode has no export."""
    if row.outcome == "rejected":
        return Omission.SCREENED
    outcome = source.outcome if source and row.outcome == "skipped" else row.outcome
    if outcome == "incomplete":
        return Omission.INCOMPLETE
    if outcome != "rejected" or source is None:
        return Omission.INVALID
    if source.reason == inspecting.EXCLUDED:
        return Omission.EXCLUDED
    return Omission.UNSUCCESSFUL if source.details.get("success") is False else Omission.NOT_ACCEPTED


def _open_current(context: Context, cell: Partition, row: Row, source: Row | None) -> Trajectory:
    """Leaving out an export that only needs to be made again would renumber the episodes after it."""
    folder, export = context.home.root / str(row.folder), context.settings.export
    remedy = (
        f"Materialize `{exporting.ASSET}` for {cell} first. If its source is out of reach, mount that, or add "
        f"{cell}/{row.name} to `exclude`."
    )
    if source and source.outcome == "accepted":
        read_as = [source.details["options"][key] for key in ("state_field", "action_source")]
        current = row.fingerprint == export_fingerprint(source.fingerprint, export)
        if not current or read_as != [export.state_field, export.action_source]:
            raise SourceUnavailable(f"{folder}: is outdated. {remedy}")
    try:
        return open_trajectory(folder)
    except (InvalidEpisode, SourceUnavailable):
        raise SourceUnavailable(f"{folder}: is missing or damaged. {remedy}") from None


def _gather(context: Context, families: list[str]) -> Offer:
    home, candidates, dropped = context.home, [], Counter[Omission]()
    for cell in _cells(context, families):
        sources = home.manifest(inspecting.ASSET, cell).by_key()
        for row in home.manifest(exporting.ASSET, cell).rows:
            source = sources.get(row.key)
            if row.folder is None:
                dropped[_omission(row, source)] += 1
                continue
            trajectory = _open_current(context, cell, row, source)
            path = source.details["path"] if source else trajectory.provenance and trajectory.provenance.source
            keeps_failed = bool(source and source.details["keep_failed"])
            key, seal = f"{cell}/{row.key}", row.details.get("seal")
            candidates.append(
                Candidate(key, trajectory, *cell, row.name, str(path), row.folder, keeps_failed, seal=seal)
            )
    return Offer(candidates, not_offered=dropped)


def _build(context: Context, name: str, families: list[str]) -> int:
    home = context.home
    offer = _gather(context, families)
    before = home.manifest(ASSET, Partition(name))
    was_damaged = "damaged" in before.summary
    options = BuildOptions(context.settings.datasets, home=home.root, anew=ASSET in context.forced or was_damaged)
    try:
        builds = build_datasets(home.outputs(ASSET) / name, offer, options)
    except MemberAtRisk as error:
        if all(why.kind is Omission.DAMAGED for why in error.left_out.values()):
            key = next(iter(error.left_out))
            raise SourceUnavailable(f"The export of {key} is damaged. Materialize `{exporting.ASSET}` first.") from None
        raise
    except VersionRefused as refusal:
        refused = {"name": refusal.name, "errors": _messages(refusal.findings, Severity.ERROR)}
        summary = {"datasets": [], **before.summary, "trigger": _trigger(context, families), "refused": [refused]}
        home.save_manifest(ASSET, Partition(name), Manifest(before.rows, summary))
        return 0
    for build in builds if was_damaged else ():
        rebuilt = Versions(home.outputs(ASSET) / build.name)
        with rebuilt.lock():
            mend_versions(rebuilt)

    names = {candidate.key: candidate.name for candidate in offer.candidates}
    rows = []
    for build in builds:
        fingerprint = build.record.fingerprint if build.record else ""
        for index, key in enumerate(build.included):
            details = {"dataset": build.name, "episode_index": index}
            rows.append(Row(key, names[key], "included", fingerprint=fingerprint, details=details))
        for key, out in build.left_out.items():
            rows.append(Row(key, names[key], out.state, out.reason, details={"dataset": build.name}))
    datasets = [_describe(context, build) for build in builds if build.path]
    summary = {"trigger": _trigger(context, families), "datasets": datasets}
    home.save_manifest(ASSET, Partition(name), Manifest(rows, summary))
    return sum(build.written for build in builds)


def _messages(findings: list[Finding], severity: Severity) -> list[str]:
    return [finding.message for finding in findings if finding.severity is severity]


def _describe(context: Context, build: Build) -> dict[str, Any]:
    assert build.path and build.record
    return {
        "name": build.name,
        "path": context.home.stored(build.path),
        "fingerprint": build.record.fingerprint,
        "format": build.record.format,
        "episodes": build.record.episodes,
        "frames": build.record.frames,
        "errors": _messages(build.findings, Severity.ERROR),
        "warnings": [*build.notes, *_messages(build.findings, Severity.WARNING)],
    }


STAGE = DatasetStage()
