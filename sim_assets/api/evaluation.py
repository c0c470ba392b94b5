"""The public functions that evaluate policies. Import them from `sim_assets.api`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sim_assets.api.simulators import open_simulators
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import resolve
from sim_assets.common.progress import Progress, silent
from sim_assets.common.textfiles import read_yaml, validate
from sim_assets.evaluation.comparing import Comparison, compare_evaluations
from sim_assets.evaluation.options import DEFAULT_EPISODES, DEFAULT_SEED, DEFAULT_TIMEOUT_S, EvaluationOptions
from sim_assets.evaluation.run import evaluate_policy
from sim_assets.recipes.render_options import Looks


def evaluate(
    output: Path | str,
    *,
    policy: Path | str,
    dataset: Path | str | None = None,
    family: str | None = None,
    scene: Path | str | None = None,
    controller: Path | str | None = None,
    tasks: int = 1,
    episodes: int = DEFAULT_EPISODES,
    seed: int = DEFAULT_SEED,
    max_steps: int | None = None,
    profile: Path | str | None = None,
    backend: str | None = None,
    cameras: Sequence[str] | None = None,
    resolution: Sequence[int] | None = None,
    vary: Sequence[str] | None = None,
    ranges: Path | str | None = None,
    keep_episodes: bool = False,
    policy_python: Path | str | None = None,
    policy_timeout_s: float = DEFAULT_TIMEOUT_S,
    simulator: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Runs a policy in closed loop, and writes the result with a video of each rollout.

    Args:
        output: A new or empty folder, or an earlier evaluation, which is replaced.
        policy: A LeRobot checkpoint's folder, or `FILE.py` or `FILE.py:CLASS` for a class with `act(observation)`.
        dataset: The dataset that it was trained on, which decides what it is given. By default, what it names.
        family: A built-in family; with `scene`, any name. By default the scene's, the dataset's or `cube_transport`.
        scene: Your own MJCF file. It needs `controller`.
        controller: `FILE.py` or `FILE.py:CLASS`, which resets the scene and judges it. Its `plan` is not used.
        tasks: How many tasks of the family take turns.
        episodes: How many rollouts, in all.
        seed: Decides, with the task and the draw, all that is random.
        max_steps: The most actions of a rollout. By default the controller's limit, or 10 s for a built-in family.
        profile: A render profile's name, or its YAML file. By default the dataset's, or else the back end's own.
        backend: The renderer. By default the profile's.
        cameras: Without a dataset, the cameras to give. By default as for `collect`.
        resolution: Their height and width, unless sim_assets rendered the pictures of the dataset.
        vary: What each rollout gets its own look of, among `lights`, `materials` and `cameras`.
        ranges: A YAML file with the ranges of those looks, as under a recipe's `variants`.
        keep_episodes: Whether each rollout is also stored as a source episode.
        policy_python: The policy's interpreter. By default, this one.
        policy_timeout_s: How long the policy may take to load, or to answer.
        simulator: Keys of `simulators.<backend>`, such as `python` or `workers`. They win over the home's settings.
        progress: Called with a label, the number of rollouts done and their total.

    Returns:
        What `evaluate --json` prints. A rollout in which the policy or the simulator failed has an `error`.

    Raises:
        SimAssetsError: If the arguments conflict, the policy cannot be loaded or cannot be given what it was trained
            on, or `output` holds other files.
    """
    paths = {
        "policy": policy,
        "dataset": dataset,
        "scene": scene,
        "controller": controller,
        "profile": profile,
        "policy_python": policy_python,
    }
    stated = {
        "family": family,
        "tasks": tasks,
        "episodes": episodes,
        "seed": seed,
        "max_steps": max_steps,
        "backend": backend,
        "cameras": cameras,
        "resolution": resolution,
        "looks": _looks(vary, ranges),
        "keep_episodes": keep_episodes,
        "policy_timeout_s": policy_timeout_s,
        **{key: str(path) for key, path in paths.items() if path is not None},
    }
    options = validate(EvaluationOptions, stated, "evaluate")
    folder = resolve(output)
    with open_simulators(simulator) as simulators:
        result = evaluate_policy(options, folder, simulators, progress=progress).model_dump(mode="json")
    for row in result["rollouts"]:
        row |= {key: str(folder / row[key]) for key in ("video", "episode") if row[key]}
    return {"output": str(folder), **result}


def compare(a: Path | str, b: Path | str) -> Comparison:
    """Compares two evaluations on the scenes that both have.

    Args:
        a: The folder of the one to compare against.
        b: The other's.

    Returns:
        What `compare --json` prints. `difference` is the success rate of `b` less that of `a`.

    Raises:
        SimAssetsError: If either is no evaluation, or they have no scene in common.
    """
    return compare_evaluations(resolve(a), resolve(b))


def _looks(vary: Sequence[str] | None, ranges: Path | str | None) -> Looks | None:
    looks = None
    if ranges is not None:
        path = resolve(ranges)
        if not path.is_file():
            raise SimAssetsError(f"{path}: no such file. Name a YAML file with the ranges of looks.")
        looks = validate(Looks, read_yaml(path) or {}, path)
        if looks.materials.textures:
            folder = path.parent / Path(looks.materials.textures).expanduser()
            looks = looks.model_copy(update={"materials": looks.materials.model_copy(update={"textures": str(folder)})})
    if not vary:
        return looks
    return validate(Looks, (looks.model_dump() if looks else {}) | {"vary": vary}, "--vary")
