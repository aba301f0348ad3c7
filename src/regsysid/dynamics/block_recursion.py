"""The compiled recursions of a block-oriented system: its run, sensitivities and filter.

A system comes as its ``matrix`` M, the ``terms`` of all its curves, (terms, 3), and the ``codes``
of their shapes. Curve i has the terms from ``edges[i]`` to ``edges[i + 1]``.
"""

import numpy as np
from numba import njit

from regsysid._compiled import FLOOR, compiled
from regsysid._types import Array, Ints

_LANES = 32
"""Rows are padded to a multiple of this, which leaves the vector loops no remainder."""

Tables = tuple[Array, Array, Ints, Ints]
Work = tuple[Array, Array, Array, Array]

# These allocate nothing, and counting references to their arguments would cost more than they do.
_inlined = njit(fastmath={"contract", "reassoc"}, error_model="numpy", forceinline=True, _nrt=False)  # type: ignore[call-overload]


@_inlined
def _padded(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@_inlined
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


@compiled
def evaluate(codes: Ints, terms: Array, z: Array) -> Array:
    """One curve and its slope at many points: (2, points)."""
    w = np.zeros((2, len(z)))
    for k in range(len(codes)):
        size, centre, width = terms[k, 0], terms[k, 1], np.exp(terms[k, 2])
        for t in range(len(z)):
            value, slope, _ = _shape(codes[k], z[t] - centre, width)
            w[0, t] += size * value
            w[1, t] += size * slope
    return w


@compiled
def _workspace(matrix: Array, terms: Array) -> tuple[Array, Array, Array, Array]:
    """The terms' widths, and room for ``_step``'s ``given``, ``found`` and ``shapes``."""
    widths, given = np.empty(len(terms)), np.empty(matrix.shape[1])
    for k in range(len(terms)):
        widths[k] = np.exp(terms[k, 2])
    given[-1] = 1.0
    return widths, given, np.empty(len(matrix)), np.empty((len(terms), 3))


@_inlined
def _step(system: Tables, work: Work, state: Array, u: Array, t: int) -> None:
    """One sample: found = [z; x⁺; y] = M·given, where given = [w; x; u; 1] and wᵢ = fᵢ(zᵢ).

    ``shapes`` receives how each term moves with its size, its centre and its ln width.
    """
    matrix, terms, codes, edges = system
    widths, given, found, shapes = work
    curves = len(edges) - 1
    for i in range(curves):
        given[i] = 0.0
    for j in range(len(state)):
        given[curves + j] = state[j]
    for j in range(u.shape[1]):
        given[curves + len(state) + j] = u[t, j]
    for row in range(len(matrix)):
        total = 0.0
        for column in range(len(given)):
            total += matrix[row, column] * given[column]
        found[row] = total
    for i in range(curves):
        w = 0.0
        for k in range(edges[i], edges[i + 1]):
            value, slope, by_width = _shape(codes[k], found[i] - terms[k, 1], widths[k])
            shapes[k, 0], shapes[k, 1] = value, -terms[k, 0] * slope
            shapes[k, 2] = terms[k, 0] * by_width
            w += terms[k, 0] * value
        given[i] = w
        for row in range(i + 1, len(matrix)):
            found[row] += matrix[row, i] * w


@_inlined
def _tangent(system: Tables, shapes: Array, slopes: Array, tangent: Array) -> None:
    """The curves' slopes at a step, and ∂[x⁺; y]/∂[w; x; …] with the later curves following."""
    matrix, _, _, edges = system
    curves, columns = len(slopes), min(tangent.shape[1], matrix.shape[1])
    for row in range(len(tangent)):
        for column in range(columns):
            tangent[row, column] = matrix[curves + row, column]
    for i in range(curves - 1, -1, -1):
        slopes[i] = 0.0
        for k in range(edges[i], edges[i + 1]):
            slopes[i] -= shapes[k, 1]
        for row in range(len(tangent)):
            through = tangent[row, i] * slopes[i]
            for column in range(columns):
                tangent[row, column] += through * matrix[i, column]


@compiled
def run(system: Tables, u: Array, state: Array, trace: Array) -> None:
    """Fill the trace with [z, x, y] of each sample, and move the state on to the one after."""
    work = _workspace(system[0], system[1])
    found, curves = work[2], len(system[3]) - 1
    for t in range(len(u)):
        _step(system, work, state, u, t)
        for row in range(len(found)):
            trace[t, row] = found[row]
        for j in range(len(state)):
            trace[t, curves + j], state[j] = state[j], found[curves + j]


@_inlined
def _multiply(left: Array, right: Array, out: Array) -> None:
    """A product over a multiple of four columns. At these sizes BLAS takes twice as long."""
    for row in range(len(left)):
        for p in range(out.shape[1]):
            out[row, p] = FLOOR
        for k in range(0, len(right), 4):
            a, b, c, d = left[row, k], left[row, k + 1], left[row, k + 2], left[row, k + 3]
            for p in range(out.shape[1]):
                pair = out[row, p] + a * right[k, p] + b * right[k + 1, p]
                out[row, p] = pair + c * right[k + 2, p] + d * right[k + 3, p]


@compiled
def differentiate(
    system: Tables, entries: Ints, u: Array, state: Array, sensitivity: Array, jacobian: Array
) -> None:
    """Run the derivatives by some parameters.

    Args:
        entries: The first parameters' places, in rising order, in M by rows and then the terms.
        u: (samples, inputs).
        state: x at the first sample. It is moved on to the sample after the last.
        sensitivity: ∂x/∂parameters, (states, parameters), moved on likewise.
        jacobian: Receives ∂y/∂parameters, (samples, outputs, parameters).
    """
    matrix, terms, _, edges = system
    curves, (order, count) = len(edges) - 1, sensitivity.shape
    work = _workspace(matrix, terms)
    _, given, found, shapes = work
    slopes, tangent = np.empty(curves), np.zeros((len(matrix) - curves, _padded(curves + order, 4)))
    # The derivatives of [w; x] with the curves' arguments held, and those of [x⁺; y].
    before = np.zeros((tangent.shape[1], _padded(count, _LANES)))
    after = np.zeros((len(tangent), before.shape[1]))
    for j in range(order):
        for p in range(count):
            after[j, p] = sensitivity[j, p]

    # Each entry's row and column. First come those in the rows of z, and last those in the terms.
    places, hidden, inside, owner = np.empty((len(entries), 3), np.uint32), 0, 0, 0
    for p, entry in enumerate(entries):
        if entry < curves * len(given):
            places[p, 0], places[p, 1] = divmod(entry, len(given))
            hidden = inside = p + 1
        elif entry < matrix.size:
            places[p, 0], places[p, 1] = divmod(entry - curves * len(given), len(given))
            inside = p + 1
        else:
            places[p, 0], places[p, 1] = divmod(entry - matrix.size, 3)
            while edges[owner + 1] <= places[p, 0]:
                owner += 1
            places[p, 2] = owner

    for t in range(len(u)):
        _step(system, work, state, u, t)
        _tangent(system, shapes, slopes, tangent)
        for p in range(hidden):
            before[places[p, 0], p] = slopes[places[p, 0]] * given[places[p, 1]]
        for p in range(inside, len(entries)):
            before[places[p, 2], p] = shapes[places[p, 0], places[p, 1]]
        for j in range(order):
            state[j] = found[curves + j]
            for p in range(after.shape[1]):
                before[curves + j, p] = after[j, p]
        _multiply(tangent, before, after)
        for p in range(hidden, inside):
            after[places[p, 0], p] += given[places[p, 1]]
        for i in range(len(after) - order):
            for p in range(count):
                jacobian[t, i, p] = after[order + i, p]
    for j in range(order):
        for p in range(count):
            sensitivity[j, p] = after[j, p]


@compiled
def whiten(slopes: Array, now: Array, before: Array, last: Array) -> None:
    """slopes(t) ← now(t)·slopes(t) − before(t)·slopes(t−1). ``last`` carries over between calls."""
    for t in range(len(slopes)):
        for i in range(slopes.shape[1]):
            a, b = now[t, i], before[t, i]
            for p in range(slopes.shape[2]):
                value = slopes[t, i, p]
                slopes[t, i, p] = a * value - b * last[i, p]
                last[i, p] = value


@compiled
def follow(
    system: Tables,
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
    order, outputs, curves = len(state), y.shape[1], len(system[3]) - 1
    work = _workspace(system[0], system[1])
    _, _, found, shapes = work
    slopes, tangent = np.empty(curves), np.empty((order + outputs, curves + order))
    size = _padded(order, 4)
    A, spread, product = np.zeros((order, size)), np.zeros((size, size)), np.zeros((order, size))
    gain = np.empty(order)
    for j in range(order):
        for k in range(order):
            spread[j, k] = covariance[j, k]

    for t in range(len(u)):
        for j in range(order):
            states[t, j] = state[j]
        for i in range(outputs + 1):
            if i == 0 or not np.isnan(y[t, i - 1]):
                _step(system, work, state, u, t)
                _tangent(system, shapes, slopes, tangent)
            if i == outputs:
                break
            variance = sensor[i]
            for j in range(order):
                total = 0.0
                for k in range(order):
                    total += spread[j, k] * tangent[order + i, curves + k]
                gain[j] = total
                variance += tangent[order + i, curves + j] * total
            expected[t, i], variances[t, i] = found[curves + order + i], variance
            if not np.isnan(y[t, i]):
                for j in range(order):
                    share = gain[j] / variance
                    state[j] += share * (y[t, i] - expected[t, i])
                    for k in range(order):
                        spread[j, k] -= share * gain[k]

        for j in range(order):
            state[j] = found[curves + j]
            for k in range(order):
                A[j, k] = tangent[j, curves + k]
        _multiply(A, spread, product)
        for j in range(order):
            for k in range(order):
                spread[j, k] = product[k, j]
        _multiply(A, spread, product)
        for j in range(order):
            for k in range(j + 1):
                spread[j, k] = spread[k, j] = product[j, k] + process[j, k]
    for j in range(order):
        for k in range(order):
            covariance[j, k] = spread[j, k]


@compiled
def look_ahead(system: Tables, u: Array, states: Array, steps: int, trace: Array) -> None:
    """Fill the trace with [z, x⁺, y] at the end of ``steps`` from the state estimated before."""
    work, state = _workspace(system[0], system[1]), np.empty(states.shape[1])
    found, curves = work[2], len(system[3]) - 1
    for t in range(len(u)):
        first = max(t + 1 - steps, 0)
        for j in range(len(state)):
            state[j] = states[first, j]
        for now in range(first, t + 1):
            _step(system, work, state, u, now)
            for j in range(len(state)):
                state[j] = found[curves + j]
        for row in range(len(found)):
            trace[t, row] = found[row]
