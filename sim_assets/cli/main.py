"""`sim-assets`. Exit 0: done. 1: done, but a check failed. 2: refused, with one message. 130: interrupted.

This module imports next to nothing, so that Ctrl-C is looked after before the slow imports begin.
"""

import atexit
import gc
import os
import sys

from sim_assets.cli import interrupts


def _tune_process() -> None:
    # Nothing here is large linear algebra, and idle BLAS threads spin on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps what it has once used
    # By default, the collector walks every live record again and again while thousands are being read.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # nor need it walk them all as the process ends
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")


def _run_command(arguments: list[str]) -> None:
    """Carries out one command line in this process, and ends with `SystemExit`."""
    _tune_process()
    from sim_assets.cli.app import dispatch

    dispatch(arguments)


def main(arguments: list[str] | None = None) -> None:
    """The program. A caller that gives `arguments` owns the process, and keeps its own handling of signals."""
    if arguments is not None:
        _run_command(arguments)
        return
    with interrupts.ending_quietly():
        _run_command(sys.argv[1:])
