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
        forced: How many of them have a change dM. The rest are those of the first state.
        nuisance: How many, at the end, aren't the model's own.
        own: How many of those, at the end, belong to each experiment alone.
    """

    M: Array
    places: Ints
    slopes: Array
    S: Array
    lags: Ints
    forced: int = 0
    nuisance: int = 0
    own: int = 0

    def bare(self) -> "Columns":
        """No columns, for the errors alone."""
        return Columns(self.M, self.places[:0], self.slopes[:0], self.S[:, :0], self.lags)

    def regressed(self, sums: Array) -> Array:
        """From each experiment's sums, the regression of [e J] on the nuisance there."""
        kept, own = sums.shape[1] - self.nuisance, sums.shape[1] - self.own
        # What is lost in the rounding of the sums stays near zero.
        sums = sums[:, kept:].copy()
        diagonal = np.einsum("kii->ki", sums[:, :, kept:])
        diagonal += 1e-13 * diagonal + 1e-200
        if len(sums) == 1 and self.nuisance:
            return np.asarray(dgesv(sums[0, :, kept:], sums[0, :, :kept])[2][None])
        shared, alone = np.split(sums, [own - kept], axis=1)
        each = np.linalg.solve(alone[:, :, own:], alone[:, :, :own])
        left = np.sum(shared[:, :, :own] - shared[:, :, own:] @ each, axis=0)
        common = np.linalg.solve(left[:, kept:], left[:, :kept])
        each = each[:, :, :kept] - each[:, :, kept:] @ common
        return np.hstack([np.broadcast_to(common, (len(sums), *common.shape)), each])


class Layout(NamedTuple):
    """A system as ``sweep`` takes it, with the ways in which its experiments may start.

    Attributes:
        M: [A B K 0; C D 0 0].
        offsets: The directions in which (u0, y0) may move.
        constants: What each of them adds to the equations.
        at_rest: Whether the first state is zero, and each experiment has offsets of its own.
    """

    M: Array
    offsets: Array
    constants: Array
    system: StateSpace
    at_rest: bool

    @classmethod
    def of(cls, system: StateSpace, offset: bool, at_rest: bool) -> Self:
        """The layout of a system, with or without an operating point to fit."""
        n, (ny, nu) = system.order, system.shape
        M = np.zeros((n + ny, n + nu + ny + 1))
        M.put(_spots(n, nu, ny), system.vector)
        offsets = np.eye(nu + ny, ny * offset, -nu)
        if offset and not at_rest:
            offsets = _off_balance(system, offsets)
        constants = -M[:, n : n + nu] @ offsets[:nu]
        constants[n:] += offsets[nu:]
        return cls(M, offsets, constants, system, at_rest)

    @property
    def spots(self) -> Ints:
        """The place in M, flattened, of each entry of the system's vector."""
        return _spots(self.system.order, *self.system.shape[::-1])

    def columns(self, tangent: Array | None = None) -> Columns:
        """The nuisance, after any parameters that move the system's vector by ``tangent``."""
        n, levels = self.system.order, self.offsets.shape[1]
        p, states = 0 if tangent is None else tangent.shape[1], 0 if self.at_rest else n
        changes = np.zeros((p + levels, *self.M.shape))
        changes[p:, :, -1] = self.constants.T
        if tangent is not None:
            changes.reshape(-1, self.M.size)[:p, self.spots] = tangent.T
        places, S = changes.ravel().nonzero()[0], np.eye(n + 3, p + levels + states, p + levels)
        counts = p + levels, levels + states, levels if self.at_rest else states
        return Columns(self.M, places, changes.take(places), S, self.system.lags, *counts)


@lru_cache
def _spots(n: int, nu: int, ny: int) -> Ints:
    grid = np.arange((n + ny) * (n + nu + ny + 1)).reshape(n + ny, -1)[:, :-1]
    parts = grid[:n, :n], grid[:n, n:-ny], grid[n:, :n], grid[n:, n:-ny], grid[:n, -ny:]
    return np.concatenate([part.ravel() for part in parts])


def _off_balance(system: StateSpace, levels: Array) -> Array:
    """The directions of (u0, y0) at right angles to the steady states, which all fit alike.

    For a small gain they are those of y0, the ``levels``. For an integrator they move u0.
    """
    settled = dgesv((1 + 1e-9) * np.eye(system.order) - system.A, system.B)[2]
    levels[: system.shape[1]] = -(system.D + system.C @ settled).T
    return dorgqr(*dgeqrf(levels)[:2])[0]
