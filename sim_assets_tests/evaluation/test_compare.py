import json
import math
from pathlib import Path

import pytest

from sim_assets.evaluation.intervals import difference_interval, rate_interval


def write(name, outcomes, seed=7, backend="mujoco"):
    """An evaluation as docs/reference/evaluation.md describes it, with its rollouts in reverse."""
    row = dict.fromkeys(["prompt", "error", "video", "episode"]) | {"subtasks": {}, "hazards": {}, "steps": 1}
    rows = [
        row | {"seed": seed, "task": 0, "draw": draw, "success": outcome == "1", "reason": ""}
        for draw, outcome in enumerate(outcomes)
    ]
    conditions = dict.fromkeys(["scene", "controller", "looks"]) | {"family": "push", "backend": backend}
    document = {
        **dict.fromkeys(["episodes", "successes", "success_rate", "errors"], 0),
        **{key: {} for key in ("subtasks", "hazards", "runtime")},
        "format_version": 1,
        "policy": {"kind": "file", "path": name, "name": None, "digest": name},
        "dataset": None,
        "interval": [0, 1],
        "conditions": conditions | {"action_hz": 20, "max_steps": 9, "profile": {}},
        "warnings": [],
        "rollouts": rows[::-1],
    }
    Path(name).mkdir()
    Path(name, "evaluation.json").write_text(json.dumps(document))


def test_pairs_decide_and_not_totals(cli):
    write("a", "1" * 20 + "0" * 20)
    write("superset", "1" * 27 + "0" * 13 + "111", backend="mitsuba")
    write("elsewhere", "0" * 13 + "1" * 27)
    ran = cli("compare", "a", "superset", "--json")
    result = ran.json
    assert (result["pairs"], result["difference"], result["significant"]) == (40, 7 / 40, True)
    assert 0 < result["interval"][0] < 7 / 40 < result["interval"][1]
    assert [scene["draw"] for scene in result["b"]["only"]] == list(range(20, 27))
    assert result["changed"] == ["backend"] and "3 rollouts without a partner" in ran.err
    assert "A is better" in cli("compare", "superset", "a").out
    assert "+17.5 points" in (words := cli("compare", "a", "elsewhere").out) and "within chance" in words


def test_what_cannot_be_compared_is_refused(cli):
    write("a", "10")
    write("b", "10", seed=8)
    Path("damaged.json").write_text('{"format_version": 1}')
    Path("later.json").write_text('{"format_version": 2}')
    causes = {
        "b": "no scene in common",
        "c": "has no evaluation.json",
        "damaged.json": "policy",
        "later.json": "Upgrade",
    }
    for other, cause in causes.items():
        ran = cli("compare", "a", other)
        assert ran.code == 2 and cause in ran.err


def test_wilsons_interval_at_its_ends():
    assert rate_interval(0, 10) == (0, pytest.approx(1.96**2 / (10 + 1.96**2), abs=1e-4))
    assert rate_interval(10, 10) == (pytest.approx(10 / (10 + 1.96**2), abs=1e-4), 1)


def test_the_paired_interval_covers_the_true_difference():
    pairs = 20
    outcomes = [(gained, lost) for gained in range(pairs + 1) for lost in range(pairs + 1 - gained)]
    intervals = {outcome: difference_interval(*outcome, pairs) for outcome in outcomes}
    assert intervals[5, 0][0] <= 0 < intervals[6, 0][0]
    for gain, loss in [(0.02, 0.02), (0.25, 0.25), (0.3, 0.05), (0.1, 0.6), (0.9, 0.01)]:
        covered = 0
        for (gained, lost), (low, high) in intervals.items():
            ways = math.comb(pairs, gained) * math.comb(pairs - gained, lost)
            chance = ways * gain**gained * loss**lost * (1 - gain - loss) ** (pairs - gained - lost)
            covered += chance * (low <= gain - loss <= high)
        assert covered >= 0.95
        assert covered < 0.995 or gain == 0.02
