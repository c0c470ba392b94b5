"""Access to everything in a source episode: pictures, records, boundaries, snapshots and events."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sim_assets.common.textfiles import parse_json, read_bytes, split_lines
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.source.manifest import EVENTS, SNAPSHOTS, TRAJECTORY, read_manifest
from sim_assets.episodes.hdf5 import Blobs, Breach, require
from sim_assets.episodes.records import DamagedRecord, decode_record
from sim_assets.media import jpeg


class Recording:
    """A source episode's folder. No file stays open between calls."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.trajectory = folder / TRAJECTORY
        self.manifest, self.document = read_manifest(folder)

    def jpegs(self, camera: str, observations: Sequence[int]) -> Iterator[bytes]:
        """The recorded files for rising observation ids."""
        with hdf5.opened(self.trajectory) as file:
            yield from Blobs(file, f"images/{camera}", self.manifest.observations).stream(observations)

    def decode(self, data: bytes, what: str) -> np.ndarray:
        with hdf5.blaming(self.trajectory):
            try:
                return jpeg.decode_rgb(data, self.manifest.size)
            except jpeg.DamagedJpeg as error:
                raise Breach(f"{what} {error}") from None

    def observation_records(self, observations: Sequence[int]) -> Iterator[dict[str, Any]]:
        return self._records("observation_metadata", self.manifest.observations, observations)

    def boundaries(self, ids: Sequence[int] | None = None) -> Iterator[dict[str, Any]]:
        count = self.manifest.boundaries
        return self._records("boundaries", count, range(count) if ids is None else ids)

    def snapshot_ids(self) -> list[int]:
        """The observations that have a snapshot."""
        count = self.manifest.snapshots
        if not count:
            return []
        with hdf5.opened(self.folder / SNAPSHOTS) as file:
            Blobs(file, "records", count)
            ids = hdf5.column(file, "observation_id", 1, "iu").astype(np.int64)
            require(len(ids) == count, f"`observation_id` has {len(ids)} rows instead of {count}")
            require(
                (np.diff(ids) > 0).all() and ids[0] >= 0 and ids[-1] <= self.manifest.transitions,
                f"`observation_id` does not rise strictly within 0 to {self.manifest.transitions}",
            )
        return ids.tolist()

    def snapshots(self, observations: Sequence[int]) -> Iterator[dict[str, Any]]:
        position = {observation: index for index, observation in enumerate(self.snapshot_ids())}
        indices = [position[observation] for observation in observations]
        return self._records("records", self.manifest.snapshots, indices, SNAPSHOTS)

    def events(self) -> Iterator[dict[str, Any]]:
        path = self.folder / EVENTS
        with hdf5.blaming(path):
            lines = split_lines(read_bytes(path))
            if not lines[-1]:
                lines.pop()
            for number, line in enumerate(lines, 1):
                require(line.strip(), f"line {number} is blank, which the format forbids")
                event = parse_json(line, f"{path}, line {number}")
                require(isinstance(event, dict), f"line {number} is not a JSON object")
                yield event

    def _records(
        self, group: str, count: int, indices: Sequence[int], file_name: str = TRAJECTORY
    ) -> Iterator[dict[str, Any]]:
        if not indices:
            return
        with hdf5.opened(self.folder / file_name) as file:
            blobs = Blobs(file, group, count)
            for index in indices:
                try:
                    record = decode_record(blobs[index])
                except DamagedRecord as error:
                    raise Breach(f"record {index} of `{group}` is damaged ({error})") from None
                require(isinstance(record, dict), f"record {index} of `{group}` is not a map")
                yield record
