"""Packed datasets and further features in the real loaders, row by row."""

import json
import shutil

import numpy as np
import pytest

from sim_assets.api import export
from sim_assets.datasets import packs
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.datasets import shaped
from sim_assets_tests.datasets.conftest import Workshop
from sim_assets_tests.datasets.shaped import DEPTH, FORCE, LANGUAGE, MASK, MATRIX, add_extras, encode_again
from sim_assets_tests.factories import CAMERAS, read_code, record_attempt, state_at
from sim_assets_tests.slow.test_lerobot import run_lerobot

pytestmark = pytest.mark.slow
ONE_CAMERA = {"cameras": CAMERAS[:1]}
BACKENDS = ["pyav", "torchcodec"]
SHAPED = {1: 12, 2: 1, 3: 4, 5: 2, 6: 11, 7: 3}
OTHER = {11: 3, 12: 11}
SHORT = {1: 11, 2: 1, 3: 4}


def load(folder, format, **plan):
    (folder / "plan.json").write_text(json.dumps(plan, default=str))
    script = CHECKOUT / "sim_assets_tests/slow/load_packed.py"
    run_lerobot(folder, format, script, folder / "rows.json", folder / "plan.json")
    return json.loads((folder / "rows.json").read_text())


def shaped_over_time(shop):
    """Built, appended to and withdrawn from, so that each series has several files."""
    folders = {}
    for mark, steps in sorted({**SHAPED, 4: 5}.items()):
        folders[mark] = add_extras(shop.add(mark, steps=steps, prompt=f"Task {mark}", **ONE_CAMERA), mark)
        if mark == 6:
            encode_again(folders[mark], {"profile": "baseline", "crf": "5"})
        if mark >= 5:
            shop.build(layout="packed")
    shutil.rmtree(folders[4])
    return shop.build(layout="packed")


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    root = tmp_path_factory.mktemp("packed")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        shop = Workshop(root)
        with pytest.MonkeyPatch.context() as limits:
            limits.setattr(packs, "MAX_ROWS", 20)
            datasets = {"shaped": shaped_over_time(shop)}
        for mark, steps in OTHER.items():
            add_extras(shop.add(mark, family="other", steps=steps, prompt=f"Task {mark}", **ONE_CAMERA), mark)
        for mark, steps in SHORT.items():
            folder = shop.add(mark, family="plain", steps=steps, prompt=f"Task {mark}", **ONE_CAMERA)
            add_extras(folder, mark, [MATRIX, LANGUAGE, DEPTH])
            shop.build(family="plain", layout="packed")
        for codec in ("av1", "hevc"):
            for mark, steps in SHORT.items():
                source = record_attempt(root / "in", mark, codec, steps=steps, prompt=f"Task {mark}", **ONE_CAMERA)
                export(source, shop.exports / codec / f"task_0000/traj_{mark}", codec=codec)
        # At 3 fps, the last episode starts after 4,096 s, where a float32 misses a frame's time by 0.00016 s.
        original = shop.add(1, family="long", steps=250, fps=3, size=(32, 32), prompt="Task 1", **ONE_CAMERA)
        for number in range(2, 53):
            shaped.copy_export(original, number)
        shop.add(53, family="long", steps=12, fps=3, size=(32, 32), prompt="Task 53", **ONE_CAMERA)
        datasets |= {
            name: shop.build(family=name, layout="packed") for name in ("other", "plain", "av1", "hevc", "long")
        }
        # LeRobot cannot join data files that have both pictures and a matrix, not even its own.
        merges = {"merged": [["shaped", "other"], {"concatenate_data": False}], "twice": [["plain", "plain"], {}]}
        plan = {"backends": BACKENDS, "merges": merges, "only_last": {"long": 15}}
        return load(root, "v3.0", datasets=datasets, **plan) | {"card": (datasets["shaped"] / "README.md").read_text()}


def places(plan):
    return [(mark, step) for mark, steps in plan.items() for step in range(steps)]


def assert_is_row(row, mark, step):
    assert (row["frame_index"], row["task"]) == (step, f"Task {mark}")
    assert np.allclose(row["observation.state"], state_at(mark, step))
    assert read_code(255 * np.array(row[f"observation.images.{CAMERAS[0]}"]))[:2] == (mark, step)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("name", "plan"), [("shaped", SHAPED), ("merged", SHAPED | OTHER)])
def test_every_feature_of_every_row(loaded, name, plan, backend):
    for row, (mark, step) in zip(loaded[name][backend], places(plan), strict=True):
        assert_is_row(row, mark, step)
        assert np.allclose(row[DEPTH], shaped.depth_mm_at(mark, step), atol=0.01)
        assert np.allclose(255 * np.array(row[MASK]), shaped.mask_id_at(mark, step))
        assert np.allclose(row[FORCE], shaped.force_at(mark, step))
        assert np.allclose(row[MATRIX], shaped.matrix_at(mark, step))
        assert (row["note"], row[LANGUAGE][0]["content"]) == (f"{mark}/{step}", f"Step of {mark}")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("av1", places(SHORT)),
        ("hevc", places(SHORT)),
        ("twice", 2 * places(SHORT)),
        ("long", places({1: 250, 53: 12})[-15:]),
    ],
)
def test_other_codecs_a_default_merge_and_the_end_of_a_long_file(loaded, name, wanted, backend):
    for row, place in zip(loaded[name][backend], wanted, strict=True):
        assert_is_row(row, *place)


def test_the_card_names_the_inputs_that_lerobot_chooses(loaded):
    roles = loaded["roles in merged"]
    assert {DEPTH, MASK, FORCE} <= set(roles["Takes as inputs"]) and MATRIX in roles["Ignores"]
    for role, names in roles.items():
        assert f"| {role} | {', '.join(names)} |" in loaded["card"]


def test_further_features_in_v21(tmp_path):
    shop = Workshop(tmp_path)
    for mark, steps in SHORT.items():
        add_extras(shop.add(mark, steps=steps, prompt=f"Task {mark}", **ONE_CAMERA), mark, [MASK, MATRIX, FORCE])
    rows = load(tmp_path, "v2.1", datasets={"old": shop.build(format="v2.1")}, backends=["pyav"])["old"]["pyav"]
    for row, (mark, step) in zip(rows, places(SHORT), strict=True):
        assert_is_row(row, mark, step)
        assert np.allclose(255 * np.array(row[MASK]), shaped.mask_id_at(mark, step))
        assert np.allclose(row[MATRIX], shaped.matrix_at(mark, step))
