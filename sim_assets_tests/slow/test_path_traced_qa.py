"""The QA of a path-traced episode through `run`, with the real Mitsuba and the repeats that the graph renders."""

import json
from collections import Counter
from pathlib import Path

import pytest

from sim_assets_tests.cli.test_dry_run import HOME
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE

pytestmark = pytest.mark.slow

PROFILE = {"renderer": "mitsuba", "resolution": [64, 64], "samples": 1, "denoise": False}
# Ambient light in a corner makes one sample per pixel too noisy for the plain limits.
ALCOVE = SCENE.replace("<light ", '<light name="key" ').replace(
    "<worldbody>",
    """<visual><headlight ambient=".7 .7 .7" diffuse="0 0 0"/></visual><worldbody>
    <geom type="box" pos=".2 .3 .3" size=".8 .02 .3" rgba=".3 .5 .3 1"/>
    <geom type="box" pos="-.2 0 .3" size=".02 .4 .3" rgba=".5 .2 .2 1"/>""",
)
EPISODE = "push/task_0000/attempt_000000_g0"
RENDER = HOME / "renders" / EPISODE
MOVED_LIGHT = [{"light": "key", "position": [0.2, -1, 2]}]


def test_another_seed_passes_and_a_moved_light_fails(cli):
    HOME.mkdir()
    (HOME / "push.xml").write_text(ALCOVE)
    (HOME / "push.py").write_text(CONTROLLER)
    for seed in range(3):
        (HOME / f"seed{seed}.yaml").write_text(json.dumps(PROFILE | {"seed": seed}))
    collection = {"family": "push", "scene": "push.xml", "controller": "push.py", "cameras": ["front"]}
    collection |= {"attempts": 1, "backend": "mitsuba", "profile": "seed0.yaml"}
    settings = {"collect": [collection], "replays": {"enabled": False}, "debug_views": {"episodes": 0}}

    def run(seed, **renders):
        """The verdict, and what the render was compared with."""
        renders |= {"samples": 2, "profile": f"seed{seed}.yaml"}
        (HOME / "sim_assets.yaml").write_text(json.dumps(settings | {"renders": renders}))
        foreseen = Counter(change["asset"] for change in cli("run", "--dry-run", "--json").json["changes"])
        done = cli("run", "--json").json
        for asset in () if foreseen["collected_episodes"] else ("state_renders", "qa_reports"):
            assert done["redone"].get(asset, 0) == foreseen[asset]
        report = json.loads((HOME / "qa" / EPISODE / "qa_report.json").read_text())
        assert report.get("noise", {}).get("unused", []) == []
        return done["episodes"][0]["qa"]["outcome"], report["config"]["golden"]

    assert run(0) == ("passed", "the recording")
    assert run(1, repeats=0) == ("failed", "the recording") and not (RENDER / ".repeats").exists()
    assert run(1, moved_lights=MOVED_LIGHT) == ("failed", "the recording")
    assert run(1) == ("passed", "the recording")
    pictures = {path.read_bytes() for path in RENDER.rglob("rgb_0000.png")}
    assert len(pictures) == 4 and {path.name for path in RENDER.glob(".repeats/*/front/*")} == {"rgb"}

    promoted = cli("golden", "promote", RENDER, "--json").json
    assert promoted["drawn_by"].startswith("mitsuba on ") and promoted["repeats"] == 3
    assert {path.read_bytes() for path in Path(promoted["path"]).rglob("rgb_0000.png")} == pictures
    assert run(2, repeats=0) == ("passed", "golden set v0001")
    assert run(2, repeats=0, moved_lights=MOVED_LIGHT) == ("failed", "golden set v0001")
