"""What it costs to add one demo to a large file of them."""

import json
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from benchmarks import homes
from benchmarks.measuring import RELEASE, TODAY, Code, Figure
from benchmarks.sizes import Sizes

_STEPS = 4
_ENV_ARGS = {"env_name": "Lift", "type": 1, "env_kwargs": {"control_freq": 20}}


def add_demos(path: Path, numbers: range) -> None:
    """Tiny demos in robomimic's layout, each with one camera."""
    with h5py.File(path, "a") as file:
        data = file.require_group("data")
        data.attrs["env_args"] = json.dumps(_ENV_ARGS)
        for number in numbers:
            random = np.random.default_rng(number)
            demo = data.create_group(f"demo_{number}")
            demo.attrs["num_samples"] = _STEPS
            demo["actions"] = random.random((_STEPS, 7))
            demo["states"] = random.random((_STEPS, 10))
            demo["rewards"] = demo["dones"] = np.arange(_STEPS) // (_STEPS - 1)
            demo["obs/robot0_joint_pos"] = random.random((_STEPS, 7))
            demo["obs/robot0_gripper_qpos"] = random.random((_STEPS, 2))
            demo["obs/agentview_image"] = random.integers(256, size=(_STEPS, 16, 16, 3), dtype=np.uint8)
        data.attrs["total"] = _STEPS * len(data)


def cpu_of_adding(code: Code, home: Path, source: Path) -> float:
    with h5py.File(source) as file:
        count = len(file["data"])
    add_demos(source, range(count, count + 1))
    cost = homes.run(code, home)
    (dataset,) = json.loads(cost.output)["datasets"]
    assert dataset["episodes"] == count + 1, dataset
    return cost.cpu_s


def one_more_demo(work: Path, sizes: Sizes) -> Iterator[Figure]:
    """Both sides add to one home, which the release builds."""
    source = work / "image.hdf5"
    add_demos(source, range(sizes.demos_in_file))
    home = homes.configure(work / "home", source, **homes.NO_GPU_OPS)
    homes.run(RELEASE, home)
    release = cpu_of_adding(RELEASE, home, source)
    upgrading = cpu_of_adding(TODAY, home, source)
    today = sorted(cpu_of_adding(TODAY, home, source) for _ in range(3))[1]
    yield Figure(
        f"CPU of `run` after one demo is added to a file of {sizes.demos_in_file:,} (median of 3), against the release",
        f"{release / today:.1f} times less ({today:.1f} against {release:.1f} s)",
        "5 times less",
        release >= 5 * today,
    )
    yield Figure("The first such `run` on the release's home, which reads every demo", f"{upgrading:.1f} s")
