"""Two real users of one group, each with the usual umask, in one home."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from sim_assets_tests.factories import record_attempt

GROUP = 64200
ANNA = 64201
BORIS = 64202

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


def sim_assets(user, *arguments):
    """The user may read everything, since Python itself may lie where only root can."""
    become = ["setpriv", f"--reuid={user}", f"--regid={user}", f"--groups={GROUP}"]
    become += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    command = [*become, sys.executable, "-m", "sim_assets", *arguments, "--home", "home", "--json"]
    return subprocess.run(command, capture_output=True, text=True, umask=0o022)


def add_episode(user, draw):
    record_attempt("in", draw, cameras=["front"])
    result = sim_assets(user, "run", "in")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["datasets"][0]["episodes"] == draw


@pytest.fixture
def home(monkeypatch):
    """Not under pytest's own folder, which is closed to other users."""
    with tempfile.TemporaryDirectory() as work:
        os.chmod(work, 0o755)
        monkeypatch.chdir(work)
        folder = Path("home").resolve()
        folder.mkdir()
        os.chown(folder, ANNA, GROUP)
        folder.chmod(0o2775)
        yield folder


@as_root
@pytest.mark.slow
def test_they_take_turns(home):
    add_episode(ANNA, 1)
    add_episode(BORIS, 2)
    add_episode(ANNA, 3)
    assert {database.stat().st_uid for database in home.rglob("*.db")} == {ANNA, BORIS}
    assert all(path.stat().st_mode & 0o060 == 0o060 for path in home.rglob("*"))


@as_root
@pytest.mark.slow
def test_a_history_that_only_its_owner_can_write_is_refused_with_a_remedy_that_works(home):
    add_episode(ANNA, 1)
    for database in home.rglob("*.db"):
        database.chmod(0o644)
    refused = sim_assets(BORIS, "run")
    assert refused.returncode == 2
    assert "Traceback" not in refused.stderr
    assert not [path for path in (home / "dagster").rglob("*") if path.stat().st_uid == BORIS]
    subprocess.run(shlex.split(refused.stderr.split("`")[1]), check=True)
    add_episode(BORIS, 2)


@pytest.mark.parametrize(("mode", "shared"), [(0o2775, True), (0o755, False)])
def test_only_a_shared_home_is_opened_to_its_group(cli, mode, shared):
    record_attempt("in", 1, cameras=["front"])
    home = Path("home")
    home.mkdir()
    home.chmod(mode)
    umask = os.umask(0o022)
    try:
        assert cli("run", "in", "--home", home).code == 0
    finally:
        os.umask(umask)
    assert {bool(path.stat().st_mode & 0o020) for path in home.rglob("*")} == {shared}
