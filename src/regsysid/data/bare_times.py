"""The unit of time stamps that are bare numbers, as far as their size and their steps show it."""

import numpy as np

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data.names import DAY, SECONDS, TIME_UNITS
from regsysid.data.options import GIVE_TIME_UNIT

_EPOCHS = {1e9: "s", 1e12: "ms", 1e15: "us", 1e18: "ns"}
_SERIALS = (30_000, 60_000), (725_000, 750_000), (2_440_000, 2_480_000)
"""The day numbers of our times: a spreadsheet's, MATLAB's and the Julian."""
_TICKS = np.array([0.1, 0.2, 0.25, 0.5, 1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60, 300])
"""Seconds at which loggers sample. As shares of a day, they are no instrument's interval."""
_LONG_TICKS = 60 * np.array([2, 3, 10, 15, 20, 30, 60, 120])
"""More of them, which are: an hour in days is a frame of film in seconds."""


def epoch_unit(start: float) -> str | None:
    """The unit in which a first stamp is a Unix time of our days."""
    return next((name for size, name in _EPOCHS.items() if size <= start < 2.2 * size), None)


def nearest_unit(seconds: float) -> str | None:
    """The unit that is about so long."""
    return next((unit for unit in TIME_UNITS if 0.8 < seconds / SECONDS[unit] < 1.25), None)


def usual_step(values: Array) -> float:
    """The mean of the steps that are no gaps. Rounded stamps leave it true, unlike the median."""
    steps = abs(np.diff(values))
    moves = steps[steps > 0]
    return float(moves[moves < 2.5 * np.median(moves)].mean()) if len(moves) else 0.0


def counts_days(values: Array, dated: bool) -> bool:
    """Whether stamps are day numbers or fractions of a day; ``dated`` if their name says so."""
    start, step = values[0], usual_step(values)
    tick = day_tick(values)
    if any(low < start < high for low, high in _SERIALS):
        odd = 0 < step < 5e-3 and not _is_round(step) and not _is_round(1 / step)
        if dated or tick or not odd:
            return dated or bool(tick)
        if not _wanders(values):
            return step < 2e-3 and _is_round(step * DAY, 2e-3 if step < 4e-4 else 1e-4)
        # What takes thousands of samples a second keeps time, unlike a loop that waits for seconds.
        return step < 1.3e-4 or _near_tick(step * DAY, 0.015 if step < 8e-4 else 0.002)
    within_day = 1.5 * step < start and values.max() <= 1
    return start >= 0 and bool(tick) and (tick in _TICKS or within_day)


def day_tick(values: Array) -> float:
    """The round interval, in seconds, that stamps in days keep to their last decimal; or 0."""
    step, elapsed = usual_step(values), (values - values[0]) * DAY
    moves = abs(np.diff(values))
    # Steps that are all the same round number were not rounded.
    if not step or (_is_round(step) and np.mean(abs(moves / step - 1) < 1e-4) > 0.9):
        return 0.0
    ticks, rounding = np.concatenate([_TICKS, _LONG_TICKS]), 1.01 * DAY * _last_decimal(values)
    for tick in ticks[(ticks > rounding) & (abs(step * DAY / ticks - 1) < 0.17)]:
        misses = elapsed - tick * np.rint(elapsed / tick)
        drift = abs(np.median(moves) * DAY - tick)
        # Stamps that are rounded coarsely lie near any grid, so their count must agree too.
        counted = 4 * rounding < tick or abs(step * DAY / tick - 1) < 2 / len(values)
        near = np.ptp(misses) <= (rounding if 4 * rounding < tick else tick) and drift <= rounding
        if near and counted and len(values) > 2 + 20 * rounding / tick:
            return float(tick)
    return 0.0


def doubt_about_seconds(values: Array, name: str, source: str) -> str | None:
    """A note if the stamps may well not be seconds. Those that hardly can be are refused."""
    start, step, moves = float(values[0]), usual_step(values), abs(np.diff(values))
    if not step:
        return None
    whole, counts = not (values % 1).any(), moves / np.median(moves[moves > 0])
    jitter = np.mean(abs(counts - np.rint(counts)) > 1e-4) > 0.05
    by_clock = _near_tick(step) or abs(step - 60 * round(step / 60)) < 2
    adrift = jitter or (start > step and start % np.median(moves[moves > 0]))
    if whole and adrift and step > 98 and not by_clock:
        raise DataError(
            f"{name!r} in {source} has no unit. It counts from {start:.0f} in steps of about "
            f"{step:.0f}, as a clock in milliseconds or microseconds does. To say which it is, "
            f"{GIVE_TIME_UNIT}."
        )
    if (
        0.04 < start < 1
        and step < 8e-4
        and jitter
        and _wanders(values)
        and _near_tick(step * DAY, 0.015)
    ):
        raise DataError(
            f"{name!r} in {source} has no unit. From {start:.6g}, it may count seconds in steps of "
            f"{step:.3g}, or days in steps of {step * DAY:.3g} s. To say which, {GIVE_TIME_UNIT}."
        )
    if start > 10_000 or day_tick(values) or (whole and step >= 5 and (adrift or step % 15)):
        return f"{name!r} has no unit, and was read as seconds. If that is wrong, {GIVE_TIME_UNIT}."
    return None


def _last_decimal(values: Array) -> float:
    places = (k for k in range(10) if abs(values - values.round(k)).max() < 1e-11)
    return 10.0 ** -next(places, 9)


def _wanders(values: Array) -> bool:
    """Whether stamps stray from an even grid by more than their rounding."""
    straight = np.linspace(values[0], values[-1], len(values))
    return bool(abs(values - straight).max() > 2 * _last_decimal(values))


def _is_round(x: float, tolerance: float = 1e-4) -> bool:
    return abs(x / float(f"{x:.2g}") - 1) < tolerance


def _near_tick(seconds: float, tolerance: float = 0.03) -> bool:
    return bool(abs(seconds / np.concatenate([_TICKS, _LONG_TICKS]) - 1).min() < tolerance)
