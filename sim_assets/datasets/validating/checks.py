"""Finding, in any LeRobot dataset, the faults that its loaders pass over in silence."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sim_assets.common.fingerprint import changed_file
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress, silent
from sim_assets.common.textfiles import UnreadableText
from sim_assets.datasets import lineage
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.index import BrokenIndex, DatasetIndex, IndexedEpisode, open_index
from sim_assets.datasets.validating.row_checks import check_rows
from sim_assets.datasets.validating.statistics_checks import check_cameras_overall, check_overall
from sim_assets.datasets.validating.video_checks import check_videos

NOTHING_CHECKED = "nothing_checked"


def check_dataset(
    root: Path, *, episodes: range | None = None, decode: bool = True, progress: Progress = silent
) -> list[Fault]:
    """Checks `meta/` and those episodes, by default all. `decode` also decodes every frame and hashes every file."""
    faults = []
    try:
        for fault in _faults(root, episodes, decode, progress):
            faults.append(fault)
    except (BrokenIndex, UnreadableText, lineage.NoLineage) as error:
        faults.append(Fault.error("metadata", root / "meta", str(error)))
    return faults


def _faults(root: Path, chosen: range | None, decode: bool, progress: Progress) -> Iterator[Fault]:
    index = open_index(root)
    if not index.lengths:
        yield Fault.warning(NOTHING_CHECKED, root, "has no episodes, so nothing was checked")
    episodes = index.episodes(range(len(index.lengths)) if chosen is None else chosen)
    for text in index.faults:
        yield Fault.error("metadata", root / "meta", text)
    yield from _check_totals(index)
    yield from _check_strays(index)

    row_faults, rows = _check_data_files(index, episodes, progress)
    yield from row_faults
    is_whole = len(episodes) == len(index.lengths)
    stated = index.overall_statistics()
    yield from check_overall(index, rows if is_whole else {}, stated)
    if is_whole and stated:
        yield from check_cameras_overall(index, episodes, stated)

    yield from check_videos(index, episodes, decode, progress)
    if decode and (root / lineage.RECORD).exists():
        changed = changed_file(root, lineage.read_files(root))
        if changed is not None:
            yield Fault.error("changed_file", changed, "is missing or has changed since this version was published")


def _check_totals(index: DatasetIndex) -> Iterator[Fault]:
    totals = {"total_episodes": len(index.lengths), "total_frames": sum(index.lengths), "total_tasks": len(index.tasks)}
    for key, actual in totals.items():
        stated = getattr(index.info, key)
        if stated != actual:
            yield Fault.error("metadata", index.root / "meta/info.json", f"`{key}` is {stated}, not {actual}")


def _check_strays(index: DatasetIndex) -> Iterator[Fault]:
    present = set()
    for folder, _, names in os.walk(index.root / "data"):
        relative = os.path.relpath(folder, index.root)
        present |= {f"{relative}/{name}" for name in names if ".parquet" in name}
    for stray in sorted(present.difference(index.data_names(range(len(index.lengths))))):
        yield Fault.error(
            "stray_file", index.root / stray, "is a stray Parquet file that no episode refers to. Remove it"
        )


def _check_data_files(
    index: DatasetIndex, episodes: list[IndexedEpisode], progress: Progress
) -> tuple[list[Fault], dict[str, np.ndarray]]:
    """Also returns the episodes' rows, of each column that could be read from every file."""
    by_file: defaultdict[Path, list[IndexedEpisode]] = defaultdict(list)
    for episode in episodes:
        by_file[episode.data].append(episode)
    faults = []
    parts: defaultdict[str, list[np.ndarray]] = defaultdict(list)
    checked = ordered_map(lambda path: check_rows(index, path, by_file[path]), by_file)
    for done, (found, columns) in enumerate(checked, 1):
        faults += found
        for name, values in columns.items():
            parts[name].append(values.copy())  # which lets go of Arrow's far larger objects
        progress("Checking rows", done, len(by_file))
    return faults, {name: np.concatenate(arrays) for name, arrays in parts.items() if len(arrays) == len(by_file)}
