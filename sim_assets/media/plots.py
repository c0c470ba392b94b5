"""Line plots. A `Plot` is laid out once, as strokes, labels and dots, and drawn as a picture or as SVG for a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageDraw

from sim_assets.media.pictures import FONT_SIZE, STRIP_HEIGHT, Pen

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#7a5195", "#d55e00")
"""Readers with a colour deficiency can tell these apart."""
GREY = "#a8a8a8"

_GRID_COLOUR = "#e2e2e2"
_LINE_HEIGHT = 17
_MARGIN = 4
_PILLOW_ANCHORS = {"start": "lm", "middle": "mm", "end": "rm"}

Point = tuple[float, float]


@dataclass(frozen=True)
class Dot:
    at: Point
    colour: str
    radius: float
    tooltip: str
    """Shown only in SVG."""


@dataclass(frozen=True)
class Line:
    points: Sequence[Point]
    colour: str
    name: str | None = None
    """A line with a name is in the legend."""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Mapping[float, str] = field(default_factory=dict)

    def share(self, value: float) -> float:
        """0 at `low` and 1 at `high`. An axis of one value has it in the middle."""
        return (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5


@dataclass(frozen=True)
class Plot:
    size: tuple[int, int]
    """Of the area that the lines are in. Ticks, titles and the legend are added around it."""
    x: Axis
    y: Axis
    lines: Sequence[Line]
    """The first is drawn on top."""
    dots: Sequence[Dot] = ()
    title: str | None = None
    x_title: str | None = None
    limit: float | None = None
    """The tick of `y` whose grid line is black."""


@dataclass(frozen=True)
class _Stroke:
    points: list[Point]
    colour: str
    width: int


@dataclass(frozen=True)
class _Label:
    text: str
    at: Point
    align: Literal["start", "middle", "end"]


class _Layout:
    """A plot's shapes, in pixels from the top left corner."""

    def __init__(self, plot: Plot) -> None:
        self._plot = plot
        self._left = 70 if plot.y.ticks else _MARGIN
        self._top = _MARGIN + (6 if plot.y.ticks else 0) + (20 if plot.title else 0)
        self.width = self._left + plot.size[0] + (30 if plot.x.ticks else _MARGIN)
        self.height = self._top + plot.size[1] + _MARGIN
        self.strokes: list[_Stroke] = []
        self.labels: list[_Label] = []
        if plot.title:
            self.labels.append(_Label(plot.title, (self._left, 14), "start"))
        self._add_axes()
        for line in reversed(plot.lines):
            self.strokes.append(_Stroke([self.place(point) for point in line.points], line.colour, 2))
        self._add_legend()

    def place(self, point: Point) -> Point:
        width, height = self._plot.size
        x, y = point
        return self._left + width * self._plot.x.share(x), self._top + height * (1 - self._plot.y.share(y))

    def _add_axes(self) -> None:
        plot = self._plot
        right = self._left + plot.size[0]
        for value, text in plot.y.ticks.items():
            _, y = self.place((0, value))
            colour = "black" if value == plot.limit else _GRID_COLOUR
            self.strokes.append(_Stroke([(self._left, y), (right, y)], colour, 1))
            self.labels.append(_Label(text, (self._left - 6, y), "end"))
        if plot.x.ticks:
            y = self._next_line()
            for value, text in plot.x.ticks.items():
                x, _ = self.place((value, 0))
                self.labels.append(_Label(text, (x, y), "middle"))
        if plot.x_title:
            self.labels.append(_Label(plot.x_title, ((self._left + right) / 2, self._next_line()), "middle"))

    def _add_legend(self) -> None:
        for line in self._plot.lines:
            if line.name is not None:
                y = self._next_line()
                self.strokes.append(_Stroke([(self._left, y), (self._left + 16, y)], line.colour, 4))
                self.labels.append(_Label(line.name, (self._left + 22, y), "start"))

    def _next_line(self) -> float:
        """Adds room for a line of text at the bottom, and returns the height of its middle."""
        self.height += _LINE_HEIGHT
        return self.height - _LINE_HEIGHT / 2 - 1


def as_image(plot: Plot) -> Image.Image:
    """The plot in RGB, on white."""
    layout = _Layout(plot)
    image = Image.new("RGB", (layout.width, layout.height), "white")
    draw = ImageDraw.Draw(image)
    for stroke in layout.strokes:
        draw.line(stroke.points, stroke.colour, stroke.width)
    for dot in plot.dots:
        draw.circle(layout.place(dot.at), dot.radius, dot.colour)
    if layout.labels:
        pen = Pen(image)
        for label in layout.labels:
            pen.write(label.text, label.at, "black", _PILLOW_ANCHORS[label.align])
    return image


def as_svg(plot: Plot) -> str:
    """An `<svg>` element for a web page, with all its text escaped."""
    layout = _Layout(plot)
    svg = ElementTree.Element("svg", {"viewBox": f"0 0 {layout.width} {layout.height}", "font-size": str(FONT_SIZE)})
    for stroke in layout.strokes:
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in stroke.points)
        style = {"fill": "none", "stroke": stroke.colour, "stroke-width": str(stroke.width)}
        ElementTree.SubElement(svg, "polyline", style, points=points)
    for dot in plot.dots:
        x, y = layout.place(dot.at)
        circle = ElementTree.SubElement(svg, "circle", cx=f"{x:.1f}", cy=f"{y:.1f}", r=str(dot.radius), fill=dot.colour)
        ElementTree.SubElement(circle, "title").text = dot.tooltip
    for label in layout.labels:
        x, y = label.at
        style = {"text-anchor": label.align, "dominant-baseline": "central"}
        ElementTree.SubElement(svg, "text", style, x=f"{x:.1f}", y=f"{y:.1f}").text = label.text
    return ElementTree.tostring(svg, "unicode")


def columns_strip(values: np.ndarray) -> Image.Image:
    """Each column of `values` against its row number, on one scale and with no text, as high as a strip."""
    width = 5 * STRIP_HEIGHT
    points = min(max(len(values), 2), width // 2)
    sampled = values[np.linspace(0, len(values) - 1, points).round().astype(int)].astype(np.float64)
    lines = [
        Line(list(enumerate(column.tolist())), f"hsl({360 * index // sampled.shape[1]}, 70%, 42%)")
        for index, column in enumerate(sampled.T)
    ]
    size = (width - 2 * _MARGIN, STRIP_HEIGHT - 2 * _MARGIN)
    return as_image(Plot(size, Axis(0, len(sampled) - 1), Axis(float(sampled.min()), float(sampled.max())), lines))
