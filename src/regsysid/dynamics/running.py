"""A linear system, arranged for the compiled loops that run it."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from regsysid._threads import single_threaded
from regsysid._types import Array, Ints
from regsysid.dynamics.recursions import run_blocks, run_steps

if TYPE_CHECKING:
    from regsysid.dynamics.statespace import StateSpace

_SHORTEST = 500
"""Samples below which the matrices of blocks cost more than they save."""
_WIDTH, _LONGEST = 16, 128
"""The numbers in a block that keep a matrix product efficient, and the most samples in it."""
_GROWTH = 100.0
"""Powers of A with larger entries lose digits that a sample-by-sample run keeps."""
_plain = partial(np.ascontiguousarray, dtype=float)


class _Steps(NamedTuple):
    """With v = (x[active], u, e), a step is x⁺ = x[source] + v·update and ŷ = readout·v.

    Most states of a realized polynomial model only shift along, so they are copied and never
    multiplied. A ``source`` that is the number of states stands for none.
    """

    source: Ints
    active: Ints
    update: Array
    readout: Array
    lags: Ints


class _Blocks(NamedTuple):
    """Matrix products that run a block of samples at a time.

    With vₖ the inputs of the k-th block back and x the state at its start, a block's outputs are
    Σ vₖ·direct[k] + x·sight. The next starts from v₀·reach + power·x, which is the only recursion.
    A finite response has no states. Any other has only k = 0, and its states come in fours.
    """

    direct: Array
    reach: Array
    power: Array
    sight: Array
    lags: Ints

    def run(self, u: Array, y: Array, *start: Array) -> Array:
        size = len(self.reach) // len(self.lags)
        predicted = np.empty((-(-len(u) // size), self.sight.shape[1]))
        run_blocks(*self, u, y, *start, predicted)
        return predicted.reshape(-1, y.shape[1])[: len(u)]


class Runner:
    """Runs a system in the quickest way that is exact, and keeps the plans for its next run."""

    def __init__(self, system: "StateSpace") -> None:
        self.system, (outputs, inputs) = system, system.shape
        self._rest, self._before = (np.zeros(inputs), np.zeros(outputs)), np.zeros((1, inputs))
        self._unmeasured, self._x0 = np.empty((0, outputs)), np.zeros(system.order)

    def run(
        self,
        u: Array,
        y: Array | None,
        x0: Array | None,
        before: Array | None,
        rest: tuple[Array, Array] | None,
    ) -> Array:
        """See ``StateSpace.run``."""
        u, plan = _plain(u), None
        if y is None or not self._listens:
            y, plan = self._unmeasured, self._blocks(len(u))
        elif len(y := _plain(y)) == len(u) > _SHORTEST and y.min() > -np.inf:
            plan = self.system.predictor.runner._blocks(len(u))
        start = (
            *map(_plain, rest or self._rest),
            self._x0 if x0 is None else _plain(x0),
            self._before if before is None else _plain(before),
        )
        if plan is None:
            predicted = np.empty((len(u), y.shape[1]))
            run_steps(*self._steps, u, y, *start, predicted)
            return predicted
        predicted = plan.run(u, y, *start)
        if x0 is not None and not len(plan.power):
            head = slice(self.system.order)  # After these, a finite response has forgotten x0.
            run_steps(*self._steps, u[head], y[head], *start, predicted[head])
        return predicted

    def _blocks(self, samples: int) -> _Blocks | None:
        return self._in_blocks if samples > _SHORTEST and samples > self._worthwhile else None

    @cached_property
    def _listens(self) -> bool:
        return bool(self.system.K.any())

    @cached_property
    def _steps(self) -> _Steps:
        return _single(self.system)

    @cached_property
    def _is_finite(self) -> bool:
        return not np.tril(self.system.A).any()

    @cached_property
    def _worthwhile(self) -> float:
        """The samples that pay for the powers of A."""
        return 0 if self._is_finite else self.system.order**2 / sum(self.system.shape)

    @cached_property
    def _in_blocks(self) -> _Blocks | None:
        system = self.system
        return _finite(_response(system), system.lags) if self._is_finite else _recursive(system)


def convolved(response: Array, signals: Array) -> Array:
    """Σₖ response[k]·signals(t − k), from rest, for (coefficients, outputs, inputs)."""
    _, outputs, inputs = response.shape
    plan, zeros = _finite(response, np.zeros(inputs, np.int64)), np.zeros((1, inputs))
    start = zeros[0], np.zeros(outputs), np.empty(0), zeros
    return plan.run(_plain(signals), np.empty((0, outputs)), *start)


@single_threaded
def _response(system: "StateSpace") -> Array:
    """All of a finite impulse response, without the dead times."""
    response, states = [system.D], system.B
    while states.any():
        response.append(system.C @ states)
        states = system.A @ states
    return np.array(response)


def _single(system: "StateSpace") -> _Steps:
    """The plan for running sample by sample."""
    A, order = system.A, system.order
    lone = (A == 1) & (np.count_nonzero(A, axis=0) == 1) & ~system.C.any(axis=0)
    rows, columns = np.nonzero(lone & (np.cumsum(lone, axis=1) == 1))
    source = np.full(order, order)
    source[rows] = columns
    active = np.delete(np.arange(order), columns)
    update = np.hstack([A[:, active], system.B, system.K]).T
    readout = np.hstack([system.C[:, active], system.D])
    return _Steps(source, active, _plain(update), _plain(readout), system.lags.astype(np.int64))


@single_threaded
def _recursive(system: "StateSpace") -> _Blocks | None:
    """The plan for running G in blocks, or None if that would lose digits."""
    (outputs, inputs), order = system.shape, system.order
    power, seen, reached = system.A, system.C[None], system.B.T[None]
    while len(seen) < min(max(_WIDTH / max(outputs, inputs), 2 * order / outputs, 8), _LONGEST):
        seen = np.concatenate([seen, seen @ power])
        reached = np.concatenate([reached, reached @ power.T])
        power = power @ power
        if not np.abs(power).max(initial=0) < _GROWTH:
            return None
    size = len(seen)
    direct = _toeplitz(np.concatenate([[system.D], seen[:-1] @ system.B]), size, 1)
    reach, sight = reached[::-1].reshape(size * inputs, order), seen.reshape(size * outputs, order)
    wide = np.eye(order, order + -order % 4)
    return _Blocks(
        direct, reach @ wide, wide.T @ power @ wide, wide.T @ sight.T, system.lags.astype(np.int64)
    )


def _finite(response: Array, lags: Ints) -> _Blocks:
    """The plan for convolving with (coefficients, outputs, inputs) in blocks."""
    count, outputs, inputs = response.shape
    size = max(_WIDTH * (1 + (count > _WIDTH)) // max(outputs, inputs), 4)
    direct = _toeplitz(response, size, (count - 2) // size + 2)
    stateless = np.empty((size * inputs, 0)), np.empty((0, 0)), np.empty((0, size * outputs))
    return _Blocks(direct, *stateless, lags.astype(np.int64))


def _toeplitz(response: Array, size: int, depth: int) -> Array:
    """From the inputs of each of the last ``depth`` blocks to the outputs of the latest."""
    padded = np.zeros(((depth + 1) * size, *response.shape[1:]))
    padded[: len(response)] = response
    lags = np.arange(depth * size).reshape(depth, 1, size) - np.arange(size)[:, None]
    by_input = padded[lags].transpose(0, 1, 4, 2, 3)
    return _plain(by_input).reshape(depth, size * response.shape[2], -1)
