"""Predictor-based subspace identification (PBSID), from the lag sums of a record alone.

With z = (u, y), a long ARX model estimates the predictor's Markov parameters Ξ₁ … Ξₚ. They give
the part of each future output that the past explains,

    (Γx)ᵢ(t) = Ξᵢ₊₁·z(t−1) + … + Ξₚ·z(t−p+i),    i = 0 … p−1,

whose principal components are the states. Two regressions then give the matrices. No step assumes
that future inputs are independent of past noise, so feedback causes no bias.

Every signal here is a linear function of the window z(t) … z(t−p). So a square root of the window's
Gram matrix stands in for the record, and nothing depends on the number of samples.
"""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg.lapack import dgels, dtrtri

from regsysid._errors import EstimationError
from regsysid._types import Array, Ints, Mask
from regsysid.dynamics.statespace import StateSpace

# Covers the rounding of the sums, so that noise-free records have a Cholesky factor too.
_RIDGE = 1e-13


class Subspace:
    """The state-space models of every order that one record's lag sums give.

    Args:
        gram: The sums of products of (u(t), y(t), u(t−1), y(t−1), …, y(t−p)), about their means.
        rows: How many samples were summed.
        lags: The delay that was taken off each input before summing.
        direct: For each input, whether it reaches the outputs within the sample.
    """

    def __init__(self, gram: Array, rows: float, outputs: int, lags: Ints, direct: Mask) -> None:
        self._gram = gram / rows
        self._gram.flat[:: len(gram) + 1] += _RIDGE * max(self._gram.diagonal().max(), 1)
        self._rows, self._lags, self._direct = rows, lags, direct
        self._inputs, self._channels = len(lags), len(lags) + outputs
        self._outputs = np.arange(self._inputs, self._channels)
        self._states: dict[int, tuple[Array, Array, Array]] = {}

    @property
    def max_order(self) -> int:
        """The most states that the window can hold."""
        return (len(self._gram) // self._channels - 1) * len(self._outputs)

    @cached_property
    def horizon(self) -> int:
        """The ARX order with the least AICc. One Cholesky factor scores them all."""
        ny, first = len(self._outputs), np.count_nonzero(self._direct)
        past = np.arange(self._channels, len(self._gram))
        order = np.concatenate([self._direct.nonzero()[0], past, self._outputs])
        tail = self._root(order)[-ny:].T
        left = np.cumsum((tail[:, :, None] * tail[:, None, :])[::-1], axis=0)[::-1]
        counts = np.arange(first + self._channels, len(order) - ny + 1, self._channels)
        penalty = 2 * counts * ny / np.maximum(self._rows - counts - ny - 1, 1e-9)
        return int(np.argmin(np.linalg.slogdet(left[counts])[1] + penalty)) + 1

    def onsets(self, most: int) -> Array:
        """For the first lags of each input, the χ² of its ARX term if the earlier ones are zero.

        The shape is (inputs, lags), from lag 0. Every input must be ``direct``.
        """
        inputs, ny, end = self._inputs, len(self._outputs), (self.horizon + 1) * self._channels
        order = np.concatenate([range(inputs), range(self._channels, end), self._outputs])
        inverse = dtrtri(self._root(order), lower=True)[0]
        firsts = np.maximum(np.arange(min(most, self.horizon + 1)) * self._channels - ny, 0)
        columns = inverse.T[np.add.outer(range(inputs), firsts)]
        spread, whitened = columns[..., :-ny], columns[..., -ny:]
        steps = np.linalg.solve(np.linalg.cholesky(spread @ spread.transpose(0, 2, 1)), whitened)
        return (self._rows - len(order)) * np.sum(steps**2, axis=2)

    def with_direct(self, direct: Mask) -> Self:
        """The same factorization, with other inputs that have a column of D."""
        other = copy(self)
        other._direct, other._states = direct, {}
        return other

    def system(self, order: int, stretch: float = 1.0) -> StateSpace:
        """The model of one order, in innovations form. It needn't be stable, nor its predictor.

        Args:
            order: The number of states, up to ``max_order``.
            stretch: A factor on the horizon, for another estimate of the same model.
        """
        if order > self.max_order:
            raise EstimationError(
                f"The record is too short for {order} states; it supports {self.max_order}. Use a "
                "lower order, or rs.arx, whose prior needs fewer samples."
            )
        ny, least = len(self._outputs), -(-order // len(self._outputs))
        horizon = min(max(int(stretch * max(self.horizon, 2 * least)), least), self.max_order // ny)
        if horizon not in self._states:
            self._states[horizon] = self._principal_states(horizon)
        now, states, next_states = self._states[horizon]
        x, u, y = states[:order], now[: self._inputs], now[self._inputs :]

        seen = np.concatenate([x, u[self._direct]])
        readout = _regress(y, seen)
        update = _regress(next_states[:order], np.concatenate([x, u, y - readout @ seen]))
        A, B, K = update[:, :order], update[:, order:-ny], update[:, -ny:]
        D = np.zeros((ny, self._inputs))
        D[:, self._direct] = readout[:, order:]
        return StateSpace(A, B, readout[:, :order], D, K, self._lags)

    def _principal_states(self, horizon: int) -> tuple[Array, Array, Array]:
        """z(t), x(t) and x(t+1), as rows of coordinates in an orthonormal basis of the window."""
        channels, width = self._channels, horizon * self._channels
        direct, others = self._direct.nonzero()[0], (~self._direct).nonzero()[0]
        present = np.concatenate([direct, self._outputs, others])
        root = self._root(np.concatenate([np.arange(channels, channels + width), present]))
        past, now = root[:width], root[width:][present.argsort()]

        # The outputs' rows of the inverse are the ARX model, with its errors whitened.
        inverse = dtrtri(root, lower=True)[0]
        markov = inverse[width + len(direct) : len(root) - len(others), :width]
        explained = np.zeros((horizon, len(markov), width))
        for i in range(horizon):
            explained[i, :, : width - i * channels] = markov[:, i * channels :]

        directions = np.linalg.svd(explained.reshape(-1, width) @ past, full_matrices=False)[2]
        from_past = directions[:, :width] @ inverse[:width, :width]
        return now, from_past @ past, from_past @ np.concatenate([now, past[:-channels]])

    def _root(self, order: Ints) -> Array:
        return np.asarray(np.linalg.cholesky(self._gram.take(order, 0).take(order, 1)), float)


def _regress(targets: Array, regressors: Array) -> Array:
    """M that minimizes ‖targets − M·regressors‖. The ridge keeps the regressors independent."""
    return np.asarray(dgels(regressors.T, targets.T)[1][: len(regressors)].T)
