"""A record as the engines take it: stacked, in scaled units, with a weight on every output."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from regsysid._types import Array, Ints
from regsysid.data.signals import Signals


@dataclass(frozen=True)
class Scaling:
    """A signal in the user's units is its mean plus its scale times the scaled one."""

    u_mean: Array
    u_scale: Array
    y_mean: Array
    y_scale: Array

    @property
    def log_variance(self) -> float:
        """ln of the product of the outputs' variances, which many outputs take past a float."""
        return 2 * sum(map(math.log, self.y_scale.tolist()))

    @classmethod
    def none(cls, inputs: int, outputs: int) -> "Scaling":
        """That of signals which are in the user's units already."""
        return cls(np.zeros(inputs), np.ones(inputs), np.zeros(outputs), np.ones(outputs))


@dataclass(frozen=True)
class Record:
    """The experiments one after another, with no NaN.

    Attributes:
        u: The scaled inputs, (samples, inputs).
        y: The scaled outputs, (samples, outputs).
        weight: Like ``y``: 1, or 0 where a sample was missing or wild and its value is filled in.
        bounds: Where each experiment begins, and the last one ends.
        offset: Whether an operating point is to be estimated. If not, the means are zero.
        notes: What was done to the data, in sentences.
        warnings: What the data can't support, in sentences.
        outliers: The (sample, output) of each wild sample.
        fingerprint: Of the user's record, by which its samples are known again.
    """

    u: Array
    y: Array
    weight: Array
    bounds: Ints
    scaling: Scaling
    signals: Signals
    offset: bool = True
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    outliers: tuple[tuple[int, int], ...] = ()
    fingerprint: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    @property
    def experiments(self) -> list[slice]:
        """The rows of each experiment."""
        return [slice(a, b) for a, b in pairwise(self.bounds.tolist())]

    @property
    def measured(self) -> Array:
        """The outputs with NaN where they have no weight."""
        return np.where(self.weight > 0, self.y, np.nan)

    @property
    def ranks(self) -> Ints:
        """The inputs in an order that their values decide, for searches that take them in turn."""
        return np.argsort(np.einsum("ij,ij->j", self.u[1:], self.u[:-1]), kind="stable")

    def output(self, index: int) -> "Record":
        """The record with one of its outputs."""
        one, scaling, signals = slice(index, index + 1), self.scaling, self.signals
        return replace(
            self,
            y=np.ascontiguousarray(self.y[:, one]),
            weight=np.ascontiguousarray(self.weight[:, one]),
            scaling=replace(scaling, y_mean=scaling.y_mean[one], y_scale=scaling.y_scale[one]),
            signals=replace(
                signals, outputs=signals.outputs[one], output_units=signals.output_units[one]
            ),
        )

    def window(self, start: int, stop: int) -> "Record":
        """Rows ``start`` to ``stop``, in the same scaled units."""
        rows = slice(start, stop)
        bounds = np.unique(np.clip(self.bounds, start, stop)) - start
        return replace(
            self, u=self.u[rows], y=self.y[rows], weight=self.weight[rows], bounds=bounds
        )

    def liveliest(self, rows: int) -> "Record":
        """The window of at most so many rows where the inputs vary and the outputs are measured."""
        if len(self) <= rows:
            return self
        starts = np.linspace(0, len(self) - rows, 2 * (len(self) // rows) + 1).astype(int)
        variances = np.array([self.u[a : a + rows : 1 + rows // 499].var(axis=0) for a in starts])
        seen = np.array([np.ones(rows) @ self.weight[a : a + rows] for a in starts]) / rows
        merits = np.log(variances + 1e-12).sum(axis=1) + 2 * np.log(seen + 1e-12).sum(axis=1)
        start = starts[np.argmax(merits)]
        return self.window(start, start + rows)

    def without(self, start: int, stop: int) -> "Record":
        """The record with rows ``start`` to ``stop`` cut out, which ends an experiment there."""
        kept = np.r_[:start, stop : len(self)]
        bounds = np.unique(np.searchsorted(kept, [start, *self.bounds]))
        return replace(
            self, u=self.u[kept], y=self.y[kept], weight=self.weight[kept], bounds=bounds
        )

    def coarse(self, stride: int) -> "Record":
        """The means of each ``stride`` rows. An experiment's last, incomplete block is dropped."""
        if stride == 1:
            return self
        counts = np.diff(self.bounds) // stride
        ends = self.bounds[:-1] + counts * stride

        def means(x: Array) -> Array:
            runs = np.concatenate([x[a:b] for a, b in zip(self.bounds, ends, strict=False)])
            return runs.reshape(-1, stride, x.shape[1]).mean(axis=1)

        weight, bounds = (means(self.weight) > 0.5).astype(float), np.cumsum([0, *counts])
        return replace(self, u=means(self.u), y=means(self.y), weight=weight, bounds=bounds)
