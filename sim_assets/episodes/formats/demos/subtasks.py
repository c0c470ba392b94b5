"""The subtask of each row, from the signals that MimicGen and Isaac Lab Mimic raise when one is done."""

from collections.abc import Iterator, Mapping

import numpy as np

from sim_assets.episodes.signals import Feature, Series


def subtask_among(signals: Mapping[str, Series], prefix: str) -> dict[str, Series]:
    """The feature `subtask`, if there are signals under `prefix`. The last subtask has none."""
    flags = {
        name.removeprefix(prefix): series
        for name, series in signals.items()
        if name.startswith(prefix) and series.shape in ((), (1,)) and series.dtype.kind != "O"
    }
    if not flags:
        return {}

    def blocks() -> Iterator[np.ndarray]:
        yield _subtask_names({name: series.read().reshape(-1) != 0 for name, series in flags.items()})

    meaning = "the name of the next of Mimic's signals to be raised"
    first = next(iter(flags.values())).first
    return {Feature.SUBTASK: Series((), np.dtype(object), blocks, meaning=meaning, first=first)}


def _subtask_names(flags: Mapping[str, np.ndarray]) -> np.ndarray:
    ends = sorted((int(raised.argmax()), name) for name, raised in flags.items() if raised.any())
    unfinished = [name for name, raised in flags.items() if not raised.any()]
    last = " or ".join(unfinished) or f"after {ends[-1][1]}"
    names = np.full(len(next(iter(flags.values()))), last, object)
    for end, name in reversed(ends):
        names[:end] = name
    return names
