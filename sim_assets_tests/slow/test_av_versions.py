import pytest

from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.slow.processes import checked, environment_python

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("major", ["15", "19"])
def test_videos_are_right_on_the_oldest_and_the_newest_av(major):
    python = environment_python(f"av-{major}")
    assert checked(python, "-c", "import av; print(av.__version__)").startswith(f"{major}.")
    tests = ["sim_assets_tests/exports", "sim_assets_tests/datasets/test_validation.py"]
    tests.append("sim_assets_tests/episodes/test_mutations.py::test_odd_codecs_and_tags")
    checked(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests, cwd=CHECKOUT)
