"""`to-lerobot` without a home: one family of an export folder, or several, into a dataset."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sim_assets.common.errors import InvalidEpisode, SimAssetsError
from sim_assets.common.names import natural_key, safe_name
from sim_assets.common.publish import refuse_inside
from sim_assets.common.textfiles import validate
from sim_assets.datasets import lineage
from sim_assets.datasets.builder import Target, newest
from sim_assets.datasets.options import Datasets
from sim_assets.datasets.selection import Candidate, LeftOut, require_no_member
from sim_assets.datasets.split import build_split, validation_versions
from sim_assets.datasets.versions import Versions
from sim_assets.episodes.formats.source.manifest import MANIFEST
from sim_assets.exports.reader import Trajectory, open_trajectory


@dataclass(frozen=True)
class Dataset:
    name: str
    path: Path
    """This version's own folder, which never changes. Train on this one."""
    link: Path
    format: str
    episodes: int
    frames: int
    published: bool
    """False if the current version was already up to date."""
    notes: list[str]


@dataclass(frozen=True)
class Conversion:
    datasets: list[Dataset]
    """The dataset, then its validation dataset if there is one."""
    left_out: dict[str, LeftOut]
    """By export folder."""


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
    validation_fraction: float | None = None,
    validation_by: str = "episode",
    keep_versions: int | None = None,
) -> Conversion:
    """Builds or updates the dataset at `out_root/name`. `name` is needed only for several families."""
    exports, out_root = Path(exports).resolve(), Path(out_root).resolve()
    families = [family] if isinstance(family, str) else list(dict.fromkeys(family))
    split = {"fraction": validation_fraction, "by": validation_by}
    chosen = {"format": format, "names": names, "validation": split, "keep_versions": keep_versions}
    options = validate(Datasets, chosen, "to-lerobot")
    if name is None and len(families) != 1:
        raise SimAssetsError("A dataset over several families needs a name. Give one with --name.")
    name = name or families[0].rstrip("/")
    if safe_name(name) != name:
        raise SimAssetsError(f"{name!r} cannot name a dataset's folder. Give a plain name with --name.")
    if limit is not None and limit < 1:
        raise SimAssetsError(f"--limit is {limit}. Give 1 or more.")

    versions = Versions(out_root / name)
    if validation_fraction is None and validation_by != "mask" and validation_versions(versions).current():
        raise SimAssetsError(
            f"{validation_versions(versions).link}: its episodes would join the training dataset. "
            "Repeat the --validation-fraction that made it, or give 0 to end the split."
        )

    folders = [folder for each in families for folder in _trajectory_folders(exports, each)]
    members = cache(
        lambda: [entry for each in (versions, validation_versions(versions)) for entry in newest(each).entries]
    )
    if limit:  # which keeps the episodes that are already there, in their order
        index = {entry.export: position for position, entry in enumerate(members())}
        folders = sorted(folders, key=lambda folder: index.get(str(folder), len(index)))[:limit]
    for each in families:
        refuse_inside(out_root / f".{name}", exports / each)
    candidates, left_out = [], {}
    for folder in folders:
        try:
            trajectory = open_trajectory(folder)
        except InvalidEpisode as error:
            require_no_member(str(folder), members(), error)
            left_out[str(folder)] = LeftOut("invalid", "Damaged export", str(error))
            continue
        if trajectory.meta.success is False and not (trajectory.provenance and trajectory.provenance.accepted):
            reason = "Unsuccessful, and no acceptance rule chose it. To keep failures, export with --keep-failed."
            left_out[str(folder)] = LeftOut("rejected", "Unsuccessful", reason)
        else:
            candidates.append(_candidate(trajectory))

    datasets = []
    if candidates:
        target = Target(versions, format, names, repo_id, keep_versions, refuse_misfits=True)
        dropped = Counter(each.kind for each in left_out.values())
        for built, build in build_split(target, candidates, dropped, options.validation).items():
            left_out |= build.left_out
            if build.path:
                record = lineage.read_record(build.path)
                sizes = record.episodes, record.frames
                datasets.append(
                    Dataset(built, build.path, out_root / built, format, *sizes, build.published, build.notes)
                )
    if not datasets:
        where, first = next(iter(left_out.items()))
        raise SimAssetsError(f"{where}: left out, and no other episode can be converted either. {first.reason}")
    return Conversion(datasets, left_out)


def _subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in os.scandir(folder) if entry.name[0] != "." and entry.is_dir()]


def _trajectory_folders(exports: Path, family: str) -> list[Path]:
    root = exports / family
    if not root.is_dir():
        if not exports.is_dir():
            raise SimAssetsError(f"{exports}: no such folder. Give the OUTPUT of `sim-assets export` as --dataset.")
        known = sorted(path.name for path in exports.iterdir() if path.is_dir() and not path.name.startswith("."))
        raise SimAssetsError(f"{exports}: has no family `{family}`. Its families: {', '.join(known) or 'none'}.")
    # Not `glob`: it takes a folder that cannot be read for an empty one, which would withdraw its episodes.
    found = [path for task in _subfolders(root) for path in _subfolders(task)]
    if attempt := next(
        (path for path in found if path.name.startswith("attempt_") and (path / MANIFEST).exists()), None
    ):
        raise SimAssetsError(
            f"{attempt}: is a source episode, not an export. Run `sim-assets export --accepted-datagen` first."
        )
    # ManiGuard's exporter leaves `.partial` folders behind when it fails.
    folders = [path for path in found if path.name.startswith("traj_") and not path.name.endswith(".partial")]
    if not folders:
        raise SimAssetsError(f"{root}: holds no TASK/traj_* folders. Run `sim-assets export` first.")
    return sorted(folders, key=lambda path: (natural_key(path.parent.name), natural_key(path.name)))


def _candidate(trajectory: Trajectory) -> Candidate:
    """ManiGuard's exports do not say where their source is, so their lineage ends at the export."""
    folder, origin = trajectory.folder, trajectory.provenance
    attempt = trajectory.meta.source_attempt
    stated = attempt.get("traj") if isinstance(attempt, dict) else None
    return Candidate(
        key=str(folder),
        trajectory=trajectory,
        family=folder.parent.parent.name,
        task=folder.parent.name,
        name=origin.name if origin else str(stated or folder.name),
        source=origin.source if origin else str(folder),
        export=str(folder),
    )
