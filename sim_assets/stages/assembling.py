"""`lerobot_datasets`: a family's dataset, and any combined dataset that the family is part of."""

import re
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from sim_assets.common.errors import InvalidEpisode, SimAssetsError, SourceUnavailable
from sim_assets.common.fingerprint import digest
from sim_assets.datasets import builder, lineage
from sim_assets.datasets.builder import Build, Target
from sim_assets.datasets.selection import Candidate
from sim_assets.datasets.split import build_split
from sim_assets.datasets.validation import validate_dataset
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
        return Manifest([row for part in parts for row in part.rows], {"datasets": datasets})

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
        inputs.append([cell, exports.data_version, paths, [row.details.get("written_ns") for row in exports.rows]])
    return digest(builder.VERSION, context.settings.datasets.model_dump(exclude={"combined"}), inputs)


def _is_current(context: Context, name: str, families: list[str]) -> bool:
    summary = context.home.manifest(ASSET, Partition(name)).summary
    if summary.get("damaged") or summary.get("trigger") != _trigger(context, families):
        return False
    for dataset in summary["datasets"]:
        versions, path = (Versions(context.home.outputs(ASSET) / dataset["name"]), context.home.root / dataset["path"])
        if versions.current() != path or not lineage.is_intact(path):
            return False
        if versions.prunable(context.settings.datasets.keep_versions):
            return False
    return True


def _kind_of(row: Row) -> str:
    """A few words under which the card counts the episode, free of file names."""
    if row.outcome in ("invalid", "incomplete"):
        return row.outcome.capitalize()
    reason = row.reason or "Rejected"
    return re.split(r"\.(?: |$)" if reason.startswith("Unsuccessful") else r"[.:;(]", reason)[0].strip()[:80]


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


def _gather(context: Context, families: list[str]) -> tuple[list[Candidate], Counter[str]]:
    home, candidates, dropped = context.home, [], Counter[str]()
    for cell in _cells(context, families):
        sources = home.manifest(inspecting.ASSET, cell).by_key()
        for row in home.manifest(exporting.ASSET, cell).rows:
            source = sources.get(row.key)
            if row.folder is None:
                dropped[_kind_of(source if source and row.outcome == "skipped" else row)] += 1
                continue
            trajectory = _open_current(context, cell, row, source)
            path = source.details["path"] if source else trajectory.provenance and trajectory.provenance.source
            keeps_failed = bool(source and source.details["keep_failed"])
            candidates.append(
                Candidate(f"{cell}/{row.key}", trajectory, *cell, row.name, str(path), row.folder, keeps_failed)
            )
    return candidates, dropped


def _build(context: Context, name: str, families: list[str]) -> int:
    home, settings = context.home, context.settings.datasets
    candidates, dropped = _gather(context, families)
    versions = Versions(home.outputs(ASSET) / name)
    before = home.manifest(ASSET, Partition(name)).summary
    anew = ASSET in context.forced or "damaged" in before
    target = Target(
        versions, settings.format, settings.names, keep_versions=settings.keep_versions, home=home.root, anew=anew
    )
    builds = build_split(target, candidates, dropped, settings.validation)
    earlier = {each["path"]: each for each in before.get("datasets", [])}
    for dataset in builds if "damaged" in before else ():
        with (rebuilt := Versions(home.outputs(ASSET) / dataset)).lock():
            rebuilt.mend()

    names = {candidate.key: candidate.name for candidate in candidates}
    del candidates  # reading the result back then needs no memory of its own
    rows, datasets, written = [], [], 0
    for dataset, build in builds.items():
        blank = {
            key: Row(key, names[key], "included", details={"dataset": dataset})
            for key in [*build.included, *build.left_out]
        }
        if build.path:
            datasets.append(earlier.get(home.stored(build.path)) or _describe(context, dataset, build.path, build))
            written += len(build.included) - build.first_written
        for index, key in enumerate(build.included):
            details = {"dataset": dataset, "episode_index": index}
            rows.append(replace(blank[key], fingerprint=datasets[-1]["fingerprint"], details=details))
        rows += [replace(blank[key], outcome=out.state, reason=out.reason) for key, out in build.left_out.items()]
    summary = {"trigger": _trigger(context, families), "datasets": datasets}
    home.save_manifest(ASSET, Partition(name), Manifest(rows, summary))
    return written


def _describe(context: Context, name: str, path: Path, build: Build) -> dict[str, Any]:
    record = lineage.read_record(path)
    # Only what this version wrote is read back; the rest was checked when it was written.
    findings = validate_dataset(path, episodes=range(build.first_written, record.episodes), decode=False)
    return {
        "name": name,
        "path": context.home.stored(path),
        "fingerprint": record.fingerprint,
        "format": record.format,
        "episodes": record.episodes,
        "frames": record.frames,
        "errors": [each.message for each in findings if each.severity == "error"],
        "warnings": [
            *build.notes,
            *(each.message.removeprefix(str(path)).lstrip("/: ") for each in findings if each.severity == "warning"),
        ],
    }


STAGE = DatasetStage()
