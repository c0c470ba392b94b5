"""An evaluation's folder, and its `evaluation.json`."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import read_json_object, validate

FORMAT_VERSION = 1
RESULT = "evaluation.json"
VIDEOS = "videos"
EPISODES = "episodes"
OWN_FILES = (f"{VIDEOS}/task_*.mp4", f"{EPISODES}/*/task_*/attempt_*")


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class RolloutRow(_Record):
    seed: int
    task: int
    draw: int
    """With the family, these three decide the scene."""
    prompt: str | None
    success: bool
    reason: str
    error: str | None
    steps: int
    subtasks: dict[str, bool]
    hazards: dict[str, bool]
    video: str | None
    episode: str | None
    """Both start at the evaluation's folder."""


class PolicyRecord(_Record):
    kind: Literal["lerobot", "file"]
    path: str
    name: str | None
    """A checkpoint's type, or the class that was named."""
    digest: str
    files: list[str] = []
    """Those that a class says it loads."""


class DatasetRecord(_Record):
    name: str
    version: str
    fingerprint: str
    path: str


class Conditions(_Record):
    """All besides the policy and the seeds that decides a result."""

    family: str
    scene: str | None
    controller: str | None
    """Both are digests, and None for a built-in family."""
    action_hz: float
    max_steps: int
    backend: str
    profile: dict[str, Any]
    new_cameras: list[dict[str, Any]] = []
    """Those that the dataset's recipe placed."""
    looks: dict[str, Any] | None


class Evaluation(_Record):
    format_version: int = FORMAT_VERSION
    policy: PolicyRecord
    dataset: DatasetRecord | None
    episodes: int
    successes: int
    success_rate: float
    interval: tuple[float, float]
    errors: int
    subtasks: dict[str, float]
    hazards: dict[str, float]
    conditions: Conditions
    runtime: dict[str, Any]
    warnings: list[str]
    rollouts: list[RolloutRow]


def read_evaluation(path: Path) -> Evaluation:
    """`path` is an evaluation's folder, or the file in it."""
    file = path if path.is_file() else path / RESULT
    if not file.is_file():
        raise SimAssetsError(f"{path}: has no {RESULT}. Name a folder that `sim-assets evaluate` wrote.")
    document = read_json_object(file)
    if "format_version" in document:
        require_version(document["format_version"], FORMAT_VERSION, file)
    return validate(Evaluation, document, file)
