"""All that a demo holds per step, as the `signals` and `features` of its episode. Nothing is listed until asked for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.hdf5_series import holds_rows, series_after, series_of
from sim_assets.episodes.signals import Feature, LazySeries, Series


@dataclass(frozen=True)
class Timing:
    """When row t of a dataset was taken."""

    after: bool = False
    """Whether it shows the world after action t, and so belongs to the episode's row t + 1."""
    start: str | None = None
    """For one taken after: the dataset of the demo that holds its value before action 0."""
    start_row: int = 0
    of_action: bool = False
    """Whether it describes action t, as another form of it or its reward does, rather than the world."""


BEFORE = Timing()
AFTER = Timing(after=True)
OF_ACTION = Timing(of_action=True)

TimingRule = Callable[[str], Timing | None]
"""From a dataset's path in the demo, such as `obs/eef_pos`. None for one that holds no value per step."""
FeatureRule = Callable[[h5py.Group, Mapping[str, Series]], Mapping[str, Series]]
"""From the demo's group, opened anew, and its signals. In both, row t is that of action t: none is dropped yet."""


def signals_of(path: Path, root: str, steps: int, rule: TimingRule) -> LazySeries:
    """Each dataset under `root` that has a row per step, by its path there. One with a row more starts before them."""

    def list_all() -> dict[str, Series]:
        signals = {}
        with hdf5.opened(path) as file:
            for inner, node in hdf5.datasets_under(file, root):
                name = inner.removeprefix(f"{root}/")
                timing = rule(name)
                if timing is None or not holds_rows(node) or len(node) not in (steps, steps + 1):
                    continue
                if timing.after and len(node) == steps:
                    initial = initial_row(file, root, timing, int(np.prod(node.shape[1:])))
                    signals[name] = series_after(path, inner, node, steps, initial)
                else:
                    signals[name] = series_of(path, inner, node, range(steps))
        return signals

    return LazySeries(list_all)


def features_of(path: Path, root: str, signals: Mapping[str, Series], rule: FeatureRule) -> LazySeries:
    def list_all() -> Mapping[str, Series]:
        with hdf5.opened(path) as file:
            return rule(hdf5.find(file, root), signals)

    return LazySeries(list_all)


def reward_among(signals: Mapping[str, Series]) -> dict[str, Series]:
    """The feature `reward`, if the demo has a number per step under one of the usual names."""
    for name in ("rewards", "reward"):
        series = signals.get(name)
        if series and series.shape in ((), (1,)) and series.dtype.kind in hdf5.NUMBER_KINDS:
            return {Feature.REWARD: series.converted(lambda block: block.reshape(-1))}
    return {}


def initial_row(file: h5py.File, root: str, timing: Timing, width: int) -> np.ndarray | None:
    """The value before action 0, as 1 × `width`; None if there is none of that width."""
    if timing.start is None:
        return None
    path = f"{root}/{timing.start}"
    if hdf5.find(file, path) is None:
        return None
    row = hdf5.column(file, path, hdf5.dataset(file, path).ndim)[timing.start_row : timing.start_row + 1]
    return row.reshape(1, width) if row.size == width else None
