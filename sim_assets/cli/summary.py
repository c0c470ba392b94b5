"""A home's status as text."""

import shlex
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from sim_assets.cli.console import print_table, say
from sim_assets.names import counted
from sim_assets.pipeline.status import Fault, Status
from sim_assets.store.home import Home

_MAX_LINES = 12
_STATES = ("accepted", "rejected", "incomplete", "invalid")


def print_status(status: Status, expected: Callable[[Fault], bool] = lambda fault: False) -> None:
    episodes = status.episodes()
    if not episodes and not status.captures():
        say("No episodes yet. Add some with `sim-assets run SOURCE`.")
    elif episodes:
        states = Counter(episode["state"] for episode in episodes)
        say(f"Episodes: {', '.join(f'{states[state]:,} {state}' for state in _STATES if states[state])}")
    unusual = sorted((each for each in episodes if each["reason"]), key=lambda each: -_STATES.index(each["state"]))
    print_grouped((each["state"], "{family}/{task}/{name}".format(**each), each["reason"]) for each in unusual)
    warnings = Counter(warning for episode in episodes for warning in episode["warnings"])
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
    if set(replays := status.outcomes("action_replays")) - {"skipped"}:
        say(f"\nReplays: {_counts(replays)}")
    if runs := status.outcomes("capture_qa_reports"):
        say(f"\nQA of capture runs: {_counts(runs)}")
        judged = [row for manifest in status.manifests["capture_qa_reports"].values() for row in manifest.rows]
        if alone := [row.name for row in judged if row.folder and not row.details["golden"]]:
            say(
                f"  {counted(len(alone), 'run')} had no golden set to be compared with, such as {alone[0]}. "
                "Promote one with `golden promote`, or name one with `captures[].golden`."
            )
        _print_evidence(status, "capture_qa_reports", "capture_diff_gifs")

    def label(fault: Fault) -> str:
        return "warning" if fault.warning else "planted" if expected(fault) else "FAILED"

    told = {(f"{each['family']}/{each['task']}", each["reason"]) for each in unusual[:_MAX_LINES]}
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
    reports = status.outcomes("qa_reports")
    renders = [row for manifest in status.manifests["state_renders"].values() for row in manifest.rows]
    if not renders:
        return
    say(f"\nQA of re-rendered frames: {_counts(reports)}")
    for device in sorted({row.details["renderer"]["device"] for row in renders if "renderer" in row.details}):
        say(f"  rendered on {device}")
    for reason, count in Counter(row.reason for row in renders if row.details.get("own_reason")).most_common(3):
        say(f"  {count:,} skipped: {reason}")
    _print_evidence(status, "qa_reports", "diff_gifs")


def _print_evidence(status: Status, reports: str, animations: str) -> None:
    failed = [row for manifest in status.manifests[reports].values() for row in manifest.having("failed", "flagged")]
    for row in failed[:_MAX_LINES]:
        say(f"  page: {status.home.root}/{row.folder}/qa_report.html")
    for folder, gifs in list(status.gif_folders(animations).items())[:_MAX_LINES]:
        say(f"  {counted(len(gifs), 'diff GIF')}, such as {folder}/{gifs[0]}")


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
