"""Whether a dataset's stored statistics are those of its rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from sim_assets.datasets import statistics
from sim_assets.datasets.features import INDEX_COLUMNS
from sim_assets.datasets.statistics import MOMENTS, QUANTILES
from sim_assets.datasets.validating import plausibility
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.index import DatasetIndex, IndexedEpisode, Stated

_MOMENT_ROUNDING = np.array([[1e-5], [1e-5], [1e-5], [2e-3]])
"""For each of `MOMENTS`, the share of the values' size by which it may be off."""


def stale_fault(where: object, feature: str, statistic: str, episode: int | None = None) -> Fault:
    """Only a warning for an index column: no policy normalises those, and LeRobot's own merge leaves them stale."""
    report = Fault.warning if feature in INDEX_COLUMNS else Fault.error
    return report(
        "statistics", where, f"the stored `{statistic}` of `{feature}` is stale: the rows give another", episode
    )


def stale_moments(columns: Mapping[str, np.ndarray], stated: Mapping[str, Stated]) -> dict[str, str]:
    """The first moment that the rows contradict, of each feature that has one.

    The columns are finite and equally long. They are measured side by side, since an episode has many narrow ones.
    The margin allows for sums that were made in float32.
    """
    if not columns:
        return {}
    series = np.ascontiguousarray(np.concatenate([values.T for values in columns.values()], dtype=np.float64))
    lowest = series.min(axis=1)
    highest = series.max(axis=1)
    mean = series.mean(axis=1)
    deviation = np.sqrt(np.square(series - mean[:, None]).mean(axis=1))
    actual = np.array([lowest, highest, mean, deviation])
    margins = 1e-3 * (highest - lowest) + _MOMENT_ROUNDING * np.maximum(-lowest, highest) + 1e-7
    claimed = actual.copy()
    owners: list[str] = []
    for feature, values in columns.items():
        width = values.shape[1]
        _fill_in(claimed[:, len(owners) : len(owners) + width], MOMENTS, stated[feature])
        owners += [feature] * width
    agrees = np.abs(claimed - actual) <= margins
    stale: dict[str, str] = {}
    for moment, dimension in np.argwhere(~agrees).tolist():
        stale.setdefault(owners[dimension], MOMENTS[moment])
    return stale


def _stale_quantile(values: np.ndarray, stated: Stated) -> str | None:
    described = statistics.describe(values.T.astype(np.float64))
    lowest, highest = described[:2]
    actual = described[len(MOMENTS) :]
    margin = 1e-2 * (highest - lowest) + 1e-5 * np.maximum(-lowest, highest) + 1e-7
    claimed = actual.copy()
    _fill_in(claimed, QUANTILES, stated)
    agrees = (np.abs(claimed - actual) <= margin).all(axis=1)
    return next((name for name, is_right in zip(QUANTILES, agrees, strict=True) if not is_right), None)


def _fill_in(rows: np.ndarray, names: Iterable[str], stated: Stated) -> None:
    """Overwrites the row of each name that is stated. One of another width becomes NaN, which agrees with nothing."""
    for position, name in enumerate(names):
        if name in stated:
            rows[position] = stated[name] if len(stated[name]) == rows.shape[1] else np.nan


def check_overall(
    index: DatasetIndex, rows: Mapping[str, np.ndarray], stated: Mapping[str, Stated] | None
) -> Iterator[Fault]:
    """Checks `stats.json`, which is `stated`. `rows` has only the columns of which every row was read."""
    path = index.root / "meta/stats.json"
    if stated is None and index.info.codebase_version == "v3.0":
        yield Fault.warning("statistics", path, "is missing, so policies cannot normalise")
    for name, feature in index.info.features.items():
        is_signal = plausibility.is_robot_signal(name)
        own = {} if stated is None else stated.get(name, {})
        if stated is not None and not own and (is_signal or name in index.video_keys):
            yield Fault.error("statistics", path, f"has no entry for `{name}`, so policies cannot normalise it")
        values = rows.get(name)
        if values is not None and np.isfinite(values).all():
            yield from _check_column(path, name, values, own)
            own = {"min": values.min(axis=0), "max": values.max(axis=0)}
        if is_signal and "min" in own and "max" in own and own["min"].shape == own["max"].shape:
            spans = np.subtract(own["max"], own["min"], dtype=np.float64)
            names = plausibility.dimension_names(feature.names, len(spans))
            for text in plausibility.idle_dimensions(name, names, spans):
                yield Fault.warning("idle", index.root, text)


def _check_column(where: object, feature: str, values: np.ndarray, stated: Stated) -> Iterator[Fault]:
    if stale := stale_moments({feature: values}, {feature: stated}).get(feature):
        yield stale_fault(where, feature, stale)
    elif "count" in stated and stated["count"].tolist() != [len(values)]:
        yield stale_fault(where, feature, "count")
    elif plausibility.is_robot_signal(feature):
        quantile = _stale_quantile(values, stated)
        if quantile is not None:
            yield Fault.warning("quantiles", where, f"`{quantile}` of `{feature}` is not the dataset's true quantile")


def check_cameras_overall(
    index: DatasetIndex, episodes: Sequence[IndexedEpisode], stated: Mapping[str, Stated]
) -> Iterator[Fault]:
    """Checks the cameras in `stats.json` against the episodes' statistics, which are checked against the pixels."""
    by_episode = [index.statistics(episode, index.video_keys) for episode in episodes]
    for key in index.video_keys:
        for name, actual in _pooled([stored[key] for stored in by_episode]).items():
            value = stated.get(key, {}).get(name, actual)
            if value.shape != actual.shape or not np.allclose(value, actual, rtol=0, atol=0.01):
                yield stale_fault(index.root / "meta/stats.json", key, name)


def _pooled(parts: Sequence[Stated]) -> Stated:
    """The mean and deviation of all `parts` together. Empty unless each states its own, and a count."""
    if not parts or not all(part.keys() >= {"mean", "std", "count"} for part in parts):
        return {}
    widths = {len(part[name]) for part in parts for name in ("mean", "std")}
    if len(widths) > 1 or not all(len(part["count"]) == 1 and part["count"][0] > 0 for part in parts):
        return {}
    means = np.array([part["mean"] for part in parts])
    deviations = np.array([part["std"] for part in parts])
    weights = np.array([part["count"][0] for part in parts])
    mean = np.average(means, axis=0, weights=weights)
    return {"mean": mean, "std": np.sqrt(np.average(deviations**2 + (means - mean) ** 2, axis=0, weights=weights))}
