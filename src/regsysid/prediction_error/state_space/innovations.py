"""The errors of state-space predictors on one record, and the sums of their derivatives.

The errors are linear in each experiment's first state and in the operating point. Those are solved
for at every system, and projected out of the Jacobian (variable projection), so a search sees the
model's own parameters alone. The Jacobian is summed a stretch at a time, and never held whole.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.state_space.columns import Columns, Layout

EXACT = 1e-26
"""An error variance this small, on signals of unit variance, is rounding."""
_STRETCH = 2**15
"""Numbers of the Jacobian that are held at a time, so that they stay in the cache."""


class Point(NamedTuple):
    """What each experiment runs from: (experiments, ·) first states and operating points."""

    x0: Array
    u0: Array
    y0: Array


@dataclass(frozen=True)
class Run:
    """A system's best run over the record.

    Attributes:
        errors: y − ŷ, (samples, outputs); zero where a sample doesn't count.
        loss: Their weighted sum of squares.
    """

    system: StateSpace
    layout: Layout
    point: Point
    errors: Array
    loss: float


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
        self._spans = [(e.start, e.stop) for e in record.experiments if e.stop - e.start > skip]
        self.seen = record.weight > 0
        for experiment in record.experiments:
            self.seen[experiment][:skip] = False
        self.counts = np.array([np.count_nonzero(column) for column in self.seen.T])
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
        starts = [first for first, _ in self._spans]
        self._first_inputs = record.u[starts] * at_rest * record.offset
        self.share = band.power(len(record)) if band else 1.0
        self._weigh(np.eye(len(self.counts)))

    def weighted(self, noise: Array) -> Self:
        """The same errors, weighted by the inverse of a covariance scaled to a determinant of 1."""
        other = copy(self)
        other._weigh(noise)
        return other

    def _weigh(self, noise: Array) -> None:
        self.noise = noise
        self.variance = float(np.exp(np.linalg.slogdet(noise)[1] / len(noise)))
        pairs = self._masks[:, :, None] & self._masks[:, None, :]
        roots = np.linalg.cholesky(np.where(pairs, noise / self.variance, np.eye(len(noise))))
        self._whiteners = np.ascontiguousarray(np.linalg.inv(roots) * pairs)

    def covariance(self, errors: Array) -> Array:
        """The errors' covariance, positive definite. Correlations need enough complete samples."""
        size = np.sqrt(np.einsum("ti,ti->i", errors, errors) / self.counts + EXACT)
        correlation = np.eye(len(size))
        if len(size) > 1 and len(whole := errors[self._patterns == 0]) >= 10 * len(size):
            products = whole.T @ whole / len(whole) + EXACT * correlation
            root = np.sqrt(products.diagonal())
            correlation = (products / np.outer(root, root) + 1e-10 * correlation) / (1 + 1e-10)
        return correlation * np.outer(size, size)

    def nuisance(self, system: StateSpace) -> int:
        """How many first states and offsets are fitted."""
        levels = len(self.counts) * self.record.offset
        if self.at_rest:
            return levels * len(self._spans)
        return levels + system.order * len(self._spans)

    def rows(self, system: StateSpace) -> float:
        """How many independent errors are left for the parameters."""
        return max(self.share * float(self.counts.sum() - self.nuisance(system)), 1.0)

    def run(self, system: StateSpace) -> Run:
        """The errors from the first states and the operating point that make them least."""
        count, (ny, nu), u0 = len(self._spans), system.shape, self._first_inputs
        point = Point(np.zeros((count, system.order)), u0, np.zeros((count, ny)))
        errors = np.zeros(self._y.shape)
        with np.errstate(all="ignore"):
            layout = Layout.of(system, self.record.offset, self.at_rest)
            columns = layout.columns()
            sums = self._sums(columns, point)
            if not np.isfinite(sums).all():
                return Run(system, layout, point, errors, np.inf)
            steps = -columns.projections(sums)[:, :-1, 0]
            moves = steps[:, : layout.offsets.shape[1]] @ layout.offsets.T
            x0 = point.x0 if self.at_rest else steps[:, -system.order :]
            point = Point(x0, u0 + moves[:, :nu], moves[:, nu:])
            stretches = self._stretches(layout.bare(), point, errors)
            loss = sum(float(np.vdot(rows, rows)) for _, _, rows in stretches)
        return Run(system, layout, point, errors, loss)

    def sums(self, run: Run, tangent: Array) -> Array:
        """[J e]ᵀ[J e], for the parameters that move ``system.vector`` by ``tangent``'s columns."""
        columns = run.layout.columns(tangent)
        sums = self._sums(columns, run.point)
        maps = columns.projections(sums)
        return np.sum(maps.transpose(0, 2, 1) @ sums @ maps, axis=0)

    def projected(self, run: Run, tangent: Array) -> Iterator[tuple[int, int, Array]]:
        """[J e] itself, by stretches: the experiment, the first sample, and (·, outputs, p + 1)."""
        columns = run.layout.columns(tangent)
        maps = columns.projections(self._sums(columns, run.point))
        for number, first, rows in self._stretches(columns, run.point):
            yield number, first, np.tensordot(rows, maps[number], 1)

    def _sums(self, columns: Columns, point: Point) -> Array:
        width = columns.S.shape[1] + 1
        sums = np.zeros((len(self._spans), width, width))
        for number, _, rows in self._stretches(columns, point):
            flat = rows.reshape(-1, width)
            sums[number] += flat.T @ flat
        return sums

    def _stretches(
        self, columns: Columns, point: Point, errors: Array | None = None
    ) -> Iterator[tuple[int, int, Array]]:
        from regsysid.prediction_error.state_space.sensitivity import sweep

        u, shape = self._inputs(columns.lags), (len(self.counts), columns.S.shape[1] + 1)
        length = min(max(_STRETCH // (shape[0] * shape[1]), 128), len(u))
        buffer, spare = np.empty((length, *shape)), np.empty((length, shape[0]))
        for number, (start, stop) in enumerate(self._spans):
            x, S = point.x0[number].copy(), columns.S.copy()
            advance = streaming([self.band] * shape[0], shape[1]) if self.band else None
            for first in range(start + self.skip, stop, length):
                t = slice(first, min(first + length, stop))
                rows = buffer[: t.stop - first]
                signals = u[t] - point.u0[number], self._y[t] - point.y0[number], self.seen[t]
                results = x, S, spare if errors is None else errors[t], rows
                sweep(*columns[:3], *signals, self._whiteners, self._patterns[t], *results)
                # What has decayed would linger as subnormal numbers, which are slow.
                S[np.abs(S) < 1e-150] = 0
                if advance:
                    advance(rows)
                yield number, first, rows

    def _inputs(self, lags: Ints) -> Array:
        if self._delayed[0] != lags.tobytes():
            u = np.array(self.record.u, order="C")
            for start, stop in self._spans:
                for j in np.flatnonzero(lags):
                    given, lag = self.record.u[start:stop, j], min(lags[j], stop - start)
                    u[start : start + lag, j] = given[0] * (self.record.offset or not self.at_rest)
                    u[start + lag : stop, j] = given[: len(given) - lag]
            self._delayed = lags.tobytes(), u
        return self._delayed[1]


def streaming(filters: Sequence[Prefilter], width: int) -> Callable[[Array], None]:
    """A function that filters successive (samples, outputs, width) in place, an output a filter."""
    streams = [prefilter.stream(width) for prefilter in filters]

    def advance(rows: Array) -> None:
        for i, stream in enumerate(streams):
            block = rows[:, i].T.copy()
            stream(block)
            rows[:, i] = block.T

    return advance
