"""y(t) = f(lagged outputs and inputs) with a kernel expansion for each output, in scaled units.

A *series* is (signals, depth + samples): the outputs, then the inputs, each after its past.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regsysid._storable import storable
from regsysid._types import Array, Ints
from regsysid.regression.expansion import Expansion
from regsysid.regression.gram import blocks
from regsysid.regression.lagged import Lags

_SETTLING = 200
_LONG = 5000
"""From so many rows on, the compiled loop repays its table even without a recursion."""
_FARTHEST = 1e4
"""Uncertainty is taken at regressors within so many standard deviations, and stays finite."""
_WIDEST = 1e100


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

    def regressors(self, series: Array, rows: slice) -> Array:
        """(rows, regressors), as they are; rows count from the end of the past."""
        samples = self.depth + np.arange(rows.start, rows.stop)
        return series[self.columns[:, 0], samples[:, None] - self.columns[:, 1]]

    def evaluate(self, x: Array) -> Array:
        """The function at the regressors, (rows, outputs)."""
        if len(x) >= _LONG and self._table is not None:
            # Each regressor is a signal of its own, at lag 0.
            series = np.zeros((self.outputs + x.shape[1], len(x)))
            series[self.outputs :] = x.T
            columns = np.outer(np.arange(self.outputs, len(series)), [1, 0])
            return self._compiled(series, columns, 0)
        held = np.clip(x, *self.reach)
        return np.column_stack([expansion(held) for expansion in self.expansions])

    def slopes(self, x: Array) -> Array:
        """Its derivatives, (rows, outputs, regressors)."""
        held = np.clip(x, *self.reach)
        slopes = np.stack([expansion.slopes(held) for expansion in self.expansions], axis=1)
        return slopes * (held == x)[:, None]

    def run(self, series: Array) -> Array:
        """Predict one step ahead, (samples, outputs), filling in each NaN output of the series."""
        measured = series[: self.outputs, self.depth :]
        missing = np.isnan(measured)
        recursive = len(self.fed_back) > 0 and missing.any()
        count = measured.shape[1]
        if (recursive or count >= _LONG) and self._table is not None:
            return self._compiled(series, self.columns.copy(), self.depth)
        predictions = np.empty((count, self.outputs))
        for rows in [slice(t, t + 1) for t in range(count)] if recursive else self._blocks(count):
            predictions[rows] = self.evaluate(self.regressors(series, rows))
            np.copyto(measured[:, rows], predictions[rows].T, where=missing[:, rows])
        return predictions

    def ahead(self, series: Array, steps: int) -> Array:
        """Predict from the outputs that are at least ``steps`` samples old."""
        latest = [self.run(series)]
        for _ in range(steps - 1 if len(self.fed_back) else 0):
            x = self.regressors(series, slice(0, len(latest[0])))
            for column, (output, lag) in zip(
                self.fed_back, self.columns[self.fed_back], strict=True
            ):
                if lag <= len(latest):
                    x[lag:, column] = latest[lag - 1][:-lag, output]
            latest = [self.evaluate(x), *latest[: self.depth]]
        return latest[0]

    def equilibrium(self, u: Array, guess: Array) -> Array | None:
        """Outputs that stay constant under constant inputs, by Newton's method, if it finds any."""
        y, owners = guess, self.columns[:, :1] == np.arange(self.outputs)
        for _ in range(20):
            x = np.concatenate([y, u])[None, self.columns[:, 0]]
            miss = self.evaluate(x)[0] - y
            if np.abs(miss).max() < 1e-8:
                return y + miss
            jacobian = np.eye(self.outputs) - self.slopes(x)[0] @ owners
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

    def variance(self, series: Array, noise: Array) -> Array:
        """The variance of a free run that has filled the series, (samples, outputs).

        Errors are carried through the fed-back outputs to first order: those of the weights as
        they are tied over time, and the remainder as if it were white, like the ``noise``.
        """
        carried, parts = _Carried(self), []
        for rows in self._blocks(series.shape[1] - self.depth):
            x = np.clip(self.regressors(series, rows), -_FARTHEST, _FARTHEST)
            if not len(self.fed_back):
                own = np.column_stack([expansion.variance(x) for expansion in self.expansions])
                parts.append(own + noise.diagonal())
                continue
            tied, white = zip(*(expansion.spread(x) for expansion in self.expansions), strict=True)
            fresh = noise + np.column_stack(white)[:, None] * np.eye(self.outputs)
            steps = zip(self.slopes(x)[..., self.fed_back], np.hstack(tied), fresh, strict=True)
            parts.append(np.array([carried.step(*step) for step in steps]))
        return np.concatenate(parts)

    def _compiled(self, series: Array, columns: Ints, first: int) -> Array:
        from regsysid.models.kernel_recursion import run

        return run(self._table, series, columns, self.reach, first)

    def _blocks(self, count: int) -> list[slice]:
        return blocks(count, len(self.columns) + max(len(e.basis) for e in self.expansions) // 4)

    @cached_property
    def _table(self) -> Any:
        from regsysid.models.kernel_recursion import Table

        kernels = [
            terms for e in self.expansions if (terms := e.basis.kernel.terms(len(self.columns)))
        ]
        return (
            Table.of(self.expansions, kernels, self.reach) if len(kernels) == self.outputs else None
        )


class _Carried:
    """The errors of the fed-back regressors: their sensitivity to the weights, and the rest."""

    def __init__(self, system: KernelSystem) -> None:
        sizes = [expansion.factor.shape[1] for expansion in system.expansions]
        self.owners = np.arange(len(sizes))[:, None] == np.repeat(np.arange(len(sizes)), sizes)
        outputs, lags = system.columns[system.fed_back].T
        self.enter = 1.0 * ((outputs[:, None] == np.arange(len(sizes))) & (lags[:, None] == 1))
        self.shift = 1.0 * ((outputs[:, None] == outputs) & (lags[:, None] == lags + 1))
        self.sensitivity = np.zeros((len(lags), sum(sizes)))
        self.covariance = np.zeros((len(lags), len(lags)))

    def step(self, slopes: Array, tied: Array, fresh: Array) -> Array:
        """Move on by one sample, and give the variance of its outputs."""
        moved = slopes @ self.sensitivity + self.owners * tied
        variance = (moved**2).sum(axis=1) + (slopes @ self.covariance @ slopes.T + fresh).diagonal()
        if variance.max() < _WIDEST:
            transition = self.shift + self.enter @ slopes
            self.sensitivity = self.shift @ self.sensitivity + self.enter @ moved
            self.covariance = transition @ self.covariance @ transition.T
            self.covariance += self.enter @ fresh @ self.enter.T
        return np.maximum(variance, 0)
