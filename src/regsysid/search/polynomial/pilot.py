"""A long ARX model of a record, whose reductions start the search for a model of any order."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dposv, dsyevd

from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.dynamics.stability import from_roots, is_stable, stabilized
from regsysid.prediction_error.polynomial.loops import divide
from regsysid.regression.lagged import arx_lags, lag_sums
from regsysid.search.criteria import EXACT_VARIANCE

_LONGEST = 40
_HANKEL_ROWS = 40


class Pilot:
    """A y = Σ B u + e for one output, under a prior that the coefficients die out.

    Args:
        record: The data, with one output.
        nk: The delay of each input, which is taken out of B.
        order: The highest order that it is to be reduced to.

    Attributes:
        a: A, with its leading one.
        b: Each input's B, (inputs, lags).
        variance: That of e.
        diverges: Whether A has a mode that would grow a millionfold over an experiment.
    """

    def __init__(self, record: Record, nk: Sequence[int], order: int) -> None:
        self.order, inputs = order, len(nk)
        longest = int(np.diff(record.bounds).max())
        length = max(min(round(math.sqrt(len(record) / (1 + inputs))), _LONGEST), order + 2)
        self.length = length = max(min(length, (longest - max(nk)) // 3), 1)

        lags = arx_lags(1, inputs, length, length, nk)
        lags.insert(0, lags[0]._replace(first=0, size=1))
        reach, signals = max(max(nk) + length - 1, length), [record.y[:, 0], *record.u.T]
        sums = np.zeros((2 + length * (1 + inputs),) * 2)
        for part in record.experiments:
            if part.stop - part.start > reach:
                sums += lag_sums(signals, lags, part.start + reach, part.stop)

        decay = np.tile(30.0 ** np.linspace(0, 1, length), 1 + inputs)
        stiffness, rows = np.append(decay, 1.0), max(sums[-1, -1], 1)
        self.variance = 1e-2
        for _ in range(2):
            gram = sums[1:, 1:] + np.diag(stiffness * max(self.variance, 1e-12 * rows))
            theta = dposv(gram, sums[1:, 0])[1]
            left = max(sums[0, 0] - theta @ (2 * sums[1:, 0] - sums[1:, 1:] @ theta), 0)
            self.variance = left / max(rows - len(theta), rows / 2)
        self.a = np.append(1.0, -theta[:length])
        self.b = theta[length:-1].reshape(inputs, length)
        self.diverges = not is_stable(self.a, 1e6 ** (1 / longest))

    def beats(self, variance: float, rows: float) -> bool:
        """Whether errors of that variance, over so many rows, exceed these by more than chance."""
        chance = 3 * math.sqrt(2 * (len(self.a) + self.b.size)) / rows
        return variance > max(self.variance * (1 + chance), EXACT_VARIANCE)

    @cached_property
    def plants(self) -> list["Modes"]:
        """The modes of each input's B/A."""
        return [self._modes(self._over_a(b)[None]) for b in self.b]

    @cached_property
    def noise(self) -> "Modes":
        """The modes of H = 1/A, which are those of D."""
        return self._modes(self._over_a(np.ones(1))[None, 1:])

    @cached_property
    def inverse_noise(self) -> "Modes":
        """The modes of 1/H = A, which are those of C."""
        return self._modes(self.a[None, 1:])

    @cached_property
    def predictor(self) -> "Modes":
        """The modes that A and B share, which are those of an ARMAX model's C."""
        return self._modes(np.vstack([self.a[1:], self.b]))

    @cached_property
    def _stable_a(self) -> Array:
        return stabilized(self.a)

    def _over_a(self, numerator: Array) -> Array:
        response = np.zeros(self.length + 3 * max(_HANKEL_ROWS, 2 * self.order))
        response[self.length :][: len(numerator)] = numerator
        divide(self._stable_a, response, self.length)
        return response[self.length :]

    def _modes(self, responses: Array) -> "Modes":
        return Modes(responses, max(min(_HANKEL_ROWS, responses.shape[1]), 2 * self.order))


class Modes:
    """Kung's balanced realization of impulse responses, (responses, lags), with common poles."""

    def __init__(self, responses: Array, rows: int) -> None:
        padded = np.hstack([responses, np.zeros((len(responses), rows))])
        hankel = padded[:, np.add.outer(np.arange(responses.shape[1]), np.arange(rows))]
        hankel = hankel.reshape(-1, rows)
        self.directions = dsyevd(hankel.T @ hankel)[1][:, ::-1]

    def denominator(self, order: int) -> Array:
        """A stable, monic polynomial whose roots are the poles of the truncation to that order."""
        if not order:
            return np.ones(1)
        kept = self.directions[:, :order]
        shift = dposv(kept[:-1].T @ kept[:-1] + 1e-12 * np.eye(order), kept[:-1].T @ kept[1:])[1]
        return from_roots(np.linalg.eigvals(shift))
