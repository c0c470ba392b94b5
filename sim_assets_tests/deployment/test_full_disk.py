"""`run` on a disk that fills up at one point or another."""

import subprocess
import sys
from pathlib import Path

import pytest

from sim_assets_tests.factories import record_attempt

pytestmark = pytest.mark.slow

RUN = (sys.executable, "-m", "sim_assets", "run", "in", "--home", "disk/home")


def assert_refused(result):
    assert "Traceback" not in result.stderr
    assert result.returncode == 2
    assert "space" in result.stderr.splitlines()[-1]


def assert_finishes(cli):
    result = cli("run", "in", "--home", "disk/home", "--json")
    assert result.code == 0
    assert result.json["datasets"][0]["episodes"] == 1


@pytest.fixture
def resize_disk():
    """Mounts a small file system at `disk`, and returns a function that sets its size."""
    disk = Path("disk").resolve()
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    yield lambda size: subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("size", ["4k", "100k", "300k", "500k", "700k", "900k"])
def test_a_full_disk_is_refused_and_freeing_space_is_enough(cli, resize_disk, size):
    record_attempt("in", 1, cameras=["front"])
    resize_disk(size)
    assert_refused(subprocess.run(RUN, capture_output=True, text=True))
    resize_disk("50m")
    assert_finishes(cli)


def test_a_limit_on_the_size_of_files_likewise(cli):
    record_attempt("in", 1, cameras=["front"])
    assert_refused(subprocess.run(["prlimit", "--fsize=50000", *RUN], capture_output=True, text=True))
    assert_finishes(cli)
