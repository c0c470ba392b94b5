"""A QA report as one self-contained web page."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.resources import files
from itertools import groupby
from typing import Any

import jinja2
from PIL import Image

from sim_assets.common.parallel import ordered_map
from sim_assets.qa import gifs
from sim_assets.qa.frames import Pair
from sim_assets.qa.loading import BOXES, NotComparable
from sim_assets.qa.options import Gifs
from sim_assets.qa.showing import difference, fitted, shown

_PICTURED, _PICTURED_IF_PASSED, _LISTED = 8, 2, 200
_GIF_FRAMES = 8
_WIDTH = 640
_PLOT_WIDTH, _PLOT_HEIGHT, _PLOT_POINTS = 860, 170, 2000
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#7a5195", "#777777")

Entry = Mapping[str, Any]


def report_page(
    report: Mapping[str, Any], pairs: Sequence[Pair], options: Gifs, title: str, drift_png: bytes | None = None
) -> bytes:
    """Only the worst frames are pictured, so the page's size and cost do not grow with the run."""
    by_key = {(pair.camera, pair.frame, pair.kind): pair for pair in pairs if pair.captured and pair.family != BOXES}

    def pair_of(entry: Entry) -> Pair | None:
        found = (by_key.get((entry["camera"], entry["frame"], kind)) for kind in (*entry["failed_kinds"], "rgb"))
        return next(filter(None, found), None)

    ranked = sorted(report["frame_metrics"], key=lambda entry: (entry["passed"], -entry["severity"]))
    failed = [entry for entry in ranked if not entry["passed"]]
    pictured = [entry for entry in failed or ranked if pair_of(entry)][: _PICTURED if failed else _PICTURED_IF_PASSED]
    pictures = ordered_map(partial(_pictures, options.amplify), filter(None, map(pair_of, pictured)))
    compared = [pair for pair in map(pair_of, failed) if pair and pair.golden]
    animated = [pair for pair in compared if (pair.camera, pair.kind) == (compared[0].camera, compared[0].kind)]
    animated = sorted(animated[:_GIF_FRAMES], key=lambda pair: pair.frame)
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).from_string(
        files(__package__).joinpath("page.html").read_text("utf-8")
    )
    page = template.render(
        title=title,
        report=report,
        cards=list(zip(pictured, pictures, strict=True)),
        failed=failed[:_LISTED],
        gif=_animation(animated, options),
        animated=animated,
        plot=_plot(report["frame_metrics"]),
        amplify=options.amplify,
        drift=drift_png and _address(drift_png, "png"),
    )
    return page.encode(errors="replace")


def _address(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _embedded(image: Image.Image) -> str:
    buffer = io.BytesIO()
    fitted(image, _WIDTH).convert("RGB").save(buffer, "JPEG", quality=92, subsampling=0)
    return _address(buffer.getvalue(), "jpeg")


def _pictures(amplify: float, pair: Pair) -> dict[str, Any]:
    try:
        captured, golden = pair.load()
        images = {
            "golden": shown(pair.family, golden, golden),
            "difference": difference(pair.family, captured, golden, amplify),
        }
    except NotComparable:
        try:
            assert pair.captured
            captured = golden = pair.captured()
            images = {}
        except NotComparable:
            return {"kind": pair.kind}
    images["captured"] = shown(pair.family, captured, golden)
    return {"kind": pair.kind, "size": images["captured"].size} | {
        name: _embedded(each) for name, each in images.items()
    }


def _animation(pairs: Sequence[Pair], options: Gifs) -> str | None:
    def encode(pair: Pair) -> gifs.Encoded | None:
        try:
            image = fitted(difference(pair.family, *pair.load(), options.amplify), _WIDTH)
        except NotComparable:
            return None
        return gifs.encode_frame(
            image if image.mode == "P" else image.quantize(256, Image.Quantize.FASTOCTREE), options.fps
        )

    frames = list(filter(None, ordered_map(encode, pairs)))
    if not frames:
        return None
    return _address(
        gifs.header(frames[0][0]) + b"".join(data for size, data in frames if size == frames[0][0]) + b";", "gif"
    )


def _plot(entries: Sequence[Entry]) -> dict[str, Any] | None:
    measure = "score" if any("score" in entry["checks"] for entry in entries) else "mean_rgb"
    measured = [entry for entry in entries if measure in entry["checks"]]
    if not measured:
        return None
    first, last = (pick(entry["frame"] for entry in measured) for pick in (min, max))
    highest = max(1, math.ceil(max(entry["checks"][measure] for entry in measured)))
    stride, lines = math.ceil(len(measured) / _PLOT_POINTS), []
    for index, (camera, own) in enumerate(groupby(measured, lambda entry: entry["camera"])):
        series = list(own)
        kept = (
            max(series[at : at + stride], key=lambda each: each["severity"]) for at in range(0, len(series), stride)
        )
        points = [
            {
                "x": round(_PLOT_WIDTH * ((entry["frame"] - first) / (last - first) if last > first else 0.5), 1),
                "y": round(_PLOT_HEIGHT * (1 - entry["checks"][measure] / highest), 1),
                "entry": entry,
            }
            for entry in kept
        ]
        lines.append({"camera": camera, "colour": _COLOURS[index % len(_COLOURS)], "points": points})
    return {
        "measure": measure,
        "first": first,
        "last": last,
        "highest": highest,
        "lines": lines,
        "width": _PLOT_WIDTH,
        "height": _PLOT_HEIGHT,
    }
