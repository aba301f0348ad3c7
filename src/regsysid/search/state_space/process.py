"""Fitting a process model without a starting guess."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from regsysid._progress import track
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.dynamics.process import ProcessCode
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.state_space.descent import minimize, started
from regsysid.prediction_error.state_space.family import Family
from regsysid.prediction_error.state_space.fit import Fit
from regsysid.prediction_error.state_space.innovations import Innovations
from regsysid.prediction_error.state_space.process import ProcessFamily
from regsysid.regression.arx import fit_arx
from regsysid.search.state_space.fits import INITIAL, SKETCH, likeliest
from regsysid.search.state_space.process_starts import process_starts

_ROUGH = 0.01
"""The tolerance of a search that another one follows."""
_FAR = 10
"""The standard errors to the next sample of dead time, past which a long record doesn't try it."""


def fit_process(
    record: Record,
    code: ProcessCode,
    disturbance: int = 0,
    initial: str = "auto",
    band: Prefilter | None = None,
) -> Fit:
    """The best fit from several starts, for each way that the experiments may have begun."""
    family, count = ProcessFamily(record, code, disturbance), 1 + code.poles + code.zero
    starts = [
        (sketch, step, theta)
        for sketch, step in _sketches(record)
        for source in ([sketch, _undisturbed(sketch)] if disturbance else [sketch])
        for theta in process_starts(source, code, count)
    ]
    fits = []
    for at_rest in INITIAL[initial]:
        errors = Innovations(record, 0, at_rest, band)
        found = (
            started(errors, family, _rough(family, at_rest, *start))
            for start in track(starts, "Trying starting points")
        )
        fit = _polished(family, min(found, key=_variance))
        for theta in () if fit.is_exact else family.mirrored(fit.theta):
            fit = min(fit, _polished(family, started(errors, family, theta)), key=_variance)
        if (theta := family.ordered(fit.theta)).tolist() != fit.theta.tolist() or not fit.converged:
            fit = minimize(_moved(fit, fit.errors, fit.family, theta))
        fits.append(fit)
    # A step that comes early looks like a first state, which then leaves the gain open.
    sure = [fit for fit in fits if fit.errors.at_rest or _knows_gain(family, fit, fits[0])]
    return likeliest(sure)


def _sketches(record: Record) -> Iterator[tuple[Record, int]]:
    """Short records to search on, each with its sampling interval in samples of the whole.

    A long record gives its liveliest stretch, which shows fast dynamics, and the means of blocks,
    which show slow ones. A block counts if any of its outputs was measured.
    """
    yield record.liveliest(SKETCH), 1
    step = -(-len(record) // SKETCH)
    if step > 1 and np.diff(record.bounds).max() > 50 * step:
        coarse = replace(record, weight=step * record.weight).coarse(step)
        yield replace(coarse, bounds=np.unique(coarse.bounds)), step


def _undisturbed(record: Record) -> Record:
    """The input A(q)u and the output B(q)u of an ARX model, which feedback doesn't mislead."""
    from regsysid.dynamics.running import convolved  # It loads Numba.

    lags = int(np.clip(np.diff(record.bounds).max() // 5, 1, 60))
    arx = fit_arx(record, min(lags, 10), lags, 1, prior="TC").system
    runs = [record.u[rows] for rows in record.experiments]
    a, b = arx.a[0, 0, :, None, None] * np.eye(record.u.shape[1]), arx.b.transpose(2, 0, 1)
    u, y = (np.concatenate([convolved(response, x) for x in runs]) for response in (a, b))
    return replace(record, u=u, y=y)


def _rough(whole: ProcessFamily, at_rest: bool, sketch: Record, step: int, theta: Array) -> Array:
    """Where a few steps on a sketch lead from θ, in the units of the whole record."""
    family, noise = replace(whole, record=sketch), np.zeros(2 * whole.disturbance)
    noise[:1] = -0.9
    start = started(Innovations(sketch, 0, at_rest), family, np.r_[theta, noise])
    units = family.code.units(np.ones(sketch.u.shape[1]), step)
    return minimize(start, 15, _ROUGH).theta * np.r_[units, np.ones(len(noise))]


def _polished(family: ProcessFamily, fit: Fit) -> Fit:
    """Search each whole sample of dead time near a fit on its own, where the errors are smooth."""
    if not family.code.delay:
        return minimize(fit)
    fit = minimize(replace(fit, family=family), 30, _ROUGH)
    errors, longest = fit.errors, int(np.diff(fit.errors.record.bounds).max()) - 3
    if not errors.at_rest:  # The inputs before an experiment are unknown too.
        skip = min(int(fit.system.lags.max(initial=max(errors.skip, 1))) + 1, longest)
        errors = Innovations(errors.record, skip, False, errors.band)
        fit = minimize(_moved(fit, errors, family, fit.theta), 30, _ROUGH)
    lags = np.maximum(fit.system.lags, 1)
    best = minimize(_moved(fit, errors, replace(family, lags=lags), fit.theta))
    for way, (j, place) in product((-1, 1), enumerate(family.places("Td"))):
        while 1 <= lags[j] + way <= longest and not best.is_exact:
            gap = best.theta[place] - (lags[j] - (way < 0))
            if len(errors.record) > SKETCH and abs(gap) > _FAR * _deviations(best)[place]:
                break
            next_lags = lags + way * (np.arange(len(lags)) == j)
            other = minimize(_moved(best, errors, replace(family, lags=next_lags), best.theta))
            if other.variance >= best.variance * (1 - 1e-9):
                break
            best, lags = other, next_lags
    covered = errors.at_rest or lags.max() <= errors.skip
    return best if covered or errors.skip == longest else _polished(family, best)


def _moved(fit: Fit, errors: Innovations, family: Family, theta: Array) -> Fit:
    return replace(started(errors, family, theta), iterations=fit.iterations)


def _variance(fit: Fit) -> float:
    return fit.variance


def _deviations(fit: Fit) -> Array:
    """The standard errors, as if the errors were white."""
    return np.asarray(np.linalg.norm(fit.linearized.covariance_factor(), axis=1))


def _knows_gain(family: ProcessFamily, fit: Fit, rival: Fit) -> bool:
    """Whether a fit pins its gains down to a third, or about as well as a rival does."""
    gains = family.places("Kp")
    own, other = _deviations(fit)[gains], _deviations(rival)[gains]
    return bool(np.all((own < np.abs(rival.theta[gains]) / 3) | (own <= 5 * other)))
