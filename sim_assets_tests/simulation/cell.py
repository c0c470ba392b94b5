"""A stage with physics for the Isaac Sim stand-in, and recordings of it."""

import json
from pathlib import Path

import h5py
import numpy as np
from pxr import Usd, UsdGeom, UsdPhysics, UsdSemantics

from sim_assets_tests.factories import CAMERAS

JOINTS = [f"joint{index}" for index in range(7)]


def _square(usd, path, half, colour):
    mesh = UsdGeom.Mesh.Define(usd, path)
    mesh.CreatePointsAttr([(-half, -half, 0), (half, -half, 0), (half, half, 0), (-half, half, 0)])
    mesh.CreateFaceVertexIndicesAttr([0, 1, 2, 0, 2, 3])
    mesh.CreateDisplayColorAttr([colour])
    UsdPhysics.RigidBodyAPI.Apply(mesh.GetPrim())
    return mesh


def write_cell(folder):
    """Writes cell.usda and its description cell.yaml, which it returns.

    A red hand, 1 m wide, is 2 m under five cameras with a 90° lens, and `joint0` slides it along x. A green tile at
    (-1.5, 1.5) is no part of the description. As in NVIDIA's assets, the stage has labels of its own.
    """
    usd = Usd.Stage.CreateNew(str(folder / "cell.usda"))
    UsdGeom.SetStageMetersPerUnit(usd, 1)
    robot = UsdGeom.Xform.Define(usd, "/Robot").GetPrim()
    UsdPhysics.ArticulationRootAPI.Apply(robot)
    hand = _square(usd, "/Robot/hand", 0.5, (1, 0, 0))
    UsdSemantics.LabelsAPI.Apply(hand.GetPrim(), "class").CreateLabelsAttr(["gripper"])
    _square(usd, "/Tile", 0.25, (0, 1, 0)).AddTranslateOp().Set((-1.5, 1.5, 0))
    joints = [UsdPhysics.PrismaticJoint.Define(usd, f"/Robot/{name}") for name in (*JOINTS, "left", "right")]
    joints[0].CreateBody1Rel().AddTarget(hand.GetPath())
    camera = UsdGeom.Camera.Define(usd, "/Top")
    camera.AddTranslateOp().Set((0, 0, 2))
    for attribute, value in (("focalLength", 10), ("horizontalAperture", 20), ("verticalAperture", 20)):
        camera.GetPrim().GetAttribute(attribute).Set(value)
    usd.Save()
    described = {
        "usd": str(folder / "cell.usda"),
        "cameras": dict.fromkeys(CAMERAS, "/Top"),
        "articulations": {"robot": "/Robot"},
        "joints": JOINTS,
        "gripper": {"joints": ["left", "right"], "open": 0.04},
        "action_hz": 20,
    }
    (folder / "cell.yaml").write_text(json.dumps(described))
    return described


def write_lab_recording(path, gripper=(-1, -1), fingers=(0, 0)):
    """The hand goes to 0.5 m and to 1 m, with those commands for the gripper and those positions of its fingers."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    joints = np.zeros((3, 9))
    joints[:, 0] = [0, 0.5, 1]
    joints[1:, 7:] = np.array(fingers)[:, None]
    with h5py.File(path, "w") as file:
        demo = file.create_group("data/demo_0")
        demo.attrs["success"] = True
        demo["actions"] = np.column_stack([joints[1:, :7], gripper])
        demo["initial_state/articulation/robot/joint_position"] = joints[:1]
        demo["states/articulation/robot/joint_position"] = joints[1:]
