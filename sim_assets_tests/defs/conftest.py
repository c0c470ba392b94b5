"""A stand-in for the daemon's loop alone: ticks and runs go through Dagster, on a real instance."""

import json
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import dagster as dg
import pytest

from sim_assets.definitions import defs
from sim_assets.defs import keep_current
from sim_assets.deployment.dagster_internals import reusing_sqlite_engines
from sim_assets.deployment.instance import open_instance
from sim_assets.home.layout import Home
from sim_assets.stages.graph.assets import create_home

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Daemon:
    """Its clock moves only when it ticks."""

    def __init__(self, home, instance):
        self.home = home
        self.instance = instance
        self.definitions = defs
        self.cursors = {}
        self.now = time.time()
        self.reason = None
        self.configure()

    def configure(self, **settings):
        self.home.settings_path.write_text(json.dumps({"sources": [{"path": "../in"}]} | settings))

    def evaluate(self, name):
        resources = self.definitions.resources
        with dg.build_sensor_context(
            self.instance,
            self.cursors.get(name),
            definitions=self.definitions,
            resources=resources,
            instance_ref=self.instance.get_ref(),
        ) as context:
            result = self.definitions.resolve_sensor_def(name).evaluate_tick(context)
        self.cursors[name] = result.cursor
        return result

    def evaluate_schedule(self, name):
        repository = self.definitions.get_repository_def()
        with dg.build_schedule_context(
            self.instance, datetime.now(UTC), resources=self.definitions.resources, repository_def=repository
        ) as context:
            return self.definitions.resolve_schedule_def(name).evaluate_tick(context)

    def execute(self, job, request):
        return self.definitions.resolve_job_def(job).execute_in_process(
            QUIET | request.run_config,
            self.instance,
            request.partition_key,
            raise_on_error=False,
            asset_selection=request.asset_selection,
            tags=request.tags,
        )

    def tick(self, seconds=20, sensor="keep_current"):
        self.now += seconds
        result = self.evaluate(sensor)
        self.reason = result.skip_message
        assert result.run_requests or self.reason
        for request in result.run_requests:
            self.execute(request.job_name, request)
        return [f"{request.job_name} {request.partition_key}" for request in result.run_requests]

    def settle(self, sensor="keep_current"):
        runs = [run for _ in range(5) for run in self.tick(sensor=sensor)]
        assert self.reason.startswith("Everything is up to date.")
        return runs


@pytest.fixture
def daemon(monkeypatch):
    home = Home.locate()
    create_home(home)
    with reusing_sqlite_engines(), open_instance(home) as instance:
        assert not instance.telemetry_enabled and instance.run_monitoring_enabled
        made = Daemon(home, instance)
        monkeypatch.setattr(keep_current, "time", SimpleNamespace(time=lambda: made.now))
        yield made


@contextmanager
def webhook(statuses):
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(statuses.pop(0) if statuses else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", posts
        server.shutdown()
