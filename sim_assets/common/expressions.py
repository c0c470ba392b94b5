"""Evaluating jq expressions. A user's runs in a process of its own, with limits on time and memory."""

import atexit
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import lru_cache
from typing import Any

from sim_assets.common import jq_process
from sim_assets.common.errors import BrokenEnvironment, SimAssetsError
from sim_assets.common.jq_process import Reply, Request

MAX_CPU_S = 5.0
MAX_MEMORY_BYTES = 512 << 20
# A large document raises both limits, since jq must first parse it.
_BYTES_PER_EXTRA_SECOND = 2 << 20
_EXTRA_MEMORY_PER_BYTE = 32
# Long enough for a step to pass over its other episodes, yet a lasting worker gives other input its chance.
_RUNAWAY_REMEMBERED_S = 600


class ExpressionFailed(SimAssetsError):
    """The message is only the cause. The caller adds whose expression it is, and the remedy."""


class ExpressionRanAway(ExpressionFailed):
    """It reached the limit on time or memory."""


def evaluate(expression: str, document: Any, max_results: int | None = None) -> list[Any]:
    """What a user's `expression` gives for a JSON value. It may be called from any thread.

    Raises:
        ExpressionFailed: It does not compile, or raises an error.
        ExpressionRanAway: It reached a limit, now or in the last few minutes. So many episodes cost one wait.
    """
    text = json.dumps(document)
    request = Request(
        expression=expression,
        max_results=max_results,
        cpu_s=MAX_CPU_S + len(text) // _BYTES_PER_EXTRA_SECOND,
        memory_bytes=MAX_MEMORY_BYTES + len(text) * _EXTRA_MEMORY_PER_BYTE,
    )
    return _results_of(_evaluator.ask(request, text))


def evaluate_own(expression: str, document: Any, max_results: int | None = None) -> list[Any]:
    """Like `evaluate`, but in this process and with no limits: only for expressions that are part of the product."""
    return _results_of(jq_process.answer(expression, json.dumps(document), max_results))


@lru_cache(maxsize=256)
def require_compiles(expression: str) -> None:
    """Raises `ExpressionFailed` unless it compiles. That too is limited, since jq works out constants as it goes."""
    evaluate(expression, None, max_results=0)


def _results_of(reply: Reply) -> list[Any]:
    if "error" in reply:
        first_line = reply["error"].partition("\n")[0]
        raise ExpressionFailed(first_line.removeprefix("jq: error: ").rstrip(":"))
    return reply["results"]


class _Child:
    """One running `jq_process`."""

    def __init__(self) -> None:
        childs_end, self._lifeline = os.pipe()
        command = [sys.executable, "-P", jq_process.__file__, str(childs_end)]
        try:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[childs_end]
            )
        finally:
            os.close(childs_end)
        assert self.process.stdin and self.process.stdout
        self._requests = self.process.stdin
        self._replies = self.process.stdout

    def exchange(self, request: Request, document: str) -> Reply | None:
        """The reply, or None if the process died first."""
        try:
            self._requests.write(f"{json.dumps(request)}\n{document}\n".encode())
            self._requests.flush()
        except BrokenPipeError:
            return None
        line = self._replies.readline()
        return json.loads(line) if line.endswith(b"\n") else None

    def let_go(self) -> None:
        """Closes the lifeline, which ends the process unless another holds it too."""
        os.close(self._lifeline)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.let_go()
        self._replies.close()
        with suppress(BrokenPipeError):
            self._requests.close()


class _Evaluator:
    """Keeps one child for all threads, which take turns: an ordinary expression takes microseconds."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._child: _Child | None = None
        self._runaways: dict[str, tuple[float, str]] = {}
        """By expression: until when it is refused, and why."""

    def ask(self, request: Request, document: str) -> Reply:
        with self._turn:
            refused_until, cause = self._runaways.get(request["expression"], (0.0, ""))
            if time.monotonic() < refused_until:
                raise ExpressionRanAway(cause)
            child = self._running_child()
            try:
                reply = child.exchange(request, document)
            except BaseException:  # such as Ctrl-C; its late reply must not answer the next request
                self.stop()
                raise
            if reply is not None:
                return reply
            cause = _limit_reached(child.process.wait(), request)
            self._runaways[request["expression"]] = (time.monotonic() + _RUNAWAY_REMEMBERED_S, cause)
            raise ExpressionRanAway(cause)

    def _running_child(self) -> _Child:
        if self._child is None or self._child.process.poll() is not None:
            self.stop()
            self._child = _Child()
        return self._child

    def stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.stop()

    def start_afresh(self) -> None:
        """After a fork, as in a Celery worker: the child and the lock are the parent's."""
        if self._child is not None:
            self._child.let_go()
        self._child = None
        self._turn = threading.Lock()


def _limit_reached(exit_code: int, request: Request) -> str:
    """The limit that ended the child, in words. If something else did, the expression is not to blame."""
    if exit_code == -signal.SIGPROF:
        return f"it did not finish within the limit of {request['cpu_s']:g} s"
    if exit_code in (-signal.SIGABRT, -signal.SIGSEGV):
        return f"it needs more than the limit of {request['memory_bytes'] >> 20} MiB of memory"
    raise BrokenEnvironment(f"The process that evaluates jq expressions ended with status {exit_code}. Run again.")


_evaluator = _Evaluator()
atexit.register(_evaluator.stop)
os.register_at_fork(after_in_child=_evaluator.start_afresh)
