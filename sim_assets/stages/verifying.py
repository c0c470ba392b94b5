"""Reading stored outputs back against their hashes. What is damaged is marked, so that the next run rebuilds it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import folder_checksum
from sim_assets.common.parallel import ordered_map
from sim_assets.datasets.mending import mend_versions
from sim_assets.datasets.versions import FOLDER, Versions
from sim_assets.exports.publishing import has_its_hashes
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.stages import assembling, collecting, exporting
from sim_assets.stages.context import Context
from sim_assets.stages.promoted import goldens_of
from sim_assets.stages.stage import EpisodeStage, has_outputs
from sim_assets.stages.stages import STAGES


@dataclass(frozen=True)
class Damage:
    path: Path
    rebuilt: bool
    """False for what cannot be made again: a recording, a golden set, or a file that only old versions have."""


def verify_outputs(context: Context) -> list[Damage]:
    home, found = context.home, list[Damage]()
    for partition in home.partitions(collecting.ASSET):
        rows = [row for row in home.manifest(collecting.ASSET, partition).rows if row.checksum]
        found += [Damage(home.root / str(row.folder), False) for row in _unsound(context, collecting.ASSET, rows)]
    for asset, stage in STAGES.items():
        for partition in home.partitions(asset) if isinstance(stage, EpisodeStage) and stage.owns_outputs else ():
            found += _of_partition(context, asset, partition)
            context.progress(f"Verifying {asset} {partition}", 0, 1)
    for partition in home.partitions(assembling.ASSET):
        with home.lock(assembling.ASSET, partition.family):
            manifest = home.manifest(assembling.ASSET, partition)
            for dataset in manifest.summary.get("datasets", []):
                versions = Versions(home.outputs(assembling.ASSET) / dataset["name"])
                damage = _of_dataset(versions)
                if versions.current() in damage:
                    marked = Manifest(manifest.rows, manifest.summary | {"damaged": True})
                    home.save_manifest(assembling.ASSET, partition, marked)
                found += damage.values()
    goldens = goldens_of(home)
    for golden in (each for name in goldens.names() for each in goldens.versions(name)):
        try:
            golden.require_intact()
        except SimAssetsError:
            found.append(Damage(golden.path, False))
    return found


def after_rebuilding(context: Context, found: list[Damage]) -> list[Damage]:
    """A dataset version is whole again only where its successor came out the same, so those are read once more."""
    datasets = context.home.outputs(assembling.ASSET)

    def version_of(damage: Damage) -> tuple[str, ...]:
        inside = damage.path.is_relative_to(datasets / FOLDER)
        return damage.path.relative_to(datasets / FOLDER).parts[:2] if inside else ()

    names = {version[0] for version in map(version_of, found) if version}
    left = {version_of(each): each for name in names for each in _of_dataset(Versions(datasets / name)).values()}
    return [left.get(version_of(each), each) for each in found]


def _of_partition(context: Context, asset: str, partition: Partition) -> list[Damage]:
    home = context.home
    with home.lock(asset, *partition):
        manifest = home.manifest(asset, partition)
        damaged = {
            row.key: replace(row, trigger="", details=row.details | {"damaged": True})
            for row in _unsound(context, asset, manifest.rows)
        }
        home.save_manifest(asset, partition, replace(manifest, rows=list((manifest.by_key() | damaged).values())))
    return [Damage(home.root / str(row.folder), True) for row in damaged.values()]


def _unsound(context: Context, asset: str, rows: list[Row]) -> list[Row]:
    sound = ordered_map(partial(_is_sound, context, asset), rows)
    return [row for row, intact in zip(rows, sound, strict=True) if not intact]


def _is_sound(context: Context, asset: str, row: Row) -> bool:
    if row.folder is None or not has_outputs(context, row):
        return row.folder is None
    folder = context.home.root / row.folder
    try:
        if asset != exporting.ASSET:
            return folder_checksum(folder, row.files) == row.checksum
        return has_its_hashes(folder)
    except (SimAssetsError, OSError):
        return False


def _of_dataset(versions: Versions) -> dict[Path, Damage]:
    """By version. What the current one shares with an older one is mended when it is built again."""
    with versions.lock():
        damaged, current = mend_versions(versions), versions.current()
    remade = {each.record for each in damaged if each.version == current and each.record}
    found: dict[Path, Damage] = {}
    for version, name, record, mended in damaged:
        rebuilt = mended or version == current or record in remade
        if version not in found or (found[version].rebuilt and not rebuilt):
            found[version] = Damage(version / name, rebuilt)
    return found
