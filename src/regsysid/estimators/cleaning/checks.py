"""Whether a record's signals can support a model at all."""

import numpy as np

from regsysid._errors import DataError
from regsysid._text import listed
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.regression.lagged import Lags, lag_sums

_SAME = 1e-6
"""Inputs are one and the same if a combination of them keeps less than this of their variance."""
_NEARLY_SAME = 2e-3


def excitation_warnings(record: Record) -> list[str]:
    """What the inputs leave open. Inputs that can't be told apart at all are refused."""
    names, warnings = record.signals.inputs, []
    if len(names) > 1:
        sums = lag_sums(record.u.T, [Lags(j, 0, 1) for j in range(len(names))], 0, len(record))
        values, vectors = np.linalg.eigh(sums[:-1, :-1] / len(record))
        shares = np.abs(vectors[:, 0])
        tied = listed([repr(names[j]) for j in np.flatnonzero(shares > 0.05 * shares.max())])
        if values[0] < _SAME:
            raise DataError(
                f"The inputs {tied} move together, so their effects can't be told apart. "
                "Leave one of them out, or record them moving separately."
            )
        if values[0] < _NEARLY_SAME:
            warnings.append(
                f"The inputs {tied} move almost together, so only their joint effect is well "
                "determined. Leave one of them out, or record them moving separately."
            )
    for name, u in zip(names, record.u.T, strict=True):
        if len(record.bounds) == 2 and (period := lone_period(u)):
            dt, unit = record.signals.dt, record.signals.time_unit
            warnings.append(
                f"The input {name!r} is a single sine, of period {period * dt:.3g} {unit}, so the "
                "response is known at that frequency only. Use a richer input, such as a PRBS."
            )
    return warnings


def lone_period(u: Array) -> float:
    """The period, in samples, of a signal whose power is all at one frequency; else zero."""
    if len(u) < 64 or not _may_be_sine(u[len(u) // 4 :][: min(len(u) // 2, 2048)]):
        return 0.0
    for part in (u[:4096], u)[len(u) <= 4096 :]:
        spectrum = np.fft.rfft(part)
        spectrum[0] = 0
        windowed = 2 * spectrum  # Hann's window takes half of each neighbour off a line.
        windowed[1:] -= spectrum[:-1]
        windowed[:-1] -= spectrum[1:]
        power = windowed.real**2 + windowed.imag**2
        peak = int(power.argmax())
        line = power[peak - 2 : peak + 3]
        if peak < 3 or line.sum() < 0.99 * power.sum():
            return 0.0
    return float(len(u) * line.sum() / (line @ np.arange(peak - 2, peak - 2 + len(line))))


def _may_be_sine(u: Array) -> bool:
    """A screen that is quicker than the spectrum: in a sine, u(t + 1) + u(t − 1) ∝ u(t)."""
    own = (u := u - u.sum() / len(u))[1:-1]
    around, energy = u[2:] + u[:-2], own.dot(own)
    return bool(around.dot(around) * energy - around.dot(own) ** 2 < 0.5 * energy**2)
