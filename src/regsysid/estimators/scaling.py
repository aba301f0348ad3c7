"""From signals in the user's units to those of unit variance that the engines take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data.signals import counted, interpolate_missing

FEWEST = 5
"""Measured samples of each signal."""
_LANES = 32
"""The loops take so many rows at a time, which vectorizes whatever the number of channels."""

_compiled = njit(cache=True, nogil=True, error_model="numpy")


class Scaled(NamedTuple):
    """Signals as (x − mean)/scale, with their holes bridged by straight lines.

    Attributes:
        missing: How many samples of each channel were holes.
    """

    x: Array
    mean: Array
    scale: Array
    missing: list[int]


def standardized(x: Array, names: Sequence[str], role: str, centre: bool) -> Scaled:
    """Signals with a mean square of 1 about their means, or else about zero.

    Args:
        x: (samples, channels).
        role: "input" or "output", for the message that refuses a channel.
    """
    summary = _summary(_frozen(x))
    counts, means, _ = summary.tolist()
    if (fewest := int(min(counts))) < FEWEST:
        raise DataError(
            f"The {role} {names[counts.index(fewest)]!r} has {counted(fewest, 'measured sample')},"
            f" too few for a model. At least {FEWEST} are needed: use a longer record."
        )
    mean = summary[1] * centre
    if fewest < len(x):
        summary = _summary(x := _frozen(interpolate_missing(x)))
    scale = np.hypot(summary[2], summary[1] - mean)
    for name, level, size in zip(names, means, scale.tolist(), strict=True):
        if size <= 5e-16 * abs(level):
            remedy = "Leave it out, or use a record in which it moves"
            step = "; if it was stepped at the first sample, include samples from before that"
            raise DataError(
                f"The {role} {name!r} is constant at {level:.6g}, so it says nothing about "
                f"the dynamics. {remedy}{step * (role == 'input')}."
            )
    _scale(_frozen(x), mean, scale, scaled := np.empty(x.shape))
    return Scaled(scaled, mean, scale, [len(x) - int(count) for count in counts])


def in_units(x: Array, mean: Array, scale: Array) -> Scaled:
    """Signals in a scaling that is given. A channel with no sample at all stays at its mean."""
    _scale(_frozen(x), mean, scale, scaled := np.empty(x.shape))
    missing = [len(x) - int(count) for count in _summary(_frozen(x))[0]]
    if any(missing):
        scaled = np.nan_to_num(interpolate_missing(scaled))
    return Scaled(scaled, mean, scale, missing)


def _frozen(x: Array) -> Array:
    """As a ``Data`` holds it, so that the loops are compiled for one type only."""
    if x.flags.writeable or not x.flags.c_contiguous:
        x = np.ascontiguousarray(x).view()
        x.flags.writeable = False
    return x


@_compiled
def _summary(x: Array) -> Array:
    """The count, the mean and the standard deviation of each channel's samples that aren't NaN.

    The sums are taken about the first such sample, so that a large mean costs no digits.
    """
    flat, channels = x.reshape(-1), x.shape[1]
    width = _LANES * channels
    work = np.zeros((4, width))
    origin, count, total, squares = work[0], work[1], work[2], work[3]
    for j in range(channels):
        t = 0
        while t < len(x) - 1 and np.isnan(x[t, j]):
            t += 1
        origin[j::channels] = x[t, j]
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
def _scale(x: Array, mean: Array, scale: Array, out: Array) -> None:
    flat, scaled, channels = x.reshape(-1), out.reshape(-1), x.shape[1]
    width = _LANES * channels
    work = np.zeros((2, width))
    means, factors = work[0], work[1]
    for k in range(width):
        means[k], factors[k] = mean[k % channels], 1 / scale[k % channels]
    for start in range(0, len(flat), width):
        part, into = flat[start : start + width], scaled[start : start + width]
        for k in range(len(part)):
            into[k] = (part[k] - means[k]) * factors[k]
