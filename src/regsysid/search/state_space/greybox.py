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
_PATIENCE = 6
"""The restarts in a row that end the search, if they lead to no new minimum."""
_CLEAR = 0.2
"""The χ² by which a minimum must be better than one that is nearer the guess."""
_ROUGH = 12, 0.05
"""The steps, and the tolerance, of a search that only has to find a basin."""


def fit_greybox(family: GreyFamily, initial: str = "auto", band: Prefilter | None = None) -> Fit:
    """The best of several searches, for each way that the experiments may have begun."""
    record, (first, *others) = family.physics.record, sorted(INITIAL[initial])
    errors, guess = Innovations(record, 0, first, band), np.zeros(len(family.guess.names))
    found = _explored(family, Innovations(record.liveliest(SKETCH)))
    # What a stretch of the record leaves open, it may have led astray.
    trusted = found and (len(record) <= SKETCH or _is_sure(family, found[0]))
    fits = _searched(errors, family, [guess] * (not trusted) + [fit.theta for fit in found])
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
    guess, observer = np.zeros(len(family.guess.names)), _observer(family)
    powers = np.random.default_rng(0).uniform(-1, 1, (_RESTARTS // 2, len(guess)))
    points = _multiples(family, guess, np.vstack([guess, *zip(powers, -powers, strict=True)]))
    fits, basins, repeats = _searched(errors, family, [guess]), list[Fit](), 0
    for point in track(points, "Trying starting points"):
        if (fits and fits[0].is_exact) or repeats == _PATIENCE:
            break
        if start := evaluated(errors, observer, point):
            found, repeats = minimize(start, *_ROUGH), repeats + 1
            if not any(_is_near(found.theta, basin) for basin in basins):
                basins, repeats = [*basins, found], 0
                fits = _best(fits + _searched(errors, family, [found.theta], *_ROUGH))
    if fits and not fits[0].is_exact:
        fits = _best(fits + _searched(errors, family, _along_valley(family, fits[0]), *_ROUGH))
    return fits


def _along_valley(family: GreyFamily, fit: Fit) -> list[Array]:
    """Points to either side of a fit, along the ratio of parameters that it is least sure of.

    A second minimum with nearly the same response lies that way, and the observer may merge both.
    """
    count = len(values := family.relative(fit.theta))
    gram = fit.linearized.normal.gram[:count, :count] * np.outer(values, values)
    way = np.linalg.eigh(gram)[1][:, 0]
    return _multiples(family, fit.theta[:count], np.outer([1, -1], way / np.abs(way).max()))


def _multiples(family: GreyFamily, theta: Array, powers: Array) -> list[Array]:
    """The points whose physical parameters are those at θ, times powers of the reach."""
    low, high = (edge[: len(theta)] for edge in family.bounds)
    return list(np.clip(theta + family.relative(theta) * (_REACH**powers - 1), low, high))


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


def _is_sure(family: GreyFamily, fit: Fit) -> bool:
    """Whether a fit knows each physical parameter to a tenth."""
    values = family.relative(fit.theta)
    return bool(np.all(np.linalg.norm(fit.factor[: len(values)], axis=1) < np.abs(values) / 10))


def _observer(family: GreyFamily) -> GreyFamily:
    return replace(family, gain="observer", variances=())


def _extended(family: GreyFamily, theta: Array) -> Array:
    """θ, followed by a K that makes the predictor stable if K is free and θ has none."""
    if not (missing := len(family.bounds[0]) - len(theta)):
        return theta
    system = _observer(family).system(theta)
    return np.r_[theta, system.K.ravel() if system else np.zeros(missing)]
