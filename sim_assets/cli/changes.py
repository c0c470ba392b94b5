"""What a run has withdrawn, and what a dry run foresees, as text."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sim_assets.cli.console import print_json, say
from sim_assets.home.changes import Action, Change

if TYPE_CHECKING:
    from sim_assets.home.layout import Home
    from sim_assets.stages.graph.forecast import Forecast

_MAX_REASONS = 12


def changes_in_words(heading: str, changes: Sequence[Change]) -> Iterator[str]:
    """A count for each asset or dataset, then each reason with the first that it holds for."""
    if not changes:
        return
    counts = Counter(_counted_as(change) for change in changes)
    yield f"\n{heading}: {', '.join(f'{name} {count:,}' for name, count in counts.items())}"
    subjects: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for change in changes:
        subjects[change.reason][change.subject] = None
    for reason, (first, *others) in list(subjects.items())[:_MAX_REASONS]:
        more = f" and {len(others):,} more" if others else ""
        yield f"  {first}{more}: {reason}"
    if len(subjects) > _MAX_REASONS:
        yield f"  and {len(subjects) - _MAX_REASONS:,} other reasons; --json lists them all"


def _counted_as(change: Change) -> str:
    return f"{change.asset}/{change.dataset}" if change.dataset else change.asset


def withdrawn_in_words(changes: Sequence[Change]) -> Iterator[str]:
    return changes_in_words("Withdrawn", changes)


def print_forecast(home: Home, forecast: Forecast, as_json: bool) -> None:
    from sim_assets.cli.summary import print_grouped

    if as_json:
        print_json({"home": home.root, **vars(forecast)})
        return
    say(f"A dry run: nothing in {home.root} is changed.")
    for action in Action:
        for line in changes_in_words(f"Would {action}", [one for one in forecast.changes if one.action == action]):
            say(line)
    if not forecast.changes and not forecast.refused:
        say("\nNothing would be made, redone or withdrawn.")
    if forecast.left_out:
        say("\nWould leave out:")
        print_grouped(
            (f"{one.state} in {one.dataset}" if one.dataset else one.state, one.subject, one.reason)
            for one in forecast.left_out
        )
    if forecast.unknown:
        say("\nOnly the run can tell:")
        for caveat in forecast.unknown:
            say(f"  {caveat}")
