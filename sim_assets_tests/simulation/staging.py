"""Stages as text, and what a render's folder holds."""

import ast
import json
from typing import NamedTuple

import h5py
import numpy as np
from PIL import Image
from pxr import UsdValidation

from sim_assets.simulation.worker.messages import DEPTH, RGB, SEGMENTATION

METRES = 'metersPerUnit = 1\nupAxis = "Z"'
# In a picture of 64 × 64, x and y run from -1 to 1, with 32 pixels to the metre.
ABOVE = """def Camera "eye" {
    token projection = "orthographic"; float horizontalAperture = 20; float2 clippingRange = (0.1, 100)
    double3 xformOp:translate = (0, 0, 5); uniform token[] xformOpOrder = ["xformOp:translate"]
}"""
DOME = 'def DomeLight "dome" {\nfloat inputs:intensity = 1\n}'


class Frame(NamedTuple):
    colour: np.ndarray
    depth: np.ndarray
    classes: np.ndarray

    def at(self, x, y):
        """Under `ABOVE`."""
        return Frame(*(layer[int((1 - y) * 32), int((1 + x) * 32)] for layer in self))


def frame_in(folder, number="*"):
    """Of one camera's folder."""
    (colour,) = folder.glob(f"{RGB}/{RGB}_{number}.png")
    number = colour.stem.rpartition("_")[2]
    mask = np.array(Image.open(folder / SEGMENTATION / f"{SEGMENTATION}_{number}.png"))
    classes = np.full(mask.shape[:2], "", object)
    for rgba, named in json.loads((folder / SEGMENTATION / f"{SEGMENTATION}_labels_{number}.json").read_text()).items():
        classes[(mask == ast.literal_eval(rgba)).all(axis=-1)] = named["class"]
    return Frame(np.array(Image.open(colour), int), np.load(folder / DEPTH / f"{DEPTH}_{number}.npy"), classes)


def complaints(stage):
    """Of all of usd-core's validators."""
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    return [error.GetMessage() for error in UsdValidation.ValidationContext(validators).Validate(stage)]


def prim(head, *body, at=None, scale=None, turn=None):
    """`head` is such as `Cube "box" (instanceable = true)`."""
    stated = {"translate": at, "rotateXYZ": turn, "scale": scale}
    operations = {f"xformOp:{name}": tuple(value) for name, value in stated.items() if value}
    lines = [f"double3 {name} = {value}" for name, value in operations.items()]
    if operations:
        lines.append(f"uniform token[] xformOpOrder = {json.dumps(list(operations))}")
    return "\n".join([f"def {head} {{", *lines, *body, "}"])


def write_stage(path, *prims, header=METRES):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(["#usda 1.0", "(", header, ")", *prims, ""]))
    return path


def write_recording(path, joints, root=(0, 0, 0, 1, 0, 0, 0), puck=None, **attributes):
    """As Isaac Lab's `RecorderManager` lays a demo out. Row 0 of `joints` and `puck` is the start."""
    fields = {"articulation/robot/joint_position": joints, "articulation/robot/root_pose": [root] * len(joints)}
    if puck is not None:
        fields["rigid_object/puck/root_pose"] = puck
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs.update(env_args=json.dumps({"type": 2, "sim_args": {"dt": 0.01, "decimation": 5}}), **attributes)
        demo = data.create_group("demo_0")
        demo.attrs.update(success=True, num_samples=len(joints) - 1)
        demo["actions"] = np.array(joints[1:], np.float32)
        for name, rows in fields.items():
            demo[f"initial_state/{name}"] = np.array(rows[:1], np.float32)
            demo[f"states/{name}"] = np.array(rows[1:], np.float32)
    return path
