"""The supported Python interface; docs/python.md describes it. Every other module is internal."""

from sim_assets.api.simulation import collect, debug_views, drift, render, replay
from sim_assets.common.errors import EpisodeProblem, SimAssetsError
from sim_assets.datasets.standalone import to_lerobot
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.formats import read_episode
from sim_assets.episodes.formats.source.recorder import Observation, Recorder
from sim_assets.episodes.model import Episode, ReadOptions
from sim_assets.exports.standalone import export
from sim_assets.qa.standalone import diff_gifs, qa
from sim_assets.stages.tracing import trace
from sim_assets.validation import validate

__all__ = [
    "Episode",
    "EpisodeProblem",
    "Observation",
    "ReadOptions",
    "Recorder",
    "SimAssetsError",
    "collect",
    "debug_views",
    "diff_gifs",
    "drift",
    "export",
    "find_episodes",
    "qa",
    "read_episode",
    "render",
    "replay",
    "to_lerobot",
    "trace",
    "validate",
]
