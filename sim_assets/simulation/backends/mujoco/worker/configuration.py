"""A world's physics and task settings as `env_cfg.json`, under RoboLab's keys where it has one."""

import copy
from collections.abc import Iterator

import mujoco
import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.backends.mujoco.worker.driver import Driver
from sim_assets.simulation.worker.messages import Document

FORMAT_VERSION = 1
_OPTIONS = ("integrator", "cone", "solver", "iterations", "tolerance", "impratio", "density", "viscosity")
_CHOICES = {"integrator": mujoco.mjtIntegrator, "cone": mujoco.mjtCone, "solver": mujoco.mjtSolver}


def _arrays(driver: Driver) -> Iterator[tuple[str, str, str, np.ndarray]]:
    """Section, name, key and the model's own memory."""
    model = driver.world.model
    for body in range(1, model.nbody):
        name = driver.world.body_name(body)
        geoms = slice(model.body_geomadr[body], model.body_geomadr[body] + model.body_geomnum[body])
        yield "scene", name, "mass", model.body_mass[body : body + 1].reshape(())
        yield "scene", name, "inertia", model.body_inertia[body]
        yield "scene", name, "friction", model.geom_friction[geoms]
    yield "scene", "world", "friction", model.geom_friction[: model.body_geomnum[0]]
    for index in range(len(model.actuator_gainprm)):
        name = model.actuator(index).name or f"actuator_{index}"
        yield "actions", name, "gain", model.actuator_gainprm[index, :3]
        yield "actions", name, "bias", model.actuator_biasprm[index, :3]


def describe(driver: Driver, cameras: list[str]) -> Document:
    """Returns the present configuration."""
    controller = driver.controller
    options = driver.world.model.opt
    described: Document = {
        "format_version": FORMAT_VERSION,
        "instruction": controller.prompt,
        "_task_name": controller.family,
        "seed": controller.seed,
        "decimation": driver.ticks_per_command,
        "sim": {
            "dt": options.timestep,
            "render_interval": driver.ticks_per_command,
            "gravity": options.gravity.tolist(),
            "device": "cpu",
            "mujoco": {name: getattr(options, name) for name in _OPTIONS},
        },
        "scene": {"num_envs": 1},
        "actions": {},
        "observations": {"image_obs": {name: {} for name in cameras}},
        "terminations": {
            "success": {"func": f"controller:{type(controller).__name__}", "params": copy.deepcopy(controller.params)}
        },
    }
    for section, name, key, values in _arrays(driver):
        described[section].setdefault(name, {})[key] = values.tolist()
    return described


def configure(driver: Driver, configuration: Document) -> None:
    """Takes what `describe` gave, with any values replaced by others of their type and shape."""
    model = driver.world.model
    sim = configuration["sim"]
    for name, kind in _CHOICES.items():
        if sim["mujoco"][name] not in map(int, kind.__members__.values()):
            raise SimAssetsError(f"env_cfg.json: MuJoCo has no {name} {sim['mujoco'][name]}. Correct it.")
    if sim["dt"] <= 0 or not 0 < configuration["decimation"] <= 100_000:
        raise SimAssetsError("env_cfg.json: `sim.dt` and `decimation` must be above 0. Correct them.")
    model.opt.timestep = sim["dt"]
    model.opt.gravity = sim["gravity"]
    driver.ticks_per_command = configuration["decimation"]
    for name in _OPTIONS:
        try:
            setattr(model.opt, name, sim["mujoco"][name])
        except TypeError:  # a whole number that is too large
            raise SimAssetsError(
                f"env_cfg.json: MuJoCo cannot take {name} {sim['mujoco'][name]}. Correct it."
            ) from None
    driver.controller.params = configuration["terminations"]["success"]["params"]
    masses = model.body_mass.copy(), model.body_inertia.copy()
    for section, name, key, values in _arrays(driver):
        values[...] = np.reshape(configuration[section][name][key], values.shape)
    if not all(map(np.array_equal, masses, (model.body_mass, model.body_inertia))):
        mujoco.mj_setConst(model, mujoco.MjData(model))
    mujoco.mj_forward(model, driver.world.data)
