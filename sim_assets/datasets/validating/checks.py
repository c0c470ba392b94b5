"""Finding, in any LeRobot dataset, what makes its loader raise or return a wrong row."""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from sim_assets.common.fingerprint import changed_file
from sim_assets.common.progress import Progress, silent
from sim_assets.common.textfiles import UnreadableText
from sim_assets.datasets import lineage
from sim_assets.datasets.statistics import MOMENTS, NAMES
from sim_assets.datasets.validating.camera_checks import CameraStatistics, check_cameras
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.index import DatasetIndex
from sim_assets.datasets.validating.index_v2 import IndexV2
from sim_assets.datasets.validating.index_v3 import IndexV3
from sim_assets.datasets.validating.info import camera_faults, read_info
from sim_assets.datasets.validating.meta_files import BrokenIndex
from sim_assets.datasets.validating.modality_checks import check_modality
from sim_assets.datasets.validating.row_checks import RowSurvey, check_rows

NOTHING_CHECKED = "nothing_checked"
# From datasets/data_files.py. LeRobot 0.3.3 reads a file of any other name as Parquet.
_IGNORED_NAMES = (
    "README.md",
    "config.json",
    "dataset_info.json",
    "dataset_infos.json",
    "dummy_data.zip",
    "dataset_dict.json",
)


def check_dataset(
    root: Path, *, episodes: range | None = None, decode: bool = True, progress: Progress = silent
) -> list[Fault]:
    """Checks `meta/` and those episodes, by default all. They may share files with others.

    `decode` also decodes every picture, checks each episode's quantiles and hashes every file.
    """
    faults = []
    try:
        with np.errstate(all="ignore"):  # damaged numbers overflow, and then agree with nothing
            for fault in _faults(root, episodes, decode, progress):
                faults.append(fault)
    except (BrokenIndex, UnreadableText, lineage.NoLineage) as error:
        faults.append(Fault.error("metadata", root / "meta", str(error)))
    return faults


def _faults(root: Path, chosen: range | None, decode: bool, progress: Progress) -> Iterator[Fault]:
    info = read_info(root)
    for text in camera_faults(info):
        yield Fault.error("metadata", root / "meta/info.json", text)
    index = IndexV3(root, info) if info.is_v3 else IndexV2(root, info)
    if chosen is None:
        chosen = range(len(index.lengths))
    yield from _check_totals(index)
    yield from _check_data_folder(index)
    if not len(index.lengths):
        yield Fault.warning(NOTHING_CHECKED, root, "has no episodes, so nothing was checked")
        return
    yield from index.faults(chosen)
    yield from check_modality(root, info)

    overall = index.overall_statistics()
    survey = RowSurvey(index, overall)
    cameras = CameraStatistics(index)
    episodes = index.episodes(chosen, list(info.features), (*(NAMES if decode else MOMENTS), "count"))
    for file, inside in groupby(cameras.noting(episodes), lambda episode: index.data_file(episode.index)):
        yield from check_rows(survey, root / file.name, inside)
        done = int(np.searchsorted(index.first_rows, file.first_row + file.rows))
        progress("Checking rows", min(done, chosen.stop) - chosen.start, len(chosen))
    yield from survey.statistics.overall_faults()
    yield from check_cameras(survey, cameras, chosen, decode, progress)
    yield from cameras.overall_faults(overall or {})

    if decode and (root / lineage.RECORD).exists():
        changed = changed_file(root, lineage.read_files(root))
        if changed is not None:
            yield Fault.error("changed_file", changed, "is missing or has changed since this version was published")


def _check_totals(index: DatasetIndex) -> Iterator[Fault]:
    info = index.info
    path = index.root / "meta/info.json"
    if info.total_episodes != len(index.lengths):
        yield Fault.error("metadata", path, f"`total_episodes` is {info.total_episodes}, not {len(index.lengths)}")
    if info.total_frames != index.lengths.sum():
        yield Fault.error("metadata", path, f"`total_frames` is {info.total_frames}, not {index.lengths.sum()}")
    if info.total_tasks != len(index.tasks):
        report = Fault.error if info.is_v3 and info.total_tasks <= 0 else Fault.warning  # then no prompts are loaded
        yield report("metadata", path, f"`total_tasks` is {info.total_tasks}, not {len(index.tasks)}")


def _is_loaded(name: str, is_v3: bool) -> bool:
    """Whether LeRobot takes the file for rows. It searches `data/`, and pays no heed to the index."""
    parts = name.split("/")
    if parts[0] != "data":
        return False
    if is_v3:
        return len(parts) == 3 and name.endswith(".parquet")
    is_hidden = any(part.startswith(".") for part in parts) or any(part.startswith("__") for part in parts[:-1])
    return not is_hidden and parts[-1] not in _IGNORED_NAMES


def _check_data_folder(index: DatasetIndex) -> Iterator[Fault]:
    is_v3 = index.info.is_v3
    strays = set()
    for folder, _, names in os.walk(index.root / "data"):
        relative = os.path.relpath(folder, index.root)
        paths = (f"{relative}/{name}" for name in names)
        strays |= {path for path in paths if ".parquet" in path or _is_loaded(path, is_v3)}
    before = ""
    misplaced = None
    for name in map(os.path.normpath, index.data_names()):
        strays.discard(name)
        if misplaced is None and name <= before:
            misplaced = (
                name,
                f"comes after {before} in the index, but LeRobot joins the files in the order of their names",
            )
        elif misplaced is None and not _is_loaded(name, is_v3):
            misplaced = name, "is not where LeRobot looks for rows, which is data/*/*.parquet"
        before = name
    if misplaced is not None:
        yield Fault.error("data_file", index.root / misplaced[0], misplaced[1])
    for stray in sorted(strays):
        report = Fault.error if _is_loaded(stray, is_v3) else Fault.warning
        yield report("stray_file", index.root / stray, "is a stray file that no episode refers to. Remove it")
