"""Drift over time, as a picture."""

import io
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 30, 620, 260
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_LOWEST = -4


def plot_drift(curves: Mapping[str, np.ndarray], title: str = "Drift") -> bytes:
    """A PNG of each field as a multiple of its tolerance, on a logarithmic scale. The six largest are named."""
    levels = {
        name: np.log10(np.clip(np.nan_to_num(each, nan=1e6), 10.0**_LOWEST, 1e6)) for name, each in curves.items()
    }
    order = sorted(levels, key=lambda name: -levels[name].max())
    named = [name for name in order if levels[name].max() > _LOWEST][: len(_COLOURS)]
    highest = int(max([1, *(np.ceil(each.max()) for each in levels.values())]))
    last = max([1, *(len(each) - 1 for each in levels.values())])
    image = Image.new("RGB", (_LEFT + _WIDTH + 30, _TOP + _HEIGHT + 46 + 17 * max(1, len(named))), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(13)

    def point(step: float, level: float) -> tuple[float, float]:
        return _LEFT + _WIDTH * step / last, _TOP + _HEIGHT * (highest - level) / (highest - _LOWEST)

    draw.text((_LEFT, 7), f"{title}, as a multiple of each field's tolerance", "black", font)
    for level in range(_LOWEST, highest + 1):
        draw.line([point(0, level), point(last, level)], "#e2e2e2" if level else "black")
        label = "tolerance" if not level else "0" if level == _LOWEST else f"{10.0**level:g}"
        draw.text((_LEFT - 6, point(0, level)[1]), label, "black", font, anchor="rm")
    for step in np.unique(np.linspace(0, last, 7).round().astype(int)):
        draw.text((point(step, 0)[0], _TOP + _HEIGHT + 6), str(step), "black", font, anchor="mt")
    draw.text((_LEFT + _WIDTH / 2, _TOP + _HEIGHT + 22), "step", "black", font, anchor="mt")
    for name in reversed(order):
        colour = _COLOURS[named.index(name)] if name in named else "#a8a8a8"
        draw.line([point(*each) for each in enumerate(levels[name].tolist())], colour, 2)
    for position, name in enumerate(named or ["No field drifts."]):
        top = _TOP + _HEIGHT + 40 + 17 * position
        draw.rectangle((_LEFT, top + 6, _LEFT + 16, top + 9), _COLOURS[position] if named else "#a8a8a8")
        draw.text((_LEFT + 22, top), " ".join(name.split()), "black", font)
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()
