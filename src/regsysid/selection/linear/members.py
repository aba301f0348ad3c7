"""The candidates: one model of each kind, with its orders chosen by that kind's own criterion."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from regsysid._errors import EstimationError
from regsysid._progress import track
from regsysid._types import Complex, Ints
from regsysid.data.record import Record
from regsysid.estimators.arx import arx_model, made_sound
from regsysid.estimators.from_family import model_of
from regsysid.estimators.polynomial import polynomial_model
from regsysid.models.building import linear_model
from regsysid.models.fit_report import FitReport
from regsysid.models.linear import LinearModel
from regsysid.prediction_error.polynomial.fit import PolynomialFit
from regsysid.prediction_error.state_space.black_box import refine
from regsysid.prediction_error.state_space.innovations import Innovations
from regsysid.regression.arx import ArxFit, Fitter, fit_arx
from regsysid.search.arx import choose
from regsysid.search.criteria import EXACT_VARIANCE
from regsysid.search.delay import find_delays
from regsysid.search.ladder import STRUCTURES, climb, refit
from regsysid.search.modal import ModalAverage, steps_for
from regsysid.search.state_space.subspace import subspace
from regsysid.selection.linear.integrators import diverges
from regsysid.selection.linear.survey import Survey

MODAL = "modal average"
_SUITED = 0.7
"""The favour of BJ under feedback, and with several inputs of the kinds in which they share poles.

Poles of its own let an input explain a drift, and a refit that starts from them keeps them.
"""
_COEFFICIENTS = 120
"""In a FIR model, and in each equation of a regularized ARX model with several channels."""
_EXACT = 1e-12
"""A noise variance that may be a file's rounding, on signals of unit variance."""


@dataclass(frozen=True)
class Member:
    """A candidate.

    Attributes:
        model: Its fit to the survey's record.
        fit: Fits the same structure to another record of the plant.
        favour: How much it is trusted beforehand, from 0 to 1.
        hedge: The share of the modal average's weight that it takes, unless it does much worse.
    """

    model: LinearModel
    fit: Callable[[Record], LinearModel]
    favour: float = 0.0
    hedge: float = 0.0

    @property
    def name(self) -> str:
        return self.model.report.method

    @property
    def delays(self) -> Ints:
        """The first lag at which each input reaches any output."""
        return np.broadcast_to(self.model.report.orders["nk"], self.model.system.shape).min(axis=0)

    @property
    def is_exact(self) -> bool:
        """Whether it leaves no error, with samples to spare.

        A very smooth record is easy to predict one step ahead, so the noise at the output counts.
        """
        model, samples = self.model, self.model.report.samples
        noise = model.noise_covariance.diagonal().max()
        if samples * len(model.y0) - len(model.entries) <= 5 or noise >= _EXACT:
            return False
        colour = model.innovations_form.noise()
        if diverges(colour, samples):
            return bool(noise < EXACT_VARIANCE)
        return bool(noise * np.sum(colour.impulse(colour.memory(samples)) ** 2) < 1e4 * _EXACT)


def candidates(survey: Survey) -> list[Member]:
    """One of each kind that suits the record and that it is long enough for, until one is exact."""
    members: list[Member] = []
    kinds: list[Callable[[], Member | None]] = [
        lambda: _polynomial(survey, "BJ"),
        lambda: _polynomial(survey, "ARMAX"),
        lambda: _output_error(survey),
        lambda: _regression(survey, None, None, None),
        lambda: _regularized(survey),
        lambda: _state_space(survey),
        lambda: _modal(survey),
        lambda: _finite(survey, members),
    ]
    for make in track(kinds, "Fitting models"):
        with suppress(EstimationError):
            if member := make():
                members.append(member)
                if member.is_exact:
                    break
    return members


def _polynomial(survey: Survey, structure: str) -> Member:
    found, several = survey.fits(structure), survey.record.u.shape[1] > 1
    names = sorted({*STRUCTURES[structure][0], *STRUCTURES[structure][1], "nk"})
    orders = {name: [getattr(fit.orders, name) for fit in found] for name in names}

    def fit(record: Record) -> LinearModel:
        whole = len(record) >= len(survey.record)
        fits = [refit(record.output(i), f, whole) for i, f in enumerate(found)]
        return polynomial_model(record, fits, FitReport.of(record, structure, orders=orders))

    suits = {"BJ": survey.feedback and not several, "ARMAX": several}
    return Member(fit(survey.record), fit, _SUITED * suits.get(structure, False))


def _output_error(survey: Survey) -> Member | None:
    """It fits the free run itself, which pays where no linear model is right."""
    white = not any(fit.orders.noise_states for fit in survey.fits("BJ"))
    if survey.feedback or survey.record.u.shape[1] > 1 or white:
        return None
    return _polynomial(survey, "OE")


def _regression(survey: Survey, na: int | None, nb: int | None, prior: str | None) -> Member:
    found = choose(Fitter(survey.record, prior), na, nb, survey.delays).fit
    shape = found.structure

    def model(record: Record, fit: ArxFit) -> LinearModel:
        return arx_model(record, made_sound(record, fit)[0])

    def fit(record: Record) -> LinearModel:
        return model(record, fit_arx(record, shape.na, shape.nb, shape.nk, prior))

    return Member(model(survey.record, found), fit)


def _regularized(survey: Survey) -> Member:
    (outputs, inputs), lags = survey.delays.shape, None
    if inputs + outputs > 2:
        longest = int(np.diff(survey.record.bounds).max())
        lags = max(min(_COEFFICIENTS // (inputs + outputs), longest // 4), 2)
    return replace(_regression(survey, lags, lags, "TC"), favour=_SUITED * (inputs > 1))


def _finite(survey: Survey, others: list[Member]) -> Member | None:
    """Where the data say little the prior decides, so a second prior hedges the modal average's."""
    modal = next((member for member in others if member.name == MODAL), None)
    if survey.feedback or survey.stride > 1 or survey.delays.size > 1 or not modal:
        return None
    response = modal.model.impulse(survey.delays.item() + 100)
    share = 3.5 * np.sum(response.std**2) / (np.sum(response.value**2) + 1e-300)
    if not share > 0.1:
        return None
    member = _regression(survey, 0, min(len(survey.record), _COEFFICIENTS), "TC")
    return replace(member, hedge=float(min(share, 0.55)))


def _state_space(survey: Survey) -> Member | None:
    """The subspace estimate of least BIC, refined. One channel has ARMAX in its place."""
    record, nk = survey.record, survey.delays.min(axis=0)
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
    radius = math.inf if survey.is_unstable else math.exp(-3 / len(record))

    def fit(record: Record) -> LinearModel:
        found = refine(Innovations(record, skip), start, iterations=steps, radius=radius)
        orders = {"order": start.order, "nk": nk}
        return model_of(found, "state space", {"orders": orders})

    return Member(fit(record), fit, _SUITED * (inputs > 1))


def _modal(survey: Survey) -> Member | None:
    stride, record = survey.stride, survey.record
    if survey.is_part or not steps_for(record, stride):
        return None
    coarse = record.coarse(stride)
    delays = survey.delays if stride == 1 else find_delays(coarse)
    poles = [[np.zeros(0, complex)] * len(row) for row in delays]
    with suppress(EstimationError):
        fits = survey.fits("BJ") if stride == 1 else climb(coarse, "BJ", delays, survey.feedback)
        delays = np.array([fit.orders.nk for fit in fits])
        poles = [list(_poles(fit, stride)) for fit in fits]
    direct = not (delays.all() and survey.delays.all())
    average = ModalAverage.sample(record, stride, (delays - 1) * stride + 1, poles, direct)
    favour = min(len(average.draws[0]) / 65, _SUITED if survey.feedback else 1) / delays.size**0.5
    return Member(_modal_model(average), lambda r: _modal_model(average.refitted(r)), favour)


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
