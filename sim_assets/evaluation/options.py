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
    policy_timeout_s: Annotated[Amount, Field(gt=0, le=1e6)] = DEFAULT_TIMEOUT_S
    dataset: LocalPath | None = None
    """What the policy was trained on. By default, what it names itself."""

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
    name: FolderName | None = None
    policy_files: Annotated[str, AfterValidator(_pattern_of_files)] = "*.py"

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
