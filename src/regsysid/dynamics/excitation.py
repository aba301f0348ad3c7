"""Input signals for the next experiment."""

import numpy as np

from regsysid._errors import EstimationError, whole_number
from regsysid._limits import MAX_CHANNELS, MAX_RESPONSE, check_limit
from regsysid._types import Array, Ints
from regsysid.data.signals import as_interval, squeeze


def prbs(
    samples: int,
    *,
    hold: int = 1,
    levels: tuple[float, float] = (-1.0, 1.0),
    channels: int = 1,
    seed: int = 0,
) -> Array:
    """A pseudo-random binary signal: the shortest maximum-length sequence that doesn't repeat.

    Its spectrum is flat up to about 2.8/(hold·dt) rad/s. With ``samples = hold·(2ⁿ − 1)`` it is one
    whole period. Several channels are far-apart stretches of one longer sequence.

    Args:
        samples: The length.
        hold: The fewest samples between two switches.
        levels: The two values that it takes.
        channels: How many inputs to excite at once.
        seed: Chooses where in the sequence it starts.

    Returns:
        (samples,) for one channel, else (samples, channels).
    """
    from scipy.signal import max_len_seq

    _check(samples, channels, levels, hold=hold)
    clocks = -(-samples // hold)
    bits = max(int(clocks * channels).bit_length(), 2)
    sequence = max_len_seq(bits)[0]
    first = np.random.default_rng(whole_number("seed", seed)).integers(len(sequence))
    starts = first + np.arange(channels) * (len(sequence) // channels)
    chosen = sequence[(np.arange(samples)[:, None] // hold + starts) % len(sequence)]
    return squeeze(np.array(levels, dtype=float)[chosen])


def multisine(
    samples: int,
    *,
    band: tuple[float, float] | None = None,
    dt: float = 1.0,
    lines: int | None = None,
    levels: tuple[float, float] = (-1.0, 1.0),
    channels: int = 1,
    periods: int = 1,
    seed: int = 0,
) -> Array:
    """A periodic sum of sines of equal amplitude, with phases chosen for a low peak.

    Several channels take turns at the frequencies, so they are uncorrelated over a period.

    Args:
        samples: The length of one period. Frequencies are multiples of 2π/(samples·dt).
        band: The lowest and highest frequency, in rad/s. By default, all below Nyquist.
        dt: The time between samples, in seconds.
        lines: The most sines a channel, spread evenly on a log axis. By default, all in the band.
        levels: The range that the signal stays in. Its mean is their middle.
        channels: How many inputs to excite at once.
        periods: How often the period is repeated.
        seed: Chooses the phases.

    Returns:
        (samples·periods,) for one channel, else (samples·periods, channels).
    """
    _check(samples, channels, levels, periods=periods, lines=1 if lines is None else lines)
    check_limit("The signal's size", samples * periods * channels, MAX_RESPONSE, "Ask for less.")
    spacing = 2 * np.pi / (samples * as_interval(dt))
    bins = np.arange(1, (samples + 1) // 2)
    if band is not None:
        low, high = _pair("band", band)
        bins = bins[(bins >= low / spacing - 1e-9) & (bins <= high / spacing + 1e-9)]
    if len(bins) < channels:
        raise EstimationError(
            f"The band holds {len(bins)} of the period's frequencies, which are {spacing:.3g} "
            f"rad/s apart, up to {spacing * samples / 2:.3g}. Widen it, or lengthen the period."
        )
    if lines is not None and lines * channels < len(bins):
        bins = _spread(bins, lines * channels)
    rng = np.random.default_rng(whole_number("seed", seed))
    period = np.column_stack([_flat(bins[j::channels], samples, rng) for j in range(channels)])
    low, high = levels
    signal = np.clip((low + high) / 2 + (high - low) / 2 * period, low, high)
    return squeeze(np.tile(signal, (periods, 1)))


def _spread(bins: Ints, count: int) -> Ints:
    """Distinct bins, as nearly log-spaced as whole numbers can be."""
    steps = np.arange(count)
    wanted = np.round(np.geomspace(bins[0], bins[-1], count)).astype(np.int64)
    return np.maximum.accumulate(wanted - steps) + steps


def _flat(bins: Ints, samples: int, rng: np.random.Generator) -> Array:
    """Equal sines with a peak of 1. Clipping the sum, again and again, finds flat phases."""
    spectrum = np.zeros(samples // 2 + 1, dtype=complex)
    phases = rng.uniform(0, 2 * np.pi, len(bins))
    best, least = np.empty(0), np.inf
    for share in np.linspace(0.7, 0.95, int(np.clip(2e7 // samples, 10, 200))):
        spectrum[bins] = np.exp(1j * phases)
        signal = np.fft.irfft(spectrum, samples)
        peak = np.abs(signal).max()
        if peak < least:
            best, least = signal, peak
        phases = np.angle(np.fft.rfft(np.clip(signal, -share * peak, share * peak))[bins])
    return best / least


def _check(samples: int, channels: int, levels: tuple[float, float], **counts: int) -> None:
    for name, count in {"samples": samples, "channels": channels, **counts}.items():
        whole_number(name, count, 1)
    check_limit("The number of channels", channels, MAX_CHANNELS, "Ask for fewer.")
    check_limit("The signal's size", samples * channels, MAX_RESPONSE, "Ask for less.")
    _pair("levels", levels)


def _pair(name: str, pair: tuple[float, float]) -> tuple[float, float]:
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError):
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise EstimationError(f"{name}={pair!r} can't be used. Give (low, high), with low < high.")
    return low, high
