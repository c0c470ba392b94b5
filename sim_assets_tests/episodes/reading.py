"""What the tests of several readers ask of an episode."""

import numpy as np

from sim_assets.api import ReadOptions, find_episodes, read_episode
from sim_assets.media import jpeg
from sim_assets_tests.factories import SWATCHES, cell_centres, read_code


def read_one(path, **options):
    return read_episode(find_episodes(path)[0], ReadOptions(**options))


def frames_of(episode, camera=0):
    view = episode.cameras[camera]
    size = (view.height, view.width)
    return [jpeg.decode_rgb(frame, size) if isinstance(frame, bytes) else frame for frame in episode.frames(view.name)]


def steps_shown(frames):
    return [read_code(frame)[1] for frame in frames]


def has_true_colours(frame):
    """Whether the red swatch is red and the blue one blue, rather than the other way round."""
    red, _, blue = cell_centres(frame)[7, 2:5]
    assert abs(red[0] - red[2]) > 100 and abs(blue[0] - blue[2]) > 100
    return bool(np.argmax(red) == np.argmax(SWATCHES[2]) and np.argmax(blue) == np.argmax(SWATCHES[4]))


def warns(episode, *words):
    return any(all(word in warning for word in words) for warning in episode.warnings)
