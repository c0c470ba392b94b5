"""The supported Python interface; docs/reference/python.md describes it. Every other module is internal.

Each name is imported at its first use, so that a command or a script loads only the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sim_assets.api.demos import qa_demos
    from sim_assets.api.evaluation import compare, evaluate
    from sim_assets.api.simulation import collect, debug_views, drift, render, replay
    from sim_assets.common.errors import EpisodeProblem, SimAssetsError
    from sim_assets.datasets.standalone import to_lerobot
    from sim_assets.episodes.discovery import find_episodes
    from sim_assets.episodes.formats import read_episode
    from sim_assets.episodes.formats.source.recorder import Observation, Recorder
    from sim_assets.episodes.model import Episode, ReadOptions
    from sim_assets.episodes.signals import Series
    from sim_assets.exports.standalone import export
    from sim_assets.qa.standalone import diff_gifs, qa
    from sim_assets.stages.graph.promoting import promote_golden
    from sim_assets.stages.graph.publishing import publish
    from sim_assets.stages.graph.tracing import trace
    from sim_assets.validation import validate

__all__ = [
    "Episode",
    "EpisodeProblem",
    "Observation",
    "ReadOptions",
    "Recorder",
    "Series",
    "SimAssetsError",
    "collect",
    "compare",
    "debug_views",
    "diff_gifs",
    "drift",
    "evaluate",
    "export",
    "find_episodes",
    "promote_golden",
    "publish",
    "qa",
    "qa_demos",
    "read_episode",
    "render",
    "replay",
    "to_lerobot",
    "trace",
    "validate",
]
_MODULES = {
    "Episode": "sim_assets.episodes.model",
    "EpisodeProblem": "sim_assets.common.errors",
    "Observation": "sim_assets.episodes.formats.source.recorder",
    "ReadOptions": "sim_assets.episodes.model",
    "Recorder": "sim_assets.episodes.formats.source.recorder",
    "Series": "sim_assets.episodes.signals",
    "SimAssetsError": "sim_assets.common.errors",
    "collect": "sim_assets.api.simulation",
    "compare": "sim_assets.api.evaluation",
    "debug_views": "sim_assets.api.simulation",
    "diff_gifs": "sim_assets.qa.standalone",
    "drift": "sim_assets.api.simulation",
    "evaluate": "sim_assets.api.evaluation",
    "export": "sim_assets.exports.standalone",
    "find_episodes": "sim_assets.episodes.discovery",
    "promote_golden": "sim_assets.stages.graph.promoting",
    "publish": "sim_assets.stages.graph.publishing",
    "qa": "sim_assets.qa.standalone",
    "qa_demos": "sim_assets.api.demos",
    "read_episode": "sim_assets.episodes.formats",
    "render": "sim_assets.api.simulation",
    "replay": "sim_assets.api.simulation",
    "to_lerobot": "sim_assets.datasets.standalone",
    "trace": "sim_assets.stages.graph.tracing",
    "validate": "sim_assets.validation",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
