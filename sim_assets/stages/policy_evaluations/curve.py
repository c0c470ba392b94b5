"""The plot of success over checkpoints."""

from collections import defaultdict
from collections.abc import Sequence

from sim_assets.common.names import natural_key
from sim_assets.media.plots import COLOURS, GREY, Axis, Dot, Line, Plot
from sim_assets.stages.policy_evaluations.records import Score

_SIZE = (560, 240)
_TICKS = 6


def success_curve(own: Score, others: Sequence[Score]) -> Plot:
    """A line per training run, that of `own` first and with its intervals. Further runs than colours are left out."""
    runs: defaultdict[str, list[Score]] = defaultdict(list)
    for score in (own, *others):
        runs[score.run].append(score)
    shown = list(runs.values())[: len(COLOURS)]
    scores = [score for run in shown for score in run]
    has_steps = all(score.step is not None for score in scores)
    labels = sorted({score.label for score in scores}, key=natural_key)
    places = {score.label: (score.step or 0) if has_steps else labels.index(score.label) for score in scores}

    lines = []
    dots = []
    for run, colour in zip(shown, COLOURS, strict=False):
        run.sort(key=lambda score: places[score.label])
        sound = [score for score in run if not score.errors]
        lines.append(Line([(places[score.label], score.rate) for score in sound], colour, run[0].run))
        for score in run:
            at = places[score.label], score.rate
            dots.append(Dot(at, GREY if score.errors else colour, 6 if score is own else 3, score.in_words()))
    lines += [Line([(places[score.label], end) for end in score.interval or ()], GREY) for score in shown[0]]

    low = min(places.values())
    high = max(places.values())
    ticks: dict[float, str] = {}
    for label, place in sorted(places.items(), key=lambda item: item[1]):
        if not ticks or place - max(ticks) >= (high - low) / _TICKS:
            ticks[place] = f"{place:,}" if has_steps else label[-10:]
    return Plot(
        _SIZE,
        Axis(low, high, ticks),
        Axis(0, 1, {quarter / 4: f"{quarter / 4:.0%}" for quarter in range(5)}),
        lines,
        dots[::-1],
        title="Success",
        x_title="Training step" if has_steps else "Checkpoint",
    )
