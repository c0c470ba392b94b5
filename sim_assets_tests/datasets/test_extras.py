"""An export's further features, in a dataset."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sim_assets.api import SimAssetsError, validate
from sim_assets_tests import readback
from sim_assets_tests.datasets import shaped
from sim_assets_tests.datasets.shaped import DECLARED, DEPTH, FORCE, LANGUAGE, MASK, MATRIX, add_extras
from sim_assets_tests.factories import CAMERAS

PLAN = {1: 3, 2: 7}
ROWS = [(mark, step) for mark, steps in PLAN.items() for step in range(steps)]


def add(shop, mark, steps=3, **options):
    return add_extras(shop.add(mark, steps=steps, cameras=CAMERAS[:1]), mark, **options)


def statistics(root):
    return json.loads((root / "meta/stats.json").read_text())


@pytest.mark.parametrize("layout", ["per_episode", "packed"])
def test_they_are_copied_declared_and_described(shop, layout):
    folders = [add(shop, mark, steps) for mark, steps in PLAN.items()]
    root = shop.build(layout=layout)
    assert validate(root).passed
    features = readback.info(root)["features"]
    assert {name: features[name] for name in DECLARED} == DECLARED
    copied = pa.concat_tables(pq.read_table(folder / "extras.parquet") for folder in folders)
    assert pq.read_table(root / "data").select(copied.column_names).to_pylist() == copied.to_pylist()

    stated = statistics(root)
    assert DECLARED.keys() - stated.keys() == {LANGUAGE, "note", "camera.wrist_image.fov"}
    matrix_rows = np.concatenate([shaped.matrix_at(*row) for row in ROWS])
    for name, values in {FORCE: np.float64([shaped.force_at(*row) for row in ROWS]), MATRIX: matrix_rows}.items():
        assert np.allclose(stated[name]["std"], values.std(axis=0))
        assert np.allclose(stated[name]["q10"], np.quantile(values, 0.1, axis=0))
    assert stated["next.done"]["mean"] == [0.2]
    depths = [shaped.depth_mm_at(*row) / 1000 for row in ROWS]
    assert (stated[DEPTH]["min"], stated[DEPTH]["max"]) == ([[[0.1]]], [[[0.206]]])
    assert np.allclose([stated[DEPTH]["mean"], stated[DEPTH]["std"]], [[[[np.mean(depths)]]], [[[np.std(depths)]]]])
    assert np.shape(stated[MASK]["mean"]) == (3, 1, 1)
    assert np.allclose(stated[MASK]["mean"], np.mean([shaped.mask_id_at(*row) for row in ROWS]) / 255)
    second = pq.read_table(root / "meta/episodes").to_pylist()[1]
    assert second[f"stats/{DEPTH}/min"] == [[[0.2]]]
    assert np.allclose(second[f"stats/{MATRIX}/mean"], matrix_rows[6:].mean(axis=0))

    card = (root / "README.md").read_text()
    inputs = next(line for line in card.splitlines() if "Takes as inputs" in line)
    assert {name for name in DECLARED if name in inputs} == {FORCE, MASK, DEPTH}
    assert f"They pass over {FORCE}. " in card
    assert f"| {MATRIX} | float64 | 2 × 3 |" in card


def test_v21_describes_each_cell_of_a_matrix_and_refuses_depth(shop):
    add(shop, 1, names=[MATRIX])
    assert statistics(shop.build(format="v2.1"))[MATRIX]["max"] == shaped.matrix_at(1, 2).tolist()
    add_extras(shop.add(2, family="deep", cameras=CAMERAS[:1]), 2, names=[FORCE, DEPTH])
    with pytest.raises(SimAssetsError, match=f"cannot hold `{DEPTH}`"):
        shop.build(family="deep", format="v2.1")


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"names": [FORCE, MATRIX]}, "set of further features"),
        ({"names": [FORCE], "declared": {FORCE: DECLARED[FORCE] | {"names": None}}}, f"`names` of its `{FORCE}`"),
    ],
)
def test_episodes_with_other_features_do_not_mix(shop, other, words):
    add(shop, 1, names=[FORCE])
    shop.build()
    add(shop, 2, **other)
    with pytest.raises(SimAssetsError, match=words):
        shop.build()


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (pa.array([[0, np.nan, 0]] * 3, pa.list_(pa.float32())), "NaN"),
        (pa.array([[0, 0], [0, 0, 0, 0], [0, 0, 0]], pa.list_(pa.float32())), "of the shape [3]"),
        (pa.array([[0, 0, 0]] * 2, pa.list_(pa.float32())), "has 2 rows"),
    ],
)
def test_a_column_that_is_not_as_declared_leaves_its_episode_out(shop, values, words):
    add(shop, 1, names=[FORCE])
    faulty = add(shop, 2, names=[FORCE], **{FORCE: values})
    assert words in shop.convert().left_out[str(faulty)].reason


def test_a_feature_cannot_take_the_place_of_a_usual_one(shop):
    add(shop, 1, names=["index"], declared={"index": DECLARED["next.reward"]}, index=np.zeros(3, np.float32))
    with pytest.raises(SimAssetsError, match="`index` has the name of one of the dataset's own"):
        shop.build()
