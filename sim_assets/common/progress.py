"""How long work tells a caller where it is, and how long the rest may take."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how many items are finished, and how many there are."""


def silent(label: str, done: int, total: int) -> None:
    """Reports nothing."""


def about(seconds: float) -> str:
    return f"about {timedelta(seconds=max(1, round(seconds)))}"


class _Report(NamedTuple):
    label: str
    done: int
    total: int
    at: float


class Pace:
    """Estimates the time left from the mean time per item so far. Another thread may ask while reports come in."""

    def __init__(self, label: str = "") -> None:
        start = _Report(label, 0, 0, time.monotonic())
        self._span = start, start

    def note(self, label: str, done: int, total: int) -> None:
        report = _Report(label, done, total, time.monotonic())
        first, latest = self._span
        is_same_work = (label, total) == (latest.label, latest.total) and done >= latest.done
        self._span = (first if is_same_work else report), report

    def seconds_left(self) -> float | None:
        """None until an item has been timed, and once all are done. The item under way counts as partly done.

        It is also None while that item has taken longer than all the rest should, as after quickly skipped ones.
        """
        first, latest = self._span
        if latest.done == first.done or latest.done >= latest.total:
            return None
        per_item = (latest.at - first.at) / (latest.done - first.done)
        expected = per_item * (latest.total - latest.done)
        waited = time.monotonic() - latest.at
        return None if waited > expected else expected - min(per_item, waited)

    def time_left(self) -> str:
        """Empty if there is no estimate."""
        seconds = self.seconds_left()
        return "" if seconds is None else f"{about(seconds)} left"

    def in_words(self) -> str:
        _, latest = self._span
        if latest.total <= 1:
            return latest.label
        return ", ".join(filter(None, [f"{latest.label}: {latest.done:,} of {latest.total:,}", self.time_left()]))
