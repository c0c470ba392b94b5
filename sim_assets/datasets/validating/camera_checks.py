"""Checking each camera: its files, and what `stats.json` says of it."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, repeat

import numpy as np

from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress
from sim_assets.datasets.statistics import MOMENTS, NAMES
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.image_checks import check_images
from sim_assets.datasets.validating.index import DatasetIndex, IndexedEpisode
from sim_assets.datasets.validating.meta_files import Stated
from sim_assets.datasets.validating.moments import Moments
from sim_assets.datasets.validating.pixels import Clip, Pixels
from sim_assets.datasets.validating.row_checks import RowSurvey
from sim_assets.datasets.validating.video_checks import check_video

_POOLING_MARGIN = 0.01


class CameraStatistics:
    """Gathers what the episodes state, and what their pixels show, to check the cameras in `stats.json`."""

    def __init__(self, index: DatasetIndex) -> None:
        self._index = index
        self._keys = index.info.keys_of("video", "image")
        self._stated: dict[str, Moments] = {}
        self._shown: dict[str, Pixels] = {}
        self._stating = dict.fromkeys(self._keys, 0)

    def noting(self, episodes: Iterable[IndexedEpisode]) -> Iterator[IndexedEpisode]:
        """Passes the episodes on."""
        for episode in episodes:
            for key in self._keys:
                own = _as_moments(episode.statistics[key])
                before = self._stated.get(key)
                if own is not None and (before is None or before.table.shape == own.table.shape):
                    self._stated[key] = own.joined(before)
                    self._stating[key] += 1
            yield episode

    def add(self, key: str, pixels: Pixels) -> None:
        self._shown[key] = pixels.joined(self._shown.get(key))

    def overall_faults(self, overall: Mapping[str, Stated]) -> Iterator[Fault]:
        path = self._index.root / "meta/stats.json"
        for key in self._keys:
            stated = overall.get(key, {})
            if flat := [name for name in MOMENTS if name in stated and stated[name].shape[1:] != (1, 1)]:
                if stated[flat[0]].size > 1:
                    text = f"the `{flat[0]}` of `{key}` must have the shape [channels, 1, 1] to normalise pictures"
                    yield Fault.error("statistics", path, text)
            elif name := self._contradicted(key, stated):
                yield Fault.error(
                    "statistics", path, f"the stored `{name}` of `{key}` is stale: the pixels give another"
                )

    def _contradicted(self, key: str, stated: Stated) -> str | None:
        """Writers weight the episodes differently, so it is enough to agree with their statistics or their pixels."""
        verdicts = []
        if key in self._stated and self._stating[key] == len(self._index.lengths):
            verdicts.append(_first_unlike(self._stated[key], stated))
        if key in self._shown and self._shown[key].moments.weight == self._index.lengths.sum():
            verdicts.append(self._shown[key].contradicted(stated))
        return verdicts[0] if verdicts and all(verdicts) else None


def _as_moments(stated: Stated) -> Moments | None:
    """None unless all moments and a count are there."""
    if not stated.keys() >= {*MOMENTS, "count"} or len({stated[name].size for name in MOMENTS}) > 1:
        return None
    if stated["count"].size != 1 or not stated["count"].item() > 0 or not stated["mean"].size:
        return None
    return Moments(stated["count"].item(), np.array([stated[name].ravel() for name in MOMENTS]))


def _first_unlike(pooled: Moments, stated: Stated) -> str | None:
    margin = _POOLING_MARGIN * max(1, np.abs(pooled.mean).max())
    for name, actual in zip(MOMENTS, pooled.table, strict=True):
        claimed = stated[name].ravel() if name in stated else actual
        if claimed.shape != actual.shape or not np.allclose(claimed, actual, rtol=0, atol=margin):
            return name
    return None


def check_cameras(
    survey: RowSurvey, statistics: CameraStatistics, chosen: range, decode: bool, progress: Progress
) -> Iterator[Fault]:
    index = survey.index
    keys = index.info.keys_of("video", "image")

    def check(file: tuple[str, list[Clip]]) -> tuple[list[Clip], list[Fault], Pixels | None]:
        name, clips = file
        is_video = index.info.features[clips[0].key].dtype == "video"
        faults = []
        pixels = None
        if is_video or survey.is_readable[clips[0].episode]:
            with np.errstate(all="ignore"):
                for found in (check_video if is_video else check_images)(index, index.root / name, clips, decode):
                    if isinstance(found, Fault):
                        faults.append(found)
                    else:
                        pixels = found.joined(pixels)
        return clips, faults, pixels

    files = (file for key in keys for file in _files(survey, key, chosen, decode))
    done = 0
    # Reading a header is mostly Python, so threads would only wait for each other.
    for clips, faults, pixels in ordered_map(check, files) if decode else map(check, files):
        yield from faults
        if pixels is not None:
            statistics.add(clips[0].key, pixels)
        done += len(clips)
        progress("Checking videos", done, len(keys) * len(chosen))


def _files(survey: RowSurvey, key: str, chosen: range, decode: bool) -> Iterator[tuple[str, list[Clip]]]:
    """Each file's name, with the consecutive episodes that are in it."""
    index = survey.index
    stated: Iterable[Stated] = repeat({}, len(chosen))
    if decode:
        stated = (episode.statistics[key] for episode in index.episodes(chosen, [key], NAMES))
    clips = (
        Clip(key, episode, int(index.lengths[episode]), own, int(survey.last_moving_rows[episode]))
        for episode, own in zip(chosen, stated, strict=True)
    )

    def file_of(clip: Clip) -> str:
        if index.info.features[key].dtype == "video":
            return index.video_name(key, clip.episode)
        return index.data_file(clip.episode).name

    for name, inside in groupby(clips, file_of):
        yield name, list(inside)
