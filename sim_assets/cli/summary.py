"""A home's status as text."""

import shlex
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path

from sim_assets.cli.console import print_table, say
from sim_assets.common.names import counted
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Outcome, Row
from sim_assets.qa.options import PAGE
from sim_assets.stages import (
    action_replays,
    capture_diff_gifs,
    capture_qa_reports,
    captures,
    diff_gifs,
    policy_evaluations,
    published_datasets,
    qa_reports,
    state_renders,
    variant_renders,
)
from sim_assets.stages.base.animations import AnimationStage
from sim_assets.stages.graph.status import Fault, Standing, Status
from sim_assets.stages.policy_evaluations.records import Score

_MAX_LINES = 12
_STATES = (Outcome.ACCEPTED, Outcome.REJECTED, Outcome.INCOMPLETE, Outcome.INVALID, Outcome.FAILED)


def print_status(status: Status, expected: Callable[[Fault], bool] = lambda fault: False) -> None:
    """`expected` tells the faults that were planted on purpose."""
    told = _print_episodes(status)
    _print_datasets(status)
    _print_renders(status)
    _print_published(status)
    _print_qa(status)
    replays = status.tally(action_replays.STAGE).outcomes
    if replays.keys() - {Outcome.SKIPPED}:
        say(f"\nReplays: {_counts(replays)}")
    _print_captures(status)
    _print_evaluations(status)
    _print_unchecked(status)
    _print_faults(status, expected, told)


def _print_episodes(status: Status) -> set[tuple[Partition, str | None]]:
    """Returns the reasons that it has given, by partition."""
    states = Counter[Outcome]()
    warnings = Counter[str]()
    unusual: list[Standing] = []
    for standing in status.standings():
        states[standing.state] += 1
        warnings.update(standing.warnings)
        if standing.reason:
            unusual.append(standing)
    if states:
        say(f"Episodes: {', '.join(f'{states[state]:,} {state}' for state in _STATES if states[state])}")
    elif not status.tally(captures.STAGE).outcomes and not status.tally(policy_evaluations.STAGE).outcomes:
        say("No episodes yet. Add some with `sim-assets run SOURCE`.")
    unusual.sort(key=lambda standing: _STATES.index(standing.state), reverse=True)
    print_grouped(
        (standing.state, f"{standing.partition}/{standing.source.name}", _reason(standing)) for standing in unusual
    )
    _print_warnings([f"warning for {counted(count, 'episode')}: {text}" for text, count in warnings.most_common()])
    _print_warnings([f"warning: {text}" for text in status.warnings()])
    return {(standing.partition, standing.reason) for standing in unusual[:_MAX_LINES]}


def _reason(standing: Standing) -> str:
    is_in_dataset = standing.member is not None and standing.member.outcome == Outcome.INCLUDED
    if is_in_dataset and standing.state not in (Outcome.ACCEPTED, Outcome.REJECTED):
        return f"{standing.reason} It stays in the dataset as it was exported before."
    return str(standing.reason)


def _print_datasets(status: Status) -> None:
    datasets = status.datasets()
    if not datasets:
        return
    say("\nDatasets (train on these paths; they never change):")
    print_table(
        [
            dataset.name,
            dataset.format,
            counted(dataset.episodes, "episode"),
            counted(dataset.frames, "frame"),
            status.home.root / dataset.path,
        ]
        for dataset in datasets
    )
    _print_warnings([f"warning for {dataset.name}: {text}" for dataset in datasets for text in dataset.warnings])


def _print_warnings(lines: list[str]) -> None:
    for line in lines[:_MAX_LINES]:
        say(f"  {line}")
    if len(lines) > _MAX_LINES:
        say(f"  and {counted(len(lines) - _MAX_LINES, 'more warning')}; `sim-assets status --json` has them all")


def _print_renders(status: Status) -> None:
    renders = status.tally(variant_renders.STAGE)
    if renders.outcomes:
        devices = f", on {' and '.join(sorted(renders.renderers))}" if renders.renderers else ""
        say(f"\nEpisodes and variants for recipes: {_counts(renders.outcomes)}{devices}")


def _print_published(status: Status) -> None:
    rows = [row for row in status.rows(published_datasets.STAGE) if row.details.path]
    if not rows:
        return
    say("\nPublished:")
    print_table([row.name, row.details.path, "an earlier version" if row.kept else ""] for row in rows)
    for warning in [warning for row in rows for warning in row.warnings][:_MAX_LINES]:
        say(f"  warning: {warning}")


def _counts(outcomes: Counter[Outcome]) -> str:
    return ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())


def _print_qa(status: Status) -> None:
    renders = status.tally(state_renders.STAGE)
    if not renders.outcomes:
        return
    subject = " of re-rendered frames" if renders.outcomes.keys() - {Outcome.SKIPPED} else ", with no frame compared"
    say(f"\nQA{subject}: {_counts(status.tally(qa_reports.STAGE).outcomes)}")
    for device in sorted(renders.renderers):
        say(f"  rendered on {device}")
    for reason, count in renders.own_reasons.most_common(3):
        say(f"  {count:,} skipped: {reason}")
    _print_evidence(status, diff_gifs.STAGE)


def _print_captures(status: Status) -> None:
    outcomes = status.tally(capture_qa_reports.STAGE).outcomes
    if not outcomes:
        return
    say(f"\nQA of capture runs: {_counts(outcomes)}")
    alone = [row for row in status.rows(capture_qa_reports.STAGE) if row.has_result and not row.details.golden]
    without_set = [row.name for row in alone if not row.details.why_no_golden]
    if without_set:
        say(
            f"  {counted(len(without_set), 'run')} had no golden set to be compared with, such as {without_set[0]}. "
            "Promote one with `golden promote`, or name one with `captures[].golden`."
        )
    for why, count in Counter(row.details.why_no_golden for row in alone if row.details.why_no_golden).most_common(3):
        say(f"  Nothing was compared for {counted(count, 'run')}: {why}.")
    _print_evidence(status, capture_diff_gifs.STAGE)


def _print_evaluations(status: Status) -> None:
    rows = list(status.rows(policy_evaluations.STAGE))
    if not rows:
        return
    say(f"\nPolicy evaluations, in {policy_evaluations.STAGE.outputs(status.home)}:")
    runs: defaultdict[str, list[Row[Score]]] = defaultdict(list)
    for row in rows:
        runs[row.details.run].append(row)
    shown = [row for of_run in runs.values() for row in of_run[-max(1, _MAX_LINES // len(runs)) :]]
    print_table([row.name, row.details.in_words(), row.details.trained_on() or "", _remark(row)] for row in shown)
    if len(shown) < len(rows):
        say(f"  and {counted(len(rows) - len(shown), 'earlier checkpoint')}; `sim-assets status --json` has them all")
    print_grouped((row.outcome, row.name, str(row.reason)) for row in rows if row.outcome == Outcome.INCOMPLETE)
    warnings = Counter(warning for row in rows for warning in row.warnings)
    _print_warnings([f"warning for {counted(count, 'checkpoint')}: {text}" for text, count in warnings.most_common()])


def _remark(row: Row[Score]) -> str:
    if row.details.deleted:
        return "its checkpoint is no longer found"
    if row.outcome == Outcome.WRITTEN:
        return ""
    return f"{row.outcome}; this is its earlier result" if row.kept else row.outcome


def _print_evidence(status: Status, animations: AnimationStage) -> None:
    """The pages of the reports that failed, and their GIFs."""
    root = status.home.root
    (reports,) = animations.reads
    failing = (Outcome.FAILED, Outcome.FLAGGED)
    if any(status.tally(reports).outcomes[outcome] for outcome in failing):
        failed = (row for row in status.rows(reports) if row.outcome in failing and row.has_result)
        for report in islice(failed, _MAX_LINES):
            say(f"  page: {root}/{report.folder}/{PAGE}")
    if status.tally(animations).outcomes.keys() - {Outcome.SKIPPED}:
        for row in islice((row for row in status.rows(animations) if row.details.gifs), _MAX_LINES):
            gifs = list(row.details.gifs)
            say(f"  {counted(len(gifs), 'diff GIF')}, such as {root}/{row.folder}/{gifs[0]}")


def _print_unchecked(status: Status) -> None:
    tasks = Counter(unchecked.check.name for unchecked in status.unchecked() if unchecked.check.compares)
    if tasks:
        checks = " and ".join(f"{check} in {counted(count, 'task')}" for check, count in tasks.items())
        say(f"\nNothing was compared, so these checks have neither passed nor failed: {checks}.")


def _print_faults(status: Status, expected: Callable[[Fault], bool], told: set[tuple[Partition, str | None]]) -> None:
    lines = []
    for fault in sorted(status.faults(), key=lambda fault: fault.check.warning):
        if fault.check.warning:
            label = "warning"
        elif expected(fault):
            label = "planted"
        else:
            label = "FAILED"
        subject = f"{fault.partition}/{fault.subject}" if fault.partition.task else fault.subject
        reason = "see above." if (fault.partition, fault.reason) in told else fault.reason
        lines.append((f"{label} {fault.asset}.{fault.check.name}", subject, reason))
    if lines:
        say("\nFailed checks:")
        print_grouped(lines)


def print_grouped(lines: Iterable[tuple[str, str, str]]) -> None:
    """Label, subject and reason. Subjects with the same label and reason share a line."""
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for label, subject, reason in lines:
        groups[label, reason].append(subject)
    for (label, reason), subjects in list(groups.items())[:_MAX_LINES]:
        others = f" and {len(subjects) - 1:,} more" if len(subjects) > 1 else ""
        say(f"  {label}  {subjects[0]}{others}: {reason}")
    if len(groups) > _MAX_LINES:
        say(f"  and {len(groups) - _MAX_LINES:,} other reasons; --json lists them all")


def print_work(runs: int, redone: Mapping[str, int]) -> None:
    if not runs:
        say("\nUp to date: nothing was redone.")
        return
    work = ", ".join(f"{asset} {count:,}" for asset, count in redone.items() if count)
    say(f"\n{counted(runs, 'run')}. Episodes worked on: {work or 'none'}.")


def print_next_steps(home: Home) -> None:
    script = Path(sys.executable).with_name("sim-assets")
    command = "sim-assets" if shutil.which("sim-assets") or not script.exists() else str(script)
    say(f"Results are in {home.root}\nOpen the UI with: {shlex.join([command, 'ui', '--home', str(home.root)])}")
