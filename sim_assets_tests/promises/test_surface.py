"""What was released stays as it is. Anything may be added, as long as it is optional."""

from pathlib import Path

from sim_assets_tests.promises.surface import facts


def test_released_names_arguments_flags_and_settings_are_unchanged():
    released = Path(__file__).with_name("released_surface.txt").read_text().splitlines()
    lost = sorted(set(released) - facts())
    assert not lost, "No longer true:\n" + "\n".join(lost)
