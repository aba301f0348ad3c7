"""Square roots of priors: θ = mean + T·L·z with z ~ N(0, σ²I), block by block.

T is fixed, so the data are projected on it once. L depends on the hyperparameters, and is diagonal
for the priors that allow it. No covariance is ever inverted in the estimate.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import expit

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.regression.hyperparameters import Space
from regsysid.regression.lagged import spans
from regsysid.regression.moments import Moments
from regsysid.regression.priors import NAMED, Prior
from regsysid.regression.priors.independent import Independent

_LEAST_LOG_SCALE = -50.0
"""Smaller scales change nothing, and their products would be slow subnormal numbers."""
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
    """The blocks of a regression, and their free hyperparameters as one vector x.

    Where L is diagonal, its logarithm is level + rise·x − fall·ln(1 + eˣ), for all blocks at once.

    Attributes:
        diagonal: The place and the prior of each such block.
        dense: The place, the coordinates, the block and the space of each other one.
    """

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = tuple(blocks)
        self.space: Space[Any] = Space(tuple(block.prior for block in blocks))
        spaces = [Space(block.prior) for block in blocks]
        self.places = spans([block.size for block in blocks])
        self.coordinates = spans([len(space) for space in spaces])
        self.level = np.zeros(sum(block.size for block in blocks))
        self.rise, self.fall = np.zeros((2, len(self.level), len(self.space)))
        self.diagonal: list[tuple[slice, Independent]] = []
        self.dense: list[tuple[slice, slice, Block, Space[Any]]] = []
        for at, x, block, space in zip(self.places, self.coordinates, blocks, spaces, strict=True):
            # A user's subclass may bring a mean, a covariance or axes of its own.
            if isinstance(block.prior, Independent) and type(block.prior) in NAMED.values():
                self.level[at], self.rise[at, x], self.fall[at, x] = _terms(block.prior, block.size)
                self.diagonal.append((at, block.prior))
            else:
                self.dense.append((at, x, block, space))

    def project(self, moments: Moments) -> Moments:
        """The moments of the regressors ΦT."""
        gram, moment = moments.gram.copy(), moments.moment[:, None].copy()
        gram.ravel()[:: len(gram) + 1] *= 1 + _ROUNDING
        gram = self._projected(self._projected(gram).T.copy())
        return Moments(gram, self._projected(moment)[:, 0], moments.energy, moments.rows)

    def expand(self, x: Array) -> Array:
        """T·x."""
        x = x.copy()
        for at, prior in self.diagonal:
            x[at] = prior.expand(x[at])
        return x

    def _projected(self, x: Array) -> Array:
        for at, prior in self.diagonal:
            prior.project(x[at])
        return x


@lru_cache
def _terms(prior: Independent, size: int) -> tuple[Array, Array, Array]:
    """A block's level, rise and fall. For λ = 1/(1 + e⁻ˣ), ln(1 − λ) = ln λ − x = −ln(1 + eˣ)."""
    space, (p, q) = Space(prior), prior.powers(size)
    decays = np.array([name == "decay" for name in space.names])
    rise, fall = np.where(decays, p[:, None], 1.0), np.outer(p + q, decays)
    at_zero = space.at(np.zeros(len(space))).log_variances(size)
    return (at_zero + math.log(2) * fall.sum(axis=1)) / 2, rise / 2, fall / 2


class Root:
    """L at one value of the hyperparameters: diag(scales) times a triangle for each dense block."""

    def __init__(self, layout: Layout, x: Array) -> None:
        self.layout, self.x = layout, x
        logs = layout.level + layout.rise.dot(x) - layout.fall.dot(np.logaddexp(0.0, x))
        self.scales = np.exp(np.maximum(logs, _LEAST_LOG_SCALE))
        self.mean = np.zeros(len(logs))
        self.dense = [(at, own, _Dense(b, space, x[own])) for at, own, b, space in layout.dense]
        for at, _, part in self.dense:
            self.scales[at], self.mean[at] = part.scales, part.mean

    def whiten(self, moments: Moments) -> Moments:
        """From the moments of ΦT, new ones of ΦTL with y − Φ·mean as the target."""
        if self.dense and self.mean.any():
            moments = moments.about(self.mean)
        gram = self.scales[:, None].dot(self.scales[None])
        gram *= moments.gram
        for at, _, part in self.dense:
            gram[:, at] = gram[:, at] @ part.triangle
            gram[at] = part.triangle.T @ gram[at]
        return Moments(gram, self.transposed(moments.moment), moments.energy, moments.rows)

    def times(self, z: Array) -> Array:
        """L·z."""
        product = (z.T * self.scales).T
        for at, _, part in self.dense:
            product[at] = (part.scales[:, None] * part.triangle) @ z[at]
        return product

    def transposed(self, x: Array) -> Array:
        """Lᵀ·x."""
        product = (x.T * self.scales).T
        for at, _, part in self.dense:
            product[at] = part.triangle.T @ product[at]
        return product

    def slopes(self, weight: Array, z: Array) -> Slopes:
        """The slopes, with traces against a symmetric matrix, or its diagonal if L is diagonal."""
        diagonals = 2 * (self.layout.rise - self.layout.fall * expit(self.x))
        traces = (weight.diagonal() if weight.ndim == 2 else weight).dot(diagonals)
        stretches, shifts = diagonals * z[:, None], np.zeros(diagonals.shape)
        for at, x, part in self.dense:
            if len(part.x):
                traces[x], stretches[at, x], shifts[at, x] = part.slopes(weight[at, at], z[at])
        return Slopes(traces, stretches, shifts)

    def precision(self) -> Array:
        """(TLLᵀTᵀ)⁻¹: the prior as the matrix of a penalty."""
        whiteners = [(at, part.whitener()) for at, _, part in self.dense]
        for at, prior in self.layout.diagonal:
            inverse = dtrtri(prior.expand(np.eye(at.stop - at.start)))[0]
            whiteners.append((at, inverse / self.scales[at, None]))
        matrix = np.zeros((len(self.scales),) * 2)
        for at, whitener in whiteners:
            matrix[at, at] = whitener.T @ whitener
        return matrix


class _Dense:
    def __init__(self, block: Block, space: Space[Any], x: Array) -> None:
        self.block, self.space, self.x, self.prior = block, space, x, space.at(x)
        covariance, self.mean = _covariance(self.prior, block), _mean(self.prior, block)
        self.scales = np.sqrt(np.maximum(covariance.diagonal(), math.exp(2 * _LEAST_LOG_SCALE)))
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
