"""Lowering the sampling rate of a signal that has offsets, edges and missing samples."""

import numpy as np
from scipy.signal import firwin, resample_poly

from regsysid._types import Array
from regsysid.data.signals import interpolate_missing

REACH = 8
"""Half the filter's length, in samples at the new rate."""
CUTOFF = 0.8
"""Where the filter halves the amplitude, as a share of the new Nyquist frequency."""


def decimate(x: Array, factor: int) -> Array:
    """Samples 0, k, 2k, … of (samples, channels), after a zero-phase low-pass filter.

    The filter is a Kaiser-windowed sinc of unit gain, so offsets pass unchanged. Past its ends the
    signal is mirrored, which keeps the level and averages the noise there as elsewhere. Missing
    samples are bridged for the filter; a new sample is missing if most of those it stands for were.
    """
    if len(x) == 1:  # SciPy can't mirror one sample.
        return x
    taps = firwin(2 * REACH * factor + 1, CUTOFF / factor, window=("kaiser", 6.0))
    result = np.ascontiguousarray(_filtered(interpolate_missing(x), taps, factor))
    missing = np.isnan(x)
    if missing.any():
        width = factor // 2 * 2 + 1
        result[_filtered(missing.astype(float), np.full(width, 1 / width), factor) > 0.5] = np.nan
    return result


def _filtered(x: Array, taps: Array, factor: int) -> Array:
    # Without its first value, a constant channel stays constant to the last bit.
    return x[0] + resample_poly(x - x[0], 1, factor, window=taps, padtype="reflect")
