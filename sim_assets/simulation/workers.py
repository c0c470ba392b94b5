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
from typing import Any

from sim_assets.common import errors
from sim_assets.common.errors import BrokenEnvironment, SimAssetsError, SimulationFailed
from sim_assets.simulation import channel
from sim_assets.simulation.channel import Message

_MAIN = Path(__file__).with_name("worker_main.py")
_POLL = struct.pack("ll", 0, 200_000)
_EXIT_S = 5


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Host:
    """Whoever a worker reports to. An asset passes a Dagster Pipes session and its log."""

    session: Callable[[], AbstractContextManager[Mapping[str, str]]] = lambda: nullcontext({})
    """Open while the process lives. It gives variables for the process's environment."""
    log: Callable[[str], None] = _to_stderr


class Worker:
    """Starts at the first call, and again after a failure. Its messages decide, never its exit code."""

    def __init__(
        self, name: str, service: str, python: str, timeout_s: float, host: Host, environment: Mapping[str, str]
    ) -> None:
        self.name, self._service, self._python, self._timeout_s, self._host = name, service, python, timeout_s, host
        self._environment = environment
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = ExitStack()
        self._last_words = ""

    def call(self, op: str, **arguments: Any) -> Message:
        with self.stream(op, **arguments) as items:
            *_, end = items
        return end

    @contextmanager
    def stream(self, op: str, **arguments: Any) -> Iterator[Iterator[Message]]:
        """The call's items and, last, its result with `type` set to `end`. Leaving early stops the call."""
        if self._process is None:
            self._start()
        items = self._exchange(op, arguments)
        try:
            yield items
        except (KeyboardInterrupt, SystemExit):
            self.close(patience_s=0)
            raise
        finally:
            items.close()

    def close(self, patience_s: float = _EXIT_S) -> None:
        if self._process is None:
            return
        process, self._process = self._process, None
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(patience_s)
        with suppress(ProcessLookupError):  # with anything that it has started
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self._forward_output()
        self._resources.close()

    def _start(self) -> None:
        self._last_words = ""
        self._connection, theirs = socket.socketpair()
        self._connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _POLL)
        self._connection.setsockopt(
            socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", int(self._timeout_s) + 1, 0)
        )
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8 << 20)
        with theirs, ExitStack() as resources:
            self._output, self._forwarded = resources.enter_context(tempfile.TemporaryFile()), 0
            environment = {**self._environment, **resources.enter_context(self._host.session())}
            lifeline, _ = (resources.enter_context(end) for end in socket.socketpair())
            try:
                self._process = subprocess.Popen(
                    [self._python, "-u", _MAIN, str(theirs.fileno()), str(lifeline.fileno()), self._service],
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
                    f"{self._python}: cannot be run ({error.strerror}). Correct `simulators.{self.name}.python`."
                ) from None
            self._resources = resources.pop_all()
        try:
            self.call("start")
        except BrokenEnvironment:
            self.close()
            raise
        except SimulationFailed as error:
            self.close()
            raise BrokenEnvironment(
                f"{self._python}: cannot start the back end `{self.name}`. {error} "
                "Install the simulator, NumPy and dagster-pipes for that interpreter."
            ) from None

    def _exchange(self, op: str, arguments: Message) -> Generator[Message, None, None]:
        self._send({"op": op, "arguments": arguments})
        try:
            while "item" in (message := self._receive()):
                yield message["item"]
        except GeneratorExit:
            if self._process:
                with suppress(SimulationFailed):
                    self._send({"op": "stop"})
                    while "item" in self._receive():
                        pass
            raise
        except BaseException:  # the channel may be in the middle of a message
            self.close(patience_s=0)
            raise
        self._forward_output()
        if "error" in message:
            kind = getattr(errors, message["error"], None)
            if kind and issubclass(kind, SimAssetsError):
                raise kind(message["message"])
            raise SimulationFailed(f"The simulator failed ({message['message']}).")
        yield (message["end"] or {}) | {"type": "end"}

    def _send(self, message: Message) -> None:
        try:
            channel.send(self._connection, channel.pack(message))
        except OSError:
            raise self._lost() from None

    def _receive(self) -> Message:
        deadline = time.monotonic() + self._timeout_s

        def waiting() -> None:
            if self._process is None or self._process.poll() is not None:  # a child of it may hold the socket open
                raise EOFError
            if time.monotonic() > deadline:
                self.close(patience_s=0)
                raise SimulationFailed(
                    f"The simulator was silent for {self._timeout_s:g} s and was stopped. "
                    f"If it needs longer, raise `simulators.{self.name}.timeout_s`."
                )

        try:
            return channel.receive(self._connection, waiting)
        except (EOFError, OSError):
            raise self._lost() from None

    def _lost(self) -> SimulationFailed:
        process = self._process
        self.close()
        code = process.returncode if process else 0
        how = f"crashed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code} and no result"
        words = f" Its last output: {self._last_words}" if self._last_words else ""
        return SimulationFailed(f"The simulator {how}.{words}")

    def _forward_output(self) -> None:
        size = os.fstat(self._output.fileno()).st_size
        start = max(self._forwarded, size - 100_000)
        text, self._forwarded = os.pread(self._output.fileno(), size - start, start).decode(errors="replace"), size
        if text := text.strip():
            self._last_words = text.splitlines()[-1][:300]
            self._host.log(text)
