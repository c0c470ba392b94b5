"""Writing the files of one version. No video is decoded or encoded, and torch is never imported."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.fingerprint import FileRecord, digest
from sim_assets.common.publish import link_or_copy
from sim_assets.common.sound_files import SoundFiles
from sim_assets.datasets import card, lineage, statistics
from sim_assets.datasets.features import Features
from sim_assets.datasets.lerobot import LAYOUTS, Summary, episode_path, write_rows
from sim_assets.datasets.selection import Chosen
from sim_assets.exports.contents import read_preview
from sim_assets.exports.layout import video_name
from sim_assets.media import pictures, sheets

_PICTURED_EPISODES = 4


@dataclass(frozen=True)
class Draft:
    """A version that is yet to be written."""

    record: lineage.Record
    features: Features
    chosen: Sequence[Chosen]
    entries: Sequence[lineage.Entry]
    omitted: Mapping[str, int]


@dataclass(frozen=True)
class Shared:
    """The first episodes of the version before, which are the same in the new one and intact."""

    version: Path
    episodes: int
    files: Mapping[str, FileRecord]
    statistics: Mapping[str, np.ndarray]
    """Of those episodes, by feature. Empty if they were lost."""


def lineage_entry(index: int, chosen: Chosen) -> lineage.Entry:
    candidate = chosen.candidate
    trajectory = candidate.trajectory
    meta = trajectory.meta
    if made := trajectory.provenance:
        source_format = made.source_format
        fingerprint = trajectory.fingerprint
        options = made.options
        code_version = made.code_version
    else:
        source_format = "maniguard-export"
        fingerprint = digest(trajectory.fingerprint, chosen.contents.videos)
        options = json.dumps(
            {"cameras": meta.video_keys, "state_field": meta.state_field, "action_source": meta.action_source}
        )
        code_version = "maniguard"
    return lineage.Entry(
        episode_index=index,
        episode_id=meta.source_episode_id,
        family=candidate.family,
        task=candidate.task,
        name=candidate.name,
        source=candidate.source,
        source_format=source_format,
        export=candidate.export,
        fingerprint=fingerprint,
        options=options,
        code_version=code_version,
        length=meta.n_steps,
        prompt=meta.prompt,
    )


def shareable_names(dataset_format: str, episodes: int) -> list[str]:
    """The files that a version takes over from the one before, if their first `episodes` are the same.

    A Parquet file holds its rows' positions, so it is shared only while everything before it is the same.
    """
    names = _data_names(dataset_format, episodes)
    if episodes >= _PICTURED_EPISODES:
        names.append(card.PICTURE)
    return names


def write_version(root: Path, draft: Draft, shared: Shared | None, sound: SoundFiles) -> dict[str, np.ndarray]:
    """Fills the empty `root`, and returns each episode's statistics by feature, for the next version to reuse."""
    summary, columns = _summarise(draft, {} if shared is None else shared.statistics)
    files = _link_videos(root, draft, sound)

    names = _data_names(draft.record.format, draft.record.episodes)
    _make_folders(root, names)
    end = 0
    for name, length in zip(names, summary.lengths.tolist(), strict=True):
        start, end = end, end + length
        if shared is not None and name in shared.files:
            files[name] = _link(f"{shared.version}/{name}", f"{root}/{name}", shared.files[name], sound)
        else:
            write_rows(root / name, draft.features, columns, start, end)
            files[name] = sound.read(root / name)

    (root / "meta").mkdir()
    LAYOUTS[draft.record.format].write_meta(root / "meta", summary)
    (root / "README.md").write_text(card.render_card(draft.record, summary, draft.omitted), "utf-8")
    if shared is not None and card.PICTURE in shared.files:
        link_or_copy(shared.version / card.PICTURE, root / card.PICTURE)
    else:
        (root / card.PICTURE).write_bytes(_picture(draft.chosen))
    for path in [root / "README.md", *sorted((root / "meta").rglob("*.*"))]:
        files[path.relative_to(root).as_posix()] = sound.read(path)
    lineage.write_lineage(root, draft.record, draft.entries, files)
    sound.read(root / lineage.LINEAGE)
    return summary.statistics.episodes


def _summarise(draft: Draft, known: Mapping[str, np.ndarray]) -> tuple[Summary, dict[str, np.ndarray]]:
    """Also returns every row of the dataset, by column, in the types that are written."""
    features = draft.features
    metas = [chosen.candidate.trajectory.meta for chosen in draft.chosen]
    lengths = np.array([meta.n_steps for meta in metas], np.int64)
    prompts = [meta.prompt_runs for meta in metas]
    runs = [run for episode_runs in prompts for run in episode_runs]
    task_index = {prompt: index for index, prompt in enumerate(dict(runs))}
    index = np.arange(lengths.sum())
    frame_index = index - np.repeat(np.cumsum(lengths) - lengths, lengths)
    derived = {
        "timestamp": frame_index / features.contract.fps,
        "frame_index": frame_index,
        "episode_index": np.repeat(np.arange(len(lengths)), lengths),
        "index": index,
        "task_index": np.repeat([task_index[prompt] for prompt, _ in runs], [rows for _, rows in runs]),
        "success": np.repeat([meta.success is True for meta in metas], lengths),
    }
    columns = {}
    for column in features.columns:
        if column.source in derived:
            values = derived[column.source]
        else:
            values = np.concatenate([chosen.contents.columns[column.source] for chosen in draft.chosen])
        columns[column.name] = values.astype(column.dtype, copy=False)
    histograms = {
        key: np.array([chosen.contents.histograms[camera] for chosen in draft.chosen])
        for key, camera in features.videos.items()
    }
    described = statistics.compute(columns, histograms, lengths, known)
    return Summary(features, lengths, prompts, list(task_index), described), columns


def _data_names(dataset_format: str, episodes: int) -> list[str]:
    return [episode_path(LAYOUTS[dataset_format].data_path, index) for index in range(episodes)]


def _make_folders(root: Path, names: Sequence[str]) -> None:
    for folder in {name.rpartition("/")[0] for name in names}:
        os.makedirs(root / folder, exist_ok=True)


def _link_videos(root: Path, draft: Draft, sound: SoundFiles) -> dict[str, FileRecord]:
    template = LAYOUTS[draft.record.format].video_path
    folders = [str(chosen.candidate.trajectory.folder) for chosen in draft.chosen]
    prefix = f"{root}/"
    files = {}
    for key, camera in draft.features.videos.items():
        names = [episode_path(template, index, key) for index in range(len(draft.chosen))]
        _make_folders(root, names)
        video = video_name(camera)
        for name, folder, chosen in zip(names, folders, draft.chosen, strict=True):
            files[name] = _link(f"{folder}/{video}", prefix + name, chosen.contents.videos[camera], sound)
    return files


def _link(source: str, destination: str, record: FileRecord, sound: SoundFiles) -> FileRecord:
    link_or_copy(source, destination)
    if not sound.placed(destination, record):
        raise SourceUnavailable(f"{source}: changed while the dataset was being built. Run again.")
    return record


def _picture(chosen: Sequence[Chosen]) -> bytes:
    rows = [
        (f"Episode {index}: {candidate.trajectory.meta.prompt}", read_preview(candidate.trajectory))
        for index, (candidate, _) in enumerate(chosen[:_PICTURED_EPISODES])
    ]
    return pictures.jpeg_bytes(sheets.stacked(rows))
