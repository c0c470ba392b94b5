"""Bringing a dataset up to date with its exports. No video is decoded or encoded, and torch is never imported."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sim_assets import __version__
from sim_assets.common.fingerprint import FileRecord, digest
from sim_assets.common.names import counted
from sim_assets.common.publish import link_or_copy, staged_directory
from sim_assets.datasets import card, lineage, statistics
from sim_assets.datasets.cache import cache_key, load_cache, load_statistics, save_cache, save_statistics
from sim_assets.datasets.contract import Contract
from sim_assets.datasets.features import Features
from sim_assets.datasets.lerobot import LAYOUTS, Summary, episode_path, write_rows
from sim_assets.datasets.selection import Candidate, LeftOut, Selection, earlier_place, select
from sim_assets.datasets.versions import Versions, now
from sim_assets.exports.layout import video_name
from sim_assets.exports.reader import Contents
from sim_assets.media import pictures, sheets

# Raise when the same exports give a different dataset, so that a new version is built.
VERSION = 1
_PICTURED_EPISODES = 4

Chosen = Sequence[tuple[Candidate, Contents]]


@dataclass(frozen=True)
class Target:
    versions: Versions
    format: str = "v3.0"
    names: str = "lerobot"
    repo_id: str | None = None
    keep_versions: int | None = None
    home: Path | None = None
    refuse_misfits: bool = False
    """Refuse the whole build over an episode that does not fit, instead of leaving it out."""
    anew: bool = False
    """Read and write everything again, trusting nothing of the version before."""


@dataclass(frozen=True)
class Build:
    path: Path | None
    """The current version; None if no episode is left."""
    published: bool
    included: list[str]
    """Candidates' keys, by episode index."""
    left_out: dict[str, LeftOut]
    first_written: int
    """Episodes before this index are the previous version's, untouched."""
    notes: list[str]


@dataclass(frozen=True)
class Previous:
    path: Path | None = None
    record: lineage.Record | None = None
    entries: list[lineage.Entry] = field(default_factory=list)


def choose(target: Target, candidates: Sequence[Candidate], previous: Sequence[Previous]) -> Selection:
    """`previous` has the newest version of each dataset that the candidates are shared among."""
    cache = {} if target.anew else load_cache(target.versions.folder / "cache.npz")
    selection = select(
        candidates,
        earlier=[entry for each in previous for entry in each.entries],
        earlier_contract=next((each.record.contract for each in previous if each.record), None),
        cache=cache,
        dataset_format=target.format,
        naming=target.names,
        refuse_misfits=target.refuse_misfits,
    )
    wanted = {cache_key(each.trajectory): contents for each, contents in selection.chosen}
    if wanted and wanted.keys() != cache.keys():
        save_cache(target.versions.folder / "cache.npz", wanted)
    return selection


def build_dataset(target: Target, selection: Selection, previous: Previous, elsewhere: Mapping[str, int]) -> Build:
    """Publishes a new version if anything differs. The caller holds the lock.

    `elsewhere` counts, for the card, the episodes that were not offered to this dataset.
    """
    versions, place = target.versions, earlier_place(previous.entries)
    chosen, path, first_written = sorted(selection.chosen, key=lambda each: place(each[0])), None, 0
    if chosen:
        left_out = Counter(elsewhere) + Counter(each.kind for each in selection.left_out.values())
        path, first_written = _publish(target, chosen, previous, left_out)
    published, notes = path != versions.current(), []
    kept = {place(candidate)[0] for candidate, _ in chosen} - {len(previous.entries)}
    if published and previous.path and (gone := len(previous.entries) - len(kept)):
        notes.append(f"{counted(gone, 'episode')} of {previous.path.name} left; any after them have moved up.")
    versions.make_current(path)
    versions.prune(target.keep_versions)
    return Build(path, published, [each.key for each, _ in chosen], selection.left_out, first_written, notes)


def newest(versions: Versions) -> Previous:
    """The newest version with a readable lineage. After a crash it may not have become current yet."""
    for path in reversed(versions.all()):
        try:
            return Previous(path, lineage.read_record(path), lineage.read_entries(path))
        except lineage.NoLineage:
            continue
    return Previous()


def _entry(index: int, candidate: Candidate, contents: Contents) -> lineage.Entry:
    trajectory = candidate.trajectory
    meta, made = trajectory.meta, trajectory.provenance
    stated = {"cameras": meta.video_keys, "state_field": meta.state_field, "action_source": meta.action_source}
    return lineage.Entry(
        episode_index=index,
        episode_id=meta.source_episode_id,
        family=candidate.family,
        task=candidate.task,
        name=candidate.name,
        source=candidate.source,
        source_format=made.source_format if made else "maniguard-export",
        export=candidate.export,
        fingerprint=trajectory.fingerprint if made else digest(trajectory.fingerprint, contents.videos),
        options=made.options if made else json.dumps(stated),
        code_version=made.code_version if made else "maniguard",
        length=meta.n_steps,
        prompt=meta.prompt,
    )


def _publish(target: Target, chosen: Chosen, previous: Previous, left_out: Mapping[str, int]) -> tuple[Path, int]:
    with_success = any(each.keeps_failed or each.trajectory.meta.success is False for each, _ in chosen)
    features = Features(Contract.of(chosen[0][0].trajectory), target.names, with_success)
    entries = [_entry(index, *each) for index, each in enumerate(chosen)]
    layout = digest(VERSION, target.format, target.names, features.contract.key, with_success)
    episodes = [
        (entry.fingerprint, entry.source, entry.export, sorted(contents.videos.items()))
        for entry, (_, contents) in zip(entries, chosen, strict=True)
    ]
    fingerprint = digest(layout, target.repo_id, episodes)

    shared = 0
    if (
        not target.anew
        and previous.path
        and previous.record
        and previous.record.layout == layout
        and lineage.is_intact(previous.path)
    ):
        if previous.record.fingerprint == fingerprint:
            return previous.path, len(entries)
        for old, new in zip(previous.entries, entries, strict=False):
            if old.fingerprint != new.fingerprint:
                break
            shared += 1

    path = target.versions.next()
    record = lineage.Record(
        name=target.versions.link.name,
        version=path.name,
        created=now(),
        fingerprint=fingerprint,
        layout=layout,
        contract=features.contract.key,
        format=target.format,
        names=target.names,
        episodes=len(entries),
        frames=sum(entry.length for entry in entries),
        repo_id=target.repo_id,
        home=str(target.home) if target.home else None,
        code_version=f"{__version__}+dataset.{VERSION}",
    )
    described = target.versions.folder / "statistics.npz"
    known = load_statistics(described, previous.record.fingerprint, shared) if previous.record and shared else {}
    summary, columns = _summarise(features, chosen, known)
    with staged_directory(path) as root:
        files = _link_videos(root, record, features, chosen)
        files |= _write_data(root, record, summary, columns, previous.path, shared)
        (root / "meta").mkdir()
        LAYOUTS[target.format].write_meta(root / "meta", summary)
        (root / "README.md").write_text(card.render_card(record, summary, left_out), "utf-8")
        _write_picture(root, chosen, previous.path if shared >= _PICTURED_EPISODES else None)
        for file in [root / "README.md", *sorted((root / "meta").rglob("*.*"))]:
            files[file.relative_to(root).as_posix()] = FileRecord.of(file)
        lineage.write_lineage(root, record, entries, files)
    save_statistics(described, fingerprint, {name: summary.statistics.episodes[name] for name in columns})
    return path, shared


def _summarise(
    features: Features, chosen: Chosen, known: Mapping[str, np.ndarray]
) -> tuple[Summary, dict[str, np.ndarray]]:
    """Also returns every row of the dataset, by column, in the types that are written."""
    lengths = np.array([candidate.trajectory.meta.n_steps for candidate, _ in chosen], np.int64)
    prompts = [candidate.trajectory.meta.prompt for candidate, _ in chosen]
    task_index = {prompt: index for index, prompt in enumerate(dict.fromkeys(prompts))}
    index = np.arange(lengths.sum())
    frame_index = index - np.repeat(np.cumsum(lengths) - lengths, lengths)
    indices = {
        "timestamp": frame_index / features.contract.fps,
        "frame_index": frame_index,
        "episode_index": np.repeat(np.arange(len(lengths)), lengths),
        "index": index,
        "task_index": np.repeat([task_index[prompt] for prompt in prompts], lengths),
        "success": np.repeat([candidate.trajectory.meta.success is True for candidate, _ in chosen], lengths),
    }
    columns = {
        column.name: (
            indices[column.source]
            if column.source in indices
            else np.concatenate([contents.columns[column.source] for _, contents in chosen])
        ).astype(column.dtype, copy=False)
        for column in features.columns
    }
    histograms = {
        key: np.array([contents.histograms[camera] for _, contents in chosen])
        for key, camera in features.videos.items()
    }
    described = statistics.compute(columns, histograms, lengths, known)
    return Summary(features, lengths, prompts, list(task_index), described), columns


def _make_folders(root: Path, names: Sequence[str]) -> None:
    for folder in {os.path.dirname(name) for name in names}:
        (root / folder).mkdir(parents=True, exist_ok=True)


def _link_videos(root: Path, record: lineage.Record, features: Features, chosen: Chosen) -> dict[str, FileRecord]:
    files = {}
    for key, camera in features.videos.items():
        names = [episode_path(LAYOUTS[record.format].video_path, index, key) for index in range(len(chosen))]
        _make_folders(root, names)
        for name, (candidate, contents) in zip(names, chosen, strict=True):
            link_or_copy(f"{candidate.trajectory.folder}/{video_name(camera)}", f"{root}/{name}")
            files[name] = contents.videos[camera]
    return files


def _write_data(
    root: Path,
    record: lineage.Record,
    summary: Summary,
    columns: dict[str, np.ndarray],
    previous: Path | None,
    shared: int,
) -> dict[str, FileRecord]:
    """A Parquet file holds its rows' positions, so it is shared only while everything before it is the same."""
    names = [episode_path(LAYOUTS[record.format].data_path, index) for index in range(record.episodes)]
    _make_folders(root, names)
    earlier = lineage.read_files(previous) if previous and shared else {}
    files, start = {}, 0
    for index, (name, length) in enumerate(zip(names, summary.lengths.tolist(), strict=True)):
        if index < shared:
            link_or_copy(f"{previous}/{name}", f"{root}/{name}")
            files[name] = earlier[name]
        else:
            write_rows(root / name, summary.features, columns, start, start + length)
            files[name] = FileRecord.of(root / name)
        start += length
    return files


def _write_picture(root: Path, chosen: Chosen, same_in: Path | None) -> None:
    if same_in:
        link_or_copy(same_in / card.PICTURE, root / card.PICTURE)
        return
    rows = [
        (f"Episode {index}: {candidate.trajectory.meta.prompt}", candidate.trajectory.preview())
        for index, (candidate, _) in enumerate(chosen[:_PICTURED_EPISODES])
    ]
    (root / card.PICTURE).write_bytes(pictures.jpeg_bytes(sheets.stacked(rows)))
