"""`accepted_exports`: a `traj_*` folder for each accepted episode that passes the frame screen."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.fingerprint import digest
from sim_assets.common.names import short_hash
from sim_assets.datasets.versions import Versions
from sim_assets.episodes.model import Episode
from sim_assets.exports import layout
from sim_assets.exports.options import ExportOptions
from sim_assets.exports.publishing import ExportSource, update_export
from sim_assets.exports.seals import is_as_sealed
from sim_assets.exports.writer import export_fingerprint
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.simulation.rerendered import with_rendered_pictures
from sim_assets.stages import inspecting
from sim_assets.stages.context import Context
from sim_assets.stages.simulating import RENDERS
from sim_assets.stages.stage import EpisodeStage, Work, has_outputs, skipped, with_outputs

ASSET = "accepted_exports"


def _plan(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    settings, plan = context.settings, []
    sources = context.home.manifest(inspecting.ASSET, partition)
    keys, damaged = sources.by_key(), {row.key for row in earlier.rows if row.details.get("damaged")}
    outputs, screen = context.home.outputs(ASSET, partition), settings.screen.model_dump()
    for source in sources.rows:
        if source.outcome != "accepted":
            plan.append(skipped(source))
            continue
        name = layout.folder_name(source.key)
        if f"attempt_{source.key}" in keys:  # which has the same folder name
            name = f"{name}_{short_hash(source.key)}"
        fingerprint = export_fingerprint(source.fingerprint, settings.export)
        row = Row(source.key, source.name, "", fingerprint=fingerprint, trigger=digest(fingerprint, screen))
        anew = ASSET in context.forced or source.key in damaged
        plan.append(Work(row, partial(_export, context, partition, source, outputs / name, anew)))
    return plan


def _is_intact(context: Context, row: Row) -> bool:
    if row.folder is None:
        return True
    family = Path(row.folder).parts[1]
    linked = Versions(context.home.outputs("lerobot_datasets") / family).sound_files()
    return "seal" in row.details and is_as_sealed(context.home.root / row.folder, row.details["seal"], linked)


def _rendered(context: Context, partition: Partition, source: Row) -> Path:
    row = context.home.manifest(RENDERS, partition).by_key().get(source.key)
    if row and row.folder and row.details["of"] == source.fingerprint and has_outputs(context, row):
        return context.home.root / row.folder
    why = row.reason if row and row.outcome in ("failed", "invalid") else f"Materialize `{RENDERS}` first."
    raise SourceUnavailable(f"{partition}/{source.name}: waits for its rendered pictures. {why}")


def _episode(context: Context, partition: Partition, source: Row) -> Episode:
    episode = inspecting.reopen(context, partition, source)
    if source.details["rerender"]:
        return with_rendered_pictures(episode, _rendered(context, partition, source))
    return episode


def _export(context: Context, partition: Partition, source: Row, folder: Path, anew: bool, row: Row) -> Row:
    exported = update_export(
        folder,
        ExportSource(row.fingerprint, source.details["stamp"], partial(_episode, context, partition, source)),
        ExportOptions(context.settings.export, context.settings.screen, anew=anew),
    )
    details = {
        "steps": exported.record.length,
        "cameras": len(exported.record.videos),
        "prompt": source.details["prompt"],
        "seal": exported.seal,
    }
    row = replace(row, details=details, warnings=exported.warnings)
    return with_outputs(row, context, folder, "exported", checksum="")


STAGE = EpisodeStage(ASSET, "Exporting", _plan, is_intact=_is_intact, delivered="exported")
