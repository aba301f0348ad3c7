"""Ljung and Chen's first example: regularized ARX against state space, on order-30 systems."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

import regsysid as rs
from regsysid._charts import Chart, Panel, Series, band
from regsysid._errors import quietly
from regsysid._text import Table
from regsysid.studies import summaries, systems
from regsysid.studies.trials import Measurements, Presentation, Study, Trial, generator

SAMPLES, NOISE_VARIANCE, LAGS = 210, 0.1, 100
ORDERS = (*range(1, 13), 14, 16, 20, 25, 30)
_PLAIN: dict[str, Any] = {"offset": False, "outliers": "keep"}
_SETTING = "Order 30"
_SLIDES = {"SS, AIC": 79.42, "SS, oracle": 82.95, "ARX, TC": 83.55, "Reduced to 7": 83.56}


class Case:
    """A random system, its record, and the models of it, which are fitted when asked for."""

    def __init__(self, seed: int, run: int) -> None:
        rng = generator(seed, run)
        self.g = systems.random_system(rng)
        self.h = systems.random_noise_model(rng, self.g)
        u, e = rng.normal(size=(2, systems.SETTLING + SAMPLES))
        y = self.g.run(u) + np.sqrt(NOISE_VARIANCE) * self.h.run(e)
        self.data = rs.Data(u=u, y=y)[systems.SETTLING :]

    @cached_property
    def state_spaces(self) -> dict[int, Any]:
        """A prediction-error model of each order. Its doubts about high orders are expected."""
        with quietly():
            return {order: rs.state_space(self.data, order, nk=1, **_PLAIN) for order in ORDERS}

    @cached_property
    def regularized(self) -> Any:
        return rs.arx(self.data, na=5, nb=60, nk=0, prior="TC", **_PLAIN)

    def fits(self, model: Any) -> dict[str, float]:
        """Of the first impulse-response coefficients of G and of H, in percent."""
        return {
            name: summaries.fit(truth.impulse(LAGS), model.impulse(LAGS, noise=noise).value)
            for name, truth, noise in (("G fit", self.g, False), ("H fit", self.h, True))
        }

    def by_criterion(self, name: str) -> dict[str, float]:
        order = min(ORDERS, key=lambda order: self.state_spaces[order].report.scores[name])
        return self.fits(self.state_spaces[order]) | {"order": order}

    def by_oracle(self) -> dict[str, float]:
        """The best fit of G at any order, and the best of H at any other."""
        fits = {order: self.fits(model) for order, model in self.state_spaces.items()}
        order = max(ORDERS, key=lambda order: fits[order]["G fit"])
        return {**fits[order], "H fit": max(fit["H fit"] for fit in fits.values()), "order": order}


_METHODS: dict[str, Callable[[Case], dict[str, float]]] = {
    "SS, AIC": lambda case: case.by_criterion("aic"),
    "SS, BIC": lambda case: case.by_criterion("bic"),
    "SS, oracle": Case.by_oracle,
    "ARX, TC": lambda case: case.fits(case.regularized),
    "Reduced to 7": lambda case: case.fits(case.regularized.reduce(7)),
}


def trials(seed: int, run: int) -> Iterator[Trial]:
    """The models of one system."""
    case = Case(seed, run)
    return (Trial(_SETTING, name, partial(method, case)) for name, method in _METHODS.items())


def present(measured: Measurements) -> Presentation:
    """The fits over all systems, and the first system as the slides draw theirs."""
    pairs = [(_SETTING, "ARX, TC", other) for other in ("SS, AIC", "SS, BIC", "SS, oracle")]
    pairs += [(_SETTING, "Reduced to 7", other) for other in ("ARX, TC", "SS, oracle")]
    first = [
        [name, fit, *(measured.values(_SETTING, name, f"{part} fit")[0] for part in "GH")]
        for name, fit in _SLIDES.items()
    ]
    tables = {
        "Fit of G, in percent": summaries.spread(measured, "G fit", ["order"]),
        "Fit of H, in percent": summaries.spread(measured, "H fit"),
        "Paired differences in the fit of G": summaries.differences(measured, "G fit", pairs),
        "Paired differences in the fit of H": summaries.differences(measured, "H fit", pairs[:3]),
        "The first system": Table(["Method", "The slides' G fit", "G fit", "H fit"], first),
    }
    boxes = [summaries.method_boxes(measured, _SETTING, f"{part} fit", part) for part in "GH"]
    case = Case(measured.seed, 0)
    order = measured.values(_SETTING, "SS, AIC", "order")[0]
    charts = {
        "fits": Chart(
            "Fits to the true impulse responses, in percent", [boxes], "Higher is better."
        ),
        "record": replace(case.data.chart(), title="The first system's record"),
        "impulse": _impulses(case, order),
        "bode": _bode(case),
    }
    return Presentation(tables, charts)


def _impulses(case: Case, order: float) -> Chart:
    models = {"ARX [5 60 0], TC": case.regularized}
    if order in ORDERS:
        model = rs.state_space(case.data, int(order), nk=1, **_PLAIN)
        models[f"State space, AIC's order {order:.0f}"] = model
    lags, panels = np.arange(60.0), []
    for name, truth, noise in (("G", case.g, False), ("H", case.h, True)):
        lines = [
            Series(lags, m.impulse(60, noise=noise).value, label) for label, m in models.items()
        ]
        true = Series(lags, truth.impulse(60), "True", measured=True)
        panels.append(Panel([true, *lines], "Lag", title=name))
    return Chart("The first system's impulse responses", [panels])


def _bode(case: Case) -> Chart:
    w = np.geomspace(0.05, np.pi, 300)
    truth, magnitudes, phases = case.g.frequency(w), [], []
    for colour, order in enumerate((10, 30)):
        response = rs.arx(case.data, order, order, 1, prior=None, **_PLAIN).bode(w)
        true_phase = np.unwrap(np.angle(truth))
        phase = np.degrees(true_phase + np.angle(response.value / truth))
        line = Series(w, response.magnitude, f"ARX {order}", colour=colour)
        true = Series(w, np.abs(truth), "True", measured=True)
        shown = [true, replace(line, band=band(response.magnitude, response.magnitude_std))]
        magnitudes.append(Panel(shown, "", "Magnitude", f"ARX {order}", log_x=True, log_y=True))
        line = replace(line, y=phase, band=band(phase, np.degrees(response.phase_std)))
        shown = [replace(true, y=np.degrees(true_phase)), line]
        phases.append(Panel(shown, "Frequency (rad/sample)", "Phase (°)", log_x=True))
    caption = "With 95 % bands. The higher order has the less bias, and the wider band."
    return Chart("The first system's G by least-squares ARX", [magnitudes, phases], caption)


STUDY = Study(
    "Does regularized ARX beat state space on a short record?",
    """
    Each run draws y = G·u + H·e of order 30, with poles spread over the disc of radius 0.95 and an
    impulse response of unit energy. It records 210 samples with white u of variance 1 and e of
    variance 0.1. The slides' own system and data aren't available.

    State-space models of orders 1 to 12, 14, 16, 20, 25 and 30 are fitted by prediction error. AIC
    and BIC each pick one, and the oracle picks the best for G and the best for H. ARX [5 60 0] has
    the TC prior, tuned by evidence, and is then reduced to order 7. Fits are of the first 100 lags.
    """,
    trials,
    present,
)
