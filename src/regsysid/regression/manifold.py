"""Manifold regularization (Formentin et al., sections 5.1 and 5.3): its tuning and its solution.

The cost is Σ(y − g(φ))² + λ_T·‖g‖² + λ_M·FᵀLF, where F holds g at all the points. The last two
terms are λ_T times the norm of the deformed kernel K(I + ρLK)⁻¹, with ρ = λ_M/λ_T. So the search
scores plain kernel regression on that kernel's block of measured points.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.lapack import dgetrf, dgetrs, dpotrf, dtrtrs

from regsysid._types import Array, Ints
from regsysid.regression.expansion import Basis, Expansion
from regsysid.regression.gram import gram_score
from regsysid.regression.hyperparameters import Space, hyper
from regsysid.regression.kernels import Gaussian
from regsysid.regression.manifold_graph import Cloud, Graph
from regsysid.regression.tuning import minimize

LEAST_TIKHONOV = 1e-6
"""The least λ_T that is searched. It stands in for zero, where the deformed kernel is singular."""
EXACT_POINTS = 2_500
"""Up to this many points, every one is a centre of the solution."""
_TOLERANCE = 3e-3
"""Of the search. GCV has plateaus, on which a looser one stops."""
_GREATEST_WEIGHT = 100.0
_GREATEST_RATIO, _JITTER = 1e8, 1e-11
"""These keep the grid's two Cholesky factorizations clear of rounding."""
_POWERS = np.array([0.0, -1, -2])
"""Of α, in a squared distance."""
_RANK = 600
_DESCENTS = 2
# The starting grid. Both widths are multiples of √m, and the ratios are λ_M/λ_T.
_WIDTHS, _EDGE_WIDTHS = np.array([0.7, 1.5, 4, 12]), np.array([0.1, 0.25, 0.6])
_RATIOS, _TIKHONOVS = np.array([0.1, 3, 100, 1e4]), np.geomspace(LEAST_TIKHONOV, 10, 15)


@dataclass(frozen=True)
class Smoothing:
    """The paper's ψ, for signals of unit variance.

    Attributes:
        width: σ in the kernel exp(−‖φ − φ′‖²/σ²).
        edge_width: σₑ in an edge's weight exp(−‖φ − φ′‖²/(2σₑ²)).
        alpha: α of equation 23. From 1 up, the copies of two parents never mix.
        manifold: λ_M.
        tikhonov: λ_T.
        gain: ξ, the prior variance of g. With it taken out of both λ, only the evidence sees it.
    """

    width: float = hyper(0.05, 300)
    edge_width: float = hyper(0.01, 100)
    alpha: float = hyper(1, 30)
    manifold: float = hyper(1e-8, _GREATEST_WEIGHT)
    tikhonov: float = hyper(LEAST_TIKHONOV, _GREATEST_WEIGHT)
    gain: float = hyper(1e-4, 1e4)


class TunedSmoothing(NamedTuple):
    """The hyperparameters that a search ended at, and their score, as ``gram_score`` has it."""

    smoothing: Smoothing
    score: float
    converged: bool
    iterations: int


class Objective:
    """The score of the free hyperparameters, with its gradient.

    Args:
        cloud: The points, the measured ones first.
        graph: Their links.
        y: The outputs at the measured points.
        given: The hyperparameters, with None for each that is free.
        tuning: "gcv", "cv" or "evidence".
    """

    def __init__(self, cloud: Cloud, graph: Graph, y: Array, given: Smoothing, tuning: str) -> None:
        self.cloud, self.graph, self.y, self.tuning = cloud, graph, y, tuning
        self.given = _without_idle(given, cloud, graph, tuning)
        self.space = Space(self.given)
        self._free = np.array([value is None for value in vars(self.given).values()])
        # The squared distances among the points, as polynomials in 1/α.
        origins, shifts = cloud.origins, cloud.shifts
        terms = np.array(
            [_gaps(origins, origins), 2 * _gaps(origins, shifts), _gaps(shifts, shifts)]
        )
        self._squares, self._edge_squares = terms.reshape(3, -1), terms[:, *graph.ends]

    def grid(self) -> Array:
        """Points to start from, with a column for each field. λ_T changes fastest."""
        size = math.sqrt(self.cloud.origins.shape[1])
        axes = size * _WIDTHS, size * _EDGE_WIDTHS, 1.0, _RATIOS, _TIKHONOVS, 1.0
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        grid[:, 3] *= grid[:, 4]
        grid = grid[grid[:, 3] <= _GREATEST_WEIGHT]
        grid[:, ~self._free] = [value for value in vars(self.given).values() if value is not None]
        return np.array(list(dict.fromkeys(map(tuple, grid.tolist()))))

    def starts(self) -> list[Array]:
        """The best few points of the grid, no two of them with the same deformed kernel."""
        grid = self.grid()
        shapes = np.c_[grid[:, :3], grid[:, 3] / np.maximum(grid[:, 4], LEAST_TIKHONOV)]
        new = np.r_[True, ~np.isclose(shapes[1:], shapes[:-1], atol=0).all(axis=1)]
        lines = np.cumsum(new) - 1
        scores, grid[:, 5] = self.scan(grid, shapes[new], lines)
        ranked = np.argsort(scores, kind="stable")
        leaders = np.sort(np.unique(lines[ranked], return_index=True)[1])[:_DESCENTS]
        return list(np.log(grid[ranked[leaders]][:, self._free]))

    def scan(self, grid: Array, shapes: Array, lines: Ints) -> tuple[Array, Array]:
        """Rank points by their deformed kernel's eigenvalues, with each one's likeliest ξ.

        Point k has the σ, σₑ, α and ρ of ``shapes[lines[k]]``. Leave-one-out is ranked by GCV,
        which approximates it.
        """
        spectra, directions = np.linalg.eigh(np.array(list(self._deformed_kernels(shapes))))
        inverse = 1 / (np.maximum(spectra, 0)[lines] + np.maximum(grid[:, 4:5], LEAST_TIKHONOV))
        energy = (self.y @ directions)[lines] ** 2 + 1e-100
        gains = np.mean(inverse * energy, axis=1)
        if self.tuning == "evidence":
            return np.log(gains) - np.log(inverse).mean(axis=1), gains
        return np.sum(inverse**2 * energy, axis=1) / inverse.sum(axis=1) ** 2, gains

    def _deformed_kernels(self, shapes: Array) -> Iterator[Array]:
        """The measured block of F·(I + ρFᵀLF)⁻¹·Fᵀ, with K = FFᵀ, for each σ, σₑ, α and ρ.

        A shape shares F and FᵀLF with its neighbours. F is triangular, so with its columns in
        reverse the block needs only the last corner of one Cholesky factor.
        """
        count, identity = len(self.y), np.eye(len(self.cloud))
        for (width, alpha), same_kernel in groupby(shapes.tolist(), itemgetter(0, 2)):
            root = dpotrf(self._gram(width, alpha) + _JITTER * identity, lower=True)[0]
            root = np.ascontiguousarray(root[:, ::-1])
            for edge_width, same_graph in groupby(same_kernel, itemgetter(1)):
                roughness = root.T @ (self.graph.laplacian(self._edges(edge_width, alpha)) @ root)
                for *_, ratio in same_graph:
                    system = identity + min(ratio, _GREATEST_RATIO) * roughness
                    corner = dpotrf(system.T, lower=True, overwrite_a=True)[0][-count:, -count:]
                    half = dtrtrs(corner, root[:count, -count:].T, lower=True)[0]
                    yield half.T @ half

    def _gram(self, width: float, alpha: float) -> Array:
        return np.exp(alpha**_POWERS / -(width**2) @ self._squares).reshape(len(self.cloud), -1)

    def _edges(self, edge_width: float, alpha: float) -> Array:
        return np.exp(alpha**_POWERS / (-2 * edge_width**2) @ self._edge_squares)

    def score(self, x: Array) -> float:
        """The score, as ``gram_score`` has it, of the covariance ξ·(deformed kernel + λ_T·I)."""
        self._at = at = self.space.at(x)
        self._deform(at)
        noise = (at.tikhonov or LEAST_TIKHONOV) * np.eye(len(self.y))
        self._covariance = at.gain * (self._deformed + noise)
        value, self._adjoint = gram_score(self._covariance, self.y, self.tuning)
        return value

    def _deform(self, at: Smoothing) -> None:
        """X = (I + ρLK)⁻¹ at the measured points' columns, KX, and its measured rows."""
        size, count = len(self.cloud), len(self.y)
        ratio = at.manifold / (at.tikhonov or LEAST_TIKHONOV)
        self._kernel = self._gram(at.width, at.alpha)
        self._weights = ratio * self._edges(at.edge_width, at.alpha)
        system = self.graph.laplacian(self._weights) @ self._kernel
        system.ravel()[:: size + 1] += 1
        *factors, _ = dgetrf(system.T, overwrite_a=True)
        self._solved = dgetrs(*factors, np.eye(count, size).T, trans=1, overwrite_b=True)[0]
        self._values = self._kernel @ self._solved
        self._deformed = 0.5 * (self._values[:count] + self._values[:count].T)

    def slope(self, _: Array) -> tuple[Array, None]:
        """The gradient, from d(deformed kernel) = Xᵀ·dK·X − (KX)ᵀ·d(ρL)·KX."""
        at, adjoint = self._at, self._adjoint()
        scaled, (first, second) = at.gain * adjoint, self.graph.ends
        by_entry = self._solved @ scaled @ self._solved.T * self._kernel
        links = self._values @ scaled @ self._values.T
        own = links.diagonal()
        by_edge = self._weights * (2 * links[first, second] - own[first] - own[second])
        # What each power of 1/α in the squared distances adds, through K and through L.
        in_kernel = at.alpha**_POWERS * (self._squares @ by_entry.ravel()) / at.width**2
        in_graph = at.alpha**_POWERS * (self._edge_squares @ by_edge) / (2 * at.edge_width**2)
        gradient = Smoothing(
            width=2 * in_kernel.sum(),
            edge_width=2 * in_graph.sum(),
            alpha=float(-_POWERS @ (in_kernel + in_graph)),
            manifold=by_edge.sum(),
            tikhonov=at.tikhonov * scaled.trace() - by_edge.sum(),
            gain=np.vdot(adjoint, self._covariance),
        )
        return np.array([*vars(gradient).values()])[self._free], None


def _gaps(a: Array, b: Array) -> Array:
    """(aᵢ − aⱼ)·(bᵢ − bⱼ) for every i and j."""
    products = a @ b.T
    half = products.diagonal()[:, None] - products
    return half + half.T


def _without_idle(given: Smoothing, cloud: Cloud, graph: Graph, tuning: str) -> Smoothing:
    """Set the free hyperparameters that the score doesn't depend on."""
    idle = {} if tuning == "evidence" else {"gain": 1.0}
    if given.manifold == 0 or not graph.ends.size:
        idle |= {"manifold": 0.0, "edge_width": 1.0, "alpha": 1.0}
    if not cloud.shifts.any():
        idle |= {"alpha": 1.0}
    return replace(given, **{k: value for k, value in idle.items() if getattr(given, k) is None})


def tune_smoothing(objective: Objective) -> TunedSmoothing:
    """Equation 25: descend from the best few points of a grid."""
    starts = objective.starts() if len(objective.space) else [np.empty(0)]
    found = minimize(
        objective.score,
        starts,
        objective.space.bounds,
        slope=objective.slope,
        keep=len(starts),
        tolerance=_TOLERANCE,
    )
    smoothing = objective.space.at(found.x)
    return TunedSmoothing(smoothing, found.value, found.converged, found.iterations)


class ManifoldFit(NamedTuple):
    """The minimizer of the cost.

    Attributes:
        expansion: The function g.
        weights: (edges,) those of the graph.
        leverages: (N,) the diagonal of the smoother S, whose trace is equation 24's ν.
        errors: (N,) the outputs less g.
    """

    expansion: Expansion
    weights: Array
    leverages: Array
    errors: Array

    @property
    def gcv(self) -> float:
        """Equation 25's J."""
        return float(np.mean(self.errors**2) / max(1 - self.leverages.mean(), 1e-9) ** 2)


def solve(cloud: Cloud, graph: Graph, y: Array, smoothing: Smoothing) -> ManifoldFit:
    """Equation 18, in features Φ with K = ΦΦᵀ: (ΦᵀPΦ + λ_M·ΦᵀLΦ + λ_T·I)·w = ΦᵀP·y.

    This form is symmetric, and holds for λ_T = 0 and for repeated points.
    """
    points, count = cloud.points(smoothing.alpha), len(y)
    kernel = Gaussian(1.0, smoothing.width / math.sqrt(2))
    if len(points) <= EXACT_POINTS:
        basis = Basis.spanning(kernel, points)
    else:
        originals = points[cloud.sequences <= 0]
        basis = Basis.spanning(kernel, originals[:: len(originals) // EXACT_POINTS + 1], rank=_RANK)
    features = basis.features(points)
    squares = sum((column[graph.ends[0]] - column[graph.ends[1]]) ** 2 for column in points.T)
    weights = np.exp(squares / (-2 * smoothing.edge_width**2))
    roughness = features.T @ (graph.laplacian(weights) @ features)
    measured = features[:count]
    spectrum, directions = eigh(
        measured.T @ measured + smoothing.manifold * roughness, driver="evd"
    )
    root = directions / np.sqrt(np.maximum(spectrum, 1e-14 * spectrum[-1]) + smoothing.tikhonov)
    white = measured @ root
    coefficients = root @ (y @ white)
    errors = y - measured @ coefficients
    # The likeliest prior variance of g is yᵀ(deformed kernel + λ_T·I)⁻¹y/N.
    noise = max(y @ errors / count, 1e-14)
    scale = noise / (smoothing.tikhonov or LEAST_TIKHONOV)
    expansion = Expansion(basis, coefficients, math.sqrt(noise) * root, scale)
    return ManifoldFit(expansion, weights, np.sum(white**2, axis=1), errors)
