"""From the covariance of parameters to the bands of responses, to first order.

A covariance factor's columns are directions in which the system may be wrong. Each form gives the
derivative of [G H] along them at any z. The variance of any response is the sum, over directions,
of its squared derivative.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regsysid._storable import storable
from regsysid._types import Array, Complex, Ints
from regsysid.dynamics.form import Form
from regsysid.dynamics.statespace import StateSpace

_BLOCK = 2**21
"""Directions are taken in batches of about this many numbers."""


@storable
@dataclass(frozen=True, eq=False)
class Spread:
    """An estimate from which a model takes its uncertainty.

    It adds ``weight`` times its own covariance, and as much of its squared distance to the model.
    So an average of estimates has the mixture's variance, and a reduced model's bands hold the
    error of its reduction.

    Attributes:
        system: The estimate.
        entries: The places in ``system.vector`` that were estimated.
        factor: F, (entries, directions), with FFᵀ their covariance.
        weight: Its share, from 0 to 1: one number, or one for each entry of [G H].
    """

    system: Form
    entries: Ints
    factor: Array
    weight: Array | float = 1.0

    @cached_property
    def realized(self) -> StateSpace:
        """The estimate in innovations form."""
        return self.system.realize()

    def directions(self, columns: slice = slice(None)) -> Array:
        """Columns of the factor as changes of ``system.vector``, a row each."""
        chosen = self.factor[:, columns].T
        directions = np.zeros((len(chosen), len(self.system.vector)))
        directions[:, self.entries] = chosen
        return directions


@dataclass(frozen=True)
class Bands:
    """The uncertainty of a system's responses."""

    system: Form
    spreads: tuple[Spread, ...]

    def frequency(self, z: Complex, value: Complex, columns: slice) -> tuple[Array, Array]:
        """The standard deviations along and across ``value``, which is those columns of [G H]."""
        variances = np.zeros((2, *value.shape))
        turn = np.exp(-1j * np.angle(value))
        for tangents in self._tangents(z):
            turned = tangents[..., columns] * turn
            variances += [np.sum(turned.real**2, axis=0), np.sum(turned.imag**2, axis=0)]
        return np.sqrt(variances[0]), np.sqrt(variances[1])

    def impulse(self, count: int, columns: slice, summed: bool) -> Array:
        """The standard deviation of an impulse response or, if ``summed``, of a step response."""
        outputs, inputs = self.system.shape
        variance = np.zeros((self.memory(count), outputs, inputs + outputs))[..., columns]
        for tangents in self._impulses(len(variance), columns):
            variance += np.sum((tangents.cumsum(axis=1) if summed else tangents) ** 2, axis=0)
        after = ((0, count - len(variance)), (0, 0), (0, 0))
        return np.sqrt(np.pad(variance, after, "edge") if summed else np.pad(variance, after))

    def responses(self, signals: Array) -> Iterator[Array]:
        """Each direction's change of the output, from rest, under ``signals`` = u or [u e]."""
        count, length = len(signals), self.memory(len(signals))
        size = _fast_length(count + length)
        # Damping both sides keeps the rounding of an unstable response relative to its size.
        growth = max(self._radius, 1) ** np.arange(count)[:, None]
        spectrum = np.fft.rfft(signals / growth, size, axis=0)
        for tangents in self._impulses(length, slice(signals.shape[1])):
            for tangent in tangents / growth[:length, None]:
                product = np.einsum("wij,wj->wi", np.fft.rfft(tangent, size, axis=0), spectrum)
                yield np.fft.irfft(product, size, axis=0)[:count] * growth

    def projected(self, entries: Ints, u_scale: Array, y_scale: Array) -> Array:
        """A covariance factor of the system's own entries: the changes that match the tangents."""
        if not len(entries):
            return np.zeros((0, 0))
        count = 32 + 2 * self.system.realize().order
        angles = np.concatenate([np.linspace(0, np.pi, count), np.geomspace(1e-3, 1, count)])
        z = np.asarray(max(1.0, 1.001 * self._radius) * np.exp(1j * angles), complex)
        weights = np.concatenate([u_scale, y_scale]) / y_scale[:, None]

        def flat(tangents: Complex) -> Array:
            return (tangents * weights).reshape(len(tangents), -1).copy().view(float)

        own = flat(self.system.tangents(z, np.eye(len(self.system.vector))[entries]))
        sizes = np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-300)
        wanted = np.vstack([own[:0], *map(flat, self._tangents(z))])
        return np.linalg.lstsq((own / sizes).T, wanted.T, rcond=1e-9)[0] / sizes

    def memory(self, most: int) -> int:
        """How many samples the tangents' impulse responses last, up to ``most``."""
        return max((spread.realized.memory(most) for spread in self.spreads), default=1)

    @property
    def _radius(self) -> float:
        return max((spread.realized.radius for spread in self.spreads), default=0.0)

    def _tangents(self, z: Complex) -> Iterator[Complex]:
        outputs, inputs = self.system.shape
        batch = max(_BLOCK // (len(z) * outputs * (inputs + outputs)), 1)
        others = any(spread.system is not self.system for spread in self.spreads)
        own = self.system.frequency(z) if others else 0
        for spread in self.spreads:
            share = np.sqrt(spread.weight)
            if spread.system is not self.system:
                yield share * (spread.system.frequency(z) - own)[None]
            for start in range(0, spread.factor.shape[1], batch):
                directions = spread.directions(slice(start, start + batch))
                yield share * spread.system.tangents(z, directions)

    def _impulses(self, count: int, columns: slice) -> Iterator[Array]:
        """The tangents' impulse responses, by an inverse FFT on a circle outside every pole.

        Its radius damps what wraps around by 1e-10, and magnifies rounding by 1e5 at most.
        """
        size = _fast_length(2 * count + 16)
        radius = max(self._radius, 1) * 1e10 ** (1 / size)
        z = radius * np.exp(2j * np.pi * np.fft.rfftfreq(size))
        growth = radius ** np.arange(count)[:, None, None]
        for tangents in self._tangents(z):
            yield np.fft.irfft(tangents[..., columns], size, axis=1)[:, :count] * growth


def _fast_length(least: int) -> int:
    return min(odd << ((least - 1) // odd).bit_length() for odd in (1, 3, 5, 9, 15))
