"""Whether a dataset's videos have a frame for every row, and show what the statistics say."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress
from sim_assets.datasets.features import TOLERANCE_S
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.index import DatasetIndex, IndexedEpisode
from sim_assets.media import probe

_FULL_RANGE_TAG = 2
_MAX_SHARE_OUT_OF_RANGE = 0.02
_MAX_MEAN_ERROR = 0.03
_PICTURES_PER_EPISODE = 30


@dataclass(frozen=True)
class _Video:
    """One file, with the feature that it holds and the episodes that are in it."""

    path: Path
    key: str
    episodes: list[IndexedEpisode]

    def error(self, kind: str, text: str) -> Fault:
        return Fault.error(kind, self.path, text, self.episodes[0].index)


def check_videos(
    index: DatasetIndex, episodes: list[IndexedEpisode], decode: bool, progress: Progress
) -> Iterator[Fault]:
    """Without `decode`, a header that agrees with the index is believed. That is for files whose hashes are known."""
    users: defaultdict[tuple[Path, str], list[IndexedEpisode]] = defaultdict(list)
    for episode in episodes:
        for key, indexed in episode.videos.items():
            users[indexed.path, key].append(episode)
    videos = [_Video(path, key, inside) for (path, key), inside in users.items()]

    def check(video: _Video) -> list[Fault]:
        try:
            return list(_check_video(index, video, decode))
        except InvalidEpisode as error:
            return [video.error("video", str(error).removeprefix(f"{video.path}: ").rstrip("."))]

    # Reading a header is mostly Python, so threads would only wait for each other.
    checked = ordered_map(check, videos) if decode else map(check, videos)
    for done, faults in enumerate(checked, 1):
        yield from faults
        progress("Checking videos", done, len(videos))


def _check_video(index: DatasetIndex, video: _Video, decode: bool) -> Iterator[Fault]:
    shape = index.info.features[video.key].shape
    if not decode and _header_agrees(video, shape, index.info.fps):
        return
    facts = probe.probe(video.path)
    if [facts.height, facts.width] not in (shape[:2], shape[1:]):
        yield video.error("video", f"is {facts.width} × {facts.height} pixels, but `{video.key}` has the shape {shape}")
    frames_of = {}
    for episode in video.episodes:
        wanted = episode.videos[video.key].start_s + np.arange(episode.length) / index.info.fps
        nearest = np.searchsorted(facts.times_s, wanted - TOLERANCE_S)
        lacking = np.flatnonzero(np.abs(np.append(facts.times_s, np.inf)[nearest] - wanted) > TOLERANCE_S)
        if len(lacking):
            text = f"has no frame for {len(lacking)} of the {episode.length} rows of episode {episode.index}"
            yield video.error(
                "video", f"{text}, first for frame {lacking[0]}: it is too short, or runs at another rate"
            )
            return
        frames_of[episode.index] = nearest
    if decode:
        is_colour = 3 in shape[:1] + shape[-1:]
        sampled = _sampled_frames(frames_of) if is_colour else {}
        yield from _check_pictures(index, video, len(facts.times_s), sampled)


def _header_agrees(video: _Video, shape: list[int], fps: float) -> bool:
    episode = video.episodes[0]
    is_whole_file = len(video.episodes) == 1 and episode.videos[video.key].start_s == 0
    return is_whole_file and len(shape) == 3 and probe.declares(video.path, shape[0], shape[1], episode.length, fps)


def _sampled_frames(frames_of: dict[int, np.ndarray]) -> dict[int, int]:
    """Some of each episode's frames, evenly spread, as frame number to episode index."""
    sampled: dict[int, int] = {}
    for episode, frames in frames_of.items():
        rows = np.linspace(0, len(frames) - 1, _PICTURES_PER_EPISODE).round().astype(int)
        sampled |= dict.fromkeys(frames[rows].tolist(), episode)
    return sampled


def _check_pictures(index: DatasetIndex, video: _Video, count: int, sampled: dict[int, int]) -> Iterator[Fault]:
    means: defaultdict[int, list[np.ndarray]] = defaultdict(list)
    shares_out_of_range = [0.0]
    decoded = 0
    for frame in probe.decode(video.path):
        if decoded in sampled:
            means[sampled[decoded]].append(frame.to_ndarray(format="rgb24")[::3, ::3].mean(axis=(0, 1)) / 255)
            if frame.format.name in ("yuv420p", "yuv444p") and frame.color_range != _FULL_RANGE_TAG:
                luma = probe.samples_of(frame.planes[0])[::3, ::3]
                shares_out_of_range.append(float(((luma < 8) | (luma > 243)).mean()))
        decoded += 1
    if decoded != count:
        yield video.error("video", f"only {decoded} of its {count} frames decode")
    elif np.mean(shares_out_of_range) > _MAX_SHARE_OUT_OF_RANGE:
        text = "holds full-range samples without saying so: darks and lights load clipped, up to 20 levels off"
        yield video.error("colour", text)
    for episode in video.episodes:
        stated = index.statistics(episode, [video.key])[video.key].get("mean")
        if stated is None or episode.index not in means:
            continue
        actual = np.mean(means[episode.index], axis=0)
        if len(stated) not in (1, len(actual)) or np.abs(actual - stated).max() > _MAX_MEAN_ERROR:
            text = f"the stored `mean` of `{video.key}` in episode {episode.index} is stale"
            yield video.error("statistics", f"{text}: the pixels give another")
