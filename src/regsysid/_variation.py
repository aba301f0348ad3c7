"""The mean and the spread of signals that have missing samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from regsysid._types import Array, Mask, read_only

LANES = 32
"""Loops take so many rows at a time, which vectorizes whatever the number of channels."""
_VAST = 1e150
"""The square of a larger value overflows, so it counts as missing."""


@dataclass(frozen=True, eq=False)
class Variation:
    """Of each channel: how many samples it has, their mean, and Σ(x − mean)²."""

    count: Array
    mean: Array
    spread: Array

    @classmethod
    def of(cls, runs: Sequence[Array]) -> Self:
        """Over all the given (samples, channels)."""
        if len(runs) == 1:
            summary = _summary(read_only(runs[0]))
            return cls(summary[0], summary[1], summary[2])
        counts, means, spreads = np.stack([_summary(read_only(run)) for run in runs], axis=1)
        count = counts.sum(axis=0)
        mean = np.sum(counts * means, axis=0) / np.maximum(count, 1)
        return cls(count, mean, np.sum(spreads + counts * (means - mean) ** 2, axis=0))

    @property
    def varies(self) -> Mask:
        """Whether each channel moves by more than rounding."""
        return self.spread > self.count * (1e-12 * self.mean) ** 2

    def standardized(self, x: Array) -> Array:
        """Some samples as (channels, samples), of unit norm over all of them, and 0 if missing."""
        x = np.subtract(x.T, self.mean[:, None], order="C")
        x[~(abs(x) < _VAST)] = 0
        x *= 1 / np.sqrt(np.where(self.varies, self.spread, np.inf))[:, None]
        return x


@njit(cache=True, nogil=True, error_model="numpy")
def _summary(x: Array) -> Array:
    """The sums are taken about the first measured sample, so that a large mean costs no digits."""
    flat, channels = x.reshape(-1), x.shape[1]
    width = LANES * channels
    work = np.zeros((4, width))
    origin, count, total, squares = work[0], work[1], work[2], work[3]
    for j in range(channels):
        t = 0
        while t < len(x) - 1 and not abs(x[t, j]) < _VAST:
            t += 1
        for k in range(j, width, channels):
            origin[k] = x[t, j]
    for start in range(0, len(flat), width):
        part = flat[start : start + width]
        for k in range(len(part)):
            known = abs(part[k]) < _VAST
            step = part[k] - origin[k] if known else 0.0
            count[k] += known
            total[k] += step
            squares[k] += step * step
    summary = np.zeros((3, channels))
    for j in range(channels):
        for k in range(j + channels, width, channels):
            count[j], total[j] = count[j] + count[k], total[j] + total[k]
            squares[j] += squares[k]
        if count[j]:
            summary[0, j], summary[1, j] = count[j], origin[j] + total[j] / count[j]
            summary[2, j] = abs(squares[j] - total[j] * (total[j] / count[j]))
    return summary
