"""Balanced truncation by square roots (Laub, Heath, Paige and Ward, 1987)."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import schur, solve_sylvester

from regsysid._types import Array
from regsysid.dynamics.factors import compressed
from regsysid.dynamics.statespace import StateSpace, parallel

_KEPT = 1 - 1e-7
"""Poles of this magnitude or more have no usable Gramian, and are never truncated."""


class Balanced:
    """A system's G in balanced coordinates, from which every lower order is a slice.

    Attributes:
        kept: The part whose poles are on or outside the unit circle.
        hankel: The Hankel singular values of the rest, down to those lost in rounding.
    """

    def __init__(self, system: StateSpace) -> None:
        self.kept, self._stable = _split(system)
        A, B, C = self._stable.A, self._stable.B, self._stable.C
        reach, sight = gramian_root(A, B), gramian_root(A.T, C.T)
        left, values, right = np.linalg.svd(sight.T @ reach, full_matrices=False)
        count = np.count_nonzero(values > 1e-13 * values.max(initial=0))
        self.hankel = values[:count]
        into = (sight @ left[:, :count] / np.sqrt(self.hankel)).T
        back = reach @ right[:count].T / np.sqrt(self.hankel)
        self._balanced = into @ A @ back, into @ B, C @ back, into @ self._stable.K

    @property
    def order(self) -> int:
        """The order that loses nothing."""
        return self.kept.order + len(self.hankel)

    def truncated(self, order: int) -> StateSpace:
        """The system with at most ``order`` states, or with its kept part alone."""
        A, B, C, K = self._balanced
        n = max(order - self.kept.order, 0)
        stable = replace(self._stable, A=A[:n, :n], B=B[:n], C=C[:, :n], K=K[:n])
        return parallel([self.kept, stable]) if self.kept.order else stable


def truncate(system: StateSpace, order: int) -> StateSpace:
    """G and H − I reduced together, on shared states. Scale the signals first."""
    inputs = system.shape[1]
    joint = Balanced(StateSpace.of(system.A, np.hstack([system.B, system.K]), system.C))
    small = joint.truncated(order)
    return replace(system, A=small.A, B=small.B[:, :inputs], C=small.C, K=small.B[:, inputs:])


def with_noise(plant: StateSpace, noise: StateSpace, tolerance: float = 1e-3) -> StateSpace:
    """A plant beside the stable part of another system's H, on states of its own.

    The plant keeps the K of its states that are on or outside the unit circle, which a stable
    predictor needs. H is reduced as far as it can be with a relative error below ``tolerance``.
    """
    kept, stable = _split(plant)
    balanced = Balanced(noise.noise())
    peak = 1 + 2 * Balanced(noise.predictor).hankel.sum() if balanced.order else 1
    errors = 2 * np.cumsum(balanced.hankel[::-1]) * min(peak, 1e6)
    small = balanced.truncated(balanced.kept.order + int(np.sum(errors > tolerance)))
    rest = slice(balanced.kept.order if kept.order else 0, None)
    A, C, K = small.A[rest, rest], small.C[:, rest], small.B[rest]
    disturbance = StateSpace.of(A, np.zeros((len(A), plant.shape[1])), C, K=K, lags=plant.lags)
    return parallel([kept, replace(stable, K=np.zeros_like(stable.K)), disturbance])


def gramian_root(A: Array, B: Array, doublings: int = 40) -> Array:
    """L with LLᵀ = Σ AᵏBBᵀ(Aᵏ)ᵀ over 2^doublings terms, or until they vanish or grow vast.

    Doubling the factor itself keeps the small singular values, which forming the Gramian loses.
    """
    root, power = B, A
    for _ in range(doublings):
        later = power @ root
        size = np.abs(later).max(initial=0)
        if size <= 1e-15 * np.abs(root).max(initial=0) or size > 1e15 * np.abs(B).max(initial=0):
            break
        root, power = np.hstack([root, later]), power @ power
        if root.shape[1] > len(A):
            root = compressed(root)
    return root


def _split(system: StateSpace) -> tuple[StateSpace, StateSpace]:
    """Two systems in parallel: the poles that are kept, and the others with D.

    Both are in Schur form, whose powers keep their poles. Those of a companion form may not.
    """
    A, basis, n = system.A, np.eye(0), 0
    if system.order:
        A, basis, n = schur(A, sort=lambda real, imaginary: math.hypot(real, imaginary) >= _KEPT)
    inverse = basis.T.copy()
    if 0 < n < len(A):
        coupling = solve_sylvester(A[:n, :n], -A[n:, n:], -A[:n, n:])
        basis[:, n:] += basis[:, :n] @ coupling
        inverse[:n] -= coupling @ inverse[n:]
    B, C, K = inverse @ system.B, system.C @ basis, inverse @ system.K
    return (
        StateSpace.of(A[:n, :n], B[:n], C[:, :n], K=K[:n], lags=system.lags),
        replace(system, A=A[n:, n:], B=B[n:], C=C[:, n:], K=K[n:]),
    )
