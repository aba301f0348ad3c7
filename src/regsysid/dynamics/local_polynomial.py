"""A frequency response without a model, by the local polynomial method of Pintelon and Schoukens.

The transform of a finite experiment obeys Y(k) = G(ωₖ)·U(k) + T(ωₖ) + V(k) exactly, where T comes
from its first and last states. G and T are smooth and U is not, so over a few neighbouring lines
both are fitted as quadratics in ω. That removes the leakage that a window only reduces.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regsysid._types import Array, Complex

TERMS = 3
"""Coefficients of each local polynomial."""
_SPARE = 10
"""Equations beyond the unknowns in the narrowest band."""
_WIDEST = 0.25
"""The widest band's half-width, as a share of its frequency."""
_MOST_LINES = 4096


class Estimate(NamedTuple):
    """G at one frequency, E|Ĝ − G|², the coherence and the noise's spectrum, one row an output."""

    value: Complex
    variance: Array
    coherence: Array
    noise: Array


class LocalPolynomials:
    """The transforms of a record's experiments, each a (u, y) of (samples, channels)."""

    def __init__(self, experiments: Sequence[tuple[Array, Array]]) -> None:
        self._inputs = experiments[0][0].shape[1]
        lengths = {len(u) for u, _ in experiments if len(u) > 2 * TERMS + 2}
        self._groups = {
            length: _transforms([run for run in experiments if len(run[0]) == length])
            for length in sorted(lengths)
        }
        self._samples = sum(length * len(group) for length, group in self._groups.items())
        self._transients = TERMS * sum(map(len, self._groups.values()))

    @property
    def narrowest(self) -> float:
        """The least half-width, in radians a sample, that leaves enough equations."""
        return np.pi * (TERMS * self._inputs + self._transients + _SPARE) / max(self._samples, 1)

    def adaptive(self, frequency: float) -> Estimate:
        """The estimate from the widest band that agrees with the narrower ones (Lepski's rule).

        The first band that disagrees has a bias like the noise, so the choice is two steps back.
        """
        width = self.narrowest
        widest = min(_WIDEST * frequency, np.pi * _MOST_LINES / self._samples)
        found = [self.at(frequency, width)]
        while (width := 2 * width) <= widest:
            wider = self.at(frequency, width)
            if np.max(np.abs(wider.value - found[-1].value) ** 2 / found[-1].variance) > 4:
                return found[max(len(found) - 2, 0)]
            found.append(wider)
        return found[-1]

    def at(self, frequency: float, width: float) -> Estimate:
        """The estimate from the lines within ``width`` of a frequency, both in radians a sample."""
        parts = [self._equations(length, frequency, width) for length in self._groups]
        rows, count = np.concatenate(parts), TERMS * self._inputs
        # What the inputs don't excite gets a vast variance, from a faint ridge.
        ridge = 1e-7 * np.eye(count, rows.shape[1])
        triangle = np.asarray(np.linalg.qr(np.vstack([rows, ridge]), mode="r"))
        inverse = np.linalg.inv(triangle[:count, :count])[: self._inputs]
        left = np.sum(np.abs(triangle[count:, count:]) ** 2, axis=0) + 1e-30
        noise = left / max(len(rows) - count, 1)
        power = np.sum(np.abs(rows[:, count:]) ** 2, axis=0) / len(rows) + 1e-30
        variance = np.outer(noise, np.sum(np.abs(inverse) ** 2, axis=1))
        value = (inverse @ triangle[:count, count:]).T
        return Estimate(value, variance, np.clip(1 - noise / power, 0, 1), noise)

    def _equations(self, length: int, frequency: float, width: float) -> Complex:
        """[U, δU, δ²U, Y] over a band, in a basis that is free of each experiment's T."""
        transforms, spacing = self._groups[length], 2 * np.pi / length
        count = min(max(round(2 * width / spacing), TERMS + 1), length // 2)
        first = min(max(round(frequency / spacing - (count - 1) / 2), 1), length // 2 - count + 1)
        distance = (np.arange(first, first + count) * spacing - frequency) / width
        powers = np.vander(distance, TERMS, increasing=True)
        u, y = np.split(transforms[:, first : first + count], [self._inputs], axis=2)
        rows: Complex = np.concatenate([*(u * power[:, None] for power in powers.T), y], axis=2)
        for reflector, size in zip(*_reflectors(powers), strict=True):
            rows -= size * reflector[:, None] * (reflector @ rows)[:, None]
        return rows[:, TERMS:].reshape(-1, rows.shape[2])


def _transforms(runs: list[tuple[Array, Array]]) -> Complex:
    """(experiments, lines, inputs + outputs), of experiments of one length."""
    channels = [[*u.T, *y.T] for u, y in runs]
    transforms = np.empty((len(runs), len(channels[0]), len(runs[0][0]) // 2 + 1), complex)
    for k, j in np.ndindex(transforms.shape[:2]):
        np.fft.rfft(channels[k][j], norm="ortho", out=transforms[k, j])
    return transforms.swapaxes(1, 2)


def _reflectors(columns: Array) -> tuple[Array, Array]:
    """The Householder vectors and factors that turn a matrix's columns into the leading rows."""
    packed, sizes = np.linalg.qr(columns, mode="raw")
    return np.triu(packed, 1) + np.eye(*packed.shape), sizes
