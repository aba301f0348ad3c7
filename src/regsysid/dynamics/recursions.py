"""The compiled loops that run every linear model forward, by single steps or by blocks.

Both take a plan of the system, and then:

- ``u``: the inputs, (samples, inputs);
- ``y``: the measured outputs, which may end early;
- ``u_rest``, ``y_rest``: the point of rest that the signals deviate from;
- ``x0``: the first state;
- ``before``: the inputs' deviations before the first sample. The first row has lasted for ever;
- ``predicted``: where the outputs go. NumPy makes it, as only NumPy asks the system for huge pages.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float64, int64, njit, types

from regsysid._types import Array, Ints

_WORK = 2**17
"""Multiplications in a matrix product that stays in the cache, and that BLAS gives one thread."""
_TINY = 1e-290
"""A response that has died away is cut off here. It would go on in slow, subnormal numbers."""

# Arrays that may be written pass as read-only ones, so one compilation serves both.
_INTS, _VECTOR, _MATRIX, _STACK = (
    types.Array(kind, axes, "C", readonly=True)
    for kind, axes in [(int64, 1), (float64, 1), (float64, 2), (float64, 3)]
)


def _compiled(*plan: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    signature = *plan, _INTS, _MATRIX, _MATRIX, _VECTOR, _VECTOR, _VECTOR, _MATRIX, float64[:, ::1]
    return njit(signature, cache=True, nogil=True, fastmath={"contract", "reassoc"})


@_compiled(_INTS, _INTS, _MATRIX, _MATRIX)
def run_steps(
    source: Ints,
    active: Ints,
    update: Array,
    readout: Array,
    lags: Ints,
    u: Array,
    y: Array,
    u_rest: Array,
    y_rest: Array,
    x0: Array,
    before: Array,
    predicted: Array,
) -> None:
    """ŷ of x⁺ = Ax + Bu + Ke, ŷ = Cx + Du, with e = y − ŷ, or 0 where y is NaN or has ended."""
    states, outputs, inputs, busy = len(x0), len(readout), len(lags), len(active)
    known = busy + inputs
    x, following, v = np.zeros(states + 1), np.zeros(states + 1), np.zeros(known + outputs)
    for i in range(states):
        x[i] = x0[i]
    for t in range(len(u)):
        for j in range(busy):
            v[j] = x[np.uint64(active[j])]
        for j in range(inputs):
            at = t - lags[j]
            if at >= 0:
                v[np.uint64(busy + j)] = u[np.uint64(at), j] - u_rest[j]
            else:
                v[busy + j] = before[max(len(before) + at, 0), j]
        for i in range(outputs):
            total = 0.0
            for j in range(known):
                total += readout[i, j] * v[j]
            predicted[t, i] = total + y_rest[i]
            measured = t < len(y) and not np.isnan(y[t, i])
            v[np.uint64(known + i)] = y[t, i] - predicted[t, i] if measured else 0.0
        for i in range(states):
            following[i] = x[np.uint64(source[i])]
        for j in range(len(v) if t < len(y) else known):
            value = v[j]
            for i in range(states):
                following[i] += update[j, i] * value
        for i in range(states):
            x[i] = 0.0 if abs(following[i]) < _TINY else following[i]


@njit(cache=True, nogil=True)
def _gather(signal: Array, rest: float, before: Array, first: int, out: Array) -> None:
    """A signal's deviations from sample ``first`` on. After its end, ``out`` stays as it is."""
    early = min(max(-first, 0), len(out))
    for t in range(early):
        out[t] = before[max(len(before) + first + t, 0)]
    out, signal = out[early:], signal[first + early :]
    for t in range(min(len(out), len(signal))):
        out[t] = signal[t] - rest


@_compiled(_STACK, _MATRIX, _MATRIX, _MATRIX)
def run_blocks(
    direct: Array,
    reach: Array,
    power: Array,
    sight: Array,
    lags: Ints,
    u: Array,
    y: Array,
    u_rest: Array,
    y_rest: Array,
    x0: Array,
    before: Array,
    predicted: Array,
) -> None:
    """The outputs, a block a row, of a system driven by u and, with more ``lags``, by all of y."""
    states, outputs, inputs, kept = len(power), len(y_rest), len(u_rest), len(direct) - 1
    (count, width), size = predicted.shape, len(reach) // len(lags)
    tile = min(max(_WORK // (len(reach) * max(width, states)), 16), 256, count)
    part = np.empty((tile, width))
    rows, x = np.zeros((kept + tile, len(reach))), np.ones((tile + 1, states + 1))
    samples, pushes = rows.reshape(-1, len(lags)), np.empty((tile, states))
    readout = np.empty((states + 1, width))  # The last state stays 1, and adds the level.
    for k in range(width):
        readout[states, k] = y_rest[k % outputs]
    for i in range(states):
        x[0, i] = x0[i] if i < len(x0) else 0.0
        for k in range(width):
            readout[i, k] = sight[i, k]
    for first in range(0, count, tile):
        n, new = min(tile, count - first), samples[kept * size :]
        for c in range(len(lags)):
            signal, rest, j = (u, u_rest, c) if c < inputs else (y, y_rest, c - inputs)
            earlier = before[:, min(j, inputs - 1)]  # The outputs have no dead time, and read none.
            _gather(signal[:, j], rest[j], earlier, first * size - lags[c], new[:, c])
        np.dot(rows[:n], reach, pushes[:n])
        for b in range(n):
            for i in range(0, states, 4):
                p, q, r, s = pushes[b, i], pushes[b, i + 1], pushes[b, i + 2], pushes[b, i + 3]
                for j in range(states):
                    p, q = p + power[i, j] * x[b, j], q + power[i + 1, j] * x[b, j]
                    r, s = r + power[i + 2, j] * x[b, j], s + power[i + 3, j] * x[b, j]
                for k, total in enumerate((p, q, r, s)):
                    x[b + 1, i + k] = 0.0 if abs(total) < _TINY else total
        out, added = np.dot(x[:n], readout, predicted[first : first + n]).ravel(), part.ravel()
        for k in range(kept + 1):
            np.dot(rows[kept - k : kept - k + n], direct[k], part[:n])
            for i in range(len(out)):
                out[i] += added[i]
        for i in range(states):
            x[0, i] = x[n, i]
        for b in range(kept):
            for i in range(len(reach)):
                rows[b, i] = rows[n + b, i]
