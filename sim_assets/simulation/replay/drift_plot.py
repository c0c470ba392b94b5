"""Drift over time, as a picture."""

from collections.abc import Mapping

import numpy as np

from sim_assets.media import plots
from sim_assets.media.pictures import png_bytes

_SIZE = (620, 260)
_NAMED_FIELDS = 6
_LOWEST_LEVEL = -4
_LARGEST_MULTIPLE = 1e6


def plot_drift(curves: Mapping[str, np.ndarray]) -> bytes:
    """A PNG of each field as a multiple of its tolerance, on a logarithmic scale. The six largest are named."""
    levels = {
        name: np.log10(np.clip(np.nan_to_num(curve, nan=_LARGEST_MULTIPLE), 10.0**_LOWEST_LEVEL, _LARGEST_MULTIPLE))
        for name, curve in curves.items()
    }
    lines = []
    for rank, name in enumerate(sorted(levels, key=lambda name: -levels[name].max())):
        points = list(enumerate(levels[name].tolist()))
        if rank < _NAMED_FIELDS and levels[name].max() > _LOWEST_LEVEL:
            lines.append(plots.Line(points, plots.COLOURS[rank], name))
        else:
            lines.append(plots.Line(points, plots.GREY))
    title = "Drift, as a multiple of each field's tolerance"
    if all(line.name is None for line in lines):
        title += ". No field drifts."

    last_step = max([1, *(len(curve) - 1 for curve in levels.values())])
    steps = np.linspace(0, last_step, 7).round().astype(int).tolist()
    highest = int(max([1, *(np.ceil(curve.max()) for curve in levels.values())]))
    multiples: dict[float, str] = {level: f"{10.0**level:g}" for level in range(_LOWEST_LEVEL, highest + 1)}
    plot = plots.Plot(
        _SIZE,
        plots.Axis(0, last_step, {step: str(step) for step in steps}),
        plots.Axis(_LOWEST_LEVEL, highest, multiples | {_LOWEST_LEVEL: "0", 0: "tolerance"}),
        lines,
        title=title,
        x_title="step",
        limit=0,
    )
    return png_bytes(plots.as_image(plot))
