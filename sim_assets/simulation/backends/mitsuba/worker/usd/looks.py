"""A stage under a recipe's look, with the same draws and the same rules as a MuJoCo scene."""

from dataclasses import replace
from typing import Any

import numpy as np
from pxr import UsdPhysics

from sim_assets.simulation.backends.mitsuba.worker.usd.lights import Lighting
from sim_assets.simulation.backends.mitsuba.worker.usd.meshes import projected
from sim_assets.simulation.backends.mitsuba.worker.usd.pieces import Piece
from sim_assets.simulation.backends.mitsuba.worker.usd.reading import shown
from sim_assets.simulation.backends.mitsuba.worker.usd.things import Names
from sim_assets.simulation.backends.mujoco.worker.looks import cameras, lights, materials, scenery
from sim_assets.simulation.backends.mujoco.worker.looks.chance import rotation_of
from sim_assets.simulation.worker.description import GAMMA, Shape, Texture, rotation_of_row
from sim_assets.simulation.worker.messages import SKY, Document, Look, LookRequest
from sim_assets.simulation.worker.words import SCENERY, words_of


class Restyling:
    def __init__(self, request: LookRequest, names: Names) -> None:
        self._request = request
        self._seed = request["seed"]
        self._names = names
        self._textures = {name: Texture(picture[None]) for name, picture in request["textures"].items()}
        self.look = Look()
        """The values that have been drawn."""

    def pieces(self, pieces: list[Piece], are_recorded: list[bool]) -> list[Piece]:
        ranges = self._request["materials"]
        if not ranges:
            return pieces
        drawn = self.look.setdefault("materials", {})
        restyled = []
        known = {"sky"}
        for piece, is_recorded in zip(pieces, are_recorded, strict=True):
            own = self._names.own(piece.prim)
            names = [*own, piece.material.name, self._names.thing(piece.prim), str(piece.prim.GetPath())]
            known.update(names)
            words = words_of(" ".join([*own, piece.material.name]))
            is_scenery = not is_recorded and not words & set(self._request["coloured"]) and _is_scenery(piece, words)
            if scenery.any_matches(names, ranges["keep"]) or not (
                is_scenery or scenery.any_matches(names, ranges["recolour"])
            ):
                restyled.append(piece)
                continue
            surface = piece.material.name or own[0]
            if surface not in drawn:
                drawn[surface] = materials.draw(self._seed, surface, ranges, sorted(self._textures))
            restyled.append(self._coated(piece, drawn[surface]))
        patterns = [*ranges["recolour"], *ranges["keep"]]
        self.look["unmatched"] = [pattern for pattern in patterns if not scenery.any_matches(list(known), [pattern])]
        return restyled

    def lighting(self, lighting: Lighting, centre: np.ndarray) -> Lighting:
        """Factors are for what a display shows, as they are for MuJoCo's lights. Each light swings about `centre`."""
        if lighting.sky is not None and (values := materials.draw_sky(self._request)):
            self.look.setdefault("materials", {})[SKY] = values
            lighting = replace(lighting, sky=lighting.sky * materials.mixed(np.ones(3), values) ** GAMMA)
        ranges = self._request["lights"]
        if not ranges:
            return lighting
        drawn = self.look["lights"] = {lights.HEADLIGHT: lights.draw_ambient(self._seed, ranges)}
        rows = lighting.rows.copy()
        for row, prim in zip(rows, lighting.prims, strict=True):
            values = drawn[str(prim.GetPath())] = lights.draw(self._seed, str(prim.GetPath()), ranges)
            turned = rotation_of(values["turn_deg"]) @ row["direction"]
            row["position"] += max(0, (centre - row["position"]) @ row["direction"]) * (row["direction"] - turned)
            row["direction"] = turned
            row["colour"] *= lights.gain(values) ** GAMMA
        gain = lights.gain(drawn[lights.HEADLIGHT]) ** GAMMA
        return replace(lighting, rows=rows, ambient=lighting.ambient * gain, headlight=lighting.headlight * gain)

    def move_camera(self, name: str, row: Any, is_carried: bool) -> None:
        ranges = self._request["cameras"]
        if not ranges:
            return
        values = self.look.setdefault("cameras", {})[name] = cameras.draw(self._seed, name, ranges, is_carried)
        axes = rotation_of_row(row)
        row["origin"] += axes @ values["shift_m"]
        row["x_axis"], row["y_axis"], row["z_axis"] = (axes @ rotation_of(values["turn_deg"])).T
        row["focal_px"] *= values["zoom"]

    def _coated(self, piece: Piece, values: Document) -> Piece:
        material = replace(piece.material, reflectance=min(1, piece.material.reflectance * values["gloss"]))
        if values["texture"] is None:
            mean = material.texture.faces[:, ::7].mean(axis=(0, 1, 2)) if material.texture else 255
            colour = materials.tinted(shown(material.colour), mean, values) ** GAMMA
            return replace(piece, material=replace(material, colour=colour))
        corners = piece.shape.corners.copy()
        in_world = corners["position"].reshape(-1, 3, 3) @ piece.matrix[:3, :3].T + piece.matrix[:3, 3]
        corners["uv"] = projected(in_world).reshape(-1, 2) * [1, -1]  # a picture per metre
        material = replace(material, colour=np.ones(3), texture=self._textures[values["texture"]])
        return replace(piece, shape=Shape(corners), material=material)


def _is_scenery(piece: Piece, words: set[str]) -> bool:
    prim = piece.prim
    while prim and not prim.HasAPI(UsdPhysics.RigidBodyAPI):
        prim = prim.GetParent()
    body = UsdPhysics.RigidBodyAPI(prim) if prim else None
    if body and body.GetRigidBodyEnabledAttr().Get() and not body.GetKinematicEnabledAttr().Get():
        return False
    sides = np.ptp(piece.shape.corners["position"], axis=0) * np.linalg.norm(piece.matrix[:3, :3], axis=0)
    _, width, length = np.sort(sides)
    return bool(width >= scenery.LARGE_M or (words & SCENERY and length >= scenery.NAMED_LENGTH_M))
