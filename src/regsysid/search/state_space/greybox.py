"""Fitting a grey box from a rough guess."""

from dataclasses import replace
from typing import Any

import numpy as np

from regsysid._errors import EstimationError
from regsysid._progress import track
from regsysid._types import Array
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.state_space.descent import evaluated, minimize
from regsysid.prediction_error.state_space.fit import Fit
from regsysid.prediction_error.state_space.greybox import GreyFamily
from regsysid.prediction_error.state_space.innovations import Innovations
from regsysid.search.state_space.fits import INITIAL, SKETCH, likeliest

_RESTARTS = 12
_REACH = 3.0
"""A restart has each parameter within this factor of the guess."""
_AGREED = 5
"""The starts that end the search, if they all lead to one minimum."""
_CLEAR = 2.0
"""The χ² by which a minimum must be better than one that is nearer the guess."""
_ROUGH = 12, 0.05
"""The steps, and the tolerance, of a search that only has to find a basin."""


def fit_greybox(family: GreyFamily, initial: str = "auto", band: Prefilter | None = None) -> Fit:
    """The best of several searches, for each way that the experiments may have begun."""
    record, (first, *others) = family.physics.record, sorted(INITIAL[initial])
    errors, guess = Innovations(record, 0, first, band), np.zeros(len(family.guess.names))
    starts = [fit.theta for fit in _explored(family, Innovations(record.liveliest(SKETCH)))]
    fits = _searched(errors, family, [guess] * (len(record) > SKETCH or not starts) + starts)
    if not fits:
        raise EstimationError(
            "The grey box diverges at the guess. Start from values that give a stable model, "
            'or for an unstable plant use disturbance="estimate", without a focus.'
        )
    for at_rest in others:
        errors = Innovations(record, 0, at_rest, band).weighted(fits[0].weighting)
        fits += _searched(errors, family, [fits[0].theta])
    return likeliest(fits)


def _explored(family: GreyFamily, errors: Innovations) -> list[Fit]:
    """The best fit, if any, from the guess and from points around it.

    A free run with a wrong frequency drifts out of phase and has many minima. So each point is
    first moved to the least errors of a fast observer, which follows the data closely.
    """
    guess, observer = family.guess, _observer(family)
    powers = np.random.default_rng(0).uniform(-1, 1, (_RESTARTS // 2, len(guess.names)))
    powers = np.vstack([0 * powers[0], *zip(powers, -powers, strict=True)])
    points = np.clip(guess.start / guess.size * (_REACH**powers - 1), *observer.bounds)
    fits, basins = _searched(errors, family, [points[0]]), list[Fit]()
    for tried, point in enumerate(track(list(points), "Trying starting points")):
        if (fits and fits[0].is_exact) or (tried >= _AGREED and len(basins) == 1):
            break
        if start := evaluated(errors, observer, point):
            found = minimize(start, *_ROUGH)
            if not any(_is_near(found.theta, basin) for basin in basins):
                basins.append(found)
                fits = _best(fits + _searched(errors, family, [found.theta], *_ROUGH))
    return fits


def _searched(
    errors: Innovations, family: GreyFamily, starts: list[Array], *effort: Any
) -> list[Fit]:
    usable = (evaluated(errors, *family.recentred(_extended(family, theta))) for theta in starts)
    return _best([minimize(fit, *effort) for fit in usable if fit])


def _best(fits: list[Fit]) -> list[Fit]:
    """The first fit that no other is clearly better than, or none of none."""
    return [fit for fit in fits if all(other.evidence(fit) <= _CLEAR for other in fits)][:1]


def _is_near(theta: Array, fit: Fit) -> bool:
    """Whether θ is within about a standard error of a fit."""
    gap = theta - fit.theta
    return bool(gap @ fit.linearized.normal.gram @ gap < fit.variance)


def _observer(family: GreyFamily) -> GreyFamily:
    return replace(family, gain="observer", variances=())


def _extended(family: GreyFamily, theta: Array) -> Array:
    """θ, followed by a K that makes the predictor stable if K is free and θ has none."""
    if not (missing := len(family.bounds[0]) - len(theta)):
        return theta
    system = _observer(family).system(theta)
    return np.r_[theta, system.K.ravel() if system else np.zeros(missing)]
