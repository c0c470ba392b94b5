"""Pictures, calibration and debug views of one open stage."""

from collections.abc import Generator
from typing import Any

import numpy as np
from pxr import Gf

from sim_assets.simulation.backends.mitsuba.worker.tracer import Tracer
from sim_assets.simulation.backends.mitsuba.worker.usd.meshes import coordinate_sets
from sim_assets.simulation.backends.mitsuba.worker.usd.scene import StageScene
from sim_assets.simulation.backends.mitsuba.worker.views import TracedSight
from sim_assets.simulation.worker.description import intrinsics_of, rotation_of_row
from sim_assets.simulation.worker.messages import (
    BACKGROUND,
    DEPTH,
    RGB,
    SEGMENTATION,
    UNLABELLED,
    Calibration,
    Document,
    Frames,
    Look,
    Rendered,
    Snapshot,
    StageMessage,
    Viewed,
    ViewPicture,
)
from sim_assets.simulation.worker.sight import Things, view_pictures
from sim_assets.simulation.worker.usd_marks import COORDINATE_VIEWS, NO_COORDINATES, ONE_SET_OF_COORDINATES


class StageService:
    def __init__(self, scene: StageMessage, profile: Document, tracer: Tracer) -> None:
        self._stage = StageScene(scene, profile)
        self._profile = profile
        self._cameras: list[str] = profile["camera_keys"]
        self._tracer = tracer
        self._labelled: tuple[list[Any], np.ndarray] = [], np.zeros(1, np.uint16)
        self.labels = list(dict.fromkeys([BACKGROUND, UNLABELLED, *scene["labels"].values(), *self._stage.things()]))

    def settings(self) -> Document:
        """What the stage was read with, and what was left out of it."""
        stage = self._stage
        return {
            "not_drawn": stage.reading.omissions.lines(),
            "white_nits": stage.white_nits,
            "joint_order": stage.bodies.joint_names(),
        }

    def render(self, snapshots: list[Snapshot], kinds: list[str]) -> Generator[Frames, None, Rendered]:
        tracer = self._tracer
        for snapshot in snapshots:
            tracer.show(self._stage.describe(snapshot), self._profile)
            found: dict[str, Any] = {}
            if RGB in kinds:
                found[RGB] = tracer.fetch(tracer.pictures())
            if kinds != [RGB]:
                parts, found[DEPTH] = tracer.parts_and_depth()
                found[SEGMENTATION] = self._label_of_part()[parts]
            yield {kind: dict(zip(self._cameras, found[kind], strict=True)) for kind in kinds}
        return Rendered(physics_steps=0)

    def look(self) -> Look:
        return self._stage.restyling.look if self._stage.restyling else Look()

    def calibrate(self, snapshots: list[Snapshot]) -> dict[str, Calibration]:
        by_camera = np.stack([self._stage.describe(snapshot).cameras for snapshot in snapshots], axis=1)
        return {
            name: Calibration(
                intrinsics=np.array(list(map(intrinsics_of, rows))), poses=np.array(list(map(_pose, rows)))
            )
            for name, rows in zip(self._cameras, by_camera, strict=True)
        }

    def debug_views(self, snapshots: list[Snapshot], views: list[str]) -> Generator[ViewPicture, None, Viewed]:
        pieces = self._stage.pieces
        lacking = {"texcoord1": ONE_SET_OF_COORDINATES}
        if any(len(coordinate_sets(piece.prim)) > 1 for piece in pieces):
            lacking["texcoord1"] = "The path tracer keeps one set of texture coordinates."
        if not any(piece.has_coordinates for piece in pieces):
            lacking |= dict.fromkeys(COORDINATE_VIEWS, NO_COORDINATES)
        if not any(piece.material.name for piece in pieces):
            lacking["nonVisualMaterialId"] = "The stage has no materials."
        yield from view_pictures(snapshots, [view for view in views if view not in lacking], self._sight)
        return Viewed(unavailable={view: lacking[view] for view in views if view in lacking})

    def _sight(self, snapshot: Snapshot) -> TracedSight:
        description = self._stage.describe(snapshot)
        self._tracer.show(description, self._profile)
        pieces = self._stage.pieces
        parts = description.parts
        camera = description.cameras[0]
        things = Things(
            origins=parts["origin"].astype(float),
            axes=rotation_of_row(parts),
            bodies=[self._stage.names.thing(piece.prim) for piece in pieces],
            noun="prim or subset",
            extent_m=float(np.median(np.linalg.norm(parts["origin"] - camera["origin"], axis=1))) or 1,
        )
        materials = [piece.material.name for piece in pieces]
        return TracedSight(self._tracer, np.arange(len(pieces)), things, materials, camera)

    def _label_of_part(self) -> np.ndarray:
        """The last is for the part -1, which is nothing."""
        pieces = self._stage.pieces
        if self._labelled[0] is not pieces:
            numbers = {label: number for number, label in enumerate(self.labels)}
            found = [numbers.get(self._stage.names.thing(piece.prim), numbers[UNLABELLED]) for piece in pieces]
            self._labelled = pieces, np.array([*found, 0], np.uint16)
        return self._labelled[1]


def _pose(camera: Any) -> list[float]:
    rotation = Gf.Matrix3d(rotation_of_row(camera).T.tolist()).ExtractRotation().GetQuat()
    return [*camera["origin"].tolist(), *rotation.imaginary, rotation.real]
