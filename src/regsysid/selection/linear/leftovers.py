"""What a plant leaves unexplained in a record: its start, its operating point and the noise."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regsysid._types import Array, Complex
from regsysid.data.record import Record
from regsysid.dynamics.balancing import Balanced
from regsysid.dynamics.features import static_gain
from regsysid.dynamics.statespace import StateSpace
from regsysid.models.uncertainty import Spread
from regsysid.regression.arx import Fitter
from regsysid.regression.arx.poles import nearest_stable
from regsysid.regression.lagged import Lags, full_rows, regressors, with_ones
from regsysid.search.arx import choose

_LONGEST_START = 5000


class Leftovers(NamedTuple):
    """y − offset = G (u − input_offset) + disturbance, after the transient of the start."""

    offset: Array
    input_offset: Array
    disturbance: Array


def misses(plant: StateSpace, record: Record, whole: StateSpace | None = None) -> Array:
    """The outputs less the free run or, given the ``whole`` of G and H, less its prediction.

    A plant that settles starts in a steady state: for the first input if that stands still, and
    otherwise for the input's mean over the first time constant.
    """
    errors = np.empty(record.y.shape)
    gain = static_gain(plant) if plant.settles(len(record)) else None
    for rows in record.experiments:
        u, y, rest = record.u[rows], record.y[rows], None
        if gain is not None:
            early = u[: int(1 / plant.creep)].mean(axis=0)
            before = np.where((u[:3] == u[0]).all(axis=0), u[0], early)
            rest = before, gain @ before
        run = whole.run(u, y, rest=rest) if whole else plant.run(u, rest=rest)
        np.subtract(y, run, out=errors[rows])
    return errors


def without_start(
    errors: Array, record: Record, poles: Complex, delay: int, least: float = 5.0
) -> Array:
    """The errors less the transients that an unknown first state leaves, by ridge regression.

    Those that neither decay nor turn ``least`` times within the experiment stay: they are hard to
    tell from a wrong gain.
    """
    errors, poles = errors.copy(), poles[(poles.imag >= 0) & (abs(poles) > 1e-3)]
    for rows in record.experiments:
        first = errors[rows][: _LONGEST_START + delay]
        early, run = np.split(first, [min(delay, len(first) // 2)])
        quick = poles[abs(1 - poles) * len(run) > least][: 2 + len(run) // 50]
        modes = np.vander(quick / np.maximum(abs(quick), 1), len(run), increasing=True).T
        columns = np.hstack([modes.real, modes.imag[:, quick.imag > 0]])
        left, values, right = np.linalg.svd(columns - columns.mean(axis=0), full_matrices=False)
        along, about = left.T @ run, run - run.mean(axis=0)
        noise = np.mean((about - left @ along) ** 2, axis=0) * len(run) ** 0.5
        ridge = noise / (np.max(about**2, axis=0) + 1e-300) + 1e-20
        run -= columns @ (right.T @ (along * values[:, None] / (values[:, None] ** 2 + ridge)))
        early[:] = run.mean(axis=0)
    return errors


def centred(x: Array, record: Record) -> Array:
    """About the mean of each experiment."""
    means = np.add.reduceat(x, record.bounds[:-1]).T / np.diff(record.bounds)
    return x - np.repeat(means.T, np.diff(record.bounds), axis=0)


def leftovers(plant: StateSpace, record: Record) -> Leftovers:
    """The operating point that suits the free run best. Its inputs hold an integrator still."""
    errors, inputs = misses(plant, record), record.u.shape[1]
    balance, integrators = np.zeros(inputs), Balanced(plant).kept
    if integrators.creep < 1e-3:
        units = (replace(record, u=0 * record.u + unit, y=0 * errors) for unit in np.eye(inputs))
        ramps = centred(np.stack([misses(integrators, unit) for unit in units], axis=2), record)
        balance[:] = np.linalg.lstsq(ramps.reshape(-1, inputs), errors.ravel(), rcond=1e-6)[0]
        errors = misses(plant, replace(record, u=record.u - balance))
    errors, bold = (
        without_start(errors, record, plant.poles, int(plant.lags.max()), least)
        for least in (5.0, 0.1)
    )
    errors = np.where(bold.var(axis=0) < 0.1 * errors.var(axis=0), bold, errors)
    # What the start leaves of slow modes is still there, so early samples count for less.
    ages = np.arange(len(record)) - np.repeat(record.bounds[:-1], np.diff(record.bounds)) + 1
    settled = (1 - (1 - max(plant.creep, 1 / len(record))) ** ages) ** 2
    offset = np.average(errors, axis=0, weights=record.weight * settled[:, None])
    return Leftovers(offset, balance, centred(errors, record))


def noise_model(disturbance: Array, record: Record) -> tuple[Spread, Array]:
    """H, as the autoregression of least BIC, and the covariance of its innovations."""
    (_, outputs), inputs = disturbance.shape, np.ones(record.u.shape[1])
    sizes = np.maximum(disturbance.std(axis=0), 1e-150)
    most = max(min(30, 60 // outputs, int(np.diff(record.bounds).max()) // (4 * outputs + 4)), 1)
    fitter = Fitter(replace(record, y=disturbance / sizes), prior=None)
    fit = choose(fitter, range(1, most + 1), 0, 0, "bic").fit
    fit = nearest_stable(fit, np.inf) or fit
    spread = Spread(fit.system, fit.entries, fit.factor).rescaled(inputs, sizes)
    return spread, fit.noise * np.outer(sizes, sizes)


def whitened(errors: Array, record: Record, known: Array | None = None) -> Array:
    """Each column's residuals, after least squares on its own past and on ``known`` columns."""
    order, result = min(int(len(errors) ** 0.5 / 2), 20), np.zeros_like(errors)
    rows = full_rows(record.bounds, order)
    others = np.empty((len(rows), 0)) if known is None else known[rows]
    for i, column in enumerate(errors.T):
        past = with_ones(np.hstack([regressors([column], [Lags(0, 1, order)], rows), others]))
        result[rows, i] = column[rows] - past @ np.linalg.lstsq(past, column[rows], rcond=1e-12)[0]
    return result
