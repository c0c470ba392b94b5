"""Ctrl-C ends the program with exit 130 and no traceback, whatever it was doing.

Catching `KeyboardInterrupt` is not enough. An import that is interrupted may raise `ImportError` instead, Dagster
puts in its own handler and exception, and Python drops an exception that is raised in a finalizer. So the signal
itself is noted, through a pipe to which Python writes the number of each one, whichever handler is in place.
"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

EXIT_CODE = 130

_pipe: int | None = None
_received: set[int] = set()


def _was_interrupted() -> bool:
    if _pipe is not None:
        with suppress(BlockingIOError):
            _received.update(os.read(_pipe, 4096))
    return signal.SIGINT in _received or signal.SIGTERM in _received


def stop_if_interrupted() -> None:
    """Raises `KeyboardInterrupt` if one has come and something has swallowed it."""
    if _was_interrupted():
        raise KeyboardInterrupt


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    if not _was_interrupted():
        sys.__unraisablehook__(unraisable)


@contextmanager
def ending_quietly() -> Iterator[None]:
    """For the whole life of the program: it takes over the process's handling of Ctrl-C for good."""
    global _pipe
    _pipe, writing_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writing_end, warn_on_full_buffer=False)
    sys.unraisablehook = _report_unraisable
    try:
        yield
    except SystemExit:
        raise
    except BaseException:
        if _was_interrupted():
            sys.exit(EXIT_CODE)
        raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # all that is left is the interpreter's own shutdown
