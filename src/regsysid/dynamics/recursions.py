"""The compiled loops that run every linear model forward."""

import numpy as np
from numba import njit

from regsysid._types import Array, Ints


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def run_innovations(
    source: Ints,
    active: Ints,
    update: Array,
    readout: Array,
    lags: Ints,
    u: Array,
    y: Array,
    x0: Array,
) -> tuple[Array, Array]:
    """Predictions and the last state of x⁺ = Ax + Bu + Ke, ŷ = Cx + Du, with e = y − ŷ.

    Most states of a realized polynomial model only shift along, so they are copied and never
    multiplied. With v = (x[active], u, e), a step is x⁺ = x[source] + updateᵀv and ŷ = readout·v.

    Args:
        source: The state that each one copies; the number of states stands for none.
        u: The inputs, with ``lags.max()`` earlier rows on top.
        y: The measured outputs. Where they are NaN, or have ended, e = 0.
    """
    states, outputs, inputs, busy = len(x0), len(readout), len(lags), len(active)
    known, lead = busy + inputs, 0
    for j in range(inputs):
        lead = max(lead, lags[j])
    predicted = np.empty((len(u) - lead, outputs))
    x, following, v = np.zeros(states + 1), np.zeros(states + 1), np.zeros(known + outputs)
    for i in range(states):
        x[i] = x0[i]
    for t in range(len(predicted)):
        for j in range(busy):
            v[j] = x[np.uint64(active[j])]
        for j in range(inputs):
            v[np.uint64(busy + j)] = u[np.uint64(t + lead - lags[j]), j]
        for i in range(outputs):
            total = 0.0
            for j in range(known):
                total += readout[i, j] * v[j]
            predicted[t, i] = total
            measured = t < len(y) and not np.isnan(y[t, i])
            v[np.uint64(known + i)] = y[t, i] - total if measured else 0.0
        for i in range(states):
            following[i] = x[np.uint64(source[i])]
        for j in range(len(v) if t < len(y) else known):
            value = v[j]
            for i in range(states):
                following[i] += update[j, i] * value
        for i in range(states):
            # A response that has died away would go on in subnormal numbers, which are slow.
            x[i] = 0.0 if abs(following[i]) < 1e-290 else following[i]
    return predicted, x[:states]


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def run_states(power: Array, pushes: Array, x0: Array, rows: Array) -> Array:
    """The last state of x⁺ = power·x + push. Each earlier one is written at the end of its row."""
    states, first = len(x0), rows.shape[1] - len(x0)
    x = x0.copy()
    for t in range(len(pushes)):
        for i in range(states):
            rows[t, np.uint64(first + i)] = x[i]
        for i in range(states):
            total = pushes[t, i]
            for j in range(states):
                total += power[i, j] * rows[t, np.uint64(first + j)]
            x[i] = 0.0 if abs(total) < 1e-290 else total
    return x
