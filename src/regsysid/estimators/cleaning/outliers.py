"""Wild samples in an output: those that were added to the measurement, and left the plant alone.

Such a sample of size ω adds ω·A(q) to an ARX model's errors, which a disturbance or a misfit does
not (the additive outlier of Chang, Tiao and Chen, 1988).
"""

from dataclasses import replace

import numpy as np

from regsysid._types import Array, Ints, Mask
from regsysid.data.record import Record
from regsysid.data.signals import interpolate_missing
from regsysid.estimators.cleaning.pilot import Pilot, fit_pilot, robust_size
from regsysid.estimators.cleaning.smoothing import smooth
from regsysid.regression.lagged import Series
from regsysid.search.delay import find_delays

_LIMIT = 6.0
"""In standard deviations."""
_SMALLEST = 0.03
"""The least size of a wild sample, as a share of the output's standard deviation."""
_NEARBY = 15
_PASSES = 8


def find_wild(record: Record, lost: Mask) -> Mask:
    """Which outputs are wild, in a record whose holes are bridged; ``lost`` marks the inputs'."""
    wild = np.zeros(record.y.shape, bool)
    inputs = list(np.ascontiguousarray(record.u.T))
    for i, y in enumerate(np.ascontiguousarray(record.y.T)):
        if _is_suspect([y, *inputs], record.bounds):
            signals, missing = np.array([y, *inputs]), record.weight[:, i] == 0
            gross = _gross_samples(signals) & ~missing
            tame = interpolate_missing(np.where(gross | missing, np.nan, y)[:, None])
            tame = (tame - tame.mean()) / (tame.std() or 1.0)
            signals[0], delays = tame[:, 0], find_delays(replace(record.output(i), y=tame))[0]
            holes = np.vstack([gross | missing, lost.T])
            wild[:, i] = gross | _wild_samples(signals, holes, delays, record.bounds)
    return wild


def _is_suspect(signals: Series, bounds: Ints) -> bool:
    """A quick screen of [y, *u]: whether any error of a pilot model stands out."""
    pilot = fit_pilot(signals, 0, dict.fromkeys(range(1, len(signals)), 0), bounds)
    errors, y = pilot.errors(signals), signals[0]
    peak = max(errors.max(), -errors.min())
    if peak > max(_SMALLEST, (_LIMIT - 1.5 + len(y) ** 0.05 / 2) * robust_size(errors)):
        return True
    return bool(max(y.max(), -y.min()) > _LIMIT * robust_size(y))


def _gross_samples(signals: Array) -> Mask:
    """Of [y, *u]: the outputs far outside the record's range, and far from their neighbours.

    A record that is mostly at rest has no range to speak of. So the samples that follow a rare
    move of an input are spared, unless one stands alone as no response to a step does.
    """
    y = signals[0]
    low, high = np.quantile(y, [0.1, 0.9])
    span = max(high - low, _resolution(y))
    times = np.flatnonzero((y < low - 3 * span) | (y > high + 3 * span))
    times = times[np.abs(y[times] - np.median(_around(y, times, 5), axis=1)) > 2 * span]
    for moved in map(moves, signals[1:]):
        if 0 < len(moved) < 0.05 * len(y):
            since = times - moved[np.maximum(np.searchsorted(moved, times, "right") - 1, 0)]
            near = _around(y, times, 3)
            sizes = np.abs(near - np.median(near, axis=1, keepdims=True))
            alone = (sizes[:, [2, 4]].max(axis=1) < 0.03 * sizes[:, 3]) & (since > 1)
            alone &= (np.bincount(since.clip(0))[since.clip(0)] == 1) & (np.diff(moved) > 1).all()
            times = times[(since < 0) | (since > 100) | alone]
    gross = np.zeros(len(y), bool)
    gross[times] = True
    return gross


def _wild_samples(signals: Array, holes: Mask, delays: Ints, bounds: Ints) -> Mask:
    """Of [y, *u]: the outputs that a pilot model can't explain, found a few at a time.

    The signals and their holes are overwritten.
    """
    measured, missing = signals[0].copy(), holes[0].copy()
    # A delay that rests on one move of the input may be that of a wild sample.
    lags = {j: int(k) * (len(moves(signals[j])) > 1) for j, k in enumerate(delays, 1)}
    floor = max(_resolution(measured) / 2, 1e-6)
    for _ in range(_PASSES):
        pilot = fit_pilot(signals, 0, lags, bounds, holes)
        smooth(signals, holes, [pilot])
        found = _spikes(pilot, pilot.errors(signals), floor)
        found = found[~holes[0, found]]
        if not len(found):
            break
        holes[0, found] = True
        signals[0] = interpolate_missing(np.where(holes[0], np.nan, signals[0])[:, None])[:, 0]
    noise = max(robust_size(pilot.errors(signals)), floor) / np.linalg.norm(pilot.terms[0][1])
    wild = holes[0] & ~missing & (np.abs(measured - signals[0]) > (_LIMIT - 2) * noise)
    for moved in map(moves, signals[1:]):
        if len(moved) == 2 and moved[1] == moved[0] + 1:  # A lone pulse's response is a spike too.
            wild[moved[0] : moved[0] + 100] = False
    return wild


def without_shocks(record: Record, errors: Array, settling: int) -> Record | None:
    """The record with less weight on an ARX model's largest errors, if any is far out.

    A shock that enters the plant makes one error wild. The outputs after it are true, and stay.
    The first ``settling`` errors of an experiment may be large for want of its past.
    """
    sizes = np.abs(errors) * (record.weight > 0)
    for start in record.bounds[:-1]:
        sizes[start : start + max(settling, _NEARBY)] = 0
    usual = np.maximum([robust_size(column) for column in sizes.T], _SMALLEST / _LIMIT)
    if not (sizes > 2 * _LIMIT * usual).any():
        return None
    weight = (record.weight > 0) / np.maximum(sizes / (2 * usual), 1) ** 2
    notes = dict.fromkeys([*record.notes, "Shocks to the plant were given less weight."])
    return replace(record, weight=weight, notes=tuple(notes))


def _spikes(pilot: Pilot, errors: Array, floor: float) -> Ints:
    """The samples whose removal takes away most of an error that stands out from those nearby."""
    a = pilot.terms[0][1]

    def ahead(x: Array, taps: Array) -> Array:
        return np.correlate(np.pad(x, (0, len(taps) - 1)), taps)

    weight = np.sqrt(ahead((errors != 0) * 1.0, a**2) + 1e-12)
    sizes = np.abs(matched := ahead(errors, a)) / weight
    least = np.maximum(_LIMIT * max(robust_size(errors), floor), _SMALLEST * weight)
    times = np.flatnonzero((sizes > least) & (weight > 0.5))
    times = times[sizes[times] >= _around(sizes, times, len(a)).max(axis=1, initial=0)]
    nearby = np.quantile(np.abs(_around(errors, times, _NEARBY)), 0.6, axis=1) / 0.84
    # Another wild sample may follow within A's reach, so only the first errors are held to fit.
    first = _around(errors, times, 2)
    removed = np.zeros_like(first)
    omega = matched[times] / weight[times] ** 2
    removed[:, 2 : 2 + len(a)] = omega[:, None] * a[:3] * (first[:, 2 : 2 + len(a)] != 0)
    left = np.sum((first - removed) ** 2, axis=1)
    fits = left < 0.25 * np.sum(first**2, axis=1) + 5 * nearby**2
    clear = sizes[times] > (_LIMIT - 1) * nearby
    doubtful = clear & ~fits
    return np.r_[times[clear & fits], _pairs(a, errors, times[doubtful], nearby[doubtful])]


def _pairs(a: Array, errors: Array, times: Ints, nearby: Array) -> Ints:
    """Of the samples, those that explain the errors together with a close neighbour, and it."""
    found, near = [times[:0]], _around(errors, times, 6)
    shapes = np.array([np.convolve(unit, a)[:13] for unit in np.eye(13)])
    for other in (-1, 1, -2, 2):
        basis = np.linalg.qr(shapes[[6, 6 + other]].T)[0]
        energy = np.sum(near**2, axis=1)
        left = energy - np.sum((near @ basis) ** 2, axis=1)
        fits = left < np.minimum(0.01 * energy + 13 * nearby**2, 0.25 * energy)
        fits &= (near != 0).all(axis=1) & (times + other < len(errors))
        found += [times[fits], times[fits] + other]
    return np.concatenate(found)


def _around(x: Array, times: Ints, reach: int) -> Array:
    """The samples within reach of each time, mirrored at the ends."""
    last = len(x) - 1
    return x[last - np.abs((times[:, None] + np.arange(-reach, reach + 1)) % (2 * last) - last)]


def moves(u: Array) -> Ints:
    """The samples at which an input changes by a fair share of its largest change."""
    steps = np.abs(np.diff(u))
    return np.flatnonzero(steps > 0.2 * steps.max()) + 1


def _resolution(y: Array) -> float:
    """The step of a sensor that reads in coarse steps; next to nothing for any other."""
    steps = np.abs(np.diff(y))
    steps = steps[steps > 1e-9]
    return float(np.quantile(steps, 0.1)) if 2 < len(steps) < 0.9 * len(y) else 0.0
