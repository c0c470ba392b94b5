"""Running a back end in a process of its own, so that a crash or a hang costs one episode."""

import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from sim_assets.common import errors
from sim_assets.common.errors import BrokenEnvironment, SimulationFailed
from sim_assets.simulation.worker import channel
from sim_assets.simulation.worker.messages import Reply, Request

_MAIN = Path(__file__).with_name("main.py")
_POLL = struct.pack("ll", 0, 200_000)
_EXIT_S = 5
_MOST_FORWARDED_BYTES = 100_000

Parameters = ParamSpec("Parameters")
Item = TypeVar("Item")
Result = TypeVar("Result")


class WorkerError(RuntimeError):
    """Our own error, raised in a worker. The message ends with the worker's traceback."""


class Stream(Generic[Item, Result]):
    """The items of a call, as they arrive."""

    def __init__(self, exchange: Generator[Item, None, Result]) -> None:
        self._items = self._keep_result(exchange)

    def __iter__(self) -> Iterator[Item]:
        return self

    def __next__(self) -> Item:
        return next(self._items)

    def result(self) -> Result:
        """Waits for the end of the call, passing over any items that are left."""
        for _ in self:
            pass
        return self._result

    def _keep_result(self, exchange: Generator[Item, None, Result]) -> Iterator[Item]:
        self._result = yield from exchange


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Host:
    """Whoever a worker reports to. An asset passes a Dagster Pipes session and its log."""

    session: Callable[[], AbstractContextManager[Mapping[str, str]]] = lambda: nullcontext({})
    """Open while the process lives. It gives variables for the process's environment."""
    log: Callable[[str], None] = _to_stderr


class Worker:
    """Starts at the first call, and again after a failure. Its messages decide, never its exit code.

    Ctrl-C reaches only the main thread. While `interrupted` is set, a call on any thread ends as if it had come there.
    """

    subject = "simulator"
    """What messages call it."""

    def __init__(
        self,
        name: str,
        module: str,
        python: str,
        timeout_s: float,
        host: Host,
        environment: Mapping[str, str],
        interrupted: Event,
    ) -> None:
        self.name = name
        self._module = module
        self._python = python
        self._timeout_s = timeout_s
        self._host = host
        self._environment = environment
        self._interrupted = interrupted
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = ExitStack()
        self._last_words = ""

    def call(
        self,
        method: Callable[Concatenate[Any, Parameters], Result],
        *arguments: Parameters.args,
        **keywords: Parameters.kwargs,
    ) -> Result:
        """Returns what the service's method of that name returns. Raises as `stream` does."""
        with self._request(Request(method=method.__name__, arguments=list(arguments), keywords=keywords)) as stream:
            return stream.result()

    def stream(
        self,
        method: Callable[Concatenate[Any, Parameters], Generator[Item, None, Result]],
        *arguments: Parameters.args,
        **keywords: Parameters.kwargs,
    ) -> AbstractContextManager[Stream[Item, Result]]:
        """Calls a generator of the service. Leaving the block early stops it.

        Raises the service's own refusals, `SimulationFailed` for a crash or a hang, and `WorkerError` for a bug.
        """
        return self._request(Request(method=method.__name__, arguments=list(arguments), keywords=keywords))

    def close(self, patience_s: float = _EXIT_S) -> None:
        if self._process is None:
            return
        process = self._process
        self._process = None
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(patience_s)
        with suppress(ProcessLookupError):  # with anything that it has started
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self._forward_output()
        self._resources.close()

    @contextmanager
    def _request(self, request: Request) -> Iterator[Stream[Any, Any]]:
        if self._process is None:
            self._start()
        exchange = self._exchange(request)
        try:
            yield Stream(exchange)
        except (KeyboardInterrupt, SystemExit):
            self.close(patience_s=0)
            raise
        finally:
            exchange.close()

    def _start(self) -> None:
        self._launch()
        try:
            with self._request(Request(method="start", arguments=[], keywords={})) as stream:
                stream.result()
        except SimulationFailed as error:
            self.close()
            raise BrokenEnvironment(f"{self._python}: {self._why_not_started(error)}") from None
        except Exception:
            self.close()
            raise

    def _why_not_started(self, error: SimulationFailed) -> str:
        return (
            f"cannot start the back end `{self.name}`. {error} "
            "Install the simulator, NumPy and dagster-pipes for that interpreter."
        )

    def _setting(self, key: str) -> str:
        """Where users set its `python` or its `timeout_s`."""
        return f"`simulators.{self.name}.{key}`"

    def _launch(self) -> None:
        if os.path.isdir(self._python):
            raise BrokenEnvironment(
                f"{self._python}: is a folder. Correct {self._setting('python')}, as by adding /bin/python."
            )
        self._last_words = ""
        self._connection, theirs = socket.socketpair()
        self._connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _POLL)
        self._connection.setsockopt(
            socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", int(self._timeout_s) + 1, 0)
        )
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8 << 20)
        with theirs, ExitStack() as resources:
            self._output = resources.enter_context(tempfile.TemporaryFile())
            self._forwarded = 0
            environment = {**self._environment, **resources.enter_context(self._host.session())}
            lifeline, _ = (resources.enter_context(end) for end in socket.socketpair())
            try:
                self._process = subprocess.Popen(
                    [self._python, "-u", _MAIN, str(theirs.fileno()), str(lifeline.fileno()), self._module],
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=subprocess.STDOUT,
                    pass_fds=[theirs.fileno(), lifeline.fileno()],
                    env=environment,
                    start_new_session=True,
                )
            except OSError as error:
                self._connection.close()
                raise BrokenEnvironment(
                    f"{self._python}: cannot be run ({error.strerror}). Correct {self._setting('python')}."
                ) from None
            self._resources = resources.pop_all()

    def _exchange(self, request: Request) -> Generator[Any, None, Any]:
        self._send(request)
        try:
            while "item" in (reply := self._receive()):
                yield reply["item"]
        except GeneratorExit:
            self._stop_call()
            raise
        except BaseException:  # the channel may be in the middle of a message
            self.close(patience_s=0)
            raise
        self._forward_output()
        if "refusal" in reply:
            raise getattr(errors, reply["refusal"]["kind"])(reply["refusal"]["message"])
        if "fault" in reply:
            self.close()  # nothing is known about the state that it was left in
            fault = reply["fault"]
            raise WorkerError(f"The worker of `{self.name}` raised {fault['summary']}\n\n{fault['traceback']}")
        return reply["result"]

    def _stop_call(self) -> None:
        if self._process is None:
            return
        with suppress(SimulationFailed):
            self._send(Request(method="stop", arguments=[], keywords={}))
            while "item" in self._receive():
                pass

    def _send(self, message: Request) -> None:
        try:
            channel.send(self._connection, channel.pack(message))
        except OSError:
            raise self._lost() from None

    def _receive(self) -> Reply:
        deadline = time.monotonic() + self._timeout_s

        def waiting() -> None:
            self._obey_interrupt()
            if self._process is None or self._process.poll() is not None:  # a child of it may hold the socket open
                raise EOFError
            if time.monotonic() > deadline:
                self.close(patience_s=0)
                raise SimulationFailed(
                    f"The {self.subject} was silent for {self._timeout_s:g} s and was stopped. "
                    f"If it needs longer, raise {self._setting('timeout_s')}."
                )

        self._obey_interrupt()
        try:
            return channel.receive(self._connection, waiting)
        except (EOFError, OSError):
            raise self._lost() from None

    def _obey_interrupt(self) -> None:
        if self._interrupted.is_set():
            raise KeyboardInterrupt

    def _lost(self) -> SimulationFailed:
        process = self._process
        self.close()
        code = process.returncode if process else 0
        how = f"crashed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code} and no result"
        words = f" Its last output: {self._last_words}" if self._last_words else ""
        return SimulationFailed(f"The {self.subject} {how}.{words}")

    def _forward_output(self) -> None:
        size = os.fstat(self._output.fileno()).st_size
        start = max(self._forwarded, size - _MOST_FORWARDED_BYTES)
        text = os.pread(self._output.fileno(), size - start, start).decode(errors="replace").strip()
        self._forwarded = size
        if text:
            self._last_words = text.splitlines()[-1][:300]
            self._host.log(text)
