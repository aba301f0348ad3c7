"""Fitting a grey box from a rough guess."""

from dataclasses import replace

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.prediction_error.family import Fit, Problem, minimize
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.grey_family import GreyFamily, observer_gain
from regsysid.prediction_error.innovations import Innovations
from regsysid.search.fits import INITIAL, likeliest


def fit_greybox(family: GreyFamily, initial: str = "auto", band: Prefilter | None = None) -> Fit:
    """The better of two searches, for each way that the experiments may have begun.

    One begins at the guess. The other first minimizes the errors of a fast observer, which follows
    the data closely: a free run with a wrong frequency drifts out of phase and has many minima.
    """
    record, guess = family.physics.record, np.zeros(len(family.guess.names))
    plain, observer = Innovations(record), replace(family, gain="observer", variances=())
    starts = [guess]
    if Problem(plain, observer).run(guess):
        starts.append(minimize(plain, observer, guess, 30).theta)

    fits: list[Fit] = []
    for at_rest in sorted(INITIAL[initial]):
        errors = Innovations(record, 0, at_rest, band)
        thetas = [fits[0].theta] if fits else [_extended(family, start) for start in starts]
        usable = [theta for theta in thetas if Problem(errors, family).run(theta)]
        if not usable:
            raise EstimationError(
                "The grey box diverges at the guess. Start from values that give a stable model, "
                'or for an unstable plant use disturbance="estimate", without a focus.'
            )
        found = [minimize(errors, *family.recentred(theta)) for theta in usable]
        fits.append(min(found, key=lambda fit: round(np.log(fit.variance), 4)))
    return likeliest(fits)


def _extended(family: GreyFamily, physical: Array) -> Array:
    """The physical parameters, followed by a K that makes the predictor stable if K is free."""
    if family.gain != "estimated":
        return physical
    system = family.physics.sampled(family.values(physical))[0]
    try:
        return np.r_[physical, observer_gain(system).ravel()]
    except np.linalg.LinAlgError:
        return np.r_[physical, system.K.ravel()]
