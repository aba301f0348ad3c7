"""The compiled recursion of a state-space predictor and its derivatives.

With z = (x, u, e), the predictor is (x⁺, ŷ) = Mz, where M = [A B K; C D 0] and e = y − ŷ. Along a
change dM of the matrices, and a constant (b, d) added to both equations, the sensitivities S = dx
and Ψ = dŷ follow

    Ψ = C·S + (dM·z)ᵧ + d,    S⁺ = A·S + (dM·z)ₓ + b − K·Ψ.

A missing output has e = 0, and so has its row of Ψ.
"""

import numpy as np
from numba import njit

from regsysid._types import Array, Ints, Mask

_compiled = njit(cache=True, fastmath={"contract"})
_inlined = njit(inline="always")


@_compiled
def sweep(
    M: Array,
    places: Ints,
    slopes: Array,
    u: Array,
    y: Array,
    seen: Mask,
    whiteners: Array,
    patterns: Ints,
    x: Array,
    S: Array,
    errors: Array,
    rows: Array,
) -> None:
    """Advance ``x`` and ``S`` over a stretch of samples, and fill ``errors`` and ``rows``.

    Args:
        M: The matrices, as above.
        places: The (row, column, parameter) of each entry of [dM (b; d)] that isn't zero.
        slopes: The values of those entries.
        u: The inputs, with their dead times applied.
        y: The outputs.
        seen: Which of them were measured.
        whiteners: A lower-triangular W for each pattern of missing outputs.
        patterns: Which of them each sample has.
        x: The state.
        S: (states + 3, parameters). The spare rows are zero.
        errors: Receives e, (samples, outputs).
        rows: Receives W·[Ψ e], (samples, outputs, parameters + 1).
    """
    n, p, nu, ny = len(x), S.shape[1], u.shape[1], y.shape[1]
    z = np.ones(n + nu + ny + 1)
    F, left = np.empty((n + ny, p)), np.zeros((n + ny, n + 3))
    for i in range(n + ny):
        for j in range(n):
            left[i, j] = M[i, j]

    for t in range(len(y)):
        for j in range(n):
            z[j] = x[j]
        for j in range(nu):
            z[n + j] = u[t, j]
        for i in range(ny):
            error = y[t, i] - _dot(M, n + i, z, n + nu)
            errors[t, i] = z[n + nu + i] = error if seen[t, i] else 0.0
        for i in range(n):
            x[i] = _dot(M, i, z, n + nu + ny)
        W = patterns[t]
        for i in range(ny):
            rows[t, i, p] = 0.0
            for j in range(i + 1):
                rows[t, i, p] += whiteners[W, i, j] * errors[t, j]
        if p == 0:
            continue

        _multiply(left, S, F)
        for k in range(len(slopes)):
            F[places[k, 0], places[k, 2]] += slopes[k] * z[places[k, 1]]
        for i in range(n):
            gain = M[i, n + nu] * seen[t, 0]
            for k in range(p):
                S[i, k] = F[i, k] - gain * F[n, k]
            for j in range(1, ny):
                gain = M[i, n + nu + j] * seen[t, j]
                if gain:
                    for k in range(p):
                        S[i, k] -= gain * F[n + j, k]
        for i in range(ny):
            weight = whiteners[W, i, i]
            for k in range(p):
                rows[t, i, k] = weight * F[n + i, k]
            for j in range(i):
                weight = whiteners[W, i, j]
                if weight:
                    for k in range(p):
                        rows[t, i, k] += weight * F[n + j, k]


@_inlined
def _dot(M: Array, row: int, z: Array, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += M[row, j] * z[j]
    return total


@_inlined
def _multiply(left: Array, S: Array, F: Array) -> None:
    """F = left·S, four rows of S at a time: starting a short loop costs as much as its sums."""
    for i in range(len(F)):
        a, b, c, d = left[i, 0], left[i, 1], left[i, 2], left[i, 3]
        for k in range(S.shape[1]):
            F[i, k] = a * S[0, k] + b * S[1, k] + c * S[2, k] + d * S[3, k]
        for j in range(4, len(S) - 3, 4):
            a, b, c, d = left[i, j], left[i, j + 1], left[i, j + 2], left[i, j + 3]
            for k in range(S.shape[1]):
                F[i, k] += a * S[j, k] + b * S[j + 1, k] + c * S[j + 2, k] + d * S[j + 3, k]
