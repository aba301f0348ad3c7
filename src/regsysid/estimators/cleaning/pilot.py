"""A quick least-squares ARX model of one signal, by which samples are judged and filled in."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from regsysid._types import Array, Ints, Mask
from regsysid.regression.lagged import Lags, Series, depth, regressors, with_ones

_ORDER = 10
_ROWS = 4000


class Pilot(NamedTuple):
    """The equation Σ taps(q)·signal − constant = e, whose first term is its own signal's A(q).

    Attributes:
        terms: For each signal in it: its index, and its taps from lag 0.
        bounds: Those of the record's experiments.
        depth: The rows at the start of an experiment that have no error, for want of a past.
    """

    terms: list[tuple[int, Array]]
    constant: float
    bounds: Ints
    depth: int

    def errors(self, signals: Series) -> Array:
        """e at every sample, and zero where it has no past."""
        errors = np.full(len(signals[0]), -self.constant)
        for signal, taps in self.terms:
            skip = (taps != 0).argmax()
            errors[skip:] += np.convolve(signals[signal], taps[skip:])[: len(errors) - skip]
        for start in self.bounds[:-1]:
            errors[start : start + self.depth] = 0
        return errors

    def holds(self, rows: Ints) -> Mask:
        """Which of the rows have an error."""
        return _have_past(rows, self.bounds, self.depth)


def fit_pilot(
    signals: Series, own: int, delays: dict[int, int], bounds: Ints, holes: Mask | None = None
) -> Pilot:
    """Regress a signal on its own past, and on other signals from their delays on.

    Args:
        signals: Of about unit size.
        own: The index of the signal to explain.
        delays: The first lag of each other signal, by its index.
        bounds: Those of the experiments.
        holes: Like ``signals``, True where a value was made up. Such targets are left out, and so
            are rows with such a regressor, as long as enough remain.
    """
    count, longest = int(bounds[-1]), max(b - a for a, b in pairwise(bounds.tolist()))
    order = max(min(_ORDER, count // (8 * (1 + len(delays))), longest // 6), 1)
    lags = [Lags(own, 1, order), *(Lags(j, min(k, longest // 2), order) for j, k in delays.items())]
    rows = _scattered(count, _ROWS)
    rows = rows[_have_past(rows, bounds, depth(lags))]
    if holes is not None:
        rows = rows[~holes[own, rows]]
        whole = ~regressors(holes, lags, rows).any(axis=1)  # type: ignore[arg-type]
        rows = rows[whole] if whole.sum() > max(5 * order * len(lags), len(rows) / 3) else rows
    matrix = with_ones(regressors(signals, lags, rows))
    gram = matrix.T @ matrix
    gram.ravel()[:: len(gram) + 1] += 1e-11 * (gram.max() + 1)
    theta = dposv(gram, signals[own][rows].dot(matrix))[1]
    terms = [
        (block.signal, np.concatenate([np.zeros(block.first), -part]))
        for block, part in zip(lags, theta[:-1].reshape(len(lags), order), strict=True)
    ]
    terms[0][1][0] = 1
    return Pilot(terms, float(theta[-1]), bounds, depth(lags))


def _have_past(rows: Ints, bounds: Ints, samples: int) -> Mask:
    starts = bounds[bounds.searchsorted(rows, "right") - 1]
    return (rows - starts >= samples) & (rows < bounds[-1])


@lru_cache(4)
def _scattered(count: int, most: int) -> Ints:
    """Rows from all over a record. Even steps would see one phase of an input that is held."""
    step = 1 + count // most
    rows = np.arange(0, count - step + 1, step)
    return rows + np.random.default_rng(0).integers(step, size=len(rows)) if step > 1 else rows


def robust_size(errors: Array) -> float:
    """The standard deviation of the Gaussian with the same upper quartile of magnitudes."""
    sizes = np.abs(errors[_scattered(len(errors), 20_000)])
    sizes = sizes[sizes > 0]
    place = 3 * len(sizes) // 4
    return float(np.partition(sizes, place)[place]) / 1.15 if len(sizes) else 0.0
