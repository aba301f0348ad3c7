"""Fitting a process model without a starting guess."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from regsysid._progress import track
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.dynamics.process import ProcessCode
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.state_space.family import SETTLED, Fit, minimize
from regsysid.prediction_error.state_space.innovations import Innovations
from regsysid.prediction_error.state_space.process import ProcessFamily
from regsysid.regression.arx import fit_arx
from regsysid.search.state_space.fits import INITIAL, SKETCH, likeliest
from regsysid.search.state_space.process_starts import process_starts


def fit_process(
    record: Record,
    code: ProcessCode,
    disturbance: int = 0,
    initial: str = "auto",
    band: Prefilter | None = None,
) -> Fit:
    """The best fit from several starts, for each way that the experiments may have begun."""
    family = ProcessFamily(record, code, disturbance)
    count = 1 + code.poles + code.zero
    starts = [
        (sketch, step, theta)
        for sketch, step in _sketches(record)
        for source in ([sketch, _undisturbed(sketch)] if disturbance else [sketch])
        for theta in process_starts(source, code, count)
    ]
    fits = []
    for at_rest in INITIAL[initial]:
        errors = Innovations(record, 0, at_rest, band)
        found = []
        for sketch, step, theta in track(starts, "Trying starting points"):
            theta = _rough(sketch, code, disturbance, at_rest, theta) * _stretch(family, step)
            found.append(minimize(errors, family, np.clip(theta, *family.bounds), 0))
        rough = minimize(errors, family, min(found, key=lambda fit: fit.variance).theta, 30)
        fit = _polished(errors, family, rough.theta)
        for mirrored in family.mirrored(fit.theta) if fit.variance > SETTLED else ():
            fit = min(fit, _polished(errors, family, mirrored), key=lambda fit: fit.variance)
        last = minimize(fit.errors, fit.family, family.ordered(fit.theta))
        fits.append(replace(last, iterations=sum(f.iterations for f in (rough, fit, last))))
    # A step that comes early looks like a first state, which then leaves the gain open.
    sure = [fit for fit in fits if fit.errors.at_rest or _knows_gain(family, fit, fits[0])]
    return likeliest(sure)


def _sketches(record: Record) -> Iterator[tuple[Record, int]]:
    """Short records to search on, each with its sampling interval in samples of the whole.

    A long record gives its busiest stretch, which shows fast dynamics, and the means of blocks,
    which show slow ones.
    """
    if len(record) <= SKETCH:
        yield record, 1
        return
    moves = np.cumsum(np.abs(np.diff(record.u, axis=0, prepend=record.u[:1])).sum(axis=1))
    busy = moves[SKETCH:] - moves[:-SKETCH]
    first = int(np.argmax(busy >= 0.9 * busy.max()))
    ends = np.flatnonzero(np.diff(moves[first:]))
    first = min(max(first + int(ends[0]) - SKETCH // 8, 0), len(busy)) if len(ends) else 0
    yield record.window(first, first + SKETCH), 1

    step = -(-len(record) // SKETCH)
    lengths = np.diff(record.bounds) // step
    if lengths.max() > 50:
        rows = np.concatenate(
            [np.arange(n * step) + a for a, n in zip(record.bounds[:-1], lengths, strict=True)]
        )
        u, y, weight = (
            x[rows].reshape(-1, step, x.shape[1]).mean(axis=1)
            for x in (record.u, record.y, record.weight)
        )
        bounds = np.unique(np.r_[0, np.cumsum(lengths)])
        yield replace(record, u=u, y=y, weight=np.ceil(weight), bounds=bounds), step


def _undisturbed(record: Record) -> Record:
    """The input A(q)u and the output B(q)u of an ARX model, which feedback doesn't mislead."""
    lags = int(np.clip(np.diff(record.bounds).max() // 5, 1, 60))
    arx = fit_arx(record, min(lags, 10), lags, 1, prior="TC").system

    def filtered(polynomial: Array, x: Array) -> Array:
        return np.concatenate(
            [np.convolve(x[e], polynomial)[: e.stop - e.start] for e in record.experiments]
        )

    u = np.column_stack([filtered(arx.a[0, 0], x) for x in record.u.T])
    y = np.sum([filtered(b, x) for b, x in zip(arx.b[0], record.u.T, strict=True)], axis=0)
    return replace(record, u=u, y=y[:, None])


def _stretch(family: ProcessFamily, step: int) -> Array:
    """What turns parameters in units of ``step`` samples into those in samples."""
    gain = 1 / step if family.code.integrator else 1
    own = [{"Kp": gain, "Zeta": 1}.get(name, step) for name in family.code.names]
    return np.array(own * family.record.u.shape[1] + [1] * 2 * family.disturbance, float)


def _rough(
    record: Record, code: ProcessCode, disturbance: int, at_rest: bool, theta: Array
) -> Array:
    family = ProcessFamily(record, code, disturbance)
    noise = np.zeros((2, disturbance))
    noise[0, :1] = -0.9
    theta = np.clip(np.r_[theta, noise.ravel()], *family.bounds)
    return minimize(Innovations(record, 0, at_rest), family, theta, 15).theta


def _polished(errors: Innovations, family: ProcessFamily, theta: Array) -> Fit:
    """Search each whole sample of dead time near θ on its own, where the errors are smooth."""
    if not family.code.delay:
        return minimize(errors, family, theta)
    lags: Ints = np.maximum(family.system(theta).lags, 1)
    longest = int(np.diff(errors.record.bounds).max()) - 3
    if not errors.at_rest:  # The inputs before an experiment are unknown too.
        errors = Innovations(errors.record, min(int(lags.max()) + 1, longest), False, errors.band)

    def within(lags: Ints, theta: Array) -> Fit:
        cell = replace(family, lags=lags)
        return minimize(errors, cell, np.clip(theta, *cell.bounds))

    best = within(lags, theta)
    for move in np.kron([[-1], [1]], np.eye(len(lags), dtype=np.int64)):
        while (lags + move).min() >= 1 and (lags + move).max() <= longest:
            other = within(lags + move, best.theta)
            if other.variance >= best.variance * (1 - 1e-9) or best.variance < SETTLED:
                break
            best, lags = replace(other, iterations=best.iterations + other.iterations), lags + move
    covered = errors.at_rest or lags.max() <= errors.skip
    return best if covered or errors.skip == longest else _polished(errors, family, best.theta)


def _knows_gain(family: ProcessFamily, fit: Fit, rival: Fit) -> bool:
    """Whether a fit pins its gains down to a third, or about as well as a rival does."""
    gains = family.places("Kp")
    own, other = (
        np.linalg.norm(f.linearized.covariance_factor()[gains], axis=1) for f in (fit, rival)
    )
    return bool(np.all((own < np.abs(rival.theta[gains]) / 3) | (own <= 5 * other)))
