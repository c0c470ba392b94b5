"""A home's status as text."""

import shlex
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from sim_assets.cli.console import print_table, say
from sim_assets.common.names import counted
from sim_assets.home.layout import Home
from sim_assets.stages.status import Fault, Status

_MAX_LINES = 12
_STATES = ("accepted", "rejected", "incomplete", "invalid")


def print_status(status: Status, expected: Callable[[Fault], bool] = lambda fault: False) -> None:
    states, warnings, unusual = Counter[str](), Counter[str](), []
    for each in status.standings():
        states[each.state] += 1
        warnings.update(each.warnings)
        if each.reason:
            unusual.append((each.state, str(each.partition), each.source.name, each.reason))
    if states:
        say(f"Episodes: {', '.join(f'{states[state]:,} {state}' for state in _STATES if states[state])}")
    elif not status.captures():
        say("No episodes yet. Add some with `sim-assets run SOURCE`.")
    unusual.sort(key=lambda each: -_STATES.index(each[0]))
    print_grouped((state, f"{partition}/{name}", reason) for state, partition, name, reason in unusual)
    for warning, count in warnings.most_common(_MAX_LINES):
        say(f"  warning for {counted(count, 'episode')}: {warning}")
    for warning in status.warnings()[:_MAX_LINES]:
        say(f"  warning: {warning}")

    if datasets := status.datasets():
        say("\nDatasets (train on these paths; they never change):")
        print_table(
            [
                each["family"],
                each["format"],
                counted(each["episodes"], "episode"),
                counted(each["frames"], "frame"),
                each["path"],
            ]
            for each in datasets
        )
        for line in [f"{each['family']}: {text}" for each in datasets for text in each["warnings"]][:_MAX_LINES]:
            say(f"  warning for {line}")
    _print_qa(status)
    if set(replays := status.tally("action_replays").outcomes) - {"skipped"}:
        say(f"\nReplays: {_counts(replays)}")
    if runs := status.tally("capture_qa_reports").outcomes:
        say(f"\nQA of capture runs: {_counts(runs)}")
        judged = [row for _, manifest in status.manifests("capture_qa_reports") for row in manifest.rows]
        if alone := [row.name for row in judged if row.folder and not row.details["golden"]]:
            say(
                f"  {counted(len(alone), 'run')} had no golden set to be compared with, such as {alone[0]}. "
                "Promote one with `golden promote`, or name one with `captures[].golden`."
            )
        _print_evidence(status, "capture_qa_reports", "capture_diff_gifs")

    def label(fault: Fault) -> str:
        return "warning" if fault.warning else "planted" if expected(fault) else "FAILED"

    told = {(partition, reason) for _, partition, _, reason in unusual[:_MAX_LINES]}
    faults = status.faults()
    if faults:
        say("\nFailed checks:")
        print_grouped(
            (
                f"{label(fault)} {fault.asset}.{fault.check}",
                f"{fault.partition}/{fault.subject}" if fault.partition.task else fault.subject,
                "see above." if (str(fault.partition), fault.reason) in told else fault.reason,
            )
            for fault in sorted(faults, key=lambda fault: fault.warning)
        )


def _counts(outcomes: Counter[str]) -> str:
    return ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())


def _print_qa(status: Status) -> None:
    renders = status.tally("state_renders")
    if not renders.outcomes:
        return
    say(f"\nQA of re-rendered frames: {_counts(status.tally('qa_reports').outcomes)}")
    for device in sorted(renders.renderers):
        say(f"  rendered on {device}")
    for reason, count in renders.own_reasons.most_common(3):
        say(f"  {count:,} skipped: {reason}")
    _print_evidence(status, "qa_reports", "diff_gifs")


def _print_evidence(status: Status, reports: str, animations: str) -> None:
    for row in status.tally(reports).evidence[:_MAX_LINES]:
        say(f"  page: {status.home.root}/{row.folder}/qa_report.html")
    for row in status.tally(animations).evidence[:_MAX_LINES]:
        gifs = list(row.details["gifs"])
        say(f"  {counted(len(gifs), 'diff GIF')}, such as {status.home.root}/{row.folder}/{gifs[0]}")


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
    work = ", ".join(f"{asset} {count:,}" for asset, count in redone.items() if count)
    say(
        f"\n{counted(runs, 'run')}. Episodes worked on: {work or 'none'}."
        if runs
        else "\nUp to date: nothing was redone."
    )


def print_next_steps(home: Home) -> None:
    script = Path(sys.executable).with_name("sim-assets")
    command = "sim-assets" if shutil.which("sim-assets") or not script.exists() else str(script)
    say(f"Results are in {home.root}\nOpen the UI with: {shlex.join([command, 'ui', '--home', str(home.root)])}")
