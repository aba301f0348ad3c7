"""Filters on the errors: to weight a fit toward a band, and to allow for coloured noise.

With errors filtered by L, and a fixed noise model H, the estimate tends to the minimum of
∫ |G − G₀|²·Φu·|L|²/|H|² dω. A noise model that is fitted along would undo L, so a focused fit
is always one of the free-run error.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numba import uint64

from regsysid._compiled import FLOOR, compiled
from regsysid._errors import EstimationError
from regsysid._types import Array, Ints

_BAND_ORDER = 4
_COLOUR_ORDER = 30


@dataclass(frozen=True)
class Prefilter:
    """A chain of filters, each a numerator and a monic denominator of equal length."""

    sections: tuple[tuple[Array, Array], ...]

    def stream(self, signals: int) -> Callable[[Array], None]:
        """A function that filters successive blocks, (signals, samples), in place and from rest."""

        states = [np.zeros((signals, len(numerator))) for numerator, _ in self.sections]

        def advance(block: Array) -> None:
            for (numerator, denominator), state in zip(self.sections, states, strict=True):
                _filter_rows(numerator, denominator, block, state)

        return advance

    def __call__(self, x: Array, bounds: Ints) -> Array:
        """Filter (N, ...) along time, from rest in each experiment."""
        filtered = np.empty(x.shape)
        for first, last in pairwise(bounds):
            block = np.array(x[first:last].reshape(last - first, -1).T, order="C")
            self.stream(len(block))(block)
            filtered[first:last] = block.T.reshape(last - first, *x.shape[1:])
        return filtered

    def power(self, samples: int) -> float:
        """The share of white noise that passes: the energy of the impulse response."""
        return float(np.sum(self(np.eye(samples, 1), np.array([0, samples])) ** 2))


def band_filter(focus: Any, dt: float) -> Prefilter | None:
    """The Butterworth filter that passes ``focus=(low, high)``, in radians per unit of time.

    A band from 0 is a low-pass, one to the Nyquist frequency or past it a high-pass, and the whole
    range no filter at all.
    """
    if focus is None:
        return None
    nyquist = math.pi / dt
    try:
        low, high = (float(edge) for edge in focus)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 <= low < min(high, nyquist):
        raise EstimationError(
            f"focus={focus!r} is not a band. Give (low, high) in rad/s, with 0 ≤ low < high and "
            f"low under the Nyquist frequency, {nyquist:.4g}."
        )
    edges = [edge / nyquist for edge in (low, high) if 0 < edge < nyquist]
    if not edges:
        return None
    from scipy.signal import butter

    kind = "bandpass" if len(edges) == 2 else "highpass" if low else "lowpass"
    sections = butter(_BAND_ORDER, np.squeeze(edges), kind, output="sos")
    return Prefilter(tuple((section[:3].copy(), section[3:].copy()) for section in sections))


def noise_filter(errors: Array, bounds: Ints) -> Prefilter:
    """σ/A(q), which gives white noise of unit variance the spectrum of the errors, (N,).

    A solves the Yule–Walker equations, so it is stable, and BIC chooses its order.
    """
    runs, count = [errors[first:last] for first, last in pairwise(bounds)], len(errors)
    lags = range(min(_COLOUR_ORDER, count // 10) + 1)
    sums = np.array([sum(x[k:] @ x[: max(len(x) - k, 0)] for x in runs) for k in lags])
    correlations = sums / count
    a, variance = np.ones(1), correlations[0] + 1e-100
    best = variance, a, variance
    for order in lags[1:]:
        reflection = -(a @ correlations[order:0:-1]) / variance
        if not abs(reflection) < 1:
            break
        a, variance = np.append(a, 0.0), variance * (1 - reflection**2)
        a = a + reflection * a[::-1]
        if (score := variance * count ** (order / count)) < best[0]:
            best = score, a, variance
    _, a, variance = best
    return Prefilter(((math.sqrt(variance) * np.eye(len(a))[0], a),))


@compiled
def _filter_rows(numerator: Array, denominator: Array, block: Array, state: Array) -> None:
    """Filter each row in place, and carry on its state, which is as long as the polynomials.

    Each recursion waits on itself, so a few rows take turns.
    """
    for top in range(0, len(block), 4):
        for t in range(block.shape[1]):
            for i in range(uint64(top), uint64(min(top + 4, len(block)))):
                given = block[i, t] + FLOOR
                out = block[i, t] = state[i, 0] + numerator[0] * given
                for k in range(1, len(numerator)):
                    carried = state[i, uint64(k)] + numerator[uint64(k)] * given
                    state[i, uint64(k - 1)] = carried - denominator[uint64(k)] * out
