"""`ui`, with Dagster's real webserver and daemon."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
from ruamel.yaml import YAML

from sim_assets_tests.conftest import INTERRUPTIBLE
from sim_assets_tests.factories import record_attempt
from sim_assets_tests.slow.processes import command_of, free_port, kill_tree, runs, serving, wait_for

pytestmark = pytest.mark.slow

UI = (sys.executable, "-m", "sim_assets", "ui")
OWN_CONFIG = """\
# Ours.
telemetry: {enabled: false}
run_monitoring:
  enabled: true
code_servers:
  local_startup_timeout: 500
"""
SLOW_START = """
import os, sys, time
if "--multiprocessing-fork" in sys.orig_argv and not os.path.exists({marker!r}):
    open({marker!r}, "w").close()
    time.sleep(70)
"""


def test_a_run_whose_process_needs_over_a_minute_to_start_succeeds_in_an_existing_home(cli):
    record_attempt("in", 1, cameras=["front"])
    assert cli("run", "in").code == 0
    config = Path("sim-assets-home/dagster/dagster.yaml")
    config.write_text(OWN_CONFIG)
    record_attempt("in", 2, cameras=["front"])
    delayed = Path("delayed").resolve()
    Path("sitecustomize.py").write_text(SLOW_START.format(marker=str(delayed)))
    search_path = os.pathsep.join([str(Path.cwd()), *sys.path])

    with serving(*UI, env=os.environ | {"PYTHONPATH": search_path}) as address:
        wait_for(delayed.exists)
        wait_for(lambda: all(run["status"] in ("SUCCESS", "FAILURE") for run in runs(address)), 400)
        assert "FAILURE" not in [run["status"] for run in runs(address)]

    assert config.read_text().startswith("# Ours.\n")
    settings = YAML().load(config)
    assert settings["run_monitoring"] == {"enabled": True, "start_timeout_seconds": 900}
    assert settings["code_servers"] == {"local_startup_timeout": 500}


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopped_while_dagsters_processes_start_it_leaves_no_process_and_no_traceback(stop):
    with open("log", "w") as log:
        command = [*INTERRUPTIBLE, *UI, "--port", str(free_port())]
        ui = psutil.Popen(command, stdout=log, stderr=log, start_new_session=True)
    started = []
    try:
        wait_for(lambda: any("dagster._daemon" in command_of(child) for child in ui.children(recursive=True)))
        started = ui.children(recursive=True)
        os.killpg(ui.pid, stop)
        ui.wait(90)
        wait_for(lambda: all(map(has_ended, started)))
    finally:
        for process in filter(psutil.Process.is_running, [ui, *started]):
            kill_tree(process.pid)
    assert "Traceback" not in Path("log").read_text()
