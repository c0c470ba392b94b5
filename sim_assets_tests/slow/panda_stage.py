"""The scene of Isaac-Stack-Cube-Franka as a USD stage, with robosuite's meshes.

The joints are those of franka_description's URDF. The prims, the cubes' colours and the hand's frame are those of Isaac
Lab's `stack/config/franka/stack_joint_pos_env_cfg.py`. As in a stage that Isaac Lab exports, the environment is not at
the world's origin, and the robot is a reference whose meshes are instances.
"""

import mujoco
import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, UsdLux, UsdPhysics, UsdShade, Vt

from sim_assets_tests.conftest import CHECKOUT

ENVIRONMENT = "/World/envs/env_0"
CUBES = {"cube_1": (0.02, 0.08, 0.8), "cube_2": (0.8, 0.02, 0.02), "cube_3": (0.02, 0.6, 0.05)}
CUBE_M = 0.0468
"""The recording stacks them that far apart."""
EEF_OFFSET = [0, 0, 0.1034]
X, Z = (1, 0, 0), (0, 0, 1)
# A link, its parent, and its joint's name, type, place and turn.
LINKS = [
    ("link1", "link0", "joint1", UsdPhysics.RevoluteJoint, (0, 0, 0.333), (X, 0)),
    ("link2", "link1", "joint2", UsdPhysics.RevoluteJoint, (0, 0, 0), (X, -90)),
    ("link3", "link2", "joint3", UsdPhysics.RevoluteJoint, (0, -0.316, 0), (X, 90)),
    ("link4", "link3", "joint4", UsdPhysics.RevoluteJoint, (0.0825, 0, 0), (X, 90)),
    ("link5", "link4", "joint5", UsdPhysics.RevoluteJoint, (-0.0825, 0.384, 0), (X, -90)),
    ("link6", "link5", "joint6", UsdPhysics.RevoluteJoint, (0, 0, 0), (X, 90)),
    ("link7", "link6", "joint7", UsdPhysics.RevoluteJoint, (0.088, 0, 0), (X, 90)),
    ("hand", "link7", "hand_joint", UsdPhysics.FixedJoint, (0, 0, 0.107), (Z, -45)),
    ("leftfinger", "hand", "finger_joint1", UsdPhysics.PrismaticJoint, (0, 0, 0.0584), (Z, 0)),
    ("rightfinger", "hand", "finger_joint2", UsdPhysics.PrismaticJoint, (0, 0, 0.0584), (Z, 180)),
]


def write_panda_stage(folder):
    """Returns the stage's description. The arm has the coarse meshes, since the fine ones take long to trace."""
    _write_robot(folder / "panda.usdc")
    stage = _new_stage(folder / "cell.usda", "/World")
    UsdGeom.Xform.Define(stage, ENVIRONMENT).AddTranslateOp().Set((1.25, -1.25, 0))
    stage.DefinePrim(f"{ENVIRONMENT}/Robot").GetReferences().AddReference("./panda.usdc")
    for name, colour in CUBES.items():
        cube = _box(stage, f"{ENVIRONMENT}/{name.title()}", (0, 0, 0), [CUBE_M] * 3, colour)
        UsdPhysics.RigidBodyAPI.Apply(cube)
    _box(stage, f"{ENVIRONMENT}/Table", (0.4, 0, -0.0281), (1.2, 0.9, 0.05), (0.3, 0.26, 0.22))
    _box(stage, "/World/GroundPlane", (0, 0, -1.05), (30, 30, 0.01), (0.2, 0.2, 0.22))
    dome = UsdLux.DomeLight.Define(stage, "/World/light")
    dome.CreateIntensityAttr(3000)
    dome.CreateColorAttr((0.75, 0.75, 0.75))
    sun = UsdLux.DistantLight.Define(stage, "/World/sun")
    sun.CreateIntensityAttr(5000)
    sun.AddRotateXYZOp().Set((25, 30, 0))
    camera = UsdGeom.Camera.Define(stage, f"{ENVIRONMENT}/table_cam")
    camera.CreateFocalLengthAttr(28)
    camera.CreateClippingRangeAttr((0.1, 100))
    camera.AddTransformOp().Set(Gf.Matrix4d().SetLookAt((1.15, 0.15, 0.42), (0.48, 0, 0.12), Z).GetInverse())
    stage.Save()
    return {
        "usd": str(folder / "cell.usda"),
        "cameras": {"table_cam": str(camera.GetPath())},
        "articulations": {"robot": f"{ENVIRONMENT}/Robot"},
        "objects": {name: f"{ENVIRONMENT}/{name.title()}" for name in CUBES},
    }


def _new_stage(path, root):
    stage = Usd.Stage.CreateNew(str(path))
    UsdGeom.SetStageUpAxis(stage, "Z")
    UsdGeom.SetStageMetersPerUnit(stage, 1)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, root).GetPrim())
    return stage


def _paint(prim, colour):
    material = UsdShade.Material.Define(prim.GetStage(), prim.GetPath().AppendChild(f"{prim.GetName()}_paint"))
    shader = UsdShade.Shader.Define(prim.GetStage(), material.GetPath().AppendChild("Shader"))
    shader.SetSourceAsset("OmniPBR.mdl", "mdl")
    shader.SetSourceAssetSubIdentifier("OmniPBR", "mdl")
    shader.CreateInput("diffuse_color_constant", Sdf.ValueTypeNames.Color3f).Set(Gf.Vec3f(*map(float, colour)))
    material.CreateSurfaceOutput("mdl").ConnectToSource(shader.ConnectableAPI(), "out")
    UsdShade.MaterialBindingAPI.Apply(prim).Bind(material)


def _box(stage, path, middle, sides, colour):
    box = UsdGeom.Cube.Define(stage, path)
    box.CreateSizeAttr(1)
    box.AddTranslateOp().Set(middle)
    box.AddScaleOp().Set(Gf.Vec3f(*sides))
    _paint(box.GetPrim(), colour)
    return box.GetPrim()


def _write_robot(path):
    (assets,) = CHECKOUT.glob(".envs/robosuite/lib/*/site-packages/robosuite/models/assets")
    arm = mujoco.MjModel.from_xml_path(str(assets / "robots/panda/robot.xml"))
    gripper = mujoco.MjModel.from_xml_path(str(assets / "grippers/panda_gripper.xml"))
    stage = _new_stage(path, "/panda")
    UsdPhysics.ArticulationRootAPI.Apply(stage.GetDefaultPrim())
    stage.CreateClassPrim("/meshes")

    def add_link(name, frame):
        link = UsdGeom.Xform.Define(stage, f"/panda/panda_{name}")
        link.AddTransformOp().Set(frame)
        UsdPhysics.RigidBodyAPI.Apply(link.GetPrim())
        if name.startswith("link"):
            is_wanted = (arm.geom_bodyid == arm.body(name).id) & (arm.geom_group == 0)
            for geom in np.flatnonzero(is_wanted):
                _add_mesh(stage, f"/meshes/{name}/mesh{geom}", arm, arm.geom_dataid[geom], [0.8] * 3)
        else:
            mesh, grey = ("hand_vis", 0.8) if name == "hand" else ("finger_vis", 0.2)
            _add_mesh(stage, f"/meshes/{name}/mesh", gripper, gripper.mesh(mesh).id, [grey] * 3)
        visuals = UsdGeom.Xform.Define(stage, link.GetPath().AppendChild("visuals")).GetPrim()
        visuals.GetReferences().AddInternalReference(f"/meshes/{name}")
        visuals.SetInstanceable(True)

    frames = {"link0": Gf.Matrix4d(1)}
    add_link("link0", frames["link0"])
    UsdPhysics.FixedJoint.Define(stage, "/panda/rootJoint").CreateBody1Rel().SetTargets(["/panda/panda_link0"])
    for name, parent, joint_name, kind, place, turn in LINKS:
        rotation = Gf.Rotation(*turn)
        frames[name] = Gf.Matrix4d(rotation, Gf.Vec3d(place)) * frames[parent]
        add_link(name, frames[name])
        joint = kind.Define(stage, f"/panda/panda_{parent}/panda_{joint_name}")
        joint.CreateBody0Rel().SetTargets([f"/panda/panda_{parent}"])
        joint.CreateBody1Rel().SetTargets([f"/panda/panda_{name}"])
        joint.CreateLocalPos0Attr(place)
        joint.CreateLocalRot0Attr(Gf.Quatf(rotation.GetQuat()))
        if kind is not UsdPhysics.FixedJoint:
            joint.CreateAxisAttr("Z" if kind is UsdPhysics.RevoluteJoint else "Y")
    stage.Save()


def _add_mesh(stage, path, model, index, colour):
    """In its file's own frame, from which MuJoCo has moved it."""
    mesh = UsdGeom.Mesh.Define(stage, path)
    points = model.mesh_vert[model.mesh_vertadr[index] :][: model.mesh_vertnum[index]]
    faces = model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]]
    mesh.CreatePointsAttr(Vt.Vec3fArray.FromNumpy(points))
    mesh.CreateFaceVertexCountsAttr([3] * len(faces))
    mesh.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(faces.ravel()))
    mesh.AddTranslateOp().Set(Gf.Vec3d(*model.mesh_pos[index]))
    mesh.AddOrientOp().Set(Gf.Quatf(*model.mesh_quat[index]))
    _paint(mesh.GetPrim(), colour)
