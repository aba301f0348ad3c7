"""The candidates: one model of each kind, with its orders chosen by that kind's own criterion."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regsysid._errors import EstimationError
from regsysid._progress import track
from regsysid._types import Complex, Ints
from regsysid.data.record import Record
from regsysid.estimators.arx import arx_model, made_sound
from regsysid.estimators.from_family import Penalized, model_of
from regsysid.estimators.polynomial import polynomial_model
from regsysid.models.building import linear_model
from regsysid.models.fit_report import FitReport
from regsysid.models.linear import LinearModel
from regsysid.prediction_error.polynomial.fit import PolynomialFit
from regsysid.prediction_error.state_space.black_box import refine
from regsysid.prediction_error.state_space.innovations import Innovations
from regsysid.regression.arx import ArxFit, Fitter, fit_arx
from regsysid.search.arx import choose
from regsysid.search.delay import find_delays
from regsysid.search.feedback import has_feedback
from regsysid.search.ladder import STRUCTURES, Ladder, bic, refit
from regsysid.search.modal import ModalAverage, steps_for
from regsysid.search.state_space.subspace import subspace
from regsysid.selection.linear.findings import hides_feedback
from regsysid.selection.linear.leftovers import diverges

MODAL = "modal average"
_ROWS = 1000
"""A slow record is averaged down to about so many rows for the modal average."""
_SEARCHED = 20_000
"""Orders and weights are chosen on at most so many of those rows."""
_SMOOTH = 0.05
_MARGIN = {False: 30.0, True: 4.0}
"""The gain in BIC that shows a plant to be unstable, without and with feedback."""
_SUITED = 0.7
"""The favour of BJ under feedback, and with several inputs of the kinds in which they share poles.

Poles of its own let an input explain a drift, and a refit that starts from them keeps them.
"""
_COEFFICIENTS = 120
"""In a FIR model, and in each equation of a regularized ARX model with several channels."""


@dataclass(frozen=True)
class Member:
    """A candidate, and how to fit the same structure to another record of the plant.

    ``favour`` is how much it is trusted beforehand, from 0 to 1.
    """

    model: LinearModel
    fit: Callable[[Record], LinearModel]
    favour: float = 0.0

    @property
    def name(self) -> str:
        return self.model.report.method

    @property
    def delays(self) -> Ints:
        """The first lag at which each input reaches any output."""
        return np.broadcast_to(self.model.report.orders["nk"], self.model.system.shape).min(axis=0)


class Survey:
    """A record whose scaling is none, and what all candidates need to know of it.

    Attributes:
        record: The part of it on which they are compared.
        stride: How many samples can be averaged into one at little loss.
    """

    def __init__(self, whole: Record) -> None:
        self.stride = _stride(whole)
        self.record = whole.liveliest(_SEARCHED * self.stride)
        self.is_part = self.record is not whole
        self._several = whole.u.shape[1] > 1
        self.feedback = has_feedback(self.record)
        self.delays = find_delays(self.record)
        with suppress(EstimationError):
            if not self.feedback and _is_doubtful(self.delays, self.record):
                self.delays = np.ones_like(self.delays)
            # Among many channels, some direct term always looks so by chance.
            single = self.delays.size == 1 and not self.feedback
            if single and hides_feedback(self._box_jenkins[0]):
                self.feedback, self.delays = True, np.maximum(self.delays, 1)
                del self._box_jenkins

    def members(self) -> Iterator[Member]:
        """One candidate of each kind that suits the record, and for which it is long enough."""
        kinds: list[Callable[[], Member | None]] = [
            lambda: self._polynomial("BJ", self._box_jenkins),
            lambda: self._polynomial("ARMAX", self._armax),
            self._output_error,
            lambda: self._regression(None),
            lambda: self._regression("TC"),
            self._state_space,
            lambda: self._modal,
            self._finite,
        ]
        for make in track(kinds, "Fitting models"):
            with suppress(EstimationError):
                if member := make():
                    yield member

    def _climbed(self, structure: str, record: Record, delays: Ints) -> list[PolynomialFit]:
        earliest = min(int(self.feedback), delays.min())
        rows = enumerate(delays)
        return [Ladder(record.output(i), row, earliest).climb(structure) for i, row in rows]

    @cached_property
    def _box_jenkins(self) -> list[PolynomialFit]:
        return self._climbed("BJ", self.record, self.delays)

    @cached_property
    def _armax(self) -> list[PolynomialFit]:
        return self._climbed("ARMAX", self.record, self.delays)

    @cached_property
    def is_unstable(self) -> bool:
        """Whether an unstable model predicts an output far better than the best stable one."""
        with suppress(EstimationError):
            pairs, margin = zip(self._armax, self._box_jenkins, strict=True), _MARGIN[self.feedback]
            return any(
                diverges(one.system.plant(), self.record) and bic(one) + margin < bic(other)
                for one, other in pairs
            )
        return False

    def _output_error(self) -> Member | None:
        """It fits the free run itself, which pays where no linear model is right."""
        white = not any(fit.orders.noise_states for fit in self._box_jenkins)
        if self.feedback or self._several or white:
            return None
        return self._polynomial("OE", self._climbed("OE", self.record, self.delays))

    def _polynomial(self, structure: str, found: list[PolynomialFit]) -> Member:
        names = sorted({*STRUCTURES[structure][0], *STRUCTURES[structure][1], "nk"})
        orders = {name: [getattr(fit.orders, name) for fit in found] for name in names}

        def fit(record: Record) -> LinearModel:
            whole = len(record) >= len(self.record)
            fits = [refit(record.output(i), f, whole) for i, f in enumerate(found)]
            return polynomial_model(record, fits, FitReport.of(record, structure, orders=orders))

        suits = {"BJ": self.feedback and not self._several, "ARMAX": self._several}
        return Member(fit(self.record), fit, _SUITED * suits.get(structure, False))

    @cached_property
    def hedge(self) -> float:
        """Where the data say little, the prior decides: the modal average's share for another's."""
        if self.feedback or self.stride > 1 or self.delays.size > 1 or not self._modal:
            return 0.0
        response = self._modal.model.impulse(int(self.delays.max()) + 100)
        share = 3.5 * np.sum(response.std**2) / (np.sum(response.value**2) + 1e-300)
        return float(min(share, 0.55) * (share > 0.1))

    def _finite(self) -> Member | None:
        return self._regression("TC", finite=True) if self.hedge else None

    def _regression(self, prior: str | None, finite: bool = False) -> Member:
        record, lags = self.record, None
        if prior and (signals := record.u.shape[1] + record.y.shape[1]) > 2:
            lags = max(min(_COEFFICIENTS // signals, int(np.diff(record.bounds).max()) // 4), 2)
        orders = (0, min(len(record), _COEFFICIENTS)) if finite else (lags, lags)
        found = choose(Fitter(record, prior), *orders, self.delays).fit
        shape = found.structure

        def model(record: Record, fit: ArxFit) -> LinearModel:
            return arx_model(record, made_sound(record, fit)[0])

        def fit(record: Record) -> LinearModel:
            return model(record, fit_arx(record, shape.na, shape.nb, shape.nk, prior))

        return Member(model(record, found), fit, _SUITED * (self._several and bool(prior)))

    def _state_space(self) -> Member | None:
        """The subspace estimate of least BIC, refined. One channel has ARMAX in its place."""
        record, nk = self.record, self.delays.min(axis=0)
        (_, inputs), outputs = record.u.shape, record.y.shape[1]
        if inputs == outputs == 1:
            return None
        factored, skip = subspace(record, nk), int(nk.max(initial=1)) - 1
        errors, best = Innovations(record, skip), (math.inf, 0)
        for order in range(1, factored.max_order + 1):
            first = refine(errors, factored.system(order), iterations=0)
            size = order * (inputs + 2 * outputs) * math.log(len(record)) / len(record)
            best = min(best, (outputs * math.log(first.variance + 1e-20) + size, order))
            if order >= best[1] + 3:
                break
        start = factored.system(best[1])
        width = start.order * (inputs + 2 * outputs)
        steps = min(int(1e9 / (len(record) * outputs * width**2)), 20)
        radius = math.inf if self.is_unstable else math.exp(-3 / len(record))

        def fit(record: Record) -> LinearModel:
            found = refine(Innovations(record, skip), start, iterations=steps, radius=radius)
            orders = {"order": start.order, "nk": nk}
            return model_of(Penalized(found, None, {}), "state space", {"orders": orders})

        return Member(fit(record), fit, _SUITED * self._several)

    @cached_property
    def _modal(self) -> Member | None:
        stride, record = self.stride, self.record
        if self.is_part or not steps_for(record, stride):
            return None
        coarse = record.coarse(stride)
        delays = self.delays if stride == 1 else find_delays(coarse)
        poles = [[np.zeros(0, complex)] * len(row) for row in delays]
        with suppress(EstimationError):
            fits = self._box_jenkins if stride == 1 else self._climbed("BJ", coarse, delays)
            delays = np.array([fit.orders.nk for fit in fits])
            poles = [list(_poles(fit, stride)) for fit in fits]
        direct = not (delays.all() and self.delays.all())
        average = ModalAverage.sample(record, stride, (delays - 1) * stride + 1, poles, direct)
        favour = min(len(average.draws[0]) / 65, _SUITED if self.feedback else 1)
        favour /= self.delays.size**0.5
        return Member(_modal_model(average), lambda r: _modal_model(average.refitted(r)), favour)


def _is_doubtful(delays: Ints, record: Record) -> bool:
    """Whether one channel's short delay may be only a slow rise: too long a one costs far more."""
    if delays.size > 1 or not 1 < delays[0, 0] <= 15:
        return False
    reach = min(len(record), _COEFFICIENTS) + delays
    found, usual = (fit_arx(record, 0, reach - nk, nk, "TC").evidence for nk in (delays, 1))
    return usual < found + 8


def _modal_model(average: ModalAverage) -> LinearModel:
    spread, record = average.spread, average.record
    orders = {"modes": round(average.modes, 1), "nk": average.delays}
    report = FitReport.of(record, MODAL, orders=orders)
    return linear_model(
        record, spread.system, report, noise=1.0, entries=spread.entries, factor=spread.factor
    )


def _poles(fit: PolynomialFit, stride: int) -> Iterator[Complex]:
    """Each input's poles, one of each pair, as they are at ``stride`` times the rate."""
    for f in fit.system.f[0]:
        roots = np.roots(np.trim_zeros(f, "b")).astype(complex)
        yield roots[roots.imag >= 0] ** (1 / stride)


def _stride(record: Record) -> int:
    """Double for as long as the outputs' steps from row to row are small, or mostly white noise."""
    stride, coarse = 1, record
    steps = np.diff(coarse.y, axis=0).var(axis=0)
    while len(coarse) > 1.5 * _ROWS and np.diff(coarse.bounds).min() >= 100:
        coarse = coarse.coarse(2)
        before, steps = steps, np.diff(coarse.y, axis=0).var(axis=0)
        noisy = (steps < 0.6 * before) & (steps < coarse.y.var(axis=0))
        if not ((steps < _SMOOTH) | noisy).all():
            break
        stride *= 2
    return stride
