"""The worker's side of the socket: answers each request with its items, and then a result, a refusal or a fault."""

import importlib
import os
import select
import socket
import traceback
from collections.abc import Generator
from queue import Queue
from threading import Thread
from typing import Any

from sim_assets.common import errors
from sim_assets.common.errors import SimAssetsError, SimulationFailed
from sim_assets.simulation.worker import channel
from sim_assets.simulation.worker.messages import Fault, Refusal, Reply, Request


class Server:
    def __init__(self, connection: socket.socket, module_name: str, pipes: Any) -> None:
        self._connection = connection
        self._module_name = module_name
        self._pipes = pipes
        self._service: Any = None
        self._outbox: Queue[list[Any]] = Queue(2)

    def serve(self) -> Any:
        """Runs until the platform closes the socket. Returns the service, or None if it never started."""
        Thread(target=self._deliver, daemon=True).start()
        while True:
            try:
                request: Request = channel.receive(self._connection)
            except (EOFError, OSError):
                return self._service
            if request["method"] != "stop":
                self._answer(request)

    def _answer(self, request: Request) -> None:
        ending = "done"
        try:
            self._reply(Reply(result=self._carry_out(request)))
        except Exception as error:
            ending = str(error)
            self._reply(self._describe(error))
        if self._pipes:
            self._pipes.log.debug(f"{request['method']}: {ending}")

    def _carry_out(self, request: Request) -> Any:
        if request["method"] == "start":
            self._service = importlib.import_module(self._module_name).start()
            return None
        result = getattr(self._service, request["method"])(*request["arguments"], **request["keywords"])
        if not isinstance(result, Generator):
            return result
        while not select.select([self._connection], [], [], 0)[0]:  # only `stop` can arrive during a call
            try:
                self._reply(Reply(item=next(result)))
            except StopIteration as end:
                return end.value
        result.close()
        return None

    def _describe(self, error: Exception) -> Reply:
        if isinstance(error, SimAssetsError):
            shared = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
            return Reply(refusal=Refusal(kind=shared.__name__, message=str(error)))
        summary = f"{type(error).__name__}: {error}"
        if self._is_crash(error):
            traceback.print_exc()
            return Reply(refusal=Refusal(kind=SimulationFailed.__name__, message=f"The simulator failed ({summary})."))
        return Reply(fault=Fault(summary=summary, traceback=traceback.format_exc()))

    def _is_crash(self, error: Exception) -> bool:
        """Whether the machine or the simulator gave up, rather than our code."""
        if self._service is None and isinstance(error, ImportError):
            return not (error.name or "").startswith("sim_assets")
        return isinstance(error, (MemoryError, OSError, *getattr(self._service, "crashes", ())))

    def _reply(self, reply: Reply) -> None:
        self._outbox.put(channel.pack(reply))

    def _deliver(self) -> None:
        """Runs on a thread of its own, so that the next frame renders meanwhile."""
        try:
            while True:
                channel.send(self._connection, self._outbox.get())
        except OSError:
            os._exit(0)
