"""What the polynomial and the state-space form of y = G u + H e have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from regsysid._types import Array, Complex

if TYPE_CHECKING:
    from regsysid.dynamics.statespace import StateSpace


@dataclass(frozen=True, eq=False)
class Form(ABC):
    """A linear system in discrete time, with a monic noise model H."""

    PARTS: ClassVar[str]
    """The one-letter fields that hold coefficients, in the order of ``vector``."""

    @property
    def vector(self) -> Array:
        """Every coefficient, the fixed ones too, part by part."""
        return np.concatenate([getattr(self, part).ravel() for part in self.PARTS])

    def with_vector(self, vector: Array) -> Self:
        """The same shapes with other coefficients."""
        return replace(self, **self.unpack(vector))

    def units(self, u_scale: Array, y_scale: Array) -> Array:
        """What ``rescaled`` multiplies each entry of ``vector`` by."""
        return self.with_vector(np.ones(len(self.vector))).rescaled(u_scale, y_scale).vector

    def unpack(self, vectors: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """The parts of (..., size) vectors. Those of ``arange(size)`` give each one's place."""
        parts, start = {}, 0
        for name in self.PARTS:
            part = getattr(self, name)
            shape = vectors.shape[:-1] + part.shape
            parts[name] = vectors[..., start : start + part.size].reshape(shape)
            start += part.size
        return parts

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The number of outputs, and of inputs."""

    @abstractmethod
    def frequency(self, z: Complex) -> Complex:
        """[G H] at each z: (points, outputs, inputs + outputs)."""

    @abstractmethod
    def tangents(self, z: Complex, columns: slice) -> Callable[[Array], Complex]:
        """What gives the derivative of those columns of ``frequency``, along many directions.

        It takes (directions, size), and gives (points, outputs, columns, directions).
        """

    @abstractmethod
    def realize(self) -> "StateSpace":
        """The system in innovations form."""

    @abstractmethod
    def plant(self) -> "StateSpace":
        """G alone, without the states that only the noise moves."""

    @abstractmethod
    def rescaled(self, u_scale: Array, y_scale: Array) -> Self:
        """The system for signals that are these multiples of its own."""

    @abstractmethod
    def names(self) -> list[str]:
        """A name for each entry of ``vector``."""
