"""A linear state-space core in a loop with static curves."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from regsysid._blocks import blocks
from regsysid._storable import storable
from regsysid._types import Array, Ints
from regsysid.dynamics.curves import Curve
from regsysid.dynamics.stability import spectral_radius

NO_ENTRIES = np.empty(0, np.int64)


@storable
@dataclass(frozen=True, eq=False)
class BlockSystem:
    """[z; x⁺; y] = M·[w; x; u; 1], with wᵢ = fᵢ(zᵢ).

    A hidden signal zᵢ may depend on the wⱼ before it, and not on the others, so there is no
    algebraic loop. The zeros of M make the system a Wiener, Hammerstein or feedback one.

    Attributes:
        matrix: M, (curves + order + outputs, curves + order + inputs + 1).
        order: The number of states.
        curves: The fᵢ.
    """

    matrix: Array
    order: int
    curves: tuple[Curve, ...] = ()

    @property
    def states(self) -> slice:
        """The rows of x⁺ and the columns of x."""
        return slice(len(self.curves), len(self.curves) + self.order)

    @property
    def outputs(self) -> slice:
        """The rows of y."""
        return slice(self.states.stop, len(self.matrix))

    @property
    def inputs(self) -> slice:
        """The columns of u."""
        return slice(self.states.stop, self.matrix.shape[1] - 1)

    @property
    def vector(self) -> Array:
        """M by rows, then the curves' terms."""
        return np.concatenate([self.matrix.ravel(), *(c.terms.ravel() for c in self.curves)])

    def with_vector(self, vector: Array) -> "BlockSystem":
        matrix, terms, _, edges = self.tables(vector)
        curves = tuple(
            Curve(curve.shapes, terms[edges[i] : edges[i + 1]])
            for i, curve in enumerate(self.curves)
        )
        return BlockSystem(matrix, self.order, curves)

    def trace(self, u: Array, state: Array, vector: Array | None = None) -> Array:
        """[z, x, y] of each sample, from the state at the first; with another vector, if given."""
        return self._advance(u, state.copy(), vector)

    def traces(self, u: Array, state: Array) -> Iterator[tuple[slice, Array]]:
        """The trace in chunks, each with its samples."""
        state = state.copy()
        for rows in blocks(len(u), len(self.matrix)):
            yield rows, self._advance(u[rows], state, None)

    def run(self, u: Array, state: Array, vector: Array | None = None) -> Array:
        """y, (samples, outputs)."""
        return self.trace(u, state, vector)[:, self.outputs]

    def sensitivities(
        self, u: Array, state: Array, entries: Ints, vector: Array | None = None
    ) -> Iterator[tuple[slice, Array]]:
        """∂y/∂[vector[entries], state] in chunks: their samples, and (samples, outputs, ·)."""
        state, count = state.copy(), len(entries) + self.order
        sensitivity = np.eye(self.order, count, len(entries))
        for rows in blocks(len(u), count * len(self.matrix[self.outputs]), least=128):
            yield rows, self._differentiate(entries, u[rows], state, sensitivity, vector)

    def end_slopes(self, u: Array, state: Array, entries: Ints = NO_ENTRIES) -> Array:
        """∂(the state after a run)/∂[vector[entries], the state before it]."""
        sensitivity = np.eye(self.order, len(entries) + self.order, len(entries))
        self._differentiate(entries, u, state.copy(), sensitivity, None)
        return sensitivity

    def growth(self, u: Array, state: Array) -> float:
        """The factor by which a small error in the state has grown at the end of a run."""
        slopes = self.end_slopes(u, state)
        return spectral_radius(slopes) if np.isfinite(slopes).all() else np.inf

    def tangent(self, z: Array) -> Array:
        """[A B; C D] of the linearization at each row of hidden signals, stacked."""
        count, matrix = len(self.curves), self.matrix[:, :-1]
        slopes = np.array([curve.slope(z[:, i]) for i, curve in enumerate(self.curves)])
        ahead = slopes.T.reshape(len(z), count, 1) * matrix[:count]
        w = np.linalg.solve(np.eye(count) - ahead[:, :, :count], ahead[:, :, count:])
        return matrix[count:, count:] + matrix[count:, :count] @ w

    def equilibrium(self, u: Array, guess: Array) -> Array | None:
        """A state that constant inputs leave as it is, by Newton's method, if that finds one."""
        x, n = guess, self.order
        for _ in range(30):
            trace = self.trace(np.tile(u, (2, 1)), x)
            if not np.abs(trace).max() < 1e9:
                return None
            A = self.tangent(trace[:1, : len(self.curves)])[0, :n, :n]
            step = np.linalg.lstsq(np.eye(n) - A, trace[1, self.states] - x)[0]
            x = x + step / max(np.abs(step).max(), 1)
            if max(np.abs(step).max(), np.abs(np.diff(trace, axis=0)).max()) < 1e-8:
                return x
        return None

    def equilibrium_slopes(self, u: Array, state: Array, entries: Ints) -> Array:
        """How an equilibrium moves with some entries of the vector: (order, entries)."""
        by_entries, by_state = np.hsplit(self.end_slopes(u[None], state, entries), [len(entries)])
        return np.asarray(np.linalg.solve(np.eye(self.order) - by_state, by_entries), float)

    def _advance(self, u: Array, state: Array, vector: Array | None) -> Array:
        """The trace. The state is moved on to the sample after the last."""
        from regsysid.dynamics.block_recursion import run

        trace = np.empty((len(u), len(self.matrix)))
        run(self.tables(vector), plain(u), state, trace)
        return trace

    def _differentiate(
        self, entries: Ints, u: Array, state: Array, sensitivity: Array, vector: Array | None
    ) -> Array:
        """The outputs' Jacobian. The state and its sensitivity are moved on."""
        from regsysid.dynamics.block_recursion import differentiate

        jacobian = np.empty((len(u), len(self.matrix[self.outputs]), sensitivity.shape[1]))
        differentiate(self.tables(vector), entries.copy(), plain(u), state, sensitivity, jacobian)
        return jacobian

    def tables(self, vector: Array | None = None) -> tuple[Array, Array, Ints, Ints]:
        """The system as its compiled recursions take it; with another vector, if given."""
        vector, size = self.vector if vector is None else vector, self.matrix.size
        return vector[:size].reshape(self.matrix.shape), vector[size:].reshape(-1, 3), *self._shapes

    @cached_property
    def _shapes(self) -> tuple[Ints, Ints]:
        codes = [code for curve in self.curves for code in curve.codes]
        edges = accumulate((len(curve.shapes) for curve in self.curves), initial=0)
        return np.array(codes, dtype=np.int64), np.array([*edges])


def plain(x: Array) -> Array:
    """In rows, and writable: Numba compiles anew for each layout, and for read-only arrays."""
    return x if x.flags.carray else np.array(x, order="C")


def structure_name(roles: Collection[str]) -> str:
    """What a system is usually called, from where its curves sit."""
    names = {
        (): "linear",
        ("input",): "Hammerstein",
        ("output",): "Wiener",
        ("input", "output"): "Hammerstein–Wiener",
        ("middle",): "Wiener–Hammerstein",
        ("loop",): "nonlinear feedback",
    }
    return names.get(tuple(sorted(set(roles))), "block-oriented")


def delayed(u: Array, lags: Ints) -> Array:
    """Each input some samples later, with its first value held before it."""
    later = u.copy()
    for j in np.flatnonzero(lags):
        later[: lags[j], j], later[lags[j] :, j] = u[0, j], u[: -lags[j], j]
    return later
