"""A panel as SVG paths and tick positions.

The paths stretch to any box while the labels, which are HTML, keep their size: so one page
serves a telephone and a desk. It also takes a fiftieth of the time that Matplotlib would.
"""

import math
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from regsysid._charts import Chart, Panel, Series
from regsysid._text import superscript
from regsysid._types import Array, Mask

SIZE = 2000
"""The side of the view box. Points are rounded to whole units of it."""
_COLUMNS = 900
_MARKERS = {"crosses": "m-4-4l8 8m0-8l-8 8", "rings": "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"}
"""In pixels. They lie outside the box that stretches, and so keep their shape."""
_KEYS = {"crosses": "×", "rings": "○", "points": "•", "stems": "•", "dashed": "╌"}


@dataclass(frozen=True)
class Axis:
    """A map from values to the share of the way along an axis."""

    low: float
    high: float
    log: bool

    def share(self, values: Array) -> Array:
        """0 at the low end and 1 at the high. What lies far outside is brought nearer."""
        with np.errstate(all="ignore"):
            ends = np.array([self.low, self.high])
            if self.log:
                values, ends = np.log(np.maximum(values, 0)), np.log(ends)
            return np.clip((values - ends[0]) / (ends[1] - ends[0]), -4, 5)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """At most so many round values, each as a percentage of the axis and a label."""
        wide = self.log and self.high > 6 * self.low
        values, labels = self._powers(most) if wide else self._multiples(most)
        return list(zip((100 * self.share(np.array(values))).tolist(), labels, strict=True))

    def _powers(self, most: int) -> tuple[list[float], list[str]]:
        """Powers of ten and, if fewer than two of them are in view, also 2 and 5 times each."""
        powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
        ticks = [(1, power) for power in powers[:: max(1, math.ceil(len(powers) / most))]]
        if len(powers) < 2:
            near = ((m, power) for power in (powers.start - 1, powers.start) for m in (1, 2, 5))
            ticks = [(m, power) for m, power in near if self.low <= m * 10.0**power <= self.high]
        labels = [
            f"{m * 10.0**k:g}" if abs(k) < 4 else f"{m}·" * (m > 1) + f"10{superscript(k)}"
            for m, k in ticks
        ]
        return [m * 10.0**power for m, power in ticks], labels

    def _multiples(self, most: int) -> tuple[list[float], list[str]]:
        least = (self.high - self.low) / most
        power = math.floor(math.log10(least))
        step = next(m * 10.0**power for m in (1, 2, 5, 10) if m * 10.0**power >= least)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        values = [multiple * step for multiple in multiples]
        largest = max(abs(self.low), abs(self.high))
        digits = max(math.floor(math.log10(largest)) - power + 1, 7 * (largest < 1e7))
        return values, [f"{value:.{digits}g}".replace("-", "−", value < 0) for value in values]


@dataclass(frozen=True)
class Layout:
    """What the template needs of a panel.

    Attributes:
        marks: Each is a CSS class, a colour and a path.
        markers: Each is a colour, a path, and its places in percent of the box.
    """

    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    marks: list[tuple[str, str, Markup]]
    markers: list[tuple[str, str, list[list[float]]]]


def layout(panel: Panel, columns: int = 1) -> Layout:
    """Place a panel that shares the page's width with others in so many columns."""
    panel = panel.thinned(_COLUMNS // columns)
    x_axis, y_axis = _x_axis(panel), Axis(*panel.y_range, panel.log_y)
    bands, lines, markers = [], [], []
    for series, colour in zip(panel.series, panel.colours, strict=True):
        x = SIZE * x_axis.share(series.x)
        y, zero, *edges = (
            SIZE * (1 - y_axis.share(values))
            for values in (series.y, np.zeros(1), *(series.band or ()))
        )
        if edges:
            bands.append(("band", colour, Markup(_band(x, *edges))))
        if series.style in _MARKERS:
            places = (np.array(_points(x, y)) * 100 / SIZE).tolist()
            markers.append((colour, _MARKERS[series.style], places))
            continue
        kind = series.style + " measured" * series.measured
        lines.append((kind, colour, Markup(_trace(series, x, y, zero[0]))))
        if series.style == "stems":
            lines.append(("points", colour, Markup(_dots(x, y))))
    named = [(100 * (k + 0.5) / len(panel.categories), x) for k, x in enumerate(panel.categories)]
    x_ticks = named or x_axis.ticks(6 if columns < 3 else 5)
    return Layout(x_ticks, y_axis.ticks(5), bands + lines, markers)


def legend(chart: Chart) -> dict[str, tuple[str, str]]:
    """The colour and the symbol of each label, if there are several."""
    colours = {
        series.label: (colour, _KEYS.get(series.style, "━"))
        for row in chart.rows
        for panel in row
        for series, colour in zip(panel.series, panel.colours, strict=True)
        if series.label
    }
    return colours if len(colours) > 1 else {}


def _x_axis(panel: Panel) -> Axis:
    if panel.categories:
        return Axis(-0.5, len(panel.categories) - 0.5, False)
    if panel.square:
        return Axis(*panel.y_range, False)
    x = np.concatenate([series.x for series in panel.series])
    x = x[np.isfinite(x) & ((x > 0) | (not panel.log_x))]
    low, high = (float(x.min()), float(x.max())) if len(x) else (1.0, 1.0)
    if low == high:
        return Axis(low / 2, 2 * low, True) if panel.log_x else Axis(low - 1, low + 1, False)
    dotted = any(series.style in ("points", "stems", *_MARKERS) for series in panel.series)
    margin = 0.02 * (high - low) * (dotted and not panel.log_x)
    return Axis(low - margin, high + margin, panel.log_x)


def _trace(series: Series, x: Array, y: Array, zero: float) -> str:
    if series.style == "points":
        return _dots(x, y)
    if series.style == "stems":
        return "".join(f"M{a} {b}V{zero:.0f}" for a, b in _points(x, y))
    if series.style == "steps":
        x, y = np.repeat(x, 2)[1:], np.repeat(y, 2)[:-1]
    return "".join(_polyline(x[run], y[run]) for run in _runs(np.isfinite(x + y)))


def _band(x: Array, low: Array, high: Array) -> str:
    return "".join(
        _polyline(np.r_[x[run], x[run][::-1]], np.r_[low[run], high[run][::-1]]) + "z"
        for run in _runs(np.isfinite(x + low + high))
    )


def _runs(present: Mask) -> list[slice]:
    edges = np.flatnonzero(np.diff(present, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2)]


def _points(x: Array, y: Array) -> list[list[int]]:
    return np.rint(np.c_[x, y][np.isfinite(x + y)]).astype(int).tolist()


def _dots(x: Array, y: Array) -> str:
    return "".join(f"M{a} {b}h.1" for a, b in _points(x, y))


def _polyline(x: Array, y: Array) -> str:
    points = np.rint(np.c_[x, y]).astype(int)
    moves = " ".join(map(str, np.diff(points, axis=0).ravel().tolist())) or ".1 0"
    return f"M{points[0, 0]} {points[0, 1]}l{moves}"
