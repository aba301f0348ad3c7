"""Static functions of one signal, as sums of a few smooth shapes that can move and sharpen."""

from dataclasses import dataclass

import numpy as np

from regsysid._storable import storable
from regsysid._types import Array

SHAPES = ("line", "bend", "step", "cubic")


@storable
@dataclass(frozen=True, eq=False)
class Curve:
    """f(z) = Σ cₖ·φₖ(d), with d = z − centreₖ and s = widthₖ.

    ::

        line    d
        bend    √(d² + s²)          a rectifier; two make a saturation or a dead zone
        step    d / √(d² + s²)      Coulomb friction, or a soft saturation
        cubic   d³ / (1 + d²/s²)    a hardening spring

    None grows faster than a line, so a curve stays tame outside the range of the data.

    Attributes:
        shapes: The name of each φₖ.
        terms: (shapes, 3): c, the centre and the logarithm of the width.
    """

    shapes: tuple[str, ...]
    terms: Array

    @classmethod
    def of(cls, shape: str, size: float = 1.0, centre: float = 0.0, width: float = 1.0) -> "Curve":
        """A curve of one term."""
        return cls((shape,), np.array([[size, centre, np.log(width)]]))

    def __add__(self, other: "Curve") -> "Curve":
        return Curve(self.shapes + other.shapes, np.vstack([self.terms, other.terms]))

    @property
    def codes(self) -> list[int]:
        """The place of each shape in ``SHAPES``."""
        return [SHAPES.index(shape) for shape in self.shapes]

    def __call__(self, z: Array) -> Array:
        return self._evaluate(z)[0]

    def slope(self, z: Array) -> Array:
        """df/dz."""
        return self._evaluate(z)[1]

    def _evaluate(self, z: Array) -> Array:
        from regsysid.dynamics.block_recursion import evaluate

        return evaluate(np.array(self.codes), self.terms.copy(), np.array(z, dtype=float))
