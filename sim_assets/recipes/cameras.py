"""Which cameras a recipe takes, under which names, at what size and in which codec."""

from collections.abc import Mapping

from sim_assets.datasets.features import CAMERA_PREFIX
from sim_assets.episodes.model import Camera, Episode
from sim_assets.exports.options import Export
from sim_assets.exports.videos import Video, own_codec
from sim_assets.recipes.shape import DoesNotFit, Shape

_DELAYED_AS_WITH_GOP = {1: "bframes=0", 2: "b-pyramid=none"}
"""LeRobot's merge fails unless all H.264 videos decode equally far ahead, which its own do less with a short GOP."""


def choose_videos(episode: Episode, shape: Shape, export: Export) -> dict[str, Video]:
    """By their names in the dataset. What neither the recipe nor its `like` sets is as in the episode's export."""
    models = shape.like.cameras if shape.like else {}
    videos = {}
    for name, camera in _cameras(episode, shape, export).items():
        model = models.get(name)
        recorded_size = camera.height, camera.width
        height, width = shape.recipe.resize or (model.size if model else export.resize) or recorded_size
        if height % 2 or width % 2:
            raise DoesNotFit(
                f"`{name}` would be {width} × {height} pixels, and video needs even sizes. "
                f"Choose a size with {shape.setting('resize')}."
            )
        codec = shape.recipe.codec or (model.codec if model else export.codec)
        codec = codec or own_codec(episode, camera, (height, width))
        tuning = _DELAYED_AS_WITH_GOP.get(model.gop, "") if model and codec == "h264" else ""
        videos[name] = Video(camera, (height, width), codec, tuning)
    return videos


def _cameras(episode: Episode, shape: Shape, export: Export) -> dict[str, Camera]:
    known = {camera.name: camera for camera in episode.cameras}
    choices: dict[str, list[str]] = {}
    """For each name in the dataset, the recorded cameras that can fill it."""
    for recorded, name in (shape.recipe.cameras or {}).items():
        choices.setdefault(name.removeprefix(CAMERA_PREFIX), []).append(recorded)
    if shape.like:
        models = shape.like.cameras
        if shape.recipe.cameras is None and len(models) == len(known) == 1:
            return dict(zip(models, known.values(), strict=True))
        choices = {name: [] for name in models} | choices
    elif shape.recipe.cameras is None:
        choices = {name: [] for name in export.cameras or known}
    return {name: _first_known([*recorded, name], known, shape) for name, recorded in choices.items()}


def _first_known(names: list[str], known: Mapping[str, Camera], shape: Shape) -> Camera:
    """The last of `names` is the one in the dataset, which episodes that are mixed in may have already."""
    for name in names:
        if name in known:
            return known[name]
    raise DoesNotFit(
        f"It has no camera `{names[0]}`. In {shape.setting('cameras')}, choose among: {', '.join(known) or 'none'}."
    )
