"""A dry run of the assets that need a simulator."""

from collections import Counter

import pytest

from sim_assets_tests.cli.test_dry_run import HOME, everything
from sim_assets_tests.simulation.conftest import TINY

pytestmark = pytest.mark.slow


def test_renders_replays_and_reports_are_foreseen(cli):
    def dry_then_real(settings):
        (HOME / "sim_assets.yaml").write_text("collect: [{attempts: 1, profile: tiny.yaml}]\n" + settings)
        files = everything()
        dry = cli("run", "--dry-run", "--json").json
        assert everything() == files
        real = cli("run", "--json").json
        assert real["withdrawn"] == [change for change in dry["changes"] if change["action"] == "withdraw"]
        foreseen = Counter(change["asset"] for change in dry["changes"] if change["action"] != "withdraw")
        return foreseen, +Counter(real["redone"]), {change["asset"] for change in real["withdrawn"]}

    HOME.mkdir()
    (HOME / "tiny.yaml").write_text(TINY)
    foreseen, done, _ = dry_then_real("renders: {samples: 2}")
    assert foreseen == {"collected_episodes": 1} and done["state_renders"] == 1

    foreseen, done, _ = dry_then_real("renders: {samples: 3}")
    assert foreseen == done == {"state_renders": 1, "qa_reports": 1}

    assert cli("golden", "promote", *HOME.glob("renders/*/*/*")).code == 0
    foreseen, done, _ = dry_then_real("renders: {samples: 3}")
    assert foreseen == done == {"golden_sets": 1, "qa_reports": 1}

    foreseen, done, withdrawn = dry_then_real("renders: {enabled: false}")
    assert foreseen == done == {"qa_reports": 1} and withdrawn == {"state_renders"}
    assert not list(HOME.glob("renders/*/*/*"))
