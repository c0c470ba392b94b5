"""A shaped episode with the pictures of a render."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from sim_assets.common.errors import SourceUnavailable
from sim_assets.datasets.lineage import VARIANT
from sim_assets.episodes.adjusting import noting
from sim_assets.episodes.signals import Feature, Series
from sim_assets.exports import layout
from sim_assets.exports.extras import read_levels
from sim_assets.recipes.columns import Column
from sim_assets.recipes.features import Extra, Kind
from sim_assets.recipes.shaping import Shaping
from sim_assets.simulation.variants import folders
from sim_assets.simulation.variants.folders import RenderRecord
from sim_assets.simulation.variants.views import View, views_of


def with_render(shaping: Shaping, folder: Path, in_scene: Mapping[str, str], variant: int) -> Shaping:
    """`folder` holds the render that was ordered for that shaping. Raises `SourceUnavailable` if it is damaged."""
    record = folders.intact_record(folder)
    if record is None:
        raise SourceUnavailable(f"{folder}: is damaged. Remove it to have it rendered again.")
    videos = {}
    by_camera = {}
    for name, view in views_of(shaping, in_scene).items():
        video = shaping.videos[name]
        videos[name] = replace(video, made=(folder / layout.video_name(view.stem), record.videos[view.stem]))
        by_camera[video.camera.name] = view
    features = dict(shaping.features)
    for name, extra in features.items():
        if view_of_it := by_camera.get(extra.source.partition("/")[2]):
            features[name] = _rendered(extra, view_of_it, folder, record)

    episode = noting(shaping.episode, render=_described(record, with_labels=bool(record.declarations)))
    if variant:
        episode = noting(episode, **{VARIANT: {"number": variant, "seed": record.seed, "values": record.look}})
    return replace(shaping, episode=episode, videos=videos, features=features)


def _rendered(extra: Extra, view: View, folder: Path, record: RenderRecord) -> Extra:
    """`extra` itself if it is nothing that a render gives."""
    if extra.kind == Kind.DEPTH:
        name = folders.depth_name(view.stem)
        return replace(extra, made_video=(folder / name, read_levels(folder)[name]))
    if extra.kind == Kind.MASK:
        name = folders.masks_name(view.stem)
        masks = pq.read_table(folder / name)["masks"].combine_chunks()
        return replace(extra, made_column=Column(masks, record.declarations[view.stem], read_levels(folder)[name]))
    kind = extra.source.partition("/")[0]
    if kind not in (Feature.INTRINSICS, Feature.EXTRINSICS):
        return extra
    with np.load(folder / folders.CALIBRATION) as matrices:
        return replace(extra, series=Series.holding(matrices[f"{kind}.{view.stem}"]), has_final_rows=True)


def _described(record: RenderRecord, *, with_labels: bool) -> dict[str, object]:
    described: dict[str, object] = {
        "backend": record.backend,
        "packages": record.runtime["packages"],
        "renderer": record.runtime["renderer"]["device"],
        "profile": record.profile,
    }
    if record.new_cameras:
        described["new_cameras"] = record.new_cameras
    if settings := record.runtime.get("render_settings"):
        described["settings"] = settings
    if with_labels:
        described["labels"] = record.labels
    return described
