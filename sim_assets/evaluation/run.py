"""The step: evaluates one policy into one folder."""

from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from pathlib import Path

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest
from sim_assets.common.paths import resolve
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import refuse_inside, require_replaceable, staged_directory
from sim_assets.common.textfiles import json_bytes
from sim_assets.common.versions import using
from sim_assets.evaluation import matching
from sim_assets.evaluation.checkpoints import Checkpoint
from sim_assets.evaluation.intervals import rate_interval
from sim_assets.evaluation.options import EvaluationOptions
from sim_assets.evaluation.policies import PolicyFile, PolicyProcesses, find_policy
from sim_assets.evaluation.results import (
    OWN_FILES,
    RESULT,
    Conditions,
    DatasetRecord,
    Evaluation,
    PolicyRecord,
    RolloutRow,
)
from sim_assets.evaluation.rollouts import Contestant, Rollout
from sim_assets.evaluation.setting import Setting, family_named_by, require_compatible
from sim_assets.evaluation.training import Training, read_training
from sim_assets.evaluation.worker.service import Loaded
from sim_assets.simulation.pool import pooled
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.worker.messages import RolloutStart

_USUAL_WORKERS = 4
"""Each has a copy of the policy, and all share the card."""


def evaluate_policy(
    options: EvaluationOptions, output: Path, simulators: Simulators, root: Path = Path(), progress: Progress = silent
) -> Evaluation:
    """Runs every rollout anew, and replaces an earlier evaluation at `output`. The options' paths start at `root`.

    Raises `SimAssetsError` before the first rollout if the policy cannot be given what it was trained on.
    """
    policy = find_policy(options.policy, root)
    require_compatible(options)
    refuse_inside(output, policy.path)
    require_replaceable(output, RESULT, OWN_FILES)
    named = None
    versions = []
    if options.dataset:
        named = read_training(resolve(root / Path(options.dataset).expanduser()), family_named_by(options))
    elif isinstance(policy, Checkpoint):
        versions = matching.versions_named_by(policy)

    warnings: list[str] = []
    progress("Loading the policy", 0, options.episodes)
    with closing(PolicyProcesses(options, root, simulators, _USUAL_WORKERS)) as processes:
        with processes.borrowed() as process:
            loaded = process.ready(policy)
        record = _policy_record(policy, loaded)
        training = named
        if isinstance(policy, Checkpoint):
            training = _training_of(policy, loaded, named, versions, options, warnings)
        elif loaded["trained_on"]:
            trained_on = resolve(loaded["trained_on"])
            training = matching.training_of_class(policy.path, trained_on, named, family_named_by(options), warnings)
        setting = Setting.of(options, training, root)
        contestant = Contestant(policy, f"evaluation of {record.digest}", training.state_feature if training else None)
        start = setting.begin(setting.first, contestant.name, simulators)
        if training and training.recording is None:
            setting = matching.at_rate_of(training, setting, start)
            start = setting.begin(setting.first, contestant.name, simulators)
        if training:
            refuse_inside(output, training.root)
            matching.require_same_robot(training, start)
            warnings += matching.cautions(training, setting)
        warnings += setting.look_warnings(simulators)

        with using(training.root) if training else nullcontext(), staged_directory(output) as staging:
            rows = _roll_out(setting, contestant, processes, simulators, staging, progress)
            if not _is_unchanged(policy, loaded, record):
                warnings.append(
                    f"{policy.path}: changed or went while it was evaluated, so some rollouts may be another policy's. "
                    "Evaluate a copy that stays as it is."
                )
            successes = sum(row.success for row in rows)
            evaluation = Evaluation(
                policy=record,
                dataset=_dataset_record(training) if training else None,
                episodes=len(rows),
                successes=successes,
                success_rate=successes / len(rows),
                interval=rate_interval(successes, len(rows)),
                errors=sum(row.error is not None for row in rows),
                subtasks=_rates([row.subtasks for row in rows]),
                hazards=_rates([row.hazards for row in rows]),
                conditions=_conditions(setting, start),
                runtime=start["manifest"]["runtime"],
                warnings=warnings,
                rollouts=rows,
            )
            (staging / RESULT).write_bytes(json_bytes(evaluation.model_dump(), indent=2))
    return evaluation


def _training_of(
    checkpoint: Checkpoint,
    loaded: Loaded,
    named: Training | None,
    versions: list[Path],
    options: EvaluationOptions,
    warnings: list[str],
) -> Training:
    if named and not matching.has_means(named.root, checkpoint, loaded["means"]):
        warnings.append(f"The checkpoint normalises with other statistics than those of {named.root}.")
    training = named or matching.choose_version(
        checkpoint, versions, loaded["means"], family_named_by(options), warnings
    )
    return matching.fitted_to(checkpoint, training)


def _roll_out(
    setting: Setting,
    contestant: Contestant,
    processes: PolicyProcesses,
    simulators: Simulators,
    folder: Path,
    progress: Progress,
) -> list[RolloutRow]:
    def roll_out(number: int) -> RolloutRow:
        with processes.borrowed() as process:
            return Rollout(setting, setting.draw(number), contestant, process, simulators).run(folder)

    count = setting.options.episodes
    backend = setting.first.backend
    workers = min(count, simulators.workers(backend, usual=min(_USUAL_WORKERS, backend.usual_workers)))
    if workers > 1:
        simulators.worker(backend).close()  # the pool has its own
    rows: list[RolloutRow] = []
    progress("Evaluating", 0, count)
    with pooled(roll_out, range(count), simulators, workers) as results:
        for row in results:
            rows.append(row)
            progress("Evaluating", len(rows), count)
    return rows


def _policy_record(policy: PolicyFile | Checkpoint, loaded: Loaded) -> PolicyRecord:
    if isinstance(policy, Checkpoint):
        return PolicyRecord(kind="lerobot", path=str(policy.path), name=policy.type, digest=policy.digest())
    content = policy.digest(loaded["files"])
    return PolicyRecord(
        kind="file", path=str(policy.path), name=policy.class_name, digest=content, files=loaded["files"]
    )


def _is_unchanged(policy: PolicyFile | Checkpoint, loaded: Loaded, record: PolicyRecord) -> bool:
    """Each worker loads it for itself, and again after a crash. A class without `reset` may do so for each rollout."""
    with suppress(SimAssetsError, OSError):
        return _policy_record(policy, loaded) == record
    return False


def _dataset_record(training: Training) -> DatasetRecord:
    record = training.record
    return DatasetRecord(
        name=record.name, version=record.version, fingerprint=record.fingerprint, path=str(training.root)
    )


def _conditions(setting: Setting, start: RolloutStart) -> Conditions:
    draw = setting.first
    looks = setting.options.looks
    return Conditions(
        family=draw.collection.family,
        scene=draw.scene.digest if draw.scene else None,
        controller=digest(draw.controller["code"], draw.controller["name"]) if draw.controller else None,
        action_hz=start["manifest"]["action_hz"],
        max_steps=start["max_steps"],
        backend=draw.backend.name,
        profile=draw.profile.model_dump(exclude={"rgb_encoding"}),
        new_cameras=[dict(camera) for camera in setting.interface.new_cameras],
        looks=looks.model_dump() if looks else None,
    )


def _rates(rows: Sequence[Mapping[str, bool]]) -> dict[str, float]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: sum(row.get(name, False) for row in rows) / len(rows) for name in names}
