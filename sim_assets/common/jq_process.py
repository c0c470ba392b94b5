"""The process in which `expressions` runs users' jq. It is started as a script, and imports nothing of ours.

jq cannot be interrupted, so each limit here is one by which the kernel ends the process.
"""

import fcntl
import json
import os
import resource
import signal
import sys
from functools import lru_cache
from itertools import islice
from typing import Any, NotRequired, TypedDict

import jq

# Well below the caller's, so that whatever can be sent from here can be parsed there.
_RECURSION_LIMIT = 200


class Request(TypedDict):
    """One line of JSON. The document follows on the next."""

    expression: str
    max_results: int | None
    cpu_s: float
    memory_bytes: int


class Reply(TypedDict):
    """One line of JSON, with one of these keys."""

    results: NotRequired[list[Any]]
    error: NotRequired[str]


_compile = lru_cache(maxsize=64)(jq.compile)


def answer(expression: str, document: str, max_results: int | None) -> Reply:
    """What `expression` gives for a JSON text, with no limit on time or memory."""
    try:
        return {"results": list(islice(_compile(expression).input_text(document), max_results))}
    except ValueError as error:
        return {"error": str(error)}


def _die_with_parent(lifeline: int) -> None:
    """Nothing is ever written to that pipe, so SIGIO means that its other end has closed.

    PR_SET_PDEATHSIG would not do: it fires when the thread that started this process ends.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _set_soft_limit(kind: int, limit: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (limit if hard == resource.RLIM_INFINITY else min(limit, hard), hard))


def _answer_within_limits(request: Request) -> str:
    _set_soft_limit(resource.RLIMIT_AS, request["memory_bytes"])
    signal.setitimer(signal.ITIMER_PROF, request["cpu_s"])
    try:
        return json.dumps(answer(request["expression"], sys.stdin.readline(), request["max_results"]))
    except RecursionError:
        return json.dumps({"error": "its result is nested too deeply"})
    except MemoryError:
        os.abort()  # as jq itself does
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _serve(lifeline: int) -> None:
    fatal_signals = (signal.SIGIO, signal.SIGPROF, signal.SIGINT, signal.SIGTERM)
    for number in fatal_signals:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, fatal_signals)
    _die_with_parent(lifeline)
    _set_soft_limit(resource.RLIMIT_CORE, 0)
    sys.setrecursionlimit(_RECURSION_LIMIT)
    # jq complains on descriptor 2 as it runs out of memory. Python's own tracebacks still reach the parent's.
    sys.stderr = os.fdopen(os.dup(2), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for line in sys.stdin:
        sys.stdout.write(_answer_within_limits(json.loads(line)) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
