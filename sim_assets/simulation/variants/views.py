"""What a shaped episode wants of each camera, and which camera of the scene that is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from sim_assets.common.fingerprint import digest
from sim_assets.common.names import safe_name
from sim_assets.episodes.model import Camera, Episode, Frame
from sim_assets.episodes.signals import Feature, Series
from sim_assets.exports.options import Export
from sim_assets.exports.videos import Video
from sim_assets.recipes.depth import DepthScale
from sim_assets.recipes.extras import depth_scale
from sim_assets.recipes.features import Kind
from sim_assets.recipes.render_options import Render
from sim_assets.recipes.shape import DoesNotFit
from sim_assets.recipes.shaping import Shaping

Size = tuple[int, int]
_OF_CAMERAS = (Feature.DEPTH, Feature.SEGMENTATION, Feature.INTRINSICS, Feature.EXTRINSICS)


@dataclass(frozen=True)
class View:
    """The files to make of one camera. It knows no name of the dataset's, so a new one renders nothing."""

    video: Video
    """Its camera is the scene's, at the size that is rendered."""
    depth: tuple[Size, DepthScale] | None
    masks: Size | None

    @property
    def camera(self) -> Camera:
        return self.video.camera

    @property
    def stem(self) -> str:
        """Of its files' names."""
        return f"{safe_name(self.camera.name)[:60]}.{digest(asdict(self))[:8]}"


def views_of(shaping: Shaping, in_scene: Mapping[str, str]) -> dict[str, View]:
    """By their videos' names in the dataset. `in_scene` has the scene's name for each camera of the episode."""
    views = {}
    for name, video in shaping.videos.items():
        camera = video.camera
        extras = {(extra.kind, extra.source): extra for extra in shaping.features.values()}
        depth = extras.get((Kind.DEPTH, Feature.DEPTH.of(camera.name)))
        masks = extras.get((Kind.MASK, Feature.SEGMENTATION.of(camera.name)))
        views[name] = View(
            replace(video, camera=replace(camera, name=in_scene[camera.name])),
            depth=(depth.size, depth_scale(depth)) if depth else None,
            masks=masks.size if masks else None,
        )
    return views


def scene_camera(name: str, known: Sequence[str]) -> str | None:
    """robomimic and LIBERO record `agentview` as `agentview_image` and `agentview_rgb`."""
    stem = name.removesuffix("_image").removesuffix("_rgb")
    return next((candidate for candidate in (name, stem, f"robot0_{stem}") if candidate in known), None)


def with_promised_views(episode: Episode, cameras: Sequence[Camera]) -> Episode:
    """With those cameras in place of its own, and all that a render gives of them. It can be shaped, but not read."""
    features = {key: series for key, series in episode.features.items() if key.partition("/")[0] not in _OF_CAMERAS}
    for camera in cameras:
        size = camera.height, camera.width
        shapes = {Feature.DEPTH: size, Feature.SEGMENTATION: size}
        if not episode.choices.get("mirror"):  # no real camera takes a mirrored picture
            shapes |= {Feature.INTRINSICS: (3, 3), Feature.EXTRINSICS: (4, 4)}
        for kind, shape in shapes.items():
            key = kind.of(camera.name)
            features[key] = Series(shape, np.dtype(np.float32), partial(_only_promised, key))
    return replace(episode, cameras=tuple(cameras), frames=_no_frames, features=features)


def export_under(render: Render, export: Export) -> Export:
    """What the recipe's `render` states goes before the general `export` settings."""
    stated = {"cameras": render.cameras, "resize": render.resolution}
    return export.model_copy(update={key: None for key, value in stated.items() if value})


def _only_promised(key: str) -> Iterator[np.ndarray]:
    raise DoesNotFit(f"`{key}` is rendered, so only the recipe's `features` can take it, for one of its `cameras`.")


def _no_frames(camera: str) -> Iterator[Frame]:
    raise AssertionError(f"`{camera}` is to be taken from its render")
