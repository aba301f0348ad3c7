"""A fixed quadratic penalty on a model's parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf

from regsysid._errors import EstimationError
from regsysid._storable import storable
from regsysid._types import Array


@storable
@dataclass(frozen=True, eq=False)
class Penalty:
    """Adds weight·(θ − θ*)ᵀR(θ − θ*) to the sum of squared errors, in the user's units.

    θ is ordered as ``model.parameters``.

    Attributes:
        weight: λ, zero or more.
        matrix: R, symmetric and positive semidefinite, so it may be singular. A vector is its
            diagonal, and None the identity.
        nominal: θ*. None is zero.
    """

    weight: float = 1.0
    matrix: Any = None
    nominal: Any = None

    def __post_init__(self) -> None:
        weight = _numbers(self.weight, "weight", (0,))
        if weight < 0:
            raise EstimationError(f"The penalty's weight is {weight}. Give zero or more.")
        object.__setattr__(self, "weight", float(weight))
        if self.matrix is not None:
            object.__setattr__(self, "matrix", _numbers(self.matrix, "matrix", (0, 1, 2)))
            self._check(self.matrix)
        if self.nominal is not None:
            object.__setattr__(self, "nominal", _numbers(self.nominal, "nominal", (0, 1)))

    def _check(self, matrix: Array) -> None:
        if matrix.ndim < 2:
            valid = bool((matrix >= 0).all())
        elif matrix.shape[0] != matrix.shape[1]:
            valid = False
        else:
            size = np.sqrt(np.abs(matrix.diagonal()))
            size[size == 0] = 1.0
            unit = matrix / size / size[:, None]
            symmetric = np.abs(unit - unit.T).max(initial=0) < 1e-6
            valid = symmetric and not dpotrf(unit + 1e-8 * np.eye(len(unit)))[1]
        if not valid:
            raise EstimationError(
                "The penalty's matrix must be square, symmetric and positive semidefinite, such as "
                "DᵀD for a matrix D of differences."
            )

    def quadratic(self, count: int) -> tuple[Array, Array]:
        """weight·R, (count, count), and θ*, (count,), for a model with that many parameters."""
        matrix = np.asarray(1.0 if self.matrix is None else self.matrix)
        nominal = np.asarray(0.0 if self.nominal is None else self.nominal)
        for name, value in (("matrix", matrix), ("nominal", nominal)):
            if value.ndim and len(value) != count:
                raise EstimationError(
                    f"The penalty's {name} is for {len(value)} parameters, and the model has "
                    f"{count}. Match the orders; θ is ordered as model.parameters."
                )
        square = matrix if matrix.ndim == 2 else np.eye(count) * matrix
        return self.weight * (square + square.T) / 2, nominal * np.ones(count)


@storable
@dataclass(frozen=True, eq=False)
class TunedPenalty(Penalty):
    """A tuned prior as a penalty. ``fir`` and ``arx`` keep the first rows under it, as they did."""

    def _check(self, matrix: Array) -> None:
        """It is definite as made, and may be large."""


def _numbers(given: Any, name: str, dimensions: tuple[int, ...]) -> Array:
    try:
        value = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise EstimationError(f"The penalty's {name} must hold numbers only.") from None
    if value.ndim not in dimensions or not np.isfinite(value).all():
        raise EstimationError(
            f"The penalty's {name} has shape {value.shape}. It must be finite, with at most "
            f"{max(dimensions)} dimensions."
        )
    value.flags.writeable = False
    return value
