"""What steers an evaluation, for the command and an asset alike."""

from typing import Annotated

from pydantic import Field

from sim_assets.common.sections import Amount, CameraNames, Count, FolderName, LocalPath, Section, Text, Whole
from sim_assets.recipes.render_options import Looks

DEFAULT_EPISODES = 50
DEFAULT_SEED = 1_000_000
"""Far from the seeds that people collect with."""
DEFAULT_TIMEOUT_S = 300


class EvaluationOptions(Section):
    policy: LocalPath
    """A LeRobot checkpoint's folder, `FILE.py` or `FILE.py:CLASS`."""
    policy_python: Text | None = None
    policy_timeout_s: Annotated[Amount, Field(gt=0, le=1e6)] = DEFAULT_TIMEOUT_S
    dataset: LocalPath | None = None
    """What the policy was trained on. By default, what a checkpoint names."""

    family: FolderName | None = None
    scene: LocalPath | None = None
    controller: Text | None = None
    tasks: Count = 1
    episodes: Annotated[Count, Field(le=100_000)] = DEFAULT_EPISODES
    seed: Whole = DEFAULT_SEED
    max_steps: Count | None = None

    backend: Text | None = None
    profile: Text | None = None
    cameras: CameraNames | None = None
    resolution: Annotated[list[Count], Field(min_length=2, max_length=2)] | None = None
    looks: Looks | None = None
    """The ranges from which each rollout draws a look of its own."""

    keep_episodes: bool = False
