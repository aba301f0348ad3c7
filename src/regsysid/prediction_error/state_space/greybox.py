"""Grey boxes: systems whose matrices a user's function builds from physical parameters."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from regsysid._errors import EstimationError
from regsysid._limits import MAX_ORDER, check_limit
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.dynamics.kalman import kalman_gain, observer_gains
from regsysid.dynamics.sampling import Matrices, integrals, sample, sample_noise
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.state_space.family import Family, as_vectors, differences
from regsysid.prediction_error.state_space.innovations import Innovations

_NAMES = {4: "ABCD", 5: "ABCDK", 6: "ABCDQR"}


class Guess(NamedTuple):
    """The free parameters in the user's units. A search sees (value − start)/size."""

    names: tuple[str, ...]
    start: Array
    size: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Physics:
    """A user's function, with the values of its fixed parameters and the way it is sampled.

    Attributes:
        hold: How the inputs move between samples, or None for a model in discrete time.
    """

    function: Callable[..., Any]
    fixed: Mapping[str, float]
    record: Record
    hold: str | None

    def matrices(self, values: Mapping[str, float]) -> dict[str, Array]:
        """What the function returns, by name, with the shapes checked."""
        returned = self.function(**self.fixed, **values)
        if not isinstance(returned, tuple | list) or len(returned) not in _NAMES:
            raise EstimationError(
                "The grey box's function must return (A, B, C, D), (A, B, C, D, K), or "
                "(A, B, C, D, Q, R) with the covariances of the process and measurement noise."
            )
        given = {k: _numbers(k, x) for k, x in zip(_NAMES[len(returned)], returned, strict=True)}
        n, nu, ny = len(np.atleast_2d(given["A"])), self.record.u.shape[1], self.record.y.shape[1]
        check_limit("The number of states", n, MAX_ORDER, "Use a smaller model.")
        shapes = (n, n), (n, nu), (ny, n), (ny, nu), (n, ny), (n, n), (ny, ny)
        wanted = dict(zip("ABCDKQR", shapes, strict=True))
        return {name: _shaped(name, x, wanted[name]) for name, x in given.items()}

    def sampled(self, points: Sequence[Mapping[str, float]], gain: bool = True) -> dict[str, Array]:
        """Stacks of the scaled discrete A, B, C, D and K at some values of the parameters.

        If Q and R are given, "noise" holds the covariances of the innovations. Without ``gain``,
        the function's noise model is passed over and K is zero.
        """
        each, dt = [self.matrices(values) for values in points], self.record.signals.dt
        parts = {
            name: np.array([one[name] for one in each]) for name in (each[0] if gain else "ABCD")
        }
        if not math.isfinite(sum(part.sum() for part in parts.values())):
            raise np.linalg.LinAlgError("a matrix holds NaN or infinity")
        A, B, C, D = plant = Matrices(*(parts[name] for name in "ABCD"))
        K, Q = parts.get("K", np.zeros(C.mT.shape)), list(parts.get("Q", ()))
        if self.hold:
            K = integrals(A, K, dt)[1] if "K" in parts else K
            Q = [sample_noise(a, q, dt) for a, q in zip(A, Q, strict=False)]
            A, B, C, D = sample(plant, dt, self.hold)
        u_scale, y_scale = self.record.scaling.u_scale, self.record.scaling.y_scale[:, None]
        found = {"A": A, "B": B * u_scale, "C": C / y_scale, "D": D * u_scale / y_scale}
        if "R" not in parts:
            return found | {"K": K * y_scale.T}
        R = parts["R"] / (y_scale * y_scale.T)
        gains, noises = zip(*map(kalman_gain, A, found["C"], Q, R), strict=True)
        return found | {"K": np.array(gains), "noise": np.array(noises)}


@dataclass
class GreyFamily(Family):
    """θ holds the free physical parameters, relative to their guess, then K if that is estimated.

    Attributes:
        gain: Where K comes from: "given" by the function (zero if it gives none), "estimated"
            entry by entry, or that of a fast "observer", which widens the basin of a search.
        variances: The places of the parameters that act on Q and R alone. The size of the errors
            counts as evidence on them, since K depends only on their ratios.
        anchor: The parameters that stand in for the others in that evidence.
    """

    physics: Physics
    guess: Guess
    bounds: tuple[Array, Array] = field(init=False)
    gain: str = "given"
    variances: tuple[int, ...] = ()
    anchor: Array | None = None

    def __post_init__(self) -> None:
        guess = self.guess
        parts = self.physics.matrices(self.values(np.zeros(len(guess.names))))
        self.fenced = self.gain == "estimated"
        self.free_run = self.gain == "given" and len(parts) == 4
        more = np.full(parts["C"].size * self.fenced, np.inf)
        low, high = ((edge - guess.start) / guess.size for edge in (guess.low, guess.high))
        self.bounds = np.r_[low, -more], np.r_[high, more]

    def values(self, theta: Array) -> dict[str, float]:
        """The free parameters by name, in the user's units."""
        guess = self.guess
        values = np.maximum(guess.start + guess.size * theta[: len(guess.names)], guess.low)
        return dict(zip(guess.names, np.minimum(values, guess.high).tolist(), strict=True))

    def relative(self, theta: Array) -> Array:
        """The free parameters, in units of their sizes."""
        return self.guess.start / self.guess.size + theta[: len(self.guess.names)]

    def system(self, theta: Array) -> StateSpace | None:
        if not (parts := self._stacked(theta[None])):
            return None
        return StateSpace.of(*(parts[name][0] for name in "ABCDK"))

    def tangent(self, theta: Array) -> Array:
        count = len(self.guess.names)

        def vectors(physical: Array) -> Array:
            points = np.hstack([physical, np.tile(theta[count:], (len(physical), 1))])
            return as_vectors(map(self._around(theta, points).__getitem__, "ABCDK"))

        own, more = self._differences(vectors, theta, list(range(count))), len(theta) - count
        return np.hstack([own, np.eye(len(own), more, more - len(own))])

    def recentred(self, theta: Array) -> tuple[Family, Array]:
        return replace(self, anchor=theta) if self.variances else self, theta

    def restraints(
        self, theta: Array, system: StateSpace, errors: Innovations, tangent: Array | None = None
    ) -> tuple[Array, Array]:
        if self.anchor is None:
            return super().restraints(theta, system, errors, tangent)
        whitener = np.linalg.inv(np.linalg.cholesky(errors.noise))
        own, anchor = list(self.variances), self.anchor

        def misfits(variances: Array) -> Array:
            points = np.tile(anchor, (len(variances), 1))
            points[:, own] = variances
            implied = self._around(anchor, points)["noise"]
            values, vectors = np.linalg.eigh(whitener @ implied @ whitener.T)
            logarithms = vectors * np.log(np.maximum(values, 1e-300))[:, None] @ vectors.mT
            return math.sqrt(errors.samples / 2) * as_vectors([logarithms])

        slopes = np.zeros((whitener.size, 0 if tangent is None else len(theta)))
        if tangent is not None:
            slopes[:, own] = self._differences(misfits, theta, own)
        return misfits(theta[None, own])[0], slopes

    def _stacked(self, points: Array) -> dict[str, Array]:
        """``Physics.sampled`` at each row, with this family's K; empty if any has no member."""
        try:
            with np.errstate(all="ignore"):
                parts = self.physics.sampled([*map(self.values, points)], self.gain == "given")
                if self.gain == "observer":
                    parts["K"] = observer_gains(parts["A"], parts["B"], parts["C"])
        except EstimationError:
            raise
        except (ArithmeticError, ValueError):  # such as a root of a negative value, in a trial step
            return {}
        if self.gain == "estimated":
            parts["K"] = points[:, len(self.guess.names) :].reshape(parts["K"].shape)
        return parts

    def _around(self, theta: Array, points: Array) -> dict[str, Array]:
        """``_stacked``, with θ standing in for the points that have no member."""
        return self._stacked(points) or self._stacked(
            np.array([point if self._stacked(point[None]) else theta for point in points])
        )

    def _differences(
        self, function: Callable[[Array], Array], theta: Array, at: list[int]
    ) -> Array:
        (low, high), sizes = self.bounds, np.maximum(np.abs(self.relative(theta)), 1e-3)
        return differences(function, theta[at], sizes[at], (low[at], high[at]))


def _numbers(name: str, value: Any) -> Array:
    try:
        return np.asarray(value).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise EstimationError(f"The grey box's {name} must be a matrix of real numbers.") from None


def _shaped(name: str, value: Array, shape: tuple[int, int]) -> Array:
    """A matrix. A 0 stands for zeros; a vector, for a row, a column or a variance's diagonal."""
    if value.ndim == 0 and (value == 0 or name in "QR"):
        return value * np.eye(*shape)
    if value.shape == shape[:1] and name in "QR":
        return np.diag(value)
    if value.shape == shape or (value.ndim < 2 and 1 in shape and value.size == max(shape)):
        return value.reshape(shape)
    raise EstimationError(
        f"The grey box's {name} has shape {value.shape}. Its states and the record's channels "
        f"call for {shape}."
    )
