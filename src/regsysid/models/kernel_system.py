"""y(t) = f(lagged outputs and inputs) with a kernel expansion for each output, in scaled units.

A *series* is (signals, depth + samples): the outputs, then the inputs, each after its past.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from regsysid._blocks import blocks
from regsysid._storable import storable
from regsysid._types import Array, Ints
from regsysid.regression.expansion import Expansion
from regsysid.regression.lagged import Lags, spans

if TYPE_CHECKING:
    from regsysid.models.kernel_recursion import Table

_SETTLING = 200
_LONG = 5000
"""From so many rows on, the compiled loop repays its table even without a recursion."""
_FARTHEST = 1e4
"""Uncertainty is taken at regressors within so many standard deviations, and stays finite."""


@storable
@dataclass(frozen=True, eq=False)
class KernelSystem:
    """A nonlinear FIR or ARX system.

    Each regressor is held within its signal's range, widened on both sides by that range's width.
    So the output is bounded, whatever the kernel and the input.

    Attributes:
        columns: The signal and the lag of each regressor, (regressors, 2).
        expansions: One for each output.
        ranges: The least and the greatest value of each signal in the record, (2, signals).
    """

    columns: Ints
    expansions: tuple[Expansion, ...]
    ranges: Array

    @classmethod
    def of(cls, lags: list[Lags], expansions: Any, series: Array) -> "KernelSystem":
        """From the regressors' lags, and the signals that it was fitted on, (signals, samples)."""
        columns = [(signal, first + k) for signal, first, size in lags for k in range(size)]
        ranges = np.array([series.min(axis=1), series.max(axis=1)])
        return cls(np.array(columns, dtype=np.int64), tuple(expansions), ranges)

    @property
    def outputs(self) -> int:
        return len(self.expansions)

    @property
    def depth(self) -> int:
        """The longest lag."""
        return int(self.columns[:, 1].max())

    @cached_property
    def fed_back(self) -> Ints:
        """The regressors that are outputs."""
        return np.flatnonzero(self.columns[:, 0] < self.outputs)

    @cached_property
    def reach(self) -> Array:
        """The bounds that each regressor is held within, (2, regressors)."""
        low, high = self.ranges[:, self.columns[:, 0]]
        return np.array([2 * low - high, 2 * high - low])

    def series(self, past: Array, u: Array, y: Array | None = None) -> Array:
        """Inputs, and outputs (NaN if not given), after a past of (signals, depth or 1)."""
        series = np.empty((len(past), self.depth + len(u)))
        series[:, : self.depth] = past
        series[: self.outputs, self.depth :] = np.nan if y is None else y.T
        series[self.outputs :, self.depth :] = u.T
        return series

    def regressors(self, series: Array, samples: Ints, columns: Ints | None = None) -> Array:
        """(samples, regressors), as they are; with other ``columns``, if given."""
        signals, lags = (self.columns if columns is None else columns).T
        return series[signals, samples[:, None] - lags]

    def evaluate(self, x: Array) -> Array:
        """The function at the regressors, (rows, outputs)."""
        held = np.clip(x, *self.reach)
        return np.column_stack([expansion(held) for expansion in self.expansions])

    def tangent(self, x: Array) -> tuple[tuple[Array, ...], Array]:
        """Each output's features, and the derivatives (rows, outputs, regressors)."""
        features, slopes = zip(*(e.tangent(x) for e in self.expansions), strict=True)
        return features, np.stack(slopes, axis=1) * (np.clip(x, *self.reach) == x)[:, None]

    def run(self, series: Array, columns: Ints | None = None) -> Array:
        """Predict one step ahead, (samples, outputs), filling in each NaN output of the series."""
        columns, measured = self.columns if columns is None else columns, series[: self.outputs]
        recursive, count = len(self.fed_back) > 0, series.shape[1] - self.depth
        if (recursive or count >= _LONG) and self._table is not None:
            return self._table.run(series, columns, self.reach, self.depth)
        predictions = np.empty((count, self.outputs))
        each = np.arange(self.depth, series.shape[1])[:, None]
        for samples in each if recursive and np.isnan(measured).any() else self.chunks(series):
            own = self.evaluate(self.regressors(series, samples, columns))
            predictions[samples - self.depth], given = own, measured[:, samples]
            measured[:, samples] = np.where(np.isnan(given), own.T, given)
        return predictions

    def ahead(self, series: Array, steps: int) -> Array:
        """Predict from the outputs that are at least ``steps`` samples old."""
        predicted, (signals, lags) = self.run(series), self.columns.T
        if steps == 1 or not len(self.fed_back):
            return predicted
        # An output at lag k is the prediction of k steps fewer. Those take turns in extra signals.
        kept = min(lags[self.fed_back].max(), steps - 1)
        series = np.vstack([series, *[series[: self.outputs]] * kept])
        for done in range(1, steps):
            places = self.ranges.shape[1] + (done - np.r_[1, lags]) % kept * self.outputs
            series[places[0] : places[0] + self.outputs, self.depth :] = predicted.T
            moved = signals + places[1:] * ((signals < self.outputs) & (lags <= done))
            predicted = self.run(series, np.column_stack([moved, lags]))
        return predicted

    def equilibrium(self, u: Array, guess: Array) -> Array | None:
        """Outputs that stay constant under constant inputs, by Newton's method, if it finds any."""
        y, owners = guess, self.columns[:, :1] == np.arange(self.outputs)
        for _ in range(20):
            x = np.concatenate([y, u])[None, self.columns[:, 0]]
            miss = self.evaluate(x)[0] - y
            if np.abs(miss).max() < 1e-8:
                return y + miss
            jacobian = np.eye(self.outputs) - self.tangent(x)[1][0] @ owners
            y = y + np.clip(np.linalg.lstsq(jacobian, miss)[0], -1, 1) if owners.any() else y + miss
        return None

    def steady(self, u: Array) -> Array | None:
        """The equilibrium within reach that the system heads for from the centre, if it has one."""
        series = self.series(np.r_[np.zeros(self.outputs), u][:, None], np.tile(u, (_SETTLING, 1)))
        heading = self.run(series)[-1] if len(self.fed_back) else np.zeros(self.outputs)
        y = self.equilibrium(u, heading)
        if y is None:
            return None
        x = np.r_[y, u][self.columns[:, 0]]
        return y if (np.clip(x, *self.reach) == x)[self.fed_back].all() else None

    def chunks(self, series: Array) -> Iterator[Ints]:
        """The samples of a series after its past, few enough at a time to hold their features."""
        size = sum(len(expansion.basis) for expansion in self.expansions)
        for rows in blocks(series.shape[1] - self.depth, size // 2, least=128):
            yield self.depth + np.arange(rows.start, rows.stop)

    def carried(self, earlier: Array | None, direct: Sequence[Array], gains: Array) -> Array:
        """How a free run moves with some parameters, (depth + samples, outputs, parameters).

        Args:
            earlier: The result for the samples before these, if there are any.
            direct: For each output, how its function moves with its own, (samples, parameters).
            gains: How it moves with the fed-back regressors, (samples, outputs, regressors).
        """
        from regsysid.dynamics.lag_recursion import feed_back

        places = spans([own.shape[1] for own in direct])
        slopes = np.zeros((self.depth + len(gains), self.outputs, places[-1].stop))
        if earlier is not None:
            slopes[: self.depth] = earlier[-self.depth :]
        for output, place in enumerate(places):
            slopes[self.depth :, output, place] = direct[output]
        feed_back(slopes, np.ascontiguousarray(gains), self.columns[self.fed_back])
        return slopes

    def variance(self, series: Array, noise: Array) -> Array:
        """The variance of a free run that has filled the series, (samples, outputs).

        Errors are carried through the fed-back outputs to first order: those of the weights as
        they are tied over time, and the remainder as if it were white, like the ``noise``.
        """
        variance, moved = np.empty((series.shape[1] - self.depth, self.outputs)), None
        covariance = np.zeros((len(self.fed_back),) * 2)
        for samples in self.chunks(series):
            x = np.clip(self.regressors(series, samples), -_FARTHEST, _FARTHEST)
            features, slopes = self.tangent(x) if len(covariance) else ((None,) * self.outputs, x)
            spreads = (e.spread(x, own) for e, own in zip(self.expansions, features, strict=True))
            tied, white = zip(*spreads, strict=True)
            fresh = noise + np.column_stack(white)[:, None] * np.eye(self.outputs)
            if len(covariance):
                gains = slopes[..., self.fed_back]
                moved = self.carried(moved, tied, gains)
                tied = tuple(moved[self.depth :].swapaxes(0, 1))
                covariances = self._covariances(covariance, gains, fresh)
                fresh += gains @ covariances[:-1] @ gains.swapaxes(1, 2)
                covariance = covariances[-1]
            squares = np.column_stack([np.einsum("ij,ij->i", own, own) for own in tied])
            variance[samples - self.depth] = squares + np.maximum(np.einsum("tii->ti", fresh), 0)
        return variance

    def _covariances(self, first: Array, gains: Array, fresh: Array) -> Array:
        """Of the fed-back regressors under white errors, before each sample and after the last."""
        from regsysid.dynamics.lag_recursion import propagate

        outputs, lags = self.columns[self.fed_back].T
        enter = 1.0 * ((outputs[:, None] == np.arange(self.outputs)) & (lags[:, None] == 1))
        shift = (outputs[:, None] == outputs) & (lags[:, None] == lags + 1)
        covariances = np.concatenate([first[None], enter @ fresh @ enter.T])
        propagate(np.ascontiguousarray(shift + enter @ gains), covariances)
        return covariances

    @cached_property
    def _table(self) -> "Table | None":
        from regsysid.models.kernel_recursion import Table

        kernels = [e.basis.kernel.terms(len(self.columns)) for e in self.expansions]
        return Table.of(self.expansions, kernels, self.reach) if all(kernels) else None
