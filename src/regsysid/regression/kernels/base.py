"""What a kernel is, and its sums and products."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass, replace
from itertools import product
from typing import Any, TypeVar

import numpy as np

from regsysid._errors import EstimationError
from regsysid._storable import STORABLE, storable
from regsysid._types import Array
from regsysid.regression.hyperparameters import check_fixed, declared
from regsysid.regression.kernels.factors import (
    Differentiated,
    Gradient,
    Terms,
    differentiated,
    multiplied,
    summed,
)

Class = TypeVar("Class", bound=type)
Sizes = tuple[int, ...]
"""How many lags each signal has among the regressors. Each signal's latest lag comes first."""

_STEP = 1e-5
_DIAGONAL_BLOCK = 64


@dataclass(frozen=True)
class Kernel(ABC):
    """The covariance k(x, z) of a function's values at two regressors, in unit-variance signals.

    A kernel of your own is a frozen dataclass with ``hyper`` fields and a ``__call__``, under
    ``@register``. The other methods then work by differences, and its free run isn't compiled.
    """

    def __post_init__(self) -> None:
        check_fixed(self)

    @abstractmethod
    def __call__(self, x: Array, z: Array) -> Array:
        """The matrix of k(xᵢ, zⱼ), (n, m), for x (n, regressors) and z (m, regressors)."""

    def diagonal(self, x: Array) -> Array:
        """k(xᵢ, xᵢ), (n,)."""
        blocks = np.split(x, range(_DIAGONAL_BLOCK, len(x), _DIAGONAL_BLOCK))
        return np.concatenate([self(block, block).diagonal() for block in blocks])

    def differentiate(self, x: Array, z: Array) -> Differentiated:
        """The matrix K and its pull, as in ``factors``.

        The first gradient is for the coordinates of all the hyperparameters, in their order.
        """

        def pull(adjoint: Array) -> tuple[list[float], Array]:
            own = differences(self, lambda kernel: np.vdot(adjoint, kernel(x, z)))
            changes = (self(x + h, z) - self(x - h, z) for h in _STEP * np.eye(x.shape[1]))
            slopes = np.column_stack([np.sum(adjoint * change, axis=1) for change in changes])
            return [*own.values()], slopes / (2 * _STEP)

        return self(x, z), pull

    def variants(self, sizes: Sizes, fed_back: int = 0) -> list["Kernel"]:
        """This kernel laid out over the regressors: one for each discrete choice left open.

        The first ``fed_back`` regressors are lagged outputs.
        """
        return [self]

    def terms(self, width: int) -> Terms:
        """The form that a compiled run takes, over ``width`` regressors. Empty if there is none."""
        return []

    @property
    def name(self) -> str:
        """What reports call it."""
        return type(self).__name__

    def __add__(self, other: "Kernel") -> "Kernel":
        return KernelSum.of(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel") -> "Kernel":
        return KernelProduct.of(self, other) if isinstance(other, Kernel) else NotImplemented


def register(cls: Class) -> Class:
    """Let models with this kernel be saved and loaded. A file holds the class's name, no code."""
    if not is_dataclass(cls) or "__dataclass_fields__" not in vars(cls):
        raise EstimationError("Put @dataclass(frozen=True) under @register.")
    if STORABLE.get(cls.__name__, cls).__module__ != cls.__module__:
        raise EstimationError(f"The name {cls.__name__} is taken. Give the class another.")
    return storable(cls)


def differences(owner: Any, function: Callable[[Any], Any]) -> dict[str, Any]:
    """A function's central differences along the coordinate of each of a dataclass's own hypers."""
    slopes = {}
    kind: type = type(owner)
    for name, hyper in declared(kind).items():
        if hyper:
            at = hyper.coordinate(getattr(owner, name))
            up, down = (replace(owner, **{name: hyper.value(at + h)}) for h in (_STEP, -_STEP))
            slopes[name] = (function(up) - function(down)) / (2 * _STEP)
    return slopes


@dataclass(frozen=True)
class Elementary(Kernel):
    """A kernel whose ``terms`` are its formula."""

    @abstractmethod
    def terms(self, width: int) -> Terms: ...

    def chain(self, *gradients: Gradient) -> list[float]:
        """The gradient for the hyperparameters, from each factor's. By default for one gain."""
        return [gradients[0].gains.sum()]

    def __call__(self, x: Array, z: Array) -> Array:
        return self.differentiate(x, z)[0]

    def diagonal(self, x: Array) -> Array:
        terms = self.terms(x.shape[1])
        return np.sum([np.prod([f.diagonal(x) for f in term], axis=0) for term in terms], axis=0)

    def differentiate(self, x: Array, z: Array) -> Differentiated:
        matrix, inner = differentiated(self.terms(x.shape[1]), x, z)

        def pull(adjoint: Array) -> tuple[list[float], Array]:
            gradients, slopes = inner(adjoint)
            return self.chain(*gradients), slopes

        return matrix, pull


@dataclass(frozen=True)
class _Combination(Kernel):
    parts: tuple[Kernel, ...]

    @classmethod
    def of(cls, *kernels: Kernel) -> Kernel:
        return cls(sum((k.parts if isinstance(k, cls) else (k,) for k in kernels), ()))

    def __call__(self, x: Array, z: Array) -> Array:
        return self.differentiate(x, z)[0]

    def variants(self, sizes: Sizes, fed_back: int = 0) -> list[Kernel]:
        choices = product(*(part.variants(sizes, fed_back) for part in self.parts))
        return [type(self)(parts) for parts in choices]


@storable
@dataclass(frozen=True)
class KernelSum(_Combination):
    """k₁ + k₂: a sum of independent functions. Write it as ``Linear() + Gaussian()``."""

    def diagonal(self, x: Array) -> Array:
        return np.sum([part.diagonal(x) for part in self.parts], axis=0)

    def differentiate(self, x: Array, z: Array) -> Differentiated:
        return summed(part.differentiate(x, z) for part in self.parts)

    def terms(self, width: int) -> Terms:
        terms = [part.terms(width) for part in self.parts]
        return [term for own in terms for term in own] if all(terms) else []

    @property
    def name(self) -> str:
        return " + ".join(part.name for part in self.parts)


@storable
@dataclass(frozen=True)
class KernelProduct(_Combination):
    """k₁·k₂. ``Linear() * Gaussian()`` is a linear model whose coefficients vary smoothly."""

    def diagonal(self, x: Array) -> Array:
        return np.prod([part.diagonal(x) for part in self.parts], axis=0)

    def differentiate(self, x: Array, z: Array) -> Differentiated:
        return multiplied(part.differentiate(x, z) for part in self.parts)

    def terms(self, width: int) -> Terms:
        return [sum(choice, ()) for choice in product(*(k.terms(width) for k in self.parts))]

    @property
    def name(self) -> str:
        return " * ".join(f"({k.name})" if isinstance(k, KernelSum) else k.name for k in self.parts)


def per_signal(given: Any, sizes: Sizes, what: str) -> tuple[Any, ...]:
    """One item for each signal, from a single item or a sequence of that many."""
    items = tuple(given) if isinstance(given, list | tuple) else (given,)
    if len(items) not in (1, len(sizes)):
        raise EstimationError(
            f"The kernel has {len(items)} {what} for {len(sizes)} lagged signals. Give one, or "
            "one for each: the outputs that have lags, then the inputs."
        )
    return items * (len(sizes) // len(items))
