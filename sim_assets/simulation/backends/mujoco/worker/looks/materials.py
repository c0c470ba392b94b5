"""Scenery of another colour, texture and gloss. Each surface gets a material of its own, since an object of the task
may share the one that it has.
"""

from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from sim_assets.simulation.backends.mujoco.worker.looks.chance import Chance
from sim_assets.simulation.backends.mujoco.worker.looks.scenery import any_matches, changeable_geoms, names_of
from sim_assets.simulation.worker.messages import SKY, Document, LookRequest

_PREFIX = "sim_assets_look/"
_UNSET_RGBA = [0.5, 0.5, 0.5, 1]
_COLOUR_ROLE = int(mujoco.mjtTextureRole.mjTEXROLE_RGB)
_COPIED = ("emission", "specular", "shininess", "reflectance", "metallic", "roughness", "texrepeat", "texuniform")
_SATURATION = 0.6
"""Scenery stays duller than most objects, so that a red cube shows on any table."""
_LEAST_VALUE = 0.7
_PICTURES_PER_M = 1
_SKY = int(mujoco.mjtTexture.mjTEXTURE_SKYBOX)


class Coats:
    """The look's material for each geom. It stands in for the one that the geom had in the episode's first row."""

    def __init__(self, first: mujoco.MjModel, materials: Mapping[int, int]) -> None:
        self._geoms = np.array(list(materials), int)
        self._materials = np.array(list(materials.values()), int)
        self._first = self._appearance(first)

    def put_on(self, model: mujoco.MjModel) -> None:
        """Leaves out a geom that the script has since changed, as for a signal or to hide it."""
        unchanged = (self._appearance(model) == self._first).all(axis=1)
        model.geom_matid[self._geoms[unchanged]] = self._materials[unchanged]
        model.geom_rgba[self._geoms[unchanged]] = _UNSET_RGBA

    def _appearance(self, model: mujoco.MjModel) -> np.ndarray:
        materials = model.geom_matid[self._geoms]
        by_material = np.column_stack([model.mat_rgba, model.mat_texid, model.mat_emission])
        or_none = np.vstack([by_material, np.zeros(by_material.shape[1])])
        return np.column_stack([materials, model.geom_rgba[self._geoms], or_none[materials]])


def vary(
    spec: mujoco.MjSpec, model: mujoco.MjModel, request: LookRequest, hidden: Sequence[int]
) -> tuple[Document, Coats]:
    """Adds materials to `spec`, which `model` was compiled from. Also returns what was drawn, by surface."""
    ranges = request["materials"]
    assert ranges is not None
    coats = {}
    drawn = {}
    made: dict[tuple[object, ...], int] = {}
    for geom in changeable_geoms(model, ranges["recolour"], ranges["keep"], request["coloured"], hidden):
        surface = _surface_of(model, geom)
        if surface not in drawn:
            drawn[surface] = draw(request["seed"], surface, ranges, sorted(request["textures"]))
        values = drawn[surface]
        rgba = _rgba_of(model, geom)
        key = surface, tuple(rgba), _takes_flat_pictures(model, geom), _is_plane(model, geom)
        if key not in made:
            material = _copy_material(spec, model, geom, f"{_PREFIX}{len(made)}")
            made[key] = model.nmat + len(made)
            material.specular = min(1, material.specular * values["gloss"])
            if values["texture"] is None:
                material.rgba = [*_tinted(model, geom, rgba[:3], values), rgba[3]]
            else:
                material.rgba = [1, 1, 1, rgba[3]]
                _lay_picture(spec, model, geom, material, values["texture"], request["textures"][values["texture"]])
        coats[geom] = made[key]
    if _SKY in model.tex_type and (sky := draw_sky(request)):
        drawn[SKY] = sky
    return drawn, Coats(model, coats)


def tint_sky(model: mujoco.MjModel, drawn: Document) -> None:
    for texture in np.flatnonzero(model.tex_type == _SKY).tolist() if SKY in drawn else ():
        texels = _texels(model, texture)
        texels[...] = texels * mixed(np.ones(3), drawn[SKY])[: texels.shape[1]].astype(np.float32)


def _texels(model: mujoco.MjModel, texture: int) -> np.ndarray:
    """The model's own memory, with no alpha."""
    channels = model.tex_nchannel[texture]
    size = model.tex_width[texture] * model.tex_height[texture] * channels
    return model.tex_data[model.tex_adr[texture] :][:size].reshape(-1, channels)[:, :3]


def _tinted(model: mujoco.MjModel, geom: int, rgb: np.ndarray, values: Document) -> np.ndarray:
    material = model.geom_matid[geom]
    texture = model.mat_texid[material, _COLOUR_ROLE] if material >= 0 else -1
    if texture < 0:
        return mixed(rgb, values)
    return tinted(rgb, _texels(model, texture)[::7].mean(axis=0), values)


def tinted(rgb: np.ndarray, mean_texel: np.ndarray | float, values: Document) -> np.ndarray:
    """A texture is multiplied by this, so it is their product that the colour is mixed into."""
    mean = np.maximum(mean_texel, 1) / 255
    factors = mixed(rgb * mean, values) / mean
    return factors / max(1, factors.max())


def draw_sky(request: LookRequest) -> Document | None:
    """None if it is to keep its colour."""
    ranges = request["materials"]
    if not ranges or "sky" in request["coloured"] or any_matches(["sky"], ranges["keep"]):
        return None
    return {
        "colour": Chance(request["seed"], "material", SKY).colour(_SATURATION, _LEAST_VALUE),
        "tint": ranges["tint"],
    }


def draw(seed: int, surface: str, ranges: Document, textures: Sequence[str]) -> Document:
    chance = Chance(seed, "material", surface)
    colour = chance.colour(_SATURATION, _LEAST_VALUE)
    gloss = chance.between(*ranges["gloss"])
    if textures and chance.between(0, 0.9999) < ranges["textured"]:
        return {"texture": chance.one_of(textures), "gloss": gloss}
    return {"texture": None, "colour": colour, "tint": ranges["tint"], "gloss": gloss}


def mixed(rgb: np.ndarray, values: Document) -> np.ndarray:
    return (1 - values["tint"]) * rgb + values["tint"] * np.array(values["colour"])


def _surface_of(model: mujoco.MjModel, geom: int) -> str:
    """The geoms of one material change alike, as the walls of a room."""
    if model.geom_matid[geom] >= 0:
        return model.material(model.geom_matid[geom]).name
    return next(filter(None, names_of(model, geom)), f"geom_{geom}")


def _rgba_of(model: mujoco.MjModel, geom: int) -> np.ndarray:
    material = model.geom_matid[geom]
    if material >= 0 and np.array_equal(model.geom_rgba[geom], _UNSET_RGBA):
        return model.mat_rgba[material]
    return model.geom_rgba[geom]


def _is_plane(model: mujoco.MjModel, geom: int) -> bool:
    return model.geom_type[geom] in (int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_HFIELD))


def _takes_flat_pictures(model: mujoco.MjModel, geom: int) -> bool:
    """On other geoms MuJoCo projects a 2D texture from above, which leaves streaks down their sides."""
    is_mesh = model.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_MESH)
    return _is_plane(model, geom) or bool(is_mesh and model.mesh_texcoordadr[model.geom_dataid[geom]] >= 0)


def _copy_material(spec: mujoco.MjSpec, model: mujoco.MjModel, geom: int, name: str) -> mujoco.MjsMaterial:
    material = spec.add_material(name=name)
    original = model.geom_matid[geom]
    if original >= 0:
        for attribute in _COPIED:
            setattr(material, attribute, getattr(model, f"mat_{attribute}")[original].tolist())
        for role, texture in enumerate(model.mat_texid[original]):
            material.textures[role] = model.texture(texture).name if texture >= 0 else ""
    return material


def _lay_picture(
    spec: mujoco.MjSpec, model: mujoco.MjModel, geom: int, material: mujoco.MjsMaterial, name: str, picture: np.ndarray
) -> None:
    """`picture` is square. A plane repeats it, and any other geom shows it once on each side."""
    is_flat = _takes_flat_pictures(model, geom)
    texture_name = f"{_PREFIX}{'flat' if is_flat else 'cube'}/{name}"
    if all(texture.name != texture_name for texture in spec.textures):
        kind = mujoco.mjtTexture.mjTEXTURE_2D if is_flat else mujoco.mjtTexture.mjTEXTURE_CUBE
        faces = picture if is_flat else np.tile(picture, (6, 1, 1))
        texture = spec.add_texture(name=texture_name, type=kind, height=len(faces), width=faces.shape[1], nchannel=3)
        texture.data = faces.tobytes()
    for role in range(len(material.textures)):
        material.textures[role] = texture_name if role == _COLOUR_ROLE else ""
    material.texuniform = _is_plane(model, geom)
    material.texrepeat = [2 * _PICTURES_PER_M] * 2 if material.texuniform else [1, 1]
