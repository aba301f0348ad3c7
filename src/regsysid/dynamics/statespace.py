"""The innovations form, through which every linear model is run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.linalg import block_diag, schur

from regsysid._storable import storable
from regsysid._types import Array, Complex, Ints
from regsysid.dynamics.form import Form
from regsysid.dynamics.stability import EDGE

if TYPE_CHECKING:
    from regsysid.dynamics.running import Runner


@storable
@dataclass(frozen=True, eq=False)
class StateSpace(Form):
    """x(t+1) = A x(t) + B u(t − lags) + K e(t),  y(t) = C x(t) + D u(t − lags) + e(t).

    Each input's dead time is a whole number in ``lags``, and takes no states.
    """

    PARTS = "ABCDK"

    A: Array
    B: Array
    C: Array
    D: Array
    K: Array
    lags: Ints

    @classmethod
    def of(
        cls,
        A: Array,
        B: Array,
        C: Array,
        D: Array | None = None,
        K: Array | None = None,
        lags: Ints | None = None,
    ) -> Self:
        """A system whose omitted parts are zero."""
        D = np.zeros((len(C), B.shape[1])) if D is None else D
        K = np.zeros(C.T.shape) if K is None else K
        return cls(A, B, C, D, K, np.zeros(B.shape[1], np.int64) if lags is None else lags)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.C), self.B.shape[1]

    @property
    def order(self) -> int:
        """The number of states."""
        return len(self.A)

    @cached_property
    def poles(self) -> Complex:
        """The eigenvalues of A, the slowest first."""
        poles = np.linalg.eigvals(self.A).astype(complex)
        return poles[np.argsort(-np.abs(poles), kind="stable")]

    @property
    def radius(self) -> float:
        """The magnitude of the slowest pole."""
        return float(np.abs(self.poles).max(initial=0))

    @property
    def creep(self) -> float:
        """The distance from 1 of the pole nearest to it, up to 1: how slowly a step settles."""
        return float(np.abs(1 - self.poles).min(initial=1))

    def settles(self, samples: float) -> bool:
        """Whether it has steady states. A pole ten times slower than the samples integrates."""
        return self.radius < EDGE and self.creep > max(0.1 / samples, 1e-7)

    def memory(self, most: int) -> int:
        """How many samples an impulse response lasts, up to ``most``."""
        decay = -25 / math.log(max(self.radius, 1e-9)) if self.radius < EDGE else most
        return min(int(decay) + self.order + int(self.lags.max(initial=0)) + 1, most)

    def run(
        self,
        u: Array,
        y: Array | None = None,
        x0: Array | None = None,
        before: Array | None = None,
        rest: tuple[Array, Array] | None = None,
    ) -> Array:
        """One-step predictions, (samples, outputs).

        Args:
            u: The inputs, (samples, inputs).
            y: The measured outputs. The system runs free where they are NaN or have ended.
            x0: The state at the first sample; zero by default.
            before: The inputs before the first sample, less those at rest, for the dead times.
                Their first row is taken to have lasted for ever, and by default it is zero.
            rest: The inputs and the outputs at which the zero state is at rest; zero by default.
        """
        return self.runner.run(u, y, x0, before, rest)

    @cached_property
    def runner(self) -> "Runner":
        """What ``run`` has prepared."""
        from regsysid.dynamics.running import Runner  # It loads Numba.

        return Runner(self)

    def impulse(self, count: int) -> Array:
        """The first coefficients of G: (count, outputs, inputs)."""
        outputs, inputs = self.shape
        response = np.zeros((count, outputs, inputs))
        lasting = count if count < 10_000 else min(30 * self.memory(count), count)  # It underflows.
        for j in range(inputs):
            u = np.zeros((lasting, inputs))
            u[:1, j] = 1
            response[:lasting, :, j] = self.run(u)
        return response

    def noise(self) -> "StateSpace":
        """H, as a system whose input is e."""
        return StateSpace.of(self.A, self.K, self.C, np.eye(len(self.C))).plant()

    @cached_property
    def predictor(self) -> "StateSpace":
        """The system from (u, y) to the one-step prediction."""
        outputs = len(self.C)
        return StateSpace.of(
            self.A - self.K @ self.C,
            np.hstack([self.B - self.K @ self.D, self.K]),
            self.C,
            np.hstack([self.D, np.zeros((outputs, outputs))]),
            lags=np.concatenate([self.lags, np.zeros(outputs, np.int64)]),
        )

    def with_lags(self, lags: Ints) -> "StateSpace":
        """The same system with shorter dead times, and states that hold the difference."""
        extra = self.lags - lags
        if not extra.any():
            return self
        late, ends = np.flatnonzero(extra), self.order + np.cumsum(extra)
        A = block_diag(self.A, *(np.eye(extra[j], k=-1) for j in late))
        added = len(A) - self.order
        B, K = (np.pad(part, ((0, added), (0, 0))) for part in (self.B * (extra == 0), self.K))
        C = np.pad(self.C, ((0, 0), (0, added)))
        B[ends[late] - extra[late], late] = 1
        A[: self.order, ends[late] - 1], C[:, ends[late] - 1] = self.B[:, late], self.D[:, late]
        return StateSpace(A, B, C, self.D * (extra == 0), K, lags)

    def states(self, z: Complex) -> Complex:
        """(zI − A)⁻¹[B K] at each z, without the dead times: (points, states, inputs + outputs)."""
        return _resolvent(self._schur, np.hstack([self.B, self.K]), z)

    @cached_property
    def _schur(self) -> tuple[Complex, Complex]:
        return schur(self.A, output="complex") if self.order else (self.A.astype(complex),) * 2

    def frequency(self, z: Complex) -> Complex:
        direct = np.hstack([self.D, np.eye(len(self.C))])
        return (self.C @ self.states(z) + direct) * self._delays(z)

    def tangents(self, z: Complex, columns: slice) -> Callable[[Array], Complex]:
        # With X = (zI − A)⁻¹[B K] and O = C(zI − A)⁻¹, the derivative is [O I]·dS·[X; I],
        # where dS holds the changes of [[A B K], [C D 0]].
        right = (_over_identity(self.states(z)) * self._delays(z))[..., columns].swapaxes(1, 2)
        used = right.any(axis=(0, 1))
        right = right[..., used].copy()

        @cache
        def left() -> Complex:
            triangle, basis = self._schur
            seen = _resolvent((triangle.T[::-1, ::-1], basis.conj()[:, ::-1]), self.C.T, z)
            return _over_identity(seen).swapaxes(1, 2)[:, None]

        def along(directions: Array) -> Complex:
            d, none = self.unpack(directions), np.zeros((len(directions), *2 * [len(self.C)]))
            moves_states = any(d[part].any() for part in "ABK")
            change = [[d["A"], d["B"], d["K"]]] * moves_states + [[d["C"], d["D"], none]]
            half = np.tensordot(right, np.block(change).T[used], 1)
            return (left() @ half if moves_states else half).swapaxes(1, 2)

        return along

    def _delays(self, z: Complex) -> Complex:
        return z[:, None, None] ** -np.concatenate([self.lags, np.zeros(len(self.C))])

    def realize(self) -> "StateSpace":
        return self

    def plant(self) -> "StateSpace":
        moved, links = self.B.any(axis=1), self.A != 0
        newly = moved
        while newly.any():
            newly = links[:, newly].any(axis=1) & ~moved
            moved = moved | newly
        A, B, C = self.A[np.ix_(moved, moved)], self.B[moved], self.C[:, moved]
        return StateSpace.of(A, B, C, self.D, lags=self.lags)

    def rescaled(self, u_scale: Array, y_scale: Array) -> Self:
        C, D = y_scale[:, None] * self.C, y_scale[:, None] * self.D / u_scale
        return replace(self, B=self.B / u_scale, C=C, D=D, K=self.K / y_scale)

    def names(self) -> list[str]:
        places = [(part, np.ndindex(getattr(self, part).shape)) for part in self.PARTS]
        return [f"{part}[{i},{j}]" for part, indices in places for i, j in indices]


def parallel(systems: Sequence[StateSpace]) -> StateSpace:
    """The system whose G, and whose H − I, are the sums of those of the given ones."""
    if len(systems) == 1:
        return systems[0]
    lags = np.min([system.lags for system in systems], axis=0)
    systems = [system.with_lags(lags) for system in systems]
    return StateSpace(
        block_diag(*(system.A for system in systems)),
        np.vstack([system.B for system in systems]),
        np.hstack([system.C for system in systems]),
        np.sum([system.D for system in systems], axis=0),
        np.vstack([system.K for system in systems]),
        lags,
    )


def _resolvent(form: tuple[Complex, Complex], B: Array, z: Complex) -> Complex:
    """(zI − A)⁻¹B at every z at once, by substitution in A's Schur form: (points, *B.shape)."""
    (triangle, basis), used = form, B.any(axis=0)
    order, width = len(B), np.count_nonzero(used)
    states, rotated = np.empty((order, len(z), width), complex), basis.conj().T @ B[:, used]
    flat = states.reshape(order, len(z) * width)
    for i in reversed(range(order)):
        later = (triangle[i, i + 1 :] @ flat[i + 1 :]).reshape(states.shape[1:])
        states[i] = (rotated[i] + later) / (z - triangle[i, i])[:, None]
    whole = np.zeros((len(z), *B.shape), complex)
    whole[:, :, used] = (basis @ flat).reshape(states.shape).transpose(1, 0, 2)
    return whole


def _over_identity(blocks: Complex) -> Complex:
    count, _, width = blocks.shape
    return np.concatenate([blocks, np.broadcast_to(np.eye(width), (count, width, width))], axis=1)
