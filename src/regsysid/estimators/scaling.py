"""From signals in the user's units to those of unit variance that the engines take."""

import math
from collections.abc import Sequence

import numpy as np

from regsysid._compiled import compiled
from regsysid._errors import DataError
from regsysid._types import Array, read_only
from regsysid._variation import LANES, Variation
from regsysid.data.record import Scaling
from regsysid.data.signals import Signals, counted, interpolate_missing

FEWEST = 5
"""Measured samples of each signal."""


def scaling_of(u: Array, y: Array, signals: Signals, offset: bool) -> Scaling:
    """What gives the measured samples a mean square of 1, and with an offset a mean of 0."""
    inputs = _mean_and_scale(u, signals.inputs, "input", offset)
    return Scaling(*inputs, *_mean_and_scale(y, signals.outputs, "output", offset))


def scale_into(out: Array, x: Array, mean: Array, scale: Array) -> list[int]:
    """Write (x − mean)/scale with its holes bridged by straight lines, and count each channel's.

    A channel with no sample at all stays at its mean.
    """
    if not _scale(read_only(x), mean, scale, out):
        return [0] * x.shape[1]
    out[:] = np.nan_to_num(interpolate_missing(out), copy=False)
    return [int(np.count_nonzero(holes)) for holes in np.isnan(x).T]


def _mean_and_scale(x: Array, names: Sequence[str], role: str, centre: bool) -> tuple[Array, Array]:
    found, scales = Variation.of([x]), []
    means = found.mean if centre else np.zeros(len(names))
    columns = found.count.tolist(), found.mean.tolist(), found.spread.tolist()
    for name, count, mean, spread in zip(names, *columns, strict=True):
        if count < FEWEST:
            raise DataError(
                f"The {role} {name!r} has {counted(int(count), 'measured sample')}, too few for a "
                f"model. At least {FEWEST} are needed: use a longer record."
            )
        scales.append(math.sqrt(spread / count + (not centre) * mean**2))
        if scales[-1] <= 5e-16 * abs(mean):
            remedy = "Leave it out, or use a record in which it moves"
            step = "; if it was stepped at the first sample, include samples from before that"
            raise DataError(
                f"The {role} {name!r} is constant at {mean:.6g}, so it says nothing about "
                f"the dynamics. {remedy}{step * (role == 'input')}."
            )
    return means, np.array(scales)


@compiled
def _scale(x: Array, mean: Array, scale: Array, out: Array) -> int:
    """Fill ``out``, and count the holes."""
    flat, result, channels = x.reshape(-1), out.reshape(-1), x.shape[1]
    width, holes = LANES * channels, 0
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
