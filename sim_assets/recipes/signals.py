"""Finding the recorded signals that a recipe names, and reading their numbers."""

import difflib
import math

import numpy as np

from sim_assets.episodes.model import Episode
from sim_assets.episodes.signals import Series
from sim_assets.recipes.shape import DoesNotFit

MAX_VALUES = 65_536
"""In one row of a numeric feature."""
_LISTED = 40


def find_signal(episode: Episode, names: list[str], setting: str) -> Series:
    """The first of `names` that the episode has, among its recorded signals or its known features."""
    for name in names:
        for offered in (episode.signals, episode.features):
            if name in offered:
                return offered[name]
    known = list(dict.fromkeys([*episode.signals, *episode.features]))
    nearest = difflib.get_close_matches(names[0], known, _LISTED, cutoff=0)
    more = ", …" if len(known) > _LISTED else ""
    raise DoesNotFit(
        f"It has no signal `{names[0]}`. In {setting}, choose among: {', '.join(nearest) or 'none'}{more}."
    )


def require_numbers(series: Series, name: str, setting: str) -> None:
    if series.dtype.kind not in "biuf":
        raise DoesNotFit(f"`{name}` holds no numbers. Choose another signal in {setting}.")
    if not 0 < math.prod(series.shape) <= MAX_VALUES or len(series.shape) > 5:
        raise DoesNotFit(
            f"A row of `{name}` has the shape {series.shape}, and a feature takes 1 to {MAX_VALUES:,} values in up to "
            f"5 dimensions. Choose another signal in {setting}; pictures come with `cameras` and `features`."
        )


def require_finite(values: np.ndarray, name: str) -> None:
    bad_rows = np.flatnonzero(~np.isfinite(values).reshape(len(values), -1).all(axis=1))
    if len(bad_rows):
        raise DoesNotFit(
            f"`{name}` holds NaN or infinity in {len(bad_rows):,} of its {len(values):,} rows. Leave that signal out "
            "of the recipe, or cut those rows with `sim-assets edit --keep`."
        )


def dimension_names(series: Series, name: str) -> tuple[str, ...]:
    """One for each value of a row: the recorded ones, or else the signal's own name with a number."""
    width = math.prod(series.shape)
    if series.names is not None and len(series.names) == width:
        return series.names
    leaf = name.rpartition("/")[2]
    return (leaf,) if width == 1 else tuple(f"{leaf}_{index}" for index in range(width))
