"""Which column tells the time, and what it says in seconds."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data import bare_times
from regsysid.data.cells import is_value, numbers
from regsysid.data.dates import clock_seconds, date_seconds, kind_of
from regsysid.data.names import DAY, HOUR, SECONDS, key
from regsysid.data.options import GIVE_TIME_UNIT
from regsysid.data.table import Column, Table

_TIME_WORDS = {
    *("time", "times", "timestamp", "timestamps", "datetime", "date", "stamp", "elapsed", "epoch"),
    *("clock", "uptime", "runtime", "since", "tout", "xaxis", "xvalue"),
    *("zeit", "zeitstempel", "uhrzeit", "datum"),
    *("tempo", "tiempo", "fecha", "temps", "tijd", "tid", "czas", "aika", "время", "时间", "時間"),
}
_GLANCE = 10_000
"""The rows by which a column is judged to be the time."""
_COUNTER = 2.0**32
"""Where a microcontroller's clock starts again from zero."""


def find_clock(table: Table, signals: list[Column]) -> Column | None:
    """The user's choice, or else a column that holds dates, or is named as time and runs on."""
    return find_clocks(table, signals)[-1]


def find_clocks(table: Table, signals: list[Column]) -> Sequence[Column | None]:
    """The time column of each signal; without signals, that of the table.

    Of several, the one with the finest stamps wins, and then one whose unit is certain. Where
    tables stand side by side, each with a time column like that, a signal has the one on its left.
    """
    if table.options.time is not None:
        return [table.find(table.options.time)] * (len(signals) or 1)
    first = next(filter(_holds_values, table.columns), None)
    kinds = {column: kind_of(column) for column in table.columns if column not in signals}
    clocks = [c for c, kind in kinds.items() if kind or _counts_time(table, c, c is first)]
    if len(clocks) < 2:
        return [next(iter(clocks), None)] * (len(signals) or 1)

    def merit(column: Column) -> tuple[float, bool]:
        cells = column.values.head(1000)
        sure = bool(kinds[column]) or _stated_unit(column) in SECONDS
        return round(cells.n_unique() / (len(cells) or 1), 1), sure

    def likeness(column: Column) -> tuple[object, ...]:
        return kinds[column], _stated_unit(column), _TIME_WORDS.intersection(_words(column.name))

    best, place = max(clocks, key=merit), table.columns.index
    alike = [column for column in clocks if likeness(column) == likeness(best)]
    heads = [a for a, b in pairwise([*alike, None]) if b is None or place(b) > place(a) + 1]
    if len(heads) < 2 or not signals:
        return [best] * (len(signals) or 1)
    return [next((c for c in heads[::-1] if place(c) < place(each)), best) for each in signals]


def stamps(table: Table, column: Column) -> Array:
    """The time of each row in seconds. Dates count from the earliest; NaN is no stamp."""
    day, within_day = _date_and_time(table, column)
    if within_day is None and day is None:
        return _numeric_stamps(table, column)
    seconds = np.zeros(1) if within_day is None else clock_seconds(table, within_day)
    return _from_earliest(_unwrapped(seconds) if day is None else date_seconds(table, day, seconds))


def _holds_values(column: Column) -> bool:
    """Whether it is more than a label, or an oscilloscope's settings beside the data."""
    cells = column.values.head(100)
    return cells.dtype != pl.String or 2 * sum(map(is_value, cells)) > len(cells)


def _counts_time(table: Table, column: Column, first: bool) -> bool:
    words = _words(column.name)
    named = bool(_TIME_WORDS.intersection([*words, "".join(words)]))
    hinted = key(column.unit) in SECONDS or (
        bool(words) and words[0] in ("t", "ts", *SECONDS) and set(words[1:]) <= set(SECONDS)
    )
    plain = named and set(words) <= _TIME_WORDS | set(SECONDS)
    if not (named or hinted or (first and not table.headed)):
        return False
    try:
        values = numbers(table, replace(column, values=column.values.head(_GLANCE)))[0]
    except DataError:
        # Reading it will say what is wrong.
        return plain or column.name == "t" or (named and first)
    steps = np.diff(values[np.isfinite(values)])
    moves = steps[steps != 0]
    if len(moves) < 2:
        return named and len(steps) == len(moves) > 0
    if named:
        # "Time" may be in any order. A "cycle time" is a measurement, unless it runs one way.
        return bool(plain or abs(np.mean(np.sign(moves))) > 0.8)
    usual = np.median(moves)
    even = np.mean(abs(steps - usual) <= 0.5 * abs(usual)) > 0.9
    if hinted:
        return bool(even or (np.mean(moves > 0) > 0.9 and column.name == "t"))
    return bool(even and usual > 0 and (steps != 1).any())  # 1, 2, 3, … only counts the rows.


def _words(name: str) -> list[str]:
    """Those of "TimeStamp", "time_ms", "TimeUS" and "Time1", without the "in" of "Zeit in s"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name)
    spaced = re.sub(r"(?i)(time|stamp)(\d+|[mun]s(?:ec)?|sec)\b", r"\1 \2", spaced)
    return [key(word) for word in re.findall(r"[^\W_]+", spaced) if word != "in"]


def _stated_unit(column: Column) -> str:
    """The unit in brackets, or in a name such as "time_s" or "ms_since_start"."""
    words = _words(column.name)
    units = [word for word in words[:-1] if len(word) > 1 and SECONDS.get(word, 1) < 1]
    units += [word for word in words[-1:] if word in SECONDS and len(column.name) > 1]
    return key(column.unit).rstrip(".") or "".join(units[-1:])


def _date_and_time(table: Table, column: Column) -> tuple[Column | None, Column | None]:
    """The column as a date or a time of day, with its neighbour if that is the other half."""
    kind = kind_of(column)
    if kind is None:
        return None, None
    place = table.columns.index(column)
    for other in table.columns[max(place - 1, 0) : place + 2]:
        if kind_of(other) not in (None, kind):
            day, within_day = (column, other) if kind == "date" else (other, column)
            if not re.search(r"[1-9]\d?:|:\d?[1-9]", " ".join(map(str, day.values.head(5)))):
                return day, within_day
    return (column, None) if kind == "date" else (None, column)


def _numeric_stamps(table: Table, column: Column) -> Array:
    values, own = numbers(table, column)
    values[np.isinf(values)] = np.nan
    stated = key(table.options.time_unit or (own if own != column.unit else _stated_unit(column)))
    if np.isnan(values).all():
        raise DataError(f"{column.name!r} in {table.source} holds no times. Give dt= (--dt).")
    if 0.99 < np.nanmax(values) / _COUNTER < 1 and (np.diff(values) < -0.99 * _COUNTER).any():
        values[~np.isnan(values)] = np.unwrap(values[~np.isnan(values)], period=_COUNTER)
    start = float(np.nanmin(values))
    if stated in SECONDS:
        return _in_seconds(values, stated)
    if epoch := bare_times.epoch_unit(start):
        table.notes.append(f"Read {column.name!r} as Unix time in {epoch}.")
        return (values - start) * SECONDS[epoch]
    first = _glance(values)
    dated = bool({"date", "datetime", "datum", "fecha"}.intersection(_words(column.name)))
    shown = _shown_unit(table, column, values)
    if shown == "d" or (not shown and bare_times.counts_days(first, dated)):
        table.notes.append(f"Read {column.name!r} as serial dates, which count days.")
        return _from_days(values)
    if shown:
        if shown != "s":
            table.notes.append(f"Read {column.name!r} in {shown}, which agrees with the sampling.")
        return _in_seconds(values, shown)
    if stated:
        raise DataError(
            f"The time in {table.source} is in {stated!r}, which is no unit known here. "
            f"Give dt= (--dt), or {GIVE_TIME_UNIT}."
        )
    if not table.dt and (note := bare_times.doubt_about_seconds(first, column.name, table.source)):
        table.notes.append(note)
    return values


def _glance(values: Array) -> Array:
    """The first stamps that there are."""
    first = values[np.isnan(values).argmin() :][:_GLANCE]
    return first[~np.isnan(first)]


def _in_seconds(values: Array, unit: str) -> Array:
    if SECONDS[unit] == DAY and bare_times.counts_days(_glance(values), dated=True):
        return _from_days(values)
    start = np.nanmin(values)
    return (values - start if start > 1e9 else values) * SECONDS[unit]


def _from_days(values: Array) -> Array:
    """Seconds from the earliest, over midnight, and without the error of rounded decimals."""
    first = _glance(values)
    seconds, tick = values * DAY, bare_times.day_tick(first)
    seconds = _from_earliest(_unwrapped(seconds) if np.nanmax(values) <= 1 else seconds)
    if tick and np.nanmax(abs((even := tick * np.rint(seconds / tick)) - seconds)) < 0.25 * tick:
        return even
    return np.round(seconds, 3)


def _shown_unit(table: Table, column: Column, values: Array) -> str | None:
    """The unit in which bare stamps agree with a stated interval, or with another clock."""
    step = bare_times.usual_step(_glance(values))
    if table.dt and step and (unit := bare_times.nearest_unit(table.dt / step)):
        return unit
    for other in table.columns:
        if other is column or len(other.values) != len(values):
            continue
        if kind_of(other) or (_stated_unit(other) in SECONDS and _counts_time(table, other, False)):
            try:
                seconds = stamps(replace(table, notes=[]), other)
            except DataError:
                continue
            spans = [np.fmax.reduce(x) - np.fmin.reduce(x) for x in (seconds, values)]
            if spans[1] and (unit := bare_times.nearest_unit(spans[0] / spans[1])):
                return unit
    return None


def _unwrapped(seconds: Array) -> Array:
    """Carry times of day over midnight, and minutes:seconds over the hour."""
    known = ~np.isnan(seconds)
    if known.any():
        period = HOUR if seconds[known].max() < HOUR else DAY
        steps = np.diff(seconds[known], prepend=seconds[known][0])
        seconds[known] += period * np.cumsum((steps < -0.9 * period) * 1 - (steps > 0.9 * period))
    return seconds


def _from_earliest(seconds: Array) -> Array:
    return seconds - np.fmin.reduce(seconds)
