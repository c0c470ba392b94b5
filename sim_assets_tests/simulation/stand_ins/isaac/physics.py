"""A toy PhysX behind SimulationManager and the experimental prims.

A joint reaches its target in one step and slides the link that is its `body1` along x. As with any damped drive, a
velocity target holds it beyond that. A free body falls along z.
"""

from types import SimpleNamespace

import numpy as np
from pxr import Gf, Usd, UsdGeom, UsdPhysics

from sim_assets_tests.simulation.stand_ins.isaac.state import FAULT, IS_6, kit

GRAVITY = 9.81
DAMPING_PER_STIFFNESS_S = 0.1
world = SimpleNamespace(is_started=False, has_view=False, scene_hz=None, steps=0, time=0.0, bodies={}, robots=[])


def forget_stage():
    """simulation_manager.py: opening a stage resets physics in 6, but in 5 only stopping the timeline does."""
    world.scene_hz, world.steps, world.time, world.bodies, world.robots = None, 0, 0.0, {}, []
    world.has_view = False
    if IS_6:
        world.is_started = False


def stop():
    world.is_started = world.has_view = False


def simulate(seconds):
    world.steps += 1
    world.time += seconds
    links = [link for robot in world.robots for link in robot.links]
    for robot in world.robots:
        robot.positions = robot.targets + DAMPING_PER_STIFFNESS_S * robot.velocity_targets
        robot.move_links()
    for body in world.bodies.values():
        if body not in links and body.is_dynamic:
            body.velocity[2] -= GRAVITY * seconds
            body.pose[:3] += body.velocity[:3] * seconds


def update_transformations(
    updateToFastCache, updateToUsd, updateVelocitiesToUsd=False, outputVelocitiesLocalSpace=False
):
    """InternalScene.cpp writes, with no step, the bodies that were awake in the last one, but no kinematic body."""
    if not updateToUsd or FAULT == "stale":
        return
    for path, body in world.bodies.items():
        if not body.is_dynamic:
            continue
        w, *axis = body.pose[3:].tolist()
        matrix = Gf.Matrix4d().SetRotate(Gf.Quatd(w, *axis)).SetTranslateOnly(Gf.Vec3d(*body.pose[:3].tolist()))
        prim = UsdGeom.Xformable(kit.stage.GetPrimAtPath(path))
        prim.MakeMatrixXform().Set(matrix * prim.ComputeParentToWorldTransform(Usd.TimeCode.Default()).GetInverse())


def _move_links():
    for robot in world.robots:
        robot.move_links()


class _Manager:
    """simulation_manager.py, in what the releases share."""

    @staticmethod
    def initialize_physics():
        if not world.is_started:
            world.is_started = world.has_view = True
            for _ in range(2):  # its warm-up
                simulate(_Manager.get_physics_dt())

    @staticmethod
    def get_physics_dt():
        return 1 / (world.scene_hz or 60)

    @staticmethod
    def get_simulation_time():
        return world.time

    @staticmethod
    def get_num_physics_steps():
        return world.steps

    @staticmethod
    def get_physics_sim_view():
        return SimpleNamespace(update_articulations_kinematic=_move_links) if world.has_view else None


class Manager5(_Manager):
    @staticmethod
    def set_physics_sim_device(val):
        assert val == "cpu"

    def set_physics_dt(cls, dt=1 / 60):
        """Upstream forgot `@classmethod`, so the first argument is lost."""
        world.scene_hz = int(1 / dt)

    @staticmethod
    def step(render=False):
        simulate(_Manager.get_physics_dt())


def PhysicsContext(physics_dt=None, set_defaults=True):
    """physics_context.py makes a scene if there is none, and rounds its rate down."""
    assert not set_defaults, "That would replace the stage's gravity and solver"
    world.scene_hz = int(1 / physics_dt)


class Manager6(_Manager):
    get_physics_simulation_view = _Manager.get_physics_sim_view

    @staticmethod
    def setup_simulation(dt=None, device=None):
        """It makes a scene if there is none. physx_scene.py rounds the rate down."""
        assert device == "cpu"
        world.scene_hz = int(1 / dt)

    @staticmethod
    def set_physics_dt(dt):
        if kit.is_playing:
            raise RuntimeError("The physics dt cannot be set while playing")
        world.scene_hz = int(1 / dt)

    @staticmethod
    def step(*, steps=1):
        for _ in range(steps):
            simulate(_Manager.get_physics_dt())


def _batch(values):
    """A Warp array with a row per prim, which NumPy gets through `numpy()`."""
    return SimpleNamespace(numpy=lambda: np.array(values, np.float32).reshape(1, -1))


def _require_view():
    """articulation.py and rigid_prim.py assert this before they touch a tensor."""
    assert world.has_view, "The physics tensor entity is not valid"


class _Body:
    def __init__(self, prim):
        matrix = UsdGeom.Xformable(prim).ComputeLocalToWorldTransform(Usd.TimeCode.Default())
        self.pose = np.array([*matrix.ExtractTranslation(), 1, 0, 0, 0])
        self.velocity = np.zeros(6)
        self.is_dynamic = not UsdPhysics.RigidBodyAPI(prim).GetKinematicEnabledAttr().Get()


def _body_at(path):
    if path not in world.bodies:
        world.bodies[path] = _Body(kit.stage.GetPrimAtPath(path))
    return world.bodies[path]


class _Prim:
    """Quaternions are w x y z, and every array has a row per prim."""

    def __init__(self, path):
        self.prim = kit.stage.GetPrimAtPath(path)
        assert self.prim, "Specified paths must correspond to existing prims"  # prim.py

    def set_world_poses(self, positions, orientations):
        self.body.pose = np.hstack([positions[0], orientations[0]]).astype(float)

    def get_world_poses(self):
        return _batch(self.body.pose[:3]), _batch(self.body.pose[3:])

    def set_velocities(self, linear_velocities, angular_velocities):
        _require_view()
        assert self.body.is_dynamic, "Body must be non-kinematic"  # NpRigidDynamic.cpp logs that as an error
        self.body.velocity = np.hstack([linear_velocities[0], angular_velocities[0]]).astype(float)

    def get_velocities(self):
        _require_view()
        return _batch(self.body.velocity[:3]), _batch(self.body.velocity[3:])


class RigidPrim(_Prim):
    def __init__(self, paths):
        super().__init__(paths)
        self.body = _body_at(paths)


class Articulation(_Prim):
    def __init__(self, paths):
        super().__init__(paths)
        self.body = _Body(self.prim)
        joints = [UsdPhysics.Joint(prim) for prim in Usd.PrimRange(self.prim) if prim.IsA(UsdPhysics.PrismaticJoint)]
        self.dof_names = [joint.GetPrim().GetName() for joint in joints]
        self.positions, self.velocities, self.targets, self.velocity_targets = np.zeros((4, len(joints)))
        self.links = {
            _body_at(str(path)): index
            for index, joint in enumerate(joints)
            for path in joint.GetBody1Rel().GetTargets()
        }
        self._offsets = {link: link.pose[:3] - self.body.pose[:3] for link in self.links}
        world.robots.append(self)

    def move_links(self):
        for link, index in self.links.items():
            link.pose[:3] = self.body.pose[:3] + self._offsets[link] + [self.positions[index], 0, 0]

    def set_dof_positions(self, positions):
        """articulation.py also sets the targets, here and for velocities."""
        _require_view()
        self.positions[:] = self.targets[:] = positions[0]

    def set_dof_velocities(self, velocities):
        _require_view()
        self.velocities[:] = self.velocity_targets[:] = velocities[0]

    def set_dof_velocity_targets(self, velocities):
        self.velocity_targets[:] = velocities[0]

    def set_dof_position_targets(self, positions, *, dof_indices=slice(None)):
        self.targets[dof_indices] = positions[0]

    def get_dof_positions(self):
        _require_view()
        return _batch(self.positions)

    def get_dof_velocities(self):
        _require_view()
        return _batch(self.velocities)
