"""Whether today's simulator still draws a demo's states as its stored pictures show them.

Those pictures come from another card, and may have been compressed or resized. So frames are compared with their edges
forgiven, and each surface's colour is compared over all of them, which shows a change of a few levels.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from sim_assets.common.progress import Progress
from sim_assets.qa.captures import Capture, read_capture
from sim_assets.qa.demo_facts import STORED, DemoFacts
from sim_assets.qa.frames import Comparison, Pair, Reference
from sim_assets.qa.judging import judge_frames
from sim_assets.qa.kinds import RGB, FrameNumber
from sim_assets.qa.loading import Loaded, NotComparable, load
from sim_assets.qa.options import Tolerances
from sim_assets.qa.schema import Cause, Finding, FrameEntry, Report, UnusedFrames, Verdict

_CLASSES = "semantic_segmentation"
_EDGE_LEVELS = 24
_AROUND = np.ones((3, 3), np.uint8)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_TINT_REACH = 4
"""In pixels. JPEG and video keep tints at half the size, and coarsely."""
_SCATTERS = 6
_FEWEST_PIXELS = 200
"""Of a surface, over all of a camera's frames."""
_LISTED_SURFACES = 3
_VAGUER_CAUSES = (
    Finding.BRIGHTNESS_SHIFT,
    Finding.LIGHTING,
    Finding.LOCAL_CHANGE,
    Finding.EDGES_ONLY,
    Finding.EVEN_NOISE,
    Finding.DETAIL_LOST,
    Finding.ALIASING,
)
"""Any other, such as a camera that has moved, is why the surfaces differ."""


@dataclass(frozen=True)
class _Surface:
    """A body or a geom of the world, as one camera sees it. The shifts are today's levels less the stored ones."""

    name: str
    brightness: float
    brightness_shift: float
    channel_shifts: np.ndarray
    tint_shift: float
    """Beyond what compression explains."""
    frames: set[FrameNumber]

    @classmethod
    def of(cls, name: str, today: np.ndarray, stored: np.ndarray, frames: set[FrameNumber]) -> "_Surface":
        """From its pixels. Compression keeps brightness on average, but moves a tint about as far as it scatters it."""
        shifts = today - stored
        brightness_shifts = shifts @ _LUMA
        tints = shifts - brightness_shifts[:, None]
        tint = np.median(tints, axis=0)
        scatter = np.abs(tints - tint).mean(axis=0).max()
        return cls(
            name,
            brightness=float((stored @ _LUMA).mean()),
            brightness_shift=float(np.median(brightness_shifts)),
            channel_shifts=np.median(shifts, axis=0),
            tint_shift=float(np.abs(tint).max() - _SCATTERS * scatter),
            frames=frames,
        )

    @property
    def levels(self) -> float:
        return max(abs(self.brightness_shift), self.tint_shift)

    def __str__(self) -> str:
        if abs(self.brightness_shift) < self.tint_shift:
            red, green, blue = self.channel_shifts
            return f"`{self.name}` has another colour: red {red:+.1f}, green {green:+.1f} and blue {blue:+.1f} levels"
        way = "brighter" if self.brightness_shift > 0 else "darker"
        return f"`{self.name}` is {self.levels:.1f} levels ({self.levels / max(self.brightness, 1):.0%}) {way}"


@dataclass(frozen=True)
class DemoJudge:
    render: Capture
    facts: DemoFacts

    def judge(
        self, pairs: Sequence[Pair], tolerances: Tolerances, progress: Progress
    ) -> tuple[list[FrameEntry], list[UnusedFrames]]:
        """As `judge_frames`. A frame also fails if it shows a surface whose colour has changed."""
        entries, unused = judge_frames(
            [replace(pair, golden=partial(_forgiven, pair)) for pair in pairs], tolerances, progress
        )
        if not all(entry["passed"] for entry in entries):  # forgiving leaves detail that is in neither picture
            for entry, plain in zip(entries, judge_frames(pairs, tolerances, progress)[0], strict=True):
                if entry["cause"] and plain["cause"]:
                    entry["cause"] = plain["cause"]
        for camera in {pair.camera for pair in pairs}:
            limit = tolerances.of(camera, RGB).max_mean_difference
            surfaces = self._surfaces([pair for pair in pairs if pair.camera == camera])
            changed = sorted((surface for surface in surfaces if surface.levels > limit), key=lambda one: -one.levels)
            for entry in entries:
                shown = [surface for surface in changed if entry["frame"] in surface.frames]
                if entry["camera"] == camera and shown:
                    _blame(entry, shown, limit)
        return entries, unused

    def completed(self, report: Report) -> Report:
        """With the versions on both sides, what was noticed in lining the pictures up, and what is known to differ."""
        facts = self.facts
        report.pop("hint", None)  # a demo can have no repeats
        report["versions"] = {"recorded": facts.recorded, "today": facts.today}
        report["summary"]["warnings"] = [*facts.remarks, *report["summary"].get("warnings", [])]
        report["settings_that_differ"] = [
            {"setting": package, "golden": version, "captured": facts.today[package]}
            for package, version in facts.recorded.items()
            if facts.today.get(package, version) != version
        ]
        if any(cause["name"] == Finding.SURFACE_CHANGED for cause in report["causes"]):  # which only some cameras see
            report["causes"] = [cause for cause in report["causes"] if cause["name"] != Finding.ONE_CAMERA]
        if report["verdict"] == Verdict.FAIL and (known := _known_changes(facts)):
            report["hint"] = known
        return report

    def _surfaces(self, pairs: Sequence[Pair]) -> Iterator[_Surface]:
        """Medians away from the borders, which neither compression nor an object that has strayed a little moves."""
        pixels = defaultdict(list)
        frames = defaultdict(set)
        for pair in pairs:
            try:
                both = np.array([cv2.blur(frame.values.astype(np.float32), (3, 3)) for frame in pair.load()])
                classes = load(self.render.series[pair.camera, _CLASSES].files[pair.frame], _CLASSES)
            except NotComparable:
                continue  # its entry says so
            for code, name in (classes.names or {}).items():
                inside = cv2.erode((classes.values == code).view(np.uint8), _AROUND, iterations=2) > 0
                if inside.any():
                    pixels[name].append(both[:, inside])
                    frames[name].add(pair.frame)
        for name, parts in pixels.items():
            today, stored = np.concatenate(parts, axis=1)
            if len(today) >= _FEWEST_PIXELS:
                yield _Surface.of(name, today, stored, frames[name])


def with_stored_pictures(render: Capture) -> Comparison | None:
    """The render of a demo, paired with the demo's own pictures. None for any other render."""
    facts = DemoFacts.of(render.root)
    if facts is None:
        return None
    title = "the stored pictures"
    pairs = Comparison.with_golden(render, read_capture(render.root / STORED), title).pairs
    colour = [pair for pair in pairs if pair.kind == RGB]
    return Comparison(render, colour, Reference(title, {}), own_judge=DemoJudge(render, facts))


def _forgiven(pair: Pair) -> Loaded:
    """The stored picture, less what multisampling, resizing, compression or a shift of a pixel explains at edges."""
    today, stored = (frame.values.astype(np.float32) for frame in pair.load())
    today_luma = today @ _LUMA
    stored_luma = stored @ _LUMA
    luma = _unexplained(today_luma, stored_luma, 1)
    tint = _unexplained(today - today_luma[..., None], stored - stored_luma[..., None], _TINT_REACH)
    return Loaded((today + luma[..., None] + tint).round().clip(0, 255).astype(np.uint8))


def _unexplained(today: np.ndarray, stored: np.ndarray, reach: int) -> np.ndarray:
    """The difference; but near an edge, only how far `stored` is outside today's values within `reach` pixels."""
    low = cv2.erode(today, _AROUND, iterations=reach)
    high = cv2.dilate(today, _AROUND, iterations=reach)
    return stored - np.where(high - low > _EDGE_LEVELS / reach, stored.clip(low, high), today)


def _blame(entry: FrameEntry, changed: Sequence[_Surface], limit: float) -> None:
    entry["checks"].setdefault("golden_fail", Finding.SURFACE_CHANGED)
    entry["passed"] = False
    entry["failed_kinds"] = [RGB]
    entry["severity"] = max(entry["severity"], round(changed[0].levels / max(limit, 1e-3), 3))
    if entry["cause"] and entry["cause"]["name"] not in _VAGUER_CAUSES:
        return
    listed = "; ".join(map(str, changed[:_LISTED_SURFACES]))
    more = len(changed) - _LISTED_SURFACES
    evidence = f"Today {listed}" + (f"; and {more} more differ." if more > 0 else ".")
    entry["cause"] = Cause(name=Finding.SURFACE_CHANGED, evidence=evidence)


def _known_changes(facts: DemoFacts) -> str | None:
    """Those of MuJoCo's releases that may lie between the two sides."""

    def release(versions: dict[str, str]) -> tuple[int, ...]:
        return tuple(int(part) for part in versions.get("mujoco", "").split(".") if part.isdecimal())

    changes = []
    if release(facts.recorded) < (3, 3, 3) <= release(facts.today) and not facts.states_colour_spaces:
        changes.append("3.3.3 darkens textures that are marked as sRGB, such as robosuite's floor")
    if release(facts.recorded) < (4,) <= release(facts.today):
        changes.append("4 lays textures on planes differently")
    if not changes:
        return None
    return (
        f"MuJoCo {', and '.join(changes)}. To check the simulator that you evaluate in, give its interpreter as "
        "`simulators.mujoco.python` (--python)."
    )
