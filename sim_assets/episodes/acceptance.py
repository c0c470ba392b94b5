"""Deciding by a jq expression which sound episodes are wanted."""

from functools import lru_cache
from itertools import islice
from typing import Any

import jq

from sim_assets.common.errors import InvalidEpisode, UnsuitableOptions
from sim_assets.episodes.formats import format_named
from sim_assets.episodes.model import Episode


class BrokenRule(UnsuitableOptions):
    """The rule gives no verdict on this episode."""


@lru_cache(maxsize=64)
def _compiled(rule: str) -> Any:
    return jq.compile(rule)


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
    """Why `rule`, by default the format's own, turns the episode down; None if it is accepted."""
    expression = rule or format_named(episode.location.format).accept
    if keep_failed and episode.outcome.success is False:  # judged as if it had succeeded
        expression = f".success = true | .result.success = true | .episode.success = true | ({expression}\n)"
    try:
        results = list(islice(_compiled(expression).input_value(rule_input(episode)), 2))
    except UnicodeError:
        raise InvalidEpisode(
            f"{episode.location}: its metadata holds text that is not valid Unicode. Correct the text."
        ) from None
    except ValueError as error:
        if "parse error" in str(error):
            raise InvalidEpisode(f"{episode.location}: its metadata cannot be read ({error}). Correct it.") from None
        raise BrokenRule(f"The acceptance rule `{expression}` failed: {error}. Correct `accept`.") from None
    if len(results) != 1 or not isinstance(results[0], bool):
        raise BrokenRule(
            f"The acceptance rule `{expression}` must give one true or false, but gave {str(results)[:80]}. "
            "Correct `accept`, for example by comparing with `== true`."
        )
    if results[0]:
        return None
    return (None if rule else episode.outcome.fault) or f"The acceptance rule `{expression}` is false."
