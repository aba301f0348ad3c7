"""The tables and box plots that the studies share."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import bdtr, stdtrit

from regsysid._charts import Panel, box
from regsysid._text import Table, number
from regsysid._types import Array
from regsysid.studies.trials import Measurements

Pair = tuple[str, str, str]
"""A setting, a method, and the method that it is compared with."""


def fit(truth: Array, estimate: Array) -> float:
    """100·(1 − ‖truth − estimate‖ / ‖truth − its mean‖)."""
    return float(
        100 - 100 * np.linalg.norm(truth - estimate) / np.linalg.norm(truth - truth.mean())
    )


def finished(values: Array) -> Array:
    """The values of the runs that didn't fail."""
    return values[~np.isnan(values)]


def median(values: Array) -> float:
    """Of the runs that didn't fail, and NaN if all did."""
    return float(np.median(finished(values))) if len(finished(values)) else np.nan


def mean(values: Array) -> float:
    """Of the runs that didn't fail, and NaN if all did."""
    return float(np.mean(finished(values))) if len(finished(values)) else np.nan


def median_interval(values: Array) -> tuple[float, float]:
    """A 95 % interval between order statistics, which holds for any distribution. It needs six."""
    count = len(values)
    outside = np.count_nonzero(bdtr(np.arange(count), count, 0.5) <= 0.025)
    ordered = np.sort(values)
    return (ordered[outside - 1], ordered[-outside]) if outside else (np.nan, np.nan)


def mean_interval(values: Array) -> tuple[float, float]:
    """Student's 95 % interval."""
    if len(values) < 2:
        return np.nan, np.nan
    half = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return values.mean() - half, values.mean() + half


def spread(measured: Measurements, figure: str, medians: Sequence[str] = ()) -> Table:
    """How a figure is distributed for each method, with the medians of some other figures."""
    lines = []
    for setting in measured.settings:
        for method in measured.methods(setting):
            rows, values = measured.of(setting, method), measured.values(setting, method, figure)
            kept = finished(values)
            quartiles = np.quantile(kept, [0.25, 0.75]) if len(kept) else [np.nan, np.nan]
            others = [median(measured.values(setting, method, name)) for name in medians]
            figures = [median(values), *map(float, quartiles), mean(values), *others]
            counts = [len(kept), _failed(measured, setting, method)]
            lines.append([setting, method, *figures, *counts, sum(bool(r.warning) for r in rows)])
    header = ["Median", "25 %", "75 %", "Mean", *(f"Median {name}" for name in medians)]
    return Table(["Setting", "Method", *header, "Runs", "Failed", "Warned"], lines)


def _failed(measured: Measurements, setting: str, method: str) -> int:
    return sum(bool(row.error) for row in measured.of(setting, method) + measured.of("", ""))


def differences(measured: Measurements, figure: str, pairs: Iterable[Pair]) -> Table:
    """One method's figure less another's, on the same records."""
    lines = []
    for setting, method, other in pairs:
        gaps = paired(measured, figure, (setting, method, other))
        middle = [median(gaps), _interval(*median_interval(gaps))]
        average = [mean(gaps), _interval(*mean_interval(gaps))]
        lines.append([setting, method, other, *middle, *average, int((gaps < 0).sum()), len(gaps)])
    header = ["Median", "Its 95 % interval", "Mean", "The mean's interval", "Lower in", "Of"]
    return Table(["Setting", "Method", "Less", *header], lines)


def paired(measured: Measurements, figure: str, pair: Pair) -> Array:
    """The difference in each run that both methods finished."""
    setting, *methods = pair
    first, second = (measured.values(setting, method, figure) for method in methods)
    return finished(first - second)


def _interval(low: float, high: float) -> str:
    return "–" if np.isnan(low) else f"{number(float(low), 3)} to {number(float(high), 3)}"


def boxes(samples: dict[str, Array], y_label: str, title: str = "") -> Panel:
    """A box plot of each named sample."""
    series = [box(place, values) for place, values in enumerate(samples.values())]
    return Panel(series, y_label=y_label, title=title, categories=tuple(samples))


def method_boxes(measured: Measurements, setting: str, figure: str, title: str = "") -> Panel:
    """A box plot of one figure for each method of a setting."""
    samples = {each: measured.values(setting, each, figure) for each in measured.methods(setting)}
    return boxes(samples, figure, title or setting)
