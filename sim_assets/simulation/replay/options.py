"""What can be asked of one replay."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sim_assets.simulation.options import DriftTolerances
from sim_assets.simulation.scenes.base import StoredScene
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.worker.messages import ControllerFile


@dataclass(frozen=True)
class ReplayOptions:
    env_config: Literal["recorded", "current"] = "recorded"
    measures_drift: bool = True
    tolerances: DriftTolerances | float = field(default_factory=DriftTolerances)
    """A number is one limit for every value, as in RoboLab."""
    controller: ControllerFile | None = None
    cameras: Sequence[str] | None = None
    """For the video. By default the profile's first."""
    profile: Path | str | None = None
    num_envs: int = 1
    subtasks: bool = True
    stage: OwnStage | None = None
    scene: StoredScene | None = None
    """Instead of the recorded one."""
