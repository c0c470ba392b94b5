"""A worker process: serves one back end over a socket until the platform closes it.

It is started by file name, in any Python from 3.10 that has NumPy, `dagster-pipes` and the simulator.
"""

import importlib
import importlib.util
import os
import select
import signal
import socket
import sys
import traceback
from collections.abc import Generator
from contextlib import nullcontext
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import Any


def _import_package() -> None:
    """Putting its parent on the path would also expose the platform's other packages to this interpreter."""
    folder = Path(__file__).parents[1]
    spec = importlib.util.spec_from_file_location("sim_assets", folder / "__init__.py")
    assert spec and spec.loader
    spec.loader.exec_module(sys.modules.setdefault("sim_assets", importlib.util.module_from_spec(spec)))


def _serve(connection: socket.socket, service_name: str, pipes: Any) -> Any:
    from sim_assets.common.errors import SimAssetsError
    from sim_assets.simulation import channel

    outbox: Queue[list[Any]] = Queue(2)

    def deliver() -> None:  # on its own thread, so that the next frame renders meanwhile
        try:
            while True:
                channel.send(connection, outbox.get())
        except OSError:
            os._exit(0)

    def stream(items: Generator[Any, None, Any]) -> Any:
        while not select.select([connection], [], [], 0)[0]:  # only `stop` can arrive during a call
            try:
                outbox.put(channel.pack({"item": next(items)}))
            except StopIteration as end:
                return end.value
        items.close()
        return None

    Thread(target=deliver, daemon=True).start()
    service = None
    while True:
        try:
            request = channel.receive(connection)
        except (EOFError, OSError):
            return service
        if request["op"] == "stop":
            continue
        try:
            if request["op"] == "start":
                service, result = importlib.import_module(service_name).start(), None
            else:
                result = getattr(service, request["op"])(**request["arguments"])
            outbox.put(channel.pack({"end": stream(result) if isinstance(result, Generator) else result}))
            failure = None
        except Exception as error:
            failure = str(error)
            if not isinstance(error, SimAssetsError):
                traceback.print_exc()
                failure = f"{type(error).__name__}: {error}"
            outbox.put(channel.pack({"error": type(error).__name__, "message": failure}))
        if pipes:
            pipes.log.debug(f"{request['op']}: {failure or 'done'}")


def _end_with_platform(channel: int, lifeline: int) -> None:
    """Forks a process that kills this whole group once the platform's end of `lifeline` closes, however it died."""
    if not os.fork():
        os.close(channel)
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)
    os.close(lifeline)


def main() -> None:
    channel, lifeline, service_name = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    _end_with_platform(channel, lifeline)
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    _import_package()
    connection = socket.socket(fileno=channel)
    connection.set_inheritable(False)
    session: Any = nullcontext()
    if "DAGSTER_PIPES_CONTEXT" in os.environ:
        from dagster_pipes import open_dagster_pipes

        session = open_dagster_pipes()
    with session as pipes:
        if pipes:
            pipes.log.info(f"Worker {os.getpid()} runs {service_name} on Python {sys.version.split()[0]}.")
        service = _serve(connection, service_name, pipes)
    if hasattr(service, "close"):  # last, since this may end the process
        service.close()
    os._exit(0)  # simulators are known to crash or hang while the interpreter shuts down


if __name__ == "__main__":
    main()
