"""The packed layout: many episodes to each file. A file whose contents are as before is linked, not written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.textfiles import json_bytes, read_json_object, validate
from sim_assets.datasets import lineage
from sim_assets.datasets.candidates import Places, Published
from sim_assets.datasets.episodes_table import Placement, Placements
from sim_assets.datasets.grouping import regroup
from sim_assets.datasets.output import Output
from sim_assets.datasets.packs import DataPacks, EpisodePacks, LineagePacks, Packs, VideoPacks
from sim_assets.datasets.rows import Rows

LISTING = "meta/sim_assets/packs.json"
MAX_WHOLE_LINEAGE = 1000
"""Episodes. A longer lineage is packed too, so that versions share it."""


class _Pack(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    episodes: PositiveInt
    contents: str


class _Listing(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format_version: Literal[1] = 1
    series: dict[str, list[_Pack]] = {}
    """The files in order, by `Packs.name`."""
    delays: dict[str, NonNegativeInt] = {}
    """By video feature."""


def data_file_starts(root: Path) -> list[int]:
    """The first episode of each data file."""
    counts = [pack.episodes for pack in _read_listing(root).series[DataPacks.name]]
    return (np.cumsum(counts) - counts).tolist()


def _read_listing(root: Path) -> _Listing:
    """Empty if the file is missing or damaged, which only costs the sharing."""
    try:
        return validate(_Listing, read_json_object(root / LISTING), root / LISTING)
    except (FileNotFoundError, SimAssetsError):
        return _Listing()


def write_packed(
    output: Output,
    rows: Rows,
    entries: Sequence[lineage.Entry],
    layout: str,
    previous: Published | None,
    *,
    share: bool,
) -> int:
    """Writes the series of files. Returns how many first episodes have only linked data, videos and statistics.

    Without `share`, the files still get the episodes that they had. They then come out with the same bytes, and can
    mend the older versions.
    """
    packer = _Packer(output, rows, previous, share)
    data = packer.place(DataPacks(rows, layout))
    videos = {}
    for key in rows.features.all_videos:
        packs = VideoPacks(rows, key, packer.earlier.delays.get(key, 0))
        videos[key] = packer.place(packs)
        packer.listing.delays[key] = packs.delay
    packer.place(EpisodePacks(rows, layout, Placements(data, videos)))
    untouched = packer.untouched
    if len(entries) > MAX_WHOLE_LINEAGE:
        packer.place(LineagePacks(entries))
    output.path(LISTING).write_bytes(json_bytes(packer.listing.model_dump()))
    output.note(LISTING)
    return untouched


class _Packer:
    def __init__(self, output: Output, rows: Rows, previous: Published | None, share: bool) -> None:
        self.earlier = _read_listing(previous.path) if previous else _Listing()
        self.listing = _Listing()
        self.untouched = len(rows.episodes)
        self._output = output
        self._rows = rows
        self._previous = previous
        candidates = [chosen.candidate for chosen in rows.chosen]
        self._positions = list(map(Places(previous.entries if previous else [], candidates).of, candidates))
        self._recorded = lineage.read_files(previous.path) if previous and share else {}
        self._spares: dict[str, str] = {}
        """The earlier files' names, by their contents."""
        if self._intact(LISTING):
            self._spares = {pack.contents: pack.name for packs in self.earlier.series.values() for pack in packs}

    def place(self, packs: Packs) -> Placement:
        """Makes one series of files."""
        earlier_counts = [pack.episodes for pack in self.earlier.series.get(packs.name, ())]
        files: list[range] = []
        for group in regroup(earlier_counts, self._positions, packs.room):
            is_as_before = packs.contents_of(len(files), group) in self._spares
            files += [group] if is_as_before else packs.room.split(group, packs.kind_of)
        self.listing.series[packs.name] = [self._make(packs, *numbered) for numbered in enumerate(files)]

        counts = [len(episodes) for episodes in files]
        first_rows = self._rows.first_rows
        first_frames = first_rows - np.repeat([first_rows[episodes.start] for episodes in files], counts)
        return Placement(np.repeat(np.arange(len(files), dtype=np.int64), counts), first_frames)

    def _make(self, packs: Packs, number: int, episodes: range) -> _Pack:
        name = packs.path_of(number)
        contents = packs.contents_of(number, episodes)
        spare = self._spares.get(contents, "")
        if source := self._intact(spare):
            self._output.link(str(source), name, self._recorded[spare])
        else:
            packs.write(self._output.path(name), number, episodes)
            self._output.note(name)
            self.untouched = min(self.untouched, episodes.start)
        return _Pack(name=name, episodes=len(episodes), contents=contents)

    def _intact(self, name: str) -> Path | None:
        """That file of the version before, if it may be shared and still has its hash."""
        if self._previous is None or name not in self._recorded:
            return None
        changed = self._output.sound.changed_file(self._previous.path, {name: self._recorded[name]})
        return None if changed else self._previous.path / name
