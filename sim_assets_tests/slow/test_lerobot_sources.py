"""Datasets from the real writers, through an export and a dataset of ours, into the real loader."""

import numpy as np
import pytest

from sim_assets.api import export, find_episodes, read_episode, to_lerobot
from sim_assets.episodes.formats import episode_fingerprint
from sim_assets.exports.reader import read_record
from sim_assets_tests import readback
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.factories import SWATCHES, action_at, picture, state_at
from sim_assets_tests.slow.test_lerobot import LOADERS, codes, load, run_lerobot

pytestmark = pytest.mark.slow
PLAN = [(9, 4), (4, 13), (6, 7), (2, 12)]
KEPT = {"av1": PLAN, "h264": PLAN, "hevc": PLAN, "deleted": PLAN[1:], "merged": PLAN + PLAN[:-1]}
WRITTEN = {"v2.1": ["av1", "h264"], "v3.0": list(KEPT)}


def prompt_at(mark, step):
    return f"Öffne 罐 {mark}" if step < 3 else "Close it."


def depth_at(mark, step):
    return (0.2 + mark / 10 + step / 50 + np.linspace(0, 1, 64)[:, None] * np.ones(64)).astype(np.float32)


def frame_at(episode, mark, step):
    return {
        "episode": episode,
        "task": prompt_at(mark, step),
        "observation.state": state_at(mark, step),
        "action": action_at(mark, step),
        "observation.images.top": picture(mark, step, 0),
        "observation.images.wrist": picture(mark, step, 1),
        "observation.images.top_depth": depth_at(mark, step)[..., None],
        "observation.images.wrist_depth": np.rint(1000 * depth_at(mark, step)).astype(np.uint16)[..., None],
        "camera.top.intrinsics": np.arange(9, dtype=np.float32).reshape(3, 3) + step,
        "next.reward": np.float32([step]),
        "next.success": np.array([step == 3]),
    }


@pytest.fixture(scope="module", params=LOADERS)
def written(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    frames = [frame_at(episode, mark, step) for episode, (mark, steps) in enumerate(PLAN) for step in range(steps)]
    np.savez(folder / "planned.npz", **{key: [frame[key] for frame in frames] for key in frames[0]})
    script = CHECKOUT / "sim_assets_tests/slow/write_with_lerobot.py"
    run_lerobot(folder, request.param, script, folder / "planned.npz", folder)
    return request.param, folder


def test_the_round_trip(tmp_path, written):
    format, folder = written
    roots = []
    for name in WRITTEN[format]:
        source = folder / name
        results = export(source, "exports", accepted_datagen=True)
        assert [result.outcome for result in results] == ["exported"] * len(KEPT[name]), results
        copied = [bool(read_record(result.path).videos["top"].copied) for result in results]
        if name in ("av1", "h264", "merged"):
            assert all(copied)
        if name == "hevc":  # whose groups of pictures are open
            assert copied == [steps < 10 for _, steps in PLAN]
        if name != "merged":  # which holds episodes twice
            roots.append(to_lerobot("exports", name, "out", format=format).datasets[0].path)
            features = readback.info(roots[-1])["features"]
            assert features["observation.images.top"]["info"]["video.codec"] == name.replace("deleted", "h264")
    for root, loaded in zip(roots, load(tmp_path, format, roots), strict=True):
        wanted = [(mark, step) for mark, steps in KEPT[root.parent.name] for step in range(steps)]
        for row, (mark, step) in zip(loaded["rows"], wanted, strict=True):
            assert row["prompt"] == prompt_at(mark, step)
            assert np.allclose([row["state"], row["actions"][0]], [state_at(mark, step), action_at(mark, step)])
            for number, camera in enumerate(("top", "wrist")):
                assert codes(row, camera) == [(mark, at, number, -1) for at in (max(step - 1, 0), step)]
                assert np.abs(row["pictures"][camera][1][7] - SWATCHES).max() <= 20


def test_signals_and_features(written):
    format, folder = written
    for location, (mark, steps) in zip(find_episodes(folder / "av1"), PLAN, strict=True):
        episode = read_episode(location)
        assert (episode.outcome.success, episode.provenance["robot"], episode.state.names[7]) == (
            True,
            "so100",
            "joint 7",
        )
        assert {len(series.read()) for series in episode.signals.values()} == {steps}
        assert episode.features["reward"].read().tolist() == list(range(steps))
        assert episode.features["intrinsics/top"].read()[:, 0, 2].tolist() == list(range(2, steps + 2))
        for camera in ("top", "wrist") if format == "v3.0" else ():
            wanted = [depth_at(mark, step) for step in range(steps)]
            assert np.abs(episode.features[f"depth/{camera}"].read() - wanted).max() < 0.0011


def test_appending_and_joining_change_no_fingerprint(written):
    format, folder = written

    def fingerprints(name):
        return [episode_fingerprint(read_episode(location)) for location in find_episodes(folder / name)]

    for name in {"av1", "h264", "hevc"}.intersection(WRITTEN[format]):
        assert fingerprints(name)[:-1] == fingerprints(f"before/{name}")
    if format == "v3.0":
        assert fingerprints("merged") == fingerprints("h264") + fingerprints("before/h264")
