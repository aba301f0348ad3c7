"""One equation under tuned priors, with the unknown start, and with bands for coloured noise."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import toeplitz

from regsysid._types import Array
from regsysid.regression.bands import error_factor
from regsysid.regression.engine import Block, Layout, Tuned, tune
from regsysid.regression.equation import Centred, Equation, Estimate
from regsysid.regression.hyperparameters import values
from regsysid.regression.start import Head, Start

COLOUR_ORDER = 4
"""The highest order of the autoregression that describes the noise of a FIR model."""
_MOST_ROUNDS = 12
_SETTLED = 2.5
"""The rounds end when the ratio of signal to noise changes by less than this factor."""


class _Fit(NamedTuple):
    tuned: Tuned
    centred: Centred
    start: Start
    head: Head | None

    @property
    def evidence(self) -> float:
        return self.tuned.evidence + self.centred.log_determinant


def regularize(
    equation: Equation, blocks: Sequence[Block], tuning: str, starts: Sequence[Start]
) -> Estimate:
    """Estimate an equation under the likeliest of several accounts of what preceded the record."""
    layout = Layout(blocks)
    pilot = _pilot(equation, layout, starts[0])
    fits = [_refine(equation, layout, start, pilot) for start in starts]
    fit = min(fits, key=lambda fit: fit.evidence)
    tuned, centred = fit.tuned, fit.centred
    if tuning != "evidence":
        points = [*layout.space.grid(), tuned.x]
        tuned = tune(centred.moments, layout, tuning, folds=centred.folds, starts=points)

    def spread() -> Array:
        likeliest = _under_coloured_noise(equation, layout, fit) or fit
        return error_factor(tuned.theta, likeliest.centred.moments, layout, likeliest.tuned)

    offset = equation.sums.offset
    return Estimate(
        equation,
        tuned.theta,
        centred.means,
        loss=tuned.loss,
        rows=tuned.rows + offset,
        dof=tuned.dof + offset,
        noise_variance=tuned.noise_variance,
        spread=spread,
        evidence=tuned.evidence + centred.log_determinant,
        score=tuned.score + centred.log_determinant,
        precision=lambda: (tuned.precision(), tuned.mean),
        priors=tuple(prior.name for prior in tuned.priors),
        hyperparameters=tuple(map(values, tuned.priors)),
        converged=tuned.converged,
        iterations=tuned.iterations,
    )


def _pilot(equation: Equation, layout: Layout, start: Start) -> Tuned:
    """A rough fit: to the body if that is long enough, or else with the past at its mean."""
    head = None if equation.rows.sum() > max(equation.size, 10) else _head(equation, start, None)
    return tune(equation.centred(head).moments, layout, tolerance=1.0)


def _refine(equation: Equation, layout: Layout, start: Start, tuned: Tuned) -> _Fit:
    """Whiten the first rows by the transient that the last fit implies, and fit again."""
    points = [tuned.x]
    for _ in range(_MOST_ROUNDS):
        before = _signal_to_noise(tuned)
        transient = start.transient(equation.embed(tuned.theta / math.sqrt(tuned.noise_variance)))
        head = _head(equation, start, transient)
        centred = equation.centred(head)
        tuned = tune(centred.moments, layout, starts=points)
        if 1 / _SETTLED < _signal_to_noise(tuned) / before < _SETTLED:
            break
        points = [*layout.space.grid(), tuned.x]
    return _Fit(tuned, centred, start, head)


def _head(equation: Equation, start: Start, transient: Array | None) -> Head:
    """The very first row is left out, since the past of its output was drawn from it."""
    return start.head(equation.output, transient, skip=len(equation.taps))


def _signal_to_noise(tuned: Tuned) -> float:
    return 0.1 + float(tuned.theta @ tuned.theta) / tuned.noise_variance


def _under_coloured_noise(equation: Equation, layout: Layout, fit: _Fit) -> _Fit | None:
    """The fit with the noise whitened, if a FIR model's residuals call for it."""
    if not equation.sums.extra or any(b.signal < equation.sums.outputs for b in equation.lags):
        return None
    taps = _whitening_filter(equation, fit)
    if len(taps) == 1:
        return None
    filtered = Equation(equation.sums, equation.output, equation.lags, taps)
    return _refine(filtered, layout, fit.start, fit.tuned)


def _whitening_filter(equation: Equation, fit: _Fit) -> list[float]:
    """The autoregression of the residuals, of the order that BIC picks."""
    sums, theta = equation.sums, fit.tuned.theta
    residuals = np.zeros((sums.width, sums.extra + 1))
    residuals[-1] = fit.centred.means[:-1] @ theta - fit.centred.means[-1]
    for lag in range(sums.extra + 1):
        residuals[equation.columns + lag, lag] = np.append(-theta, 1.0)
    products = residuals.T @ sums.body(equation.output).sum(axis=0) @ residuals
    if fit.head:
        first = fit.head.matrix @ residuals[:, 0]
        lagged = [first[lag:] @ first[: max(len(first) - lag, 0)] for lag in range(len(products))]
        products += toeplitz(lagged)
    products.flat[:: len(products) + 1] += (
        1e-9 * products[0, 0] + 1e-12 * fit.centred.moments.energy
    )
    if not products[0, 0] > 0:
        return [1.0]
    rows = fit.tuned.rows
    filters = [np.linalg.inv(products[:k, :k])[0] for k in range(1, len(products) + 1)]
    best = min(filters, key=lambda f: len(f) * math.log(rows) - rows * math.log(abs(f[0])))
    return (best / best[0]).tolist()
