import re

from sim_assets.cli import console
from sim_assets_tests.factories import record_attempt


def test_a_piped_run_prints_plain_progress_and_leaves_its_output_alone(cli, monkeypatch):
    monkeypatch.setattr(console, "LINE_INTERVAL_S", 0.01)
    for draw in (1, 2):
        record_attempt("in", draw, cameras=["front"])
    result = cli("run", "in", "--json")
    assert result.json["datasets"][0]["episodes"] == 2
    assert re.fullmatch(r"(\[\d+:\d\d:\d\d\] [ -~]+\n)+", result.err)
    assert re.search(r": \d of 2\b", result.err)


def test_lines_follow_the_clock_and_not_the_reports(capsys):
    with console.progress_bar() as progress:
        for done in range(1000):
            progress("Exporting", done, 1000)
    assert capsys.readouterr() == ("", "")
