"""The compiled recursions of a block-oriented system: its run, sensitivities and filter."""

import numpy as np
from numba import njit

from regsysid._types import Array, Ints

# Sensitivities that die out stop here, short of the subnormal numbers that slow a processor down.
_FLOOR = 1e-100

_compiled = njit(cache=True, fastmath={"contract"}, error_model="numpy")


@_compiled
def _shape(code: int, d: float, s: float) -> tuple[float, float, float]:
    """φ, ∂φ/∂d and ∂φ/∂ln s, for the shape at that place in ``curves.SHAPES``."""
    if code == 0:
        return d, 1.0, 0.0
    inverse = 1 / (d * d + s * s)
    share = s * s * inverse
    if code == 3:
        value = d * d * d * share
        return value, d * d * share * (1 + 2 * share), 2 * value * d * d * inverse
    root = np.sqrt(inverse)
    if code == 1:
        return 1 / root, d * root, s * s * root
    return d * root, share * root, -d * share * root


@_compiled
def evaluate(codes: Ints, terms: Array, z: Array) -> Array:
    """One curve and its slope at many points: (2, points)."""
    w = np.zeros((2, len(z)))
    for k in range(len(codes)):
        size, centre, width = terms[3 * k], terms[3 * k + 1], np.exp(terms[3 * k + 2])
        for t in range(len(z)):
            value, slope, _ = _shape(codes[k], z[t] - centre, width)
            w[0, t] += size * value
            w[1, t] += size * slope
    return w


@_compiled
def advance(
    vector: Array,
    slots: Ints,
    codes: Ints,
    edges: Ints,
    u: Array,
    state: Array,
    sensitivity: Array,
    trace: Array,
    jacobian: Array,
) -> None:
    """Run [z; x⁺; y] = M·[w; x; u; 1] with wᵢ = fᵢ(zᵢ), and its derivative by some parameters.

    Args:
        vector: M by rows, then the three numbers of every term of every curve.
        slots: For each entry of the vector, its place among the parameters, or −1.
        codes: The shape of each term.
        edges: Curve i has the terms from edges[i] to edges[i + 1].
        u: (samples, inputs).
        state: x at the first sample. It is moved on to the sample after the last.
        sensitivity: ∂x/∂parameters, (states, parameters), moved on likewise.
        trace: Receives [z, x, y] of each sample.
        jacobian: Receives ∂y/∂parameters, (samples, outputs, parameters).
    """
    curves, (order, count) = len(edges) - 1, sensitivity.shape
    inner, rows = curves + order, trace.shape[1]
    columns = inner + u.shape[1] + 1
    first = rows * columns
    widths = np.empty(len(codes))
    for k in range(len(codes)):
        widths[k] = np.exp(vector[first + 3 * k + 2])
    given, given_slopes = np.empty(columns), np.zeros((inner, count))
    found, found_slopes = np.empty(rows), np.empty((rows, count))
    for column in range(columns):
        given[column] = 1.0

    for t in range(len(u)):
        for i in range(order):
            given[curves + i] = trace[t, curves + i] = state[i]
            for p in range(count):
                given_slopes[curves + i, p] = sensitivity[i, p]
        for j in range(u.shape[1]):
            given[inner + j] = u[t, j]

        for row in range(rows):
            total = 0.0
            for column in range(columns):
                total += vector[row * columns + column] * given[column]
            found[row] = total
            if count:
                for p in range(count):
                    found_slopes[row, p] = _FLOOR
                for column in range(columns):
                    entry, slot = vector[row * columns + column], slots[row * columns + column]
                    if column < inner and entry != 0:
                        for p in range(count):
                            found_slopes[row, p] += entry * given_slopes[column, p]
                    if slot >= 0:
                        found_slopes[row, slot] += given[column]
            if row >= curves:
                continue

            for p in range(count):
                given_slopes[row, p] = 0.0
            w, slope = 0.0, 0.0
            for k in range(edges[row], edges[row + 1]):
                at = first + 3 * k
                size = vector[at]
                value, by_z, by_width = _shape(codes[k], total - vector[at + 1], widths[k])
                w += size * value
                slope += size * by_z
                for i, change in enumerate((value, -size * by_z, size * by_width)):
                    if slots[at + i] >= 0:
                        given_slopes[row, slots[at + i]] = change
            given[row], trace[t, row] = w, total
            for p in range(count):
                given_slopes[row, p] += slope * found_slopes[row, p]

        for i in range(order):
            state[i] = found[curves + i]
            for p in range(count):
                sensitivity[i, p] = found_slopes[curves + i, p]
        for i in range(rows - inner):
            trace[t, inner + i] = found[inner + i]
            for p in range(count):
                jacobian[t, i, p] = found_slopes[inner + i, p]


@_compiled
def whiten(slopes: Array, now: Array, before: Array, last: Array) -> None:
    """slopes(t) ← now(t)·slopes(t) − before(t)·slopes(t−1). ``last`` carries over between calls."""
    for t in range(len(slopes)):
        for i in range(slopes.shape[1]):
            a, b = now[t, i], before[t, i]
            for p in range(slopes.shape[2]):
                value = slopes[t, i, p]
                slopes[t, i, p] = a * value - b * last[i, p]
                last[i, p] = value


@_compiled
def follow(
    vector: Array,
    codes: Ints,
    edges: Ints,
    u: Array,
    y: Array,
    process: Array,
    sensor: Array,
    state: Array,
    covariance: Array,
    states: Array,
    expected: Array,
    variances: Array,
) -> None:
    """The extended Kalman filter, which takes the outputs of a sample one at a time.

    Args:
        y: (samples, outputs); NaN is not measured.
        process: The covariance of the noise that is added to the next state.
        sensor: The variance of the noise on each output.
        state: The estimate at the first sample. It is moved on to the sample after the last.
        covariance: Of that estimate, moved on likewise.
        states: Receives the estimate at each sample, from the samples before it.
        expected: Receives the mean of each output, given all that was measured before it.
        variances: Receives its variance.
    """
    order, outputs, first = len(state), y.shape[1], len(edges) - 1 + len(state)
    slots = np.empty(len(vector), np.int64)
    for k in range(len(slots)):
        slots[k] = -1
    trace, C = np.empty((1, first + outputs)), np.empty((1, outputs, order))
    A, product = np.empty((order, order)), np.empty((order, order))
    moved, gain = np.empty(order), np.empty(order)

    for t in range(len(u)):
        for j in range(order):
            states[t, j] = state[j]
        for i in range(outputs + 1):
            if i == 0 or not np.isnan(y[t, i - 1]):
                for j in range(order):
                    moved[j] = state[j]
                    for k in range(order):
                        A[j, k] = 1.0 if j == k else 0.0
                advance(vector, slots, codes, edges, u[t : t + 1], moved, A, trace, C)
            if i == outputs:
                break
            variance = sensor[i]
            for j in range(order):
                gain[j] = 0.0
                for k in range(order):
                    gain[j] += covariance[j, k] * C[0, i, k]
                variance += C[0, i, j] * gain[j]
            expected[t, i], variances[t, i] = trace[0, first + i], variance
            if not np.isnan(y[t, i]):
                for j in range(order):
                    state[j] += gain[j] * (y[t, i] - expected[t, i]) / variance
                    for k in range(order):
                        covariance[j, k] -= gain[j] * gain[k] / variance

        for j in range(order):
            state[j] = moved[j]
            for k in range(order):
                product[j, k] = 0.0
                for m in range(order):
                    product[j, k] += A[j, m] * covariance[m, k]
        for j in range(order):
            for k in range(j + 1):
                total = process[j, k]
                for m in range(order):
                    total += product[j, m] * A[k, m]
                covariance[j, k] = covariance[k, j] = total


@_compiled
def look_ahead(
    vector: Array, codes: Ints, edges: Ints, u: Array, states: Array, steps: int, trace: Array
) -> None:
    """Fill the trace: each sample ends a run of ``steps`` from the state estimated before."""
    slots = np.empty(len(vector), np.int64)
    for k in range(len(slots)):
        slots[k] = -1
    run, none = np.empty((steps, trace.shape[1])), np.empty((states.shape[1], 0))
    state, jacobian = np.empty(states.shape[1]), np.empty((steps, trace.shape[1], 0))
    for t in range(len(u)):
        first = max(t + 1 - steps, 0)
        for j in range(len(state)):
            state[j] = states[first, j]
        advance(vector, slots, codes, edges, u[first : t + 1], state, none, run, jacobian)
        for j in range(trace.shape[1]):
            trace[t, j] = run[t - first, j]
