"""The sensors and schedules, on a real instance, with a clock that the test moves."""

import shutil
from pathlib import Path

import dagster as dg

from sim_assets.definitions import defs
from sim_assets.episodes import formats
from sim_assets.exports import writer
from sim_assets.stages.graph.watching import Watch
from sim_assets_tests import readback
from sim_assets_tests.defs.conftest import webhook
from sim_assets_tests.factories import damage_jpeg, edit_json, record_attempt
from sim_assets_tests.qa.pictures import capture, scene
from sim_assets_tests.simulation.conftest import TINY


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


def test_a_capture_run_a_promotion_and_a_golden_that_is_restored(daemon, cli):
    daemon.configure(sources=[], captures=[{"path": "../runs"}])
    for name in "ab":
        capture(Path("runs", name), {0: scene()})
    assert daemon.settle() == ["check_captures a", "check_captures b"]
    frame = Path(cli("golden", "promote", "runs/b", "--json").json["path"], "front/rgb/rgb_0.png")
    assert daemon.settle() == ["index_goldens None", "check_captures b"]
    frame.rename("away.png")
    daemon.settle()
    assert [failed["check"] for failed in cli("status", "--json").json["failed_checks"]] == ["goldens_intact"]
    Path("away.png").rename(frame)
    daemon.settle()
    assert cli("status", "--json").json["failed_checks"] == []


def test_a_promotion_spares_a_run_that_passed_until_it_is_asked_for(daemon, cli):
    daemon.configure(sources=[], captures=[{"path": "../runs", "golden": "nightly"}])
    cli("golden", "promote", capture(Path("runs/a"), {0: scene()}), "--name", "nightly")
    daemon.settle()
    cli("golden", "promote", capture(Path("other"), {0: scene() + 9}), "--name", "nightly")
    assert daemon.settle() == ["index_goldens None"]
    cli("golden", "rejudge", "nightly")
    assert "check_captures a" in daemon.settle()
    assert [failed["check"] for failed in cli("status", "--json").json["failed_checks"]] == ["capture_passes"]


def test_the_cursor_stays_small_and_an_idle_tick_writes_nothing(daemon):
    daemon.cursors["keep_current"] = '{"partitions": "0", "audited": 3, "tasks": {}}'  # as the first release left it
    for task in range(3):
        record_attempt("in", task, task=task, cameras=["front"])
    daemon.settle()
    before = {path: path.stat().st_mtime_ns for path in daemon.home.root.glob("automation/*")}
    assert daemon.settle() == [] and len(daemon.cursors["keep_current"]) < 30
    assert before and before == {path: path.stat().st_mtime_ns for path in daemon.home.root.glob("automation/*")}


def test_our_own_error_on_one_episode_holds_up_no_other(daemon, monkeypatch):
    read = formats.read_episode
    monkeypatch.setattr(formats, "read_episode", lambda at, *rest: 1 / 0 if "1_g0" in at.name else read(at, *rest))
    for draw in (1, 2):
        record_attempt("in", draw, cameras=["front"])
    for _ in range(7):
        daemon.tick(70)
    assert readback.marks(daemon.home.root / "datasets/jars") == [2] and "failed 3 times" in daemon.reason
    failed = daemon.instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))[0]
    logged = [entry.user_message for entry in daemon.instance.all_logs(failed.run_id)]
    assert any("Traceback" in message and "ZeroDivisionError" in message for message in logged)


def test_failures_are_retried_a_bounded_number_of_times_and_reported(daemon, monkeypatch):
    record_attempt("in", 1)
    with webhook([500]) as (address, posts):
        daemon.configure(automation={"webhook": address, "retries": 1})
        daemon.evaluate("report_failures")
        with monkeypatch.context() as patch:
            patch.setattr(writer, "meta_document", lambda *_: (_ for _ in ()).throw(OSError(28, "No space left")))
            runs = [run for _ in range(8) for run in daemon.tick(40)]
        assert runs.count("export_episodes jars|task_0000") == 2 and "failed 2 times" in daemon.reason
        damage_jpeg(record_attempt("in", 2), "image_left", 1)
        daemon.settle()
        assert "sent again" in daemon.evaluate("report_failures").skip_message
        assert [daemon.evaluate("report_failures").skip_message for _ in range(2)] == [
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
        daemon.evaluate("report_failures")
        for task in (0, 1):
            damage_jpeg(record_attempt("in", task, task=task), "image_left", 1)
        daemon.settle()
        assert "Posted 1 to the webhook, which refused 1" in daemon.evaluate("report_failures").skip_message
        assert daemon.evaluate("report_failures").skip_message == "Nothing has failed."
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
        "collect": [
            {"attempts": 2, "profile": "tiny.yaml"},
            {"family": "cube_stack", "attempts": 1, "profile": "tiny.yaml"},
        ],
        "renders": {"samples": 2},
        "debug_views": {"episodes": 0},
    }
    daemon.configure(sources=[], automation={"nightly_episodes": 1}, **settings)
    daemon.settle()
    request, other = daemon.evaluate_schedule("nightly_regression").run_requests
    assert {request.partition_key, other.partition_key} == {"cube_transport|task_0000", "cube_stack|task_0000"}
    request = request if request.partition_key.startswith("cube_transport") else other
    nightly_regression, weekly_verification = defs.schedules
    events = daemon.execute("check_episodes", request).get_asset_materialization_events()
    redone = {event.asset_key.path[0]: event.materialization.metadata["redone"].value for event in events}
    assert (redone["state_renders"], redone["action_replays"], redone["debug_views"]) == (1, 1, 0)
    assert [each.default_status.name for each in (nightly_regression, weekly_verification)] == ["STOPPED", "RUNNING"]

    frame = next(daemon.home.root.glob("renders/cube_transport/*/*/wrist_image/rgb/*.png"))
    whole = frame.read_bytes()
    frame.write_bytes(whole[::-1])
    assert daemon.execute(weekly_verification.job_name, dg.RunRequest()).success
    assert daemon.settle() == ["check_episodes cube_transport|task_0000"] and frame.read_bytes() == whole

    recording = min(daemon.home.root.glob("collected/*/*/attempt*"))
    damage_jpeg(recording, "image_left", 1)
    daemon.settle()
    (failure,) = daemon.execute(weekly_verification.job_name, dg.RunRequest()).get_step_failure_events()
    assert str(recording) in failure.step_failure_data.user_failure_data.description
