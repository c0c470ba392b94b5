"""Evaluating one checkpoint into its folder of the home, and reading the row back from there."""

import os
import re
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from sim_assets.common.errors import BrokenEnvironment, SimAssetsError, SourceUnavailable
from sim_assets.common.fingerprint import digest
from sim_assets.common.publish import staged_directory
from sim_assets.common.textfiles import json_bytes, read_json_object
from sim_assets.evaluation.results import Evaluation, read_evaluation
from sim_assets.home.checkpoints import Found
from sim_assets.home.evaluated import SCORE
from sim_assets.home.layout import Home
from sim_assets.home.rows import Outcome, Row
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import has_outputs, keeping_outputs, with_outputs
from sim_assets.stages.policy_evaluations.inputs import stamp_of
from sim_assets.stages.policy_evaluations.records import Score

_PLACE = ("path", "run", "label", "step", "stamp")
_SETTINGS_BY_FLAG = {
    "policy-python": "policy_python",
    "policy-timeout": "policy_timeout_s",
    "keep-episodes": "keep_episodes",
    "source-profile": "profile",
    "vary": "looks",
    **{
        name: name for name in ("dataset", "family", "tasks", "scene", "controller", "cameras", "resolution", "backend")
    },
}


def evaluate(step: Step, found: Found, folder: Path, earlier: Row[Score] | None, row: Row[Score]) -> Row[Score]:
    """A refusal is tried again by the next run, since its cause may lie in the interpreter or the dataset."""
    from sim_assets.evaluation.run import evaluate_policy

    if not step.force and (unchanged := if_unchanged(step.home, found, earlier, row)):
        return unchanged
    options = found.watched.options_for(str(found.path))
    if options.dataset and earlier and (version := _version_used_before(step.home, found, earlier.details)):
        options = options.model_copy(update={"dataset": version})

    def progress(label: str, done: int, total: int) -> None:
        step.progress(f"{label} {step.partition}", done, total)

    try:
        with staged_directory(folder) as staging:
            result = evaluate_policy(options, staging, step.context.simulators, step.home.root, progress)
            score = _scored(step.home, found, row.details, result)
            if _digest_now(found, score) != score.digest:
                raise _changed(found)
            (staging / SCORE).write_bytes(json_bytes(asdict(score), indent=2))
    except BrokenEnvironment as error:
        raise BrokenEnvironment(for_settings(error)) from None
    except SourceUnavailable:
        raise
    except (SimAssetsError, FileNotFoundError, PermissionError) as error:
        if stamp_of(found.path, earlier.details.files if earlier else []) != row.details.stamp:
            raise _changed(found) from None
        return keeping_outputs(replace(row, outcome=Outcome.INVALID, reason=for_settings(error), retry=True), earlier)
    return _row_of(step.home, folder, row.key, score, result)


def if_unchanged(home: Home, found: Found, earlier: Row[Score] | None, row: Row[Score]) -> Row[Score] | None:
    """The earlier result, if the checkpoint was only touched, moved or put back."""
    if earlier is None or earlier.folder is None or earlier.details.conditions != row.details.conditions:
        return None
    if not has_outputs(home, earlier) or _digest_now(found, earlier.details) != earlier.details.digest:
        return None
    place = {key: getattr(row.details, key) for key in _PLACE}
    return settled(earlier, replace(earlier.details, deleted=False, **place))


def stored(home: Home, folder: Path, key: str) -> Row[Score] | None:
    """The row of a result that no manifest lists. None if there is no such result, or it is damaged."""
    if not os.path.isfile(folder / SCORE):
        return None
    try:
        return _row_of(home, folder, key, Score(**read_json_object(folder / SCORE)), read_evaluation(folder))
    except (SimAssetsError, TypeError):
        return None


def settled(row: Row[Score], score: Score) -> Row[Score]:
    """`row` with that result standing, whatever became of later attempts."""
    reason = None
    if score.errors:
        reason = f"{score.errors} of its {score.episodes} rollouts ended in an error, the first in: {score.first_error}"
    return replace(
        row,
        details=score,
        outcome=Outcome.WRITTEN,
        reason=reason,
        cause=None,
        fingerprint=digest(score.digest, score.conditions, score.dataset and score.dataset["fingerprint"]),
        trigger=trigger_of(score),
        retry=False,
        kept=False,
    )


def trigger_of(score: Score) -> str:
    return digest(score.path, score.stamp, score.conditions, score.deleted)


def for_settings(error: Exception | str) -> str:
    """The message, with the keys of the settings in place of the flags of `evaluate`."""
    flags = "|".join(_SETTINGS_BY_FLAG)
    return re.sub(rf"(?<!\S)--({flags})\b", lambda flag: f"`checkpoints[].{_SETTINGS_BY_FLAG[flag[1]]}`", str(error))


def _row_of(home: Home, folder: Path, key: str, score: Score, result: Evaluation) -> Row[Score]:
    row = Row(key, key, score, warnings=[for_settings(warning) for warning in result.warnings])
    return settled(with_outputs(row, home, folder, Outcome.WRITTEN, score), score)


def _scored(home: Home, found: Found, planned: Score, result: Evaluation) -> Score:
    files = [os.path.relpath(file, Path(result.policy.path).parent) for file in result.policy.files]
    errors = [for_settings(rollout.error) for rollout in result.rollouts if rollout.error]
    dataset = None
    if result.dataset:
        dataset = result.dataset.model_dump() | {"path": home.stored(Path(result.dataset.path))}
    return replace(
        planned,
        stamp=stamp_of(found.path, files),
        evaluated=datetime.now(UTC).isoformat(),
        digest=result.policy.digest,
        files=files,
        episodes=result.episodes,
        successes=result.successes,
        interval=list(result.interval),
        errors=result.errors,
        first_error=errors[0] if errors else None,
        dataset=dataset,
        named_dataset=found.watched.dataset,
    )


def _digest_now(found: Found, score: Score) -> str | None:
    """None if the policy cannot be read."""
    from sim_assets.evaluation.policies import PolicyFile, find_policy

    try:
        policy = find_policy(str(found.path), Path())
        if isinstance(policy, PolicyFile):
            return policy.digest([os.path.normpath(policy.path.parent / name) for name in score.files])
        return policy.digest()
    except (SimAssetsError, OSError):
        return None


def _version_used_before(home: Home, found: Found, score: Score) -> str | None:
    """A dataset's link moves on, but what the same policy was trained on does not."""
    if score.dataset and score.named_dataset == found.watched.dataset and _digest_now(found, score) == score.digest:
        return str(home.root / score.dataset["path"])
    return None


def _changed(found: Found) -> SourceUnavailable:
    return SourceUnavailable(f"{found.path}: changed or went while it was evaluated. It waits for the next run.")
