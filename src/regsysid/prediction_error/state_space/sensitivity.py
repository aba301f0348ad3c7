"""The compiled recursions of a state-space predictor and its derivatives.

With z = (x, u, e, 1), the predictor is (x⁺, ŷ) = Mz, where M = [A B K 0; C D 0 0] and e = y − ŷ.
Along a change dM of the matrices, the sensitivities S = dx and Ψ = dŷ follow

    Ψ = C·S + (dM·z)ᵧ,    S⁺ = A·S + (dM·z)ₓ − K·Ψ.

A missing output has e = 0, and so has its row of Ψ.
"""

import numpy as np
from numba import njit

from regsysid._compiled import summing
from regsysid._types import Array, Ints, Mask

_inlined = njit(inline="always")


@summing
def sweep(
    M: Array,
    places: Ints,
    slopes: Array,
    u: Array,
    y: Array,
    seen: Mask,
    patterns: Ints,
    whiteners: Array,
    level: Array,
    x: Array,
    S: Array,
    z: Array,
    rows: Array,
) -> None:
    """Advance ``x`` and ``S`` over a stretch of samples, and fill ``z`` and ``rows``.

    Args:
        M: The matrices, as above.
        places: Where the changes dM, stacked and flattened, aren't zero.
        slopes: Their values there.
        u: The inputs, with their dead times applied.
        y: The outputs.
        seen: Which of them were measured.
        patterns: Which pattern of missing outputs each sample has.
        whiteners: A lower-triangular W for each pattern.
        level: The operating point, (u0, y0).
        x: The state.
        S: (states + 3, changes). The spare rows are zero.
        z: Receives z at each sample.
        rows: Receives W·[e Ψ], (samples, outputs, 1 + changes).
    """
    n, p, nu, ny = len(x), S.shape[1], u.shape[1], y.shape[1]
    F, left = np.empty((n + ny, p)), np.zeros((n + ny, n + 3))
    for i in range(n + ny):
        for j in range(n):
            left[i, j] = M[i, j]
    # Unsigned indices spare the test for negative ones.
    spots, known = np.empty((len(places), 3), np.uint64), np.uint64(n + nu)
    for k in range(len(places)):
        spots[k, 0], entry = divmod(places[k], M.size)
        spots[k, 1], spots[k, 2] = divmod(entry, M.shape[1])

    for t in range(len(y)):
        W, z[t, -1] = patterns[t], 1.0
        for j in range(n):
            z[t, j] = x[j]
        for j in range(nu):
            z[t, np.uint64(n + j)] = u[t, j] - level[j]
        for i in range(ny):
            error = y[t, i] - level[nu + i] - _dot(M, n + i, z, t, n + nu)
            z[t, known + np.uint64(i)] = error if seen[t, i] else 0.0
            total = 0.0
            for j in range(i + 1):
                total += whiteners[W, i, j] * z[t, known + np.uint64(j)]
            rows[t, i, 0] = total
        for i in range(n):
            x[i] = _dot(M, i, z, t, n + nu + ny)
        if p == 0:
            continue

        _multiply(left, S, F)
        for k in range(len(slopes)):
            F[spots[k, 1], spots[k, 0]] += slopes[k] * z[t, spots[k, 2]]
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
                rows[t, i, k + 1] = weight * F[n + i, k]
            for j in range(i):
                weight = whiteners[W, i, j]
                if weight:
                    for k in range(p):
                        rows[t, i, k + 1] += weight * F[n + j, k]


@summing
def adjoints(Mt: Array, errors: Array, seen: Mask, patterns: Ints, precisions: Array) -> Array:
    """The rows (λ⁺, μ) with which Σ ΨᵀPe = Σ (λ⁺, μ)ᵀ·dM·z, along every change dM at once.

    From λ = 0 after the last sample, μ = Pe − Kᵀλ⁺ and λ = Aᵀλ⁺ + Cᵀμ run backwards.

    Args:
        Mt: The transpose of M.
        precisions: P = WᵀW for each pattern of missing outputs.
    """
    ny = errors.shape[1]
    n, rows = Mt.shape[1] - ny, np.zeros((len(errors), Mt.shape[1]))
    for t in range(len(errors) - 1, -1, -1):
        for i in range(ny):
            total = -_dot(Mt, len(Mt) - 1 - ny + i, rows, t, n)
            for j in range(ny):
                total += precisions[patterns[t], i, j] * errors[t, j]
            rows[t, n + i] = total * seen[t, i]
        for i in range(n if t else 0):
            rows[t - 1, i] = _dot(Mt, i, rows, t, n + ny)
    return rows


@_inlined
def _dot(M: Array, row: int, z: Array, t: int, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += M[row, j] * z[t, j]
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
