"""Ljung and Chen's second example: an impulse response under low-pass input."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.linalg import toeplitz
from scipy.signal import butter, lfilter

import regsysid as rs
from regsysid._charts import Chart, Panel, Series, band
from regsysid._text import Table
from regsysid._types import Array
from regsysid.studies import summaries
from regsysid.studies.systems import SETTLING
from regsysid.studies.trials import Measurements, Presentation, Study, Trial, generator

SAMPLES, SNR, LAGS = 1000, 400, 50
SYSTEM = [0.02008, 0.04017, 0.02008], [1, -1.561, 0.6414]
TRUTH = lfilter(*SYSTEM, np.eye(1, LAGS)[0])
_LAG = np.arange(float(LAGS))
_SETTING = "Estimators"
_METHODS = {
    "LS 13": (13, None),
    "LS 50": (LAGS, None),
    "Ridge, λ = 1": (LAGS, rs.Penalty(1.0)),
    "Ridge, tuned": (LAGS, "ridge"),
    "TC": (LAGS, "TC"),
}
_SHAPES = {"Ridge": np.eye(LAGS), "TC with decay 0.8": 0.8 ** np.maximum.outer(_LAG, _LAG)}
"""R⁻¹ of each penalty λ·θᵀRθ that is swept."""
_WEIGHTS = np.logspace(-4, 3, 8)


class Case:
    """The seed's input, which all runs share as the MSE formula assumes, with a run's own noise."""

    def __init__(self, seed: int, run: int) -> None:
        u = lfilter(*butter(2, 0.25), generator(seed).normal(size=SETTLING + SAMPLES))
        y = lfilter(*SYSTEM, u)[SETTLING:]
        self.variance = y.var() / SNR
        noise = generator(seed, run).normal(0, np.sqrt(self.variance), SAMPLES)
        self.data = rs.Data(u=u[SETTLING:], y=y + noise)

    def model(self, nb: int, prior: Any) -> Any:
        return rs.fir(self.data, nb, 0, prior, offset=False, outliers="keep")

    def measure(self, nb: int, prior: Any) -> dict[str, Any]:
        estimate = self.model(nb, prior).impulse(LAGS).value
        error = np.sum((estimate - TRUTH) ** 2)
        return {"fit": summaries.fit(TRUTH, estimate), "error²": error, "estimate": estimate}

    def by_oracle(self) -> dict[str, Any]:
        """Least squares with the number of coefficients, up to 25, that fits the truth best."""
        fits = (self.measure(nb, None) | {"nb": nb} for nb in range(1, 26))
        return max(fits, key=lambda figures: figures["fit"])

    def mse(self, covariance: Array, truth: Array = TRUTH) -> float:
        """The trace of the slides' MSE matrix under the prior Π."""
        regressors = toeplitz(self.data.u[LAGS - 1 :], self.data.u[LAGS - 1 :: -1])
        gram = regressors.T @ regressors
        return float(rs.mse_matrix(gram, covariance, truth, self.variance).trace())

    def formula(self, shape: Array, weight: float) -> list[float]:
        """Bias², variance and MSE under a penalty."""
        total, variance = (self.mse(self.variance / weight * shape, x) for x in (TRUTH, 0 * TRUTH))
        return [total - variance, variance, total]


def trials(seed: int, run: int) -> Iterator[Trial]:
    """The estimators, and the sweep of each penalty."""
    case = Case(seed, run)
    for name, method in _METHODS.items():
        yield Trial(_SETTING, name, partial(case.measure, *method))
    yield Trial(_SETTING, "LS, oracle's nb", case.by_oracle)
    for (name, shape), weight in product(_SHAPES.items(), _WEIGHTS):
        penalty = rs.Penalty(weight, np.linalg.inv(shape))
        yield Trial(name, f"λ = {weight:g}", partial(case.measure, LAGS, penalty))


def _monte_carlo(measured: Measurements, setting: str, method: str) -> list[float]:
    """Bias², variance and MSE. A bias is NaN if the scatter of the runs' mean hides it."""
    found = [row.figures["estimate"] for row in measured.of(setting, method) if not row.error]
    total = summaries.mean(measured.values(setting, method, "error²"))
    variance = float(np.var(found, axis=0, ddof=1).sum()) if len(found) > 1 else np.nan
    bias = total - variance
    return [bias if bias * len(found) > 10 * variance else np.nan, variance, total]


def present(measured: Measurements) -> Presentation:
    """The estimates of the first run, and the trade-off by the formula and over the runs."""
    case = Case(measured.seed, 0)
    bound = case.mse(np.outer(TRUTH, TRUTH))
    parts = ["Bias²", "Variance", "MSE"]
    errors = [[name, *_monte_carlo(measured, _SETTING, name)] for name in _METHODS]
    sweep = [
        [name, w, *case.formula(shape, w), *_monte_carlo(measured, name, f"λ = {w:g}")]
        for (name, shape), w in product(_SHAPES.items(), _WEIGHTS.tolist())
    ]
    tables = {
        "Fit of the impulse response, in percent": summaries.spread(
            measured.within(_SETTING), "fit", ["nb"]
        ),
        "Errors of the impulse response": Table(
            ["Method", *parts], [*errors, ["The bound, at Π = θ₀θ₀ᵀ", None, None, bound]]
        ),
        "The formula beside Monte Carlo": Table(
            ["Penalty", "λ", *parts, *(f"{part} of the runs" for part in parts)], sweep
        ),
    }
    panels = [_trade_off(measured, case, name, bound) for name in _SHAPES]
    caption = "Lines follow the slides' formula, and rings are measured over the runs."
    trade_off = Chart("Bias and variance of FIR 50", [panels], caption)
    return Presentation(tables, {"estimates": _estimates(case), "trade-off": trade_off})


def _trade_off(measured: Measurements, case: Case, name: str, bound: float) -> Panel:
    weights = np.geomspace(_WEIGHTS[0], _WEIGHTS[-1], 57)
    formula = np.array([case.formula(_SHAPES[name], weight) for weight in weights])
    runs = np.array([_monte_carlo(measured, name, f"λ = {weight:g}") for weight in _WEIGHTS])
    series = [
        Series(weights, np.full(len(weights), bound), "Bound at Π = θ₀θ₀ᵀ", "dashed", colour=3)
    ]
    for k, part in enumerate(("Bias²", "Variance", "MSE")):
        series += [Series(weights, formula[:, k], part, colour=k)]
        series += [Series(_WEIGHTS, runs[:, k], style="rings", colour=k)]
    limits = bound / 3, 3 * formula.max()
    return Panel(series, "λ", title=name, log_x=True, log_y=True, y_limits=limits)


def _estimates(case: Case) -> Chart:
    panels = []
    for name in ("LS 13", "LS 50", "Ridge, λ = 1", "TC"):
        g = case.model(*_METHODS[name]).impulse(LAGS)
        estimate = Series(_LAG, g.value, "Estimate", band=band(g.value, g.std))
        title = f"{name}: fit {summaries.fit(TRUTH, g.value):.1f} %"
        panels.append(
            Panel([Series(_LAG, TRUTH, "True", measured=True), estimate], "Lag", title=title)
        )
    return Chart("The first run's impulse responses", [panels[:2], panels[2:]], "With 95 % bands.")


STUDY = Study(
    "Does a prior fill in what a low-pass input leaves out?",
    """
    The slides' second-order system has white noise on its output, at a variance ratio of 400. They
    state neither the record's length nor the input's filter: here there are 1,000 samples of unit
    white noise through a second-order Butterworth filter at a quarter of the Nyquist frequency.
    All runs share that input, and draw their own noise.

    Least squares with 13 and 50 coefficients, and with the number that an oracle picks, is compared
    with ridge and TC on 50. Two fixed penalties are then swept, to hold the slides' MSE formula
    against the runs.
    """,
    trials,
    present,
)
