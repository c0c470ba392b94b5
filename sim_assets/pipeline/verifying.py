"""Reading stored outputs back against their hashes. What is damaged is marked, so that the next run rebuilds it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sim_assets.datasets import lineage
from sim_assets.datasets.versions import Versions
from sim_assets.errors import SimAssetsError
from sim_assets.exports.reader import read_record
from sim_assets.parallel import ordered_map
from sim_assets.pipeline import assembling, exporting
from sim_assets.pipeline.context import Context
from sim_assets.pipeline.stage import EpisodeStage, has_outputs
from sim_assets.pipeline.stages import STAGES
from sim_assets.qa.goldens import Goldens
from sim_assets.store.fingerprint import changed_file, folder_checksum
from sim_assets.store.manifest import Manifest, Row


@dataclass(frozen=True)
class Damage:
    path: Path
    rebuilt: bool
    """False for what cannot be made again: a golden set, or a dataset version that is no longer current."""


def verify_outputs(context: Context) -> list[Damage]:
    home, found = context.home, []
    for asset, stage in STAGES.items():
        for partition in home.partitions(asset) if isinstance(stage, EpisodeStage) and stage.owns_outputs else ():
            with home.lock(asset, *partition):
                manifest = home.manifest(asset, partition)
                sound = list(ordered_map(partial(_is_sound, context, asset), manifest.rows))
                rows = [
                    row if intact else replace(row, trigger="", details=row.details | {"damaged": True})
                    for row, intact in zip(manifest.rows, sound, strict=True)
                ]
                home.save_manifest(asset, partition, replace(manifest, rows=rows))
                found += [
                    Damage(home.root / str(row.folder), True)
                    for row, intact in zip(rows, sound, strict=True)
                    if not intact
                ]
            context.progress(f"Verifying {asset} {partition}", 0, 1)
    for partition in home.partitions(assembling.ASSET):
        with home.lock(assembling.ASSET, partition.family):
            manifest = home.manifest(assembling.ASSET, partition)
            damage = [
                each
                for dataset in manifest.summary.get("datasets", [])
                for each in _of_dataset(context, dataset["name"])
            ]
            if any(each.rebuilt for each in damage):
                home.save_manifest(
                    assembling.ASSET, partition, Manifest(manifest.rows, manifest.summary | {"damaged": True})
                )
            found += damage
    goldens = Goldens(home)
    for golden in (each for name in goldens.names() for each in goldens.versions(name)):
        try:
            golden.require_intact(thorough=True)
        except SimAssetsError:
            found.append(Damage(golden.path, False))
    return found


def _is_sound(context: Context, asset: str, row: Row) -> bool:
    if row.folder is None or not has_outputs(context, row):
        return row.folder is None
    folder = context.home.root / row.folder
    if asset != exporting.ASSET:
        return folder_checksum(folder, row.files) == row.checksum
    try:
        return (record := read_record(folder)) is not None and changed_file(folder, record.files, None) is None
    except SimAssetsError:
        return False


def _of_dataset(context: Context, name: str) -> list[Damage]:
    versions, sound, found = Versions(context.home.outputs(assembling.ASSET) / name), set[object](), []
    for path in versions.all():
        try:
            files = lineage.read_files(path)
            # Versions share most of their files, and each is read once.
            identities = {file: ((path / file).stat().st_ino, record) for file, record in files.items()}
            changed = changed_file(
                path, {file: files[file] for file, identity in identities.items() if identity not in sound}, None
            )
        except (SimAssetsError, OSError):
            changed = path
        if changed:
            found.append(Damage(changed, path == versions.current()))
        else:
            sound.update(identities.values())
    return found
