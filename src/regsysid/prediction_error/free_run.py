"""The free-run error of a nonlinear system, as a structure for the Gauss–Newton driver."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from regsysid._types import Array, Ints
from regsysid.dynamics.blocks import NO_ENTRIES
from regsysid.prediction_error.driver import NormalEquations, Quadratic, gauss_newton
from regsysid.prediction_error.runs import Runs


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
        from regsysid.dynamics.block_recursion import whiten

        runs, (vector, states) = self._runs, self.split(theta)
        shared, order = len(self._entries), len(states.T)
        gram, moment = np.zeros((len(theta), len(theta))), np.zeros(len(theta))
        for k, (part, state) in enumerate(zip(runs.parts, states, strict=True)):
            size, errors = shared + order, self.errors[part]
            last, (now, before) = np.zeros((runs.y.shape[1], size)), (t[part] for t in runs.taps)
            own, places = np.zeros((size, size)), np.arange(size)
            places[shared:] += k * order
            chunks = self._system.sensitivities(runs.u[part], state, self._entries, vector)
            for rows, slopes in chunks:
                whiten(slopes, now[rows], before[rows], last)
                jacobian = slopes.reshape(-1, size)
                own += jacobian.T @ jacobian
                moment[places] += errors[rows].ravel() @ jacobian
            gram[places[:, None], places] += own
        return NormalEquations(gram, moment, runs.count)


def fitted_state(system: Recursion, run: Runs, guess: Array, pull: float) -> Array:
    """The first state whose free run fits one stretch best, under a pull toward a guess."""
    structure = FreeRun(system, NO_ENTRIES, run, probed=False)
    if not (run.count and len(guess)) or not math.isfinite(structure.loss(guess)):
        return guess
    prior = Quadratic(pull * np.eye(len(guess)), guess)
    with np.errstate(over="ignore", invalid="ignore"):
        return gauss_newton(structure, guess, penalty=prior, iterations=20).theta


def is_bounded(system: Recursion, vector: Array, runs: Runs, states: Array) -> bool:
    """Whether the outputs stay near their range when the longest run's input is played backwards.

    On its own input, a fit can balance an unstable mode exactly. On another, it can't.
    """
    k, u, limit = runs.probe
    return bool(np.abs(system.run(u, states[k], vector)).max() < limit)
