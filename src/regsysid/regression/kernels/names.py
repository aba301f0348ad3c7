"""Kernels by name."""

from collections.abc import Callable
from functools import reduce
from operator import add, mul
from typing import Any

from regsysid._errors import EstimationError
from regsysid._storable import STORABLE
from regsysid.regression.kernels.base import Kernel
from regsysid.regression.kernels.basic import (
    Additive,
    Constant,
    Gaussian,
    Linear,
    Polynomial,
    Windows,
)
from regsysid.regression.kernels.fading import Fading, LikelyDC, Structured

_NAMED: dict[str, Callable[[], Kernel]] = {
    "auto": lambda: Linear(LikelyDC()) + Structured(),
    "gaussian": Gaussian,
    "linear": Linear,
    "polynomial": Polynomial,
    "additive": Additive,
    "windows": Windows,
    "constant": Constant,
}


def as_kernel(given: Any) -> Kernel:
    """A kernel from itself, its class, or a formula of names such as "linear + fading gaussian"."""
    if isinstance(given, type) and issubclass(given, Kernel):
        given = given()
    if isinstance(given, Kernel):
        return given
    terms = given.split("+") if isinstance(given, str) else [""]
    return reduce(add, (reduce(mul, (_named(n, given) for n in t.split("*"))) for t in terms))


def _named(name: str, given: Any) -> Kernel:
    name = name.strip().lower()
    if name.startswith("fading "):
        return Fading(_named(name.removeprefix("fading "), given))
    registered = {key.lower(): kind for key, kind in STORABLE.items() if issubclass(kind, Kernel)}
    if name in ("kernelsum", "kernelproduct") or name not in (known := registered | _NAMED):
        raise EstimationError(
            f"kernel={given!r} is not known. Use {', '.join(map(repr, _NAMED))}, any of them after "
            "'fading ', sums and products such as 'linear + fading gaussian', or an object from "
            "rs.kernels."
        )
    return known[name]()
