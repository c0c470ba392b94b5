"""Rendered recipes with the path tracer, with robosuite's own demos, and in the real LeRobot."""

import numpy as np
import pytest

from sim_assets.api import trace
from sim_assets_tests import readback
from sim_assets_tests.slow.test_recipes import levels, read
from sim_assets_tests.stages import balls
from sim_assets_tests.stages.balls import ball_at, collect_balls, cook, projected, seen_at
from sim_assets_tests.stages.conftest import Platform
from sim_assets_tests.stages.test_rendered_recipes import ABOVE, SEEING, SHAKEN, TABLE, colours

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """By renderer, the folder and the episodes of one recipe."""
    folder = tmp_path_factory.mktemp("both")
    platform = Platform(folder)
    collect_balls(folder, attempts=1)
    variants = {"count": 2, "cameras": SHAKEN, "materials": {"textured": 0, "tint": 1}}
    found = {}
    for backend in ("mujoco", "mitsuba"):
        render = {"backend": backend, "cameras": ["agentview", ABOVE], "resolution": [72, 96]}
        episodes = cook(platform, backend, render=render, variants=variants, features=SEEING, fps=10)
        found[backend] = platform.dataset(backend), episodes
    assert not platform.failed_checks()
    return found


def test_the_path_tracer_shows_each_rows_state_under_the_same_looks(both):
    root, traced = both["mitsuba"]
    depths = balls.depths(root, "agentview")
    for index, (episode, rasterised) in enumerate(zip(traced, both["mujoco"][1], strict=True)):
        lineage = trace(root, index)
        assert lineage["options"]["render"]["backend"] == "mitsuba"
        assert lineage["variant"] == trace(both["mujoco"][0], index)["variant"]
        places = projected(episode, "agentview", ball_at(episode))
        assert np.abs(seen_at(episode, "agentview") - places[:, :2]).max() < 2
        for mask, depth, place in zip(balls.masks(episode, "agentview"), depths[episode["index"]], places, strict=True):
            ball = mask == lineage["options"]["render"]["labels"]["ball"]
            assert np.abs(balls.middle(ball) - place[:2]).max() < 0.4
            assert abs(depth[ball].min() - (place[2] - balls.RADIUS_M)) < 0.004
        hues = [colours(one, "above", TABLE)[0] for one in (episode, rasterised)]
        assert np.abs(hues[0] / hues[0].sum() - hues[1] / hues[1].sum()).max() < 0.04
    assert np.abs(colours(traced[1], "above", TABLE) - colours(traced[0], "above", TABLE)).max() > 30


def test_lerobot_reads_pictures_depth_masks_and_calibration_that_agree(both, tmp_path):
    root, episodes = both["mujoco"]
    label = trace(root, 0)["options"]["render"]["labels"]["ball"]
    for rows in read(tmp_path, [([root], backend) for backend in ("pyav", "torchcodec")]):
        assert [row["episode_index"] for row in rows] == [index for index in range(3) for _ in episodes[0]["index"]]
        for row in rows:
            point = [np.ravel(row["observation.state"])[0] - 0.3, 0, 0.1]
            column, line, depth = projected({key: [value] for key, value in row.items()}, "above", point)[0]
            red = balls.pure(levels(row, "observation.images.above"), 0)
            ball = levels(row, "observation.images.above_segmentation") @ [1, 256, 65536] == label
            assert np.abs([balls.middle(red), balls.middle(ball)] - np.array([column, line])).max() < 1
            nearest = np.array(row["observation.images.above_depth"][0])[ball].min()
            assert abs(nearest - (depth - balls.RADIUS_M)) < 0.004


def test_renders_take_the_form_of_the_dataset_that_they_are_like(both, tmp_path):
    platform = Platform(tmp_path)
    platform.source = both["mujoco"][0].parents[4] / "in"
    found = cook(platform, like=str(both["mujoco"][0]), render={"cameras": ["agentview", ABOVE]}, variants={"count": 1})
    assert readback.info(platform.dataset("train"))["features"] == readback.info(both["mujoco"][0])["features"]
    for episode in found:
        assert np.abs(seen_at(episode, "above") - projected(episode, "above", ball_at(episode))[:, :2]).max() < 1.5
