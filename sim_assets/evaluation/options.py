"""What steers an evaluation, for the command and an asset alike."""

from pathlib import PurePath
from typing import Annotated

from pydantic import AfterValidator, Field

from sim_assets.common.sections import Amount, CameraNames, Count, FolderName, LocalPath, Section, Text, Whole
from sim_assets.recipes.render_options import Looks

DEFAULT_EPISODES = 50
DEFAULT_SEED = 1_000_000
"""Far from the seeds that people collect with."""
DEFAULT_TIMEOUT_S = 300


class _ForAnyPolicy(Section):
    policy_python: Text | None = None
    """The policy's interpreter. By default, that of sim_assets."""
    policy_timeout_s: Annotated[Amount, Field(gt=0, le=1e6)] = DEFAULT_TIMEOUT_S
    """Seconds that the policy may take to load, or to answer."""
    dataset: LocalPath | None = None
    """The dataset version that the policy was trained on. By default, what it names itself."""

    family: FolderName | None = None
    """The task. By default the scene's name, the dataset's only family, or `cube_transport`."""
    scene: LocalPath | None = None
    """Your own MJCF scene."""
    controller: Text | None = None
    """Its controller, as `FILE.py` or `FILE.py:CLASS`."""
    tasks: Count = 1
    """How many tasks take turns. Give the number that you collected: other tasks than the dataset's give a warning."""
    episodes: Annotated[Count, Field(le=100_000)] = DEFAULT_EPISODES
    """Rollouts in all, up to 100,000."""
    seed: Whole = DEFAULT_SEED
    """As for `collect`. The seed of the policy's dataset gives a warning, since it has seen those scenes."""
    max_steps: Count | None = None
    """The most actions of a rollout. By default the controller's `max_steps`, or 10 s for a built-in family."""

    backend: Text | None = None
    """`mujoco` or `mitsuba`. By default, the renderer of the dataset."""
    profile: Text | None = None
    """A built-in profile or a YAML file. By default, the dataset's."""
    cameras: CameraNames | None = None
    """The cameras to render, for a policy that has no dataset."""
    resolution: Annotated[list[Count], Field(min_length=2, max_length=2)] | None = None
    """`[height, width]` to render at. Refused if sim_assets rendered the dataset's pictures, since that decides it."""
    looks: Looks | None = None
    """A look for each rollout. It takes `vary`, `lights`, `materials` and `cameras`, as a recipe's `variants` does."""

    keep_episodes: bool = False
    """Also store each rollout as a source episode. Its `policy` is `evaluation of DIGEST`, so no dataset takes it
    unless your `accept` rule does."""


class EvaluationOptions(_ForAnyPolicy):
    policy: LocalPath
    """A LeRobot checkpoint's folder, `FILE.py` or `FILE.py:CLASS`."""


def _pattern_of_files(pattern: str) -> str:
    parts = PurePath(pattern).parts
    if not pattern.endswith(".py") or pattern.startswith("/") or ".." in parts or "**" in pattern:
        raise ValueError("should match .py files inside the folder, without `**`. Write *.py or */policy.py.")
    return pattern


class WatchedCheckpoints(_ForAnyPolicy):
    """An entry of `checkpoints` in the settings."""

    path: LocalPath
    """A training run's folder, or one above several. It need not exist yet."""
    name: FolderName | None = None
    """What the names of its partitions begin with. Each entry needs its own. By default, the folder's."""
    policy_files: Annotated[str, AfterValidator(_pattern_of_files)] = "*.py"
    """Which files there are policies, such as `*/policy.py`. Names that start with `_` or `.` are not."""

    @property
    def title(self) -> str:
        """What the names of its partitions begin with."""
        path = PurePath(self.path)
        folder = path.parent.name if path.name == "checkpoints" else path.name
        return self.name or folder.lstrip(".") or "checkpoints"

    def options_for(self, policy: str) -> EvaluationOptions:
        return EvaluationOptions(policy=policy, **{key: getattr(self, key) for key in _ForAnyPolicy.model_fields})


def named_apart(entries: list[WatchedCheckpoints]) -> list[WatchedCheckpoints]:
    titles = [entry.title for entry in entries]
    for title in titles:
        if titles.count(title) > 1:
            raise ValueError(f"has two entries called `{title}`. Give one of them another `name`.")
    return entries
