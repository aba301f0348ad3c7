"""Long runs of a linear system, a block of samples at a time, as matrix products.

With v a block of inputs and x the state at its start, its outputs are v·T + x·O, and the next
block starts from x·Pᵀ + v·R. Only that last step is a recursion.
"""

import math
from typing import NamedTuple

import numpy as np

from regsysid._types import Array
from regsysid.dynamics.statespace import StateSpace

_SHORTEST = 4000
"""Samples below which the matrices cost more than they save."""
_LEAST = 16
"""The fewest samples in a block."""
_GROWTH = 100.0
"""Powers of A with larger entries lose digits that a sample-by-sample run keeps."""
_CACHED = 2**16
"""Numbers that are worked on at a time."""


class _Lifted(NamedTuple):
    """P; R; and T over O. A block holds one input after another, and the outputs by sample."""

    power: Array
    reach: Array
    readout: Array


def run_about(
    system: StateSpace,
    u: Array,
    y: Array | None,
    rest: tuple[Array, Array],
    x0: Array | None = None,
    before: Array | None = None,
) -> Array:
    """The predictions of ``system.run`` for signals that are at rest at the given (u, y)."""

    def stepwise(rows: slice, x: Array | None, past: Array | None) -> tuple[Array, Array]:
        predicted, x = system.run(u[rows] - rest[0], y if y is None else y[rows] - rest[1], x, past)
        return predicted + rest[1], x

    outputs, inputs = system.shape
    lead = int(system.lags.max(initial=0))
    lifted = None
    long = len(u) > lead + _SHORTEST + system.order**2 // (outputs + inputs)
    if long and (y is None or (len(y) == len(u) and not np.isnan(y.min()))):
        driven = system if y is None else system.predictor
        size = 2 ** min(math.ceil(math.log2(max(system.order / outputs, _LEAST))), 7)
        lifted = _lifted(driven, size)
    if lifted is None:
        return stepwise(slice(None), x0, before)[0]

    signals = [*u.T] if y is None else [*u.T, *y.T]
    channels = list(zip(signals, driven.lags, np.concatenate(rest), strict=False))
    predicted, stop = np.empty((len(u), outputs)), len(u) - (len(u) - lead) % size
    predicted[:lead], x = stepwise(slice(lead), x0, before)
    width, level = len(lifted.reach), np.tile(rest[1], size)
    buffer = np.empty((max(_CACHED // len(lifted.readout), 64), len(lifted.readout)))
    for first in range(lead, stop, len(buffer) * size):
        last = min(first + len(buffer) * size, stop)
        blocks = buffer[: (last - first) // size]
        for j, (signal, lag, still) in enumerate(channels):
            samples = signal[first - lag : last - lag].reshape(-1, size)
            np.subtract(samples, still, out=blocks[:, j * size : (j + 1) * size])
        out = predicted[first:last].reshape(len(blocks), -1)
        x = _advance(lifted, blocks, width, x, out)
        out += level
    predicted[stop:] = stepwise(slice(stop, None), x, u[stop - lead : stop] - rest[0])[0]
    return predicted


def _advance(lifted: _Lifted, blocks: Array, width: int, x: Array, out: Array) -> Array:
    """Write the outputs of blocks, whose columns from ``width`` on take the states."""
    from regsysid.dynamics.recursions import run_states

    with np.errstate(over="ignore", invalid="ignore"):  # An unstable system diverges in silence.
        x = run_states(lifted.power, blocks[:, :width] @ lifted.reach, x, blocks)
        np.matmul(blocks, lifted.readout, out=out)
    return x


def _lifted(system: StateSpace, size: int) -> _Lifted | None:
    """The matrices for blocks whose size is a power of two, or None if they would lose digits."""
    (outputs, inputs), order = system.shape, system.order
    power, seen, reached = system.A, system.C[None], system.B.T[None]
    while len(seen) < size:
        seen = np.concatenate([seen, seen @ power])
        reached = np.concatenate([reached, reached @ power.T])
        power = power @ power
        if not np.abs(power).max(initial=0) < _GROWTH:
            return None
    response = np.concatenate([[system.D], seen[:-1] @ system.B, np.zeros((size, outputs, inputs))])
    direct = response[np.arange(size) - np.arange(size)[:, None]].transpose(3, 0, 1, 2)
    readout = direct.reshape(inputs * size, -1), seen.reshape(size * outputs, order).T
    reach = reached[::-1].transpose(1, 0, 2).reshape(inputs * size, order)
    return _Lifted(power.astype(float, order="C"), reach, np.concatenate(readout))
