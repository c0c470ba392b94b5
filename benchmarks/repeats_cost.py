"""What `qa` costs with repeats, on the path tracer's own 640 × 640 pictures, against just decoding the files."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.conversion import PEERS
from benchmarks.measuring import SIM_ASSETS, Figure, measure
from sim_assets.api import collect, render

_FRAMES = 120
_CAMERA = "image_opposite"
_OBSERVATIONS = {"golden": 40, "repeat_1": 40, "repeat_2": 40, "repeat_3": 40, "clean": 40, "faulty": 43}
_MOST = 2.5


def _pictures(folder: Path) -> dict[str, Path]:
    """One for each of the renders, each with a seed of its own. Those that are there already are kept."""
    if not (folder / "faulty").exists():
        folder.mkdir(parents=True, exist_ok=True)
        profile = folder / "profile.yaml"
        profile.write_text(json.dumps({"resolution": [16, 16], "shadow_size": 0}))
        (episode,) = collect(folder / "collection", attempts=1, profile=profile)
        for seed, (name, observation) in enumerate(_OBSERVATIONS.items()):
            profile.write_text(json.dumps({"resolution": [640, 640], "camera_keys": [_CAMERA], "seed": seed}))
            options = {"backend": "mitsuba", "profile": profile, "observations": [observation], "kinds": ["rgb"]}
            render(episode.path, folder / name, **options)
    return {name: next((folder / name / _CAMERA / "rgb").glob("*.png")) for name in _OBSERVATIONS}


def repeats_cost(recordings: Path, work: Path) -> Iterator[Figure]:
    pictures = _pictures(recordings / "causes/cost")
    for capture, count in (("clean", 3), ("faulty", 3), ("clean", 1), ("faulty", 1)):
        root = work / f"{capture}_{count}"
        repeats = [f"repeat_{number + 1}" for number in range(count)]
        for name in (capture, "golden", *repeats):
            (root / name / _CAMERA / "rgb").mkdir(parents=True)
            for frame in range(_FRAMES):
                os.link(pictures[name], root / name / _CAMERA / f"rgb/rgb_{frame:04d}.png")
        decoding = float(measure(sys.executable, PEERS, "decode", root).output)
        flags = [word for name in repeats for word in ("--repeat", root / name)]
        exits = (0,) if capture == "clean" else (1,)
        cost = measure(*SIM_ASSETS, "qa", root / capture, "--golden", root / "golden", *flags, exits=exits)
        yield Figure(
            f"`qa` of {_FRAMES} {capture} frames with {count} `--repeat`: CPU against decoding its files",
            f"{cost.cpu_s / decoding:.2f} times ({1000 * cost.cpu_s / _FRAMES:.0f} ms a frame)",
            f"{_MOST} times",
            cost.cpu_s <= _MOST * decoding,
        )
