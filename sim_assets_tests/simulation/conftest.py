import json
import re
from contextlib import closing

import pytest

from sim_assets.api import collect
from sim_assets.home.layout import Home
from sim_assets.simulation.simulators import Simulators
from sim_assets.stages.graph.assets import create_home
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.simulation import stand_ins

TINY = "resolution: [64, 64]\nshadow_size: 256\nantialiasing_samples: 0\n"
MANUAL = (CHECKOUT / "docs/reference/controllers.md").read_text()
SCENE, CONTROLLER = (re.search(f"```{kind}\n(.*?)```", MANUAL, re.DOTALL)[1] for kind in ("xml", "python"))


@pytest.fixture(scope="session")
def profile(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "tiny.yaml"
    path.write_text(TINY)
    return str(path)


@pytest.fixture(scope="session")
def episode(tmp_path_factory, profile):
    return collect(tmp_path_factory.mktemp("collection"), family="tray_shift", attempts=1, profile=profile)[0].path


@pytest.fixture(scope="module")
def tracing():
    """Keeps the workers, since the path tracer takes longer to start than to draw."""
    with closing(Simulators({})) as simulators:
        yield simulators


@pytest.fixture
def push(tmp_path, profile):
    """Collects the manual's example, with `more` added to the controller's class."""

    def run(more="", scene=SCENE, output="out", **options):
        (tmp_path / "push.xml").write_text(scene)
        (tmp_path / "push.py").write_text(CONTROLLER + "\n" + more)
        options = {"attempts": 1, "cameras": ["front"], "profile": profile} | options
        return collect(output, scene="push.xml", controller="push.py", **options)

    return run


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Gives the home one back end, in an interpreter with the stand-ins. Returns their folder."""
    folder = tmp_path / "stand-ins"
    home = Home.locate()
    create_home(home)

    def write(backend, settings=(), release="6.2", archive=False, **options):
        python = stand_ins.install(folder, monkeypatch, release, archive)
        own = {"python": python, "checkout": str(folder / "RoboLab")} | options
        home.settings_path.write_text(json.dumps({"simulators": {backend: own}, **dict(settings)}))
        return folder

    return write
