"""Equations by least squares on the rows whose lags lie in the record, with a penalty or none."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from scipy.linalg import block_diag, qr
from scipy.linalg.lapack import dpotrf, dtrtri

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.regression.arx.equation import Centred, Equation, Estimate
from regsysid.regression.arx.sums import Stretch
from regsysid.regression.lagged import spans

_WORST_CONDITION = 1e8
"""Past this condition number of ΦᵀΦ, or of yᵀy to the loss, the rows themselves are factored."""
_RANK = 1e-12
"""Singular values of Φ below this share of the largest are rounding."""
_UNDETERMINED = (
    "The data can't tell some coefficients apart, so the smallest that fit were taken. Lower the "
    'orders, or use prior="TC".'
)


def least_squares(equation: Equation, source: Iterable[Stretch]) -> Estimate:
    """θ = argmin ‖y − Φθ‖², with the noise variance SSE/(rows − parameters).

    The source is read only if the sums are too ill-conditioned.
    """
    centred = equation.centred()
    moments = centred.moments
    if moments.rows <= equation.size:
        raise EstimationError(
            f"Least squares needs more rows than coefficients, and has {sum(equation.rows):.0f} "
            f"rows for {equation.size + equation.sums.offset}. Lower the orders, use a longer "
            'record, or use prior="TC".'
        )
    root = _inverse_root(moments.gram)
    if root is not None and moments.gram.diagonal().dot(root * root).sum() < _WORST_CONDITION:
        explained = moments.moment.dot(root)
        if (loss := moments.energy - explained.dot(explained)) * _WORST_CONDITION > moments.energy:
            return _estimate(equation, centred, root.dot(explained), root, loss, equation.size)
    return _from_rows(equation, centred, source)


def penalized(
    equations: Sequence[Equation], scales: Array, matrix: Array, nominal: Array
) -> list[Estimate]:
    """Minimize Σ scale²·‖y − Φθ‖² over the equations, plus (θ − θ*)ᵀ·matrix·(θ − θ*).

    θ holds the equations' coefficients one after another. Each estimate's covariance factor is
    its own rows of the joint one.
    """
    parts = [equation.centred() for equation in equations]
    places = spans([equation.size for equation in equations])
    weights = np.repeat(scales**2, [equation.size for equation in equations])
    gram = weights * block_diag(*(part.moments.gram for part in parts))
    moment = weights * np.concatenate([part.moments.moment for part in parts])
    root = _inverse_root(gram + matrix)
    if root is None or min(part.moments.rows for part in parts) < 1:
        raise EstimationError(
            "The data and the penalty together leave some coefficients open. Lower the orders, "
            'penalize every coefficient, or use prior="TC".'
        )
    theta = nominal + root @ ((moment - gram @ nominal) @ root)
    shares = ((gram @ root) * root).sum(axis=1)
    estimates = []
    for equation, part, at, scale in zip(equations, parts, places, scales, strict=True):
        loss, dof = part.moments.loss(theta[at]), shares[at].sum()
        estimates.append(_estimate(equation, part, theta[at], scale * root[at], loss, dof))
    return estimates


def _inverse_root(matrix: Array) -> Array | None:
    """V with VVᵀ the inverse of a symmetric matrix, or None if it is not positive definite."""
    upper, failed = dpotrf(matrix)
    return None if failed else dtrtri(upper)[0]


def _from_rows(equation: Equation, centred: Centred, source: Iterable[Stretch]) -> Estimate:
    """By QR and SVD, which don't square the condition number as the sums do."""
    triangle = np.zeros((equation.size + 1,) * 2)
    for batch in equation.sums.batches(source, equation.output):
        rows = equation.select(batch)
        stacked = np.vstack([triangle, rows[:, :-1] - rows[:, -1:] * centred.means])
        triangle = qr(stacked, mode="raw", overwrite_a=True, check_finite=False)[1]
    left, singular, right = np.linalg.svd(triangle[:-1, :-1])
    kept = singular > _RANK * singular[0]
    along = triangle[:-1, -1] @ left
    theta = (along[kept] / singular[kept]) @ right[kept]
    loss = triangle[-1, -1] ** 2 + along[~kept] @ along[~kept]
    root = right.T / np.maximum(singular, max(_RANK * singular[0], 1e-50))
    # All the coefficients count, so that a search over orders prefers those that are determined.
    warnings = () if kept.all() else (_UNDETERMINED,)
    return _estimate(equation, centred, theta, root, loss, equation.size, warnings)


def _estimate(
    equation: Equation,
    centred: Centred,
    theta: Array,
    root: Array,
    loss: float,
    dof: float,
    warnings: tuple[str, ...] = (),
) -> Estimate:
    loss, rows, offset = max(float(loss), 0.0), centred.moments.rows, equation.sums.offset
    variance = loss / max(rows - dof, 1)
    spread = partial(np.multiply, math.sqrt(variance), root)
    sizes = loss, rows + offset, float(dof) + offset
    return Estimate(equation, theta, centred.means, *sizes, variance, spread, warnings=warnings)
