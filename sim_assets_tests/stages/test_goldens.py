"""Golden sets as a team uses them: several renderers, a history of runs, and repeats."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from sim_assets.api import promote_golden
from sim_assets.home.context import Context
from sim_assets.home.partition import Partition
from sim_assets.stages import capture_qa_reports
from sim_assets.stages.graph.promoting import ReportOutdated, promote_judged
from sim_assets_tests.factories import tree
from sim_assets_tests.qa.pictures import capture, patched, scene

OLD = scene()
NEW = patched(scene())
BROKEN = scene()[::-1].copy()


def day(number):
    return f"kitchen_202601{number:02d}_120000"


def noisy(pixels, seed):
    return np.clip(pixels + np.random.default_rng(seed).normal(0, 14, pixels.shape), 0, 255).astype(np.uint8)


class Team:
    """A home that watches `runs`, in which each day brings a run."""

    def __init__(self, platform, cli):
        self.platform = platform
        self.cli = cli
        self.watch()

    def watch(self, golden=None, **settings):
        self.platform.configure(sources=[], captures=[{"path": "../runs", "golden": golden}], **settings)

    def deliver(self, number, pixels, **recorded):
        run = capture(Path("runs", day(number)), {0: pixels})
        if recorded:
            (run / "capture_info.json").write_text(json.dumps(recorded))
        return run

    def golden(self, *arguments):
        result = self.cli("golden", *arguments, "--home", "home")
        assert result.code == 0, result.err
        return result

    def promote(self, number):
        return self.golden("promote", f"runs/{day(number)}")

    def verdicts(self):
        """Of each run, with the version that it was compared with. A dry run must have foreseen the work."""
        changes = self.cli("run", "--dry-run", "--json", "--home", "home").json["changes"]
        foreseen = sum(change["asset"] == "capture_qa_reports" and change["action"] != "withdraw" for change in changes)
        assert self.platform.update().get("capture_qa_reports", 0) == foreseen
        verdicts = []
        for run in self.platform.status()["captures"]:
            path = run["qa"]["path"]
            golden = json.loads(Path(path, "qa_report.json").read_text())["config"]["golden"] if path else None
            verdicts.append(f"{run['qa']['outcome']} {golden.split()[-1]}" if golden else run["qa"]["outcome"])
        return verdicts

    def reasons(self):
        return [run["qa"]["reason"] for run in self.platform.status()["captures"]]

    def current(self):
        return {row["drawn_by"]: row["version"] for row in self.golden("list", "--json").json if row["current"]}


@pytest.fixture
def team(platform, cli):
    return Team(platform, cli)


@pytest.fixture
def moved_on(team):
    """The scene changed on the third day, and that run has been promoted."""
    for number, pixels in enumerate([OLD, OLD + 1, NEW, NEW + 1, BROKEN], 1):
        team.deliver(number, pixels)
    team.promote(1)
    assert team.verdicts() == ["passed v0001"] * 2 + ["failed v0001"] * 3
    assert "leaves alone 2 runs" in team.promote(3).out
    return team


AFTER_PROMOTION = ["passed v0001", "passed v0001", "passed v0002", "passed v0002", "failed v0002"]


def test_runs_that_passed_stay_with_their_version_whatever_is_rebuilt(moved_on):
    root = moved_on.platform.home.root
    reports = tree(root / "capture_qa" / day(2))
    assert moved_on.verdicts() == AFTER_PROMOTION and tree(root / "capture_qa" / day(2)) == reports
    assert [row["kept_runs"] for row in moved_on.golden("list", "--json").json] == [[day(1), day(2)], []]
    for folder in ("capture_qa", "manifests"):
        shutil.rmtree(root / folder)
    assert moved_on.verdicts() == AFTER_PROMOTION
    moved_on.watch(qa={"max_mean_difference": 0.5})
    assert moved_on.verdicts()[:2] == ["passed v0001", "failed v0001"]

    shutil.rmtree(root / "goldens/kitchen/v0001")
    assert moved_on.verdicts()[:2] == ["passed", "passed"]
    assert "Nothing was compared: `kitchen` v0001, which judged the run, is deleted" in moved_on.reasons()[0]


def test_a_new_run_a_changed_one_and_one_that_is_asked_for_meet_the_current_version(moved_on):
    moved_on.deliver(6, OLD)  # the very bytes of a run that passed
    moved_on.deliver(2, OLD + 2)
    assert moved_on.verdicts() == ["passed v0001", "failed v0002", *AFTER_PROMOTION[2:], "failed v0002"]
    assert moved_on.golden("rejudge", "kitchen", f"runs/{day(1)}", "--json").json["runs"] == [day(1)]
    assert moved_on.verdicts()[0] == "failed v0002"
    assert "judges no run `typo`" in moved_on.cli("golden", "rejudge", "kitchen", "typo", "--home", "home").err


def test_a_rollback_takes_back_what_its_version_passed_and_going_forward_fails_nothing(moved_on):
    moved_on.verdicts()
    moved_on.golden("rollback", "kitchen")
    moved_on.deliver(6, OLD)
    assert moved_on.verdicts() == ["passed v0001"] * 2 + ["failed v0001"] * 3 + ["passed v0001"]
    moved_on.golden("rollback", "kitchen", "v2")
    assert moved_on.verdicts() == [*AFTER_PROMOTION, "passed v0001"]
    moved_on.golden("rollback", "kitchen")
    moved_on.promote(5)  # with no run in between
    assert moved_on.verdicts()[2:5] == ["failed v0003", "failed v0003", "passed v0003"]


def test_a_first_golden_judges_the_runs_after_it_but_not_those_before(team):
    for number, pixels in enumerate([OLD, NEW, BROKEN], 1):
        team.deliver(number, pixels)
    assert team.verdicts() == ["passed"] * 3
    team.promote(2)
    assert team.verdicts() == ["passed", "passed v0001", "failed v0001"]
    assert "Nothing was compared: the run is older than the golden set" in team.reasons()[0]
    team.golden("rejudge", "kitchen")
    assert team.verdicts()[0] == "failed v0001"


def test_each_renderer_has_its_own_version(team):
    team.deliver(1, OLD, renderer="RTX", gpu="L40S", driver="570")
    team.deliver(2, NEW, renderer="RTX", gpu="RTX 4090")
    team.deliver(3, NEW, renderer="RTX", gpu="L40S", driver="580")  # an upgrade is no other renderer
    team.deliver(4, OLD)
    team.promote(1)
    assert team.verdicts() == ["passed v0001", "passed", "failed v0001", "passed v0001"]
    assert "Nothing was compared: the golden set `kitchen` has no version for RTX on RTX 4090" in team.reasons()[1]
    assert "Nothing was compared for 1 run: the golden set" in team.cli("status", "--home", "home").out
    page = (team.platform.home.root / "capture_qa" / day(2) / "qa_report.html").read_text()
    assert "has no version for RTX on RTX 4090" in page

    team.promote(2)
    team.deliver(5, OLD)
    assert team.current() == {"RTX on L40S": "v0001", "RTX on RTX 4090": "v0002"}
    assert team.verdicts() == ["passed v0001", "passed v0002", "failed v0001", "passed v0001", "passed"]
    assert "records no renderer" in team.reasons()[4]

    team.promote(3)
    team.golden("rollback", "kitchen")
    assert team.current() == {"RTX on L40S": "v0001", "RTX on RTX 4090": "v0002"}
    team.promote(2)
    assert "now has no version for RTX on RTX 4090" in team.golden("rollback", "kitchen").out
    team.watch(golden="kitchen")
    team.platform.update()
    assert team.platform.failed_checks() == {"capture_passes"} and "Nothing was compared" in team.reasons()[1]
    assert team.platform.status()["captures"][1]["qa"]["outcome"] == "invalid"


def test_a_version_that_records_no_renderer_judges_any_that_has_none_of_its_own(team):
    team.deliver(1, OLD)
    team.deliver(2, NEW, renderer="RTX")
    team.promote(1)
    assert team.verdicts() == ["passed v0001", "failed v0001"]


def test_damage_to_any_renderers_version_is_found_and_a_deleted_one_can_be_dropped(team):
    team.deliver(1, OLD, gpu="L40S")
    team.deliver(2, NEW, gpu="A10")
    team.promote(1)
    team.promote(2)
    shutil.rmtree(team.platform.home.root / "goldens/kitchen/v0001")
    assert team.verdicts() == ["invalid", "passed v0002"] and "goldens_intact" in team.platform.failed_checks()
    team.promote(2)
    assert team.verdicts() == ["passed", "passed v0002"] and not team.platform.failed_checks()


def test_a_set_of_the_release_keeps_its_version_when_another_renderer_joins(team):
    team.deliver(1, OLD, gpu="L40S")
    team.promote(1)
    team.verdicts()
    pointer = {"format_version": 1, "name": "kitchen", "version": "v0001"}  # as commit e86f4c2 wrote it
    (team.platform.home.root / "goldens/kitchen/current.json").write_text(json.dumps(pointer))
    assert team.platform.update() == {}
    team.deliver(2, NEW, gpu="A10")
    team.promote(2)
    assert team.current() == {"L40S": "v0001", "A10": "v0002"}


def test_a_version_keeps_its_repeats_and_the_graph_uses_them(team):
    first, *repeats = [capture(Path(f"seed{seed}"), {0: noisy(OLD, seed)}) for seed in range(4)]
    team.deliver(1, noisy(OLD, 8))
    team.deliver(2, noisy(NEW, 9))
    team.golden("promote", first, "--name", "kitchen")
    assert team.verdicts() == ["failed v0001", "failed v0001"]
    flags = [part for repeat in repeats for part in ("--repeat", repeat)]
    promoted = team.golden("promote", first, "--name", "kitchen", *flags, "--json").json
    assert (promoted["frames"], promoted["repeats"]) == (1, 3)
    assert team.verdicts() == ["passed v0002", "failed v0002"]
    assert promote_golden(first, repeats=repeats, name="kitchen", home="home") == promoted
    assert promote_golden(promoted["path"], name="copy", home="elsewhere")["fingerprint"] == promoted["fingerprint"]

    frame = Path(promoted["path"], ".repeats/2/front/rgb/rgb_0.png")
    assert frame.read_bytes() == (repeats[1] / "front/rgb/rgb_0.png").read_bytes()
    frame.unlink()
    assert team.cli("verify", "--home", "home", "--json").json["damaged"][0]["path"] == promoted["path"]
    team.platform.update()
    assert "goldens_intact" in team.platform.failed_checks()
    assert "It has no repeats, though v0002 has" in team.golden("promote", repeats[0], "--name", "kitchen").out


def test_a_repeat_of_something_else_is_refused(team):
    first = capture(Path("first"), {0: OLD, 1: OLD})
    (first / "capture_info.json").write_text('{"gpu": "L40S"}')
    (capture(Path("other_card"), {0: OLD, 1: OLD}) / "capture_info.json").write_text('{"gpu": "A10"}')
    (capture(Path("cut"), {0: OLD}) / "front/rgb/rgb_1.png").write_bytes(b"cut")
    for repeat, cause in [
        (first, "is named twice"),
        ("nowhere", "no such folder"),
        ("other_card", "was drawn by A10, not by L40S"),
        ("cut", "cannot be read"),
        (capture(Path("short"), {0: OLD}), "frame 1: is missing"),
        (capture(Path("small"), {0: scene(36), 1: scene(36)}), "96 × 36 pixels"),
        (capture(Path("dim"), {0: OLD // 2, 1: OLD // 2}), "by more than noise in every frame"),
    ]:
        result = team.cli("golden", "promote", first, "--repeat", repeat, "--home", "home")
        assert result.code == 2 and cause in result.err
    assert team.golden("list", "--json").json == []


def test_only_the_run_that_a_report_judged_is_promoted_from_it(team):
    team.deliver(1, OLD)
    team.deliver(2, NEW)
    team.watch(golden="nightly")
    team.golden("promote", f"runs/{day(1)}", "--name", "nightly")
    team.verdicts()
    stage = capture_qa_reports.STAGE
    partition = Partition(day(2))
    (shown,) = stage.manifest(team.platform.home, partition).rows

    def accept():
        return promote_judged(Context(team.platform.home), stage, partition, shown.key, shown.fingerprint)

    team.deliver(2, BROKEN)
    with pytest.raises(ReportOutdated, match="no longer those that the report judged"):
        accept()
    team.platform.update()
    with pytest.raises(ReportOutdated, match="has changed since it was shown"):
        accept()
    team.deliver(2, NEW)
    team.platform.update()
    assert (accept().record.name, team.verdicts()) == ("nightly", ["passed v0001", "passed v0002"])


def test_standalone_qa_takes_the_limits_of_a_home_only_when_it_is_named(team, monkeypatch):
    team.deliver(1, OLD)
    team.promote(1)
    run = team.deliver(2, NEW)
    team.watch(qa={"max_mean_difference": 9, "overrides": [{"camera": "fr*", "max_local_difference": 50}]})
    assert team.verdicts() == ["passed v0001"] * 2
    in_graph = json.loads((team.platform.home.root / "capture_qa" / day(2) / "qa_report.json").read_text())
    command = ("qa", run, "--golden", f"runs/{day(1)}", "--report-path", "report.json", "--json")
    before = tree("home")
    report = team.cli(*command, "--home", "home").json
    assert (report["verdict"], report["thresholds"]) == ("PASS", in_graph["thresholds"]) and tree("home") == before

    Path("limits.yaml").write_text("{min_mean_rgb: 5, max_mean_difference: 8}")
    limits = team.cli(*command, "--home", "home", "--config", "limits.yaml", "--max-local-difference", 7).json
    assert limits["thresholds"] == in_graph["thresholds"] | {
        "min_mean_rgb": 5,
        "max_mean_difference": 8,
        "max_local_difference": 7,
    }
    monkeypatch.setenv("SIM_ASSETS_HOME", "home")
    assert team.cli(*command).code == 1
    assert "there is no sim_assets home" in team.cli(*command, "--home", "hoem").err
    Path("home/sim_assets.yaml").write_text("sources: []\nqa:\n  max_mean_diference: 3\n")
    result = team.cli(*command, "--home", "home")
    assert result.code == 2 and "line 3" in result.err and "max_mean_difference" in result.err
