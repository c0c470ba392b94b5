"""A scene whose pictures say where everything is, and how the tests of rendered recipes read them."""

import io
import json

import av
import h5py
import numpy as np
from PIL import Image

from sim_assets.api import collect
from sim_assets_tests.stages.recipes import episodes

ASSETS = ["source_episodes", "state_renders", "accepted_exports", "variant_renders", "lerobot_datasets"]
RADIUS_M = 0.07
# The ball slides along x. The marker jumps between two commands. The pad cannot move, and has the table's material.
# The site is hidden as robosuite hides its own.
SCENE = f"""<mujoco>
<visual><headlight ambient="0.45 0.45 0.45" diffuse="0.2 0.2 0.2" specular="0 0 0"/></visual>
<asset>
  <texture type="skybox" builtin="flat" rgb1="0.7 0.7 0.7" rgb2="0.7 0.7 0.7" width="8" height="8"/>
  <material name="paint" rgba="0.7 0.7 0.7 1" specular="0"/>
  <material name="matt" specular="0"/>
</asset>
<default><geom group="1" contype="0" conaffinity="0"/></default>
<worldbody>
  <light name="sun" pos="0 -1 2" dir="0 0.4 -1" diffuse="0.4 0.4 0.4" castshadow="false"/>
  <camera name="agentview" pos="0 -0.9 0.9" quat="0.92388 0.382683 0 0" fovy="40"/>
  <geom name="table" type="box" pos="0 0 -0.05" size="0.7 0.5 0.05" material="paint"/>
  <geom name="pad" type="box" pos="0 -0.25 0" size="0.1 0.07 0.002" material="paint"/>
  <body name="ball" pos="-0.3 0 0.1">
    <joint name="robot0_joint1" type="slide" axis="1 0 0"/>
    <geom size="{RADIUS_M}" rgba="0.9 0.05 0.05 1" material="matt" mass="0.1"/>
    <site name="hidden" pos="0 -0.1 0.1" size="0.05" rgba="0 1 0 -0.3"/>
    <camera name="robot0_eye_in_hand" pos="0 0 0.7"/>
  </body>
  <body name="marker" mocap="true" pos="-0.25 0.3 0.1">
    <geom size="{RADIUS_M}" rgba="0.05 0.05 0.9 1" material="matt"/>
    <camera name="on_marker" pos="0 0 0.7"/>
  </body>
</worldbody>
<actuator><position joint="robot0_joint1" kp="400" kv="10"/></actuator>
</mujoco>"""
CONTROLLER = """
import numpy as np
from sim_assets.controller import Chunk, Controller

class Roll(Controller):
    prompt = "Roll the red ball."
    action_space = "joint"

    def plan(self):
        yield Chunk(np.zeros((4, 1)), "wait")
        yield Chunk(np.linspace([0.06], [0.24 + 0.01 * self.draw], 4), "roll")
        self.data.mocap_pos[0, 0] = 0.25
        self.model.cam_pos[2, 2] = 0.4
        yield Chunk(np.linspace([0.3], [0.6], 6), "roll on")

    def success(self):
        return True
"""
JUMP = 8
"""The first row that shows the marker on the right."""


def collect_balls(folder, attempts=2, controller=CONTROLLER):
    """The family `balls`, recorded by `agentview` at 64 × 80."""
    (folder / "balls.xml").write_text(SCENE)
    (folder / "roll.py").write_text(controller)
    (folder / "plain.yaml").write_text("resolution: [64, 80]\nshadow_size: 0\nantialiasing_samples: 4\n")
    files = {"scene": folder / "balls.xml", "controller": str(folder / "roll.py"), "profile": folder / "plain.yaml"}
    collect(folder / "in", attempts=attempts, cameras=["agentview"], **files)
    for number, manifest in enumerate(sorted(folder.glob("in/*/*/*/episode.json"))):  # a look follows from the id
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"episode_id": f"{number + 1:032x}"}))
    return folder / "in"


def write_demo(path, attributes, observations=(), steps=6):
    """A demo of the robosuite family, laid out as in `episodes/robosuite_files.py`, whose ball moves 10 cm a step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        demo = file.create_group("data/demo_0")
        file["data"].attrs.update({key: json.dumps(value) for key, value in attributes.items()})
        demo.attrs["model_file"] = SCENE
        demo["states"] = [[step / 20, step / 10, 0] for step in range(steps)]
        demo["actions"] = np.arange(steps, dtype=float)[:, None]
        demo["rewards"] = np.ones(steps)
        for name, values in dict(observations).items():
            demo[f"obs/{name}"] = values


def ball_at(episode):
    """A point per row, from the dataset's own state."""
    slid = episode["observation.state"].reshape(len(episode["index"]), -1)[:, 0]
    return np.column_stack([slid - 0.3, np.zeros(len(slid)), np.full(len(slid), 0.1)])


def projected(episode, camera, points):
    """Column, row and depth. As in OpenCV, a pixel's centre is at whole coordinates."""
    found = []
    matrices = episode[f"camera.{camera}.intrinsics"], episode[f"camera.{camera}.extrinsics"]
    for intrinsics, extrinsics, point in zip(*matrices, np.broadcast_to(points, (len(matrices[0]), 3)), strict=True):
        column, row, depth = intrinsics @ (np.linalg.inv(extrinsics) @ [*point, 1])[:3]
        found.append([column / depth, row / depth, depth])
    return np.array(found)


def pure(frame, channel):
    """Where that channel is far above the other two, as on no scenery."""
    levels = np.asarray(frame, float)
    return levels[..., channel] > 5 * np.delete(levels, channel, axis=-1).max(axis=-1) + 30


def middle(mask):
    rows, columns = np.nonzero(mask)
    assert len(rows) > 8
    return [columns.mean(), rows.mean()]


def seen_at(episode, camera, channel=0):
    return np.array([middle(pure(frame, channel)) for frame in episode["frames"][camera]])


def masks(episode, camera):
    cells = episode[f"observation.images.{camera}_segmentation"]
    return [np.asarray(Image.open(io.BytesIO(cell["bytes"]))).astype(int) @ [1, 256, 65536] for cell in cells]


def depths(root, camera):
    """Of all rows, in metres, by the rule of `lerobot/datasets/depth_utils.py`."""
    codes = []
    for path in sorted(root.glob(f"videos/observation.images.{camera}_depth/*/*")):
        with av.open(str(path)) as container:
            for frame in container.decode(video=0):
                codes.append(np.frombuffer(frame.planes[0], "<u2").reshape(frame.height, -1)[:, : frame.width])
    return np.exp(np.log(3.51) + np.array(codes) / 4095 * np.log(13.5 / 3.51)) - 3.5


def cook(platform, name="train", source=(), settings=(), **recipe):
    """Returns the dataset's episodes. What was worked on is in `platform.redone`."""
    platform.configure(
        sources=[{"path": str(platform.source), "family": "balls", **dict(source)}],
        recipes={name: {"families": "balls", **recipe}},
        renders={"enabled": False},
        **dict(settings),
    )
    platform.redone = platform.update(ASSETS)
    return episodes(platform.dataset(name))
