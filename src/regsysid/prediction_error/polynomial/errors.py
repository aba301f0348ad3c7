"""The polynomial structure behind output error, ARMAX and Box–Jenkins, for one output."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg.blas import ddot

from regsysid._blocks import blocks
from regsysid._limits import MAX_COEFFICIENTS, check_limit
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.prediction_error.driver import NormalEquations
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.polynomial import loops
from regsysid.prediction_error.polynomial.barrier import barrier, shapes
from regsysid.prediction_error.polynomial.gaps import Gaps
from regsysid.prediction_error.polynomial.orders import Orders
from regsysid.regression.lagged import add_lag_sums
from regsysid.regression.moments import Moments

_NO_SUMS = np.empty((0, 0))


class PolynomialErrors:
    """The prediction errors of one output, as the Gauss–Newton driver takes them.

    θ holds the coefficients, the offset if the record has one, and then each experiment's initial
    state. The loss is the sum of squares, stretched by a ``barrier``.

    Args:
        record: The data, with one output.
        orders: The model's orders and delays.
        skip: How many samples at the start of each experiment don't count; by default as few as
            the orders allow.
        rest: Take every experiment to start from one steady state: that of the "first" inputs, or
            of "unknown" ones. θ then ends with the output there and any unknown inputs, if the
            record has an offset. There are no initial states, and every sample counts.
        band: A filter on the errors. With one, C is taken to be A, so that they are those of a
            free run; the orders must have no C or D of their own.
        bridge: Take the exact likelihood across missing outputs. If not, their filled-in values
            are trusted as lags, which is many times faster.
    """

    def __init__(
        self,
        record: Record,
        orders: Orders,
        skip: int | None = None,
        rest: str | None = None,
        band: Prefilter | None = None,
        bridge: bool = True,
    ) -> None:
        self.bridge = bridge and orders.noise_states > 0 and not band
        self.record, self.orders, self.rest, self.band = record, orders, rest, band
        self.skip = 0 if rest else orders.skip if skip is None else skip
        levels = record.offset * (1 + len(orders.nk) * (rest == "unknown"))
        form = _Form(replace(orders, nc=orders.na) if band else orders, levels, bool(rest))
        parts = [part for part in record.experiments if record.weight[part][self.skip :].any()]
        shared = np.arange(orders.count + levels)
        self.size = len(shared) + len(parts) * form.states
        what = "The number of coefficients and initial states"
        check_limit(what, self.size, MAX_COEFFICIENTS, "Use lower orders or fewer experiments.")

        places = orders.places
        plant, noise = places["f"] + places["a"] * bool(band), places["c"][0]
        self.denominators = [at for at in (*plant, noise) if at.stop > at.start]
        """Where θ holds the polynomials that must be stable."""
        self._barrier = shapes(record, len(parts), rest, plant, noise), orders.count

        own = np.arange(len(shared), self.size).reshape(len(parts), form.states)
        if band:
            shared = np.insert(shared, noise.start, np.arange(orders.na))
        self.runs = [
            _Run(self, form, part, np.concatenate([shared, states]))
            for part, states in zip(parts, own, strict=True)
        ]
        self.samples = sum(run.samples for run in self.runs)
        self.rows = self.samples * (band.power(len(record)) if band else 1.0)

    def loss(self, theta: Array) -> float:
        total = 0.0
        for run in self.runs:
            total += run.loss(theta[run.places])
        self._squares = total
        return total * self.stretch(theta) if math.isfinite(total) else total

    def stretch(self, theta: Array) -> float:
        """The loss over the sum of squares, at a point where the predictor is stable."""
        return math.exp(min(barrier(theta, *self._barrier, 0.0, _NO_SUMS) / self.rows, 100))

    def linearize(self, theta: Array) -> NormalEquations:
        sums = self._summed(_Run.sums)
        total = barrier(theta, *self._barrier, self._squares / (2 * self.rows), sums)
        sums *= math.exp(min(total / self.rows, 100))
        return NormalEquations(sums[:-1, :-1], sums[:-1, -1], self.rows)

    def equation_errors(self) -> NormalEquations:
        """The normal equations of a Steiglitz–McBride step from the latest point."""
        sums = self._summed(lambda run: run.sums(measured=True))
        return NormalEquations(sums[:-1, :-1], sums[:-1, -1], self.rows)

    def coloured(self, noise: Prefilter) -> Array:
        """JᵀΣJ at the latest point, for errors that are white noise through a filter."""
        if self.band:
            noise = Prefilter(noise.sections + self.band.sections)
        return self._summed(lambda run: _products(_filtered(run.blocks(), noise)))[:-1, :-1]

    def folds(self, theta: Array, count: int) -> list[Moments]:
        """The sums over each of several stretches of the record, at the latest point."""
        sums, done = np.zeros((count, self.size + 1, self.size + 1)), 0
        total = sum(len(run.weight) for run in self.runs)
        for run in self.runs:
            for block in run.blocks():
                fold = (done + np.arange(block.shape[1])) * count // total
                done += block.shape[1]
                for k in np.unique(fold):
                    run.add(block[:, fold == k] @ block[:, fold == k].T, sums[k])
        return [Moments(s[:-1, :-1], s[:-1, -1], s[-1, -1], self.rows / count) for s in sums]

    def errors(self) -> Array:
        """The errors at the latest point, (N,): never filtered, and zero where they don't count."""
        errors = np.zeros(len(self.record))
        for run in self.runs:
            errors[run.counted] = run.errors / run.gaps.stretch if run.gaps else run.errors
        return errors

    def _summed(self, own: Callable[["_Run"], Array]) -> Array:
        """[J e]ᵀ[J e], from that of each experiment."""
        if len(self.runs) == 1 and not self.band:
            return own(self.runs[0])
        sums = np.zeros((self.size + 1, self.size + 1))
        for run in self.runs:
            run.add(own(run), sums)
        return sums


class _Form:
    """What the compiled loops need to know of the orders, and where they leave the Jacobian."""

    def __init__(self, orders: Orders, levels: int, at_rest: bool) -> None:
        self.orders, self.at_rest, self.nk = orders, at_rest, np.array(orders.nk, dtype=np.int64)
        self.pad, tops = 2 * max(orders.sizes), [loops.ROWS * (1 + i) for i in range(len(self.nk))]
        transients = [n * (not at_rest) for n in (*orders.nf, orders.noise_states)]
        self.states = sum(transients)
        sizes = [*orders.sizes, levels * (not at_rest), *transients]
        self.edges = np.array([0, *accumulate(sizes)])

        sources = [
            (loops.BY_A, 1),
            *((top + loops.BY_B, 0) for top in tops),
            (loops.BY_C, 1),
            (loops.BY_D, 1),
            *((top + loops.BY_F, 1) for top in tops),
            (loops.ROWS + loops.BY_OFFSET, 0),
            *((top + loops.BY_X, 0) for top in tops),
            (loops.BY_Z, 0),
        ]
        pairs = zip(sources, sizes, strict=True)
        lags = [(row, lag, size) for (row, lag), size in pairs if size]
        by_levels = [loops.BY_Z, *(top + loops.BY_X for top in tops)][: levels * at_rest]
        lags += [(row, 0, 1) for row in (*by_levels, loops.ERROR)]
        self.lags = np.array(lags)
        """The columns of [J e], as the ``Lags`` of the rows of the loops' work."""


class _Run:
    """One experiment. It holds its errors at the latest point, and one block of other signals."""

    def __init__(self, owner: PolynomialErrors, form: _Form, part: slice, places: Ints) -> None:
        record, skip, groups = owner.record, owner.skip, 1 + len(form.nk)
        self.form, self.band, self.places = form, owner.band, places
        self.counted = slice(part.start + skip, part.stop)
        self.weight = np.ascontiguousarray(record.weight[self.counted, 0])
        self.missing = np.flatnonzero(self.weight == 0)
        self.samples = float(len(self.weight) - len(self.missing))
        self.gaps = Gaps(form.orders, self.weight) if owner.bridge and len(self.missing) else None
        self.raw = np.empty(len(self.weight))

        self.levels = np.zeros(groups)
        if owner.rest == "first":
            self.levels[1:] = record.u[0]
        u, y = (np.require(x[part], float, ["C", "W"]) for x in (record.u, record.y))
        self.given = u, y, self.levels
        length = part.stop - part.start
        size = -(-length // len(blocks(length, loops.ROWS * groups, least=1024)))
        work = np.empty((groups, loops.ROWS, form.pad + size))
        self.space, self.signals = (skip, form.pad, work), work.reshape(-1, form.pad + size)
        self.pieces = [
            (start, slice(max(start - skip, 0), max(start + size - skip, 0)))
            for start in range(-(-length % size), length, size)
        ]
        """Each block's first sample, and the errors that it ends with. The last ends the run."""

    def loss(self, theta: Array) -> float:
        form, self.theta = self.form, theta
        if form.at_rest:
            self.levels[: len(theta) - form.orders.count] = theta[form.orders.count :]
        for start, rows in self.pieces:
            if not loops.predict(theta, form.edges, form.nk, *self.given, *self.space, start):
                return math.inf
            self.raw[rows] = self.signals[loops.ERROR, self._lead(rows) :]
        errors = self.errors = self.gaps.bridged(theta, self.raw) if self.gaps else self.raw
        if len(self.missing):
            errors[self.missing] = 0.0
        if self.band:
            errors = self.band(errors, np.array([0, len(errors)]))
        return ddot(errors, errors)

    def sums(self, measured: bool = False) -> Array:
        """[J e]ᵀ[J e] over this experiment's parameters."""
        if self.band or self.gaps:
            return _products(self.blocks(measured))
        sums = np.zeros((len(self.places) + 2,) * 2)
        for rows in self._differentiated(measured):
            add_lag_sums(sums, self.signals, self.form.lags, self._lead(rows))
            if len(self.missing):
                at = self._lead(rows) + np.flatnonzero(self.weight[rows] == 0)
                left_out = self.signals.ravel()[self._origins[:, None] + at]
                sums[:-1, :-1] -= left_out @ left_out.T
        return sums[:-1, :-1].copy()

    def blocks(self, measured: bool = False) -> Iterator[Array]:
        """[J e]ᵀ, (this experiment's parameters + 1, samples), a block of samples at a time."""
        found: Iterator[Array] = map(self._gathered, self._differentiated(measured))
        if self.gaps:
            found = self.gaps.bridged_blocks(self.theta, self.raw, found)
        return _filtered(found, self.band) if self.band else found

    def add(self, own: Array, sums: Array) -> None:
        """Add this experiment's sums to those over all parameters."""
        places = np.append(self.places, len(sums) - 1)
        np.add.at(sums, (places[:, None], places), own)

    def _differentiated(self, measured: bool) -> Iterator[slice]:
        """Fill in the signals of J for one block after another."""
        model = self.theta, self.form.edges, self.form.nk
        for start, rows in self.pieces:
            if len(self.pieces) > 1:
                loops.predict(*model, *self.given, *self.space, start)
            loops.differentiate(*model, self.form.at_rest, measured, *self.space, start)
            if rows.stop:
                yield rows

    def _lead(self, rows: slice) -> int:
        """How many of a block's samples come before these errors."""
        return int(self.signals.shape[1] - (rows.stop - rows.start))

    @cached_property
    def _origins(self) -> Ints:
        """Where each column of [J e] would begin in the flattened signals, with no lead."""
        length, lags = self.signals.shape[1], self.form.lags.tolist()
        return np.array([row * length - lag - k for row, lag, size in lags for k in range(size)])

    def _gathered(self, rows: slice) -> Array:
        weight = self.weight[rows]
        windows = sliding_window_view(self.signals.ravel(), len(weight))
        block: Array = windows[self._origins + self._lead(rows)]
        if len(self.missing) and not self.gaps:
            block *= weight
        return block


def _products(blocks: Iterator[Array]) -> Array:
    return np.asarray(sum(block @ block.T for block in blocks))


def _filtered(blocks: Iterator[Array], prefilter: Prefilter) -> Iterator[Array]:
    advance = None
    for block in blocks:
        advance = advance or prefilter.stream(len(block))
        advance(block)
        yield block
