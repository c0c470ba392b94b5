"""How long work tells a caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how many items are finished, and how many there are."""


def silent(label: str, done: int, total: int) -> None:
    """Reports nothing."""
