"""`accepted_exports`: a `traj_*` folder for each accepted episode that passes the frame screen."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.fingerprint import changed_file, digest
from sim_assets.common.names import short_hash
from sim_assets.common.textfiles import UnreadableText
from sim_assets.exports import layout
from sim_assets.exports.layout import ExportRecord
from sim_assets.exports.publishing import publish_export
from sim_assets.exports.reader import read_record
from sim_assets.exports.screen import flags, require_passing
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


def _intact_record(folder: Path) -> ExportRecord | None:
    try:
        record = read_record(folder)
    except UnreadableText:
        return None
    return record if record and not changed_file(folder, record.files, folder / layout.RECORD) else None


def _is_intact(context: Context, row: Row) -> bool:
    if row.folder is None:
        return True
    folder = f"{context.home.root}/{row.folder}"
    try:
        found = [os.stat(f"{folder}/{name}") for name in row.files]
    except OSError:
        return False
    if [status.st_size for status in found] != list(row.files.values()):
        return False
    newest = max(status.st_mtime_ns for status in found)
    return newest == row.details["written_ns"] or _intact_record(Path(folder)) is not None


def _rendered(context: Context, partition: Partition, source: Row) -> Path:
    row = context.home.manifest(RENDERS, partition).by_key().get(source.key)
    if row and row.folder and row.details["of"] == source.fingerprint and has_outputs(context, row):
        return context.home.root / row.folder
    why = row.reason if row and row.outcome in ("failed", "invalid") else f"Materialize `{RENDERS}` first."
    raise SourceUnavailable(f"{partition}/{source.name}: waits for its rendered pictures. {why}")


def _export(context: Context, partition: Partition, source: Row, folder: Path, anew: bool, row: Row) -> Row:
    settings = context.settings
    record = None if anew else _intact_record(folder)
    if record and record.fingerprint == row.fingerprint:  # after a kill, or with new screen settings
        require_passing(record, settings.screen)
    else:
        episode = inspecting.reopen(context, partition, source)
        if source.details["rerender"]:
            episode = with_rendered_pictures(episode, _rendered(context, partition, source))
        facts = {"fingerprint": row.fingerprint, "stamp": source.details["stamp"]}
        record = publish_export(episode, folder, settings.export, settings.screen, **facts, accepted=True)
    details = {
        "steps": record.length,
        "cameras": len(record.videos),
        "prompt": source.details["prompt"],
        "written_ns": (folder / layout.RECORD).stat().st_mtime_ns,
    }
    return with_outputs(replace(row, details=details, warnings=flags(record)), context, folder, "exported", checksum="")


STAGE = EpisodeStage(ASSET, "Exporting", _plan, is_intact=_is_intact, delivered="exported")
