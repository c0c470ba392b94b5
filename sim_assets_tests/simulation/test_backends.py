"""What it takes to add a back end, and what the platform does when a worker's code is at fault."""

import ast
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sim_assets.api import SimAssetsError, render
from sim_assets.simulation.backends import registry
from sim_assets_tests.conftest import CHECKOUT

PACKAGE = CHECKOUT / "sim_assets"
TOY_BACKEND = """
from typing import Literal

from sim_assets.simulation.backends.base import CanRender
from sim_assets.simulation.profiles import Name, Profile
from sim_assets.simulation.to_usd import AdoptsThroughUsd


class ToyProfile(Profile):
    needs = "the toy"

    name: Name = "flat"
    renderer: Literal["toy"] = "toy"
    grey: int = 100


class Toy(AdoptsThroughUsd, CanRender):
    name = "toy"
    distributions = ("numpy",)
    profile = ToyProfile
    needs_own_python = False
    kinds = ("rgb",)
"""
TOY_WORKER = """
import os

import numpy as np


class Service:
    def open(self, scene, profile, moved_lights):
        self.profile = profile
        return {"runtime": {"renderer": {"device": "a toy"}}, "changes": [], "labels": ["BACKGROUND"]}

    def render(self, snapshots, kinds):
        exec(os.environ.get("WHILE_RENDERING", ""))
        for snapshot in snapshots:
            picture = np.full((*self.profile["resolution"], 3), self.profile["grey"], np.uint8)
            yield {"rgb": dict.fromkeys(self.profile["camera_keys"], picture)}
        return {"physics_steps": 0}


def start():
    exec(os.environ.get("WHILE_STARTING", ""))
    return Service()
"""


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """A package, and one line in the registry."""
    folder = tmp_path / "packages/toy"
    folder.mkdir(parents=True)
    (folder / "__init__.py").touch()
    (folder / "backend.py").write_text(TOY_BACKEND)
    (folder / "worker.py").write_text(TOY_WORKER)
    monkeypatch.syspath_prepend(folder.parent)
    monkeypatch.setenv("PYTHONPATH", str(folder.parent))
    monkeypatch.setattr(registry, "CLASSES", [*registry.CLASSES, "toy.backend:Toy"])


def test_a_new_back_end_is_its_package_and_one_line(toy, episode, cli):
    Path("dark.yaml").write_text("resolution: [16, 32]\ngrey: 7")
    result = cli("render", episode, "out", "--backend", "toy", "--source-profile", "dark.yaml", "--observations", 3)
    assert result.code == 0 and "5 frames rendered on a toy" in result.out
    assert np.array_equal(Image.open("out/wrist_image/rgb/rgb_0003.png"), np.full((16, 32, 3), 7))
    report = json.loads(Path("out/render_report.json").read_text())
    assert (report["backend"], report["profile"]["name"], report["kinds"]) == ("toy", "dark", ["rgb"])

    assert "`flat` needs the toy" in cli("render", episode, "out", "--source-profile", "flat").err
    assert "cannot give debug views. These can: mujoco, ovrtx" in cli("debug-views", episode, "--backend", "toy").err
    row = cli("doctor", "--json").json["backends"][-1]
    assert (row["name"], row["status"], row["can"]) == ("toy", "ready", ["render"])


@pytest.mark.parametrize(("when", "function"), [("WHILE_STARTING", "start"), ("WHILE_RENDERING", "render")])
def test_a_bug_in_a_worker_is_our_own_error_with_its_traceback(toy, episode, monkeypatch, when, function):
    render(episode, "out", observations=[0])
    monkeypatch.setenv(when, "np.no_such_function()")
    with pytest.raises(RuntimeError, match=rf'(?s)AttributeError.*toy/worker.py", line \d+, in {function}'):
        render(episode, "out", backend="toy", observations=[1])
    assert Path("out/wrist_image/rgb/rgb_0000.png").is_file()


@pytest.mark.parametrize(
    ("when", "trouble", "cause"),
    [
        ("WHILE_STARTING", "import no_such_simulator", "Install the simulator"),
        ("WHILE_RENDERING", "raise MemoryError", "The simulator failed"),
    ],
)
def test_what_the_machine_lacks_is_no_bug(toy, episode, monkeypatch, when, trouble, cause):
    monkeypatch.setenv(when, trouble)
    with pytest.raises(SimAssetsError, match=cause):
        render(episode, "out", backend="toy", observations=[1])


def test_our_own_error_during_an_attempt_blames_no_controller_and_leaves_no_episode(push):
    function_gone = """
    def subtasks(self):
        import mujoco
        mujoco.mj_objectVelocity = None
        return {}
"""
    with pytest.raises(RuntimeError, match=r'(?s)TypeError.*world.py", line \d+, in fields'):
        push(function_gone)
    assert not list(Path("out").rglob("episode.json"))


def test_a_scene_that_mujoco_gives_up_on_is_a_failed_attempt(push):
    (episode,) = push("    def reset(self):\n        self.model.opt.integrator = 99")
    assert episode.status == "failed" and episode.retried and "FatalError" in episode.reason


def module_name(path):
    return ".".join(path.relative_to(CHECKOUT).with_suffix("").parts).removesuffix(".__init__")


def imports_of(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def constants_of(tree):
    return {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}


def test_nothing_outside_a_back_ends_package_names_or_imports_it():
    """In `simulation` no other string is a back end's name. In the layers above it, none is compared with one.

    A back end that extends another may use that one.
    """
    backends = registry.all_backends()
    names = {backend.name for backend in backends}
    extended = {
        backend.name: {base.name for base in backends if isinstance(backend, type(base))} for backend in backends
    }
    found = set()
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0]
        if layer in ("episodes", "datasets"):  # they lie below, and their formats have some of the same names
            continue
        tree = ast.parse(path.read_bytes())
        searched = (
            [tree] if layer == "simulation" else [node for node in ast.walk(tree) if isinstance(node, ast.Compare)]
        )
        used = set().union(*map(constants_of, searched))
        used |= {name.removeprefix("sim_assets.simulation.backends.").partition(".")[0] for name in imports_of(tree)}
        own = set().union(*(extended.get(part, ()) for part in path.relative_to(PACKAGE).parts))
        found |= {(str(path.relative_to(PACKAGE)), name) for name in names & used - own}
    assert found == {
        ("simulation/options.py", "mujoco"),  # the default
        ("simulation/scenes/mjcf.py", "mujoco"),  # an XML tag
        ("simulation/rtx/backend.py", "isaacsim"),  # NVIDIA's package, which keeps the answer to its licence
        ("simulation/backends/robolab/backend.py", "isaacsim"),  # the same package, whose version is recorded
    }


def test_worker_code_needs_only_numpy_pipes_and_its_simulator_on_python_310():
    files = {module_name(path): path for path in PACKAGE.rglob("*.py")}
    vendors = {"mujoco", "OpenGL", "isaacsim", "omni", "carb", "pxr", "ovrtx", "ovstage"}
    vendors |= {"mitsuba", "drjit", "mitsuba_oidn"}
    allowed = {"sim_assets", "numpy", "dagster_pipes", *vendors, *sys.stdlib_module_names}
    since_python_311 = {"enum.StrEnum", "typing.NotRequired", "typing.Required", "typing.Self", "datetime.UTC"}
    waiting = ["sim_assets.simulation.worker.main", *(backend.worker_module for backend in registry.all_backends())]
    waiting.append("sim_assets.evaluation.worker")
    allowed |= {"lerobot", "torch"}  # for a checkpoint
    reached = set()
    while waiting:
        module = waiting.pop()
        if module in reached or module not in files:
            continue
        reached.add(module)
        imported = list(imports_of(ast.parse(files[module].read_bytes(), feature_version=(3, 10))))
        for name in imported:
            assert name.partition(".")[0] in allowed and name not in since_python_311, (module, name)
        waiting += [module.rpartition(".")[0], *imported]
    assert {"sim_assets.controller", "sim_assets.common", "sim_assets.simulation.rtx.cards"} <= reached
