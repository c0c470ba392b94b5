"""A QA report as one self-contained web page."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal

import cv2
import jinja2
import numpy as np
from PIL import Image

from sim_assets.common.parallel import ordered_map
from sim_assets.media import gif, plots
from sim_assets.media.palette import grey_image
from sim_assets.media.pictures import fitted
from sim_assets.qa import repeats
from sim_assets.qa.frames import Pair
from sim_assets.qa.kinds import RGB, Family
from sim_assets.qa.loading import Loaded, NotComparable
from sim_assets.qa.options import Gifs, Tolerances
from sim_assets.qa.outline import describe_comparison, describe_gaps, value_in_words
from sim_assets.qa.patterns import by_camera
from sim_assets.qa.pictured import PicturedFrame, PicturedFrames
from sim_assets.qa.schema import FrameEntry, Report, in_words
from sim_assets.qa.showing import difference, shown

_PICTURED_FAILURES = 8
_PICTURED_IF_PASSED = 2
_LISTED_FAILURES = 200
_GIF_FRAMES = 8
_PICTURE_WIDTH = 640
_PLOT_SIZE = (860, 170)
_PLOT_POINTS = 2000
_FAILED_COLOUR = "#b3261e"
_Measure = Literal["noise_ratio", "score", "mean_rgb"]
_PLOTTED: dict[_Measure, str] = {"noise_ratio": "Noise ratio", "score": "Score", "mean_rgb": "Mean brightness"}
"""The first that any frame has is plotted."""


@dataclass(frozen=True)
class _Card:
    """One frame on the page."""

    frame: PicturedFrame
    beyond_noise: bool = False
    """Whether `difference` shows only what the repeats do not explain."""
    gif_frame: gif.Frame | None = None
    """`difference` again, for the animation."""


@dataclass(frozen=True)
class Page:
    html: bytes
    pictured: PicturedFrames


def report_page(
    report: Report, pairs: Sequence[Pair], tolerances: Tolerances, options: Gifs, title: str, drift_png: bytes | None
) -> Page:
    """Only the worst frames are pictured, so the page's size and cost do not grow with the run."""
    ranked = sorted(report["frame_metrics"], key=lambda entry: (entry["passed"], -entry["severity"]))
    failed = [entry for entry in ranked if not entry["passed"]]
    worst_failed = _with_pictures(failed, pairs)
    pictured = worst_failed[:_PICTURED_FAILURES] if failed else _with_pictures(ranked, pairs)[:_PICTURED_IF_PASSED]
    animated = _worst_series([(entry, pair) for entry, pair in worst_failed if pair.golden])
    drawn = {(pair.camera, pair.frame): (entry, pair) for entry, pair in [*pictured, *animated]}
    made = ordered_map(lambda frame: _card(*frame, tolerances, options), drawn.values())
    cards = dict(zip(drawn, made, strict=True))
    gif_frames = [frame for _, pair in animated if (frame := cards[pair.camera, pair.frame].gif_frame)]
    shown_cards = [cards[pair.camera, pair.frame] for _, pair in pictured]
    entries = report["frame_metrics"]
    plotted = next((measure for measure in _PLOTTED if any(measure in entry["checks"] for entry in entries)), None)

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["in_words"] = in_words
    environment.filters["value_in_words"] = value_in_words
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        title=title,
        report=report,
        comparison=describe_comparison(report),
        gaps=describe_gaps(report),
        cards=shown_cards,
        failed=failed[:_LISTED_FAILURES],
        gif=_address(gif.gif_bytes(gif_frames), "gif") if gif_frames else None,
        animated=[pair for _, pair in animated],
        plot=_plot(entries, plotted) if plotted else None,
        plotted=_PLOTTED[plotted] if plotted else None,
        amplify=options.amplify,
        drift=_address(drift_png, "png") if drift_png else None,
    )
    return Page(page.encode(errors="replace"), PicturedFrames(frames=[card.frame for card in shown_cards]))


def _with_pictures(entries: Sequence[FrameEntry], pairs: Sequence[Pair]) -> list[tuple[FrameEntry, Pair]]:
    """The entries that can be pictured, each with its first failed kind that can, or else with its `rgb`."""
    drawable = {
        (pair.camera, pair.frame, pair.kind): pair
        for pair in pairs
        if pair.captured and pair.family is not Family.BOXES
    }
    found = []
    for entry in entries:
        for kind in (*entry["failed_kinds"], RGB):
            if pair := drawable.get((entry["camera"], entry["frame"], kind)):
                found.append((entry, pair))
                break
    return found


def _worst_series(ranked: Sequence[tuple[FrameEntry, Pair]]) -> list[tuple[FrameEntry, Pair]]:
    """The first few that have the first one's camera and kind, in the order of time."""
    keys = [(pair.camera, pair.kind) for _, pair in ranked]
    series = [frame for frame, key in zip(ranked, keys, strict=True) if key == keys[0]]
    return sorted(series[:_GIF_FRAMES], key=lambda frame: frame[1].frame)


def _address(data: bytes, image_type: str) -> str:
    return f"data:image/{image_type};base64,{base64.b64encode(data).decode()}"


def _embedded(image: Image.Image) -> str:
    buffer = io.BytesIO()
    fitted(image, _PICTURE_WIDTH).convert("RGB").save(buffer, "JPEG", quality=92, subsampling=0)
    return _address(buffer.getvalue(), "jpeg")


def _card(entry: FrameEntry, pair: Pair, tolerances: Tolerances, options: Gifs) -> _Card:
    beyond_noise = False
    gif_frame = None
    try:
        captured, golden = pair.load()
    except NotComparable:
        images = _captured_image(pair)
    else:
        images = {"capture": shown(pair.family, captured, golden), "golden": shown(pair.family, golden, golden)}
        images["difference"], beyond_noise = _difference(pair, captured, golden, tolerances, options.amplify)
        gif_frame = gif.encode_frame(fitted(images["difference"], _PICTURE_WIDTH), options.fps)
    frame = _described(entry, pair.kind)
    if images:
        frame.size = images["capture"].size
        frame.pictures = {name: _embedded(image) for name, image in images.items()}
    return _Card(frame, beyond_noise, gif_frame)


def _described(entry: FrameEntry, kind: str) -> PicturedFrame:
    cause = entry.get("cause")
    verdict = in_words(cause["name"]) if cause else "passed"
    title = f"{entry['camera']}, frame {entry['frame']}, {kind}: {verdict}"
    frame = PicturedFrame(title=title, evidence=cause["evidence"] if cause else "", measured=_measured(entry))
    if cause and "box" in cause:
        left, top, right, bottom = cause["box"]
        frame.box = (left, top, right - left, bottom - top)
    return frame


def _measured(entry: FrameEntry) -> str:
    checks = entry["checks"]
    if "noise_ratio" in checks:
        return f"Its worst difference is {checks['noise_ratio']:.2f} times what the repeats allow."
    if "score" not in checks:
        return ""
    psnr = f"; PSNR {decibels:.1f} dB" if (decibels := checks.get("psnr_db")) else ""
    return f"Score {checks['score']:.2f}; worst window {checks['local_difference']:.0f} levels{psnr}."


def _difference(
    pair: Pair, captured: Loaded, golden: Loaded, tolerances: Tolerances, amplify: float
) -> tuple[Image.Image, bool]:
    """The picture, and whether the noise that repeats show has been taken out of it."""
    learned = repeats.learn(pair, captured, golden, tolerances.of(pair.camera, pair.kind))
    if learned.excess:
        return grey_image(cv2.convertScaleAbs(learned.excess.remainder(), alpha=amplify)), True
    if learned.changed is not None:
        return grey_image(learned.changed * np.uint8(255)), True
    return difference(pair.family, captured, golden, amplify), False


def _captured_image(pair: Pair) -> dict[str, Image.Image]:
    assert pair.captured
    try:
        captured = pair.captured()
    except NotComparable:
        return {}
    return {"capture": shown(pair.family, captured, captured)}


def _plot(entries: Sequence[FrameEntry], measure: _Measure) -> str:
    """SVG with a line per camera. A long run keeps the worst of each stretch."""
    measured = [entry for entry in entries if measure in entry["checks"]]
    stride = math.ceil(len(measured) / _PLOT_POINTS)
    lines = []
    dots = []
    for index, (camera, series) in enumerate(by_camera(measured).items()):
        colour = plots.COLOURS[index % len(plots.COLOURS)]
        points = []
        for start in range(0, len(series), stride):
            entry = max(series[start : start + stride], key=lambda entry: entry["severity"])
            point = (entry["frame"], entry["checks"][measure])
            tooltip = f"{camera}, frame {point[0]}: {point[1]}"
            points.append(point)
            if entry["passed"]:
                dots.append(plots.Dot(point, colour, 2, tooltip))
            else:
                dots.append(plots.Dot(point, _FAILED_COLOUR, 3.5, tooltip))
        lines.append(plots.Line(points, colour, camera))
    first = min(entry["frame"] for entry in measured)
    last = max(entry["frame"] for entry in measured)
    highest = max(1, math.ceil(max(entry["checks"][measure] for entry in measured)))
    x = plots.Axis(first, last, {first: str(first), last: str(last)})
    y = plots.Axis(0, highest, {level: f"{level:g}" for level in (0, highest / 2, highest)})
    return plots.as_svg(plots.Plot(_PLOT_SIZE, x, y, lines, dots, x_title="frame"))
