"""The samples that a free run is fitted to, and how its errors are weighted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.dynamics.blocks import delayed

MOST_RUNS = 50
_MOST_WINDOWS = 20
_PROBED = 120_000
_SLOWEST_POLE = 0.999


@dataclass(frozen=True, eq=False)
class Runs:
    """Stretches of a record, stacked. Each is simulated from a state of its own.

    The errors e of each output count as gain·(e(t) − pole·e(t−1)).

    Attributes:
        u: (samples, inputs).
        y: (samples, outputs).
        weight: Like y: 1, or 0 where a sample doesn't count.
        parts: The samples of each stretch.
    """

    u: Array
    y: Array
    weight: Array
    parts: tuple[slice, ...]
    pole: Array | float = 0.0
    gain: Array | float = 1.0

    @classmethod
    def of(cls, record: Record, lags: Ints) -> "Runs":
        """A record's longest experiments, with each input delayed."""
        u = np.concatenate([delayed(record.u[rows], lags) for rows in record.experiments])
        longest = sorted(record.experiments, key=lambda rows: rows.start - rows.stop)[:MOST_RUNS]
        parts = [
            rows for rows in record.experiments if rows in longest and rows.stop > rows.start + 1
        ]
        return cls(u, record.y, record.weight, ()).cut(parts)

    @classmethod
    def single(cls, u: Array, y: Array) -> "Runs":
        """One stretch, whose outputs are NaN where they don't count."""
        return cls(u, np.nan_to_num(y), 1.0 * ~np.isnan(y), (slice(0, len(u)),))

    @cached_property
    def count(self) -> int:
        """How many errors count."""
        return int(np.count_nonzero(self.weight))

    @cached_property
    def probe(self) -> tuple[int, Array, float]:
        """The longest run's number, its input backwards, and a size that no output should reach."""
        k = int(np.argmax([part.stop - part.start for part in self.parts]))
        limit = np.abs(self.y).max() + np.ptp(self.y) + 1
        return k, self.u[self.parts[k]][::-1][:_PROBED].copy(), float(limit)

    @cached_property
    def taps(self) -> tuple[Array, Array]:
        """The factors of e(t) and of −e(t−1). An error with none before it stands alone."""
        alone, weight = np.sqrt(1 - self.pole**2), self.weight * self.gain
        return weight * np.where(self._follows, 1, alone), weight * self._follows * self.pole

    @cached_property
    def _follows(self) -> Array:
        follows = np.concatenate([self.weight[:1], self.weight[:-1]]) * self.weight
        follows[[part.start for part in self.parts]] = 0
        return follows

    def whitened(self, errors: Array) -> Array:
        """The errors as they count."""
        now, before = self.taps
        white = now * errors
        white[1:] -= before[1:] * errors[:-1]
        return white

    def weighted_for(self, errors: Array) -> "Runs":
        """The weighting that makes these errors likeliest, as first-order Gaussian noise.

        The gains have a product of 1, so that losses under different weightings compare.
        """
        now, before = (self._follows[1:] * part for part in (errors[1:], errors[:-1]))
        pole = 2 * np.sum(now * before, axis=0) / (np.sum(now**2 + before**2, axis=0) + 1e-300)
        runs = replace(self, pole=np.clip(pole, 0, _SLOWEST_POLE), gain=1.0)
        if errors.shape[1] == 1:
            return runs
        spread = np.linalg.norm(runs.whitened(errors), axis=0) + 1e-100
        spread = np.maximum(spread, 1e-3 * spread.max())
        return replace(runs, gain=np.exp(np.mean(np.log(spread))) / spread)

    def cut(self, parts: Sequence[slice]) -> "Runs":
        """Some stretches of these samples."""
        u, y, weight = (
            np.concatenate([x[p] for p in parts]) for x in (self.u, self.y, self.weight)
        )
        edges = accumulate((part.stop - part.start for part in parts), initial=0)
        parts = tuple(slice(a, b) for a, b in pairwise(edges))
        return replace(self, u=u, y=y, weight=weight, parts=parts)

    def sample(self, size: int) -> "Runs":
        """At most ``size`` samples, in the longest windows in which the outputs vary most."""
        if len(self.y) <= size:
            return self
        pieces = [
            slice(max(stop - size, part.start), stop)
            for part in self.parts
            for stop in (*range(part.start + size, part.stop, size), part.stop)
        ]
        pieces.sort(key=lambda p: -np.sum(self.weight[p] * (self.y[p] - self.y[p].mean(0)) ** 2))
        totals = accumulate(piece.stop - piece.start for piece in pieces)
        kept = [piece for piece, total in zip(pieces, totals, strict=True) if total <= size]
        return self.cut(kept[:_MOST_WINDOWS])


def correlation_time(errors: Array) -> float:
    """How many consecutive errors tell as much as one independent one: 1 + 2·Σ ρ(k).

    The sum stops where the autocorrelation ρ first turns negative.
    """
    size = 2 ** len(errors).bit_length()
    power = np.abs(np.fft.rfft(errors, size, axis=0)) ** 2
    covariance = np.fft.irfft(power.sum(axis=1))[: size // 2]
    last = int(np.argmax(np.append(covariance, 0) <= 0))
    return float(2 * covariance[:last].sum() / covariance[0] - 1) if last else 1.0
