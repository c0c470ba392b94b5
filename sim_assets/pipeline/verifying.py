"""Reading stored outputs back against their hashes. What is damaged is marked, so that the next run rebuilds it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sim_assets.datasets.versions import FOLDER, Versions
from sim_assets.errors import EpisodeProblem, SimAssetsError, SourceUnavailable
from sim_assets.exports.reader import read_record
from sim_assets.parallel import ordered_map
from sim_assets.pipeline import assembling, collecting, exporting, inspecting
from sim_assets.pipeline.context import Context
from sim_assets.pipeline.stage import EpisodeStage, has_outputs
from sim_assets.pipeline.stages import STAGES
from sim_assets.qa.goldens import Goldens
from sim_assets.store.fingerprint import changed_file, folder_checksum
from sim_assets.store.manifest import Manifest, Partition, Row


@dataclass(frozen=True)
class Damage:
    path: Path
    rebuilt: bool
    """False for what cannot be made again: a recording, a golden set, or a file that only old versions have."""


def verify_outputs(context: Context) -> list[Damage]:
    home, found = context.home, list[Damage]()
    for partition in home.partitions(collecting.ASSET):
        rows = home.manifest(inspecting.ASSET, partition).rows
        found += filter(None, ordered_map(partial(_of_recording, context, partition), rows))
    for asset, stage in STAGES.items():
        for partition in home.partitions(asset) if isinstance(stage, EpisodeStage) and stage.owns_outputs else ():
            found += _of_partition(context, asset, partition)
            context.progress(f"Verifying {asset} {partition}", 0, 1)
    for partition in home.partitions(assembling.ASSET):
        with home.lock(assembling.ASSET, partition.family):
            manifest = home.manifest(assembling.ASSET, partition)
            names = [dataset["name"] for dataset in manifest.summary.get("datasets", [])]
            damage = [each for name in names for each in _of_dataset(Versions(home.outputs(assembling.ASSET) / name))]
            if any(each.rebuilt for each in damage):
                marked = Manifest(manifest.rows, manifest.summary | {"damaged": True})
                home.save_manifest(assembling.ASSET, partition, marked)
            found += damage
    goldens = Goldens(home)
    for golden in (each for name in goldens.names() for each in goldens.versions(name)):
        try:
            golden.require_intact(thorough=True)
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
    left = {version_of(each): each for name in names for each in _of_dataset(Versions(datasets / name))}
    return [left.get(version_of(each), each) for each in found]


def _of_recording(context: Context, partition: Partition, row: Row) -> Damage | None:
    """A collected episode that someone has edited is simply a changed source. Damage leaves no mark on its files."""
    location = inspecting.location_of(context, partition, row)
    if "content" not in row.details or not location.path.is_relative_to(context.home.outputs(collecting.ASSET)):
        return None
    try:
        sound = inspecting.reopen(context, partition, row).content_digest() == row.details["content"]
    except EpisodeProblem:
        sound = False
    except SourceUnavailable:
        return None
    return None if sound else Damage(location.path, False)


def _of_partition(context: Context, asset: str, partition: Partition) -> list[Damage]:
    home = context.home
    with home.lock(asset, *partition):
        manifest = home.manifest(asset, partition)
        sound = ordered_map(partial(_is_sound, context, asset), manifest.rows)
        damaged = {
            row.key: replace(row, trigger="", details=row.details | {"damaged": True})
            for row, intact in zip(manifest.rows, sound, strict=True)
            if not intact
        }
        home.save_manifest(asset, partition, replace(manifest, rows=list((manifest.by_key() | damaged).values())))
    return [Damage(home.root / str(row.folder), True) for row in damaged.values()]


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


def _of_dataset(versions: Versions) -> list[Damage]:
    """One finding per version. What the current one shares with an older one is mended when it is built again."""
    with versions.lock():
        damaged, current = versions.mend(), versions.current()
    remade = {record for version, _, record in damaged if version == current and record}
    found: dict[Path, Damage] = {}
    for version, name, record in damaged:
        rebuilt = version == current or record in remade
        if version not in found or (found[version].rebuilt and not rebuilt):
            found[version] = Damage(version / name, rebuilt)
    return list(found.values())
