"""Naming the object that changed, from a frame's segmentation."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from sim_assets.qa.frames import Pair
from sim_assets.qa.kinds import Family
from sim_assets.qa.loading import OPAQUE, Loaded, NotComparable
from sim_assets.qa.metrics import NO_CLASS
from sim_assets.qa.schema import Cause


def with_object(cause: Cause, changes: Sequence[np.ndarray], kinds: Sequence[Pair]) -> Cause:
    """A local change, with the class that it most likely is of, if one of the frame's `kinds` can name that.

    `changes` has the changed pixels of each kind that failed, colour first. The others are asked before it, since
    they hold no shadows and little noise.
    """
    for pair in kinds:
        if pair.family is not Family.SEGMENTATION:
            continue
        try:
            sides = [load() for load in (pair.captured, pair.golden) if load]
        except NotComparable:
            continue  # that kind's own result says so
        sides = [side for side in sides if side.names and side.values.shape == changes[0].shape]
        for changed in reversed(changes):
            if sides and changed.shape == changes[0].shape and (named := _named(cause, changed, sides[0], sides[-1])):
                return named
    return cause


def _named(cause: Cause, changed: np.ndarray, captured: Loaded, golden: Loaded) -> Cause | None:
    """What an object uncovers changes as much as the object does, but that is a far smaller share of it."""
    left, top, right, bottom = cause["box"]
    inside = np.zeros_like(changed)
    inside[top:bottom, left:right] = changed[top:bottom, left:right]
    now, before = (_pixels_by_name(frame, frame.values) for frame in (captured, golden))
    affected = _pixels_by_name(captured, captured.values[inside]) + _pixels_by_name(golden, golden.values[inside])
    if not affected:
        return None
    name = max(affected, key=lambda name: affected[name] ** 2 / (now[name] + before[name]))
    if affected[name] < 0.1 * inside.sum():
        return None
    if not now[name]:
        fate = "is gone"
    elif not before[name]:
        fate = "is new"
    else:
        fate = "has changed"
    return cause | {"object": name, "evidence": f"`{name}` {fate}. {cause['evidence']}"}


def _pixels_by_name(frame: Loaded, codes: np.ndarray) -> Counter[str]:
    names = frame.names or {}
    pixels: Counter[str] = Counter()
    for code, count in zip(*(values.tolist() for values in np.unique(codes, return_counts=True)), strict=True):
        name = names.get(code, names.get(code | OPAQUE))
        if name is not None and name not in NO_CLASS:
            pixels[name] += count
    return pixels
