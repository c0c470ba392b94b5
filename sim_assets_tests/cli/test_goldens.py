"""Watched capture folders and golden sets, through a real Dagster instance."""

import shutil
from pathlib import Path

import dagster as dg
from starlette.testclient import TestClient

from sim_assets.deployment.instance import open_instance
from sim_assets.deployment.site import site
from sim_assets.home.layout import Home
from sim_assets_tests.factories import tree
from sim_assets_tests.qa.pictures import capture, gif_frames, patched, scene

OLD, NEW = "runs/carter_20260101_120000", "runs/carter_20260102_120000"


def test_a_promotion_outdates_the_qa_and_a_rollback_restores_it(cli):
    capture(Path(OLD), {0: scene(), 1: scene()})
    capture(Path(NEW), {0: scene(), 1: patched(scene())})
    before, home = tree("runs"), Home.locate()

    def outcomes(*arguments):
        result = cli("run", *arguments, "--json")
        found = [each["qa"]["outcome"] for each in result.json["captures"]]
        assert result.code == ("failed" in found)
        return found, result.json["runs"]

    assert outcomes("--captures", "runs") == (["passed", "passed"], 2) and cli("golden", "list", "--json").json == []
    first = cli("golden", "promote", OLD, "--json").json
    assert (first["name"], first["version"], first["origin"]) == ("carter", "v0001", str(Path(OLD).resolve()))
    assert cli("golden", "promote", OLD, "--json").json == first
    assert outcomes() == (["passed", "failed"], 3) and outcomes()[1] == 0
    (gif,) = home.root.rglob("*.gif")
    assert (
        gif.is_relative_to(home.root / "capture_diff_gifs" / Path(NEW).name)
        and gif_frames(gif)[0].any(axis=2).sum() == 576
    )
    with open_instance(home) as instance:
        metadata = instance.get_latest_materialization_event(
            dg.AssetKey("capture_qa_reports")
        ).asset_materialization.metadata
    browser = TestClient(site(home), "http://localhost")
    assert "local change" in browser.get(metadata[f"page ({Path(NEW).name})"].value).text

    cli("golden", "promote", NEW)
    assert outcomes()[0] == ["passed", "passed"]
    assert cli("golden", "rollback", "carter").code == 0 and outcomes()[0] == ["passed", "failed"]
    assert [each["current"] for each in cli("golden", "list", "--json").json] == [True, False]
    assert "no version before v0001" in cli("golden", "rollback", "carter").err
    assert tree("runs") == before

    Path("runs").rename("away")
    assert outcomes() == (["passed", "failed"], 0)
    Path("away").rename("runs")
    shutil.rmtree(NEW)
    assert outcomes()[0] == ["passed"] and not list(home.root.rglob("*.gif"))


def test_a_set_is_a_copy_and_damage_to_it_is_refused(cli):
    path = Path(cli("golden", "promote", capture(Path(OLD), {0: scene()}), "--json").json["path"])
    capture(Path(OLD), {0: patched(scene())})
    assert cli("qa", OLD, "--golden", path).code == 1 and "every version" in cli("qa", OLD, "--golden", path.parent).err
    (path / "front/rgb/rgb_0.png").unlink()
    result = cli("run", "--captures", "runs")
    assert result.code == 1 and "goldens_intact" in result.out and "has changed since it was promoted" in result.out


def test_refusals(cli):
    (capture(Path(OLD), {0: scene()}) / "front/rgb/rgb_1.png").write_bytes(b"cut")
    Path("empty").mkdir()
    for arguments, cause in [
        (("golden", "promote", OLD), "rgb_1.png cannot be read"),
        (("golden", "promote", "empty"), "holds no frames"),
        (("golden", "list"), "no sim_assets home"),
        (("run", "--captures", f"{OLD}/front"), "is one capture run"),
    ]:
        result = cli(*arguments)
        assert result.code == 2 and cause in result.err
    assert not Path("sim-assets-home").exists()
