"""Fading memory: kernels in which older lags count for less, and the default among them."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from regsysid._storable import storable
from regsysid._types import Array
from regsysid.regression.hyperparameters import check_fixed, hyper
from regsysid.regression.kernels.base import (
    Elementary,
    Kernel,
    KernelProduct,
    KernelSum,
    Pull,
    Sizes,
    per_signal,
)
from regsysid.regression.kernels.basic import Additive, Constant, Gaussian, Monomials
from regsysid.regression.kernels.factors import Bumps, Terms
from regsysid.regression.lagged import spans
from regsysid.regression.priors import DC


@storable
@dataclass(frozen=True)
class Lag:
    """How much more, or less, one lag matters than its age suggests."""

    relevance: float = hyper(1e-4, 1e3, starts=(1.0,), spread=0.8)


@storable
@dataclass(frozen=True)
class Memory:
    """The weights of one signal's lags: weight·decayʲ·relevanceⱼ, for the j-th latest."""

    weight: float = hyper(1e-6, 1e4, starts=(1.0,), spread=1.5)
    decay: float = hyper(0.01, 0.999, axis="logit", starts=(0.7,), spread=1.0)
    lags: tuple[Lag, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        check_fixed(self)

    def weights(self) -> list[float]:
        return [self.weight * self.decay**j * lag.relevance for j, lag in enumerate(self.lags)]

    def chain(self, logs: Array) -> list[float]:
        """The gradient for the hyperparameters, from that for the weights' logarithms."""
        return [logs.sum(), (1 - self.decay) * (logs @ np.arange(len(logs))), *logs]


@dataclass(frozen=True)
class _Faded(Kernel):
    """An inner kernel of √w∘x and √w∘z, where the weights w of the lags add up to 1."""

    memory: Any = field(default=Memory(), kw_only=True)

    @property
    @abstractmethod
    def inner(self) -> Kernel:
        """The kernel of the weighted regressors."""

    @cached_property
    def scales(self) -> Array:
        weights = np.array([weight for memory in self.memory for weight in memory.weights()])
        return np.sqrt(weights / weights.sum())

    def __call__(self, x: Array, z: Array) -> Array:
        return self.inner(x * self.scales, z * self.scales)

    def diagonal(self, x: Array) -> Array:
        return self.inner.diagonal(x * self.scales)

    def differentiate(self, x: Array, z: Array) -> tuple[Array, Pull]:
        matrix, inner = self.inner.differentiate(x * self.scales, z * self.scales)

        def pull(adjoint: Array) -> tuple[Array, Array]:
            rest, slopes = inner(adjoint)
            slopes = slopes * self.scales
            logs = np.sum(slopes * x, axis=0)
            logs -= logs.sum() * self.scales**2
            pairs = zip(self.memory, spans([len(m.lags) for m in self.memory]), strict=True)
            own = [slope for memory, place in pairs for slope in memory.chain(logs[place])]
            return np.concatenate([own, rest]), slopes

        return matrix, pull

    def variants(self, sizes: Sizes) -> list[Kernel]:
        pairs = zip(per_signal(self.memory, sizes, "memories"), sizes, strict=True)
        memory = tuple(replace(m, lags=(*m.lags, *[Lag()] * size)[:size]) for m, size in pairs)
        return [replace(self, memory=memory)]

    def terms(self, width: int) -> Terms | None:
        terms = self.inner.terms(width)
        return terms and [tuple(factor.scaled(self.scales) for factor in term) for term in terms]


@storable
@dataclass(frozen=True)
class Fading(_Faded):
    """The fading-memory form of any kernel: k(√w∘x, √w∘z).

    The weights w fall with each signal's lags, as its ``Memory`` says, and add up to 1. ``memory``
    is one ``Memory`` that each signal tunes a copy of, or one for each signal.
    """

    kernel: Kernel = field(default_factory=Gaussian)

    @property
    def inner(self) -> Kernel:
        return self.kernel

    def variants(self, sizes: Sizes) -> list[Kernel]:
        (laid_out,) = super().variants(sizes)
        return [replace(laid_out, kernel=k) for k in self.kernel.variants(sizes)]  # type: ignore[call-arg]

    @property
    def name(self) -> str:
        return f"Fading({self.kernel.name})"


def _share(likely: float) -> Any:
    return hyper(1e-8, 1e6, starts=(likely,), spread=2.8)


def _length(likely: float) -> Any:
    return hyper(0.02, 100, starts=(likely,), spread=0.7)


@dataclass(frozen=True)
class _Envelope(Elementary):
    """The Gaussian kernel with a gain of 1."""

    length: float = _length(1.0)

    def factor(self, width: int) -> Bumps:
        return Gaussian(1.0, self.length).factor(width)

    def chain(self, *gradients: Any) -> list[float]:
        return [-2 * gradients[1]]


@storable
@dataclass(frozen=True)
class Structured(_Faded):
    """Linear + additive + (smooth + quadratic + cubic)·Gaussian, under one fading memory.

    The Gaussian factor keeps the polynomial local, so that far from the record the linear term is
    left and a free run doesn't explode. Every gain and length has a hyperprior: a short record
    leaves it near a value that suits most systems, and a long one moves it freely.
    """

    linear: float = _share(0.3)
    additive: float = _share(0.1)
    additive_length: float = _length(1.0)
    smooth: float = _share(0.1)
    quadratic: float = _share(0.03)
    cubic: float = _share(0.002)
    length: float = _length(0.9)

    @cached_property
    def inner(self) -> Kernel:
        """Its hyperparameters are in the order of the fields above."""
        local = Constant(self.smooth), Monomials(2, self.quadratic), Monomials(3, self.cubic)
        return KernelSum(
            (
                Monomials(1, self.linear),
                Additive(self.additive, self.additive_length),
                KernelProduct((KernelSum(local), _Envelope(self.length))),
            )
        )


@storable
@dataclass(frozen=True)
class LikelyDC(DC):
    """The DC prior with hyperpriors, for the linear part of the default kernel."""

    scale: float = hyper(1e-8, 1e6, starts=(0.1,), spread=2.8)
    decay: float = hyper(0.02, 0.999, axis="logit", starts=(0.7,), spread=1.0)
    correlation: float = hyper(-0.99, 0.999, axis="atanh", starts=(0.5,), spread=0.7)
