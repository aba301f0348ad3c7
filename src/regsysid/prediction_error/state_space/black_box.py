"""State-space models whose matrices are all unknown."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lu
from scipy.linalg.lapack import dgesv, dsyev

from regsysid._limits import MAX_STATES, check_limit
from regsysid._types import Array, Ints, Mask
from regsysid.dynamics.kalman import with_stable_predictor
from regsysid.dynamics.stability import reflected
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.state_space.descent import minimize, started
from regsysid.prediction_error.state_space.family import Family
from regsysid.prediction_error.state_space.fit import Fit
from regsysid.prediction_error.state_space.innovations import Innovations


@dataclass
class BlackBox(Family):
    """The systems of one order. θ is what is added to some entries of one of them.

    A change of basis moves n² entries and leaves the model as it is. So n² of them are held: those
    that such changes move most independently, which are the pivots of an LU factorization.

    Attributes:
        centre: The system at θ = 0, best in a balanced basis.
        direct: Which inputs have a column of D.
        gauged: False holds no entry.
    """

    centre: StateSpace
    direct: Mask
    free_run: bool = False
    radius: float = np.inf
    gauged: bool = True
    fenced = True

    @cached_property
    def entries(self) -> Ints:
        """The places in a system's ``vector`` that are estimated: A, B, C, and parts of D and K."""
        A, B, C, K = self.centre.A, self.centre.B, self.centre.C, self.centre.K
        always, noise = np.ones(A.size + B.size + C.size), np.full(K.size, not self.free_run)
        return np.flatnonzero(np.concatenate([always, *[self.direct] * len(C), noise]))

    @property
    def theta(self) -> Array:
        """The parameters of ``centre``."""
        return np.zeros(len(self.entries) - self.gauged * self.centre.A.size)

    def system(self, theta: Array) -> StateSpace:
        if not theta.any():  # Most starts are only evaluated, and choosing entries takes n⁶ steps.
            return self.centre
        vector = self.centre.vector
        vector[self._free] += theta
        return self.centre.with_vector(vector)

    def tangent(self, theta: Array) -> Array:
        tangent = np.zeros((len(self.centre.vector), len(theta)))
        tangent[self._free, np.arange(len(theta))] = 1
        return tangent

    def recentred(self, theta: Array) -> tuple[Family, Array]:
        return replace(self, centre=_balanced(self.system(theta))), 0 * theta

    @cached_property
    def _free(self) -> Ints:
        if not self.gauged:
            return self.entries
        changes = _basis_changes(self.centre)[self.entries]
        return self.entries[lu(changes, p_indices=True)[0] >= changes.shape[1]]


def by_entries(fit: Fit) -> Fit:
    """A black box's fit, with θ the estimated entries themselves, as a penalty takes them."""
    family, vector = fit.family, fit.system.vector
    assert isinstance(family, BlackBox)
    theta, vector[family.entries] = vector[family.entries], 0
    family = replace(family, centre=fit.system.with_vector(vector), gauged=False)
    return replace(fit, family=family, theta=theta)


def black_box(
    errors: Innovations,
    system: StateSpace,
    *,
    free_run: bool = False,
    radius: float = np.inf,
    direct: Mask | None = None,
) -> Fit:
    """A system as the start of a search among those of its order and dead times.

    Args:
        errors: The record. Its ``skip`` should cover the dead times.
        system: The start. Its predictor is made stable first.
        free_run: Fit the free-run error, with K = 0 and a stable A.
        radius: What the poles of A must stay inside; 1 keeps it stable.
        direct: Which inputs have a column of D; by default those whose column isn't zero.
    """
    check_limit("The number of states", system.order, MAX_STATES, "Reduce the order.")
    direct = np.asarray(system.D.any(axis=0) if direct is None else direct)
    system = replace(system, D=system.D * direct, K=system.K * (not free_run))
    edge = min(radius, 1) if free_run else radius
    if edge < np.inf and system.radius >= edge - 1e-12:
        system = replace(system, A=edge * reflected(system.A / edge))
    family = BlackBox(_balanced(with_stable_predictor(system)), direct, free_run, radius)
    return started(errors, family, family.theta)


def refine(errors: Innovations, system: StateSpace, iterations: int = 200, **options: Any) -> Fit:
    """Minimize the prediction error from a system. The options are those of ``black_box``."""
    return minimize(black_box(errors, system, **options), iterations)


def _balanced(system: StateSpace) -> StateSpace:
    """The system in the balanced basis of its predictor, with every state kept."""
    A, B, C, K = system.A, system.B, system.C, system.K
    F, n = A - K @ C, system.order
    reach, sight = _gramian_root(F, np.hstack([B - K @ system.D, K])), _gramian_root(F.T, C.T)
    _, values, right = np.linalg.svd(sight.T @ reach)
    back = reach @ right.T / np.sqrt(values)
    back *= np.where(C[0] @ back < 0, -1, 1)
    new = dgesv(back, np.hstack([A @ back, B, K]))[2]
    return replace(system, A=new[:, :n], B=new[:, n : -len(C)], C=C @ back, K=new[:, -len(C) :])


def _gramian_root(A: Array, B: Array) -> Array:
    """An invertible L with LLᵀ near Σ AᵏBBᵀ(Aᵏ)ᵀ. A basis needs no more precision than that."""
    gramian = B @ B.T
    for _ in range(10):
        gramian, A = gramian + A @ gramian @ A.T, A @ A
    values, vectors, _ = dsyev(gramian)
    return vectors * np.sqrt(np.abs(values) + 1e-12 * values[-1] + 1e-30)


def _basis_changes(system: StateSpace) -> Array:
    """How ``vector`` moves under x → (I + X)x, for each entry of X: (entries, n²)."""
    n = system.order
    X = np.eye(n * n).reshape(-1, n, n)
    A, B, C, D, K = system.A, system.B, system.C, system.D, system.K
    moves = X @ A - A @ X, X @ B, -C @ X, np.zeros((n * n, D.size)), X @ K
    return np.hstack([move.reshape(n * n, -1) for move in moves]).T
