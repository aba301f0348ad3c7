"""The compiled predictor of the polynomial structure, and its derivatives.

For one output and one experiment, with a unit impulse δ at the first sample that counts::

    wᵢ = (Bᵢ uᵢ + Xᵢ δ) / Fᵢ        v = A y − Σ wᵢ        e = (D v − Z δ) / C

Xᵢ and Z stand for the unknown past. The offset is added before the first input's F, which keeps it
finite for an integrator. An experiment at rest has none of these: its signals are taken about their
levels instead. Each column of ∂ŷ/∂θ is a shifted copy of one of a few filtered signals.

``theta`` holds a, each bᵢ, c, d, each fᵢ, the offset, each Xᵢ and Z; ``edges`` says where each
begins. ``work`` holds one block of samples of every signal, after the last ``pad`` of the block
before. It has a group of rows for the output, and one for each input.
"""

import numpy as np
from numba import uint64

from regsysid._compiled import FLOOR, ZERO, compiled
from regsysid._types import Array, Ints
from regsysid.dynamics.schur_cohn import roots_within

ROWS = 7
SIGNAL, DISTURBANCE, ERROR, BY_A, BY_C, BY_D, BY_Z = range(ROWS)
RESPONSE, _, BY_B, BY_F, BY_OFFSET, BY_X = range(1, ROWS)


@compiled
def predict(
    theta: Array,
    edges: Ints,
    nk: Ints,
    u: Array,
    y: Array,
    levels: Array,
    first: int,
    pad: int,
    work: Array,
    start: int,
) -> bool:
    """Fill in e, v and each wᵢ for the block from ``start`` on, unless the predictor is unstable.

    Args:
        u: The experiment's inputs, (samples, inputs), and ``y`` its output as a column.
        levels: What is taken off the output and each input.
        first: The first sample that counts.
        start: Zero or less for the first block.
    """
    nu, first, length = len(nk), first - start + pad, work.shape[2]
    c = _monic(theta, edges, nu + 1)
    if not roots_within(c[1:], 1.0):
        return False
    for g in range(nu + 1):
        for r in range(ROWS):
            for t in range(pad):
                work[g, r, t] = work[g, r, length - pad + t] if start > 0 else 0.0
        _clear(work[g][:BY_A], pad)
        x, j, now = (u, g - 1, start - pad - nk[g - 1]) if g else (y, 0, start - pad)
        for t in range(max(pad, -now), min(length, len(x) - now)):
            work[g, SIGNAL, uint64(t)] = x[uint64(now + t), uint64(j)] - levels[g]

    e, v = work[0, ERROR], work[0, DISTURBANCE]
    _multiply(_monic(theta, edges, ZERO), 1.0, work[0, SIGNAL], v, pad)
    for i in range(nu):
        f, w = _monic(theta, edges, nu + 3 + i), work[1 + i, RESPONSE]
        if not roots_within(f[1:], 1.0):
            return False
        _multiply(_part(theta, edges, 1 + i), 1.0, work[1 + i, SIGNAL], w, pad)
        if i == 0:
            _excite(_part(theta, edges, 2 * nu + 3), 1.0, first, length, w, pad)
        _excite(_part(theta, edges, 2 * nu + 4 + i), 1.0, first, ZERO, w, pad)
        divide(f, w, pad)
        _multiply(f[:1], -1.0, w, v, pad)
    _multiply(_monic(theta, edges, nu + 2), 1.0, v, e, pad)
    _excite(_part(theta, edges, 3 * nu + 4), -1.0, first, ZERO, e, pad)
    divide(c, e, pad)
    return True


@compiled
def differentiate(
    theta: Array,
    edges: Ints,
    nk: Ints,
    at_rest: bool,
    measured: bool,
    first: int,
    pad: int,
    work: Array,
    start: int,
) -> None:
    """Fill in the signals of the Jacobian, after ``predict``.

    They are −Dy/C, e/C, −v/C and δ/C, and for each input D/(CFᵢ) of uᵢ, −wᵢ, a step and δ. At rest,
    the levels take the places of Z and the Xᵢ, with AD/C and −BᵢD/(CFᵢ) of a step.

    Args:
        measured: Put the measured wᵢ + v in place of wᵢ, as Steiglitz and McBride's method does.
    """
    nu, first, length = len(nk), first - start + pad, work.shape[2]
    c, d, own = _monic(theta, edges, nu + 1), _monic(theta, edges, nu + 2), work[0]
    one = d[:1]
    _clear(own[BY_A:], pad)
    _multiply(d, -1.0, own[SIGNAL], own[BY_A], pad)
    _multiply(one, 1.0, own[ERROR], own[BY_C], pad)
    _multiply(one, -1.0, own[DISTURBANCE], own[BY_D], pad)
    if at_rest:
        _excite(_product(_monic(theta, edges, ZERO), d), 1.0, first, length, own[BY_Z], pad)
    else:
        _excite(one, 1.0, first, ZERO, own[BY_Z], pad)
    _divide_four(c, own[BY_A:], pad)
    for i in range(nu):
        rows = work[1 + i]
        _clear(rows[BY_B:], pad)
        _multiply(d, 1.0, rows[SIGNAL], rows[BY_B], pad)
        _multiply(d, -1.0, rows[RESPONSE], rows[BY_F], pad)
        if measured:
            _multiply(d, -1.0, own[DISTURBANCE], rows[BY_F], pad)
        if at_rest:
            b = _product(_part(theta, edges, 1 + i), d)
            _excite(b, -1.0, first + nk[i], length, rows[BY_X], pad)
        else:
            _excite(d, 1.0, first, ZERO, rows[BY_X], pad)
            _excite(d, 1.0, first, length, rows[BY_OFFSET], pad)
        _divide_four(_product(_monic(theta, edges, nu + 3 + i), c), rows[BY_B:], pad)


@compiled
def divide(p: Array, x: Array, pad: int) -> None:
    """Replace x with x/P(q), from ``pad`` on."""
    n, last = len(p) - 1, x[pad - 1]
    for t in range(pad, len(x) if n else 0):
        total = x[uint64(t)] + FLOOR
        for k in range(n, 1, -1):
            total -= p[uint64(k)] * x[uint64(t - k)]
        last = x[uint64(t)] = total - p[1] * last


@compiled
def _divide_four(p: Array, x: Array, pad: int) -> None:
    """Divide the four rows of x at once: each recursion waits on itself, so they can overlap."""
    n = len(p) - 1
    a, b, c, d = x[0], x[1], x[2], x[3]
    la, lb, lc, ld, p1 = a[pad - 1], b[pad - 1], c[pad - 1], d[pad - 1], p[min(n, 1)]
    for t in range(pad, len(a) if n else 0):
        now = uint64(t)
        ta, tb, tc, td = a[now] + FLOOR, b[now] + FLOOR, c[now] + FLOOR, d[now] + FLOOR
        for k in range(n, 1, -1):
            weight, past = p[uint64(k)], uint64(t - k)
            ta -= weight * a[past]
            tb -= weight * b[past]
            tc -= weight * c[past]
            td -= weight * d[past]
        la, lb, lc, ld = ta - p1 * la, tb - p1 * lb, tc - p1 * lc, td - p1 * ld
        a[now], b[now], c[now], d[now] = la, lb, lc, ld


@compiled
def _multiply(p: Array, sign: float, x: Array, out: Array, pad: int) -> None:
    """Add ±P(q)·x to ``out``, from ``pad`` on."""
    for k in range(len(p)):
        now, past, weight = out[pad:], x[pad - k :], sign * p[k]
        for t in range(len(now)):
            now[t] += weight * past[t]


@compiled
def _excite(p: Array, sign: float, at: int, lasting: int, out: Array, pad: int) -> None:
    """Add ±P(q) of a unit impulse at ``at``, or of a step from there to ``lasting``, likewise."""
    for k in range(len(p)):
        now, weight = out[max(at + k, pad) : max(at + k + 1, lasting)], sign * p[k]
        for t in range(len(now)):
            now[t] += weight


@compiled
def _clear(rows: Array, pad: int) -> None:
    for r in range(len(rows)):
        rows[r][pad:].fill(0.0)


@compiled
def _product(p: Array, q: Array) -> Array:
    product = np.zeros(len(p) + len(q) - 1)
    for i in range(len(p)):
        for j in range(len(q)):
            product[i + j] += p[i] * q[j]
    return product


@compiled
def _part(theta: Array, edges: Ints, part: int) -> Array:
    return theta[edges[part] : edges[part + 1]]


@compiled
def _monic(theta: Array, edges: Ints, part: int) -> Array:
    p = np.zeros(edges[part + 1] - edges[part] + 1)
    p[0] = 1.0
    for k in range(1, len(p)):
        p[k] = theta[edges[part] + k - 1]
    return p
