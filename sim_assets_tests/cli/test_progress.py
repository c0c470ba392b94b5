import re
from pathlib import Path
from types import SimpleNamespace

from sim_assets.cli import console
from sim_assets.common import progress
from sim_assets.home import log
from sim_assets.home.layout import Home
from sim_assets_tests.factories import record_attempt


def test_a_piped_run_prints_plain_progress_and_leaves_its_output_alone(cli, monkeypatch):
    monkeypatch.setattr(console, "LINE_INTERVAL_S", 0.01)
    monkeypatch.setattr(log, "INTERVAL_S", 0)
    for draw in (1, 2):
        record_attempt("in", draw, cameras=["front"])
    result = cli("run", "in", "--json")
    assert result.json["datasets"][0]["episodes"] == 2
    assert re.fullmatch(r"(\[\d+:\d\d:\d\d\] [ -~]+\n)+", result.err)
    assert re.search(r": \d of 2\b", result.err)
    logged = Path("sim-assets-home/logs/sim_assets.log").read_text()
    assert re.search(r"Exporting jars/task_0000: 1 of 2, about \d+:\d\d:\d\d left\n", logged)


def test_lines_follow_the_clock_and_not_the_reports(capsys):
    with console.progress_bar() as report:
        for done in range(1000):
            report("Exporting", done, 1000)
    assert capsys.readouterr() == ("", "")


def test_the_estimate_follows_the_pace_of_the_work_in_hand(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    pace = progress.Pace()
    said = []
    for clock.now, label, done in [(50, "Reading", 0), (70, "Reading", 10), (80, "Exporting", 0), (90, "Exporting", 1)]:
        pace.note(label, done, 100)
        said.append(pace.in_words())
    assert said == [
        "Reading: 0 of 100",
        "Reading: 10 of 100, about 0:03:00 left",
        "Exporting: 0 of 100",
        "Exporting: 1 of 100, about 0:16:30 left",
    ]


def test_an_estimate_that_has_run_out_is_not_repeated(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    pace = progress.Pace()
    pace.note("Rendering", 0, 20)
    clock.now = 2
    pace.note("Rendering", 10, 20)
    assert pace.in_words() == "Rendering: 10 of 20, about 0:00:02 left"
    clock.now = 17
    assert pace.in_words() == "Rendering: 10 of 20"


def test_a_full_log_starts_anew_and_a_name_cannot_forge_a_line(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "MAX_BYTES", 200)
    for number in range(20):
        log.StepLog(Home(tmp_path), "step").write(f"a\nb\x1b {number}")
    assert sorted(path.name for path in tmp_path.glob("logs/*")) == ["sim_assets.log", "sim_assets.log.1"]
    newest = (tmp_path / "logs/sim_assets.log").read_text()
    assert len(newest) <= 200 and newest.endswith(" step: a b\\x1b 19\n")
