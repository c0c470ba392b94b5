"""Joints reach their targets in one step, and the robot's first joint moves it along x."""

import os
import signal
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
from pxr import Gf, Usd, UsdGeom, UsdPhysics

from sim_assets_tests.simulation.rasterising import coarse

FAULT = os.environ.get("FAULT")
if FAULT == "licence":
    sys.exit("Unable to bootstrap inner kit kernel: EULA not accepted.")
kit = SimpleNamespace(stage=None, settings={}, steps=0, passes=0, labels={}, robots=[], shown=[])


class SimulationApp:
    def __init__(self, config):
        assert config["headless"] and not config["enable_crashreporter"] and len(sys.argv) == 1
        assert "--/telemetry/enableAnonymousData=false" in config["extra_args"]
        print("Stand-in started on card", os.environ.get("CUDA_VISIBLE_DEVICES"))
        _register()

    def reset_render_settings(self):
        kit.settings.clear()

    def close(self, wait_for_replicator):
        os.kill(os.getpid(), signal.SIGSEGV)


def _array(values):
    return SimpleNamespace(numpy=lambda: np.array(values, np.float32).reshape(1, -1))


class Body:
    def __init__(self, path):
        self.prim, self.pose = kit.stage.GetPrimAtPath(path), np.array([0, 0, 0, 1, 0, 0, 0.0])
        self.dof_names = [each.GetName() for each in Usd.PrimRange(self.prim) if each.IsA(UsdPhysics.Joint)]
        self.positions, self.targets = np.zeros((2, len(self.dof_names)))
        kit.robots.append(self)

    def set_world_poses(self, positions, orientations):
        self.pose = np.hstack([positions[0], orientations[0]])

    def set_dof_positions(self, positions):
        self.positions = positions[0].copy()

    def set_dof_position_targets(self, positions, dof_indices=slice(None)):
        self.targets[dof_indices] = positions[0]

    def get_world_poses(self):
        return _array(self.pose[:3]), _array(self.pose[3:])

    def get_velocities(self):
        return _array([0] * 3), _array([0] * 3)

    def get_dof_positions(self):
        return _array(self.positions)

    def get_dof_velocities(self):
        return _array(self.positions * 0)


def _open(path):
    kit.stage, kit.robots, kit.labels = Usd.Stage.Open(path), [], {}
    kit.stage.SetEditTarget(kit.stage.GetSessionLayer())
    return True, kit.stage


def _step(steps):
    kit.steps += steps
    for robot in kit.robots:
        robot.positions = robot.targets.copy()


def _show(*_):
    for robot in kit.robots:
        place = robot.pose[:3] + np.array([robot.positions[:1].sum(), 0, 0])
        UsdGeom.Xformable(robot.prim).MakeMatrixXform().Set(Gf.Matrix4d().SetTranslate(Gf.Vec3d(*place.tolist())))


def _render():
    kit.passes += FAULT != "stalled"
    kit.steps += FAULT == "restless"


class Annotator:
    def __init__(self, kind, init_params=None):
        self.kind = kind

    def attach(self, product):
        self.product = product

    def detach(self):
        del self.product

    def get_data(self):
        depth, colour, seen = coarse(kit.stage, self.product.camera, self.product.size[::-1])
        if self.kind == "rgb":
            return np.dstack([colour, np.full(depth.shape, 255, np.uint8)]) * np.uint8(FAULT != "blank")
        if self.kind == "distance_to_image_plane":
            return depth
        ids = np.zeros(depth.shape, np.uint32)
        for code, path in enumerate(kit.labels, 7):
            ids[seen == path] = code
        names = {str(code): {"class": name} for code, name in enumerate(kit.labels.values(), 7)}
        return {"data": ids, "info": {"idToLabels": names | {"0": {"class": "BACKGROUND"}}}}


def _register():
    def nothing(*arguments, **options):
        return None

    def keep(key, value):
        kit.settings[key] = 3 if FAULT == "setting" and key == "/rtx/post/aa/op" else value

    clock = SimpleNamespace(get_attribute=lambda name: SimpleNamespace(get=lambda: kit.passes // 2))
    manager = SimpleNamespace(
        step=_step,
        get_simulation_time=lambda: kit.steps / 120,
        get_num_physics_steps=lambda: kit.steps,
        **dict.fromkeys(
            ("setup_simulation", "initialize_physics", "get_physics_simulation_view", "set_physics_dt"), nothing
        ),
    )
    Body.set_velocities = Body.set_dof_velocities = nothing
    modules = {
        "carb.settings": {"get_settings": lambda: SimpleNamespace(set=keep, get=kit.settings.get)},
        "omni.graph.core": {"get_node_by_path": lambda path: clock},
        "omni.physx": {"get_physx_interface": lambda: SimpleNamespace(update_transformations=_show)},
        "omni.replicator.core": {
            "orchestrator": SimpleNamespace(set_capture_on_play=nothing, pause=nothing),
            "create": SimpleNamespace(
                render_product=lambda camera, size: SimpleNamespace(camera=camera, size=size, destroy=nothing)
            ),
            "AnnotatorRegistry": SimpleNamespace(get_annotator=Annotator),
        },
        "isaacsim.simulation_app": {"SimulationApp": SimulationApp},
        "isaacsim.core.rendering_manager": {"RenderingManager": SimpleNamespace(render=_render)},
        "isaacsim.core.simulation_manager": {"SimulationManager": manager},
        "isaacsim.core.experimental.prims": {"Articulation": Body, "RigidPrim": Body},
        "isaacsim.core.experimental.utils.app": {"play": nothing, "stop": nothing},
        "isaacsim.core.experimental.utils.stage": {"open_stage": _open, "is_stage_loading": nothing},
        "isaacsim.core.experimental.utils.semantics": {
            "add_labels": lambda path, labels, taxonomy: kit.labels.update({path: labels})
        },
    }
    for name, contents in modules.items():
        parts, parent = name.split("."), None
        for depth, part in enumerate(parts, 1):
            module = sys.modules.setdefault(".".join(parts[:depth]), ModuleType(part))
            if parent:
                setattr(parent, part, module)
            parent = module
        vars(parent).update(contents)
