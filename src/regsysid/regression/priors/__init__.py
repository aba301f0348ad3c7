"""Gaussian priors on an impulse response θ₀, θ₁, …: θ ~ N(mean, σ²·covariance).

σ² is the variance of the noise, and covariances refer to signals scaled to unit variance, so a
prior means the same in any units. The kernels are those of Chen, Ohlsson and Ljung (2012).
"""

from functools import lru_cache, reduce
from operator import add
from typing import Any

from regsysid._errors import EstimationError
from regsysid.regression.priors.base import Prior, Sum
from regsysid.regression.priors.correlated import DC, SS
from regsysid.regression.priors.independent import DI, HF, TC, Ridge

__all__ = ["DC", "DI", "HF", "SS", "TC", "Prior", "Ridge", "Sum"]

NAMED: dict[str, type[Prior]] = {"TC": TC, "DC": DC, "SS": SS, "DI": DI, "HF": HF, "ridge": Ridge}
"""The priors that ``prior=`` knows by name, in any case."""


def as_prior(given: Any) -> Prior:
    """A prior from itself, its class, its name, or names joined by "+"."""
    if isinstance(given, type) and issubclass(given, Prior):
        given = given()
    if isinstance(given, Prior):
        return given
    if not (prior := isinstance(given, str) and _named(given)):
        raise EstimationError(
            f"prior={given!r} is not known. Use {', '.join(map(repr, NAMED))}, a sum such as "
            "'TC+HF', an object from rs.priors, an rs.Penalty, or None."
        )
    return prior


@lru_cache
def _named(text: str) -> Prior | None:
    kinds = {name.upper(): kind for name, kind in NAMED.items()}
    names = text.upper().replace(" ", "").split("+")
    return reduce(add, (kinds[name]() for name in names)) if set(names) <= set(kinds) else None
