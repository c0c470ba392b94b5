"""No check is wrongly green, or stuck red."""

import shutil
from pathlib import Path

import dagster as dg

from sim_assets.deployment.instance import open_instance
from sim_assets.home.layout import Home
from sim_assets_tests import factories
from sim_assets_tests.factories import record_attempt
from sim_assets_tests.qa.pictures import capture, patched, scene


def promote(cli, name, picture):
    return Path(
        cli("golden", "promote", capture(Path(name), {0: picture}), "--name", "a", "--home", "home", "--json").json[
            "path"
        ]
    )


def watch_one_run(platform):
    capture(Path("runs/a"), {0: scene()})
    platform.configure(sources=[], captures=[{"path": "../runs"}])


def test_other_frames_after_a_deleted_golden_version_are_compared_anew(platform, cli):
    watch_one_run(platform)
    promote(cli, "first", patched(scene()))
    second = promote(cli, "second", scene())
    platform.update()
    assert not platform.failed_checks()
    cli("golden", "rollback", "a", "--home", "home")
    shutil.rmtree(second)
    assert promote(cli, "third", scene()[::-1].copy()).name == "v0003"
    platform.update()
    assert platform.failed_checks() == {"capture_passes"}


def test_the_failure_of_a_damaged_golden_clears_when_it_is_restored(platform, cli):
    watch_one_run(platform)
    frame = promote(cli, "first", scene()) / "front/rgb/rgb_0.png"
    whole = frame.read_bytes()
    frame.unlink()
    platform.update()
    assert platform.failed_checks() == {"goldens_intact", "capture_passes"} and platform.update() == {}
    frame.write_bytes(whole)
    platform.update()
    assert not platform.failed_checks() and platform.status()["captures"][0]["qa"]["outcome"] == "passed"


def test_an_appended_episode_keeps_the_findings_of_the_earlier_ones(platform, monkeypatch):
    sound = factories.state_at
    with monkeypatch.context() as patch:
        patch.setattr(factories, "state_at", lambda mark, step: sound(mark, step) + 50 * (step >= 30))
        record_attempt(platform.source, 1, steps=60, cameras=["front"])
    platform.update()
    (dataset,) = platform.status()["datasets"]
    assert dataset["warnings"]
    record_attempt(platform.source, 2, cameras=["front"])
    platform.update()
    (appended,) = platform.status()["datasets"]
    assert appended["episodes"] == 2 and set(appended["warnings"]) >= set(dataset["warnings"])


def test_a_check_that_compared_nothing_says_so(cli):
    record_attempt("in", 1, cameras=["front"])
    capture(Path("runs/a"), {0: scene()})
    result = cli("run", "in", "--captures", "runs", "--json")
    unchecked = {entry["check"] for entry in result.json["unchecked"]}
    assert result.code == 0 and result.json["failed_checks"] == []
    assert {"frames_match", "replays_track"} <= unchecked and not unchecked & {"all_exported", "files_valid"}
    assert "Nothing was compared" in cli("status").out

    with open_instance(Home.locate()) as instance:
        results = [
            entry.dagster_event.event_specific_data
            for run in instance.get_runs()
            for entry in instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        ]
        report = instance.get_latest_materialization_event(dg.AssetKey("capture_qa_reports")).asset_materialization
    not_passed = [result for result in results if not result.passed]
    assert {result.check_name for result in not_passed} == unchecked
    assert all(
        result.severity.value == "WARN" and "Nothing was compared" in result.description for result in not_passed
    )
    assert "| [a](/review/qa?capture=a) | passed |" in report.metadata["episode_table"].value
    assert "0.00" not in report.metadata["episode_table"].value
