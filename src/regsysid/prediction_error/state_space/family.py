"""Families of state-space models: all that a model structure has to supply."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import numpy as np

from regsysid._types import Array
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.state_space.fence import fence
from regsysid.prediction_error.state_space.innovations import Innovations


class Family(ABC):
    """A map from parameters θ to systems, in a record's scaled units.

    Attributes:
        bounds: The lowest and highest value of each parameter, if there are any.
        free_run: Whether K is zero, so that the errors needn't be white.
        fenced: Whether the search must be led along the edge of the stable predictors, as it
            must when K is free.
        radius: What the poles of A must stay inside.
    """

    bounds: tuple[Array, Array] | None = None
    free_run = False
    fenced = False
    radius = math.inf

    @abstractmethod
    def system(self, theta: Array) -> StateSpace | None:
        """The member at θ, or None where there is none."""

    def tangent(self, theta: Array) -> Array:
        """The derivative of its ``vector``: (entries, parameters)."""

        def vectors(points: Array) -> Array:
            members = (self.system(point) or self.system(theta) for point in points)
            return np.array([member.vector for member in members if member])

        return differences(vectors, theta, np.maximum(np.abs(theta), 1e-3), self.bounds)

    def recentred(self, theta: Array) -> tuple["Family", Array]:
        """The same member, in coordinates that suit a search from it."""
        return self, theta

    def restraints(
        self, theta: Array, system: StateSpace, errors: Innovations, tangent: Array | None = None
    ) -> tuple[Array, Array]:
        """Terms whose squares, in noise variances, add to the loss; with a tangent, slopes too."""
        misfit, slopes = np.empty(0), np.empty((0, 0 if tangent is None else len(theta)))
        for radius in [0.0] * self.fenced + [self.radius] * (self.radius < math.inf):
            if near := fence(system, errors.samples, tangent, radius):
                misfit, slopes = np.append(misfit, near[0]), np.vstack([slopes, near[1]])
        return misfit, slopes


def differences(
    function: Callable[[Array], Array],
    theta: Array,
    sizes: Array,
    bounds: tuple[Array, Array] | None = None,
) -> Array:
    """The derivative of a function, which takes points as rows, by central differences."""
    steps = np.diag(3e-6 * sizes)
    points = np.concatenate([theta + steps, theta - steps])
    points = np.clip(points, *bounds) if bounds else points
    high, low = function(points).reshape(2, len(theta), -1)
    change = np.where(np.abs(high - low) > 1e-15 * np.abs(high), high - low, 0)
    return change.T / (points.diagonal() - points.diagonal(-len(theta)))


def as_vectors(parts: Iterable[Array]) -> Array:
    """The ``vector`` of each system, from stacks of their A, B, C, D and K."""
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
