"""The kernels that the others are built from."""

import math
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from regsysid._errors import EstimationError
from regsysid._storable import storable
from regsysid._types import Array
from regsysid.regression import priors
from regsysid.regression.hyperparameters import hyper, values
from regsysid.regression.kernels.base import Elementary, Kernel, Sizes, differences, per_signal
from regsysid.regression.kernels.factors import Bumps, Gradient, Powers, Separate, Terms
from regsysid.regression.lagged import spans

MAX_DEGREE = 10
_WIDEST = 5
"""The widest window that is tried when none is given."""


def _gain(*starts: float) -> Any:
    return hyper(1e-8, 1e6, starts=starts or (1.0,))


def _length() -> Any:
    return hyper(0.02, 300, starts=(2.0, 0.7, 6.0))


def _check_count(kernel: Kernel, name: str, most: int) -> None:
    value = getattr(kernel, name)
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise EstimationError(
            f"{type(kernel).__name__}({name}={value!r}) is out of range. "
            f"Give a whole number from 1 to {most}."
        )


@storable
@dataclass(frozen=True)
class Constant(Elementary):
    """The gain itself, everywhere: an offset."""

    gain: float = _gain()

    def terms(self, width: int) -> Terms:
        return [(Powers(np.array([self.gain]), np.zeros((width, width))),)]


@storable
@dataclass(frozen=True)
class Gaussian(Elementary):
    """gain·exp(−‖x − z‖²/(2·length²)): a smooth function of all the regressors."""

    gain: float = _gain()
    length: float = _length()

    def terms(self, width: int) -> Terms:
        return [(Bumps(np.array([self.gain]), np.full((1, width), 0.5 / self.length**2)),)]

    def chain(self, *gradients: Gradient) -> list[float]:
        gains, rates = gradients[0]
        return [gains.sum(), -2 * rates.sum()]


@storable
@dataclass(frozen=True)
class Additive(Gaussian):
    """gain·Σⱼ exp(−(xⱼ − zⱼ)²/(2·length²)): a sum of smooth functions of one regressor each."""

    def terms(self, width: int) -> Terms:
        return [(Separate(np.full(width, self.gain), np.eye(width) * (0.5 / self.length**2)),)]


@storable
@dataclass(frozen=True)
class Windows(Elementary):
    """gain·Σₜ decayᵗ·exp(−Σⱼ (xₜ₊ⱼ − zₜ₊ⱼ)²/(2·length²)), for j below ``width`` and t from 0.

    Only lags within ``width`` of each other interact, and older windows count for less. This is
    after Pillonetto, Quang and Chiuso (2011), reference 22 of Formentin et al. A window takes in
    those lags of every signal. A ``width`` of None is chosen with the hyperparameters, from 1 to 5.
    """

    width: int | None = None
    gain: float = _gain()
    length: float = _length()
    decay: float = hyper(0.02, 0.999, axis="logit", starts=(0.7,))
    sizes: Sizes = field(default=(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width is not None:
            _check_count(self, "width", 1000)

    def variants(self, sizes: Sizes, fed_back: int = 0) -> list[Kernel]:
        widths = [self.width] if self.width else range(1, min(max(sizes), _WIDEST) + 1)
        return [replace(self, width=width, sizes=sizes) for width in widths]

    def terms(self, width: int) -> Terms:
        age, span = np.concatenate([*map(np.arange, self.sizes or (width,))]), self.width or 1
        starts = np.arange(max(age.max() + 2 - span, 1))
        inside = (age >= starts[:, None]) & (age < starts[:, None] + span)
        return [
            (Bumps(self.gain * self.decay**starts, np.where(inside, 0.5 / self.length**2, 0.0)),)
        ]

    def chain(self, *gradients: Gradient) -> list[float]:
        gains, rates = gradients[0]
        return [
            gains.sum(),
            -2 * rates.sum(),
            (1 - self.decay) * float(gains @ np.arange(len(gains))),
        ]

    @property
    def name(self) -> str:
        return f"Windows({self.width or ''})"


@storable
@dataclass(frozen=True)
class Monomials(Elementary):
    """gain·(xᵀz)^degree: the products of exactly ``degree`` regressors, a Volterra term."""

    degree: int = 2
    gain: float = _gain(0.01, 0.3)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_count(self, "degree", MAX_DEGREE)

    def terms(self, width: int) -> Terms:
        return [(Powers(np.append(np.zeros(self.degree), self.gain), np.eye(width)),)]

    @property
    def name(self) -> str:
        return f"{type(self).__name__}({self.degree})"


@storable
@dataclass(frozen=True)
class Polynomial(Monomials):
    """gain·(1 + xᵀz/length²)^degree: the products of up to ``degree`` regressors."""

    degree: int = 3
    length: float = _length()

    def terms(self, width: int) -> Terms:
        binomials = np.array([math.comb(self.degree, k) for k in range(self.degree + 1)], float)
        return [(Powers(self.gain * binomials, np.eye(width) / self.length**2),)]

    def chain(self, *gradients: Gradient) -> list[float]:
        gains, metric = gradients[0]
        return [gains.sum(), -2 * np.trace(metric) / self.length**2]


for _prior in (priors.TC, priors.DC, priors.SS, priors.DI, priors.HF, priors.Ridge, priors.Sum):
    storable(_prior)


@storable
@dataclass(frozen=True)
class Linear(Elementary):
    """xᵀΠz: a linear model, with an impulse-response prior on each signal's coefficients.

    ``prior`` is a name or an object from ``rs.priors``, or one for each signal. Its covariance is
    taken over the variance of the output.
    """

    prior: Any = "TC"
    sizes: Sizes = field(default=(), kw_only=True, repr=False)

    def variants(self, sizes: Sizes, fed_back: int = 0) -> list[Kernel]:
        blocks = tuple(map(priors.as_prior, per_signal(self.prior, sizes, "priors")))
        if any(type(block).mean not in (priors.Prior.mean, priors.Sum.mean) for block in blocks):
            raise EstimationError("A kernel's prior has no mean. Use one without, or rs.arx.")
        return [Linear(blocks, sizes=sizes)]

    def terms(self, width: int) -> Terms:
        metric = np.zeros((width, width))
        for prior, size, place in self._blocks(width):
            metric[place, place] = prior.covariance(size)
        return [(Powers(np.array([0.0, 1.0]), metric),)]

    def chain(self, *gradients: Gradient) -> list[float]:
        metric = gradients[0].shape
        return [
            float(np.vdot(metric[place, place], derivative))
            for prior, size, place in self._blocks(len(metric))
            for derivative in _derivatives(prior, size)
        ]

    def _blocks(self, width: int) -> list[tuple[priors.Prior, int, slice]]:
        sizes = self.sizes or (width,)
        blocks = map(priors.as_prior, per_signal(self.prior, sizes, "priors"))
        return list(zip(blocks, sizes, spans(sizes), strict=True))


def _derivatives(prior: priors.Prior, size: int) -> list[Array]:
    if isinstance(prior, priors.Sum):
        return [slope for term in prior.terms for slope in _derivatives(term, size)]
    known, names = prior.derivatives(size), values(prior)
    if len(known) < len(names):
        known = differences(prior, lambda moved: moved.covariance(size))
    return [known[name] for name in names]
