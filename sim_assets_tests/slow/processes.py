import json
import os
import socket
import socketserver
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Thread

import psutil
import pytest

from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE, TINY

TOOLS = Path(sys.executable).parent
SIM_ASSETS = TOOLS / "sim-assets"


def environment_python(name):
    python = CHECKOUT / ".envs" / name / "bin/python"
    if not python.exists():
        pytest.fail(f"{python} is missing. `make test-all` builds it.")
    return python


def checked(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def free_ports(count):
    """All are held at once, so that none is given twice."""
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def free_port():
    return free_ports(1)[0]


def command_of(process):
    """Empty for one that has just ended."""
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


def kill_tree(pid):
    """kill -9 of a process that the test started, and of all that it started in turn."""
    with suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def stalling_collection(stall, started):
    """Settings for one attempt, whose simulator writes its process id to `started` and waits while `stall` exists."""
    stall.touch()
    waiting = f"""
import os, pathlib, time
if "worker/main.py" in open("/proc/self/cmdline").read() and os.path.exists({str(stall)!r}):
    pathlib.Path("{started}.new").write_text(str(os.getpid()))
    os.rename("{started}.new", {str(started)!r})
    while os.path.exists({str(stall)!r}):
        time.sleep(0.2)
"""
    files = {
        "scene": ("push.xml", SCENE),
        "controller": ("push.py", CONTROLLER + waiting),
        "profile": ("tiny.yaml", TINY),
    }
    for name, text in files.values():
        Path(name).write_text(text)
    collection = {key: os.path.abspath(name) for key, (name, _) in files.items()}
    return {"collect": [collection | {"attempts": 1, "cameras": ["front"]}], "renders": {"samples": 2}}


@contextmanager
def serving(*command, **options):
    """Runs a command that takes `--port`, and yields its address once Dagster answers there."""
    port = free_port()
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
        started = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        process.terminate()
        try:
            process.wait(90)
        finally:  # runs under way outlive the server
            process.kill()
            for child in filter(psutil.Process.is_running, started):
                kill_tree(child.pid)


@contextmanager
def tunnel(address):
    """As `ssh -L` does, passes bytes on from another local port. Yields the address there."""

    def pass_on(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) as server:
                Thread(target=pass_on, args=(self.request, server), daemon=True).start()
                pass_on(server, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield f"http://localhost:{listener.server_address[1]}"
        finally:
            listener.shutdown()


def wait_for(condition, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.5)
    return value


def graphql(address, query, **variables):
    body = json.dumps({"query": query, "variables": variables}).encode()
    request = urllib.request.Request(f"{address}/graphql", body, {"Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request, timeout=180))["data"]


def standing(address, asset):
    """What the lineage graph colours an asset by: the status of `about_all_partitions`, and its failed partitions."""
    query = """query($key: AssetKeyInput!) {assetNodeOrError(assetKey: $key) {... on AssetNode {
        partitionStats {numFailed}
        assetChecksOrError {... on AssetChecks {checks {name executionForLatestMaterialization {status}}}}
    }}}"""
    node = graphql(address, query, key={"path": asset.split("/")})["assetNodeOrError"]
    latest = {
        check["name"]: check["executionForLatestMaterialization"] for check in node["assetChecksOrError"]["checks"]
    }
    return (latest["about_all_partitions"] or {}).get("status"), node["partitionStats"]["numFailed"]


def launch(address, location, job="__ASSET_JOB", partition=None, asset=None):
    """Launches a job or one asset, as the UI does, and returns the run's id."""
    selector = {"repositoryLocationName": location, "repositoryName": "__repository__", "jobName": job}
    if asset:
        selector["assetSelection"] = [{"path": [asset]}]
    tags = [{"key": "dagster/partition", "value": partition}] if partition else []
    query = """mutation($run: ExecutionParams!) {
        launchRun(executionParams: $run) {__typename ... on LaunchRunSuccess {run {id}} ... on Error {message}}
    }"""
    answer = graphql(address, query, run={"selector": selector, "executionMetadata": {"tags": tags}})["launchRun"]
    assert "run" in answer, answer
    return answer["run"]["id"]


def ending(address, run_id):
    """Waits for the run to finish, and returns its status."""

    def status():
        query = "query($id: ID!) {runOrError(runId: $id) {... on Run {status}}}"
        return graphql(address, query, id=run_id)["runOrError"]["status"]

    wait_for(lambda: status() in ("SUCCESS", "FAILURE", "CANCELED"), 600)
    return status()


def runs(address):
    """Newest first."""
    query = "{runsOrError {... on Runs {results {id jobName status tags {key value}}}}}"
    found = graphql(address, query)["runsOrError"]["results"]
    tags = [{tag["key"].removeprefix("dagster/"): tag["value"] for tag in run["tags"]} for run in found]
    return [
        run | {key: own.get(key) for key in ("partition", "backfill")} for run, own in zip(found, tags, strict=True)
    ]
