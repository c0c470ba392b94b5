"""MuJoCo's materials and textures as those of a description, after `settexture` in its `render_gl3.c`."""

import mujoco
import numpy as np

from sim_assets.simulation.worker.description import NO_TEXTURE, Mapping, Texture

_KINDS = mujoco.mjtGeom
_FLAT = int(mujoco.mjtTexture.mjTEXTURE_2D)
_WITHOUT_OWN_UV = [
    int(kind)
    for kind in (_KINDS.mjGEOM_MESH, _KINDS.mjGEOM_SDF, _KINDS.mjGEOM_HFIELD, _KINDS.mjGEOM_FLEX, _KINDS.mjGEOM_SKIN)
]
_LEAST_OPAQUE = 0.995
_PLASTIC_REFLECTANCE = 0.04
"""Of a material that states its roughness. Any other has the share of it that `specular` says."""
_MIRROR_ROUGHNESS = 0.15
_GLASS_REFRACTION = 1.5
_LEVELS = np.arange(256) / 255
_SRGB_DECODED = np.rint(255 * np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92))


def is_drawable(model: mujoco.MjModel, texture: int) -> bool:
    """Compressed textures are not, for MuJoCo's own renderer either."""
    return model.tex_nchannel[texture] in (3, 4)


class Materials:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self.textures: list[Texture] = []
        """Those that have been asked for."""
        self._numbers: dict[int, int] = {}

    def sky(self) -> int:
        skies = np.flatnonzero(self._model.tex_type == int(mujoco.mjtTexture.mjTEXTURE_SKYBOX))
        return self.cube(skies[0] if len(skies) else -1)

    def cube(self, texture: int) -> int:
        return self._number(texture) if texture >= 0 and self._model.tex_type[texture] != _FLAT else NO_TEXTURE

    def paint(self, parts: np.ndarray, owners: list[mujoco.MjvGeom]) -> None:
        """Fills in each part's material from what it is drawn for."""
        model = self._model
        rgba = np.array([drawn.rgba for drawn in owners])
        finishes = [(drawn.emission, drawn.specular, drawn.shininess, drawn.reflectance) for drawn in owners]
        emission, specular, shininess, mirroring = np.array(finishes).T
        kinds, materials = np.array([(drawn.type, drawn.matid) for drawn in owners]).T
        # MuJoCo has -1 for a value that is not stated, and for no material.
        stated_roughness = np.append(model.mat_roughness, -1)[materials]
        metallic = np.append(model.mat_metallic, -1)[materials]
        is_plane = kinds == int(_KINDS.mjGEOM_PLANE)
        is_clear = rgba[:, 3] < _LEAST_OPAQUE
        is_mirror = (mirroring > 0) & ~is_clear & (is_plane | (kinds == int(_KINDS.mjGEOM_BOX)))
        # The microfacet roughness whose highlight is as wide as OpenGL's.
        roughness = np.where(is_mirror, _MIRROR_ROUGHNESS, (2 / (128 * shininess.clip(0) + 2)) ** 0.25)

        parts["colour"] = rgba[:, :3].clip(0)
        is_solid_glass = is_clear & ~is_plane & (stated_roughness >= 0)
        # A rasteriser's glass needs some opacity to be seen at all. What refracts needs less.
        parts["opacity"] = np.where(is_clear, rgba[:, 3].clip(0), 1) ** np.where(is_solid_glass, 2, 1)
        parts["emission"] = emission.clip(0)
        gloss = _PLASTIC_REFLECTANCE * np.where(stated_roughness >= 0, 1, specular)
        parts["reflectance"] = np.maximum(gloss, mirroring * is_mirror).clip(0, 1)
        parts["roughness"] = np.where(stated_roughness >= 0, stated_roughness, roughness).clip(0, 1)
        parts["metallic"] = metallic.clip(0, 1)
        parts["refraction"] = np.where(is_solid_glass, _GLASS_REFRACTION, 1)
        parts["two_sided"] = is_plane
        parts["casts_shadow"] = [drawn.castshadow for drawn in owners]
        self._lay_textures(parts, owners, kinds, materials)

    def _lay_textures(
        self, parts: np.ndarray, owners: list[mujoco.MjvGeom], kinds: np.ndarray, materials: np.ndarray
    ) -> None:
        model = self._model
        textures = np.append(model.mat_texid[:, int(mujoco.mjtTextureRole.mjTEXROLE_RGB)], -1)[materials]
        sizes = np.array([drawn.size for drawn in owners])
        has_uv = np.array([drawn.texcoord for drawn in owners], bool) | ~np.isin(kinds, _WITHOUT_OWN_UV)
        is_cube = np.append(model.tex_type, _FLAT)[textures] != _FLAT
        is_uniform = np.append(model.mat_texuniform, False)[materials].astype(bool)[:, None]
        repeats = np.vstack([model.mat_texrepeat, [1, 1]])[materials]
        sides = np.where(sizes[:, :2] > 0, sizes[:, :2], 1)
        is_plane = kinds == int(_KINDS.mjGEOM_PLANE)
        is_endless = is_plane & (sizes[:, :2] <= 0).any(axis=1)

        by_uv = np.where(repeats > 0, repeats, 1) * np.where(is_uniform, sides, 1)
        by_position = repeats * [0.5, -0.5] / np.where(is_uniform, 1, sides)
        parts["texture"] = [self._number(texture) for texture in textures.tolist()]
        parts["mapping"] = np.select([is_cube, has_uv], [Mapping.CUBE, Mapping.UV], Mapping.PLANAR)
        parts["texture_scale"][:, :2] = np.where(has_uv[:, None], by_uv, by_position)
        parts["texture_scale"][is_cube] = np.where(is_uniform, np.where(sizes > 0, sizes, 1), 1)[is_cube]
        parts["texture_scale"][is_cube & is_plane, :2] *= sides[is_cube & is_plane]  # MuJoCo's are drawn in metres
        parts["texture_offset"][is_endless | ~has_uv] = -0.5

    def _number(self, texture: int) -> int:
        if texture < 0:
            return NO_TEXTURE
        if texture not in self._numbers:
            self._numbers[texture] = NO_TEXTURE
            if is_drawable(self._model, texture):
                self._numbers[texture] = len(self.textures)
                self.textures.append(_read(self._model, texture))
        return self._numbers[texture]


def _read(model: mujoco.MjModel, texture: int) -> Texture:
    shape = int(model.tex_height[texture]), int(model.tex_width[texture]), int(model.tex_nchannel[texture])
    picture = model.tex_data[model.tex_adr[texture] :][: np.prod(shape)].reshape(shape)[..., :3].copy()
    if model.tex_type[texture] != _FLAT:
        side = shape[1]
        return Texture(np.broadcast_to(picture.reshape(-1, side, side, 3), (6, side, side, 3)))
    if model.tex_colorspace[texture] == int(mujoco.mjtColorSpace.mjCOLORSPACE_SRGB):
        picture = _SRGB_DECODED.astype(np.uint8)[picture]  # MuJoCo shows it decoded, and so darker
    return Texture(picture[None])
