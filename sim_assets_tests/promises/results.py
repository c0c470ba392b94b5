"""The keys of every `--json` output and of every function's result, with the kind of each value.

`released_results_*.txt` are what `record` returned for the two tours under the release.
"""

import contextlib
import io
import json
from enum import Enum
from pathlib import Path

import pytest

from sim_assets import api
from sim_assets.cli.main import main
from sim_assets_tests.factories import record_attempt, write_demos
from sim_assets_tests.qa.pictures import capture, patched, scene
from sim_assets_tests.simulation.conftest import TINY

KINDS = {bool: "true or false", (int, float): "a number", str: "text", Path: "a path"}
KEYED_BY_DATA = ("redone", "gpus")


def shape(where, value):
    """Yields every place in a value. A key is written as `[key]` and an attribute as `.name`."""
    yield where
    if isinstance(value, Enum):  # it equals its text, but prints, pickles and goes to YAML as something else
        return
    for kind, words in KINDS.items():
        if isinstance(value, kind):
            yield f"{where}: {words}"
            return
    if isinstance(value, dict):
        for key, item in value.items():
            if key in KEYED_BY_DATA:
                yield f"{where}[{key}]"
            else:
                yield from shape(f"{where}[{'PATH' if '/' in str(key) else key}]", item)
    if isinstance(value, list | tuple):
        for item in value:
            yield from shape(f"{where}[]", item)
    if type(value).__module__.startswith("sim_assets."):
        for name in dir(value):
            if not name.startswith(("_", "model_")) and not callable(getattr(value, name)):
                yield from shape(f"{where}.{name}", getattr(value, name))


def command(name, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit) as stop:
        main([*name.split(), *map(str, arguments), "--json"])
    assert stop.value.code in (0, 1), name
    return f"sim-assets {name} ", json.loads(printed.getvalue())


def function(name, *arguments, **options):
    return f"{name}()", getattr(api, name)(*arguments, **options)


def tour_without_simulator():
    """Uses every command and function that needs no simulator, in the current folder, and yields their results."""
    episode = record_attempt("collection", 1, cameras=["front"])
    record_attempt("collection", 2, cameras=["front"], success=False)
    record_attempt("damaged", 3, cameras=["front"]).joinpath("trajectory.hdf5").write_text("cut short")
    write_demos("demos.hdf5", {0: (6, True), 1: (6, True)})
    good = capture(Path("captures/kitchen_20260101_120000"), {0: scene()})
    changed = capture(Path("captures/kitchen_20260102_120000"), {0: patched(scene())})

    yield "find_episodes()", list(api.find_episodes("collection"))
    yield function("read_episode", next(iter(api.find_episodes(episode))))
    yield function("export", "collection", "exports", accepted_datagen=True)
    yield function("to_lerobot", "exports", "jars", "datasets")
    record_attempt("collection", 4, cameras=["front"])
    yield command("export", "collection", "exports", "--accepted-datagen")
    Path("exports/jars/task_0000/traj_999").mkdir()
    yield command("to-lerobot", "--dataset", "exports", "--family", "jars", "--out-root", "datasets")
    yield function("to_lerobot", "exports", "jars", "datasets")
    yield function("trace", "datasets/jars", 0)
    yield command("trace", "datasets/jars", 0)
    yield command("versions list", "datasets/jars")
    yield command("versions diff", "datasets/jars", 1, 2)
    yield command("versions diff", "datasets/jars", 2, 1)
    yield command("versions pin", "datasets/jars", 1)
    yield command("versions unpin", "datasets/jars", 1)
    for path in ("damaged", "datasets/jars"):
        yield function("validate", path)
        yield command("validate", path)
    yield function("drift", "demos.hdf5", "demos.hdf5", episode=0, replay_episode=1)
    yield command("drift", "demos.hdf5", "demos.hdf5", "--episode", 0, "--replay-episode", 1)
    yield function("qa", changed, golden=good, report_path="report/qa.json")
    yield command("qa", changed, "--golden", good, "--report-path", "report/qa.json")
    yield function("diff_gifs", changed, good, output="gifs", side_by_side=True)
    yield command("diff-gifs", changed, good, "--output", "gifs")

    yield command("golden promote", good)
    yield command("golden promote", changed)
    yield command("golden rollback", "kitchen")
    yield command("golden list")
    yield command("run", "collection", "--captures", "captures")
    yield command("status")
    yield command("backfill", "lerobot_datasets")
    next(Path("sim-assets-home/goldens").rglob("*.png")).write_text("damaged")
    yield command("verify")


def tour_with_simulator():
    """The same for the rest."""
    profile = Path("tiny.yaml").resolve()
    profile.write_text(TINY)
    yield function("collect", "collection", family="tray_shift", attempts=1, profile=str(profile))
    yield command("collect", "collection", "--family", "tray_shift", "--attempts", 1, "--source-profile", profile)
    episode = next(iter(api.find_episodes("collection"))).path
    yield function("render", episode, "render", observations=[0])
    yield command("render", episode, "render_again", "--observations", 0)
    yield function("replay", episode, "replay", validate_states=True)
    yield command("replay", episode, "--output", "replay_again", "--validate-states")
    yield function("debug_views", episode, png="views.png")
    yield command("debug-views", episode)
    yield command("to-usd", episode, "episode.usdc")
    yield command("doctor")
    yield command("doctor --self-test", "mujoco")

    collections = [
        {"family": family, "tasks": tasks, "attempts": 1, "profile": str(profile)}
        for family, tasks in (("cube_transport", 2), ("cube_stack", 1))
    ]
    Path("sim-assets-home").mkdir()
    Path("sim-assets-home/sim_assets.yaml").write_text(json.dumps({"collect": collections, "renders": {"samples": 2}}))
    yield command("demo")
    yield command("status")
    yield command("trace", "sim-assets-home/datasets/cube_transport", 0)


def facts(tour):
    return {fact for where, value in tour() for fact in shape(where, value)}


def record(tour):
    """The facts as text, less those that a longer one implies."""
    found = facts(tour)
    telling = [
        fact for fact in found if not any(other.startswith((f"{fact}[", f"{fact}.", f"{fact}:")) for other in found)
    ]
    return "".join(f"{fact}\n" for fact in sorted(telling))
