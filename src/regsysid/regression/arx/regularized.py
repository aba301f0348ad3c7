"""One equation under tuned priors, with its unknown start, and with coloured noise whitened."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from regsysid.regression.arx.bands import error_factor
from regsysid.regression.arx.equation import Centred, Equation, Estimate
from regsysid.regression.arx.start import Head, Start
from regsysid.regression.engine import Layout, Tuned, tune

COLOUR_ORDER = 4
"""The highest order of the autoregression that describes the noise of a FIR model."""
_COLOUR_ROUNDS = 25
_SLIGHT = 0.2
_MOST_ROUNDS = 12
_SETTLED = 2.5
"""The rounds end when the ratio of signal to noise changes by less than this factor."""


class _Fit(NamedTuple):
    equation: Equation
    start: Start
    head: Head
    centred: Centred
    tuned: Tuned

    @property
    def evidence(self) -> float:
        return self.tuned.evidence + self.centred.log_determinant


def regularize(
    equation: Equation, layout: Layout, tuning: str, starts: Sequence[Start]
) -> Estimate:
    """Estimate an equation under the likeliest account of its noise and of what preceded it."""
    # A rough fit: to the body if that is long enough, or else with the past at its mean.
    head = None if sum(equation.rows) > max(equation.size, 10) else starts[0].head(equation.output)
    pilot = tune(equation.centred(head).moments, layout, tolerance=1.0 + len(layout.blocks))
    fits = [_refine(equation, starts[0], pilot)]
    # A step may lie in the first rows, where the pilot didn't see it.
    fits += [_refine(equation, start, pilot, afresh=True) for start in starts[1:]]
    finite = all(block.signal >= equation.sums.outputs for block in equation.lags)
    if finite and _begins_astray(fits[0]):
        fits.append(_refine(equation, starts[0].after_upheaval(), fits[0].tuned))
    white = min(fits, key=lambda fit: fit.evidence)
    fit = _prewhitened(white) if finite and equation.sums.extra else white
    tuned, centred = fit.tuned, fit.centred
    if tuning != "evidence":
        points = [*layout.space.grid(), tuned.x]
        tuned = tune(centred.moments, layout, tuning, folds=centred.folds, starts=points)

    loss, variance = tuned.loss, tuned.noise_variance
    if fit is not white:
        loss = max(white.centred.moments.loss(tuned.theta), loss)
        variance *= loss / tuned.loss
    colour, offset = len(fit.equation.taps) - 1, equation.sums.offset
    charge = centred.log_determinant + colour * math.log(tuned.rows)  # BIC's, for the filter.
    return Estimate(
        equation,
        tuned.theta,
        white.centred.means,
        loss=loss,
        rows=tuned.rows + offset,
        dof=tuned.dof + offset,
        noise_variance=variance,
        spread=partial(error_factor, tuned.theta, centred.moments, fit.tuned),
        evidence=tuned.evidence + charge,
        score=tuned.score + charge,
        tuned=tuned,
        colour=colour,
    )


def _refine(equation: Equation, start: Start, tuned: Tuned, afresh: bool = False) -> _Fit:
    """Whiten the first rows by the transient that the last fit implies, and fit again."""
    layout = tuned.layout
    for again in range(_MOST_ROUNDS):
        points = [*layout.space.grid(), tuned.x] if again or afresh else [tuned.x]
        before = _signal_to_noise(tuned)
        error = equation.error(tuned.theta) / math.sqrt(tuned.noise_variance)
        head = start.head(equation.output, start.transient(error))
        centred = equation.centred(head)
        tuned = tune(centred.moments, layout, starts=points, tolerance=0.03 * len(layout.blocks))
        if 1 / _SETTLED < _signal_to_noise(tuned) / before < _SETTLED:
            break
    return _Fit(equation, start, head, centred, tuned)


def _begins_astray(fit: _Fit) -> bool:
    """Whether the first errors are larger than an ordinary past would explain."""
    errors = fit.head.matrix[:10] @ fit.equation.error(fit.tuned.theta)
    return float(errors @ errors) > 40 * fit.tuned.noise_variance


def _signal_to_noise(tuned: Tuned) -> float:
    return 0.1 + float(tuned.theta @ tuned.theta) / tuned.noise_variance


def _prewhitened(white: _Fit) -> _Fit:
    """Generalized least squares, if a FIR model's residuals are coloured.

    The evidence for white noise mistakes slow noise for response. The first fit therefore hides
    some of the colour, and the filter is estimated again until the evidence settles.
    """
    fit, (equation, start, *_) = white, white
    for _ in range(_COLOUR_ROUNDS):
        if len(taps := _whitening_filter(white, fit)) == 1:
            break
        filtered = Equation(equation.sums, equation.output, equation.lags, taps)
        before, fit = fit, _refine(filtered, start, fit.tuned)
        if before is not white and before.evidence - fit.evidence < _SLIGHT:
            break
    return fit


def _whitening_filter(white: _Fit, fit: _Fit) -> list[float]:
    """The autoregression of the noise, of the order that BIC picks.

    Once there is a filter, the noise that the fit has absorbed is added back to its residuals, as
    in a step of expectation maximization.
    """
    equation, sums, moments = white.equation, white.equation.sums, white.centred.moments
    lags, error = np.arange(sums.extra + 1), np.concatenate([-fit.tuned.theta, [1.0]])
    residuals = np.zeros((sums.width, len(lags)))
    residuals[equation.columns[:, None] + lags, lags] = error[:, None]
    residuals[-1] = -white.centred.means @ error
    first = np.concatenate([white.head.matrix @ residuals[:, 0], np.zeros(len(lags))])
    body = reduce(add, sums.body(equation.output))
    products = residuals.T @ body @ residuals
    if fit is not white:
        factor = np.zeros((sums.width, equation.size))
        factor[equation.columns[:-1]] = fit.tuned.factor(hyperparameters=False)
        # Flattened, a shift of the sums by rows and columns is one of their start.
        covariance = (factor @ factor.T).ravel()[: -len(lags) * sums.width]
        for lag in lags:
            shifted = body.ravel()[lag * sums.width :][: len(covariance) + sums.extra]
            products[lag] += np.correlate(shifted, covariance)
    products += np.correlate(first, first[: -sums.extra])[np.abs(lags - lags[:, None])]
    products.ravel()[:: len(lags) + 1] += (
        1e-9 * abs(products[0, 0]) + 1e-11 * moments.energy + 1e-100
    )
    upper, explained = dpotrf(products[1:, 1:])[0], np.zeros(len(lags))
    explained[1:] = dtrtrs(upper, products[0, 1:], trans=1)[0]
    losses = np.abs(products[0, 0] - (explained**2).cumsum()) + 1e-100
    order = int((moments.rows * np.log(losses) + lags * math.log(moments.rows)).argmin())
    explained[order + 1 :] = 0
    return [1.0, *-dtrtrs(upper, explained[1:])[0][:order]]
