"""The polynomial structure behind output error, ARMAX and Box–Jenkins, for one output."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np
from scipy.linalg.blas import ddot

from regsysid._limits import MAX_COEFFICIENTS, check_limit
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.prediction_error.driver import NormalEquations
from regsysid.prediction_error.filters import barrier, shifted_sums
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.polynomial import loops
from regsysid.prediction_error.polynomial.gaps import Gaps
from regsysid.prediction_error.polynomial.orders import Orders
from regsysid.regression.moments import Moments

_BLOCK = 2048
"""Samples of the Jacobian that are held at a time."""
_WEIGHT = 2.0
"""Of the barrier. The likelihood has 1, but short records give better models with more."""
_MEMORIES, _MEMORIES_AT_REST = 30, 4
"""The barrier fades for poles whose memory fits into an experiment more often than this."""


class PolynomialErrors:
    """The prediction errors of one output, as the Gauss–Newton driver takes them.

    θ holds the coefficients, the offset if the record has one, and then each experiment's initial
    state. With that state fitted, a pole of the predictor on the unit circle would be a free
    sinusoid, so the sum of squares often falls all the way to that edge. The likelihood with the
    state integrated out has no such minima. The loss has its form: the sum of squares times
    exp(barrier/N), where the barrier is the log-determinant of the state's regressors.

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
        self.shared = orders.count + levels
        self.form = _Form(replace(orders, nc=orders.na) if band else orders, levels, bool(rest))
        parts = [part for part in record.experiments if record.weight[part][self.skip :].any()]
        self.size = self.shared + len(parts) * self.form.states
        what = "The number of coefficients and initial states"
        check_limit(what, self.size, MAX_COEFFICIENTS, "Use lower orders or fewer experiments.")

        places = orders.places
        held = [*places["f"], *places["a" if band else "c"]]
        self.denominators = [at for at in held if at.stop > at.start]
        """Where θ holds the polynomials that must be stable."""

        # A pole of F may be an integrator's, so its barrier levels off at the record's length.
        fading = len(parts) / len(record)
        inner = max(1 - fading * (_MEMORIES_AT_REST if rest else _MEMORIES), 0.9)
        self._barriers = []
        for at, is_noise in zip(held, [False] * len(orders.nf) + [not band], strict=True):
            outer = 1.0 if is_noise else max(1 - fading / 3, 0.99)
            state = _WEIGHT * len(parts) * (is_noise or not rest)
            level = _WEIGHT * record.offset * (is_noise or rest != "first")
            if (size := at.stop - at.start) and state + level:
                shape = outer, inner, state, level
                self._barriers.append((at, shape, np.zeros((size, size + 1))))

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
        self._squares = total
        return total * self.stretch(theta) if math.isfinite(total) else total

    def stretch(self, theta: Array) -> float:
        """The loss over the sum of squares, at a point where the predictor is stable."""
        total = 0.0
        for at, shape, slopes in self._barriers:
            total += barrier(theta[at], *shape, slopes)
        self._stretch = math.exp(min(total / self.rows, 100))
        return self._stretch

    def linearize(self, theta: Array) -> NormalEquations:
        sums = self._sums(_Run.sums)
        for at, _, slopes in self._barriers:
            slopes = slopes * (self._squares / (2 * self.rows))
            sums[at, at] += slopes[:, :-1]
            sums[at, -1] += slopes[:, -1]
        sums *= self._stretch
        return NormalEquations(sums[:-1, :-1], sums[:-1, -1], self.rows)

    def equation_errors(self) -> NormalEquations:
        """The normal equations of a Steiglitz–McBride step from the latest point."""
        sums = self._sums(lambda run: run.sums(measured=True))
        return NormalEquations(sums[:-1, :-1], sums[:-1, -1], self.rows)

    def coloured(self, noise: Prefilter) -> Array:
        """JᵀΣJ at the latest point, for errors that are white noise through a filter."""
        if self.band:
            noise = Prefilter(noise.sections + self.band.sections)
        return self._sums(lambda run: _products(_filtered(run.blocks(), noise)))[:-1, :-1]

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

    def _sums(self, own: Callable[["_Run"], Array]) -> Array:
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
        transients = [n * (not at_rest) for n in (*orders.nf, orders.noise_states)]
        self.states = sum(transients)
        sizes = [*orders.sizes, levels * (not at_rest), *transients]
        self.edges = np.array([0, *accumulate(sizes)])
        self.pad = max([*orders.sizes, *(self.nk + orders.nb).tolist()]) + 1
        self.offset_is_inner = bool(transients[0])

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
        ]
        pairs = zip(sources, sizes, strict=True)
        columns = [(row, lag + k) for (row, lag), size in pairs for k in range(size)]
        self.level_rows = [loops.BY_OFFSET, *(top + loops.BY_X for top in tops)][: levels * at_rest]
        columns += [(row, 0) for row in (*self.level_rows, loops.ERROR)]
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
        self.missing = np.flatnonzero(self.weight == 0)
        self.is_whole = not len(self.missing)
        self.gaps = Gaps(form.orders, self.weight) if owner.bridge and not self.is_whole else None

        length, inputs = form.pad + part.stop - part.start, len(form.nk)
        self.first = form.pad + owner.skip
        self.u, self.y = np.zeros((inputs, length)), np.zeros(length)
        self.centred = self.y[form.pad :], *self.u[:, form.pad :]
        self.measured = record.y[part, 0], *record.u[part].T
        self._centre([0.0, *record.u[0] * (owner.rest == "first")])
        self.work = np.zeros((loops.SHARED_ROWS + loops.INPUT_ROWS * inputs, length))
        self.given = self.u, self.y, self.first, form.offset_is_inner
        signals = form.signals, form.measured_signals
        self.starts = [rows * length + self.first - form.lags for rows in signals]
        self.raw = self.work[loops.ERROR, self.first :]

    def loss(self, theta: Array) -> float:
        form, self.theta = self.form, theta
        if form.at_rest:
            self._centre(theta[form.orders.count :])
        if not loops.predict(theta, form.edges, form.nk, *self.given, self.work):
            return math.inf
        if self.gaps:
            errors = self.errors = self.gaps.bridged(theta, self.raw)
        else:
            errors = self.errors = self.raw if self.is_whole else self.raw * self.weight
        if self.band:
            errors = self.band(errors, np.array([0, len(errors)]))
        return ddot(errors, errors)

    def sums(self, measured: bool = False) -> Array:
        """[J e]ᵀ[J e] over this experiment's parameters."""
        if self.band or self.gaps or len(self.missing) > _BLOCK:
            return _products(self.blocks(measured))
        starts, count = self._differentiated(measured), len(self.weight)
        sums = np.zeros((len(starts), len(starts)))
        for done in range(0, count, _BLOCK):
            shifted_sums(self.work.ravel()[done:], starts, min(count - done, _BLOCK), sums)
        if not self.is_whole:
            left_out = self.work.ravel()[starts[:, None] + self.missing]
            sums -= left_out @ left_out.T
        return sums

    def blocks(self, measured: bool = False) -> Iterator[Array]:
        """[J e]ᵀ, (this experiment's parameters + 1, samples), a block of samples at a time."""
        blocks = self._shifted(self._differentiated(measured))
        if self.gaps:
            blocks = self.gaps.bridged_blocks(self.theta, self.raw, blocks)
        return _filtered(blocks, self.band) if self.band else blocks

    def add(self, own: Array, sums: Array) -> None:
        """Add this experiment's sums to those over all parameters."""
        places = np.append(self.places, len(sums) - 1)
        np.add.at(sums, (places[:, None], places), own)

    def _centre(self, levels: Iterable[float]) -> None:
        """Take the output, and as many inputs as there are further levels, about those levels."""
        for own, measured, level in zip(self.centred, self.measured, levels, strict=False):
            np.subtract(measured, level, out=own)

    def _differentiated(self, measured: bool) -> Ints:
        """Fill in the signals of J, and tell where in ``work`` each column of [J e] begins."""
        form = self.form
        loops.differentiate(self.theta, form.edges, *self.given, self.work)
        if form.level_rows:
            levels = len(form.level_rows)
            loops.differentiate_by_levels(self.theta, form.edges, form.nk, levels, self.work)
        return self.starts[measured]

    def _shifted(self, starts: Ints) -> Iterator[Array]:
        for done in range(0, len(self.weight), _BLOCK):
            weight = self.weight[done : done + _BLOCK]
            shape = self.work.size - len(weight) + 1, len(weight)
            block = np.ndarray(shape, float, self.work, 0, (8, 8))[starts + done]
            if not (self.is_whole or self.gaps):
                block *= weight
            yield block


def _products(blocks: Iterator[Array]) -> Array:
    return np.asarray(sum(block @ block.T for block in blocks))


def _filtered(blocks: Iterator[Array], prefilter: Prefilter) -> Iterator[Array]:
    advance = None
    for block in blocks:
        advance = advance or prefilter.stream(len(block))
        advance(block)
        yield block
