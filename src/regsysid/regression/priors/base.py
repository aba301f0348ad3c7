"""What a prior is, and sums of priors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

from regsysid._types import Array
from regsysid.regression.hyperparameters import check_fixed, hyper


def usual_scale() -> Any:
    """The declaration of c, the variance of the first coefficients over that of the noise."""
    return hyper(1e-9, 1e15, starts=(1.0, 100.0))


def usual_decay() -> Any:
    """The declaration of λ, by which that variance falls from one coefficient to the next."""
    return hyper(0.02, 0.9999, axis="logit", starts=(0.87, 0.6, 0.97), spread=0.8)


@dataclass(frozen=True)
class Prior(ABC):
    """The base of every prior: a frozen dataclass whose fields are declared with ``hyper``."""

    def __post_init__(self) -> None:
        check_fixed(self)

    @abstractmethod
    def covariance(self, n: int) -> Array:
        """The covariance of n coefficients over the noise variance, (n, n). It may be singular."""

    def mean(self, n: int) -> Array | None:
        """The mean of n coefficients in the user's units, (n,), or None for zero."""
        return None

    def derivatives(self, n: int) -> dict[str, Array]:
        """∂covariance/∂x by name, for x on each hyperparameter's axis.

        Any that are left out are taken by differences.
        """
        return {}

    @property
    def name(self) -> str:
        """What reports call it."""
        return type(self).__name__

    def __add__(self, other: "Prior") -> "Sum":
        if not isinstance(other, Prior):
            return NotImplemented
        return Sum(tuple(term for p in (self, other) for term in getattr(p, "terms", (p,))))


@dataclass(frozen=True)
class Sum(Prior):
    """The sum of independent responses, each under its own prior. Write it as ``TC() + HF()``."""

    terms: tuple[Prior, ...]

    def covariance(self, n: int) -> Array:
        return reduce(add, (term.covariance(n) for term in self.terms))

    def mean(self, n: int) -> Array | None:
        means = [mean for term in self.terms if (mean := term.mean(n)) is not None]
        return reduce(add, means) if means else None

    def derivatives(self, n: int) -> dict[str, Array]:
        return {
            f"{index}.{name}": derivative
            for index, term in enumerate(self.terms)
            for name, derivative in term.derivatives(n).items()
        }

    @property
    def name(self) -> str:
        return "+".join(term.name for term in self.terms)
