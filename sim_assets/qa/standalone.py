"""`qa` and `diff-gifs` on capture folders."""

from pathlib import Path
from typing import Any

from sim_assets.errors import SimAssetsError
from sim_assets.progress import Progress, silent
from sim_assets.qa.captures import pair_frames, read_capture
from sim_assets.qa.gifs import SELECT_FAILED, Animations, remove_stale, select_frames, write_gifs
from sim_assets.qa.options import Gifs, Tolerances
from sim_assets.qa.report import REPORT, build_report
from sim_assets.store.publish import write_file
from sim_assets.textfiles import json_bytes, read_json_object, validate


def qa(
    capture: Path | str,
    *,
    golden: Path | str | None = None,
    report_path: Path | str | None = None,
    max_mean_difference: float | None = None,
    max_local_difference: float | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Checks a capture, by itself or against `golden`. Returns the report, and writes it beside the frames."""
    limits = {"max_mean_difference": max_mean_difference, "max_local_difference": max_local_difference}
    tolerances = validate(Tolerances, limits, "qa")
    captured, reference = read_capture(capture), None if golden is None else read_capture(golden)
    destination = Path(report_path or captured.root / REPORT).resolve()
    if destination.is_dir():
        raise SimAssetsError(f"{destination}: is a folder. Give --report-path a file name, such as {REPORT}.")
    report = build_report(
        pair_frames(captured, reference),
        tolerances if reference else None,
        folder=captured.root,
        config={"golden": reference and str(reference.root), "report_path": str(destination)},
        other_kinds=captured.other_kinds,
        progress=progress,
    )
    try:
        write_file(destination, json_bytes(report, indent=2))
    except OSError as error:
        raise SimAssetsError(
            f"{destination}: cannot be written ({error.strerror}). Choose another --report-path."
        ) from None
    return report


def diff_gifs(
    captured: Path | str,
    golden: Path | str,
    *,
    report: Path | str | None = None,
    amplify: float = 10,
    fps: float = 5,
    output: Path | str | None = None,
    select: str | None = None,
    progress: Progress = silent,
) -> Animations:
    """Writes a GIF per camera, beside its frames or under `output`: of all frames, or of those `report` failed."""
    options = validate(Gifs, {"amplify": amplify, "fps": fps}, "diff-gifs")
    capture, reference = read_capture(captured), read_capture(golden)
    pairs = chosen = pair_frames(capture, reference)
    if not any(pair.captured and pair.golden for pair in pairs):
        raise SimAssetsError(
            f"{capture.root} and {reference.root}: have no rgb_* frame in common. "
            "Name two captures with the same cameras and frame numbers."
        )
    if report is not None:
        chosen = select_frames(pairs, _read_report(Path(report), select), select or SELECT_FAILED, report)
    folder = Path(output).resolve() if output else capture.root
    try:
        animations = write_gifs(chosen, folder, options, list_frames=report is not None, progress=progress)
        remove_stale(pairs, folder, animations.gifs, chosen if report is not None else ())
    except OSError as error:
        raise SimAssetsError(f"{folder}: cannot be written to ({error.strerror}). Choose another --output.") from None
    if chosen and not animations.gifs:
        raise SimAssetsError(f"No GIF is written, since no frame can be compared. {animations.skipped[0]}")
    animations.not_checked += sorted(capture.other_kinds)
    return animations


def _read_report(path: Path, select: str | None) -> dict[str, Any]:
    if not path.is_file():
        raise SimAssetsError(f"{path}: no such report. Write one with `sim-assets qa`, or give `-` for all frames.")
    report = read_json_object(path, allow_nan=True)
    if select is None:
        entries = report.get("frame_metrics")
        if not isinstance(entries, list) or not all(isinstance(each, dict) and "passed" in each for each in entries):
            raise SimAssetsError(f"{path}: is no QA report: it has no `frame_metrics` with `passed`. Give a {REPORT}.")
        if report.get("verdict") == "FAIL" and all(entry["passed"] is not False for entry in entries):
            raise SimAssetsError(
                f"{path}: says FAIL, but names no failed frame. Read its `failures`, or give `-` for all frames."
            )
    return report
