"""A worker process: serves one back end over a socket until the platform closes it.

It is started by file name, in any Python from 3.10 that has NumPy, `dagster-pipes` and the simulator.
"""

import importlib.util
import os
import signal
import socket
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any


def _import_package() -> None:
    """Putting its parent on the path would also expose the platform's other packages to this interpreter."""
    folder = Path(__file__).parents[2]
    spec = importlib.util.spec_from_file_location("sim_assets", folder / "__init__.py")
    assert spec and spec.loader
    package = sys.modules.setdefault("sim_assets", importlib.util.module_from_spec(spec))
    spec.loader.exec_module(package)


def _end_with_platform(channel: int, lifeline: int) -> None:
    """Forks a process that kills this whole group once the platform's end of `lifeline` closes, however it died."""
    if not os.fork():
        os.close(channel)
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)
    os.close(lifeline)


def main() -> None:
    channel = int(sys.argv[1])
    lifeline = int(sys.argv[2])
    module_name = sys.argv[3]
    _end_with_platform(channel, lifeline)
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    _import_package()
    from sim_assets.simulation.worker.server import Server

    connection = socket.socket(fileno=channel)
    connection.set_inheritable(False)
    session: Any = nullcontext()
    if "DAGSTER_PIPES_CONTEXT" in os.environ:
        from dagster_pipes import open_dagster_pipes

        session = open_dagster_pipes()
    with session as pipes:
        if pipes:
            pipes.log.info(f"Worker {os.getpid()} runs {module_name} on Python {sys.version.split()[0]}.")
        service = Server(connection, module_name, pipes).serve()
    if hasattr(service, "close"):  # last, since this may end the process
        service.close()
    os._exit(0)  # simulators are known to crash or hang while the interpreter shuts down


if __name__ == "__main__":
    main()
