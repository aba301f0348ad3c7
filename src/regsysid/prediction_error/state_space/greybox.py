"""Grey boxes: systems whose matrices a user's function builds from physical parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from regsysid._errors import EstimationError
from regsysid._limits import MAX_ORDER, check_limit
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.dynamics.kalman import kalman_gain
from regsysid.dynamics.sampling import Matrices, integrals, sample, sample_noise
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.state_space.family import Family, differences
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

    def sampled(self, values: Mapping[str, float]) -> tuple[StateSpace, Array | None]:
        """The scaled discrete system, and its innovations' covariance if Q and R were given."""
        parts, dt = self.matrices(values), self.record.signals.dt
        if not all(np.isfinite(part).all() for part in parts.values()):
            raise np.linalg.LinAlgError("a matrix holds NaN or infinity")
        plant, K, Q = Matrices(*(parts[name] for name in "ABCD")), parts.get("K"), parts.get("Q")
        if self.hold:
            K = None if K is None else integrals(plant.A, K, dt)[1]
            Q = None if Q is None else sample_noise(plant.A, Q, dt)
            plant = sample(plant, dt, self.hold)
        scaling = self.record.scaling
        system = StateSpace.of(*plant, K).rescaled(1 / scaling.u_scale, 1 / scaling.y_scale)
        if Q is None:
            return system, None
        R = parts["R"] / np.outer(scaling.y_scale, scaling.y_scale)
        K, noise = kalman_gain(system.A, system.C, Q, R)
        return StateSpace.of(system.A, system.B, system.C, system.D, K), noise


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
        self.fenced, self.free_run = (
            self.gain == "estimated",
            self.gain == "given" and len(parts) == 4,
        )
        more = np.full(parts["C"].size * self.fenced, np.inf)
        low, high = ((edge - guess.start) / guess.size for edge in (guess.low, guess.high))
        self.bounds = np.r_[low, -more], np.r_[high, more]

    def values(self, theta: Array) -> dict[str, float]:
        """The free parameters by name, in the user's units."""
        guess = self.guess
        values = np.clip(
            guess.start + guess.size * theta[: len(guess.names)], guess.low, guess.high
        )
        return dict(zip(guess.names, values.tolist(), strict=True))

    def system(self, theta: Array) -> StateSpace | None:
        try:
            with np.errstate(all="ignore"):
                system = self.physics.sampled(self.values(theta))[0]
                K = observer_gain(system) if self.gain == "observer" else system.K
        except EstimationError:
            raise
        except (ArithmeticError, ValueError):  # such as a root of a negative value, in a trial step
            return None
        if self.gain == "estimated":
            K = theta[len(self.guess.names) :].reshape(K.shape)
        return StateSpace.of(system.A, system.B, system.C, system.D, K)

    def tangent(self, theta: Array) -> Array:
        centre, count = self.system(theta), len(self.guess.names)
        assert centre is not None

        def vector(physical: Array) -> Array:
            return (self.system(np.r_[physical, theta[count:]]) or centre).vector

        own = self._differences(vector, theta[:count])
        more = len(theta) - count
        return np.hstack([own, np.eye(len(own), more, more - len(own))])

    def recentred(self, theta: Array) -> tuple[Family, Array]:
        return GreyFamily(self.physics, self.guess, self.gain, self.variances, theta), theta

    def restraints(
        self, theta: Array, system: StateSpace, errors: Innovations, tangent: Array | None = None
    ) -> tuple[Array, Array]:
        if not self.variances or self.anchor is None:
            return super().restraints(theta, system, errors, tangent)
        whitener = np.linalg.inv(np.linalg.cholesky(errors.noise))
        weight = np.sqrt(errors.counts.max() / 2)
        own, anchor = np.isin(np.arange(len(theta)), self.variances), self.anchor

        def misfit(theta: Array) -> Array:
            try:
                implied = self.physics.sampled(self.values(np.where(own, theta, anchor)))[1]
            except (ArithmeticError, ValueError):
                return np.full(whitener.size, 1e3 * weight)
            values, vectors = np.linalg.eigh(whitener @ implied @ whitener.T)
            return weight * (vectors * np.log(np.maximum(values, 1e-300)) @ vectors.T).ravel()

        return misfit(theta), np.empty(0) if tangent is None else self._differences(misfit, theta)

    def _differences(self, function: Callable[[Array], Array], theta: Array) -> Array:
        guess, count = self.guess, len(theta)
        sizes = np.maximum(np.abs(guess.start / guess.size + theta), 1e-3)
        return differences(function, theta, sizes, (self.bounds[0][:count], self.bounds[1][:count]))


def observer_gain(system: StateSpace) -> Array:
    """The Kalman gain for disturbances as large as the inputs, and sensors ten times as good."""
    A, B, C = system.A, system.B, system.C
    reach = np.hstack([np.linalg.matrix_power(A, k) @ B for k in range(len(A))])
    Q = B @ B.T + 1e-6 * np.diag(np.sum(reach**2, axis=1))
    return kalman_gain(A, C, Q, 0.01 * np.eye(len(C)))[0]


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
