"""robosuite's own demo files, and those built on them: robomimic, MimicGen, RoboCasa and LIBERO."""

from sim_assets.episodes.formats.robosuite.environment import rate_of, settings_of
from sim_assets.episodes.formats.robosuite.model_file import NoModel, model_of
from sim_assets.episodes.formats.robosuite.reader import (
    SIMULATOR,
    LiberoFormat,
    RobomimicFormat,
    RobosuiteFormat,
    open_demo,
)

__all__ = [
    "SIMULATOR",
    "LiberoFormat",
    "NoModel",
    "RobomimicFormat",
    "RobosuiteFormat",
    "model_of",
    "open_demo",
    "rate_of",
    "settings_of",
]
