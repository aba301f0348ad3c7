"""What a plot shows, apart from how it is drawn: Matplotlib and the report both draw these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from regsysid._types import Array

Z95 = 1.959963984540054
"""Standard deviations on each side of a 95 % band."""

COLOURS = ("#1f6fc5", "#d9651a", "#23905a", "#a248b5", "#c73a4a", "#8a7a14", "#138d9c")
"""Of a panel's series, in order."""
GREY = "#8a929c"
"""Of what was measured."""


@dataclass(frozen=True)
class Series:
    """Points (x, y), with NaN for a gap.

    Attributes:
        band: The lower and upper edge of a shaded band, each like ``y``.
        measured: Drawn in grey, as the background to what a model says.
        colour: An index into ``COLOURS``; by default the panel's next.
    """

    x: Array
    y: Array
    label: str = ""
    style: Literal["line", "dashed", "steps", "points", "stems", "crosses", "rings"] = "line"
    band: tuple[Array, Array] | None = None
    measured: bool = False
    colour: int | None = None

    def thinned(self, columns: int) -> "Series":
        """The same picture from the lowest and highest point in each of so many columns."""
        width = len(self.y) // columns
        if width < 3 or (self.x[1:] < self.x[:-1]).any():
            return self
        blocks = np.pad(self.y, (0, -len(self.y) % width), mode="edge").reshape(-1, width)
        missing = np.isnan(blocks)
        blocks[missing] = np.inf
        lowest = blocks.argmin(axis=1)
        blocks[missing] = -np.inf
        highest = blocks.argmax(axis=1)
        starts = width * np.arange(len(blocks))
        kept = np.unique(np.r_[0, starts + lowest, starts + highest, len(self.y)])
        kept = np.minimum(kept, len(self.y) - 1)
        band = self.band and (self.band[0][kept], self.band[1][kept])
        return replace(self, x=self.x[kept], y=self.y[kept], band=band)


@dataclass(frozen=True)
class Panel:
    """One pair of axes.

    Attributes:
        categories: Names for x = 0, 1, …, shown in place of numbers.
        y_limits: What to show of y; by default it follows the series.
        square: Both axes have the range and the scale of y, as in the complex plane.
    """

    series: Sequence[Series]
    x_label: str = ""
    y_label: str = ""
    title: str = ""
    log_x: bool = False
    log_y: bool = False
    categories: Sequence[str] = ()
    y_limits: tuple[float, float] | None = None
    square: bool = False

    def thinned(self, columns: int) -> "Panel":
        """The same picture, with few more points than so many columns can show."""
        return replace(self, series=[series.thinned(columns) for series in self.series])

    @property
    def colours(self) -> list[str]:
        """One for each series."""
        used = np.cumsum([not series.measured for series in self.series]) - 1
        return [
            GREY
            if series.measured
            else COLOURS[(index if series.colour is None else series.colour) % len(COLOURS)]
            for series, index in zip(self.series, used, strict=True)
        ]

    @property
    def y_range(self) -> tuple[float, float]:
        """What to show: a model that diverges, or a vast band, doesn't flatten the rest."""
        if self.y_limits:
            return self.y_limits
        measured = self._span([series.y for series in self.series if series.measured])
        lines = self._span([series.y for series in self.series])
        bands = self._span([edge for series in self.series for edge in series.band or ()])
        low, high = _widened(measured, lines, 2.0)
        low, high = _widened((low, high), bands, 0.3 if self.log_y else 3.0)
        if not low <= high:
            low = high = 0.0
        if self.log_y:
            low = max(low, high - 8)
        flat = high - low <= 1e-9 * max(abs(high), self.log_y)
        margin = (0.5 if self.log_y else 0.1 * abs(high) or 1.0) if flat else 0.06 * (high - low)
        low, high = low - margin, high + margin
        return (10**low, 10**high) if self.log_y else (low, high)

    def _span(self, arrays: list[Array]) -> tuple[float, float]:
        values = np.concatenate([np.empty(0), *arrays])
        values = values[np.abs(values) < 1e150]
        if self.log_y:
            values = np.log10(values[values > 1e-150])
        return float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))


def _widened(
    span: tuple[float, float], other: tuple[float, float], most: float
) -> tuple[float, float]:
    """The span grown to hold the other, by at most ``most`` times its size on each side."""
    low, high = span
    reach = most * (high - low) if high > low else np.inf
    if low > high:
        return other
    return max(min(low, other[0]), low - reach), min(max(high, other[1]), high + reach)


@dataclass(frozen=True)
class Chart:
    """A grid of panels, row by row, with a caption that says how to read it."""

    title: str
    rows: Sequence[Sequence[Panel]]
    caption: str = ""

    def plot(self, axes: Any = None) -> Any:
        """Draw with Matplotlib, on a new figure or on one of ``axes`` for each panel.

        Returns:
            The figure.
        """
        from regsysid._drawing import draw

        return draw(self, axes)


def band(value: Array, std: Array) -> tuple[Array, Array]:
    """The edges of the 95 % band."""
    return value - Z95 * std, value + Z95 * std


def box(position: float, samples: Array, colour: int | None = None) -> Series:
    """A box plot: the quartiles, the median, and whiskers to the last sample within 1.5 boxes."""
    samples = samples[np.isfinite(samples)]
    if not len(samples):
        return Series(np.array([position]), np.array([np.nan]), colour=colour)
    lower, median, upper = np.percentile(samples, [25, 50, 75])
    near = samples[np.abs(samples - (lower + upper) / 2) <= 2 * (upper - lower)]
    gap = np.nan
    x = position + 0.3 * np.array([-1, 1, 0, 0, 0, 0, 0, 0])
    y = np.array([median, median, gap, near.min(), lower, gap, upper, near.max()])
    filled = np.array([1, 1, *[gap] * 6])
    return Series(x, y, band=(lower * filled, upper * filled), colour=colour)


def in_sequence(times: Sequence[Array], signals: Sequence[Array]) -> tuple[Array, Array]:
    """The time and the (samples, channels) of several experiments, with a gap after each.

    An experiment keeps its own times unless they would overlap those before it.
    """
    if len(times) == 1:
        return times[0], signals[0]
    axis = [times[0]]
    for time in times[1:]:
        end = axis[-1][-1]
        shift = 0.0 if time[0] > end else end - time[0] + 0.02 * np.ptp(axis[0])
        axis += [axis[-1][-1:], time + shift]
    gap = np.full((1, signals[0].shape[1]), np.nan)
    parts = [part for signal in signals for part in (gap, signal)]
    return np.concatenate(axis), np.concatenate(parts[1:])


def labelled(name: str, unit: str) -> str:
    """An axis label, such as "Temperature (°C)"."""
    return f"{name} ({unit})" if unit else name
