"""Recordings whose every picture and number says where it belongs."""

import json
import os
from pathlib import Path

import av
import h5py
import numpy as np

from sim_assets.api import Observation, Recorder
from sim_assets.episodes.formats.source.manifest import SCRIPTED_POLICY, STANDARD_CAMERAS

CAMERAS = STANDARD_CAMERAS
SWATCHES = np.array(
    [(0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 255, 0), (0, 0, 255), (245, 245, 245), (12, 12, 12), (128, 128, 128)]
)
BOUNDARY_SHIFT = 0.25


def picture(mark, step, camera, boundary=-1, size=(64, 64)):
    """An 8 × 8 grid. Rows 0 to 3 hold the four numbers in binary, and row 7 the swatches."""
    cells = np.zeros((8, 8, 3), np.uint8)
    cells[4:7] = (40 + 30 * camera, 90, 200 - mark % 100)
    for row, number in enumerate((mark, step, camera, boundary + 1)):
        cells[row] = 255 * np.unpackbits(np.uint8(number % 256))[:, None]
    cells[7] = SWATCHES
    return cells[np.arange(size[0]) * 8 // size[0]][:, np.arange(size[1]) * 8 // size[1]]


def cell_centres(rgb):
    rows, columns = ((2 * np.arange(8) + 1) * side // 16 for side in rgb.shape[:2])
    return rgb[rows][:, columns].astype(int)


def read_code(rgb):
    """The mark, step, camera and boundary that a picture shows."""
    mark, step, camera, boundary = np.packbits(cell_centres(rgb)[:4, :, 1] > 127, axis=1).ravel().tolist()
    return mark, step, camera, boundary - 1


def video_frames(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def state_at(mark, step):
    return (mark + 0.02 * step * (1 + np.arange(8))).astype(np.float32)


def action_at(mark, step):
    return (-mark - 0.03 * step * (1 + np.arange(8))).astype(np.float32)


def record_episode(
    folder,
    *,
    mark=1,
    steps=6,
    success=True,
    prompt="Lift the cube.",
    fps=20,
    size=(64, 64),
    cameras=CAMERAS,
    boundaries=(),
    holds=(),
    state_mode="joint",
    paint=picture,
    finish=True,
    safety=lambda step: {},
    manifest=None,
):
    """`boundaries` lists the observations at which one is set; an observation may have several."""

    def observation(step, boundary=-1):
        state = state_at(mark, step) + np.float32(BOUNDARY_SHIFT * (boundary + 1))
        return Observation(
            sim_time_s=5 + step / fps,
            physics_tick=600 + 6 * step,
            images={name: paint(mark, step, index, boundary, size) for index, name in enumerate(cameras)},
            robot={"policy_state": state, "q": np.append(state, np.float32(9))},
            safety=safety(step),
            metadata={"render_metadata": {"step": step}},
            snapshot={"step": np.array([step])},
        )

    described = {
        "configuration": {"policy": SCRIPTED_POLICY, "state_mode": state_mode, "action_space": "joint"},
        "scene": {"prompt": prompt},
        "source_profile": {"name": "test"},
        "joint_names": [f"panda_joint{index}" for index in range(1, 10)],
    }
    with Recorder(
        folder, resolution=size, action_hz=fps, cameras=cameras, manifest=described | (manifest or {})
    ) as out:
        out.add_file("task_scene.json", b'{\n"objects": []\n}\n')
        out.observe(observation(0))
        for step in range(steps):
            for boundary in np.flatnonzero(np.equal(boundaries, step)).tolist():
                out.boundary(observation(step, boundary), "snap")
            out.command(action_at(mark, step), raw=action_at(mark, step)[:7] * 2, issued=step not in holds)
            out.observe(observation(step + 1))
        if finish:
            out.finish({"success": success, "termination_reason": "success" if success else "timeout"})
    return Path(folder)


def record_attempt(root, draw, family="jars", task=0, **options):
    """An episode of a collection, whose mark is its draw unless another is given."""
    return record_episode(Path(root, family, f"task_{task:04d}", f"attempt_{draw:06d}_g0"), **{"mark": draw} | options)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def replace_dataset(path, name, change):
    with h5py.File(path, "r+") as file:
        values = change(file[name][()])
        del file[name]
        file[name] = values


def damage_jpeg(episode, camera, observation):
    """Zeroes part of the picture's data and keeps its end marker: FFmpeg would decode that without complaint."""
    with h5py.File(episode / "trajectory.hdf5", "r+") as file:
        start, end = file[f"images/{camera}/offsets"][observation : observation + 2]
        file[f"images/{camera}/bytes"][(start + 2 * end) // 3 : end - 2] = 0


def joints_after(mark, actions_applied):
    return (mark + 0.1 * actions_applied * (1 + np.arange(9))).astype(np.float32)


def write_demos(path, demos, *, rate=True, camera=False, env="Stack-v0"):
    """An Isaac Lab file. `demos` maps a demo's number, which is also its mark, to its steps and success."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "a") as file:
        data = file.require_group("data")
        timing = {"sim_args": {"dt": 0.01, "decimation": 5}} if rate else {}
        data.attrs.update(env_args=json.dumps({"env_name": env, "type": 2} | timing), total=99999)
        for mark, (steps, success) in demos.items():
            demo = data.create_group(f"demo_{mark}")
            demo.attrs.update({"num_samples": steps} | ({} if success is None else {"success": success}))
            if not steps:
                continue
            demo["actions"] = [action_at(mark, step)[:7] for step in range(steps)]
            demo["initial_state/articulation/robot/joint_position"] = [joints_after(mark, 0)]
            demo["states/articulation/robot/joint_position"] = [joints_after(mark, step + 1) for step in range(steps)]
            if camera:
                frames = [picture(mark, step, 0, size=(48, 64)) for step in range(steps)]
                demo.create_dataset("obs/images/table_cam", data=frames, compression="gzip")
    return Path(path)


def tree(root):
    """Every file under `root` with its bytes and time, to show that nothing changed."""
    files = (path for path in Path(root).rglob("*") if path.is_file())
    return {path.relative_to(root): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def overwrite(path, shift_s, whole=False):
    """Zeroes the end of a file, or all of it, in place, and sets its modification time back to what it was."""
    status = path.stat()
    kept = b"" if whole else path.read_bytes()[:-40]
    path.write_bytes(kept.ljust(status.st_size, b"\0"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + shift_s * 10**9))
