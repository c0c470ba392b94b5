"""The packed layout, and datasets without the tracing columns."""

import pytest

from sim_assets.api import SimAssetsError, trace, validate
from sim_assets.datasets.builder import build_datasets
from sim_assets.datasets.features import TRACING_COLUMNS
from sim_assets.datasets.options import BuildOptions, Datasets
from sim_assets_tests import readback
from sim_assets_tests.factories import CAMERAS

ONE_CAMERA = {"cameras": CAMERAS[:1]}


def test_without_the_tracing_columns_an_episode_is_still_traced(shop, cli):
    shop.add(1, **ONE_CAMERA)
    assert TRACING_COLUMNS.keys() <= readback.episodes(shop.build())[0].keys()
    (build,) = build_datasets(shop.link, shop.offer(), BuildOptions(Datasets(), tracing=False))
    assert not TRACING_COLUMNS.keys() & {*readback.episodes(build.path)[0], *readback.info(build.path)["features"]}
    assert validate(build.path).passed
    assert trace(build.path, 0)["name"] == "attempt_000001_g0"
    assert cli("versions", "diff", shop.link, 1, 2, "--json").json["settings"] == ["tracing"]


def test_v21_cannot_be_packed(shop, cli):
    shop.add(1, **ONE_CAMERA)
    result = cli(*shop.command("--format", "v2.1", "--layout", "packed"))
    assert result.code == 2 and "v2.1 has a file for each episode" in result.err
    with pytest.raises(SimAssetsError, match="has a file for each episode"):
        BuildOptions(Datasets(format="v2.1"), layout="packed")
