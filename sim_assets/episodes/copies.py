"""Telling a duplicate from a copy that was rendered or restyled anew. Both have the original's id."""

import numpy as np

from sim_assets.episodes.model import Episode, Frame


def has_other_pictures(episode: Episode, original: Episode) -> bool:
    """Whether `episode` has the same actions as `original`, but looks different. It stops at the first difference."""
    if not np.array_equal(episode.action.values, original.action.values):
        return False
    if set(episode.cameras) != set(original.cameras):
        return True
    return not all(
        all(map(_is_same, episode.frames(camera.name), original.frames(camera.name))) for camera in episode.cameras
    )


def _is_same(frame: Frame, other: Frame) -> bool:
    if isinstance(frame, bytes) and isinstance(other, bytes):
        return frame == other
    return np.array_equal(frame, other)
