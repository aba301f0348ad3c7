"""The names, units and sampling of a record, and the checks that every signal passes."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from regsysid._errors import DataError
from regsysid._limits import MAX_CHANNELS
from regsysid._storable import storable
from regsysid._types import Array


@storable
@dataclass(frozen=True)
class Signals:
    """What a record's channels are, and how often they were sampled.

    Attributes:
        inputs: The names of the inputs.
        outputs: The names of the outputs.
        input_units: One unit an input; "" where it is unknown.
        output_units: One unit an output.
        dt: The sampling interval, in ``time_unit``.
        time_unit: "s", or "samples" when no interval was given, and ``dt`` is 1.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    input_units: tuple[str, ...]
    output_units: tuple[str, ...]
    dt: float = 1.0
    time_unit: str = "samples"


def as_signal(x: Any, what: str, channels: int | None = None) -> Array:
    """Check a signal and give it as C-contiguous floats, (samples, channels).

    A 1-D array is one channel, and so is a (1, N) row, unless N ``channels`` are expected.
    NaN, None and masked values are missing samples. The result may share memory with ``x``.

    Args:
        x: An array, a list, or a column or table of a dataframe library.
        what: What messages call it, such as "u".
        channels: How many channels it must have.
    """
    signal = np.ascontiguousarray(as_columns(_as_floats(x, what), what, channels))
    if np.count_nonzero(infinite := np.isinf(signal)):  # On short signals, any() is slower.
        raise DataError(
            f"{what} is infinite at sample {np.argwhere(infinite)[0, 0]}. "
            "Put NaN there if the sample is missing."
        )
    return signal


def as_input(x: Any, channels: int) -> Array:
    """Like ``as_signal``, for the inputs that a model is run on: their gaps are filled."""
    u = as_columns(_as_floats(x, "u"), "u", channels)
    if np.count_nonzero(np.isfinite(u)) < u.size:
        u = interpolate_missing(as_signal(u, "u", channels))
        if np.isnan(u).any():
            raise DataError("An input has no sample that isn't missing. Give its values.")
    return np.ascontiguousarray(u)


def as_columns(x: Any, what: str, channels: int | None = None) -> Any:
    """Shape any kind of array as (samples, channels), without reading its values."""
    if x.ndim not in (1, 2):
        raise DataError(
            f"{what} has shape {x.shape}. Pass (samples,) or (samples, channels), "
            "and a list of such arrays for several experiments."
        )
    if x.ndim == 1:
        x = x[:, None]
    elif x.shape[0] == 1 and x.shape[1] not in (0, channels):
        x = x.T
    hint = f"Time comes first: pass {what}.T." if x.shape[0] < x.shape[1] else ""
    if channels is not None and x.shape[1] != channels:
        raise DataError(
            f"{what} has {counted(x.shape[1], 'channel')} and should have {channels}. "
            + (hint or "Pass an array of shape (samples, channels).")
        )
    if x.shape[1] > MAX_CHANNELS:
        raise DataError(
            f"{what} has {x.shape[1]:,} channels, and the limit is {MAX_CHANNELS}. "
            + (hint or "Choose fewer.")
        )
    return x


def _as_floats(x: Any, what: str) -> Array:
    if type(x) is not np.ndarray and np.ma.isMaskedArray(x):
        return np.where(np.ma.getmaskarray(x), np.nan, _as_floats(x.filled(0), what))
    try:
        values = np.asarray(x)
    except ValueError:
        raise DataError(f"The rows of {what} differ in length. Pass a rectangular array.") from None
    if values.dtype.kind == "O":
        if hasattr(x, "isna"):  # pandas has missing values of its own
            values = np.where(np.asarray(x.isna()), np.nan, values)
        for index, value in enumerate(values.flat):
            if isinstance(value, str | bytes) or not (value is None or hasattr(value, "__float__")):
                row = np.unravel_index(index, values.shape or (1,))[0]
                raise DataError(f"{what} holds {value!r} at sample {row}. Pass real numbers.")
    elif values.dtype.kind not in "biuf":
        kinds = {"c": "complex numbers", "M": "dates", "m": "durations"}
        raise DataError(f"{what} holds {kinds.get(values.dtype.kind, 'text')}. Pass real numbers.")
    return values.astype(np.float64, copy=False)


def as_interval(dt: Any) -> float:
    """Check a sampling interval, given in seconds or as a duration."""
    if isinstance(dt, np.timedelta64):
        dt = dt / np.timedelta64(1, "s")
    elif hasattr(dt, "total_seconds"):
        dt = dt.total_seconds()
    elif isinstance(dt, np.ndarray) and dt.size == 1:  # as loaded from a MATLAB file
        dt = dt.item()
    if isinstance(dt, bool) or not isinstance(dt, Real) or not 0 < float(dt) < np.inf:
        raise DataError(f"dt is {dt!r}. Give the time between samples in seconds, above zero.")
    return float(dt)


def squeeze(x: Array) -> Array:
    """Give one channel as 1-D, and leave several as (samples, channels)."""
    return x[:, 0] if x.shape[1] == 1 else x


def interpolate_missing(x: Array) -> Array:
    """Fill the NaN of (samples, channels) along straight lines, and with the nearest at the ends.

    A channel with no sample at all stays NaN. Without any NaN, ``x`` itself comes back.
    """
    if not np.count_nonzero(missing := np.isnan(x)):
        return x
    filled = x.copy()
    for channel, holes in zip(filled.T, missing.T, strict=True):
        if holes.any() and not holes.all():
            known = np.flatnonzero(~holes)
            channel[holes] = np.interp(np.flatnonzero(holes), known, channel[known])
    return filled


def counted(number: int, noun: str) -> str:
    """A number with its noun: "1 sample", "1,200 samples"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
