"""Wiener–Hammerstein starts: a linear model's poles and zeros, split around a curve."""

from collections.abc import Iterator
from itertools import compress, product

import numpy as np

from regsysid._types import Array, Inexact
from regsysid.dynamics.blocks import BlockSystem
from regsysid.dynamics.curves import Curve
from regsysid.prediction_error.block_fit import BlockFit
from regsysid.search.block_moves import standardized

_MOST_SPLITS = 32


def cascades(core: BlockFit, generator: np.random.Generator) -> Iterator[BlockFit]:
    """G = G₂·G₁ in several ways, with a straight curve between the two that is free to bend.

    The core is linear, with one input and one output.
    """
    n, matrix = core.system.order, core.system.matrix
    A, B, C, D = matrix[:n, :n], matrix[:n, n], matrix[n, :n], matrix[n, n]
    numerator = np.poly(A - np.outer(B, C)) + (D - 1) * np.poly(A)
    zeros = list(_halves(np.roots(numerator)))
    splits = []
    for a1, a2 in _halves(np.linalg.eigvals(A)):
        if min(len(a1), len(a2)) > 1:
            gap = min(abs(len(b1) - len(a1)) for b1, _ in zeros)
            splits += [(b1, a1, b2, a2) for b1, b2 in zeros if abs(len(b1) - len(a1)) == gap]
    for k in generator.permutation(len(splits))[:_MOST_SPLITS]:
        b1, a1, b2, a2 = splits[k]
        whole = np.convolve(b1, b2)
        whole = np.pad(whole, (len(numerator) - len(whole), 0))
        gain = (numerator @ whole) / (whole @ whole)
        yield _cascade(core, _companion(b1, a1), _companion(gain * b2, a2))


def _halves(roots: Inexact) -> Iterator[tuple[Array, Array]]:
    """Every pair of real polynomials that share out the roots."""
    factors = [[r] if r.imag == 0 else [r, r.conjugate()] for r in roots if r.imag >= 0]

    def polynomial(chosen: Array) -> Array:
        coefficients = np.atleast_1d(np.poly(np.concatenate([[], *compress(factors, chosen)])))
        return coefficients.real

    for chosen in np.array(list(product((False, True), repeat=len(factors))), bool):
        yield polynomial(chosen), polynomial(~chosen)


def _companion(b: Array, a: Array) -> Array:
    """[A B; C D] of b(q⁻¹)/a(q⁻¹)."""
    n = max(len(a), len(b)) - 1
    b, a = np.pad(b, (0, n + 1 - len(b))), np.pad(a, (0, n + 1 - len(a)))
    matrix = np.eye(n + 1, k=-1)
    matrix[0], matrix[n] = [*-a[1:], 1], [*(b[1:] - b[0] * a[1:]), b[0]]
    return matrix


def _cascade(core: BlockFit, first: Array, second: Array) -> BlockFit:
    n1, n2, runs = len(first) - 1, len(second) - 1, core.runs
    n = n1 + n2
    front = BlockSystem(np.pad(first, ((0, 0), (0, 1))), n1)
    scale = np.concatenate([front.run(runs.u[part], np.zeros(n1)) for part in runs.parts]).std()
    first[-1] /= scale
    second[:, -1] *= scale

    matrix, free = np.zeros((n + 2, n + 3)), np.zeros((n + 2, n + 3), bool)
    x1, x2 = range(1, n1 + 1), range(n1 + 1, n + 1)
    for block, rows, columns in ((first, 0, n + 1), (second, n + 1, 0)):
        states = x1 if block is first else x2
        places = np.ix_([*states, rows], [*states, columns])
        matrix[places], free[places] = block, True
    free[n1 + 1 :, -1] = True
    system = BlockSystem(matrix, n, (Curve.of("line") + Curve.of("bend", 0.0, 0.0, 0.7),))
    fit = BlockFit(system, free, ("middle",), runs, np.zeros((len(runs.parts), n)))
    return standardized(fit, n1)
