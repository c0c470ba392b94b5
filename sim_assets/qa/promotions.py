"""What is about to become a golden: a capture or a render with its repeats, read through and hashed."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import FileRecord, changed_file, digest
from sim_assets.common.parallel import ordered_map
from sim_assets.common.stored import REPEATS
from sim_assets.common.textfiles import read_json_object
from sim_assets.episodes.formats.source.reader import SourceFormat
from sim_assets.qa import noise
from sim_assets.qa.captures import RENDER_REPORT, Capture, read_capture
from sim_assets.qa.frames import Comparison, Pair, stored_repeats
from sim_assets.qa.kinds import RGB
from sim_assets.qa.loading import NotComparable, eight_bit, load, without_alpha
from sim_assets.qa.renderers import Drawing

_DATE = re.compile(r"_(\d{8}_\d{6})$")


@dataclass(frozen=True)
class Promotion:
    """A capture or a render whose frames can all be read, as can those of its repeats."""

    capture: Capture
    drawing: Drawing
    frames: int
    sources: dict[str, Path]
    files: dict[str, FileRecord]
    """Both by a file's path in the version."""

    @classmethod
    def of(cls, source: Path | str, repeats: Sequence[Path | str] = ()) -> "Promotion":
        """Takes the repeats that `source` holds too. Refuses an unreadable frame, and a repeat of something else."""
        capture = read_capture(source)
        frames = [(path, kind) for (_, kind), series in capture.series.items() for path in series.files.values()]
        if not frames:
            raise SimAssetsError(f"{capture.root}: holds no frames such as rgb_0000.png. Name a capture or a render.")
        drawing = Drawing.of(capture.recorded())
        named = list(map(read_capture, repeats))
        others = [*stored_repeats(capture.root), *named]
        _require_distinct([capture, *others])
        sources = _sources(capture, "")
        for number, repeat in enumerate(others, 1):
            sources |= _sources(repeat, f"{REPEATS}/{number}/")
        files = dict(zip(sources, ordered_map(_record, sources.values()), strict=True))
        try:
            for _ in ordered_map(lambda frame: load(*frame), frames):
                pass
        except NotComparable as fault:
            raise SimAssetsError(f"{fault}. Nothing is promoted.") from None
        for repeat in others:
            _require_repeat(repeat, capture, drawing)
        for repeat in named:
            _require_same_scene(repeat, capture)
        return cls(capture, drawing, len(frames), sources, files)

    def copy_into(self, destination: Path) -> None:
        """Copied rather than linked, since a capture may be overwritten in place."""
        for name, source in self.sources.items():
            copy = destination / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
            copy.chmod(0o444)
        if changed := changed_file(destination, self.files):
            source = self.sources[changed.relative_to(destination).as_posix()]
            raise SimAssetsError(f"{source}: is still being written. Try again.")


def run_checksum(files: Mapping[str, FileRecord]) -> str:
    """Of a version's files less its repeats. It equals the fingerprint of a capture run that has just those."""
    return digest({name: file.sha256 for name, file in files.items() if not name.startswith(f"{REPEATS}/")})


def default_name(folder: Path) -> str:
    """A render's episode. For a capture, its folder without the date and time that Isaac Sim adds."""
    report = folder / RENDER_REPORT
    rendered = read_json_object(report) if report.is_file() else {}
    if rendered.get("episode_id"):
        location = SourceFormat().locate_folder(Path(rendered["episode"]))
        return f"{location.family}/{location.task}/{location.name}"
    return _DATE.sub("", folder.name)


def is_dated_before(run: str, other: str) -> bool:
    """By the names of their folders. It is not if either has no date."""
    first = _DATE.search(run)
    second = _DATE.search(other)
    return first is not None and second is not None and first[1] < second[1]


def _sources(capture: Capture, prefix: str) -> dict[str, Path]:
    return {prefix + path.relative_to(capture.root).as_posix(): path for path in capture.files()}


def _record(path: Path) -> FileRecord:
    try:
        return FileRecord.of(path)
    except OSError as error:
        raise SimAssetsError(f"{path}: cannot be read ({error.strerror}). Nothing is promoted.") from None


def _require_distinct(captures: list[Capture]) -> None:
    roots = [capture.root for capture in captures]
    for root in roots:
        if roots.count(root) > 1:
            raise SimAssetsError(f"{root}: is named twice. Each --repeat is another render of the same frames.")


def _require_repeat(repeat: Capture, capture: Capture, drawing: Drawing) -> None:
    """It has every colour frame of the capture, at the same size. It may lack another kind altogether."""
    remedy = f"Give --repeat another render of the frames of {capture.root}. Nothing is promoted."
    drawn_by = Drawing.of(repeat.recorded()).drawn_by
    if drawn_by and drawing.drawn_by and drawn_by != drawing.drawn_by:
        raise SimAssetsError(f"{repeat.root}: was drawn by {drawn_by}, not by {drawing.drawn_by}. {remedy}")
    kinds = {RGB, *(kind for _, kind in repeat.series)}

    def require_match(pair: Pair) -> None:
        where = f"{repeat.root}, camera `{pair.camera}`, {pair.kind} frame {pair.frame}"
        if pair.captured is None:
            raise SimAssetsError(f"{where}: is missing. {remedy}")
        try:
            pair.load()
        except NotComparable as fault:
            raise SimAssetsError(f"{where}: {fault}. {remedy}") from None

    pairs = [pair for pair in Comparison.with_golden(repeat, capture, "").pairs if pair.golden and pair.kind in kinds]
    if not pairs:
        raise SimAssetsError(f"{repeat.root}: has no frame in common with what is promoted. {remedy}")
    for _ in ordered_map(require_match, pairs):
        pass


def _require_same_scene(repeat: Capture, capture: Capture) -> None:
    """QA would leave out every frame of it, and then fail sound runs for their noise."""

    def is_unlike(pair: Pair) -> bool:
        ours, theirs = (noise.Sample(eight_bit(without_alpha(frame.values))) for frame in pair.load())
        return noise.holds_more_than_noise(theirs, [ours])[0]

    pairs = [pair for pair in Comparison.with_golden(repeat, capture, "").pairs if pair.golden and pair.kind == RGB]
    if pairs and all(map(is_unlike, pairs)):
        raise SimAssetsError(
            f"{repeat.root}: differs from {capture.root} by more than noise in every frame. "
            "Give --repeat a render of the same scene and settings, with another seed. Nothing is promoted."
        )
