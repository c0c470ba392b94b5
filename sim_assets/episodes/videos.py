"""Pictures that a recording keeps in a video."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.fingerprint import digest, file_sha256
from sim_assets.episodes import hdf5
from sim_assets.episodes.model import Episode, Frame
from sim_assets.media.codecs import Clip
from sim_assets.media.sizes import MAX_IMAGE_SIDE


class UnreadableVideo(InvalidEpisode):
    """Damaged, or of another length than its episode."""


@dataclass(frozen=True)
class EncodedFrames:
    """An `Episode.frames` that also offers the videos themselves, so that an export need not encode them again.

    Whatever changes an episode's pictures or rows replaces `frames`, and the offer goes with it.
    """

    clips: Mapping[str, Clip]
    others: Mapping[str, Callable[[], Iterator[Frame]]]
    """The cameras that have no video."""

    def __call__(self, camera: str) -> Iterator[Frame]:
        from sim_assets.media import clips, probe

        if camera in self.clips:
            return map(probe.rgb_of, clips.decode(self.clips[camera]))
        return self.others[camera]()


def offered_clip(episode: Episode, camera: str) -> Clip | None:
    """The encoded video that shows just what `episode.frames(camera)` does, if there is one."""
    return episode.frames.clips.get(camera) if isinstance(episode.frames, EncodedFrames) else None


def size_of(path: Path, count: int, *, may_lack_last: bool = False) -> tuple[int, int]:
    """Height and width of a video that must have `count` frames."""
    from sim_assets.media import probe

    try:
        facts = probe.probe(path)
    except InvalidEpisode as error:
        raise UnreadableVideo(str(error)) from None
    counts = (count, count - 1) if may_lack_last else (count,)
    if len(facts.times_s) not in counts or max(facts.height, facts.width) > MAX_IMAGE_SIDE:
        raise UnreadableVideo(
            f"{path}: has {len(facts.times_s)} frames of {facts.width} × {facts.height} for {count} steps, so they "
            "cannot be paired. Restore the video, or record the episode again."
        )
    return facts.height, facts.width


def frames(path: Path, columns: slice, start: int, stop: int) -> Iterator[np.ndarray]:
    """Those columns of the frames from `start` up to `stop`, as RGB."""
    from sim_assets.media import probe

    for frame in islice(probe.decode(path), start, stop):
        yield probe.rgb_of(frame)[:, columns]


def digest_of(path: Path, columns: slice) -> str:
    with hdf5.blaming(path):
        return digest(file_sha256(path), columns.start, columns.stop)
