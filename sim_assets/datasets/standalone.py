"""`to-lerobot` without a home: one family of an export folder, or several, into a dataset."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sim_assets.common.errors import InvalidEpisode, SimAssetsError
from sim_assets.common.names import natural_key, safe_name
from sim_assets.common.paths import resolve
from sim_assets.common.publish import refuse_inside
from sim_assets.common.textfiles import validate
from sim_assets.datasets.builder import Build, build_datasets
from sim_assets.datasets.candidates import Candidate, Offer, Unopened, newest
from sim_assets.datasets.omissions import LeftOut, Omission
from sim_assets.datasets.options import BuildOptions, Datasets
from sim_assets.datasets.renames import held_out_before
from sim_assets.datasets.validating.findings import Finding
from sim_assets.datasets.versions import Versions
from sim_assets.episodes.formats.source.manifest import MANIFEST
from sim_assets.exports.reader import Trajectory, open_trajectory

_UNSUCCESSFUL = "Unsuccessful, and no acceptance rule chose it. To keep failures, export with --keep-failed."


@dataclass(frozen=True)
class Dataset:
    """A dataset as `to_lerobot` left it.

    Attributes:
        name: The name of its link in `out_root`.
        path: The current version's own folder, which never changes. Train on this one.
        link: The link that moves on to each new version.
        format: `v3.0` or `v2.1`.
        episodes: How many episodes it has.
        frames: How many rows they have together.
        published: False if the current version was already up to date.
        notes: What changed that a reader of the earlier version should know, such as renumbered episodes.
        findings: What validation has against this version, with paths relative to `path`.
    """

    name: str
    path: Path
    link: Path
    format: str
    episodes: int
    frames: int
    published: bool
    notes: list[str]
    findings: list[Finding]


@dataclass(frozen=True)
class Conversion:
    """The result of `to_lerobot`.

    Attributes:
        datasets: The dataset, then its validation dataset if there is one.
        left_out: The exports that are in neither, by folder.
    """

    datasets: list[Dataset]
    left_out: dict[str, LeftOut]


def to_lerobot(
    exports: Path | str,
    family: str | Sequence[str],
    out_root: Path | str,
    *,
    repo_id: str | None = None,
    name: str | None = None,
    limit: int | None = None,
    format: str = "v3.0",
    names: str = "lerobot",
    layout: str = "per_episode",
    validation_fraction: float | None = None,
    validation_by: str = "episode",
    keep_versions: int | None = None,
) -> Conversion:
    """Builds or updates the LeRobot dataset at `out_root/name`. No video is encoded again.

    New episodes are appended. A new version is published only if something differs, and only once it has been checked.

    Args:
        exports: The folder that holds `FAMILY/TASK/traj_*`, as `export` writes it.
        family: One family in that folder, or several.
        out_root: Where the dataset's link and versions go.
        repo_id: The title of the dataset card. Nothing is uploaded.
        name: The dataset's name; by default the family's. Needed for several families.
        limit: Takes only this many exports, those already in the dataset first.
        format: `v3.0` or `v2.1`.
        names: How the features are named: `lerobot` or `maniguard`.
        layout: `per_episode`, or `packed` for many episodes to a file, which needs v3.0.
        validation_fraction: The share that goes to `name.validation` instead. Once a dataset has a split, it must be
            given every time; 0 ends the split.
        validation_by: What is split: `episode`, `task`, or `mask` to follow a robomimic file.
        keep_versions: Prunes all but this many of the newest versions, sparing pinned and recently current ones.

    Returns:
        The datasets, and the new exports that were left out as damaged, duplicate, too long or unsuccessful.

    Raises:
        SimAssetsError: An argument is wrong; no export can be converted; the exports differ in rate, cameras or
            meaning; an episode of the dataset would leave it although its export is still there; or the new version
            fails validation, in which case the error has `findings`. The current version stays current.
    """
    exports = resolve(exports)
    out_root = resolve(out_root)
    families = [family] if isinstance(family, str) else list(dict.fromkeys(family))
    split = {"fraction": validation_fraction, "by": validation_by}
    stated = {"format": format, "names": names, "layout": layout, "validation": split, "keep_versions": keep_versions}
    settings = validate(Datasets, stated, "to-lerobot")
    versions = Versions(out_root / _dataset_name(name, families))
    if limit is not None and limit < 1:
        raise SimAssetsError(f"--limit is {limit}. Give 1 or more.")
    if validation_fraction is None and validation_by != "mask" and versions.validation.current():
        raise SimAssetsError(
            f"{versions.validation.link}: its episodes would join the training dataset. "
            "Repeat the --validation-fraction that made it, or give 0 to end the split."
        )

    folders = []
    for family_name in families:
        folders += _export_folders(exports, family_name)
        refuse_inside(out_root / f".{versions.name}", exports / family_name)
    if limit is not None:
        folders = _members_first(folders, versions)[:limit]
    offer, unsuccessful = _open_exports(folders, held_out_before(versions, settings.validation))
    del folders

    left_out = {export.key: LeftOut.because(Omission.DAMAGED, export.reason) for export in offer.unopened}
    left_out |= unsuccessful
    builds = []
    if offer.candidates:
        options = BuildOptions(settings, repo_id, refuse_misfits=True, layout=settings.layout)
        builds = build_datasets(versions.link, offer, options)
    for build in builds:
        left_out |= build.left_out
    datasets = _datasets(builds, out_root)
    if not datasets:
        folder, first = next(iter(left_out.items()))
        raise SimAssetsError(f"{folder}: left out, and no other episode can be converted either. {first.reason}")
    return Conversion(datasets, left_out)


def _dataset_name(name: str | None, families: list[str]) -> str:
    if name is None and len(families) != 1:
        raise SimAssetsError("A dataset over several families needs a name. Give one with --name.")
    name = name or families[0].rstrip("/")
    if safe_name(name) != name:
        raise SimAssetsError(f"{name!r} cannot name a dataset's folder. Give a plain name with --name.")
    return name


def _subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in os.scandir(folder) if not entry.name.startswith(".") and entry.is_dir()]


def _export_folders(exports: Path, family: str) -> list[str]:
    """The family's `TASK/traj_*` folders in natural order. Refuses a family that has none."""
    root = exports / family
    if not exports.is_dir():
        raise SimAssetsError(f"{exports}: no such folder. Give the OUTPUT of `sim-assets export` as --dataset.")
    if not root.is_dir():
        known = ", ".join(sorted(path.name for path in _subfolders(exports))) or "none"
        raise SimAssetsError(f"{exports}: has no family `{family}`. Its families: {known}.")
    folders = []
    # Not `glob`: it takes a folder that cannot be read for an empty one, which would withdraw its episodes.
    for task in sorted(_subfolders(root), key=lambda path: natural_key(path.name)):
        for path in sorted(_subfolders(task), key=lambda path: natural_key(path.name)):
            if path.name.startswith("attempt_") and (path / MANIFEST).exists():
                raise SimAssetsError(
                    f"{path}: is a source episode, not an export. Run `sim-assets export --accepted-datagen` first."
                )
            # ManiGuard's exporter leaves `.partial` folders behind when it fails.
            if path.name.startswith("traj_") and not path.name.endswith(".partial"):
                folders.append(str(path))
    if not folders:
        raise SimAssetsError(f"{root}: holds no TASK/traj_* folders. Run `sim-assets export` first.")
    return folders


def _members_first(folders: list[str], versions: Versions) -> list[str]:
    """So that a limit keeps the episodes that are already there, in their order."""
    published = filter(None, [newest(versions), newest(versions.validation)])
    exports = [entry.export for version in published for entry in version.entries]
    positions = {export: position for position, export in enumerate(exports)}
    return sorted(folders, key=lambda folder: positions.get(folder, len(exports)))


def _open_exports(folders: list[str], held_out_ids: set[str]) -> tuple[Offer, dict[str, LeftOut]]:
    """What is offered to the dataset, and the unsuccessful episodes, which are not."""
    candidates = []
    unopened = []
    unsuccessful = {}
    for folder in folders:
        try:
            trajectory = open_trajectory(Path(folder))
        except InvalidEpisode as error:
            unopened.append(Unopened(folder, folder, str(error)))
            continue
        was_accepted = trajectory.provenance is not None and trajectory.provenance.accepted
        if trajectory.meta.success is False and not was_accepted:
            unsuccessful[folder] = LeftOut.because(Omission.UNSUCCESSFUL, _UNSUCCESSFUL)
            continue
        candidate = _candidate(trajectory)
        candidates.append(replace(candidate, held_out=True) if candidate.episode_id in held_out_ids else candidate)
    return Offer(candidates, unopened, Counter(Omission(why.kind) for why in unsuccessful.values())), unsuccessful


def _candidate(trajectory: Trajectory) -> Candidate:
    folder = trajectory.folder_text
    parts = trajectory.folder.parts
    family = sys.intern(parts[-3])
    task = sys.intern(parts[-2])
    if origin := trajectory.provenance:
        return Candidate(folder, trajectory, family, task, origin.name, origin.source, folder)
    # ManiGuard's exports do not say where their source is, so their lineage ends at the export.
    return Candidate(folder, trajectory, family, task, trajectory.meta.attempt_name or parts[-1], folder, folder)


def _datasets(builds: list[Build], out_root: Path) -> list[Dataset]:
    return [
        Dataset(
            name=build.name,
            path=build.path,
            link=out_root / build.name,
            format=build.record.format,
            episodes=build.record.episodes,
            frames=build.record.frames,
            published=build.published,
            notes=build.notes,
            findings=build.findings,
        )
        for build in builds
        if build.path is not None and build.record is not None
    ]
