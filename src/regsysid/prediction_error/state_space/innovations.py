"""The errors of state-space predictors on one record, and the sums of their derivatives.

The errors are linear in each experiment's first state and in the operating point. Those are solved
for at every system, and projected out of the Jacobian (variable projection), so a search sees the
model's own parameters alone. The Jacobian is summed a stretch at a time, and never held whole.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple, Self

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.driver import NormalEquations
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.state_space.columns import Columns, Layout
from regsysid.prediction_error.state_space.excerpts import Excerpt, excerpts

_EXACT = 1e-26
"""An error variance this small, on signals of unit variance, is rounding."""
_STRETCH = 2**15
"""Numbers of the Jacobian that are held at a time, so that they stay in the cache."""
_MANY = 2000
"""Products a sample in JᵀJ, above which a long record's are estimated."""


class Point(NamedTuple):
    """What each experiment runs from: (experiments, ·) first states, and (u0, y0)."""

    x0: Array
    level: Array


@dataclass(frozen=True)
class Run:
    """A system's best run over the record.

    Attributes:
        errors: y − ŷ, (samples, outputs); zero where a sample doesn't count.
        loss: Their weighted sum of squares.
    """

    layout: Layout
    point: Point
    errors: Array
    loss: float

    @property
    def system(self) -> StateSpace:
        """What was run."""
        return self.layout.system


class Innovations:
    """A record, with the way that its errors are weighted and its experiments start.

    Args:
        record: The data.
        skip: Samples at the start of each experiment that only fill the dead times. Any longer
            dead time is filled with the first input.
        at_rest: Whether each experiment starts in the steady state of its first input, at a level
            of its own, instead of an unknown state. Without offsets, that is the zero state.
        band: A filter on the errors.
    """

    def __init__(
        self, record: Record, skip: int = 0, at_rest: bool = False, band: Prefilter | None = None
    ) -> None:
        self.record, self.skip, self.at_rest, self.band = record, skip, at_rest, band
        spans = [(e.start + skip, e.stop) for e in record.experiments if e.stop - e.start > skip]
        self._whole = [Excerpt(number, *span) for number, span in enumerate(spans)]
        self.seen = np.greater(record.weight, 0, order="C")
        for experiment in record.experiments:
            self.seen[experiment][:skip] = False
        self.counts = np.array([np.count_nonzero(column) for column in self.seen.T])
        self.samples = int(self.counts.max())
        if not self.counts.all():
            raise EstimationError(
                f"No measured output is left after the {skip} samples that the delay takes. "
                "Use a shorter delay, or a longer record."
            )
        self._y = np.require(record.y, float, ["C", "W"])
        self._delayed: tuple[bytes, Array] = b"?", record.u
        self._masks = np.ones((1, len(self.counts)), bool)
        self._patterns = np.zeros(len(record), np.int64)
        if not self.seen.all():
            partial = np.flatnonzero(~self.seen.all(axis=1))
            masks, which = np.unique(self.seen[partial], axis=0, return_inverse=True)
            self._masks, self._patterns[partial] = (
                np.vstack([self._masks, masks]),
                1 + which.ravel(),
            )
        u0 = record.u[[start - skip for start, _ in spans]] * (at_rest and record.offset)
        self._first_levels = np.hstack([u0, np.zeros((len(spans), len(self.counts)))])
        self.share = band.power(len(record)) if band else 1.0
        self.noise, self.variance = np.eye(len(self.counts)), 1.0
        self._whiteners = self._masks[:, :, None] * self.noise

    def weighted(self, noise: Array) -> Self:
        """The same errors, weighted by the inverse of a covariance scaled to a determinant of 1."""
        other = copy(self)
        other.noise, other.variance = noise, mean_variance(noise)
        if len(noise) > 1:
            pairs = self._masks[:, :, None] & self._masks[:, None, :]
            roots = np.linalg.cholesky(np.where(pairs, noise / other.variance, np.eye(len(noise))))
            other._whiteners = np.ascontiguousarray(np.linalg.inv(roots) * pairs)
        return other

    def covariance(self, errors: Array) -> Array:
        """The errors' covariance, positive definite. Correlations need enough complete samples."""
        size = np.sqrt(np.einsum("ti,ti->i", errors, errors) / self.counts + _EXACT)
        if len(size) == 1:
            return size[None] ** 2
        correlation = np.eye(len(size))
        whole = errors.compress(self._patterns == 0, 0) if len(self._masks) > 1 else errors
        if len(whole) >= 10 * len(size):
            products = whole.T @ whole / len(whole) + _EXACT * correlation
            root = np.sqrt(products.diagonal())
            correlation = (products / np.outer(root, root) + 1e-10 * correlation) / (1 + 1e-10)
        return correlation * np.outer(size, size)

    def nuisance(self, system: StateSpace) -> int:
        """How many first states and offsets are fitted."""
        levels = len(self.counts) * self.record.offset
        if self.at_rest:
            return levels * len(self._whole)
        return levels + system.order * len(self._whole)

    def rows(self, system: StateSpace) -> float:
        """How many independent errors are left for the parameters."""
        return max(self.share * float(self.counts.sum() - self.nuisance(system)), 1.0)

    def run(self, system: StateSpace) -> Run:
        """The errors from the first states and the operating point that make them least."""
        n, errors, loss = system.order, np.zeros(self._y.shape), 0.0
        point = Point(np.zeros((len(self._whole), n)), self._first_levels)
        with np.errstate(all="ignore"):
            layout = Layout.of(system, self.record.offset, self.at_rest)
            columns = layout.columns()
            sums = self._sums(columns, point, self._whole)
            if not math.isfinite(sums.sum()):
                return Run(layout, point, errors, math.inf)
            steps = columns.regressed(sums)[:, :, 0]
            level = point.level + steps[:, : columns.forced] @ layout.offsets.T
            point = Point(point.x0 if self.at_rest else steps[:, -n:], level)
            for _, t, z, rows in self._stretches(columns.bare(), point, self._whole):
                errors[t] = z[:, -1 - len(self.counts) : -1]
                loss += float(np.vdot(rows, rows))
        return Run(layout, point, errors, loss)

    def normal(self, run: Run, tangent: Array) -> NormalEquations:
        """JᵀJ and Jᵀe, for the parameters that move ``system.vector`` by ``tangent``'s columns.

        With many parameters and a long record that has few gaps, JᵀJ is estimated from excerpts.
        Jᵀe is always exact, so a search ends at the same point.
        """
        columns, parts, kept = run.layout.columns(tangent), self._whole, 1 + tangent.shape[1]
        dense = self.counts.min() > 0.8 * len(self.record)
        if len(self.counts) * kept**2 > _MANY and dense and not self.band:
            memory = run.system.predictor.memory(len(self.record)) // 3 + run.system.order
            parts = excerpts(self._inputs(columns.lags), parts, memory)
        sums = self._sums(columns, run.point, parts)
        left = (sums[:, :kept, :kept] - sums[:, :kept, kept:] @ columns.regressed(sums)).sum(axis=0)
        moment = left[0, 1:] if parts is self._whole else self.moment(run, tangent)
        return NormalEquations(left[1:, 1:], moment, self.rows(run.system))

    def moment(self, run: Run, tangent: Array) -> Array:
        """Jᵀe without a band, by one pass each way, whatever the number of parameters."""
        from regsysid.prediction_error.state_space.sensitivity import adjoints

        columns, precisions = run.layout.columns().bare(), self._whiteners.mT @ self._whiteners
        slope = np.zeros(columns.M.shape)
        for part in self._whole:
            t, Mt = slice(part.start, part.stop), columns.M.T.copy()
            pulls = adjoints(Mt, run.errors[t], self.seen[t], self._patterns[t], precisions)
            for _, t, z, _ in self._stretches(columns, run.point, [part]):
                slope += pulls[t.start - part.start : t.stop - part.start].T @ z
        return slope.take(run.layout.spots) @ tangent

    def projected(self, run: Run, tangent: Array) -> Iterator[tuple[int, slice, Array]]:
        """[e J] itself, by stretches: the experiment, the samples, and (·, outputs, 1 + p)."""
        columns, kept = run.layout.columns(tangent), np.eye(1 + tangent.shape[1])
        weights = columns.regressed(self._sums(columns, run.point, self._whole))
        maps = [np.vstack([kept, -own]) for own in weights]
        for part, t, _, rows in self._stretches(columns, run.point, self._whole):
            yield part.number, t, np.tensordot(rows, maps[part.number][: rows.shape[2]], 1)

    def _sums(self, columns: Columns, point: Point, parts: list[Excerpt]) -> Array:
        width = columns.S.shape[1] + 1
        sums = np.zeros((len(self._whole), width, width))
        for part, _, _, rows in self._stretches(columns, point, parts):
            flat = rows.reshape(-1, live := rows.shape[2])
            sums[part.number, :live, :live] += part.weight * (flat.T @ flat)
        return sums

    def _stretches(
        self, columns: Columns, point: Point, parts: list[Excerpt]
    ) -> Iterator[tuple[Excerpt, slice, Array, Array]]:
        """The samples, z and rows of one ``sweep`` after another.

        Rows lack the first state's columns once those have died away. The offsets' columns settle
        too, and are then left in place for as long as no output is missing.
        """
        from regsysid.prediction_error.state_space.sensitivity import sweep

        u, outputs, bare = self._inputs(columns.lags), len(self.counts), columns.bare()
        width, signals = columns.S.shape[1] + 1, columns.M.shape[1]
        length = min(max(_STRETCH // (outputs * width + signals), 128), len(u))
        buffer, z = np.empty(length * outputs * width), np.empty((length, signals))
        for part in parts:
            x, level = point.x0[part.number].copy(), point.level[part.number]
            S, settled = columns.S[:, : columns.forced if part.lead else None].copy(), False
            advance = streaming([self.band] * outputs, width) if self.band else None
            lead = range(part.start - part.lead, part.start, length)
            for first, last in pairwise([*lead, *range(part.start, part.stop, length), part.stop]):
                t, shape = slice(first, last), (last - first, outputs, S.shape[1] + 1)
                rows, patterns = np.ndarray(shape, float, buffer), self._patterns[t]
                settled = settled and not patterns.any()
                M, places, slopes, *_ = bare if settled else columns
                given = u[t], self._y[t], self.seen[t], patterns, self._whiteners, level
                sweep(M, places, slopes, *given, x, bare.S if settled else S, z, rows)
                if advance:
                    advance(rows)
                if first >= part.start:
                    yield part, t, z[: last - first], rows
                if last == part.stop or settled or not S.size:
                    continue
                S[np.abs(S) < 1e-30] = 0  # It would linger as subnormal numbers, which are slow.
                if not advance and S.shape[1] > columns.forced and not S[:, columns.forced :].any():
                    S = S[:, : columns.forced].copy()
                elif not advance and columns.nuisance == width - 1 and not patterns.any():
                    change = np.abs(rows[::8, :, 1:] - rows[-1, :, 1:]).max()
                    settled = change < 1e-13 * np.abs(rows[-1, :, 1:]).max()

    def _inputs(self, lags: Ints) -> Array:
        if self._delayed[0] != lags.tobytes():
            u = np.array(self.record.u, order="C")
            for rows, j in product(self.record.experiments, np.flatnonzero(lags)):
                given, late = self.record.u[rows, j], u[rows, j]
                late[: lags[j]] = given[0] * (self.record.offset or not self.at_rest)
                late[lags[j] :] = given[: -lags[j]]
            self._delayed = lags.tobytes(), u
        return self._delayed[1]


def mean_variance(noise: Array) -> float:
    """The geometric mean of a covariance's eigenvalues."""
    return math.exp(np.linalg.slogdet(noise)[1] / len(noise))


def streaming(filters: Sequence[Prefilter], width: int) -> Callable[[Array], None]:
    """A function that filters successive (samples, outputs, width) in place, an output a filter."""
    streams = [prefilter.stream(width) for prefilter in filters]

    def advance(rows: Array) -> None:
        for i, stream in enumerate(streams):
            block = rows[:, i].T.copy()
            stream(block)
            rows[:, i] = block.T

    return advance
