"""Tuning a kernel on its Gram matrix K, where the targets y have the covariance Σ = K + σ²I."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from regsysid._blocks import blocks
from regsysid._types import Array
from regsysid.regression.hyperparameters import Space, hyper, values
from regsysid.regression.kernels import Kernel
from regsysid.regression.kernels.factors import Differentiated, Pull, differentiated
from regsysid.regression.tuning import minimize

Adjoint = Callable[[], Array]

_KEPT = 10**7
"""Rows² × regressors up to which what a gradient needs is kept, and not made again in blocks."""
_MANY, _QUIET = 100, 5e-4
"""On so many rows, this noise is tried too: from a high one, a weak nonlinear term is dropped."""


def _blocks(count: int, z: Array) -> list[slice]:
    """Runs of rows whose kernel matrices with z, one for each regressor, stay in the cache."""
    return blocks(count, len(z) * (z.shape[1] + 4) // 4, least=16)


def in_blocks(kernel: Kernel, x: Array, z: Array) -> Iterator[tuple[slice, Array, Pull]]:
    """Runs of rows, each with its k(x, z) and a pull that serves for the gradient by x."""
    terms = kernel.terms(z.shape[1])
    differentiate = partial(differentiated, terms) if terms else kernel.differentiate
    for rows in _blocks(len(x), z):
        yield rows, *differentiate(x[rows], z)


def gram(kernel: Kernel, x: Array, z: Array) -> Array:
    """k(x, z), with no temporary as large as the result."""
    matrix = np.empty((len(x), len(z)))
    for rows, own, _ in in_blocks(kernel, x, z):
        matrix[rows] = own
    return matrix


def gram_score(covariance: Array, y: Array, tuning: str) -> tuple[float, Adjoint]:
    """A score on the scale of −2·ln(likelihood), and a function that gives ∂score/∂Σ.

    With A = Σ⁻¹ and α = Ay, "evidence" is yᵀα + ln det Σ; "gcv" is N·ln(N·αᵀα/tr(A)²); and "cv",
    leave-one-out, is N·ln mean((αᵢ/Aᵢᵢ)²). The score is infinite unless Σ is positive definite.
    """
    factor, failed = dpotrf(covariance.T, lower=True, clean=True)
    if failed or not np.isfinite(factor[-1, -1]):
        return math.inf, lambda: np.zeros_like(covariance)
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    root = dtrtri(factor, lower=True, overwrite_c=True)[0]
    white = root @ y
    alpha, rows = white @ root, len(y)
    if tuning == "evidence":
        return white @ white + log_determinant, lambda: root.T @ root - np.outer(alpha, alpha)
    diagonal = np.einsum("ij,ij->j", root, root)
    divisors = diagonal if tuning == "cv" else np.full(rows, diagonal.mean())
    errors = alpha / divisors
    energy = errors @ errors + 1e-300

    def adjoint() -> Array:
        inverse, shares = root.T @ root, errors**2 / divisors
        cross = np.outer(inverse @ (errors / divisors), alpha)
        through_divisors = (inverse * (shares if tuning == "cv" else shares.mean())) @ inverse
        return (2 * through_divisors - cross - cross.T) * (rows / energy)

    return rows * math.log(energy / rows), adjoint


@dataclass(frozen=True)
class Noisy:
    """A kernel, and the variance of the white noise on its values."""

    kernel: Kernel
    noise: float = hyper(1e-10, 4.0, starts=(0.04,), spread=1.5)


class TunedKernel(NamedTuple):
    """A kernel as given, and with every hyperparameter set. The score includes the hyperpriors."""

    given: Kernel
    kernel: Kernel
    noise: float
    score: float
    converged: bool
    iterations: int


class Objective:
    """The score of a kernel's free hyperparameters and of the noise, with its gradient."""

    def __init__(self, kernel: Kernel, x: Array, y: Array, tuning: str, extra: Any = 0.0) -> None:
        self.space, self._x, self._y, self._tuning = Space(Noisy(kernel)), x, y, tuning
        self._extra = extra
        names = list(values(self.space.at(self.space.centre)))
        # The noise has its hyperprior only if the kernel has some: a plain kernel is tuned plainly.
        self.space.stiffness[-1] *= self.space.stiffness[:-1].any()
        self._free = [names.index(name) for name in self.space.names]

    def score(self, point: Array) -> float:
        self._noisy, self._away = self.space.at(point), point - self.space.centre
        matrix, self._pull = _differentiated_gram(self._noisy.kernel, self._x)
        covariance = matrix.copy()
        covariance.flat[:: len(matrix) + 1] += self._noisy.noise + self._extra
        value, self._adjoint = gram_score(covariance, self._y, self._tuning)
        return float(value + self.space.stiffness @ self._away**2)

    def slope(self, _: Array) -> tuple[Array, None]:
        adjoint = self._adjoint()
        gradient = np.append(self._pull(adjoint)[0], self._noisy.noise * adjoint.trace())
        return gradient[self._free] + 2 * self.space.stiffness * self._away, None


def _differentiated_gram(kernel: Kernel, x: Array) -> Differentiated:
    if len(x) * x.size <= _KEPT:
        return kernel.differentiate(x, x)

    def pull(adjoint: Array) -> tuple[list[float], Array]:
        parts = [kernel.differentiate(x[r], x)[1](adjoint[r]) for r in _blocks(len(x), x)]
        own, slopes = zip(*parts, strict=True)
        return np.sum(own, axis=0).tolist(), np.concatenate(slopes)

    return gram(kernel, x, x), pull


def tune_kernel(
    kernel: Kernel,
    x: Array,
    y: Array,
    tuning: str = "evidence",
    start: Noisy | TunedKernel | None = None,
    extra: Any = 0.0,
    iterations: int = 80,
) -> TunedKernel:
    """Tune a kernel that is laid out over the regressors x, in time proportional to N³.

    ``start`` is the same kernel as tuned on other rows or lags. Otherwise a grid is tried.
    ``extra`` is each row's noise variance beyond the one that is tuned.
    """
    objective = Objective(kernel, x, y, tuning, extra)
    space = objective.space
    starts = space.grid()
    if len(y) > _MANY:
        quiet = np.column_stack([starts[:, :-1], np.full(len(starts), math.log(_QUIET))])
        starts = np.vstack([starts, quiet])
    if start:
        known = values(space.at(space.centre)) | values(Noisy(start.kernel, start.noise))
        pairs = zip(space.hypers, space.names, strict=True)
        starts = np.array([[hyper.coordinate(known[name]) for hyper, name in pairs]])
    found = minimize(
        objective.score,
        starts,
        space.bounds,
        slope=objective.slope,
        tolerance=1e-3 * len(y),
        iterations=iterations,
    )
    noisy = space.at(found.x)
    return TunedKernel(
        kernel, noisy.kernel, noisy.noise, found.value, found.converged, found.iterations
    )
