import re

import pytest

from sim_assets.api import collect
from sim_assets_tests.conftest import CHECKOUT

TINY = "resolution: [64, 64]\nshadow_size: 256\nantialiasing_samples: 0\n"
MANUAL = (CHECKOUT / "docs/controllers.md").read_text()
SCENE, CONTROLLER = (re.search(f"```{kind}\n(.*?)```", MANUAL, re.DOTALL)[1] for kind in ("xml", "python"))


@pytest.fixture(scope="session")
def profile(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "tiny.yaml"
    path.write_text(TINY)
    return str(path)


@pytest.fixture(scope="session")
def episode(tmp_path_factory, profile):
    return collect(tmp_path_factory.mktemp("collection"), family="tray_shift", attempts=1, profile=profile)[0].path


@pytest.fixture
def push(tmp_path, profile):
    """Collects the manual's example, with `more` added to the controller's class."""

    def run(more="", scene=SCENE, output="out", **options):
        (tmp_path / "push.xml").write_text(scene)
        (tmp_path / "push.py").write_text(CONTROLLER + "\n" + more)
        options = {"attempts": 1, "cameras": ["front"], "profile": profile} | options
        return collect(output, scene="push.xml", controller="push.py", **options)

    return run
