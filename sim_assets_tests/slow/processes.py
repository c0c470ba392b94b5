import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager

import pytest

from sim_assets_tests.conftest import CHECKOUT


def environment_python(name):
    python = CHECKOUT / ".envs" / name / "bin/python"
    if not python.exists():
        pytest.fail(f"{python} is missing. `make test-all` builds it.")
    return python


def checked(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


@contextmanager
def serving(*command, **options):
    """Runs a command that takes `--port`, and yields its address once Dagster answers there."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen([*map(str, command), "--port", str(port)], start_new_session=True, **options)
    address = f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None
        try:
            return urllib.request.urlopen(f"{address}/server_info", timeout=5).status == 200
        except OSError:
            return False

    try:
        wait_for(answers)
        yield address
    finally:
        process.terminate()
        try:
            process.wait(90)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, 9)
            raise


def wait_for(condition, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.5)
    return value


def graphql(address, query):
    request = urllib.request.Request(
        f"{address}/graphql", json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
    )
    return json.load(urllib.request.urlopen(request, timeout=60))["data"]
