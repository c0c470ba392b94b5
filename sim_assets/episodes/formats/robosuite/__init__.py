"""robosuite's own demo files, and those built on them: robomimic, MimicGen, RoboCasa and LIBERO."""

from sim_assets.episodes.formats.robosuite.environment import rate_of, settings_of
from sim_assets.episodes.formats.robosuite.model_file import NoModel, model_of
from sim_assets.episodes.formats.robosuite.reader import (
    FORMATS,
    SIMULATOR,
    STATES_FOLLOW_ACTIONS,
    LiberoFormat,
    RobomimicFormat,
    RobosuiteFormat,
    open_demo,
)
from sim_assets.episodes.formats.robosuite.stored import StoredPictures, stored_pictures

__all__ = [
    "FORMATS",
    "SIMULATOR",
    "STATES_FOLLOW_ACTIONS",
    "LiberoFormat",
    "NoModel",
    "RobomimicFormat",
    "RobosuiteFormat",
    "StoredPictures",
    "model_of",
    "open_demo",
    "rate_of",
    "settings_of",
    "stored_pictures",
]
