"""Fading memory: kernels in which older lags count for less, and the default among them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from regsysid._storable import storable
from regsysid._types import Array
from regsysid.regression.hyperparameters import check_fixed, hyper
from regsysid.regression.kernels.base import Elementary, Kernel, Sizes, per_signal
from regsysid.regression.kernels.basic import Gaussian
from regsysid.regression.kernels.factors import (
    Bumps,
    Differentiated,
    Gradient,
    Powers,
    Separate,
    Terms,
)
from regsysid.regression.lagged import spans
from regsysid.regression.priors import DC


@storable
@dataclass(frozen=True)
class Lag:
    """How much more, or less, one lag matters than its age suggests."""

    relevance: float = hyper(1e-4, 1e3, starts=(1.0,), spread=1.2)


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
        return [logs.sum(), (1 - self.decay) * float(logs @ np.arange(len(logs))), *logs]


@dataclass(frozen=True)
class _Faded(Kernel):
    """A kernel that gives the lags weights w, which add up to 1."""

    memory: Any = field(default=Memory(), kw_only=True)

    @cached_property
    def weights(self) -> Array:
        weights = np.array([weight for memory in self.memory for weight in memory.weights()])
        return weights / weights.sum()

    def _memories(self, sizes: Sizes) -> tuple[Memory, ...]:
        pairs = zip(per_signal(self.memory, sizes, "memories"), sizes, strict=True)
        return tuple(replace(m, lags=(*m.lags, *[Lag()] * size)[:size]) for m, size in pairs)

    def _chain(self, logs: Array) -> list[float]:
        """The gradient for the memories' hyperparameters, from that for ln w."""
        logs = logs - logs.sum() * self.weights
        pairs = zip(self.memory, spans([len(m.lags) for m in self.memory]), strict=True)
        return [slope for memory, place in pairs for slope in memory.chain(logs[place])]


@storable
@dataclass(frozen=True)
class Fading(_Faded):
    """The fading-memory form of any kernel: k(√w∘x, √w∘z).

    The weights w fall with each signal's lags, as its ``Memory`` says, and add up to 1. ``memory``
    is one ``Memory`` that each signal tunes a copy of, or one for each signal.
    """

    kernel: Kernel = field(default_factory=Gaussian)

    @cached_property
    def _scales(self) -> Array:
        return np.sqrt(self.weights)

    def __call__(self, x: Array, z: Array) -> Array:
        return self.kernel(x * self._scales, z * self._scales)

    def diagonal(self, x: Array) -> Array:
        return self.kernel.diagonal(x * self._scales)

    def differentiate(self, x: Array, z: Array) -> Differentiated:
        matrix, inner = self.kernel.differentiate(x * self._scales, z * self._scales)

        def pull(adjoint: Array) -> tuple[list[float], Array]:
            rest, slopes = inner(adjoint)
            slopes = slopes * self._scales
            return self._chain(np.sum(slopes * x, axis=0)) + rest, slopes

        return matrix, pull

    def variants(self, sizes: Sizes, fed_back: int = 0) -> list[Kernel]:
        memory = self._memories(sizes)
        return [Fading(k, memory=memory) for k in self.kernel.variants(sizes, fed_back)]

    def terms(self, width: int) -> Terms:
        terms = self.kernel.terms(width)
        return [tuple(factor.scaled(self._scales) for factor in term) for term in terms]

    @property
    def name(self) -> str:
        return f"Fading({self.kernel.name})"


def _share(likely: float, spread: float = 2.0) -> Any:
    return hyper(1e-8, 1e6, starts=(likely,), spread=spread)


def _length(likely: float) -> Any:
    return hyper(0.02, 100, starts=(likely,), spread=0.5)


@storable
@dataclass(frozen=True)
class Structured(_Faded, Elementary):
    """linear·s + nonlinear·(additive + smooth + (quadratic·s² + cubic·s³)·local), s = Σ wⱼxⱼzⱼ.

    The additive term is Σ wⱼ·Gaussian(xⱼ, zⱼ), and the smooth one a Gaussian kernel of √w∘x. The
    local factor is that kernel on the fed-back outputs alone, whose powers would make a free run
    explode. Every number has a hyperprior: a short record leaves it near a value that suits most
    systems, and a long one moves it freely.
    """

    linear: float = _share(0.3, 2.8)
    nonlinear: float = _share(1.0, 3.0)
    additive: float = _share(0.1)
    smooth: float = _share(0.05)
    quadratic: float = _share(0.03)
    cubic: float = _share(0.002)
    additive_length: float = _length(1.5)
    length: float = _length(0.6)
    local_length: float = _length(1.0)
    fed_back: int = field(default=0, kw_only=True, repr=False)

    def terms(self, width: int) -> Terms:
        w, gain, metric = self.weights, self.nonlinear, np.diag(self.weights)
        linear = Powers(np.array([0, self.linear]), metric)
        additive = Separate(gain * self.additive * w, np.eye(width) * 0.5 / self.additive_length**2)
        smooth = Bumps(np.array([gain * self.smooth]), w[None] * (0.5 / self.length**2))
        powers = Powers(gain * np.array([0, 0, self.quadratic, self.cubic]), metric)
        outputs = w[None] * (np.arange(width) < self.fed_back)
        local = Bumps(np.ones(1), outputs * (0.5 / self.local_length**2))
        return [(linear,), (additive,), (smooth,), (powers, local) if self.fed_back else (powers,)]

    def chain(self, *gradients: Gradient) -> list[float]:
        linear, additive, smooth, powers, *rest = gradients
        local = rest[0].shape if rest else 0 * smooth.shape
        logs = self.weights * (linear.shape + powers.shape).diagonal()
        logs += additive.gains + smooth.shape + local
        shares = [additive.gains.sum(), *smooth.gains, *powers.gains[2:]]
        lengths = [-2 * rates.sum() for rates in (additive.shape, smooth.shape, local)]
        return [*self._chain(logs), linear.gains[1], sum(shares), *shares, *lengths]

    def variants(self, sizes: Sizes, fed_back: int = 0) -> list[Kernel]:
        return [replace(self, memory=self._memories(sizes), fed_back=fed_back)]


@storable
@dataclass(frozen=True)
class LikelyDC(DC):
    """The DC prior with hyperpriors, for the linear part of the default kernel."""

    scale: float = hyper(1e-8, 1e6, starts=(0.03,), spread=2.0)
    decay: float = hyper(0.02, 0.999, axis="logit", starts=(0.7,), spread=1.0)
    correlation: float = hyper(-0.99, 0.999, axis="atanh", starts=(0.5,), spread=0.7)
