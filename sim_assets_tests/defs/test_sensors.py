"""The sensors and schedules, on a real instance, with a clock that the test moves."""

import json
import shutil
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import dagster as dg
import pytest

from sim_assets.definitions import defs
from sim_assets.defs import sensors
from sim_assets.defs.schedules import nightly_regression, weekly_verification
from sim_assets.deployment.instance import open_instance
from sim_assets.exports import writer
from sim_assets.home.layout import Home
from sim_assets.qa.goldens import Promotion
from sim_assets.stages.context import Context
from sim_assets.stages.promoted import promote_in
from sim_assets.stages.watching import Watch
from sim_assets_tests import readback
from sim_assets_tests.factories import damage_jpeg, edit_json, record_attempt
from sim_assets_tests.qa.pictures import capture, scene
from sim_assets_tests.simulation.conftest import TINY

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Daemon:
    def __init__(self, home, instance):
        self.home, self.instance, self.cursors, self.now, self.reason = home, instance, {}, time.time(), None
        self.configure()

    def configure(self, **settings):
        self.home.settings_path.write_text(json.dumps({"sources": [{"path": "../in"}]} | settings))

    def evaluate(self, sensor):
        cursor, resources = self.cursors.get(sensor.name), {"home": Context(self.home)}
        context = dg.build_sensor_context(self.instance, cursor, definitions=defs, resources=resources)
        result = sensor(context)
        self.cursors[sensor.name] = getattr(result, "cursor", None) or context.cursor
        return result

    def execute(self, job, request):
        return defs.resolve_job_def(job).execute_in_process(
            QUIET,
            self.instance,
            request.partition_key,
            raise_on_error=False,
            tags=request.tags,
            resources={"home": Context(self.home)},
        )

    def tick(self, seconds=20):
        self.now += seconds
        result = self.evaluate(sensors.keep_current)
        self.reason = result.skip_reason and result.skip_reason.skip_message
        assert result.run_requests or self.reason
        for request in result.run_requests or ():
            self.execute(request.job_name, request)
        return [f"{request.job_name} {request.partition_key}" for request in result.run_requests or ()]

    def settle(self):
        runs = [run for _ in range(5) for run in self.tick()]
        assert self.reason.startswith("Everything is up to date.")
        return runs


@pytest.fixture
def daemon(monkeypatch):
    home = Home.locate()
    home.create()
    with open_instance(home) as instance:
        assert not instance.telemetry_enabled and instance.run_monitoring_enabled
        made = Daemon(home, instance)
        monkeypatch.setattr(sensors, "time", SimpleNamespace(time=lambda: made.now, monotonic=time.monotonic))
        yield made


def test_just_the_affected_partitions_run_once_they_are_quiet(daemon):
    first, second = (f"jars|task_000{task}" for task in (0, 1))
    record_attempt("in", 1)
    record_attempt("in", 2, task=1)
    assert daemon.tick() == [] and "2 partitions still being written" in daemon.reason
    assert daemon.tick() == [f"export_episodes {first}", f"export_episodes {second}"]
    assert daemon.settle() == ["build_datasets jars", f"check_episodes {first}", f"check_episodes {second}"]

    episode = record_attempt("in", 3, task=1)
    for prompt in "abc":
        edit_json(episode / "episode.json", scene={"prompt": prompt})
        assert daemon.tick() == []
    assert daemon.settle() == [f"export_episodes {second}", "build_datasets jars", f"check_episodes {second}"]
    assert readback.marks(daemon.home.root / "datasets/jars") == [1, 2, 3]

    daemon.configure(datasets={"format": "v2.1"}, qa={"max_mean_difference": 5})
    assert daemon.settle() == ["build_datasets jars"]
    shutil.rmtree("in/jars/task_0000")
    assert daemon.settle()[:2] == [f"export_episodes {first}", "build_datasets jars"]
    shutil.rmtree(daemon.home.root / "exports")
    assert daemon.settle()[0] == f"export_episodes {second}"
    assert readback.marks(daemon.home.root / "datasets/jars") == [2, 3]


def test_a_task_that_never_goes_quiet_runs_in_the_end(daemon):
    daemon.configure(automation={"max_wait_s": 50})
    ticks = [record_attempt("in", draw) and daemon.tick() for draw in range(4)]
    assert ticks[:3] == [[]] * 3 and ticks[3][0] == "export_episodes jars|task_0000"


def test_a_capture_run_and_a_promotion(daemon):
    daemon.configure(sources=[], captures=[{"path": "../runs"}])
    for name in "ab":
        capture(Path("runs", name), {0: scene()})
    assert daemon.settle() == ["check_captures a", "check_captures b"]
    promote_in(daemon.home, Promotion.of(Path("runs/b")), None)
    assert daemon.settle() == ["index_goldens None", "check_captures b"]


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


def test_failures_are_retried_a_bounded_number_of_times_and_reported(daemon, monkeypatch):
    record_attempt("in", 1)
    with webhook([500]) as (address, posts):
        daemon.configure(automation={"webhook": address, "retries": 1})
        daemon.evaluate(sensors.report_failures)
        with monkeypatch.context() as patch:
            patch.setattr(writer, "meta_document", lambda *_: (_ for _ in ()).throw(OSError(28, "No space left")))
            runs = [run for _ in range(8) for run in daemon.tick(40)]
        assert runs.count("export_episodes jars|task_0000") == 2 and "failed 2 times" in daemon.reason
        damage_jpeg(record_attempt("in", 2), "image_left", 1)
        daemon.settle()
        assert "sent again" in daemon.evaluate(sensors.report_failures).skip_message
        assert [daemon.evaluate(sensors.report_failures).skip_message for _ in range(2)] == [
            "Posted 3 to the webhook.",
            "Nothing has failed.",
        ]
    assert [(each["event"], each.get("check")) for each in posts[1:]] == [("run_failed", None)] * 2 + [
        ("check_failed", "all_exported")
    ]
    assert "No space left" in posts[1]["details"] and "damaged JPEG" in posts[3]["details"]
    assert readback.marks(daemon.home.root / "datasets/jars") == [1]


def test_a_report_that_the_webhook_refuses_holds_back_no_other(daemon):
    with webhook([413]) as (address, posts):
        daemon.configure(automation={"webhook": address})
        daemon.evaluate(sensors.report_failures)
        for task in (0, 1):
            damage_jpeg(record_attempt("in", task, task=task), "image_left", 1)
        daemon.settle()
        assert "Posted 1 to the webhook, which refused 1" in daemon.evaluate(sensors.report_failures).skip_message
        assert daemon.evaluate(sensors.report_failures).skip_message == "Nothing has failed."
    assert sorted(each["partition"] for each in posts) == ["jars|task_0000", "jars|task_0001"]


def test_an_edit_to_a_file_that_the_settings_name_is_seen_at_once(daemon, monkeypatch):
    monkeypatch.setattr(Watch, "_audit", lambda *_: 0)
    for name in ("tiny.yaml", "again.yaml"):
        (daemon.home.root / name).write_text(TINY)
    daemon.configure(
        sources=[],
        collect=[{"attempts": 1, "profile": "tiny.yaml"}],
        renders={"samples": 1, "profile": "again.yaml"},
        replays={"enabled": False},
        debug_views={"episodes": 0},
    )
    daemon.settle()
    (daemon.home.root / "again.yaml").write_text(f"{TINY}\nname: another\n")
    assert daemon.settle() == ["check_episodes cube_transport|task_0000"]


def test_the_schedules(daemon):
    (daemon.home.root / "tiny.yaml").write_text(TINY)
    settings = {
        "collect": [{"attempts": 2, "profile": "tiny.yaml"}],
        "renders": {"samples": 2},
        "debug_views": {"episodes": 0},
    }
    daemon.configure(sources=[], automation={"nightly_episodes": 1}, **settings)
    daemon.settle()
    context = dg.build_schedule_context(daemon.instance, datetime.now(UTC))
    (request,) = nightly_regression(context, home=Context(daemon.home))
    events = daemon.execute("check_episodes", request).get_asset_materialization_events()
    redone = {event.asset_key.path[0]: event.materialization.metadata["redone"].value for event in events}
    assert (redone["state_renders"], redone["action_replays"], redone["debug_views"]) == (1, 1, 0)
    assert [each.default_status.name for each in (nightly_regression, weekly_verification)] == ["STOPPED", "RUNNING"]

    frame = next(daemon.home.root.glob("renders/*/*/*/wrist_image/rgb/*.png"))
    whole = frame.read_bytes()
    frame.write_bytes(whole[::-1])
    assert daemon.execute(weekly_verification.job_name, dg.RunRequest()).success
    assert daemon.settle() == ["check_episodes cube_transport|task_0000"] and frame.read_bytes() == whole

    recording = min(daemon.home.root.glob("collected/*/*/attempt*"))
    damage_jpeg(recording, "image_left", 1)
    daemon.settle()
    (failure,) = daemon.execute(weekly_verification.job_name, dg.RunRequest()).get_step_failure_events()
    assert str(recording) in failure.step_failure_data.user_failure_data.description
