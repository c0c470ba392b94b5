"""`captures`, `capture_qa_reports` and `capture_diff_gifs`. A partition is one run in a watched folder."""

from dataclasses import replace
from functools import partial

from sim_assets.common.errors import SimAssetsError, SourceUnavailable
from sim_assets.common.fingerprint import digest, file_sha256, stamp
from sim_assets.common.parallel import ordered_map
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.qa import gifs, report
from sim_assets.qa.captures import Capture, read_capture
from sim_assets.qa.frames import Comparison
from sim_assets.qa.goldens import default_name
from sim_assets.stages import verdicts
from sim_assets.stages.context import Context
from sim_assets.stages.promoted import golden_fingerprint, goldens_of
from sim_assets.stages.stage import EpisodeStage, Work, planned, skipped

CAPTURES, REPORTS, GIFS = "captures", "capture_qa_reports", "capture_diff_gifs"


def _stamp(capture: Capture) -> str:
    files = capture.files()
    return digest([str(path) for path in files], stamp(files))


def _plan_captures(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    if partition not in context.captures.runs:
        return [Work(row) for row in earlier.rows if row.details["watched"] in context.captures.absent]
    path, watched = context.captures.runs[partition]
    details = {"path": context.home.stored(path), "watched": watched.path, "required": watched.golden is not None}
    row = Row(partition.family, path.name, "", fingerprint=digest(details), details=details)
    try:
        capture = read_capture(path)
        details = details | {"golden_set": watched.golden or default_name(path), "stamp": _stamp(capture)}
    except SimAssetsError as error:
        return [Work(replace(row, outcome="invalid", reason=str(error), trigger=digest(str(error))))]
    return [Work(replace(row, trigger=digest(details), details=details), partial(_index, capture))]


def _index(capture: Capture, row: Row) -> Row:
    files = capture.files()
    try:
        hashes = dict(
            zip(
                (path.relative_to(capture.root).as_posix() for path in files),
                ordered_map(file_sha256, files),
                strict=True,
            )
        )
    except OSError as error:
        raise SourceUnavailable(f"{error.filename}: cannot be read ({error.strerror}). Check access to it.") from None
    first = next(
        (min(each.files.items())[1] for (_, kind), each in sorted(capture.series.items()) if kind == "rgb"), None
    )
    details = {
        "cameras": len({camera for camera, _ in capture.series}),
        "kinds": ", ".join(sorted({kind for _, kind in capture.series})),
        "frames": sum(len(each.files) for each in capture.series.values()),
        "picture": first and first.relative_to(capture.root).as_posix(),
    }
    return replace(row, outcome="found", fingerprint=digest(hashes), details=row.details | details)


def _comparison(context: Context, found: Row) -> Comparison:
    path, name = context.home.root / found.details["path"], found.details["golden_set"]
    if not path.is_dir() or _stamp(capture := read_capture(path)) != found.details["stamp"]:
        raise SourceUnavailable(
            f"{path}: is gone, or has changed since `{CAPTURES}` saw it. It waits for the next run."
        )
    if golden := goldens_of(context.home).current(name):
        golden.require_intact()
        return Comparison.with_golden(capture, read_capture(golden.path), f"{name} {golden.path.name}")
    if found.details["required"]:
        raise SimAssetsError(f"There is no golden set `{name}`. Make it with `sim-assets golden promote RUN --name`.")
    return Comparison.alone(capture)


def _plan_reports(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    options = [report.VERSION, context.settings.qa.stated(), context.settings.gifs.amplify, context.settings.gifs.fps]
    return [
        Work(
            planned(
                found,
                options,
                found.fingerprint,
                found.details["required"],
                golden_fingerprint(context, found.details["golden_set"]),
            ),
            partial(_report, context, partition, found),
        )
        if found.outcome == "found"
        else skipped(found)
        for found in context.home.manifest(CAPTURES, partition).rows
    ]


def _report(context: Context, partition: Partition, found: Row, row: Row) -> Row:
    folder = context.home.outputs(REPORTS, partition)
    return verdicts.store_report(context, row, folder, _comparison(context, found), found.name)


def _plan_gifs(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    plan, found = [], context.home.manifest(CAPTURES, partition).by_key()
    for verdict in context.home.manifest(REPORTS, partition).rows:
        why_not = verdicts.why_no_gifs(context, verdict)
        if why_not or verdict.key not in found:
            plan.append(skipped(verdict, why_not))
            continue
        row = planned(verdict, gifs.VERSION, verdict.fingerprint, context.settings.gifs)
        comparison = partial(_comparison, context, found[verdict.key])
        folder = context.home.outputs(GIFS, partition)
        plan.append(Work(row, partial(verdicts.animate, context, verdict, comparison, folder)))
    return plan


CAPTURE_STAGE = EpisodeStage(CAPTURES, "Reading", _plan_captures, parallel=False, owns_outputs=False)
REPORT_STAGE = EpisodeStage(REPORTS, "Checking", _plan_reports, parallel=False)
GIF_STAGE = EpisodeStage(GIFS, "Animating", _plan_gifs, parallel=False)
