"""The mean and the spread of signals that have missing samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from regsysid._blocks import blocks
from regsysid._types import Array, Mask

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
        parts = [_of_block(run[rows].T.copy()) for run in runs for rows in blocks(*run.shape)]
        counts, means, spreads = np.array(parts).swapaxes(0, 1)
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


def _of_block(x: Array) -> list[Array]:
    missing = ~(abs(x) < _VAST)
    count = x.shape[1] - missing.sum(axis=1) if missing.any() else np.full(len(x), x.shape[1])
    x[missing] = 0
    mean = x.sum(axis=1) / np.maximum(count, 1)
    x -= mean[:, None]
    x[missing] = 0
    return [count, mean, np.vecdot(x, x)]
