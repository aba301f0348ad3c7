"""The sums that a linear regression y = Φθ + e needs of its data. They add over sets of rows."""

from dataclasses import dataclass
from typing import Self

from regsysid._types import Array


@dataclass(frozen=True)
class Moments:
    """ΦᵀΦ, Φᵀy, yᵀy, and the number of rows less any parameters that were projected out."""

    gram: Array
    moment: Array
    energy: float
    rows: float

    @classmethod
    def of(cls, regressors: Array, target: Array) -> Self:
        """From Φ, (rows, parameters), and y, (rows,)."""
        energy = float(target @ target)
        return cls(regressors.T @ regressors, regressors.T @ target, energy, len(target))

    def __add__(self, other: "Moments") -> "Moments":
        sums = self.gram + other.gram, self.moment + other.moment, self.energy + other.energy
        return Moments(*sums, self.rows + other.rows)

    def __sub__(self, other: "Moments") -> "Moments":
        sums = self.gram - other.gram, self.moment - other.moment, self.energy - other.energy
        return Moments(*sums[:2], abs(sums[2]) + 1e-14 * self.energy, self.rows - other.rows)

    def loss(self, theta: Array) -> float:
        """‖y − Φθ‖²."""
        return self.energy - float(theta @ (2 * self.moment - self.gram @ theta))

    def about(self, theta: Array) -> "Moments":
        """The moments with y − Φθ as the target."""
        return Moments(self.gram, self.moment - self.gram @ theta, self.loss(theta), self.rows)
