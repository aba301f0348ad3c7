"""The free-run error of a nonlinear system, as a structure for the Gauss–Newton driver."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from regsysid._types import Array, Ints
from regsysid.prediction_error.driver import NormalEquations
from regsysid.prediction_error.runs import FOLDS, Runs


class Recursion(Protocol):
    """A system that runs from a state, with its parameters in one vector."""

    @property
    def vector(self) -> Array: ...

    def run(self, u: Array, state: Array, vector: Array) -> Array:
        """y, (samples, outputs)."""

    def sensitivities(
        self, u: Array, state: Array, entries: Ints, vector: Array
    ) -> Iterator[tuple[slice, Array]]:
        """∂y/∂[vector[entries], state] in chunks: their samples, and (samples, outputs, ·)."""


class FreeRun:
    """The errors y − ŷ of a simulation, with θ = [vector[entries], the state of each stretch].

    Args:
        probed: Reject the points at which the system is not ``is_bounded``.
    """

    def __init__(self, system: Recursion, entries: Ints, runs: Runs, probed: bool = True) -> None:
        self._system, self._entries, self._runs, self._probed = system, entries, runs, probed
        self._vector = system.vector

    def split(self, theta: Array) -> tuple[Array, Array]:
        """The system's vector, and the states (stretches, order)."""
        vector = self._vector.copy()
        vector[self._entries] = theta[: len(self._entries)]
        states, count = theta[len(self._entries) :], len(self._runs.parts)
        return vector, states.reshape(count, len(states) // count)

    def loss(self, theta: Array) -> float:
        runs, (vector, states) = self._runs, self.split(theta)
        simulated = [
            self._system.run(runs.u[part], state, vector)
            for part, state in zip(runs.parts, states, strict=True)
        ]
        if self._probed and not is_bounded(self._system, vector, runs, states):
            return math.inf
        with np.errstate(over="ignore", invalid="ignore"):
            self.errors = runs.whitened(runs.y - np.concatenate(simulated))
            return float(np.vdot(self.errors, self.errors))

    def linearize(self, theta: Array) -> NormalEquations:
        grams, moments = self._sums(theta, None)
        return NormalEquations(grams[0], moments[0], self._runs.count)

    def held_back(self, theta: Array, prior: Array) -> Array:
        """The loss on each block of samples, of a fit to the others: (FOLDS,).

        Each fit is one Gauss–Newton step from θ, and is scored in the same linearization.

        Args:
            prior: The matrix of a penalty on the step, which keeps it where that holds.
        """
        self.loss(theta)
        folds = self._runs.folds
        grams, moments = self._sums(theta, folds)
        others = grams.sum(axis=0) - grams[:FOLDS] + prior
        steps = np.linalg.solve(others, -moments[:FOLDS, :, None])
        change = steps * (grams[:FOLDS] @ steps - 2 * moments[:FOLDS, :, None])
        losses = np.bincount(folds, np.sum(self.errors**2, axis=1), FOLDS + 1)
        return losses[:FOLDS] + change.sum(axis=(1, 2))

    def _sums(self, theta: Array, folds: Ints | None) -> tuple[Array, Array]:
        """JᵀJ and Jᵀe of each fold, or of all samples as one."""
        from regsysid.dynamics.block_recursion import whiten

        runs, (vector, states) = self._runs, self.split(theta)
        groups, shared, order = 1 if folds is None else FOLDS + 1, len(self._entries), len(states.T)
        grams, moments = np.zeros((groups, len(theta), len(theta))), np.zeros((groups, len(theta)))
        for k, (part, state) in enumerate(zip(runs.parts, states, strict=True)):
            size = shared + order
            last = np.zeros((runs.y.shape[1], size))
            gram, moment = np.zeros((groups, size, size)), np.zeros((groups, size))
            for rows, slopes in self._system.sensitivities(
                runs.u[part], state, self._entries, vector
            ):
                errors = self.errors[part][rows]
                now, before = (tap[part][rows] for tap in runs.taps)
                whiten(slopes, now, before, last)
                for group in [0] if folds is None else np.unique(folds[part][rows]):
                    chosen = slice(None) if folds is None else folds[part][rows] == group
                    jacobian = slopes[chosen].reshape(-1, size)
                    gram[group] += jacobian.T @ jacobian
                    moment[group] += errors[chosen].ravel() @ jacobian
            own = slice(shared + k * order, shared + (k + 1) * order)
            grams[:, :shared, :shared] += gram[:, :shared, :shared]
            grams[:, :shared, own] = gram[:, :shared, shared:]
            grams[:, own, :shared] = gram[:, shared:, :shared]
            grams[:, own, own] = gram[:, shared:, shared:]
            moments[:, :shared] += moment[:, :shared]
            moments[:, own] = moment[:, shared:]
        return grams, moments


def is_bounded(system: Recursion, vector: Array, runs: Runs, states: Array) -> bool:
    """Whether the outputs stay near their range when the longest run's input is played backwards.

    On its own input, a fit can balance an unstable mode exactly. On another, it can't.
    """
    k, u, limit = runs.probe
    return bool(np.abs(system.run(u, states[k], vector)).max() < limit)
