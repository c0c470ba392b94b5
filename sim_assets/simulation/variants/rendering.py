"""Carrying out an order. Each frame goes from the worker straight to the encoders, which run beside it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.common.fingerprint import FileRecord, digest
from sim_assets.common.textfiles import json_bytes
from sim_assets.episodes.rotations import OPENGL_TO_OPENCV, transforms_of_poses
from sim_assets.episodes.signals import Feature, opencv_intrinsics
from sim_assets.exports import layout
from sim_assets.exports.extras import Levels, write_levels
from sim_assets.exports.videos import Written, write_video
from sim_assets.media import pictures
from sim_assets.recipes.columns import MAX_ID, mask_column
from sim_assets.recipes.depth import encode_depth
from sim_assets.recipes.extras import at_size
from sim_assets.recipes.features import resizing_of
from sim_assets.simulation.scenes.mjcf import MjcfScene
from sim_assets.simulation.scenes.traced_stage import TracedStage
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.variants import folders
from sim_assets.simulation.variants.folders import RenderRecord
from sim_assets.simulation.variants.orders import Order
from sim_assets.simulation.variants.streams import fan_out
from sim_assets.simulation.variants.views import View
from sim_assets.simulation.worker.messages import (
    BACKGROUND,
    DEPTH,
    RGB,
    SEGMENTATION,
    Calibration,
    Document,
    Frames,
    Look,
)


def render_order(order: Order, folder: Path, simulators: Simulators) -> RenderRecord:
    """Fills the empty `folder`. Callers stage it and publish it by rename."""
    assert isinstance(order.states.scene, MjcfScene | TracedStage)
    look = order.look.request(next(order.states.snapshots([0]))) if order.look else None
    states = replace(order.states, scene=replace(order.states.scene, look=look, new_cameras=order.new_cameras))
    writer = _Writer(order, folder)
    by_size: dict[tuple[int, int], list[View]] = {}
    for view in order.views:
        by_size.setdefault((view.camera.height, view.camera.width), []).append(view)

    for size, views in by_size.items():
        cameras = list(dict.fromkeys(view.camera.name for view in views))
        profile = order.profile.model_copy(update={"resolution": list(size), "camera_keys": cameras})
        own_states = states.for_backend(order.backend, profile, simulators)
        wanted = {RGB: True, DEPTH: any(view.depth for view in views), SEGMENTATION: any(view.masks for view in views)}
        kinds = [kind for kind, is_wanted in wanted.items() if is_wanted]
        rendering = order.backend.render(own_states, states.ids, profile, kinds, [], simulators)
        ids = _ids_of(rendering.opened["labels"])
        with closing(rendering.frames):
            fan_out(rendering.frames, [consumer for view in views for consumer in writer.consumers(view, ids)])
        writer.note_calibration(views, order.backend.calibrate(own_states, states.ids, simulators))

    writer.finish()
    drawn = order.backend.look(simulators)
    unmatched = drawn.pop("unmatched", [])
    record = RenderRecord(
        format_version=1,
        backend=order.backend.name,
        runtime=dict(rendering.opened["runtime"]),
        profile=profile.model_dump(exclude={"rgb_encoding"}) | {"camera_keys": sorted(set(order.in_scene.values()))},
        new_cameras=[dict(camera) for camera in order.new_cameras],
        labels=ids,
        seed=order.look.seed if order.look else None,
        look=_of_cameras_in_use(drawn, order),
        unmatched=unmatched,
        videos={view.stem: writer.videos[view].record for view in order.views},
        declarations=writer.declarations,
        files={path.name: FileRecord.of(path) for path in sorted(folder.iterdir())},
    )
    (folder / folders.RECORD).write_bytes(json_bytes(record.model_dump(), indent=2))
    return record


class _Writer:
    def __init__(self, order: Order, folder: Path) -> None:
        self._order = order
        self._folder = folder
        self._levels: dict[str, Levels] = {}
        self._matrices: Document = {}
        self.videos: dict[View, Written] = {}
        self.declarations: dict[str, Document] = {}

    def consumers(self, view: View, ids: Mapping[str, int]) -> Iterator[Callable[[Iterator[Frames]], None]]:
        yield partial(self._write_colour, view)
        if view.depth:
            yield partial(self._write_depth, view)
        if view.masks:
            yield partial(self._write_masks, view, np.array(list(ids.values()), np.uint32))

    def note_calibration(self, views: Sequence[View], calibrations: Mapping[str, Calibration]) -> None:
        for view in views:
            calibration = calibrations[view.camera.name]
            intrinsics = resizing_of(view.video) @ opencv_intrinsics(calibration["intrinsics"])
            self._matrices[f"{Feature.INTRINSICS}.{view.stem}"] = intrinsics
            extrinsics = transforms_of_poses(calibration["poses"]) @ OPENGL_TO_OPENCV
            self._matrices[f"{Feature.EXTRINSICS}.{view.stem}"] = extrinsics

    def finish(self) -> None:
        np.savez_compressed(self._folder / folders.CALIBRATION, **self._matrices)
        write_levels(self._folder, dict(sorted(self._levels.items())))
        preview = pictures.strip([self.videos[view].picture for view in self._order.views])
        (self._folder / layout.PREVIEW).write_bytes(pictures.jpeg_bytes(preview))

    def _write_colour(self, view: View, frames: Iterator[Frames]) -> None:
        episode = replace(self._order.episode, frames=lambda _: self._pictures(frames, RGB, view))
        self.videos[view] = write_video(episode, view.video, self._folder / layout.video_name(view.stem), None)

    def _write_depth(self, view: View, frames: Iterator[Frames]) -> None:
        assert view.depth
        size, scale = view.depth
        name = folders.depth_name(view.stem)
        maps = (at_size(depth, size) for depth in self._pictures(frames, DEPTH, view))
        self._levels[name] = encode_depth(maps, scale, size, self._order.episode.fps, self._folder / name)

    def _write_masks(self, view: View, ids: np.ndarray, frames: Iterator[Frames]) -> None:
        assert view.masks
        name = folders.masks_name(view.stem)
        masks = (ids[at_size(indices, view.masks)] for indices in self._pictures(frames, SEGMENTATION, view))
        column = mask_column(masks, view.masks, view.camera.name)
        assert column.levels is not None
        pq.write_table(pa.table({"masks": column.values}), self._folder / name)
        self._levels[name] = column.levels
        self.declarations[view.stem] = column.declaration

    def _pictures(self, frames: Iterator[Frames], kind: str, view: View) -> Iterator[np.ndarray]:
        across = -1 if self._order.episode.choices.get("mirror") else 1
        return (of_state[kind][view.camera.name][:, ::across] for of_state in frames)


def _ids_of(labels: Sequence[str]) -> dict[str, int]:
    """An id follows from the name, so that a thing has the same in every episode, whatever else its scene holds."""
    ids: dict[str, int] = {}
    for label in labels:
        candidate = 0 if label == BACKGROUND else 1 + int(digest(label), 16) % MAX_ID
        while candidate in ids.values():
            candidate = 1 + candidate % MAX_ID
        ids[label] = candidate
    return ids


def _of_cameras_in_use(look: Look, order: Order) -> Document:
    if "cameras" not in look:
        return dict(look)
    return {**look, "cameras": {name: look["cameras"][name] for name in sorted(set(order.in_scene.values()))}}
