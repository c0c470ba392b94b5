"""Serving a home: Dagster's webserver and daemon and the review pages, on loopback."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from types import FrameType

from sim_assets.common.errors import SimAssetsError
from sim_assets.defs.registry import register_partitions
from sim_assets.deployment.instance import fill_in_config, open_instance
from sim_assets.deployment.location import NAMING
from sim_assets.deployment.places import remember_place
from sim_assets.deployment.recovery import START_LIMIT_S, end_orphans
from sim_assets.home.context import Context
from sim_assets.home.layout import HOME_VARIABLE, Home
from sim_assets.review import links
from sim_assets.stages.graph.assets import create_home

_PATIENT_CONFIG = {
    "run_monitoring": {"start_timeout_seconds": START_LIMIT_S},
    "code_servers": {"local_startup_timeout": START_LIMIT_S},
}
_PATIENT_ENVIRONMENT = {
    "DAGSTER_GRPC_TIMEOUT_SECONDS": str(START_LIMIT_S),
    "DAGSTER_GRPC_SHUTDOWN_GRACE_PERIOD": "60",  # it would follow the limit above
}
_HOST = "127.0.0.1"
_PR_SET_PDEATHSIG = 1


def serve(home: Home, port: int, say: Callable[[str], None]) -> int:
    """Keeps the home current until it is told to stop, and returns the exit code. Refuses a port that is in use."""
    _require_free(port)
    create_home(home)
    context = Context(home)
    with open_instance(home) as instance:
        end_orphans(instance, home)
        remember_place(instance, home)
        register_partitions(instance, context, NAMING)
    del context  # it holds a scan of every source, and this process lives long
    fill_in_config(home, _PATIENT_CONFIG)
    say(f"Starting the UI for {home.root} at http://{_HOST}:{port} (Ctrl-C stops it).")
    say(f"Review episodes and datasets at http://{_HOST}:{port}{links.overview()}")
    return _supervise(home, port)


def serve_review(home: Home, port: int, say: Callable[[str], None]) -> None:
    """The review pages alone, for a home that another Dagster keeps current. Returns on Ctrl-C."""
    from sim_assets.deployment.site import serve_site

    _require_free(port)
    home.require()
    say(f"Serving the review pages of {home.root} at http://{_HOST}:{port}{links.overview()} (Ctrl-C stops it).")
    serve_site(home, None, _HOST, port, "warning")


def _require_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise SimAssetsError(f"Port {port} cannot be used ({cause}). Choose another with --port.") from None


def _supervise(home: Home, port: int) -> int:
    """Runs `dagster dev` in a session of its own, and passes a request to stop on to it alone.

    A terminal sends Ctrl-C to every process of a job. Those of Dagster that are just starting would each print a
    traceback, and runs under way would be cut short.
    """
    # Dagster would advise `dg dev`, which needs a project folder that an installed package does not have.
    command = [sys.executable, "-W", "ignore:Function `dev_command`", "-m", "sim_assets.deployment.services"]
    command += ["-m", "sim_assets.definitions", "--host", _HOST, "--port", str(port), "--log-level", "warning"]
    located = {"DAGSTER_HOME": str(home.dagster), HOME_VARIABLE: str(home.root)}
    prctl = ctypes.CDLL(None).prctl

    def in_the_child() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)  # so that it stops however this process ends
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # if that is ignored, as in a background job, so is SIGTERM

    server = subprocess.Popen(
        command,
        cwd=home.dagster,
        env={**_PATIENT_ENVIRONMENT, **os.environ, **located},
        start_new_session=True,
        preexec_fn=in_the_child,
    )

    def stop(number: int, frame: FrameType | None) -> None:
        server.terminate()

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    code = server.wait()
    if code == -signal.SIGTERM:  # it was stopped before it had begun to serve
        return 0
    if code < 0:
        raise SimAssetsError(f"Dagster was ended by {signal.Signals(-code).name}. Start `sim-assets ui` again.")
    return code
