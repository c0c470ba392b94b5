"""Every released key of a result is still there, and holds the same kind of value."""

from pathlib import Path

import pytest

from sim_assets_tests.promises.results import facts, tour_with_simulator, tour_without_simulator


@pytest.mark.parametrize(
    ("record", "tour"),
    [
        ("released_results_without_simulator.txt", tour_without_simulator),
        pytest.param("released_results_with_simulator.txt", tour_with_simulator, marks=pytest.mark.slow),
    ],
)
def test_released_keys_of_json_and_of_results_are_unchanged(record, tour):
    released = Path(__file__).with_name(record).read_text().splitlines()
    lost = sorted(set(released) - facts(tour))
    assert not lost, "No longer true:\n" + "\n".join(lost)
