"""From the covariance of parameters to the bands of responses, to first order.

A covariance factor's columns are directions in which the system may be wrong. Each form gives the
derivative of [G H] along them at any z. The variance of any response is the sum, over directions,
of its squared derivative.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

from regsysid._blocks import blocks
from regsysid._storable import storable
from regsysid._types import Array, Complex, Ints
from regsysid.dynamics.form import Form
from regsysid.dynamics.statespace import StateSpace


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

    def rescaled(self, u_scale: Array, y_scale: Array) -> "Spread":
        """The estimate for signals that are these multiples of its own."""
        factor = self.factor * self.system.units(u_scale, y_scale)[self.entries, None]
        return replace(self, system=self.system.rescaled(u_scale, y_scale), factor=factor)

    def directions(self, columns: slice) -> Array:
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
        energy, squares = np.zeros(value.shape), np.zeros(value.shape, complex)
        for tangents in self._tangents(z, columns):
            energy += np.vecdot(tangents, tangents).real
            squares += np.vecdot(tangents.conj(), tangents)
        excess = np.real(squares * np.exp(-2j * np.angle(value))).clip(-energy, energy)
        return np.sqrt((energy + excess) / 2), np.sqrt((energy - excess) / 2)

    def impulse(self, count: int, columns: slice, summed: bool) -> Array:
        """The standard deviation of an impulse response or, if ``summed``, of a step response."""
        (outputs, inputs), length = self.system.shape, self.memory(count)
        std = np.zeros((count, outputs, len(range(inputs + outputs)[columns])))
        for tangents in self._impulses(length, columns):
            changes = tangents.cumsum(axis=0) if summed else tangents
            std[:length] += np.vecdot(changes, changes)
        std[:length] **= 0.5
        if summed:
            std[length:] = std[length - 1]
        return std

    def responses(self, signals: Array, head: int) -> Iterator[tuple[slice, Array]]:
        """Changes of the output, from rest, under ``signals`` = u or [u e], by overlap and save.

        They come as (outputs, directions, rows), for some directions and rows at a time. Those that
        start at the first row hold at least ``head`` rows.
        """
        count, length = len(signals), self.memory(len(signals))
        size = next_fast_len(min(count, max(4 * length, head, 4096)) + length, real=True)
        # Damping both sides keeps the rounding of an unstable response relative to its size.
        growth = max(self._radius, 1) ** (np.arange(size) - length).clip(0, count)
        for tangents in self._impulses(length, slice(signals.shape[1])):
            damped = tangents.transpose(1, 3, 2, 0) / growth[length : 2 * length]
            spectra = rfft(damped, size)
            for start in range(0, count, size - length):
                rows = slice(start, start + size - length)
                window = np.zeros((signals.shape[1], size))
                part = signals[max(start - length, 0) : rows.stop].T
                window[:, max(length - start, 0) :][:, : part.shape[1]] = part
                spectrum, kept = rfft(window / growth), slice(length, length + count - start)
                for some in blocks(damped.shape[1], len(damped) * size):
                    changes = irfft(np.einsum("idjw,jw->idw", spectra[:, some], spectrum), size)
                    yield rows, changes[..., kept] * growth[kept]

    def projected(self, entries: Ints, u_scale: Array, y_scale: Array) -> Array:
        """A covariance factor of the system's own entries: the changes that match the tangents."""
        if not len(entries):
            return np.zeros((0, 0))
        count = 32 + 2 * self.system.realize().order
        angles = np.concatenate([np.linspace(0, np.pi, count), np.geomspace(1e-3, 1, count)])
        z = np.asarray(max(1.0, 1.001 * self._radius) * np.exp(1j * angles), complex)
        weights = np.concatenate([u_scale, y_scale]) / y_scale[:, None]

        def flat(tangents: Complex) -> Array:
            weighed = (tangents * weights[..., None]).reshape(-1, tangents.shape[-1])
            return np.vstack([weighed.real, weighed.imag])

        own = flat(self.system.tangents(z, slice(None))(np.eye(len(self.system.vector))[entries]))
        sizes = np.maximum(np.linalg.norm(own, axis=0), 1e-300)
        wanted = np.hstack([own[:, :0], *map(flat, self._tangents(z, slice(None)))])
        return np.linalg.lstsq(own / sizes, wanted, rcond=1e-9)[0] / sizes[:, None]

    def memory(self, most: int) -> int:
        """How many samples the tangents' impulse responses last, up to ``most``."""
        return max((spread.realized.memory(most) for spread in self.spreads), default=1)

    @property
    def _radius(self) -> float:
        return max((spread.realized.radius for spread in self.spreads), default=0.0)

    def _tangents(self, z: Complex, columns: slice) -> Iterator[Complex]:
        """(points, outputs, columns, directions), for some directions at a time."""
        outputs, inputs = self.system.shape
        others = any(spread.system is not self.system for spread in self.spreads)
        own = self.system.frequency(z) if others else 0
        for spread in self.spreads:
            share = np.broadcast_to(np.sqrt(spread.weight), (outputs, inputs + outputs))
            if not (share := share[:, columns, None]).any():
                continue
            if spread.system is not self.system:
                yield share * (spread.system.frequency(z) - own)[..., columns, None]
            along = spread.system.tangents(z, columns)
            for some in blocks(spread.factor.shape[1], len(z) * share.size // 4, least=32):
                tangents = along(spread.directions(some))
                yield tangents if (share == 1).all() else share * tangents

    def _impulses(self, count: int, columns: slice) -> Iterator[Array]:
        """The tangents' impulse responses, by an inverse FFT on a circle outside every pole.

        Its radius damps what wraps around by 1e-10, and magnifies rounding by 1e5 at most.
        """
        size = next_fast_len(2 * count + 16, real=True)
        radius = max(self._radius, 1) * 1e10 ** (1 / size)
        z = radius * np.exp(2j * np.pi * rfftfreq(size))
        growth = radius ** np.arange(count)[:, None, None, None]
        for tangents in self._tangents(z, columns):
            yield irfft(tangents, size, axis=0)[:count] * growth
