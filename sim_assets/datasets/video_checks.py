"""Whether a dataset's videos have a frame for every row, and show what the statistics say."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress
from sim_assets.datasets.features import TOLERANCE_S
from sim_assets.datasets.index import DatasetIndex, IndexedEpisode
from sim_assets.media import probe

Fault = tuple[str, Path, str]
"""Its kind, the file, and what is wrong."""

_FULL_RANGE_TAG = 2
_MAX_SHARE_OUT_OF_RANGE = 0.02
_MAX_MEAN_ERROR = 0.03
_PICTURES_PER_EPISODE = 30


def check_videos(
    index: DatasetIndex, episodes: list[IndexedEpisode], decode: bool, progress: Progress
) -> Iterator[Fault]:
    users: defaultdict[tuple[Path, str], list[IndexedEpisode]] = defaultdict(list)
    for episode in episodes:
        for key, (path, _) in episode.videos.items():
            users[path, key].append(episode)

    def check(video: tuple[Path, str]) -> list[Fault]:
        try:
            return list(_check_video(index, *video, users[video], decode))
        except InvalidEpisode as error:
            return [("video", video[0], str(error).removeprefix(f"{video[0]}: ").rstrip("."))]

    for done, faults in enumerate(ordered_map(check, users), 1):
        yield from faults
        progress("Checking videos", done, len(users))


def _check_video(
    index: DatasetIndex, path: Path, key: str, episodes: list[IndexedEpisode], decode: bool
) -> Iterator[Fault]:
    facts, shape = probe.probe(path), index.features[key]["shape"]
    if [facts.height, facts.width] not in (shape[:2], shape[1:]):
        yield "video", path, f"is {facts.width} × {facts.height} pixels, but `{key}` has the shape {shape}"
    sampled: dict[int, IndexedEpisode] = {}
    for episode in episodes:
        wanted = episode.videos[key][1] + np.arange(episode.length) / index.fps
        nearest = np.searchsorted(facts.times_s, wanted - TOLERANCE_S)
        lacking = np.flatnonzero(np.abs(np.append(facts.times_s, np.inf)[nearest] - wanted) > TOLERANCE_S)
        if len(lacking):
            fault = f"has no frame for {len(lacking)} of the {episode.length} rows of episode {episode.index}"
            yield ("video", path, f"{fault}, first for frame {lacking[0]}: it is too short, or runs at another rate")
            return
        chosen = np.linspace(0, episode.length - 1, _PICTURES_PER_EPISODE).round().astype(int)
        sampled |= dict.fromkeys(nearest[chosen].tolist(), episode)
    if decode:
        yield from _check_pictures(index, path, key, len(facts.times_s), sampled, colour=3 in (shape[0], shape[-1]))


def _check_pictures(
    index: DatasetIndex, path: Path, key: str, count: int, sampled: dict[int, IndexedEpisode], colour: bool
) -> Iterator[Fault]:
    means: defaultdict[int, list[np.ndarray]] = defaultdict(list)
    out_of_range, decoded = [0.0], 0
    for decoded, frame in enumerate(probe.decode(path), 1):
        if colour and (episode := sampled.get(decoded - 1)):
            means[episode.index].append(frame.to_ndarray(format="rgb24")[::3, ::3].mean(axis=(0, 1)) / 255)
            if frame.format.name in ("yuv420p", "yuv444p") and frame.color_range != _FULL_RANGE_TAG:
                luma = probe.samples_of(frame.planes[0])[::3, ::3]
                out_of_range.append(float(((luma < 8) | (luma > 243)).mean()))
    if decoded != count:
        yield "video", path, f"only {decoded} of its {count} frames decode"
    elif np.mean(out_of_range) > _MAX_SHARE_OUT_OF_RANGE:
        yield (
            "colour",
            path,
            "holds full-range samples without saying so: darks and lights load clipped, up to 20 levels off",
        )
    for episode in {each.index: each for each in sampled.values()}.values():
        stated = index.statistics(episode, [key])[key].get("mean")
        if stated is None or not means[episode.index]:
            continue
        if np.abs(np.mean(means[episode.index], axis=0) - np.ravel(stated)).max() > _MAX_MEAN_ERROR:
            fault = f"the stored `mean` of `{key}` in episode {episode.index} is stale"
            yield "statistics", path, f"{fault}: the pixels give another"
