"""Lowering an episode's rate by a whole factor k.

Row j has observation jk, and the last command before observation (j + 1)k. A shorter last interval ends with the last
command.
"""

from dataclasses import replace

import numpy as np

from sim_assets.episodes.adjusting import with_rows
from sim_assets.episodes.model import Episode
from sim_assets.recipes.shape import DoesNotFit, Shape

_OF_THE_COMMAND = ("actions_commanded", "target_observation_id")


def rate_factor(episode: Episode, shape: Shape, is_absolute: bool) -> int:
    fps = shape.fps or episode.fps
    setting = shape.setting("fps" if shape.recipe.fps else "like")
    if episode.fps % fps:
        rates = [str(rate) for rate in range(episode.fps, 0, -1) if episode.fps % rate == 0]
        raise DoesNotFit(
            f"It has {episode.fps} rows a second, and {setting} asks for {fps}. A rate can only be lowered by a whole "
            f"factor: to {', '.join(rates)}."
        )
    if fps != episode.fps and not is_absolute:
        raise DoesNotFit(
            f"{setting} lowers its rate from {episode.fps} to {fps}, which is right only for absolute targets, and its "
            f"action ({episode.action.meaning or episode.action.source}) is not known to be one. Choose absolute "
            f"commands with {shape.setting('action.from')}, or set {shape.setting('action.absolute')} if these are."
        )
    return episode.fps // fps


def last_of_each(values: np.ndarray, factor: int) -> np.ndarray:
    """The last value of each interval."""
    return values[np.minimum(np.arange(0, len(values), factor) + factor, len(values)) - 1]


def sum_of_each(values: np.ndarray, factor: int) -> np.ndarray:
    return np.add.reduceat(values, np.arange(0, len(values), factor))


def slowed(episode: Episode, factor: int) -> Episode:
    if factor == 1:
        return episode
    seen = with_rows(episode, range(0, episode.length, factor))
    columns = dict(seen.columns) | {name: last_of_each(episode.columns[name], factor) for name in _OF_THE_COMMAND}
    columns["command_issued"] = sum_of_each(episode.columns["command_issued"].astype(int), factor) > 0
    action = replace(episode.action, values=last_of_each(episode.action.values, factor))
    return replace(seen, fps=episode.fps // factor, action=action, columns=columns)
