"""Whether a number of episodes are better exported in worker processes than on threads."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from sim_assets.common.processes import WORKERS
from sim_assets.episodes.model import Episode

_LARGEST_PIXELS = 512 * 512
"""Above this the codecs take so long that threads fill the cores, in less memory and a camera at a time."""
_LEAST_EPISODES = 8
_LEAST_PICTURES = 10_000
"""A few seconds of work, which repay the workers' start."""
_PICTURES_PER_EPISODE = 100
"""What reading an episode and writing its other files costs."""
_SAMPLES = 4


def needs_processes(readers: Sequence[Callable[[], Episode]]) -> bool:
    """Given a function that reads each episode. It judges by the first of a few that can be read."""
    if WORKERS == 1 or len(readers) < _LEAST_EPISODES:
        return False
    for read in readers[:: len(readers) // _SAMPLES]:
        with suppress(Exception):  # exporting that episode meets the same error, and reports it
            return _are_small_and_many(read(), len(readers))
    return False


def _are_small_and_many(episode: Episode, count: int) -> bool:
    are_small = all(camera.height * camera.width <= _LARGEST_PIXELS for camera in episode.cameras)
    return are_small and count * (_PICTURES_PER_EPISODE + episode.length * len(episode.cameras)) >= _LEAST_PICTURES
