"""Deciding by a jq expression which sound episodes are wanted."""

from collections.abc import Iterable
from typing import Any

from sim_assets.common.errors import EpisodeProblem, InvalidEpisode, SourceUnavailable, UnsuitableOptions
from sim_assets.common.expressions import ExpressionFailed, ExpressionRanAway, evaluate, evaluate_own
from sim_assets.episodes.formats import format_named, read_episode
from sim_assets.episodes.model import Episode, Location, ReadOptions

_MAX_TRIALS = 20


class BrokenRule(UnsuitableOptions):
    """The rule gives no verdict on this episode."""


class RunawayRule(BrokenRule):
    """The rule reached the limit on time or memory. The episodes that follow get this at once."""


def rule_input(episode: Episode) -> dict[str, Any]:
    """The recording's own metadata, plus `episode`, whose keys are the same in every format."""
    location = episode.location
    common = {
        "format": location.format,
        "family": location.family,
        "task": location.task,
        "name": location.name,
        "id": episode.episode_id,
        "length": episode.length,
        "fps": episode.fps,
        "instruction": episode.instruction,
        "success": episode.outcome.success,
        "unsafe": episode.outcome.unsafe,
        "splits": episode.metadata.get("splits", []),
    }
    return {**episode.metadata, "episode": common}


def rejection(episode: Episode, rule: str | None = None, keep_failed: bool = False) -> str | None:
    """Why `rule`, by default the format's own, turns the episode down; None if it is accepted.

    With `keep_failed`, a failure is judged as if it had succeeded. Raises `BrokenRule` where there is no verdict.
    """
    document = rule_input(episode)
    if keep_failed and episode.outcome.success is False:
        document = _as_if_successful(document)
    expression = rule or format_named(episode.location.format).accept
    if verdict(expression, document, episode.location, is_users=bool(rule)):
        return None
    if not rule and episode.outcome.fault:
        return episode.outcome.fault
    return f"The acceptance rule `{expression}` is false."


def try_rule(rule: str, locations: Iterable[Location], options: ReadOptions) -> None:
    """Raises `BrokenRule` if `rule` runs away, or gives a verdict on none of the first episodes that can be read."""
    failures: list[BrokenRule] = []
    for location in locations:
        try:
            rejection(read_episode(location, options), rule)
            return
        except RunawayRule:
            raise
        except BrokenRule as failure:  # in a mixed source, it may be meant for the other episodes
            failures.append(failure)
        except (EpisodeProblem, SourceUnavailable):
            continue
        if len(failures) == _MAX_TRIALS:
            break
    if failures:
        raise failures[0]


def _as_if_successful(document: dict[str, Any]) -> dict[str, Any]:
    succeeded = {"success": True}
    result = document.get("result")
    if not isinstance(result, dict):
        result = {}
    return document | succeeded | {"result": result | succeeded, "episode": document["episode"] | succeeded}


def verdict(
    expression: str, document: dict[str, Any], location: Location, *, is_users: bool, setting: str = "`accept`"
) -> bool:
    """Raises `BrokenRule`, which tells the user to correct `setting`, unless the rule gives one true or false."""
    rule = f"The {'acceptance rule' if setting == '`accept`' else 'rule'} `{expression}`"
    evaluator = evaluate if is_users else evaluate_own
    try:
        results = evaluator(expression, document, max_results=2)
    except ExpressionRanAway as cause:
        raise RunawayRule(f"{rule} was stopped: {cause}. Correct {setting}.") from None
    except ExpressionFailed as cause:
        if str(cause).startswith("parse error"):  # such as half of a surrogate pair
            raise InvalidEpisode(f"{location}: its metadata cannot be read ({cause}). Correct it.") from None
        raise BrokenRule(f"{rule} failed: {cause}. Correct {setting}.") from None
    if len(results) != 1 or not isinstance(results[0], bool):
        raise BrokenRule(
            f"{rule} must give one true or false, but gave {str(results)[:80]}. "
            f"Correct {setting}, for example by comparing with `== true`."
        )
    return results[0]
