"""The polynomial structure behind output error, ARMAX and Box–Jenkins, for one output."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np
from scipy.linalg.blas import ddot

from regsysid._limits import MAX_COEFFICIENTS, check_limit
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.prediction_error import polynomial_loops as loops
from regsysid.prediction_error.driver import NormalEquations
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.gaps import Gaps
from regsysid.prediction_error.polynomial_orders import Orders
from regsysid.regression.moments import Moments

_BLOCK = 2048
"""Samples of the Jacobian that are held at a time."""


class PolynomialErrors:
    """The prediction errors of one output, as the Gauss–Newton driver takes them.

    θ holds the coefficients, the offset if the record has one, and then each experiment's initial
    state.

    Args:
        record: The data, with one output.
        orders: The model's orders and delays.
        skip: How many samples at the start of each experiment don't count; by default as few as
            the orders allow.
        at_rest: Take the plant to be at rest for the first inputs, which all experiments share.
            Only the noise then has an initial state, and every sample counts.
        band: A filter on the errors. With one, C is taken to be A, so that they are those of a
            free run; the orders must have no C or D of their own.
    """

    def __init__(
        self,
        record: Record,
        orders: Orders,
        skip: int | None = None,
        at_rest: bool = False,
        band: Prefilter | None = None,
    ) -> None:
        self.record, self.orders, self.at_rest, self.band = record, orders, at_rest, band
        self.skip = 0 if at_rest else orders.skip if skip is None else skip
        self.shared = orders.count + record.offset
        self.form = _Form(replace(orders, nc=orders.na) if band else orders, record.offset, at_rest)
        parts = [part for part in record.experiments if record.weight[part][self.skip :].any()]
        self.size = self.shared + len(parts) * self.form.states
        what = "The number of coefficients and initial states"
        check_limit(what, self.size, MAX_COEFFICIENTS, "Use lower orders or fewer experiments.")

        places = orders.places
        held = [*places["f"], *places["a" if band else "c"]]
        self.denominators = [at for at in held if at.stop > at.start]
        """Where θ holds the polynomials that must be stable."""

        shared = np.arange(self.shared)
        if band:
            shared = np.insert(shared, places["c"][0].start, np.arange(orders.na))
        self.runs = []
        for k, part in enumerate(parts):
            own = self.shared + k * self.form.states + np.arange(self.form.states)
            self.runs.append(_Run(self, part, np.append(shared, own)))
        self.samples = sum(run.samples for run in self.runs)
        self.rows = self.samples * (band.power(len(record)) if band else 1.0)

    def loss(self, theta: Array) -> float:
        total = 0.0
        for run in self.runs:
            total += run.loss(theta[run.places])
        return total

    def linearize(self, theta: Array) -> NormalEquations:
        sums = self._sums(_Run.blocks)
        return NormalEquations(sums[:-1, :-1], sums[:-1, -1], self.rows)

    def equation_errors(self) -> NormalEquations:
        """The normal equations of a Steiglitz–McBride step from the latest point."""
        sums = self._sums(lambda run: run.blocks(measured=True))
        return NormalEquations(sums[:-1, :-1], sums[:-1, -1], self.rows)

    def coloured(self, noise: Prefilter) -> Array:
        """JᵀΣJ at the latest point, for errors that are white noise through a filter."""
        if self.band:
            noise = Prefilter(noise.sections + self.band.sections)
        return self._sums(lambda run: _filtered(run.blocks(), noise))[:-1, :-1]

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
            errors[run.counted] = run.errors / (run.gaps.stretch if run.gaps else 1.0)
        return errors

    def _sums(self, blocks: Callable[["_Run"], Iterator[Array]]) -> Array:
        """[J e]ᵀ[J e]."""
        sums = np.zeros((self.size + 1, self.size + 1))
        for run in self.runs:
            own = 0.0
            for block in blocks(run):
                own += block @ block.T
            if len(self.runs) == 1 and not self.band:
                return np.asarray(own)
            run.add(np.asarray(own), sums)
        return sums


class _Form:
    """What the compiled loops need to know of the orders, and where they leave the Jacobian."""

    def __init__(self, orders: Orders, offset: bool, at_rest: bool) -> None:
        self.orders, self.nk = orders, np.array(orders.nk, dtype=np.int64)
        transients = [nf * (not at_rest) for nf in orders.nf]
        self.states = sum(transients) + orders.noise_states
        sizes = [*orders.sizes, int(offset), *transients, orders.noise_states]
        self.edges = np.array([0, *accumulate(sizes)])
        self.pad = max([*orders.sizes, *(self.nk + orders.nb).tolist()]) + 1
        self.offset_is_inner = bool(transients and transients[0])

        tops = [loops.SHARED_ROWS + loops.INPUT_ROWS * i for i in range(len(orders.nk))]
        sources = [
            (loops.BY_A, 1),
            *((top + loops.BY_B, nk) for top, nk in zip(tops, orders.nk, strict=True)),
            (loops.BY_C, 1),
            (loops.BY_D, 1),
            *((top + loops.BY_F, 1) for top in tops),
            (loops.BY_OFFSET, 0),
            *((top + loops.BY_X, 0) for top in tops),
            (loops.BY_Z, 0),
            (loops.ERROR, 0),
        ]
        pairs = zip(sources, [*sizes, 1], strict=True)
        columns = [(row, lag + k) for (row, lag), size in pairs for k in range(size)]
        self.signals, self.lags = np.array(columns).T
        self.measured_signals = self.signals.copy()
        for at in orders.places["f"]:
            self.measured_signals[at] += loops.BY_MEASURED - loops.BY_F


class _Run:
    """One experiment, with its signals at the latest point."""

    def __init__(self, owner: PolynomialErrors, part: slice, places: Ints) -> None:
        record, form = owner.record, owner.form
        self.form, self.band, self.places = form, owner.band, places
        self.counted = slice(part.start + owner.skip, part.stop)
        self.weight = np.ascontiguousarray(record.weight[self.counted, 0])
        self.samples = float(self.weight.sum())
        self.is_whole = self.samples == len(self.weight)
        has_memory = form.orders.noise_states and not owner.band
        self.gaps = Gaps(form.orders, self.weight) if has_memory and not self.is_whole else None

        length, inputs = form.pad + part.stop - part.start, len(form.nk)
        self.first = form.pad + owner.skip
        self.u, self.y = np.zeros((inputs, length)), np.zeros(length)
        self.u[:, form.pad :] = (record.u[part] - record.u[0] * owner.at_rest).T
        self.y[form.pad :] = record.y[part, 0]
        self.work = np.zeros((loops.SHARED_ROWS + loops.INPUT_ROWS * inputs, length))
        self.given = self.u, self.y, self.first, form.offset_is_inner
        self.raw = self.work[loops.ERROR, self.first :]

    def loss(self, theta: Array) -> float:
        form, self.theta = self.form, theta
        if not loops.predict(theta, form.edges, form.nk, *self.given, self.work):
            return math.inf
        if self.gaps:
            errors = self.errors = self.gaps.bridged(theta, self.raw)
        else:
            errors = self.errors = self.raw if self.is_whole else self.raw * self.weight
        if self.band:
            errors = self.band(errors, np.array([0, len(errors)]))
        return ddot(errors, errors)

    def blocks(self, measured: bool = False) -> Iterator[Array]:
        """[J e]ᵀ, (this experiment's parameters + 1, samples), a block of samples at a time."""
        form = self.form
        loops.differentiate(self.theta, form.edges, *self.given, self.work)
        signals = form.measured_signals if measured else form.signals
        blocks = self._shifted(signals * len(self.y) + self.first - form.lags)
        if self.gaps:
            blocks = self.gaps.bridged_blocks(self.theta, self.raw, blocks)
        return _filtered(blocks, self.band) if self.band else blocks

    def add(self, own: Array, sums: Array) -> None:
        """Add this experiment's sums to those over all parameters."""
        places = np.append(self.places, len(sums) - 1)
        np.add.at(sums, (places[:, None], places), own)

    def _shifted(self, starts: Ints) -> Iterator[Array]:
        for done in range(0, len(self.weight), _BLOCK):
            weight = self.weight[done : done + _BLOCK]
            shape = self.work.size - len(weight) + 1, len(weight)
            block = np.ndarray(shape, float, self.work, 0, (8, 8))[starts + done]
            if not (self.is_whole or self.gaps):
                block *= weight
            yield block


def _filtered(blocks: Iterator[Array], prefilter: Prefilter) -> Iterator[Array]:
    advance = None
    for block in blocks:
        advance = advance or prefilter.stream(len(block))
        advance(block)
        yield block
