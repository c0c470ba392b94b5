"""Describing a stage in a recorded state, or at one of its own time codes."""

from dataclasses import replace
from typing import Any

import numpy as np
from pxr import Usd, UsdGeom

from sim_assets.common.errors import UnsuitableOptions
from sim_assets.simulation.backends.mitsuba.worker.usd.bodies import Bodies
from sim_assets.simulation.backends.mitsuba.worker.usd.lenses import camera_row, new_camera_row
from sim_assets.simulation.backends.mitsuba.worker.usd.lights import Lights, adapted_white
from sim_assets.simulation.backends.mitsuba.worker.usd.looks import Restyling
from sim_assets.simulation.backends.mitsuba.worker.usd.pictures import texture_of
from sim_assets.simulation.backends.mitsuba.worker.usd.pieces import Piece, Walk
from sim_assets.simulation.backends.mitsuba.worker.usd.reading import Reading, rigid, shown
from sim_assets.simulation.backends.mitsuba.worker.usd.things import Names
from sim_assets.simulation.worker.description import (
    GAMMA,
    NO_TEXTURE,
    PART,
    Description,
    Texture,
    place,
    rotation_of_row,
)
from sim_assets.simulation.worker.messages import Document, NewCamera, Snapshot, StageMessage
from sim_assets.simulation.worker.usd_marks import WHITE_NITS
from sim_assets.simulation.worker.usd_warnings import without_warnings

_LEAST_OPAQUE = 0.995


class StageScene:
    """A recorded state only moves what has been read. Another time code has the stage read again."""

    @without_warnings()
    def __init__(self, scene: StageMessage, profile: Document) -> None:
        self._scene = scene
        self._profile = profile
        stage = Usd.Stage.Open(scene["usd"])
        self.reading = Reading(stage)
        for what, name in scene["unresolved"]:
            self.reading.omissions.add(what, name)
        self.bodies = Bodies(scene, self.reading)
        self.names = Names(scene, stage)
        self.restyling = Restyling(scene["look"], self.names) if "look" in scene else None
        self._walk = Walk(self.reading, scene["where"])
        self._lights = Lights(self.reading)
        self._sky: np.ndarray | None = None
        self._sky_textures: list[Texture] = []
        self.white_nits: float | None = profile.get("white_nits") or (WHITE_NITS if self._lights.are_opengl else None)
        self._read()

    def describe(self, snapshot: Snapshot) -> Description:
        """It has a part for each of `pieces`. Its world starts at the recording's origin."""
        if snapshot.get("time_code", self.reading.time.GetValue()) != self.reading.time.GetValue():
            self.reading.go_to(snapshot["time_code"])
            self._read()
        motions = self.bodies.motions(snapshot.get("fields", {}))
        motions[:, :3, 3] -= self.bodies.origin
        parts = self._parts.copy()
        place(parts, motions[self._carriers] @ self._matrices)
        lighting = self._lighting
        lights = lighting.rows.copy()
        for row, motion in zip(lights, motions[self._light_carriers], strict=True):
            row["position"] = motion[:3, :3] @ row["position"] + motion[:3, 3]
            row["direction"] = motion[:3, :3] @ row["direction"]
        cameras = self._cameras.copy()
        for row, motion in zip(cameras, motions[self._camera_carriers], strict=True):
            row["x_axis"], row["y_axis"], row["z_axis"] = (motion[:3, :3] @ rotation_of_row(row)).T
            row["origin"] = motion[:3, :3] @ row["origin"] + motion[:3, 3]
        return Description(
            shapes=[piece.shape for piece in self.pieces],
            parts=parts,
            textures=[*self._textures, *self._sky_textures],
            lights=lights,
            cameras=cameras,
            ambient=lighting.ambient,
            headlight=lighting.headlight,
            sky=len(self._textures) if self._sky_textures else NO_TEXTURE,
            surroundings=NO_TEXTURE,
            surroundings_colour=np.zeros(3),
            linear_light=not self._lights.are_opengl,
        )

    def things(self) -> list[str]:
        """Also those that are hidden for now."""
        stage = self.reading.stage
        prims = [piece.prim for piece in self.pieces]
        if stage.HasAuthoredTimeCodeRange():
            prims += [prim for prim in stage.Traverse(Usd.TraverseInstanceProxies()) if prim.IsA(UsdGeom.Gprim)]
        return [self.names.thing(prim) for prim in dict.fromkeys(prims)]

    @without_warnings()
    def _read(self) -> None:
        pieces, light_prims = self._walk.everything()
        pieces = [
            self._with_its_carrier(piece)
            for piece in pieces
            if piece.material.opacity > 0 or piece.material.refraction > 1
        ]
        self._carriers = np.array([self.bodies.carrier(piece.prim) for piece in pieces], int)
        self._matrices = np.array([piece.matrix for piece in pieces]).reshape(-1, 4, 4)
        centre = np.median(self.bodies.places() or [piece.matrix[:3, 3] for piece in pieces] or [np.zeros(3)], axis=0)
        lighting = self._lights.read(light_prims)
        self.white_nits = self.white_nits or adapted_white(lighting.level_at(centre))
        lighting = lighting.exposed(self.white_nits)
        if self.restyling:
            pieces = self.restyling.pieces(pieces, (self._carriers >= 0).tolist())
            lighting = self.restyling.lighting(lighting, centre)

        self.pieces = pieces
        self._textures = list(dict.fromkeys(piece.material.texture for piece in pieces if piece.material.texture))
        self._parts = self._painted(pieces)
        self._lighting = lighting
        self._light_carriers = np.array([self.bodies.carrier(prim) for prim in lighting.prims], int)
        if lighting.sky is None or self._sky is None or not np.array_equal(lighting.sky, self._sky):
            self._sky = lighting.sky
            self._sky_textures = [] if lighting.sky is None else [texture_of(lighting.sky)]
        rows, carriers = zip(*map(self._camera, self._profile["camera_keys"]), strict=True)
        self._cameras = np.stack(rows)
        self._camera_carriers = np.array(carriers)

    def _with_its_carrier(self, piece: Piece) -> Piece:
        """An instance moves with its instancer, wherever its prototype is kept."""
        if piece.instancer and self.bodies.carrier(piece.instancer) != self.bodies.carrier(piece.prim):
            return replace(piece, prim=piece.instancer)
        return piece

    def _painted(self, pieces: list[Piece]) -> np.ndarray:
        numbers = {texture: number for number, texture in enumerate(self._textures)}
        materials = [piece.material for piece in pieces]
        parts = np.zeros(len(pieces), PART)
        for name in ("opacity", "reflectance", "roughness", "metallic"):
            parts[name] = np.clip([getattr(material, name) for material in materials], 0, 1)
        parts["opacity"][parts["opacity"] >= _LEAST_OPAQUE] = 1
        parts["refraction"] = [material.refraction for material in materials]
        parts["texture"] = [numbers[material.texture] if material.texture else NO_TEXTURE for material in materials]
        parts["texture_scale"] = 1
        parts["two_sided"] = [piece.is_two_sided for piece in pieces]
        parts["casts_shadow"] = [piece.casts_shadow for piece in pieces]

        # A part glows in its own colour, so it takes on that of a glow which is brighter.
        glows = np.array([material.glow for material in materials]).reshape(-1, 3).clip(0)
        colours = np.array([material.colour for material in materials]).reshape(-1, 3)
        colours = np.maximum(colours, glows / np.maximum(1, glows.max(axis=1, keepdims=True)))
        emission = glows.max(axis=1) / np.maximum(colours.max(axis=1), 1e-9)
        parts["colour"] = shown(colours)
        parts["emission"] = emission ** (1 / GAMMA if self._lights.are_opengl else 1)
        return parts

    def _camera(self, name: str) -> tuple[np.ndarray, int]:
        """Its row, and the body that carries it."""
        size = self._profile["resolution"]
        new = next((camera for camera in self._scene.get("new_cameras", ()) if camera["name"] == name), None)
        if new is None:
            prim = self.reading.stage.GetPrimAtPath(self._scene["cameras"][name])
            row = camera_row(prim, size, self.reading)
        else:
            prim, frame = self._mount(new)
            row = new_camera_row(new, frame, size)
        carrier = self.bodies.carrier(prim)
        if self.restyling:
            self.restyling.move_camera(name, row, carrier >= 0)
        return row, carrier

    def _mount(self, camera: NewCamera) -> tuple[Any, np.ndarray]:
        """The prim that a new camera rides on, and the frame that its points are in."""
        where = self._scene["where"]
        if camera["name"] in self._scene["cameras"]:
            raise UnsuitableOptions(
                f"{where}: has a camera `{camera['name']}` already. Give the new one in `render.cameras` another name."
            )
        if camera["body"] is None:
            frame = np.eye(4)
            frame[:3, 3] = self.bodies.origin
            return self.reading.stage.GetPseudoRoot(), frame
        bodies = self.bodies.by_name()
        if camera["body"] not in bodies:
            raise UnsuitableOptions(
                f"{where}: has no body `{camera['body']}`. For the camera `{camera['name']}` in `render.cameras`, "
                f"choose among: {', '.join(name for name in bodies if not name.startswith('/'))}."
            )
        prim = self.reading.stage.GetPrimAtPath(bodies[camera["body"]])
        return prim, rigid(self.reading.matrix(prim))
