"""The first rows of each experiment, whose regressors reach back before the record.

The past of each signal is taken as a first-order autoregression that runs backward from its first
sample. Its mean fills the missing regressors. Its uncertainty, passed through an estimate of the
model, is a transient that adds to the noise of those rows, which are whitened accordingly. So the
rows count for as much as they are worth: neither dropped, nor trusted as if the past were zero.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf

from regsysid._types import Array
from regsysid.regression.arx.sums import LagSums
from regsysid.regression.lagged import Lags, lag_sums, regressors, with_ones

_STILL = 0.05
"""An input whose first samples differ by less than this share of its spread may be at rest."""


class Head(NamedTuple):
    """The first rows of all experiments, whitened.

    Attributes:
        cuts: The rows at which each fold but the first begins.
        log_determinant: Of the covariance of their noise.
    """

    matrix: Array
    cuts: list[int]
    log_determinant: float


class _Past(NamedTuple):
    """x(−j) = mean + pole·(x(1 − j) − mean) + white noise of the given spread."""

    mean: float
    pole: float
    spread: float


class Start:
    """The rows of X (see ``LagSums``) before the body.

    Args:
        still: The signals that are taken to have been constant before the record.

    Attributes:
        upheaval: How many times larger than the record itself the past is taken to have been.
    """

    def __init__(self, sums: LagSums, still: Sequence[int] = ()) -> None:
        self.sums, self.upheaval, depth = sums, 1.0, sums.depth
        self.pasts = {
            block.signal: _Past(0.0, 1.0, 0.0)
            if block.signal in still
            else _past(sums, block.signal)
            for block in sums.lags
        }
        self.matrices = []
        for opening in sums.openings:
            padded, ages = list(opening.signals), np.arange(depth, 0.0, -1)
            for signal, (mean, pole, _) in self.pasts.items():
                x = padded[signal][:depth]
                padded[signal] = np.concatenate([mean + (x[:1] - mean) * pole**ages, x])
            rows = slice(depth, depth + min(depth, len(opening.weight)))
            self.matrices.append(with_ones(regressors(padded, sums.lags, rows)))

    def after_upheaval(self) -> "Start":
        """The same start, for a record that begins far from where its inputs take it."""
        wider = copy(self)
        wider.upheaval = 30.0
        return wider

    def transient(self, coefficients: Array) -> Array:
        """The covariance that the unknown past adds to X·coefficients in the first rows."""
        depth = self.sums.depth
        covariance, ages = np.zeros((depth + 1, depth + 1)), np.arange(float(depth))
        for block, place in zip(self.sums.lags, self.sums.places, strict=True):
            _, pole, spread = self.pasts[block.signal]
            reach, response = block.first + block.size - 1, coefficients[place][::-1]
            if spread and reach:
                # The innovations of the past are white, so each row is a lag of their effect. With
                # the last row first, the sums only grow, and their small entries keep their digits.
                effect = np.zeros(2 * depth)
                decay = spread * self.upheaval * pole ** ages[:reach]
                effect[:reach] = np.convolve(response, decay)[reach - 1 :: -1]
                effect[np.abs(effect) < 1e-20] = 0.0
                covariance += lag_sums([effect], [Lags(0, 0, depth)], depth - 1, 2 * depth - 1)
        return covariance[:-1, :-1][::-1, ::-1]

    def head(self, output: int, transient: Array | None = None) -> Head:
        """The rows that have weight, under noise I + transient.

        The very first row is left out, since the past of the output was drawn from it.
        """
        matrices, positions, total = [], [], 0.0
        factors: dict[bytes, Array] = {}
        for matrix, opening in zip(self.matrices, self.sums.openings, strict=True):
            weight = opening.weight[: len(matrix), output]
            rows = 1 + weight[1:].nonzero()[0]
            roots = np.sqrt(weight[rows])
            whitened = matrix.take(rows, 0) * roots[:, None]
            if transient is not None and len(rows):
                if (key := weight.tobytes()) not in factors:
                    factors[key] = _noise_factor(transient.take(rows, 0).take(rows, 1), roots)
                whitened = dtrsm(1.0, factors[key], whitened.T, side=1, overwrite_b=1).T
                total += 2 * float(np.log(factors[key].diagonal()).sum())
            matrices.append(whitened)
            positions.append(opening.position + rows)
        cuts = np.concatenate(positions).searchsorted(self.sums.edges[1:-1]).tolist()
        return Head(np.concatenate(matrices), cuts, total)


def likely_starts(sums: LagSums) -> list[Start]:
    """A start in mid-run; and where inputs begin still, as in a step test, starts from rest."""
    inputs = [block.signal for block in sums.lags[sums.outputs :]]
    still = [j for j in inputs if all(_is_still(first.signals[j]) for first in sums.openings)]
    starts = [Start(sums), Start(sums, still)] if still else [Start(sums)]
    if still == inputs and sums.lags[0].size > 1 + sums.extra:
        starts.append(Start(sums, [*range(sums.outputs), *inputs]))
    return starts


def _is_still(x: Array) -> bool:
    moves = np.abs(x[1:] - x[:-1]) > _STILL * (x.max() - x.min()) / 2
    return not moves[:2].any() or int(np.count_nonzero(moves)) <= 2


def _past(sums: LagSums, signal: int) -> _Past:
    """The autoregression that matches the signal's variance, and that of its differences."""
    parts = [opening.signals[signal] for opening in sums.openings]
    count = sum(map(len, parts))
    mean = sum(float(x.sum()) for x in parts) / count
    variance = sum(_energy(x - mean) for x in parts) / count
    roughness = sum(_energy(x[1:] - x[:-1]) for x in parts) / max(count - len(parts), 1)
    pole = max(1 - roughness / (2 * variance), -0.9) if variance else 1.0
    return _Past(mean, pole, (variance * (1 - pole**2)) ** 0.5)


def _energy(x: Array) -> float:
    return float(x.dot(x))


def _noise_factor(transient: Array, root_weight: Array) -> Array:
    """U with UᵀU = I + √W·transient·√W, whose diagonal is raised past its rounding."""
    matrix = transient * root_weight[:, None].dot(root_weight[None])
    matrix.ravel()[:: len(matrix) + 1] = matrix.diagonal() * (1 + 1e-12) + 1
    return dpotrf(matrix.T, overwrite_a=1)[0]
