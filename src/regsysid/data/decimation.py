"""Lowering the sampling rate of a signal that has offsets, edges and missing samples."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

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
    lags = np.arange(-REACH * factor, REACH * factor + 1)
    taps = np.sinc(CUTOFF * lags / factor) * np.kaiser(len(lags), 6.0)
    result = _filtered(interpolate_missing(x), taps / taps.sum(), factor)
    missing = np.isnan(x)
    if missing.any():
        width = factor // 2 * 2 + 1
        result[_filtered(missing.astype(float), np.full(width, 1 / width), factor) > 0.5] = np.nan
    return result


def _filtered(x: Array, taps: Array, factor: int) -> Array:
    """Every k-th sample of a centred convolution, as one matrix product on blocks of k samples."""
    count, blocks = -(-len(x) // factor), -(-len(taps) // factor)
    phases = np.pad(taps, (0, blocks * factor - len(taps))).reshape(blocks, factor)
    before = len(taps) // 2
    after = (count + blocks) * factor - len(x) - before
    result = np.empty((count, x.shape[1]))
    for k, channel in enumerate(x.T):
        # Without its first value, a constant channel stays constant to the last bit.
        padded = np.pad(channel - channel[0], (before, after), mode="reflect")
        parts = phases @ padded.reshape(-1, factor).T
        shifted = sliding_window_view(parts, count, axis=1)
        result[:, k] = channel[0] + np.einsum("iij->j", shifted[:, :blocks])
    return result
