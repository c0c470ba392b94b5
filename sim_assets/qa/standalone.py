"""`qa` and `diff-gifs` on capture folders."""

from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import write_file
from sim_assets.common.sections import Section
from sim_assets.common.textfiles import json_bytes, read_json_object, read_yaml, validate
from sim_assets.qa.captures import Capture, pair_frames, read_capture
from sim_assets.qa.gifs import Animations, drawable, remove_stale, select_frames, write_gifs
from sim_assets.qa.junit import junit_xml
from sim_assets.qa.options import Gifs, Tolerances
from sim_assets.qa.page import report_page
from sim_assets.qa.report import REPORT, build_report


class _Config(Section):
    qa_thresholds: Tolerances = Tolerances()


def qa(
    capture: Path | str,
    *,
    golden: Path | str | None = None,
    report_path: Path | str | None = None,
    config: Path | str | None = None,
    num_frames: int | None = None,
    junit: Path | str | None = None,
    max_mean_difference: float | None = None,
    max_local_difference: float | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Checks a capture, by itself or against `golden`. Returns the report, and writes it and its page."""
    flags = {"max_mean_difference": max_mean_difference, "max_local_difference": max_local_difference}
    given = validate(Tolerances, flags, "qa").model_dump(exclude_unset=True)
    tolerances = (_read_config(Path(config)) if config else Tolerances()).model_copy(update=given)
    captured, reference = read_capture(capture), None if golden is None else _read_golden(golden)
    destination = Path(report_path or captured.root / REPORT).resolve()
    page = destination.with_name(f"{destination.name.removesuffix('.json')}.html")
    for path in filter(None, (destination, Path(junit) if junit else None)):
        if path.is_dir():
            raise SimAssetsError(f"{path}: is a folder. Give a file name, such as {REPORT}.")
    pairs = pair_frames(captured, reference)
    report = build_report(
        captured,
        pairs,
        tolerances,
        golden=reference.recorded() if reference else None,
        config={"golden": reference and str(reference.root), "report_path": str(destination), "page": str(page)},
        expected_frames=num_frames,
        progress=progress,
    )
    try:
        write_file(page, report_page(report, pairs, Gifs(), captured.root.name))
        write_file(destination, json_bytes(report, indent=2))
    except OSError as error:
        raise SimAssetsError(
            f"{destination}: cannot be written ({error.strerror}). Choose another --report-path."
        ) from None
    if junit:
        write_file(Path(junit), junit_xml(report))
    return report


def _read_golden(path: Path | str) -> Capture:
    if (Path(path) / "current.json").is_file():
        raise SimAssetsError(f"{path}: holds every version of a golden set. Name one, as `golden list` gives it.")
    return read_capture(path)


def _read_config(path: Path) -> Tolerances:
    """The limits themselves, or the capture configuration of Isaac Sim's script, which has them under one key."""
    if not path.is_file():
        raise SimAssetsError(f"{path}: no such file. Give --config a YAML file of limits.")
    document = read_yaml(path)
    if not isinstance(document, dict) or "qa_thresholds" not in document:
        return validate(Tolerances, document, path)
    for key in document.keys() - {"qa_thresholds"}:
        del document[key]
    return validate(_Config, document, path).qa_thresholds


def diff_gifs(
    captured: Path | str,
    golden: Path | str,
    *,
    report: Path | str | None = None,
    amplify: float = 10,
    fps: float = 5,
    output: Path | str | None = None,
    select: str | None = None,
    side_by_side: bool = False,
    progress: Progress = silent,
) -> Animations:
    """A GIF per camera and kind, beside its frames or under `output`: of all frames, or of those `report` failed."""
    options = validate(
        Gifs, {"amplify": amplify, "fps": fps, "select": select, "side_by_side": side_by_side}, "diff-gifs"
    )
    if select and report is None:
        raise SimAssetsError("--select picks frames from a report. Name one after GOLDEN.")
    capture, reference = read_capture(captured), _read_golden(golden)
    every = pair_frames(capture, reference)
    pairs = chosen = drawable(every)
    if not any(pair.captured and pair.golden for pair in pairs):
        raise SimAssetsError(
            f"{capture.root} and {reference.root}: have no frame in common. "
            "Name two captures with the same cameras, kinds and frame numbers."
        )
    if report is not None:
        chosen = drawable(select_frames(every, _read_report(Path(report), select), options.select, report))
    folder = Path(output).resolve() if output else capture.root
    try:
        animations = write_gifs(chosen, folder, options, list_frames=report is not None, progress=progress)
        remove_stale(every, folder, animations.gifs, chosen if report is not None else ())
    except OSError as error:
        raise SimAssetsError(f"{folder}: cannot be written to ({error.strerror}). Choose another --output.") from None
    if chosen and not animations.gifs:
        raise SimAssetsError(f"No GIF is written, since no frame can be compared. {animations.skipped[0]}")
    animations.skipped += [
        f"The golden has no {kind}." for kind in sorted({pair.kind for pair in every if not pair.compared})
    ]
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
