"""The benchmark of `collect`: the workcell's five cameras at 224 × 224, with shadows and anti-aliasing."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measuring import ALL_CORES, SIM_ASSETS, Figure, measure
from sim_assets.common.fingerprint import file_sha256
from sim_assets.episodes.formats.source.manifest import SNAPSHOTS, TRAJECTORY

_TARGET_CORES = 16
_ATTEMPTS_PER_CORE = 16
_SCENE = """<mujoco><worldbody>
<light pos="0 0 2" castshadow="false"/><camera name="front" pos="0 -1 0" xyaxes="1 0 0 0 0 1"/>
<body><joint name="swing" axis="0 1 0"/><geom type="box" size="0.2 0.05 0.05"/></body></worldbody>
<actuator><position joint="swing" kp="50" kv="5"/></actuator></mujoco>"""
_CONTROLLER = """import numpy as np
from sim_assets.controller import Chunk, Controller

class Swing(Controller):
    def plan(self):
        for _ in range({steps} // 50):
            yield Chunk(np.sin(np.linspace([0], [2 * np.pi], 50)))
"""


def collect(recordings: Path, work: Path) -> Iterator[Figure]:
    yield from _speed(work)
    yield _memory(work)


def _speed(work: Path) -> Iterator[Figure]:
    """On a GPU each side has about as many attempts per worker, so that starting up weighs the same on both."""
    cores = min(len(ALL_CORES), _TARGET_CORES)
    renderer = _collected(work / "warm-up", cores, "--attempts", 1)[0][0]["renderer"]
    few, many = (_ATTEMPTS_PER_CORE, _ATTEMPTS_PER_CORE * cores) if renderer["kind"] == "gpu" else (cores, cores)
    alone, slow = _collected(work / "one", cores, "--attempts", few, "--workers", 1)
    together, fast = _collected(work / "several", cores, "--attempts", many)
    has_target = renderer["kind"] == "gpu" and cores == _TARGET_CORES
    yield Figure(
        f"`collect` on {cores} cores and {renderer['device']}, against one worker",
        f"{fast / slow:.1f} times ({fast:.0f} against {slow:.0f} steps/s)",
        "6 times on 16 cores and a GPU; 12 is the goal",
        fast >= 6 * slow if has_target else None,
    )
    same = sum(_hashes(one) == _hashes(other) for one, other in zip(alone, together, strict=False))
    yield Figure(
        "Attempts whose HDF5 files are the same on both sides",
        f"{same} of {few}",
        "all",
        same == few,
    )


def _collected(output: Path, cores: int, *options: object) -> tuple[list[dict[str, Any]], float]:
    """The attempts, and the steps per second of the whole command."""
    cost = measure(*SIM_ASSETS, "collect", output, "--resolution", 224, *options, "--json", cores=cores)
    episodes = json.loads(cost.output)["episodes"]
    return episodes, sum(episode["steps"] for episode in episodes) / cost.wall_s


def _hashes(episode: dict[str, Any]) -> list[str]:
    return [file_sha256(Path(episode["path"], name)) for name in (TRAJECTORY, SNAPSHOTS)]


def _memory(work: Path) -> Figure:
    (work / "swing.xml").write_text(_SCENE)
    peaks = []
    for steps in (450, 4500):
        (work / "swing.py").write_text(_CONTROLLER.format(steps=steps))
        own = ("--scene", work / "swing.xml", "--controller", work / "swing.py")
        command = ("collect", work / f"swing{steps}", *own, "--attempts", 1, "--resolution", 224)
        peaks.append(measure(*SIM_ASSETS, *command).peak_mb)
    return Figure(
        "Peak memory of a process, attempts of 450 and 4,500 steps",
        "{:.0f} and {:.0f} MB".format(*peaks),
        "within 20%",
        peaks[1] <= 1.2 * peaks[0],
    )
