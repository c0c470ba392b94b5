"""Whether the stored statistics of a dataset's columns are those of its rows."""

from collections.abc import Iterator, Mapping

import numpy as np

from sim_assets.datasets.features import INDEX_COLUMNS
from sim_assets.datasets.statistics import MOMENTS, QUANTILES
from sim_assets.datasets.validating import plausibility
from sim_assets.datasets.validating.columns import Columns
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.index import DatasetIndex
from sim_assets.datasets.validating.meta_files import Stated
from sim_assets.datasets.validating.moments import Moments, QuantileRanks

_MOMENT_ROUNDING = np.array([[1e-5], [1e-5], [1e-5], [2e-3]])
"""For each of `MOMENTS`, the share of the values' size by which it may be off, as sums made in float32 are."""


def stale_fault(where: object, feature: str, statistic: str, episode: int | None = None) -> Fault:
    """Only a warning for an index column: no policy normalises those, and LeRobot's own merge leaves them stale."""
    report = Fault.warning if feature in INDEX_COLUMNS else Fault.error
    return report(
        "statistics", where, f"the stored `{statistic}` of `{feature}` is stale: the rows give another", episode
    )


def _margins(actual: Moments) -> np.ndarray:
    size = np.maximum(-actual.lowest, actual.highest)
    return np.asarray(1e-3 * (actual.highest - actual.lowest) + _MOMENT_ROUNDING * size + 1e-7)


def _first_contradicted(actual: Moments, stated: Stated, shape: list[int]) -> str | None:
    if len(shape) > 1 and any(stated[name].size == shape[-1] for name in MOMENTS if name in stated):
        actual = actual.folded(shape[-1])
    for name, values, margin in zip(MOMENTS, actual.table, _margins(actual), strict=True):
        claimed = stated[name].ravel() if name in stated else values
        if claimed.shape != values.shape or not (np.abs(claimed - values) <= margin).all():
            return name
    return "count" if "count" in stated and stated["count"].ravel().tolist() != [actual.weight] else None


def _ranks_for(stated: Stated, width: int) -> tuple[list[str], QuantileRanks] | None:
    """For `width` dimensions. The margins come from the stated extremes, which are checked themselves."""
    names = [name for name in QUANTILES if name in stated]
    if not names or any(name not in stated or stated[name].size != width for name in ("min", "max")):
        return None
    lowest = stated["min"].ravel()
    highest = stated["max"].ravel()
    margin = 1e-2 * (highest - lowest) + 1e-5 * np.maximum(-lowest, highest) + 1e-7
    claimed = [stated[name].ravel() if stated[name].size == width else np.full(width, np.nan) for name in names]
    return names, QuantileRanks(np.array([QUANTILES[name] for name in names]), np.array(claimed), margin)


def _first(names: list[str], is_faulty: np.ndarray) -> str | None:
    return names[is_faulty.argmax()] if is_faulty.any() else None


class RowStatistics:
    """Checks each episode's statistics, and gathers what `stats.json`, which is `overall`, is checked against."""

    def __init__(self, index: DatasetIndex, overall: Mapping[str, Stated] | None) -> None:
        self._index = index
        self._overall = overall
        self._episodes = 0
        self._places: dict[str, slice] = {}
        """Where each column is among the dimensions of `_total`."""
        self._total: Moments | None = None
        self._ranks: dict[str, tuple[list[str], QuantileRanks] | None] = {}

    def add(self, columns: Columns, stated: Mapping[str, Stated]) -> dict[str, str]:
        """Takes an episode's finite columns, and returns the first contradicted statistic of each that has one.

        They are measured side by side, since an episode has many narrow ones.
        """
        if not columns:
            return {}
        series = np.ascontiguousarray(np.concatenate([values.T for values in columns.values()], dtype=np.float64))
        actual = Moments.of(series)
        places = {}
        end = 0
        for name, values in columns.items():
            places[name] = slice(end, end + values.shape[1])
            end += values.shape[1]
        self._gather(places, series, actual)
        stale = {}
        for name in _suspects(actual, places, stated):
            if moment := _first_contradicted(actual.part(places[name]), stated[name], self._shape(name)):
                stale[name] = moment
        for name, place in places.items():
            if name not in stale and name not in INDEX_COLUMNS and name in stated:
                own = self._as_described(name, series[place], stated[name])
                if ranked := _ranks_for(stated[name], len(own)):
                    ranked[1].add(own)
                    if quantile := _first(ranked[0], ranked[1].impossible()):
                        stale[name] = quantile
        return stale

    def _gather(self, places: dict[str, slice], series: np.ndarray, actual: Moments) -> None:
        self._places = self._places or places
        if places != self._places:  # which has been reported, and leaves the whole unknown
            return
        self._episodes += 1
        self._total = actual.joined(self._total)
        for name, stated in (self._overall or {}).items():
            if name in places and name not in INDEX_COLUMNS:
                own = self._as_described(name, series[places[name]], stated)
                if name not in self._ranks:
                    self._ranks[name] = _ranks_for(stated, len(own))
                if ranked := self._ranks[name]:
                    ranked[1].add(own)

    def _shape(self, name: str) -> list[int]:
        return self._index.info.features[name].shape

    def _as_described(self, name: str, series: np.ndarray, stated: Stated) -> np.ndarray:
        """A matrix's rows are laid end to end if its statistics are by column."""
        shape = self._shape(name)
        if len(shape) > 1 and "min" in stated and stated["min"].size == shape[-1]:
            return series.T.reshape(-1, shape[-1]).T
        return series

    def overall_faults(self) -> Iterator[Fault]:
        """Unless every episode was added, only what `stats.json` shows by itself."""
        index = self._index
        path = index.root / "meta/stats.json"
        yield from _missing_statistics(index, self._overall)
        total = self._total if self._episodes == len(index.lengths) else None
        for name, feature in index.info.features.items():
            stated = (self._overall or {}).get(name, {})
            extremes = stated
            if total is not None and name in self._places:
                actual = total.part(self._places[name])
                yield from self._check_column(path, name, actual, stated)
                extremes = stated | {"min": actual.lowest, "max": actual.highest}
            if plausibility.is_robot_signal(name):
                for text in plausibility.idle_dimensions(name, feature.names, extremes):
                    yield Fault.warning("idle", index.root, text)

    def _check_column(self, where: object, name: str, actual: Moments, stated: Stated) -> Iterator[Fault]:
        if name == "action" and (chunk := _relative_chunk(self._index.lengths, stated)):
            text = f"describes `action` relative to the state, in chunks of {chunk}, which is not checked"
            yield Fault.warning("statistics", where, f"{text}. It suits only a policy with relative actions")
        elif stale := _first_contradicted(actual, stated, self._shape(name)):
            yield stale_fault(where, name, stale)
        elif ranked := self._ranks.get(name):
            names, ranks = ranked
            if quantile := _first(names, ranks.impossible()):
                yield stale_fault(where, name, quantile)
            elif plausibility.is_robot_signal(name) and (quantile := _first(names, ranks.inexact())):
                yield Fault.warning("quantiles", where, f"`{quantile}` of `{name}` is not the dataset's true quantile")


def _suspects(actual: Moments, places: Mapping[str, slice], stated: Mapping[str, Stated]) -> list[str]:
    """The columns that need a closer look. Nearly always none, which one comparison of them all shows."""
    claimed = actual.table.copy()
    for name, place in places.items():
        own = stated.get(name, {})
        for row, moment in enumerate(MOMENTS):
            if moment in own:
                claimed[row, place] = own[moment].ravel() if own[moment].size == place.stop - place.start else np.nan
        if "count" in own and own["count"].tolist() != [actual.weight]:
            claimed[0, place] = np.nan
    agrees = (np.abs(claimed - actual.table) <= _margins(actual)).all(axis=0)
    return [] if agrees.all() else [name for name, place in places.items() if not agrees[place].all()]


def _relative_chunk(lengths: np.ndarray, stated: Stated) -> int | None:
    """The chunk size, if the count is that which LeRobot's `recompute_stats(relative_action=True)` gives for one."""
    counts = stated["count"].ravel().tolist() if "count" in stated else []
    if len(counts) != 1 or counts[0] == lengths.sum():
        return None
    for chunk in range(2, int(lengths.max()) + 1):
        if counts[0] % chunk == 0 and np.maximum(lengths - chunk + 1, 0).sum() * chunk == counts[0]:
            return chunk
    return None


def _missing_statistics(index: DatasetIndex, overall: Mapping[str, Stated] | None) -> Iterator[Fault]:
    """v2.1 is the exception: LeRobot pools its episodes' statistics, and only GR00T reads `stats.json`."""
    info = index.info
    path = index.root / "meta/stats.json"
    is_needed = info.codebase_version != "v2.1"
    if overall is None:
        if is_needed:
            yield Fault.warning("statistics", path, "is missing, so policies cannot normalise")
        return
    report = Fault.error if is_needed else Fault.warning
    for name, feature in info.features.items():
        stated = overall.get(name, {})
        is_signal = plausibility.is_robot_signal(name)
        lacking = [moment for moment in MOMENTS if moment not in stated]
        if lacking and (is_signal or (info.is_v3 and feature.dtype == "video")):
            what = f"no `{lacking[0]}`" if stated else "no entry"
            yield report("statistics", path, f"has {what} for `{name}`, so policies cannot normalise it")
        elif is_signal and info.is_v3 and not stated.keys() >= {"q01", "q99"}:
            text = f"has no `q01` and `q99` for `{name}`, which policies such as pi0.5 need"
            yield Fault.warning("quantiles", path, f"{text}. Add them with LeRobot's `recompute_stats`")
