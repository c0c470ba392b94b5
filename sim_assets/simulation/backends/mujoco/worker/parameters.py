"""Which of a model's values a recording keeps when a script changes them, and which it cannot."""

import mujoco
import numpy as np

# Of the model's whole numbers only these and the choices below may change. Most others are addresses.
_SWITCHES = (
    *("geom_contype", "geom_conaffinity", "geom_priority", "body_contype", "body_conaffinity"),
    *("geom_group", "site_group", "tendon_group", "skin_group", "geom_castshadow", "mat_texuniform"),
    *("light_active", "light_castshadow", "jnt_limited", "tendon_limited"),
    *("actuator_ctrllimited", "actuator_forcelimited"),
)
_BULK = ("_", "mesh_", "bvh_", "oct_", "tex_", "hfield_data", "skin_", "key_")
_OF_ASSETS = ("tex_data", "hfield_data", "mesh_vert", "mesh_normal", "mesh_texcoord")
_UNSEEN = ("_", "bvh_", "oct_", "key_")
_DERIVED = ("_sameframe", "_simple", "_simplenum")


def _choices(model: mujoco.MjModel) -> dict[str, list[int]]:
    """MuJoCo trusts these numbers, so a recording may hold only the values that are listed."""
    materials, textures, bodies = (list(range(-1, count)) for count in (model.nmat, model.ntex, model.nbody))
    modes = [int(mode) for mode in mujoco.mjtCamLight.__members__.values()]
    # MuJoCo has had these since 3.3.3. LIBERO's users keep 3.3.2, which draws floors as its demos show them.
    lights = mujoco.mjtLightType.__members__.values() if hasattr(mujoco, "mjtLightType") else []
    return {
        **dict.fromkeys(("geom_matid", "site_matid", "tendon_matid", "skin_matid"), materials),
        **dict.fromkeys(("mat_texid", "light_texid"), textures),
        **dict.fromkeys(("cam_targetbodyid", "light_targetbodyid"), bodies),
        **dict.fromkeys(("cam_mode", "light_mode"), modes),
        "light_type": [int(kind) for kind in lights],
        "geom_condim": [1, 3, 4, 6],
    }


def recordable(model: mujoco.MjModel) -> dict[str, np.ndarray]:
    """The model's own memory, by name."""
    whole_numbers = {*_SWITCHES, *_choices(model), "geom_dataid"}
    headlight = model.vis.headlight
    return {
        "gravity": model.opt.gravity,
        "wind": model.opt.wind,
        **{f"headlight_{name}": getattr(headlight, name) for name in ("ambient", "diffuse", "specular")},
        **{
            name: array
            for name, array in _arrays(model).items()
            if name in whole_numbers or (array.dtype.kind == "f" and not name.startswith(_BULK))
        },
    }


def is_allowed(model: mujoco.MjModel, name: str) -> bool:
    """Whether MuJoCo can take what that recordable array holds now."""
    if name == "geom_dataid":
        kinds = mujoco.mjtGeom
        is_mesh = np.isin(model.geom_type, [int(kinds.mjGEOM_MESH), int(kinds.mjGEOM_SDF)])
        counts = np.select([is_mesh, model.geom_type == int(kinds.mjGEOM_HFIELD)], [model.nmesh, model.nhfield], 0)
        return bool(((model.geom_dataid < counts) & (model.geom_dataid >= np.where(counts, 0, -1))).all())
    if not name.endswith(("id", "_mode", "_type", "_condim")):  # which spares most calls the lists
        return True
    allowed = _choices(model).get(name)
    return allowed is None or bool(np.isin(getattr(model, name), allowed).all())


def unrecordable(model: mujoco.MjModel) -> dict[str, object]:
    """Copies of all else that decides the pictures or the motion, to compare with later ones."""
    kept = {*recordable(model), *_OF_ASSETS}
    values: dict[str, object] = {
        name: array.tobytes()
        for name, array in _arrays(model).items()
        if name not in kept and not name.startswith(_UNSEEN) and not name.endswith(_DERIVED)
    }
    values["vis.headlight.active"] = model.vis.headlight.active
    return values | {f"vis.{name}": repr(getattr(model.vis, name)) for name in ("global_", "quality", "map", "rgba")}


def _arrays(model: mujoco.MjModel) -> dict[str, np.ndarray]:
    found = {name: getattr(model, name) for name in dir(model) if not name.startswith("_")}
    return {name: array for name, array in found.items() if isinstance(array, np.ndarray) and array.size}
