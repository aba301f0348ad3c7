"""Square roots of priors: θ = mean + T·L·z with z ~ N(0, σ²I), block by block.

T is fixed, so the data are projected on it once. L depends on the hyperparameters, and is diagonal
for the priors that allow it. No covariance is ever inverted in the estimate.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.regression.hyperparameters import Space
from regsysid.regression.lagged import spans
from regsysid.regression.moments import Moments
from regsysid.regression.priors import Independent, Prior

_LEAST_LOG_VARIANCE = -100.0
"""Smaller variances change nothing, and their products would be slow subnormal numbers."""
_JITTER = 1e-11
"""Added to a unit diagonal, so that a singular covariance has a Cholesky factor."""
_ROUNDING = 3e-14
"""Added to the diagonal of ΦᵀΦ, so that its rounding never makes it indefinite."""
_DIFFERENCE = 1e-5


class Block(NamedTuple):
    """Consecutive coefficients under one prior.

    Attributes:
        unit: What turns the coefficients into the user's units, in which a prior's mean is given.
    """

    prior: Prior
    size: int
    unit: float | Array = 1.0


class Slopes(NamedTuple):
    """How each hyperparameter x acts in whitened coordinates, with E = L⁻¹(∂LLᵀ/∂x)L⁻ᵀ.

    Attributes:
        traces: tr(W·E) for a given W, (hyperparameters,).
        stretches: E·z, (coefficients, hyperparameters).
        shifts: L⁻¹T⁻¹·∂mean/∂x, likewise.
    """

    traces: Array
    stretches: Array
    shifts: Array


class Layout:
    """The blocks of a regression, and their free hyperparameters as one vector."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = tuple(blocks)
        self.spaces = [Space(block.prior) for block in blocks]
        self.places = spans([block.size for block in blocks])
        self.coordinates = spans([len(space) for space in self.spaces])
        priors = tuple(block.prior for block in blocks)
        self.space: Space[Any] = self.spaces[0] if len(priors) == 1 else Space(priors)

    def project(self, moments: Moments) -> Moments:
        """The moments of the regressors ΦT."""
        gram = moments.gram.copy()
        gram.ravel()[:: len(gram) + 1] += _ROUNDING * gram.diagonal()
        gram = self._transformed(self._transformed(gram, "project").T, "project")
        return Moments(
            gram, self._transformed(moments.moment, "project"), moments.energy, moments.rows
        )

    def expand(self, x: Array) -> Array:
        """T·x."""
        return self._transformed(x, "expand")

    def _transformed(self, x: Array, how: str) -> Array:
        parts = [
            getattr(block.prior, how)(x[place]) if _is_diagonal(block.prior) else x[place]
            for block, place in zip(self.blocks, self.places, strict=True)
        ]
        return np.ascontiguousarray(_joined(parts)) if parts else x


class Root:
    """L at one value of the hyperparameters: diag(scales) times a triangle for each dense block."""

    def __init__(self, layout: Layout, x: Array) -> None:
        self.layout = layout
        self.parts = [
            (_Diagonal if _is_diagonal(block.prior) else _Dense)(block, space, x[coordinates])
            for block, space, coordinates in zip(
                layout.blocks, layout.spaces, layout.coordinates, strict=True
            )
        ]
        self.scales = _joined([part.scales for part in self.parts] or [np.empty(0)])
        self.dense = [
            (place, part)
            for place, part in zip(layout.places, self.parts, strict=True)
            if isinstance(part, _Dense)
        ]
        self.mean = np.zeros(len(self.scales))
        for place, part in self.dense:
            self.mean[place] = part.mean

    def whiten(self, moments: Moments) -> Moments:
        """From the moments of ΦT, those of ΦTL with y − Φ·mean as the target."""
        if self.dense and self.mean.any():
            moments = moments.about(self.mean)
        gram = np.dot(self.scales[:, None], self.scales[None])
        gram *= moments.gram
        for place, part in self.dense:
            gram[:, place] = gram[:, place] @ part.triangle
            gram[place] = part.triangle.T @ gram[place]
        return Moments(gram, self.transposed(moments.moment), moments.energy, moments.rows)

    def times(self, z: Array) -> Array:
        """L·z."""
        product = z.copy()
        for place, part in self.dense:
            product[place] = part.triangle @ z[place]
        return (product.T * self.scales).T

    def transposed(self, x: Array) -> Array:
        """Lᵀ·x, for a vector x."""
        product = x * self.scales
        for place, part in self.dense:
            product[place] = product[place] @ part.triangle
        return product

    def slopes(self, weight: Array, z: Array) -> Slopes:
        """The slopes, with traces against a symmetric matrix, or its diagonal if L is diagonal."""
        count = len(self.layout.space)
        slopes = Slopes(np.zeros(count), np.zeros((len(z), count)), np.zeros((len(z), count)))
        for part, at, x in zip(
            self.parts, self.layout.places, self.layout.coordinates, strict=True
        ):
            if x.stop > x.start:
                found = part.slopes(weight[(at,) * weight.ndim], z[at])
                slopes.traces[x], slopes.stretches[at, x], slopes.shifts[at, x] = found
        return slopes

    def precision(self) -> Array:
        """(TLLᵀTᵀ)⁻¹: the prior as the matrix of a penalty."""
        matrix = np.zeros((len(self.scales),) * 2)
        for place, part in zip(self.layout.places, self.parts, strict=True):
            whitener = part.whitener()
            matrix[place, place] = whitener.T @ whitener
        return matrix


class _Diagonal:
    def __init__(self, block: Block, space: Space[Any], x: Array) -> None:
        self.prior, self.names, self.size = space.at(x), space.names, block.size
        logs = np.maximum(self.prior.log_variances(block.size), _LEAST_LOG_VARIANCE)
        self.scales = np.exp(0.5 * logs)

    def slopes(self, weight: Array, z: Array) -> tuple[Array, Array, float]:
        known = self.prior.log_slopes(self.size)
        diagonals = np.array([known[name] for name in self.names])
        traces = diagonals @ (weight.diagonal() if weight.ndim == 2 else weight)
        return traces, (diagonals * z).T, 0.0

    def whitener(self) -> Array:
        """(TL)⁻¹, where T is upper triangular."""
        return dtrtri(self.prior.expand(np.eye(self.size)))[0] / self.scales[:, None]


class _Dense:
    def __init__(self, block: Block, space: Space[Any], x: Array) -> None:
        self.block, self.space, self.x, self.prior = block, space, x, space.at(x)
        covariance, self.mean = _covariance(self.prior, block), _mean(self.prior, block)
        self.scales = np.sqrt(np.maximum(covariance.diagonal(), np.exp(_LEAST_LOG_VARIANCE)))
        correlation = covariance / np.outer(self.scales, self.scales)
        correlation[np.abs(correlation) < 1e-30] = 0.0
        correlation.flat[:: block.size + 1] = 1 + _JITTER
        self.triangle, failed = dpotrf(correlation.T, lower=1, overwrite_a=1)
        if failed or covariance.diagonal().min() < 0:
            self.scales = np.full(block.size, np.nan)

    def slopes(self, weight: Array, z: Array) -> tuple[Array, Array, Array]:
        whitener, known = self.whitener(), self.prior.derivatives(self.block.size)
        weight, pulled = whitener.T @ weight @ whitener, z @ whitener
        derivatives = [
            known[name] if name in known else self._difference(_covariance, k)
            for k, name in enumerate(self.space.names)
        ]
        shifts = np.zeros((len(self.x), len(z)))
        if self.prior.mean(self.block.size) is not None:
            shifts = np.array([self._difference(_mean, k) for k in range(len(self.x))])
        return (
            np.array([np.vdot(weight, derivative) for derivative in derivatives]),
            whitener @ np.array([derivative @ pulled for derivative in derivatives]).T,
            whitener @ shifts.T,
        )

    def whitener(self) -> Array:
        """L⁻¹."""
        return dtrtri(self.triangle, lower=1)[0] / self.scales

    def _difference(self, function: Any, k: int) -> Array:
        step = _DIFFERENCE * np.eye(len(self.x))[k]
        ahead, behind = (function(self.space.at(self.x + s), self.block) for s in (step, -step))
        return (ahead - behind) / (2 * _DIFFERENCE)


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _is_diagonal(prior: Prior) -> bool:
    """Whether T·diag(w)·Tᵀ is all there is to it: a subclass may bring a mean or a covariance."""
    kind = type(prior)
    return kind.covariance is Independent.covariance and kind.mean is Prior.mean


def _covariance(prior: Prior, block: Block) -> Array:
    return _checked(prior, "covariance", prior.covariance(block.size), (block.size, block.size))


def _mean(prior: Prior, block: Block) -> Array:
    mean = prior.mean(block.size)
    if mean is None:
        return np.zeros(block.size)
    return _checked(prior, "mean", mean, (block.size,)) / block.unit


def _checked(prior: Prior, what: str, value: Any, shape: tuple[int, ...]) -> Array:
    if np.shape(value) != shape:
        raise EstimationError(
            f"{prior.name}.{what}({shape[0]}) has shape {np.shape(value)}. It must be {shape}."
        )
    return np.asarray(value, dtype=float)
