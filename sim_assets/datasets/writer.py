"""Writing the files of one version. No video is decoded or encoded, and torch is never imported."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sim_assets.common.fingerprint import FileRecord, digest
from sim_assets.common.publish import link_or_copy
from sim_assets.datasets import card, episodes_table, lineage, packing
from sim_assets.datasets.candidates import Published
from sim_assets.datasets.episodes_table import Placement, Placements
from sim_assets.datasets.lerobot import FORMATS, numbered_path, write_tables
from sim_assets.datasets.output import Output
from sim_assets.datasets.rows import Rows
from sim_assets.datasets.selection import Chosen
from sim_assets.exports.contents import read_preview
from sim_assets.exports.layout import video_name
from sim_assets.media import pictures, sheets

_PICTURED_EPISODES = 4


@dataclass(frozen=True)
class Draft:
    """A version that is yet to be written."""

    record: lineage.Record
    rows: Rows
    entries: Sequence[lineage.Entry]
    omitted: Mapping[str, int]
    previous: Published | None


@dataclass(frozen=True)
class Shared:
    """The first episodes of the version before, which are the same in the new one, and their intact files."""

    version: Path
    episodes: int
    files: Mapping[str, FileRecord]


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
        fingerprint = digest(trajectory.fingerprint, chosen.videos)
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


def shareable_names(record: lineage.Record, episodes: int) -> list[str]:
    """The files that a version takes over from the one before, if their first `episodes` are the same.

    A Parquet file holds its rows' positions, so it is shared only while everything before it is the same. The files
    of a packed dataset are not listed, since `packing` finds those by their contents.
    """
    template = FORMATS[record.format].data_path
    names = [] if record.packed else [numbered_path(template, index) for index in range(episodes)]
    if episodes >= _PICTURED_EPISODES:
        names.append(card.PICTURE)
    return names


def write_version(output: Output, draft: Draft, shared: Shared | None) -> int:
    """Fills the empty folder. Returns how many first episodes have only files of the version before.

    With `shared` None, nothing of that version is trusted.
    """
    rows = draft.rows
    if draft.record.packed:
        untouched = packing.write_packed(
            output, rows, draft.entries, draft.record.layout, draft.previous, share=shared is not None
        )
    else:
        _write_per_episode(output, draft, shared)
        untouched = 0 if shared is None else shared.episodes

    meta = output.root / "meta"
    meta.mkdir(exist_ok=True)
    FORMATS[draft.record.format].write_meta(meta, rows)
    output.path("README.md").write_text(card.render_card(draft.record, rows, draft.entries, draft.omitted), "utf-8")
    output.note("README.md")
    if shared is not None and card.PICTURE in shared.files:
        link_or_copy(shared.version / card.PICTURE, output.path(card.PICTURE))
    else:
        output.path(card.PICTURE).write_bytes(_picture(rows.chosen))
    if not (output.root / lineage.LINEAGE).exists():
        lineage.write_entries(output.path(lineage.LINEAGE), draft.entries)
    for path in sorted(meta.rglob("*.*")):
        name = path.relative_to(output.root).as_posix()
        if name not in output.files and path.is_file():
            output.note(name)
    lineage.write_record(output.root, draft.record, output.files)
    return min(untouched, 0 if shared is None else shared.episodes)


def _write_per_episode(output: Output, draft: Draft, shared: Shared | None) -> None:
    rows = draft.rows
    format = FORMATS[draft.record.format]
    for key, name in rows.features.all_videos.items():
        for index, chosen in enumerate(rows.chosen):
            source = f"{chosen.candidate.trajectory.folder}/{video_name(name)}"
            output.link(source, numbered_path(format.video_path, index, key), chosen.videos[name])

    first_new = 0
    if shared is not None:
        first_new = shared.episodes
        for index in range(first_new):
            name = numbered_path(format.data_path, index)
            output.link(f"{shared.version}/{name}", name, shared.files[name])
    for batch in rows.batches(rows.episodes[first_new:]):
        table = rows.table(batch)
        for index in batch.episodes:
            name = numbered_path(format.data_path, index)
            write_tables(
                output.path(name), [table.slice(rows.first_rows[index] - batch.first_row, rows.lengths[index])]
            )
            output.note(name)

    if format.version == "v3.0":
        each = Placement.one_each(len(rows.episodes))
        placements = Placements(each, dict.fromkeys(rows.features.all_videos, each))
        path = output.path(numbered_path(episodes_table.PATH, 0))
        episodes_table.write_episodes(path, 0, rows, rows.episodes, placements)


def _picture(chosen: Sequence[Chosen]) -> bytes:
    rows = [
        (f"Episode {index}: {candidate.trajectory.meta.prompt}", read_preview(candidate.trajectory))
        for index, (candidate, _) in enumerate(chosen[:_PICTURED_EPISODES])
    ]
    return pictures.jpeg_bytes(sheets.stacked(rows))
