"""Real PostgreSQL, Redis and two Celery workers, all on loopback."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

import celery
import dagster as dg
import pytest
import redis

from sim_assets.deployment.instance import open_instance
from sim_assets.home.layout import Home
from sim_assets_tests import readback
from sim_assets_tests.slow.processes import (
    SIM_ASSETS,
    checked,
    free_port,
    kill_tree,
    runs,
    serving,
    stalling_collection,
    wait_for,
)

pytestmark = pytest.mark.slow


@contextmanager
def postgres():
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    assert programs, "PostgreSQL is missing: apt-get install postgresql"
    port, user = free_port(), {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)
        checked(
            programs[-1] / "initdb", "-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N", cwd="/", **user
        )
        control = (programs[-1] / "pg_ctl", "-D", folder, "-l", f"{folder}/log")
        checked(*control, "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start", cwd="/", **user)
        try:
            yield f"postgresql+psycopg2://postgres@127.0.0.1:{port}/postgres"
        finally:
            checked(*control, "-m", "immediate", "stop", cwd="/", **user)


@contextmanager
def running(log, *command):
    with open(log, "a") as file, subprocess.Popen(list(map(str, command)), stdout=file, stderr=file) as process:
        try:
            yield process
        finally:
            kill_tree(process.pid)


def steps_by_worker():
    found = defaultdict(set)
    with open_instance(Home.locate()) as instance:
        for run in instance.get_runs():
            for entry in instance.all_logs(run.run_id, dg.DagsterEventType.ENGINE_EVENT):
                if "Celery worker" in (metadata := entry.dagster_event.engine_event_data.metadata):
                    found[metadata["Celery worker"].value[:3]].add(metadata["step_keys"].value)
    return found


def assert_a_busy_worker_leaves_the_next_task_to_an_idle_one(address):
    """Redis delivers again, after an hour, only what a worker has taken and not acknowledged."""
    with celery.Celery(broker=address, backend=address) as app, redis.Redis.from_url(address) as server:
        answer = app.send_task("celery.ping", queue="gpu")
        time.sleep(5)  # long enough for the busy worker to take it, if it would
        assert (server.llen("gpu"), server.hlen("unacked")) == (1, 0)
        with running("idle.log", SIM_ASSETS, "worker", "gpu", "--gpu", "2"):
            assert answer.get(timeout=180) == "pong"


def test_a_cluster_that_loses_a_worker_makes_the_dataset_that_one_machine_does(monkeypatch, cli):
    stall, started, port = Path("stall").resolve(), Path("started").resolve(), free_port()
    settings = stalling_collection(stall, started) | {"automation": {"quiet_s": 1, "retry_wait_s": 1}}
    cluster = {"redis": f"redis://127.0.0.1:{port}/0", "postgres": "env:TEAM_DATABASE"}
    for name, more in {
        "sim-assets-home": {"cluster": cluster, "simulators": {"mujoco": {"gpu": 0}}},
        "alone": {},
    }.items():
        Path(name).mkdir()
        Path(name, "sim_assets.yaml").write_text(json.dumps(settings | more))
    with ExitStack() as stack:
        monkeypatch.setenv("TEAM_DATABASE", stack.enter_context(postgres()))
        stack.enter_context(running("redis.log", "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""))
        address = stack.enter_context(serving(SIM_ASSETS, "ui"))
        stack.enter_context(running("cpu.log", SIM_ASSETS, "worker", "cpu"))
        with running("gpu.log", SIM_ASSETS, "worker", "gpu", "--gpu", "1"):
            wait_for(lambda: started.exists() or any(run["status"] == "FAILURE" for run in runs(address)))
            assert b"\0CUDA_VISIBLE_DEVICES=1\0" in b"\0" + Path("/proc", started.read_text(), "environ").read_bytes()
            before = os.environ.get("CUDA_VISIBLE_DEVICES")
            assert "has a worker already" in cli("worker", "gpu", "--gpu", "1").err
            assert os.environ.get("CUDA_VISIBLE_DEVICES") == before
            assert_a_busy_worker_leaves_the_next_task_to_an_idle_one(cluster["redis"])
        stall.unlink()
        stack.enter_context(running("gpu.log", SIM_ASSETS, "worker", "gpu"))
        wait_for(
            lambda: (
                {"build_datasets", "check_episodes"}
                <= {run["jobName"] for run in runs(address) if run["status"] == "SUCCESS"}
            ),
            400,
        )
        assert [run["status"] for run in runs(address) if run["jobName"] == "collect_episodes"] == [
            "SUCCESS",
            "FAILURE",
        ]
        assert steps_by_worker() == {
            "gpu": {"collected_episodes", "state_renders", "action_replays", "debug_views"},
            "cpu": {"source_episodes", "accepted_exports", "lerobot_datasets", "qa_reports", "diff_gifs"},
        }
    assert not list(Path("sim-assets-home/dagster").rglob("*.db"))

    assert cli("run", "--home", "alone").code == 0
    ours, alone = (next(Path(home).glob("datasets/[!.]*")) for home in ("sim-assets-home", "alone"))
    files = [path.relative_to(alone) for kind in ("data/**/*.parquet", "videos/**/*.mp4") for path in alone.glob(kind)]
    assert len(files) >= 2 and all((ours / name).read_bytes() == (alone / name).read_bytes() for name in files)
    assert readback.info(ours) == readback.info(alone)
