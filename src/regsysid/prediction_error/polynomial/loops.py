"""The compiled predictor of the polynomial structure, and its derivatives.

For one output and one experiment, with a unit impulse δ at the first sample that counts::

    wᵢ = (Bᵢ uᵢ + Xᵢ δ) / Fᵢ        v = A y − Σ wᵢ − offset        e = (D v − Z δ) / C

Xᵢ and Z stand for the unknown past. The offset is added before the first input's F, if there is
one, which keeps it finite for an integrator. Each column of ∂ŷ/∂θ is a shifted
copy of one of a few filtered signals, and these are the rows of ``work``.

``theta`` holds a, each bᵢ, c, d, each fᵢ, the offset, each Xᵢ and Z; ``edges`` says where each
begins.
"""

from typing import Any

import numpy as np

from regsysid._types import Array, Ints
from regsysid.prediction_error.filters import compiled, divide, divide_four, is_stable, multiply

ERROR, DISTURBANCE = 0, 1
BY_A, BY_C, BY_D, BY_Z = 2, 3, 4, 5
BY_OFFSET = 6
SHARED_ROWS = 7
# The rows of each input, which follow the shared ones.
BY_B, BY_F, BY_X, BY_MEASURED, RESPONSE = 0, 1, 2, 3, 4
INPUT_ROWS = 5

_ZERO: Any = np.int64(0)
"""A literal 0 would have each function that takes it compiled once more."""


@compiled
def _monic(theta: Array, edges: Ints, part: int) -> Array:
    p = np.ones(edges[part + 1] - edges[part] + 1)
    for k in range(1, len(p)):
        p[k] = theta[edges[part] + k - 1]
    return p


@compiled
def _add_step(x: Array, first: int, size: float) -> None:
    later = x[first:]
    for t in range(len(later)):
        later[t] += size


@compiled
def _add_impulses(x: Array, first: int, sizes: Array, sign: float) -> None:
    for k in range(min(len(sizes), len(x) - first)):
        x[first + k] += sign * sizes[k]


@compiled
def predict(
    theta: Array, edges: Ints, nk: Ints, u: Array, y: Array, first: int, inner: bool, work: Array
) -> bool:
    """Fill in e, v and each wᵢ, unless the predictor is unstable.

    Args:
        u: (inputs, samples), with leading zeros like ``y``.
        first: The first sample that counts.
        inner: Whether the offset is added before the first F.
    """
    nu = len(u)
    c = _monic(theta, edges, nu + 1)
    if not is_stable(c):
        return False
    e, v = work[ERROR], work[DISTURBANCE]
    e.fill(0.0)
    v.fill(0.0)
    offset = theta[edges[2 * nu + 3]] if edges[2 * nu + 4] > edges[2 * nu + 3] else 0.0
    multiply(_monic(theta, edges, _ZERO), y, v, _ZERO)
    _add_step(v, first, 0.0 if inner else -offset)
    for i in range(nu):
        f, w = _monic(theta, edges, nu + 3 + i), work[SHARED_ROWS + INPUT_ROWS * i + RESPONSE]
        if not is_stable(f):
            return False
        w.fill(0.0)
        multiply(theta[edges[1 + i] : edges[2 + i]], u[i], w, nk[i])
        _add_step(w, first, offset if inner and i == 0 else 0.0)
        _add_impulses(w, first, theta[edges[2 * nu + 4 + i] : edges[2 * nu + 5 + i]], 1.0)
        divide(f, w)
        for t in range(len(v)):
            v[t] -= w[t]
    multiply(_monic(theta, edges, nu + 2), v, e, _ZERO)
    _add_impulses(e, first, theta[edges[3 * nu + 4] : edges[3 * nu + 5]], -1.0)
    divide(c, e)
    return True


@compiled
def differentiate(
    theta: Array, edges: Ints, u: Array, y: Array, first: int, inner: bool, work: Array
) -> None:
    """Fill in the signals of the Jacobian, after ``predict``.

    They are −Dy/C, e/C, −v/C and δ/C, and for each input D/(CFᵢ) of uᵢ, −wᵢ and δ. Steiglitz and
    McBride's method has the measured wᵢ + v in place of wᵢ, so that is filtered too.
    """
    nu = len(u)
    c, d = _monic(theta, edges, nu + 1), _monic(theta, edges, nu + 2)
    minus_d = d.copy()
    for k in range(len(d)):
        minus_d[k] = -d[k]
    work[BY_A:SHARED_ROWS].fill(0.0)
    multiply(minus_d, y, work[BY_A], _ZERO)
    multiply(d[:1], work[ERROR], work[BY_C], _ZERO)
    multiply(minus_d[:1], work[DISTURBANCE], work[BY_D], _ZERO)
    work[BY_Z, first] = 1.0
    divide_four(c, work[BY_A:BY_OFFSET])
    for i in range(nu):
        rows = work[SHARED_ROWS + INPUT_ROWS * i :]
        f = _monic(theta, edges, nu + 3 + i)
        rows[: RESPONSE if len(f) > 1 else BY_F].fill(0.0)
        multiply(d, u[i], rows[BY_B], _ZERO)
        if len(f) == 1:
            divide(c, rows[BY_B])
            continue
        multiply(minus_d, rows[RESPONSE], rows[BY_F], _ZERO)
        _add_impulses(rows[BY_X], first, d, 1.0)
        multiply(minus_d, work[DISTURBANCE], rows[BY_MEASURED], _ZERO)
        multiply(d[:1], rows[BY_F], rows[BY_MEASURED], _ZERO)
        divide_four(f, rows)
        divide_four(c, rows)

    step, total = work[BY_OFFSET], 0.0
    multiply(d[:1] if inner else d, work[SHARED_ROWS + BY_X if inner else BY_Z], step, _ZERO)
    for t in range(len(step)):
        total += step[t]
        step[t] = total


@compiled
def differentiate_by_levels(theta: Array, edges: Ints, nk: Ints, levels: int, work: Array) -> None:
    """Fill in the derivatives by the levels of rest, after ``differentiate``.

    The output's is AD/C of a step, and takes the offset's row. An input's is −BD/(CF) of a step,
    and takes the row of its X.
    """
    nu, step, given = len(nk), work[BY_OFFSET].copy(), np.zeros(work.shape[1])
    work[BY_OFFSET].fill(0.0)
    multiply(_monic(theta, edges, _ZERO), step, work[BY_OFFSET], _ZERO)
    for i in range(levels - 1):
        row, total = work[SHARED_ROWS + INPUT_ROWS * i + BY_X], 0.0
        has_poles = edges[nu + 4 + i] > edges[nu + 3 + i]
        for t in range(len(row)):
            total = total - row[t] if has_poles else -step[t]
            given[t], row[t] = total, 0.0
        multiply(theta[edges[1 + i] : edges[2 + i]], given, row, nk[i])
