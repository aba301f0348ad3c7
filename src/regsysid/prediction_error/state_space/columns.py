"""What a predictor is differentiated by: its parameters, then offsets, then the first state."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dgeqrf, dgesv, dorgqr

from regsysid._types import Array, Ints
from regsysid.dynamics.statespace import StateSpace


class Columns(NamedTuple):
    """The columns of one Jacobian. ``M``, ``places``, ``slopes`` and ``S`` are as for ``sweep``.

    Attributes:
        parameters: How many of the columns are the model's own.
        own: How many, at the end, belong to each experiment alone.
    """

    M: Array
    places: Ints
    slopes: Array
    S: Array
    lags: Ints
    parameters: int = 0
    own: int = 0

    def projections(self, sums: Array) -> Array:
        """For each experiment, the map from all columns to [J e] with the nuisance taken out."""
        count, width, p = len(sums), sums.shape[1], self.parameters
        own, shared = slice(width - 1 - self.own, -1), slice(p, width - 1 - self.own)
        # What is lost in the rounding of the sums stays near zero.
        ridged = sums + (1e-13 * sums + 1e-200) * np.eye(width)
        maps = np.zeros((count, 1, 1)) + np.eye(width)
        maps[:, own] -= np.linalg.solve(ridged[:, own, own], sums[:, own])
        if shared.stop > p:
            left = (maps.transpose(0, 2, 1)[:, shared] @ ridged @ maps).sum(axis=0)
            maps -= maps[:, :, shared] @ dgesv(left[:, shared], left)[2]
        maps[:, :, p] = maps[:, :, -1]
        return maps[:, :, : p + 1]


class Layout(NamedTuple):
    """A system as ``sweep`` takes it, with the ways in which its experiments may start.

    Attributes:
        M: [A B K; C D 0].
        offsets: The directions in which (u0, y0) may move.
        constants: What each of them adds to the equations.
        at_rest: Whether the first state is zero, and each experiment has offsets of its own.
    """

    M: Array
    offsets: Array
    constants: Array
    lags: Ints
    order: int
    at_rest: bool

    @classmethod
    def of(cls, system: StateSpace, offset: bool, at_rest: bool) -> Self:
        """The layout of a system, with or without an operating point to fit."""
        n, (ny, nu) = system.order, system.shape
        M = np.zeros((n + ny, n + nu + ny))
        M[_spots(n, nu, ny)] = system.vector
        offsets = np.eye(nu + ny, ny * offset, -nu)
        if offset and not at_rest:
            offsets = _off_balance(system, offsets)
        constants = -M[:, n : n + nu] @ offsets[:nu]
        constants[n:] += offsets[nu:]
        return cls(M, offsets, constants, system.lags, n, at_rest)

    def bare(self) -> Columns:
        """No columns, for the errors alone."""
        S = np.zeros((self.order + 3, 0))
        return Columns(self.M, np.empty((0, 3), np.int64), np.empty(0), S, self.lags)

    def columns(self, tangent: Array | None = None) -> Columns:
        """The nuisance, after any parameters that move the system's vector by ``tangent``."""
        M, n, levels = self.M, self.order, self.offsets.shape[1]
        p, states = 0 if tangent is None else tangent.shape[1], 0 if self.at_rest else n
        row, level = self.constants.nonzero()
        places, slopes = (
            np.array([row, 0 * row + M.shape[1], p + level]),
            self.constants[row, level],
        )
        if tangent is not None:
            entry, parameter = tangent.nonzero()
            rows, columns = _spots(n, len(self.lags), len(M) - n)
            places = np.concatenate([places, [rows[entry], columns[entry], parameter]], axis=1)
            slopes = np.concatenate([slopes, tangent[entry, parameter]])
        S, own = np.eye(n + 3, p + levels + states, p + levels), levels if self.at_rest else states
        return Columns(M, places.T.astype(np.int64, order="C"), slopes, S, self.lags, p, own)


@lru_cache
def _spots(n: int, nu: int, ny: int) -> tuple[Ints, Ints]:
    """The row and the column of M for each entry of a system's vector."""
    grid = np.arange((n + ny) * (n + nu + ny)).reshape(n + ny, -1)
    parts = grid[:n, :n], grid[:n, n:-ny], grid[n:, :n], grid[n:, n:-ny], grid[:n, -ny:]
    return np.divmod(np.concatenate([part.ravel() for part in parts]), n + nu + ny)


def _off_balance(system: StateSpace, levels: Array) -> Array:
    """The directions of (u0, y0) at right angles to the steady states, which all fit alike.

    For a small gain they are those of y0, the ``levels``. For an integrator they move u0.
    """
    settled = dgesv((1 + 1e-9) * np.eye(system.order) - system.A, system.B)[2]
    levels[: system.shape[1]] = -(system.D + system.C @ settled).T
    return dorgqr(*dgeqrf(levels)[:2])[0]
