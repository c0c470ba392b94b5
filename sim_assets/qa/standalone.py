"""`qa` and `diff_gifs` of the Python interface: they check their arguments, and run the steps on capture folders."""

import json
import os
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import local_path, resolve
from sim_assets.common.progress import Progress, silent
from sim_assets.common.sections import Section
from sim_assets.common.stored import MARKER, SETTINGS
from sim_assets.common.textfiles import read_yaml, validate
from sim_assets.qa.captures import read_capture
from sim_assets.qa.checking import ReportFiles, run_qa
from sim_assets.qa.frames import Comparison
from sim_assets.qa.gifs import Gif, is_drawable, write_diff_gifs
from sim_assets.qa.options import REPORT, Gifs, QaOptions, Tolerances
from sim_assets.qa.schema import Report, Verdict
from sim_assets.qa.selection import StoredReport


class _IsaacConfig(Section):
    qa_thresholds: Tolerances = Tolerances()


class _HomeSettings(Section):
    """The sections of a home's settings that QA takes."""

    version: Literal[1] = 1
    qa: Tolerances = Tolerances()
    gifs: Gifs = Gifs()


@dataclass
class Animations:
    """What `diff_gifs` wrote.

    Attributes:
        gifs: One for each camera and kind that had a frame to draw.
        skipped: A sentence for each frame or kind that is in no GIF, with the reason.
    """

    gifs: list[Gif] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def qa(
    capture: Path | str,
    *,
    golden: Path | str | None = None,
    repeats: Sequence[Path | str] = (),
    report_path: Path | str | None = None,
    home: Path | str | None = None,
    config: Path | str | None = None,
    num_frames: int | None = None,
    junit: Path | str | None = None,
    max_mean_difference: float | None = None,
    max_local_difference: float | None = None,
    progress: Progress = silent,
) -> Report:
    """Checks a folder of frames, by itself or against a golden, and writes the report and its web page.

    A frame that is faulty, missing, unreadable or too large raises nothing: it fails in the report.

    Args:
        capture: A folder of frames, in any of Isaac Sim's layouts.
        golden: A folder of the frames to compare with. Without it, each frame is judged by itself.
        repeats: Folders of the golden rendered again with other seeds. A frame then fails only where it lies outside
            the noise that they show. They add to the repeats that a stored golden keeps.
        report_path: Where the report goes; by default `qa_report.json` in `capture`. The page goes beside it.
        home: A home whose limits to use. None is read unless it is named here, and it is only read.
        config: A YAML file of limits, or the capture configuration of Isaac Sim's QA script. Those that it sets
            replace the home's.
        num_frames: The run fails if a camera has fewer frames than this of one of its kinds.
        junit: Where to write the result as JUnit XML too.
        max_mean_difference: The limit on a frame's mean difference, in levels of 0 to 255. It replaces `config`'s.
        max_local_difference: The same for any 16 × 16 window.
        progress: Called with a label, the number of frames checked and their total.

    Returns:
        The report, as it is written. Its `verdict` is `PASS` or `FAIL`, `failures` says why, and `frame_metrics`
        has an entry for each camera and frame.

    Raises:
        SimAssetsError: A folder, `home` or `config` is missing or cannot be read, a limit is invalid, two files are
            the same frame, or an output cannot be written.
    """
    flags = {"max_mean_difference": max_mean_difference, "max_local_difference": max_local_difference}
    given = validate(Tolerances, flags, "qa").model_dump(exclude_unset=True)
    settings = _HomeSettings() if home is None else _read_home(resolve(os.path.expanduser(home)))
    configured = _read_config(Path(config)) if config else Tolerances()
    given = {name: getattr(configured, name) for name in configured.model_fields_set} | given
    options = QaOptions(settings.qa.model_copy(update=given), settings.gifs, num_frames)
    comparison = Comparison.alone(read_capture(capture)) if golden is None else _against_golden(capture, golden)
    if repeats:
        comparison = _with_repeats(comparison, repeats)
    root = comparison.capture.root
    files = _report_files(resolve(report_path or root / REPORT), local_path(junit) if junit else None)
    if files.junit:
        refusal = _refusing_unwritable(f"{files.report} or {files.junit}", "--report-path or --junit")
    else:
        refusal = _refusing_unwritable(files.report, "--report-path")
    with refusal:
        report = run_qa(comparison, files, options, title=root.name, progress=progress)
    return json.loads(json.dumps(report))  # with plain text for each enum, as in the file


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
    """Animates the difference from a golden, in a GIF per camera and kind. Only an identical pixel is black.

    An earlier run's GIF is removed if its camera and kind now have nothing to show.

    Args:
        captured: A folder of frames, in any of Isaac Sim's layouts.
        golden: A folder of the frames to compare with.
        report: A `qa_report.json`. Only its failed frames are then drawn, and listed in `diff_failed_frames.txt`.
        amplify: What each difference is multiplied by.
        fps: Frames per second.
        output: The folder to write under, in the capture's layout. By default the GIFs go beside the frames.
        select: A jq expression that picks other frames from `report`: numbers, or entries with `frame` and `camera`.
        side_by_side: Also write a GIF of the golden, the capture and the difference in labelled panels.
        progress: Called with a label, the number of frames drawn and their total.

    Returns:
        The GIFs, and a sentence for whatever was left out of them. There are none if the report selects no frame.

    Raises:
        SimAssetsError: A folder or the report is missing or damaged, an option is invalid, the folders have no
            frame in common, none of the chosen frames can be compared, or `output` cannot be written to.
    """
    given = {"amplify": amplify, "fps": fps, "select": select, "side_by_side": side_by_side}
    options = validate(Gifs, given, "diff-gifs")
    if select and report is None:
        raise SimAssetsError("--select picks frames from a report. Name one after GOLDEN.")
    comparison = _against_golden(captured, golden)
    if not any(is_drawable(pair) and pair.captured and pair.golden for pair in comparison.pairs):
        raise SimAssetsError(
            f"{comparison.capture.root} and {resolve(golden)}: have no frame in common. "
            "Name two captures with the same cameras, kinds and frame numbers."
        )
    stored = None
    if report is not None:
        stored = _read_report(local_path(report))
        if select is None:
            _require_frame_verdicts(stored)
    folder = resolve(output) if output else comparison.capture.root
    with _refusing_unwritable(folder, "--output"):
        written = write_diff_gifs(comparison, folder, options, stored, progress)
    if written.not_comparable and not written.gifs:
        raise SimAssetsError(f"No GIF is written, since no frame can be compared. {written.not_comparable[0]}")
    lacking = [f"The golden has no {kind}." for kind in comparison.kinds_not_compared()]
    return Animations(written.gifs, written.left_out + lacking)


def _against_golden(capture: Path | str, golden: Path | str) -> Comparison:
    frames = read_capture(capture)
    if (Path(golden) / "current.json").is_file():
        raise SimAssetsError(f"{golden}: holds every version of a golden set. Name one, as `golden list` gives it.")
    goldens = read_capture(golden)
    return Comparison.with_golden(frames, goldens, str(goldens.root))


def _with_repeats(comparison: Comparison, folders: Sequence[Path | str]) -> Comparison:
    if comparison.reference is None:
        raise SimAssetsError("--repeat gives another render of the golden. Name the golden too, with --golden.")
    repeats = [read_capture(folder) for folder in ([folders] if isinstance(folders, str | Path) else folders)]
    for repeat in repeats:
        if repeat.root == comparison.capture.root:
            raise SimAssetsError(f"{repeat.root}: is the capture itself. Give --repeat another render of the golden.")
        before = _repeated_frames(comparison)
        comparison = comparison.with_repeats([repeat])
        if _repeated_frames(comparison) == before:
            raise SimAssetsError(
                f"{repeat.root}: has none of the golden's frames. "
                "Give --repeat a render with the golden's cameras, kinds and frame numbers."
            )
    return comparison


def _repeated_frames(comparison: Comparison) -> int:
    return sum(repeat.load is not None for pair in comparison.pairs if pair.golden for repeat in pair.repeats)


def _report_files(report: Path, junit: Path | None) -> ReportFiles:
    for path in (report, junit):
        if path and path.is_dir():
            raise SimAssetsError(f"{path}: is a folder. Give a file name, such as {REPORT}.")
    page = report.with_name(f"{report.name.removesuffix('.json')}.html")
    return ReportFiles(report, page, junit, named_in_report=True)


@contextmanager
def _refusing_unwritable(where: object, flag: str) -> Iterator[None]:
    """Frames that cannot be read are in the result, so what the system refuses during a step is the writing."""
    try:
        yield
    except OSError as error:
        if error.errno is None:  # a library's own error, as Pillow's are
            raise
        raise SimAssetsError(f"{where}: cannot be written ({error.strerror}). Choose another {flag}.") from None


def _read_config(path: Path) -> Tolerances:
    """The limits themselves, or the capture configuration of Isaac Sim's script, which has them under one key."""
    if not path.is_file():
        raise SimAssetsError(f"{path}: no such file. Give --config a YAML file of limits.")
    document = read_yaml(path)
    if not isinstance(document, dict) or "qa_thresholds" not in document:
        return validate(Tolerances, document, path)
    return validate(_IsaacConfig, _with_only(document, {"qa_thresholds"}), path).qa_thresholds


def _read_home(root: Path) -> _HomeSettings:
    """The settings file is enough, as in a checkout that keeps only that of a home."""
    path = root / SETTINGS
    if path.is_file():
        return validate(_HomeSettings, _with_only(read_yaml(path), _HomeSettings.model_fields.keys()), path)
    if not (root / MARKER).is_file():
        raise SimAssetsError(f"{root}: there is no sim_assets home here. Give --home the folder that has {SETTINGS}.")
    return _HomeSettings()


def _with_only(document: Any, keys: Set[str]) -> Any:
    if isinstance(document, dict):
        for key in document.keys() - keys:  # in place, which keeps the line numbers
            del document[key]
    return document


def _read_report(path: Path) -> StoredReport:
    if not path.is_file():
        raise SimAssetsError(f"{path}: no such report. Write one with `sim-assets qa`, or give `-` for all frames.")
    return StoredReport.read(path)


def _require_frame_verdicts(report: StoredReport) -> None:
    """Refuses a report in which finding no failed frame would not mean that all is well."""
    entries = report.document.get("frame_metrics")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) and "passed" in entry for entry in entries):
        raise SimAssetsError(
            f"{report.path}: is no QA report: it has no `frame_metrics` with `passed`. Give a {REPORT}."
        )
    if report.document.get("verdict") == Verdict.FAIL and all(entry["passed"] is not False for entry in entries):
        raise SimAssetsError(
            f"{report.path}: says FAIL, but names no failed frame. Read its `failures`, or give `-` for all frames."
        )
