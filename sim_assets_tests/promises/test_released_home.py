"""A home that the release built opens whole under today's code, and nothing in it is made again."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest
from starlette.testclient import TestClient

from sim_assets.home.layout import Home
from sim_assets.review import links
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.factories import record_attempt, write_demos
from sim_assets_tests.qa.pictures import capture, patched, scene
from sim_assets_tests.review.browsing import assert_same_frames, mounted
from sim_assets_tests.simulation.conftest import TINY

pytestmark = pytest.mark.slow

RELEASED = CHECKOUT / ".envs/released"
DATASETS = ("jars", "jars.validation", "stacking", "tray_shift")
MADE_ONCE = ("collected", "exports", "datasets", "renders", "replays", "debug_views", "goldens")
SETTINGS = """\
# The team's own comment.
sources:
  - path: {sources}/collection
  - path: {sources}/demos.hdf5
    family: stacking
    prompt: Stack the cubes.
captures:
  - path: {sources}/captures
exclude: [jars/task_0000/attempt_000002_g0]
datasets:
  validation:
    tasks: [jars/task_0001]
collect:
  - {{family: tray_shift, attempts: 1, profile: {sources}/tiny.yaml}}
renders:
  samples: 2
"""


def python(code, *arguments):
    """Runs Python with the package that lies in the folder `code`."""
    environment = os.environ | {"PYTHONPATH": str(code)}
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def answer(code, *arguments, exit_code=0):
    result = python(code, "-m", "sim_assets", *arguments, "--json")
    assert result.returncode == exit_code, result.stdout[-3000:] + result.stderr[-3000:]
    return json.loads(result.stdout)


def run(code, home):
    """Exit 1 is expected, since one capture differs from its golden."""
    return answer(code, "run", "--home", home, exit_code=1)


def describe(code, home):
    """All that the commands tell of a home, with its own path left out."""
    told = {
        "status": answer(code, "status", "--home", home),
        "goldens": answer(code, "golden", "list", "--home", home),
    }
    for name in DATASETS:
        dataset = home / "datasets" / name
        versions = answer(code, "versions", "list", dataset)
        told[f"versions of {name}"] = versions
        told[f"traces of {name}"] = [answer(code, "trace", dataset, index) for index in range(versions[-1]["episodes"])]
    told["difference"] = answer(code, "versions", "diff", home / "datasets/jars", 1, 3)
    return json.loads(json.dumps(told).replace(str(home), "HOME"))


def differences(released, today, where=""):
    """Where `today` no longer says what `released` did. It may have more keys, and other words for a reason."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key not in today:
                yield f"{where}/{key} is gone"
            elif key != "reason" or bool(value) != bool(today[key]):
                yield from differences(value, today[key], f"{where}/{key}")
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for position, (before, after) in enumerate(zip(released, today, strict=True)):
            yield from differences(before, after, f"{where}/{position}")
    elif released != today:
        yield f"{where}: {released!r} became {today!r}"


def stored_files(home):
    """A file that is written again has another inode or time, even if its bytes are the same."""
    paths = [path for folder in MADE_ONCE for path in (home / folder).rglob("*") if path.is_file()]
    return {str(path.relative_to(home)): (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def rewritten(before, after):
    """The caches beside a dataset's versions hold nothing that the exports do not, and may be replaced."""
    kept = [name for name in before if not Path(name).match("datasets/.versions/*/*.npz")]
    return sorted(name for name in kept if after.get(name) != before[name])


def new_media(before, after):
    return sorted(name for name in after.keys() - before.keys() if name.endswith((".mp4", ".png", ".hdf5", ".parquet")))


def history(home):
    """Each Dagster run's status and number of events."""
    with dg.DagsterInstance.from_config(str(home / "dagster")) as instance:
        return {old.run_id: (old.status, len(instance.all_logs(old.run_id))) for old in instance.get_runs()}


def build_with_release(sources, home):
    for draw in (1, 2, 3):
        record_attempt(sources / "collection", draw)
    record_attempt(sources / "collection", 4, success=False)
    record_attempt(sources / "collection", 5, task=1)
    write_demos(sources / "demos.hdf5", {0: (6, True), 1: (6, False), 2: (7, True)}, camera=True)
    (sources / "tiny.yaml").write_text(TINY)
    good = capture(sources / "captures/kitchen_20260101_120000", {0: scene(), 1: scene() + 3})
    changed = capture(sources / "captures/kitchen_20260102_120000", {0: patched(scene()), 1: scene() + 3})
    home.mkdir()
    (home / "sim_assets.yaml").write_text(SETTINGS.format(sources=sources))

    answer(RELEASED, "golden", "promote", good, "--home", home)
    answer(RELEASED, "golden", "promote", changed, "--home", home)
    answer(RELEASED, "golden", "rollback", "kitchen", "--home", home)
    run(RELEASED, home)
    answer(RELEASED, "versions", "pin", home / "datasets/jars", 1)
    shutil.rmtree(sources / "collection/jars/task_0000/attempt_000001_g0")
    run(RELEASED, home)
    record_attempt(sources / "collection", 0)  # delivered last but named first, so indices cannot come from names
    run(RELEASED, home)


@pytest.fixture(scope="module", autouse=True)
def _release_is_installed():
    if not (RELEASED / "installed").exists():
        pytest.fail(f"{RELEASED} is missing. `make test-all` builds it.")


def test_the_two_sides_are_different_code():
    packages = []
    for code in (RELEASED, CHECKOUT):
        package = Path(python(code, "-c", "import sim_assets; print(sim_assets.__path__[0])").stdout.strip())
        assert package == code / "sim_assets"
        packages.append({path.relative_to(package): path.read_bytes() for path in package.rglob("*.py")})
    assert packages[0] != packages[1]


def assert_one_of_everything(home, told):
    assert [version["pinned"] for version in told["versions of jars"]] == [True, False, False]
    assert [version["current"] for version in told["goldens"]] == [True, False]
    assert [found["qa"]["outcome"] for found in told["status"]["captures"]] == ["passed", "failed"]
    in_jars = {
        episode["name"]: episode["episode_index"]
        for episode in told["status"]["episodes"]
        if (episode["family"], episode["task"]) == ("jars", "task_0000")
    }
    assert in_jars == {
        "attempt_000000_g0": 1,
        "attempt_000002_g0": None,
        "attempt_000003_g0": 0,
        "attempt_000004_g0": None,
    }
    assert {name.split("/")[0] for name in stored_files(home)} == set(MADE_ONCE)


@pytest.mark.parametrize("moved", [False, True], ids=["in place", "moved"])
def test_todays_code_opens_it_whole_and_makes_nothing_again(tmp_path, moved):
    sources = tmp_path / "sources"
    home = tmp_path / "home"
    build_with_release(sources, home)
    told = describe(RELEASED, home)
    assert_one_of_everything(home, told)
    runs = history(home)
    if moved:
        home = home.rename(tmp_path / "elsewhere")
    files = stored_files(home)
    settings = (home / "sim_assets.yaml").read_text()
    assert not list(differences(told, describe(CHECKOUT, home)))
    review = TestClient(mounted(Home(home))).get(links.capture_report("kitchen_20260102_120000"))
    assert_same_frames(review.text, (home / "capture_qa/kitchen_20260102_120000/qa_report.html").read_text())

    run(CHECKOUT, home)
    assert not list(differences(told, describe(CHECKOUT, home)))
    assert not rewritten(files, stored_files(home))
    assert not new_media(files, stored_files(home))
    assert run(CHECKOUT, home)["runs"] == 0
    assert answer(CHECKOUT, "verify", "--home", home)["damaged"] == []
    assert (home / "sim_assets.yaml").read_text() == settings
    assert runs and runs.items() <= history(home).items()

    added = record_attempt(sources / "collection", 9)
    run(CHECKOUT, home)
    dataset = home / "datasets/jars"
    change = answer(CHECKOUT, "versions", "diff", dataset, 3, 4)
    assert [(episode["name"], episode["episode_index"]) for episode in change["added"]] == [(added.name, 2)]
    assert not change["removed"] and not change["changed"] and not change["renumbered"]
    assert answer(CHECKOUT, "validate", dataset)["passed"]
    assert not [name for name in rewritten(files, stored_files(home)) if name.endswith(".mp4")]
