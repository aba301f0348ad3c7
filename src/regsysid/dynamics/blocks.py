"""A linear state-space core in a loop with static curves."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regsysid._storable import storable
from regsysid._types import Array, Ints
from regsysid.dynamics.curves import SHAPES, Curve

_CHUNK = 512
_NONE = np.empty(0, np.int64)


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
        terms, edges = vector[self.matrix.size :].reshape(-1, 3), self.tables[1]
        curves = tuple(
            replace(curve, terms=terms[edges[i] : edges[i + 1]])
            for i, curve in enumerate(self.curves)
        )
        matrix = vector[: self.matrix.size].reshape(self.matrix.shape)
        return BlockSystem(matrix, self.order, curves)

    def trace(self, u: Array, state: Array, vector: Array | None = None) -> Array:
        """[z, x, y] of each sample, from the state at the first; with another vector, if given."""
        vector = self.vector if vector is None else vector
        return self._advance(vector, _NONE, u, state.copy(), np.empty((self.order, 0)))[0]

    def run(self, u: Array, state: Array, vector: Array | None = None) -> Array:
        """y, (samples, outputs)."""
        return self.trace(u, state, vector)[:, self.outputs]

    def sensitivities(
        self, u: Array, state: Array, entries: Ints, vector: Array | None = None
    ) -> Iterator[tuple[slice, Array]]:
        """∂y/∂[vector[entries], state] in chunks: their samples, and (samples, outputs, ·)."""
        vector, state = self.vector if vector is None else vector, state.copy()
        sensitivity = np.eye(self.order, len(entries) + self.order, len(entries))
        for first in range(0, len(u), _CHUNK):
            rows = slice(first, first + _CHUNK)
            yield rows, self._advance(vector, entries, u[rows], state, sensitivity)[1]

    def growth(self, u: Array, state: Array) -> float:
        """The factor by which a small error in the state has grown at the end of a run."""
        sensitivity = np.eye(self.order)
        self._advance(self.vector, _NONE, u, state.copy(), sensitivity)
        if not np.isfinite(sensitivity).all():
            return np.inf
        return float(np.abs(np.linalg.eigvals(sensitivity)).max())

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
        count = len(entries)
        sensitivity = np.eye(self.order, count + self.order, count)
        self._advance(self.vector, entries, u[None], state.copy(), sensitivity)
        by_entries, by_state = np.hsplit(sensitivity, [count])
        return np.asarray(np.linalg.solve(np.eye(self.order) - by_state, by_entries), float)

    def _advance(
        self, vector: Array, entries: Ints, u: Array, state: Array, sensitivity: Array
    ) -> tuple[Array, Array]:
        """The trace and the outputs' Jacobian. The state and its sensitivity are moved on."""
        from regsysid.dynamics.block_recursion import advance

        slots = np.full(len(vector), -1)
        slots[entries] = np.arange(len(entries))
        trace = np.empty((len(u), len(self.matrix)))
        jacobian = np.empty((len(u), len(self.matrix) - self.states.stop, sensitivity.shape[1]))
        # Numba compiles anew for each layout, and for read-only arrays.
        given = vector, slots, *self.tables, np.require(u, float, ["C", "W"])
        advance(*given, state, sensitivity, trace, jacobian)
        return trace, jacobian

    @cached_property
    def tables(self) -> tuple[Ints, Ints]:
        """The shape of every term, and where each curve's terms begin."""
        codes = [SHAPES.index(shape) for curve in self.curves for shape in curve.shapes]
        edges = np.cumsum([0, *(len(curve.shapes) for curve in self.curves)])
        return np.array(codes, dtype=np.int64), edges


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
    rows = np.maximum(np.arange(len(u))[:, None] - lags, 0)
    return np.take_along_axis(u, rows, axis=0)
