"""Finding the dataset version that a policy was trained on, and refusing a checkpoint or a scene that differs."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import counted
from sim_assets.common.paths import resolve
from sim_assets.common.textfiles import read_json_object
from sim_assets.datasets import lineage
from sim_assets.datasets.versions import FOLDER, Versions
from sim_assets.evaluation.checkpoints import Checkpoint
from sim_assets.evaluation.setting import Setting
from sim_assets.evaluation.training import BY_HAND, Training, read_training
from sim_assets.simulation.draws import controller_change
from sim_assets.simulation.worker.messages import Document, RolloutStart

_NAME_IT = "With --dataset, name the version that it was trained on."
_STATISTICS = "meta/stats.json"
_SAME_SCENE = "Use a scene and a controller like those that the dataset was recorded with."


def versions_named_by(checkpoint: Checkpoint) -> list[Path]:
    """Returns those that it may have been trained on. A dataset's link may have moved on since."""
    if checkpoint.dataset is None:
        raise SimAssetsError(f"{checkpoint.path}: names no dataset folder in train_config.json. {_NAME_IT}")
    starts = [Path.cwd(), *checkpoint.path.parents]  # where the training run may have been started
    named = next((start / checkpoint.dataset for start in starts if (start / checkpoint.dataset).is_dir()), None)
    if named is None:
        raise SimAssetsError(f"{checkpoint.path}: was trained on {checkpoint.dataset}, which is missing. {_NAME_IT}")
    real = resolve(named)
    if not (real / lineage.RECORD).is_file():
        raise SimAssetsError(
            f"{checkpoint.path}: was trained on {named}, which sim-assets did not build, so nothing says what its "
            f"values mean. {BY_HAND}"
        )
    if not named.is_symlink() or real.parent.parent.name != FOLDER:
        return [real]
    return Versions.holding(real).all()


def training_of_class(
    path: Path, trained_on: Path, named: Training | None, family: str | None, warnings: list[str]
) -> Training:
    """For a class that names its dataset. One that the options have `named` wins."""
    if named is None:
        if not trained_on.is_dir():
            raise SimAssetsError(f"{path}: was trained on {trained_on}, which is missing. {_NAME_IT}")
        return read_training(trained_on, family)
    is_there = (trained_on / lineage.RECORD).is_file()
    if is_there and lineage.read_record(trained_on).fingerprint != named.record.fingerprint:
        warnings.append(f"The policy says that it was trained on {trained_on}, but --dataset is {named.root}.")
    return named


def choose_version(
    checkpoint: Checkpoint,
    versions: list[Path],
    means: Mapping[str, np.ndarray],
    family: str | None,
    warnings: list[str],
) -> Training:
    """Goes by the `means` that the checkpoint normalises with, and then by which versions are older than it."""
    alike = [version for version in versions if has_means(version, checkpoint, means)]
    if not alike:
        raise SimAssetsError(
            f"{checkpoint.path}: its statistics are those of no version that {checkpoint.dataset} has now. {_NAME_IT}"
        )
    older = [version for version in alike if _created(version) <= checkpoint.written]
    *others, newest = (read_training(version, family) for version in older or alike)
    names = ", ".join(training.record.version for training in (*others, newest))
    if any(training != newest for training in others):
        raise SimAssetsError(
            f"{checkpoint.path}: fits the numbers of {names} of {checkpoint.dataset}, which differ in what a policy "
            f"sees. {_NAME_IT} They are in {newest.root.parent}."
        )
    if others:
        warnings.append(f"The checkpoint fits {names} of its dataset alike, and the last is reported. {_NAME_IT}")
    return newest


def has_means(version: Path, checkpoint: Checkpoint, means: Mapping[str, np.ndarray]) -> bool:
    """Pictures do not count: training replaces their statistics with ImageNet's."""
    path = version / _STATISTICS
    stated = read_json_object(path, allow_nan=True) if path.is_file() else {}
    for name, mean in means.items():
        own = stated.get(checkpoint.renamed.get(name, name), {}).get("mean")
        if mean.ndim != 1 or own is None:
            continue
        if np.shape(own) != mean.shape or not np.allclose(own, mean, rtol=1e-6, atol=1e-9, equal_nan=True):
            return False
    return True


def _created(version: Path) -> float:
    return datetime.fromisoformat(lineage.read_record(version).created).timestamp()


def fitted_to(checkpoint: Checkpoint, training: Training) -> Training:
    """Returns `training` with only the cameras that the checkpoint takes. Refuses one that needs anything else."""
    interface = training.interface
    given = {view.feature: [3, *view.size] for view in interface.views}
    given[training.state_feature] = [len(interface.state_order or ())]
    for name, shape in checkpoint.inputs.items():
        if name not in given:
            raise SimAssetsError(
                f"{checkpoint.path}: takes `{name}`, but of {training.root} a rollout gives only {', '.join(given)}. "
                "Train on those alone, or name the right --dataset."
            )
        if shape != given[name]:
            raise SimAssetsError(
                f"{checkpoint.path}: takes `{name}` in the shape {shape}, and {training.root} has {given[name]}. "
                f"{_NAME_IT}"
            )
    taken = {training.action_feature: [len(interface.action_order or ())]}
    if checkpoint.outputs != taken:
        raise SimAssetsError(
            f"{checkpoint.path}: gives {checkpoint.outputs}, and {training.root} has {taken}. {_NAME_IT}"
        )
    views = tuple(view for view in interface.views if view.feature in checkpoint.inputs)
    return replace(training, interface=replace(interface, views=views))


def at_rate_of(training: Training, setting: Setting, start: RolloutStart) -> Setting:
    """Slows the controller, which `start` has at its own rate, to that of a dataset that was recorded elsewhere."""
    action_hz = start["manifest"]["action_hz"]
    if action_hz % training.fps:
        raise SimAssetsError(
            f"{training.root}: has {training.fps} rows a second, and the controller acts {action_hz:g} times. "
            "Set its `action_hz` to the rate of the recordings."
        )
    return replace(setting, interface=replace(setting.interface, rate_factor=int(action_hz // training.fps)))


def require_same_robot(training: Training, start: RolloutStart) -> None:
    """Refuses a scene or a controller whose values mean something else than the recording's."""
    interface = training.interface
    recorded = _terms(training.recording.manifest) if training.recording else {}
    present = _terms(start["manifest"])
    present["rate in Hz"] *= interface.rate_factor
    robot = start["observed"]["robot"]
    recorded["number of state values"] = len(interface.state_order or ())
    present["number of state values"] = sum(robot[field].size for field in interface.state_fields if field in robot)
    if start["action_width"] is not None:
        recorded["number of action values"] = len(interface.action_order or ())
        present["number of action values"] = start["action_width"]
    for term, value in recorded.items():
        if term in present and present[term] != value:
            raise SimAssetsError(
                f"{training.root}: was recorded with the {term} {value}, and this scene and controller have "
                f"{present[term]}. {_SAME_SCENE}"
            )


def cautions(training: Training, setting: Setting) -> list[str]:
    """Returns warnings of what may be meant, but changes what a result says."""
    if training.recording is None:
        height, width = setting.first.profile.size
        return [
            "The dataset was recorded elsewhere, so check that its states and actions mean the same in this scene, "
            f"and that its pictures had the shape of {height} × {width} before any resize (--resolution)."
        ]
    found = []
    draw = setting.first
    seed = draw.collection.seed
    if seed in training.seeds:
        found.append(f"The dataset was collected with seed {seed} too, so the policy has seen these very scenes.")
    recorded = training.recording.manifest.get("configuration") or {}
    if recorded.get("scene_digest") != draw.configuration["scene_digest"]:
        found.append(f"The scene is another, or another version, than that of {training.recording.folder}.")
    elif "script" in recorded and (file := controller_change(recorded["script"].get("controller"), draw.controller)):
        found.append(
            f"{file} has changed since {training.recording.folder} was recorded, so the state, the actions or success "
            "may mean something else."
        )
    tasks = {setting.draw(number).task_name for number in range(min(setting.options.tasks, setting.options.episodes))}
    if training.tasks and tasks != training.tasks:
        found.append(
            f"The dataset has {counted(len(training.tasks), 'task')} of {training.family}, and the rollouts cover "
            f"{len(tasks & training.tasks)} of those and {counted(len(tasks - training.tasks), 'other')}. "
            "Set how many take turns with --tasks."
        )
    return found


def _terms(manifest: Document) -> Document:
    """Early recordings name no actuators."""
    configuration = manifest.get("configuration") or {}
    terms = {"joints": manifest.get("joint_names"), "rate in Hz": manifest.get("action_hz")}
    if "actuator_names" in manifest:
        terms["actuators"] = manifest["actuator_names"]
    return terms | {f"`{key}`": configuration.get(key) for key in ("state_mode", "action_space")}
