"""State-space models whose matrices are all unknown."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dgetrf

from regsysid._limits import MAX_STATES, check_limit
from regsysid._types import Array, Ints, Mask
from regsysid.dynamics.kalman import reflected, with_stable_predictor
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.family import Family, Fit, minimize
from regsysid.prediction_error.innovations import Innovations


@dataclass
class BlackBox(Family):
    """The systems that differ from one in some entries of its matrices.

    Attributes:
        centre: That system.
        entries: The places in its ``vector`` that are estimated: A, B, C, and parts of D and K.
        free: Those among them that θ holds.
        direct: Which inputs have a column of D.
    """

    centre: StateSpace
    entries: Ints
    free: Ints
    direct: Mask
    free_run: bool = False
    stable: bool = False
    fenced = True

    @classmethod
    def about(
        cls, system: StateSpace, direct: Mask, free_run: bool = False, stable: bool = False
    ) -> "BlackBox":
        """The family of a system's order.

        A change of basis moves n² entries and leaves the model as it is. So n² of them are held:
        those that such changes move most independently, in a balanced basis.
        """
        place = system.unpack(np.arange(len(system.vector)))
        parts = (
            place["A"],
            place["B"],
            place["C"],
            place["D"][:, direct],
            place["K"][: 0 if free_run else None],
        )
        entries = np.concatenate([part.ravel() for part in parts]).astype(np.int64)
        return cls(system, entries, entries, direct, free_run, stable)._gauged(system)

    @property
    def theta(self) -> Array:
        """The parameters of ``centre``."""
        return self.centre.vector[self.free]

    def system(self, theta: Array) -> StateSpace:
        vector = self.centre.vector
        vector[self.free] = theta
        return self.centre.with_vector(vector)

    def tangent(self, theta: Array) -> Array:
        tangent = np.zeros((len(self.centre.vector), len(theta)))
        tangent[self.free, np.arange(len(theta))] = 1
        return tangent

    def recentred(self, theta: Array) -> tuple[Family, Array]:
        family = self._gauged(self.system(theta))
        return family, family.theta

    def _gauged(self, system: StateSpace) -> "BlackBox":
        system = _balanced(system)
        held = _pivots(_basis_changes(system)[self.entries])
        return replace(self, centre=system, free=np.delete(self.entries, held))


def refine(
    errors: Innovations,
    system: StateSpace,
    *,
    free_run: bool = False,
    stable: bool = False,
    direct: Mask | None = None,
    iterations: int = 200,
) -> Fit:
    """Minimize the prediction error from a system, keeping its order and dead times.

    Args:
        errors: The record. Its ``skip`` should cover the dead times.
        system: The start. Its predictor is made stable first.
        free_run: Fit the free-run error, with K = 0 and a stable A.
        stable: Keep A stable.
        direct: Which inputs have a column of D; by default those whose column isn't zero.
        iterations: The most steps. With none, the start is only evaluated.
    """
    check_limit("The number of states", system.order, MAX_STATES, "Reduce the order.")
    direct = system.D.any(axis=0) if direct is None else direct
    system = replace(system, D=system.D * direct, K=system.K * (not free_run))
    if (stable or free_run) and system.radius >= 1 - 1e-12:
        system = replace(system, A=reflected(system.A))
    family = BlackBox.about(with_stable_predictor(system), direct, free_run, stable)
    return minimize(errors, family, family.theta, iterations)


def _balanced(system: StateSpace) -> StateSpace:
    """The system in the balanced basis of its predictor, with every state kept."""
    predictor = system.predictor
    n, A = system.order, predictor.A
    reach, sight = _gramian_root(A, predictor.B), _gramian_root(A.T, system.C.T)
    _, values, right = np.linalg.svd(sight.T @ reach)
    back = reach @ right.T / np.sqrt(values)
    back *= np.where((system.C @ back)[0] < 0, -1, 1)
    A, B, K = np.split(
        np.linalg.solve(back, np.hstack([system.A @ back, system.B, system.K])),
        [n, n + system.shape[1]],
        axis=1,
    )
    return replace(system, A=A, B=B, C=system.C @ back, K=K)


def _gramian_root(A: Array, B: Array) -> Array:
    """An invertible L with LLᵀ near Σ AᵏBBᵀ(Aᵏ)ᵀ. A basis needs no more precision than that."""
    gramian = B @ B.T
    for _ in range(10):
        gramian, A = gramian + A @ gramian @ A.T, A @ A
    values, vectors = np.linalg.eigh(gramian)
    return vectors * np.sqrt(np.abs(values) + 1e-12 * values[-1] + 1e-30)


def _basis_changes(system: StateSpace) -> Array:
    """How ``vector`` moves under x → (I + X)x, for each entry of X: (entries, n²)."""
    n = system.order
    X = np.eye(n * n).reshape(-1, n, n)
    A, B, C, D, K = system.A, system.B, system.C, system.D, system.K
    moves = X @ A - A @ X, X @ B, -C @ X, np.zeros((n * n, D.size)), X @ K
    return np.hstack([move.reshape(n * n, -1) for move in moves]).T


def _pivots(matrix: Array) -> Ints:
    """As many rows as the matrix has columns, chosen by elimination with partial pivoting."""
    order = np.arange(len(matrix))
    for k, other in enumerate(dgetrf(matrix)[1]):
        order[k], order[other] = order[other], order[k]
    return order[: matrix.shape[1]]
