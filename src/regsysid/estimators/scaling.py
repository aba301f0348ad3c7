"""From signals in the user's units to those of unit variance that the engines take."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data.record import Scaling
from regsysid.data.signals import Signals, counted, interpolate_missing

FEWEST = 5
"""Measured samples of each signal."""
_LANES = 32
"""The loops take so many rows at a time, which vectorizes whatever the number of channels."""

_compiled = njit(cache=True, nogil=True, error_model="numpy")


def scaling_of(u: Array, y: Array, signals: Signals, offset: bool) -> Scaling:
    """What gives the measured samples a mean square of 1, and with an offset a mean of 0."""
    inputs = _mean_and_scale(u, signals.inputs, "input", offset)
    return Scaling(*inputs, *_mean_and_scale(y, signals.outputs, "output", offset))


def scale_into(out: Array, x: Array, mean: Array, scale: Array) -> list[int]:
    """Write (x − mean)/scale with its holes bridged by straight lines, and count each channel's.

    A channel with no sample at all stays at its mean.
    """
    if not _scale(_frozen(x), mean, scale, out):
        return [0] * x.shape[1]
    out[:] = np.nan_to_num(interpolate_missing(out), copy=False)
    return [int(np.count_nonzero(holes)) for holes in np.isnan(x).T]


def summarized(x: Array) -> Array:
    """The count, the mean and the standard deviation of each channel's samples that aren't NaN."""
    return _summary(_frozen(x))


def _mean_and_scale(x: Array, names: Sequence[str], role: str, centre: bool) -> tuple[Array, Array]:
    summary = summarized(x)
    if not centre:
        summary[1], summary[2] = 0.0, np.hypot(summary[1], summary[2])
    for name, count, mean, scale in zip(names, *summary.tolist(), strict=True):
        if count < FEWEST:
            raise DataError(
                f"The {role} {name!r} has {counted(int(count), 'measured sample')}, too few for a "
                f"model. At least {FEWEST} are needed: use a longer record."
            )
        if scale <= 5e-16 * abs(mean):
            remedy = "Leave it out, or use a record in which it moves"
            step = "; if it was stepped at the first sample, include samples from before that"
            raise DataError(
                f"The {role} {name!r} is constant at {mean:.6g}, so it says nothing about "
                f"the dynamics. {remedy}{step * (role == 'input')}."
            )
    return summary[1], summary[2]


def _frozen(x: Array) -> Array:
    """As a ``Data`` holds it, so that the loops are compiled for one type only."""
    if x.flags.writeable or not x.flags.c_contiguous:
        x = np.ascontiguousarray(x).view()
        x.flags.writeable = False
    return x


@_compiled
def _summary(x: Array) -> Array:
    """The sums are taken about the first measured sample, so that a large mean costs no digits."""
    flat, channels = x.reshape(-1), x.shape[1]
    width = _LANES * channels
    work = np.zeros((4, width))
    origin, count, total, squares = work[0], work[1], work[2], work[3]
    for j in range(channels):
        t = 0
        while t < len(x) - 1 and np.isnan(x[t, j]):
            t += 1
        for k in range(j, width, channels):
            origin[k] = x[t, j]
    for start in range(0, len(flat), width):
        part = flat[start : start + width]
        for k in range(len(part)):
            known = not np.isnan(part[k])
            step = part[k] - origin[k] if known else 0.0
            count[k] += known
            total[k] += step
            squares[k] += step * step
    summary = np.zeros((3, channels))
    for j in range(channels):
        for k in range(j + channels, width, channels):
            count[j], total[j] = count[j] + count[k], total[j] + total[k]
            squares[j] += squares[k]
        mean = total[j] / count[j]
        summary[0, j], summary[1, j] = count[j], origin[j] + mean
        summary[2, j] = abs(squares[j] / count[j] - mean * mean) ** 0.5
    return summary


@_compiled
def _scale(x: Array, mean: Array, scale: Array, out: Array) -> int:
    """Fill ``out``, and count the holes."""
    flat, result, channels = x.reshape(-1), out.reshape(-1), x.shape[1]
    width, holes = _LANES * channels, 0
    work = np.zeros((2, width))
    means, factors = work[0], work[1]
    for k in range(width):
        means[k], factors[k] = mean[k % channels], 1 / scale[k % channels]
    for start in range(0, len(flat), width):
        part, into = flat[start : start + width], result[start : start + width]
        for k in range(len(part)):
            into[k] = (part[k] - means[k]) * factors[k]
            holes += np.isnan(part[k])
    return holes
