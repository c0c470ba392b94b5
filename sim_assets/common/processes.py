"""Worker processes, for work that is mostly Python and so gains nothing from threads.

`multiprocessing` would not do. It refuses to start a process from a Celery worker, runs the user's script again in
each one unless it forks, which is unsafe beside threads, and leaves its processes running after a kill.
"""

import atexit
import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from enum import Enum, auto
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

from sim_assets.common import parallel
from sim_assets.common.errors import BrokenEnvironment

Result = TypeVar("Result")

WORKERS = min(parallel.CORES, 32)
"""Each holds its own libraries in memory, and a container may see far more cores than it is allowed to use."""
_KEPT_IDLE_S = 10
"""Long enough for the next task of a run to find them started."""
_START = f"import sys; from {__name__} import serve; serve(int(sys.argv[1]))"


class _Kind(Enum):
    RESULT = auto()
    ERROR = auto()
    QUESTION = auto()


def in_worker(function: Callable[..., Result], *arguments: Any, ask: Callable[..., Any] | None = None) -> Result:
    """Calls `function` in a worker process and waits, so `WORKERS` threads that do this fill the cores.

    The function, its arguments and what it returns or raises are pickled, and paths must be absolute. If `ask` is
    given, the function gets it under that name, and its calls of it are carried out on this thread.

    Raises:
        BrokenEnvironment: The process died.
    """
    call = pickle.dumps((function, arguments, ask is not None))
    worker = _idle.take() or _Worker()
    try:
        kind, value = worker.carry_out(call, ask)
    except BaseException:
        worker.stop()
        raise
    _idle.put(worker)
    if kind is _Kind.ERROR:
        raise value
    return value


def _outcome_of(function: Callable[..., Any], *arguments: Any) -> bytes:
    """What it returns or raises, for the other process. An error takes its traceback along as a note."""
    try:
        return pickle.dumps((_Kind.RESULT, function(*arguments)))
    except Exception as error:
        portable = _portable(error)
        portable.add_note(f"In process {os.getpid()}:\n{''.join(traceback.format_exception(error))}")
        return pickle.dumps((_Kind.ERROR, portable))


def _portable(error: Exception) -> Exception:
    """A copy or, if pickle cannot rebuild it, an error of the nearest class that takes just a message."""
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        kind = next(kind for kind in (OSError, MemoryError, Exception) if isinstance(error, kind))
        return kind(f"{type(error).__name__}: {error}")


class _Worker:
    def __init__(self) -> None:
        self._connection, its_end = Pipe()
        with its_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(its_end.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[its_end.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the parent, which lets the running calls finish
            )

    def carry_out(self, call: bytes, ask: Callable[..., Any] | None) -> tuple[_Kind, Any]:
        kind, value = self._exchange(call)
        while ask and kind is _Kind.QUESTION:
            kind, value = self._exchange(_outcome_of(ask, *value))
        return kind, value

    def _exchange(self, message: bytes) -> tuple[_Kind, Any]:
        try:
            self._connection.send_bytes(message)
            reply = self._connection.recv_bytes()
        except (EOFError, OSError):
            status = self._process.wait()
            ending = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
            raise BrokenEnvironment(
                f"A worker process {ending}. Check that the machine has enough memory, and run again: "
                "what is finished is kept."
            ) from None
        return pickle.loads(reply)

    def is_running(self) -> bool:
        return self._process.poll() is None

    def let_go(self) -> None:
        """Closes this end, which ends the process unless another holds it too."""
        self._connection.close()

    def stop(self) -> None:
        self.let_go()
        self._process.kill()
        self._process.wait()


class _Idle:
    """The workers that wait for a call. They are stopped once none has been used for a while."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._workers: list[_Worker] = []
        self._is_watched = False

    def take(self) -> _Worker | None:
        with self._changed:
            while self._workers:
                worker = self._workers.pop()
                if worker.is_running():
                    return worker
                worker.stop()
        return None

    def put(self, worker: _Worker) -> None:
        with self._changed:
            self._workers.append(worker)
            self._changed.notify()
            if not self._is_watched:
                self._is_watched = True
                threading.Thread(target=self._stop_when_unused, daemon=True).start()

    def _stop_when_unused(self) -> None:
        with self._changed:
            while self._changed.wait(_KEPT_IDLE_S):
                pass
            self._is_watched = False
            self.stop_all()

    def stop_all(self) -> None:
        with self._changed:
            for worker in self._workers:
                worker.let_go()  # so that they end side by side
            while self._workers:
                self._workers.pop().stop()

    def start_afresh(self) -> None:
        """After a fork, as in a Celery worker: the workers, the lock and the thread are the parent's."""
        for worker in self._workers:
            worker.let_go()
        self._changed = threading.Condition()
        self._workers = []
        self._is_watched = False


_idle = _Idle()
atexit.register(_idle.stop_all)
os.register_at_fork(after_in_child=_idle.start_afresh)


def serve(descriptor: int) -> None:
    """The life of a worker. It ends the moment that its parent does, so it writes nothing under a lock that is gone."""
    connection = Connection(descriptor)
    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                messages.put(connection.recv_bytes())
        finally:
            os._exit(0)

    def ask(*arguments: Any) -> Any:
        connection.send((_Kind.QUESTION, arguments))
        kind, value = pickle.loads(messages.get())
        if kind is _Kind.ERROR:
            raise value
        return value

    def carry_out(call: bytes) -> Any:
        function, arguments, asks = pickle.loads(call)
        return function(*arguments, ask=ask) if asks else function(*arguments)

    gc.set_threshold(100_000)  # by default, it walks everything again and again during the imports
    parallel.keep_to_one_core()
    threading.Thread(target=listen, daemon=True).start()
    while True:
        outcome = _outcome_of(carry_out, messages.get())
        try:
            connection.send_bytes(outcome)
        except OSError:
            return
