"""Fitting a grey box from a rough guess."""

import math
from dataclasses import replace

import numpy as np

from regsysid._errors import EstimationError
from regsysid._progress import track
from regsysid._types import Array
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.state_space.family import SETTLED, Fit, Problem, minimize
from regsysid.prediction_error.state_space.greybox import GreyFamily, observer_gain
from regsysid.prediction_error.state_space.innovations import Innovations
from regsysid.search.state_space.fits import INITIAL, SKETCH, likeliest

_RESTARTS = 12
_REACH = 3.0
"""A restart has each parameter within this factor of the guess."""
_CLEAR = 2.0
"""The χ² by which a minimum must be better than one that is nearer the guess."""


def fit_greybox(family: GreyFamily, initial: str = "auto", band: Prefilter | None = None) -> Fit:
    """The best of several searches, for each way that the experiments may have begun."""
    record, (first, *others) = family.physics.record, sorted(INITIAL[initial])
    errors = Innovations(record, 0, first, band)
    guess = _extended(family, np.zeros(len(family.guess.names)))
    starts = [fit.theta for fit in _explored(family, Innovations(record.liveliest(SKETCH)))]
    fits = _searched(errors, family, [guess] * (len(record) > SKETCH or not starts) + starts)
    if not fits:
        raise EstimationError(
            "The grey box diverges at the guess. Start from values that give a stable model, "
            'or for an unstable plant use disturbance="estimate", without a focus.'
        )
    for at_rest in others:
        fits += _searched(Innovations(record, 0, at_rest, band), family, [fits[0].theta])
    return likeliest(fits)


def _explored(family: GreyFamily, errors: Innovations) -> list[Fit]:
    """The best fit, if any, from the guess and from points around it, until the errors are white.

    A free run with a wrong frequency drifts out of phase and has many minima. So each point is
    first moved to the least errors of a fast observer, which follows the data closely.
    """
    guess, observer = family.guess, replace(family, gain="observer", variances=())
    powers = np.random.default_rng(0).uniform(-1, 1, (_RESTARTS // 2, len(guess.names)))
    powers = np.vstack([0 * powers[0], *zip(powers, -powers, strict=True)])
    points = np.clip(guess.start / guess.size * (_REACH**powers - 1), *observer.bounds)
    fits = _searched(errors, family, [_extended(family, points[0])])
    for tried, point in enumerate(track(list(points), "Trying starting points")):
        if fits and (fits[0].variance < SETTLED or (tried > 2 and _is_white(fits[0]))):
            break
        if Problem(errors, observer).run(point):
            start = _extended(family, minimize(errors, observer, point, 12).theta)
            fits = _best(fits + _searched(errors, family, [start], 12))
    return fits


def _searched(
    errors: Innovations, family: GreyFamily, starts: list[Array], steps: int = 200
) -> list[Fit]:
    usable = (theta for theta in starts if Problem(errors, family).run(theta))
    return _best([minimize(errors, *family.recentred(theta), steps) for theta in usable])


def _best(fits: list[Fit]) -> list[Fit]:
    """The first fit that no other is clearly better than, or none of none."""
    least = min((fit.variance for fit in fits), default=0.0)
    near = (f for f in fits if f.variance <= least * math.exp(_CLEAR / f.errors.rows(f.system)))
    return list(near)[:1]


def _is_white(fit: Fit) -> bool:
    """Whether the errors are uncorrelated with their own past and the inputs' (Box and Pierce)."""
    signals = np.hstack([fit.run.errors, fit.errors.record.u - fit.errors.record.u.mean(axis=0)])
    signals /= np.linalg.norm(signals, axis=0) + 1e-100
    errors, lags = signals[:, : len(fit.errors.counts)], range(1, min(len(signals) // 4, 20) + 1)
    chi2 = len(errors) * sum((errors[k:].T @ signals[:-k]) ** 2 for k in lags)
    return bool(np.max(chi2) < 1.5 * len(lags))


def _extended(family: GreyFamily, physical: Array) -> Array:
    """The physical parameters, followed by a K that makes the predictor stable if K is free."""
    if family.gain != "estimated":
        return physical
    system = family.physics.sampled(family.values(physical))[0]
    try:
        return np.r_[physical, observer_gain(system).ravel()]
    except np.linalg.LinAlgError:
        return np.r_[physical, system.K.ravel()]
