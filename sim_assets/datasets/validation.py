"""Finding, in any LeRobot dataset, the faults that its loaders pass over in silence."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.common.fingerprint import changed_file
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress, silent
from sim_assets.common.textfiles import UnreadableText, read_json_object
from sim_assets.datasets import lineage, plausibility, statistics
from sim_assets.datasets.features import INDEX_COLUMNS, TOLERANCE_S
from sim_assets.datasets.index import BrokenIndex, DatasetIndex, IndexedEpisode
from sim_assets.datasets.video_checks import check_videos

_MAX_OF_A_KIND = 5


@dataclass(frozen=True)
class Finding:
    severity: str
    """`error` or `warning`."""
    kind: str
    message: str


def validate_dataset(
    root: Path, *, episodes: range | None = None, decode: bool = True, progress: Progress = silent
) -> list[Finding]:
    """Checks `meta/` and those episodes, by default all. `decode` also decodes every frame and hashes every file."""
    findings: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    try:
        for finding in _findings(root, episodes, decode, progress):
            findings[finding.severity, finding.kind].append(finding.message)
    except (BrokenIndex, UnreadableText, lineage.NoLineage) as error:
        findings["error", "metadata"].append(f"{root / 'meta'}: {error}")
    except (OSError, pa.ArrowException, LookupError, TypeError, ValueError, AttributeError) as error:
        findings["error", "metadata"].append(
            f"{root / 'meta'}: is incomplete or damaged ({type(error).__name__}: {error})"
        )
    shown = []
    for (severity, kind), messages in sorted(findings.items()):
        shown += [Finding(severity, kind, message) for message in messages[:_MAX_OF_A_KIND]]
        if len(messages) > _MAX_OF_A_KIND:
            shown.append(Finding(severity, kind, f"and {len(messages) - _MAX_OF_A_KIND:,} more of the kind `{kind}`"))
    return shown


def _error(kind: str, where: object, fault: str) -> Finding:
    return Finding("error", kind, f"{where}: {fault}")


def _findings(root: Path, chosen: range | None, decode: bool, progress: Progress) -> Iterator[Finding]:
    index = DatasetIndex(root)
    everything = range(len(index.lengths))
    episodes = index.episodes(everything if chosen is None else chosen)
    yield from (_error("metadata", root / "meta", fault) for fault in index.faults)
    yield from _check_layout(index)

    by_file: defaultdict[Path, list[IndexedEpisode]] = defaultdict(list)
    for episode in episodes:
        by_file[episode.data].append(episode)
    rows: defaultdict[str, list[np.ndarray]] = defaultdict(list)
    for done, (found, columns) in enumerate(ordered_map(lambda item: _check_file(index, *item), by_file.items()), 1):
        yield from found
        for name, values in columns.items():
            rows[name].append(values.copy())  # which lets go of Arrow's far larger objects
        progress("Checking rows", done, len(by_file))

    stated = read_json_object(root / "meta/stats.json", allow_nan=True) if (root / "meta/stats.json").exists() else None
    complete = len(episodes) == len(everything) and all(len(parts) == len(by_file) for parts in rows.values())
    yield from _check_overall(
        index, {name: np.concatenate(parts) for name, parts in rows.items()} if complete else {}, stated
    )
    if complete and stated:
        yield from _check_cameras_overall(index, episodes, stated)
    yield from (_error(*fault) for fault in check_videos(index, episodes, decode, progress))
    if decode and (root / lineage.RECORD).exists() and (changed := changed_file(root, lineage.read_files(root), None)):
        yield _error("changed_file", changed, "is missing or has changed since this version was published")


def _check_layout(index: DatasetIndex) -> Iterator[Finding]:
    totals = {"total_episodes": len(index.lengths), "total_frames": sum(index.lengths), "total_tasks": len(index.tasks)}
    for key, actual in totals.items():
        if index.info.get(key) != actual:
            yield _error("metadata", index.root / "meta/info.json", f"`{key}` is {index.info.get(key)}, not {actual}")
    present = {
        os.path.relpath(folder, index.root) + f"/{name}"
        for folder, _, names in os.walk(index.root / "data")
        for name in names
        if ".parquet" in name
    }
    for stray in sorted(present - index.data_names()):
        yield _error("stray_file", index.root / stray, "is a stray Parquet file that no episode refers to. Remove it")


def _numbers(column: pa.ChunkedArray) -> np.ndarray | None:
    """Row × dimension, or None for a column of another kind."""
    array = column.combine_chunks()
    if pa.types.is_fixed_size_list(array.type) or pa.types.is_list(array.type):
        array = array.flatten()
    if not (pa.types.is_floating(array.type) or pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)):
        return None
    return array.to_numpy(zero_copy_only=False).reshape(len(column), -1)


def _check_file(
    index: DatasetIndex, path: Path, episodes: list[IndexedEpisode]
) -> tuple[list[Finding], dict[str, np.ndarray]]:
    try:
        table = pq.ParquetFile(path).read(use_threads=False)
        columns = {name: values for name in table.column_names if (values := _numbers(table[name])) is not None}
    except (OSError, pa.ArrowException, ValueError) as error:
        return [_error("data_file", path, f"is missing or unreadable ({error})")], {}
    declared = (index.features.keys() - set(index.video_keys)) | INDEX_COLUMNS.keys()
    if odd := sorted(declared ^ set(table.column_names)):
        return [_error("columns", path, f"its columns and the features in info.json disagree on `{odd[0]}`")], {}

    findings = []
    for name, values in columns.items():
        if values.shape[1] != np.prod(index.features[name]["shape"]):
            findings.append(
                _error("columns", path, f"`{name}` has {values.shape[1]} values a row, not the declared shape")
            )
        elif index.features[name]["shape"] == [1] and pa.types.is_nested(table[name].type):
            findings.append(_error("columns", path, f"`{name}` holds one-item lists where LeRobot needs plain values"))
    if len(table) != (expected := sum(episode.length for episode in episodes)):
        findings.append(_error("rows", path, f"has {len(table)} rows, but its episodes have {expected}"))
    if findings:
        return findings, {}
    start = 0
    for episode in episodes:
        own = {name: values[start : start + episode.length] for name, values in columns.items()}
        findings += _check_episode(index, episode, own)
        start += episode.length
    return findings, columns


def _check_episode(index: DatasetIndex, episode: IndexedEpisode, columns: dict[str, np.ndarray]) -> Iterator[Finding]:
    where, frames = f"{episode.data}, episode {episode.index}", np.arange(episode.length)
    if (columns["episode_index"] != episode.index).any() or (columns["frame_index"].ravel() != frames).any():
        yield _error("rows", where, "`episode_index` or `frame_index` does not match the episodes table")
    if (columns["index"].ravel() != episode.first_row + frames).any():
        fault = f"`index` starts at {columns['index'][0, 0]} and should count on from {episode.first_row}"
        yield _error("index", where, f"{fault}, so history and action windows get the wrong rows")
    shift = np.abs(columns["timestamp"].ravel() - frames / index.fps)
    if not (shift <= TOLERANCE_S).all():
        yield _error(
            "timestamps",
            where,
            f"`timestamp` is off frame_index / fps by up to {shift.max():.4g} s, so rows get the wrong frames",
        )
    prompts = {index.tasks.get(task) for task in np.unique(columns["task_index"]).tolist()}
    if prompts != set(episode.tasks):
        yield _error(
            "prompts",
            where,
            f"`task_index` gives the prompts {sorted(map(str, prompts))}, but its tasks are {episode.tasks}",
        )
    stored = index.statistics(episode, columns)
    for name, values in columns.items():
        if not np.isfinite(values).all():
            yield _error("values", where, f"`{name}` holds NaN or infinity")
            continue
        if stale := _stale(values, stored[name], statistics.MOMENTS):
            yield _stale_finding(where, name, stale)
        if plausibility.is_robot_signal(name):
            names = plausibility.dimension_names(index.features[name], values.shape[1])
            if found := plausibility.jump(name, names, values):
                yield Finding("warning", "jump", f"{where}: {found}")


def _stale_finding(where: object, feature: str, statistic: str) -> Finding:
    """No policy normalises the index columns, and LeRobot's own merge leaves their statistics stale."""
    message = f"{where}: the stored `{statistic}` of `{feature}` is stale: the rows give another"
    return Finding("warning" if feature in INDEX_COLUMNS else "error", "statistics", message)


def _stale(values: np.ndarray, stated: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    """The first statistic that the rows contradict. The margin allows for sums that were made in float32."""
    if not stated:
        return None
    actual = dict(zip(statistics.NAMES, statistics.describe(values.T.astype(np.float64)), strict=True))
    size = np.maximum(np.abs(actual["min"]), np.abs(actual["max"]))
    for name in names:
        margin = (1e-3 if name in statistics.MOMENTS else 1e-2) * (actual["max"] - actual["min"])
        margin += (2e-3 if name == "std" else 1e-5) * size + 1e-7
        if name in stated:
            stored = np.asarray(stated[name], np.float64).ravel()
            if stored.shape != actual[name].shape or not (np.abs(stored - actual[name]) <= margin).all():
                return name
    return None


def _check_cameras_overall(
    index: DatasetIndex, episodes: list[IndexedEpisode], stated: dict[str, Any]
) -> Iterator[Finding]:
    """Against the episodes' statistics, which in turn are checked against the pixels."""
    names, parts = ("mean", "std", "count"), defaultdict(list)
    for episode in episodes:
        for key, stored in index.statistics(episode, index.video_keys).items():
            if stored.keys() >= set(names):
                parts[key].append([np.ravel(stored[name]) for name in names])
    for key in (key for key in index.video_keys if len(parts[key]) == len(episodes) > 0):
        means, deviations, counts = map(np.array, zip(*parts[key], strict=True))
        weights = counts[:, 0]
        mean = np.average(means, axis=0, weights=weights)
        deviation = np.sqrt(np.average(deviations**2 + (means - mean) ** 2, axis=0, weights=weights))
        for name, actual in (("mean", mean), ("std", deviation)):
            if not np.allclose(np.ravel(stated.get(key, {}).get(name, actual)), actual, rtol=0, atol=0.01):
                yield _stale_finding(index.root / "meta/stats.json", key, name)


def _check_overall(
    index: DatasetIndex, rows: dict[str, np.ndarray], stated: dict[str, Any] | None
) -> Iterator[Finding]:
    """`rows` is empty where only some episodes were read."""
    path, frames = index.root / "meta/stats.json", sum(index.lengths)
    if stated is None and index.version == "v3.0":
        yield Finding("warning", "statistics", f"{path}: is missing, so policies cannot normalise")
    for name, feature in index.features.items():
        own, values = (stated or {}).get(name, {}), rows.get(name)
        if stated is not None and not own and (plausibility.is_robot_signal(name) or name in index.video_keys):
            yield _error("statistics", path, f"has no entry for `{name}`, so policies cannot normalise it")
        if values is not None and np.isfinite(values).all():
            if stale := _stale(values, own, statistics.MOMENTS) or (own.get("count", [frames]) != [frames] and "count"):
                yield _stale_finding(path, name, stale)
            elif plausibility.is_robot_signal(name) and (stale := _stale(values, own, tuple(statistics.QUANTILES))):
                yield Finding(
                    "warning", "quantiles", f"{path}: `{stale}` of `{name}` is not the dataset's true quantile"
                )
            own = {"min": values.min(axis=0), "max": values.max(axis=0)}
        if plausibility.is_robot_signal(name) and "min" in own:
            spans = np.subtract(own["max"], own["min"], dtype=np.float64).ravel()
            for found in plausibility.idle_dimensions(name, plausibility.dimension_names(feature, len(spans)), spans):
                yield Finding("warning", "idle", f"{index.root}: {found}")
