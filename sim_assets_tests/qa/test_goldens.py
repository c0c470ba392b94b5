import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from sim_assets.api import SimAssetsError
from sim_assets.qa.goldens import Goldens
from sim_assets.qa.promotions import Promotion
from sim_assets_tests.factories import overwrite
from sim_assets_tests.qa.pictures import capture, scene


@pytest.fixture
def goldens(tmp_path):
    return Goldens(tmp_path / "goldens", nullcontext)


def promote(goldens, shade):
    return goldens.promote(Promotion.of(capture(Path(f"run{shade}"), {0: scene() + shade})), "kitchen")


@pytest.mark.parametrize("from_release", [False, True])
def test_a_number_is_not_used_again_after_a_rollback_and_a_deletion(goldens, from_release):
    promote(goldens, 0)
    second = promote(goldens, 1)
    if from_release:  # which kept no history
        second.path.with_name("history.json").unlink()
    goldens.rollback("kitchen")
    shutil.rmtree(second.path)
    third = promote(goldens, 2)
    assert third.path.name == "v0003" and third.fingerprint != second.fingerprint


def test_a_number_that_only_the_pointer_or_the_caller_knows_is_not_used_again(goldens):
    first = promote(goldens, 0)
    first.path.with_name("history.json").unlink()
    shutil.rmtree(first.path)
    assert promote(goldens, 1).path.name == "v0002"
    goldens.reserve("kitchen", "v0007")
    assert promote(goldens, 2).path.name == "v0008"


@pytest.mark.parametrize("shift_s", [-3600, 0])
def test_a_frame_overwritten_at_the_same_size_is_noticed(goldens, shift_s):
    golden = promote(goldens, 0)
    stamp = golden.stamp()
    (frame,) = golden.path.rglob("*.png")
    frame.chmod(0o644)
    overwrite(frame, shift_s)
    assert golden.stamp() != stamp
    with pytest.raises(SimAssetsError, match="has changed since it was promoted"):
        golden.require_intact()
