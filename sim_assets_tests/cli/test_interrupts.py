"""Ctrl-C at chosen moments, sent to the whole process group as a terminal does."""

import signal
import subprocess
import sys

import pytest

from sim_assets_tests.conftest import INTERRUPTIBLE, without_progress
from sim_assets_tests.factories import record_attempt

PROGRAM = """
import os, runpy, signal, sys, time

event, detail, manner = sys.argv[1:4]
del sys.argv[1:4]

def press():
    os.killpg(0, signal.SIGINT)
    time.sleep(0.2)

def as_another_error():
    try:
        press()
    except KeyboardInterrupt:
        raise ImportError("as a C extension reports an interrupted import") from None

class in_a_finalizer:
    def __del__(self):
        press()

def wait_for_the_moment(name, arguments):
    global event
    if name == event and detail in str(arguments[0]):
        event = None
        globals()[manner]()

sys.addaudithook(wait_for_the_moment)
runpy.run_module("sim_assets", run_name="__main__")
"""


def interrupted(event, detail, manner, *arguments):
    command = [*INTERRUPTIBLE, sys.executable, "-c", PROGRAM, event, detail, manner, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, start_new_session=True)
    assert without_progress(result.stderr.strip()) == []
    assert result.returncode in (130, -signal.SIGINT)  # a shell shows both as 130


@pytest.mark.parametrize(
    ("module", "manner"),
    [("typer", "press"), ("numpy", "press"), ("numpy", "as_another_error"), ("numpy", "in_a_finalizer")],
)
def test_during_an_import(module, manner):
    record_attempt("in", 1, cameras=["front"])
    interrupted("import", module, manner, "export", "in", "out", "--accepted-datagen")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("event", "detail"),
    [("sqlite3.connect", "index.db"), ("os.mkdir", "/exports")],
    ids=["while the history is made", "inside a step"],
)
def test_during_a_run_which_the_next_one_finishes(cli, event, detail):
    record_attempt("in", 1, cameras=["front"])
    interrupted(event, detail, "press", "run", "in")
    assert cli("run", "--json").json["datasets"][0]["episodes"] == 1


def test_an_error_of_ours_keeps_its_traceback():
    program = "import sys; sys.modules['numpy'] = None; from sim_assets.cli.main import main; main()"
    result = subprocess.run([sys.executable, "-c", program, "validate", "."], capture_output=True, text=True)
    assert result.returncode == 1 and "Traceback" in result.stderr
