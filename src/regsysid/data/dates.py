"""Dates and times of day, as seconds."""

import re

import numpy as np
import polars as pl

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data.cells import BLANK, PLAIN_NUMBER, sample
from regsysid.data.names import DAY, HOUR, key
from regsysid.data.options import DATE_ORDERS
from regsysid.data.signals import counted
from regsysid.data.table import Column, Table

_CLOCK = r"(\d+):(\d\d)(?::(\d\d))?(?:[.,:](\d+))?\s?([AaPp][Mm])?"
_TIME = re.compile(rf"(?:(\d+) days?,? )?{_CLOCK}")
_DATE = re.compile(
    r"(?P<weekday>(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[A-Za-z]{3,9})(?P<ab>[-/. ])(?P<b>\d\d?|[A-Za-z]{3,9})(?P<bc>[-/. ]|, )"
    r"(?P<c>\d{4}|\d\d?)(?:(?P<gap>[T_ ]+|, )\d\d?:\d\d(?P<seconds>:\d\d)?(?P<fraction>\.\d+)?"
    r"(?P<half>\s?[AaPp][Mm])?(?P<zone>\s?(?:Z|[-+]\d\d(?::?\d\d)?))?(?P<named> [A-Z]{3,4})?)?"
)


def kind_of(column: Column) -> str | None:
    """Whether a column holds a "date", a "clock" time or duration, or neither."""
    dtype = column.values.dtype
    if dtype != pl.String:
        return (
            "date" if dtype in (pl.Date, pl.Datetime) else "clock" if dtype.is_temporal() else None
        )
    cells = sample(column.values, 20)
    if all(PLAIN_NUMBER.fullmatch(cell) for cell in cells):
        return None
    cells = _tidied(column, pl.Series(cells, dtype=pl.String)).to_list()
    cells = [cell for cell in cells if not re.match(BLANK, cell)]
    for kind, pattern in (("date", _DATE), ("clock", _TIME)):
        if 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells):
            return kind
    return None


def clock_seconds(table: Table, column: Column) -> Array:
    """Times of day and durations. "12:30" is hours and minutes, unless the unit is seconds."""
    cells, unit = column.values, key(table.options.time_unit or column.unit)
    if cells.dtype != pl.String:
        ticks = cells.dt.total_nanoseconds() if cells.dtype == pl.Duration else cells.to_physical()
        return (ticks / 1e9).to_numpy(writable=True)
    parts = cells.str.extract_groups(f"^{_TIME.pattern}$").struct.unnest()
    _refuse_unread(table, column, parts["2"].is_null(), "a time")
    days, first, second, third = (parts[k].cast(pl.Float64).to_numpy() for k in "1234")
    fraction = ("0." + parts["5"]).cast(pl.Float64).fill_null(0).to_numpy()
    half = parts["6"].str.to_lowercase()
    afternoon = (half == "pm").fill_null(False).to_numpy()
    first = np.where(half.is_null().to_numpy(), first, first % 12 + 12 * afternoon)
    if np.isnan(third).all() and half.is_null().all():
        if parts["5"].is_not_null().any() or unit in ("s", "mm:ss", "m:s"):
            return 60 * first + second + fraction
        if unit not in ("min", "h", "hh:mm", "h:m"):
            table.notes.append(
                f"Read {column.name!r} as hours:minutes. If it is minutes:seconds, "
                "give time_unit='s' (--time-unit s)."
            )
    return DAY * np.nan_to_num(days) + HOUR * first + 60 * second + np.nan_to_num(third) + fraction


def date_seconds(table: Table, column: Column, within_day: Array) -> Array:
    """Seconds after a column's first date, with those of a column of times of day added.

    The hour by which a wall clock jumps, on a Sunday night in spring or autumn, is undone.
    """
    dates = _dates(table, column, within_day) if column.values.dtype == pl.String else column.values
    seconds = _elapsed(dates) + within_day
    steps, usual = np.diff(seconds), _median_step(seconds)
    if getattr(dates.dtype, "time_zone", None) or not 0 < usual <= HOUR:
        return seconds
    origin, shifts = np.datetime64(dates.drop_nulls()[0], "s"), np.zeros(len(seconds))
    for k in np.flatnonzero(abs(abs(steps - usual) - HOUR) <= max(usual / 2, 1.0)):
        when = (origin + round(seconds[k] + usual)).item()
        if when.weekday() == 6 and when.hour <= 4 and when.month in (3, 4, 9, 10, 11):
            shifts[k + 1] = HOUR if steps[k] < usual else -HOUR
    if changes := int(np.count_nonzero(shifts)):
        seconds += np.cumsum(shifts)
        count = counted(changes, "clock change")
        table.notes.append(f"Undid {count} of one hour, for daylight saving.")
    return seconds


def _dates(table: Table, column: Column, within_day: Array) -> pl.Series:
    """The dates in a column of text. If day and month could be swapped, the sampling decides."""
    cells, order = _tidied(column, column.values), table.options.date_order
    first = next((cell for cell in cells.head(1000) if cell and _DATE.fullmatch(cell)), "")
    # Orders that give one format, as all do for an ISO date, are one reading.
    orders = {_format(first, each): each for each in reversed([order] if order else DATE_ORDERS)}
    readings = [_parse(cells, each) for each in reversed(orders.values())]
    fewest = min(readings, key=pl.Series.null_count)
    what = f"a date in the order {order}" if order else "a date"
    _refuse_unread(table, column, fewest.is_null(), what)
    readings = [dates for dates in readings if dates.null_count() == fewest.null_count()]
    if len(readings) == 1:
        return fewest
    best = _likeliest([_elapsed(dates) + within_day for dates in readings])
    if best is None:
        raise DataError(
            f"{table.source}: the dates in {column.name!r}, such as {first!r}, could have the "
            "day or the month first. Say which, with date_order='dmy' or 'mdy' (--date-order)."
        )
    return readings[best]


def _tidied(column: Column, cells: pl.Series) -> pl.Series:
    """The cells with the rarer spellings of a date turned into common ones."""
    day = r"^((?:19|20)\d\d)([01]\d)([0-3]\d)"
    spellings = {
        r"(:\d\d:\d\d)[,:](\d)": "${1}.${2}",
        r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] ?": "${1}-${2}-${3} ",
        r"^(\d{4}-\d\d-\d\d)-(\d\d?:)": "${1} ${2}",
        r"^(\d\d?:[\d:.]+),? (\d+[-/.]\d+[-/.]\d+)$": "${2} ${1}",
        r"^[A-Za-z]{3} ([A-Za-z]{3}) +(\d\d?) ([\d:.]+)(?: [A-Z]{3,4})? (\d{4})$": "$2 $1 $4 $3",
        r"(?i)\s?([ap])\.\s?m\.": " ${1}M",
        r" ?(?:UTC|GMT)([-+]\d\d)": "${1}",
        day + r"[-T_ ]?([0-2]\d):?([0-5]\d):?([0-5]\d)\b": "${1}-${2}-${3} ${4}:${5}:${6}",
        **({day + "$": "${1}-${2}-${3}"} if "date" in column.name.lower() else {}),
    }
    for pattern, spelling in spellings.items():
        if cells.head(1000).str.contains(pattern).any():
            cells = cells.str.replace(pattern, spelling)
    return cells


def _elapsed(dates: pl.Series) -> Array:
    """Seconds after the first date, which keep their fractions as those since 1970 would not."""
    fine = dates.dtype == pl.Datetime("ns")
    ticks = dates.dt.epoch("ns" if fine else "us")
    ticks -= next(iter(ticks.drop_nulls().head(1)), 0)
    return ticks.cast(pl.Float64).to_numpy() / (1e9 if fine else 1e6)


def _parse(cells: pl.Series, order: str) -> pl.Series:
    """Parse by the format of the first cell, and what is left by the format of its first."""
    dates, left, tried = None, cells, {""}
    while formats := {_format(cell, order) for cell in left.head(100).drop_nulls()} - tried:
        for form in sorted(formats):
            parsed = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            dates = parsed if dates is None else dates.fill_null(parsed.cast(dates.dtype))
            left = cells.filter(dates.is_null())
        left = left.filter(~left.str.contains(BLANK))
        tried |= formats
    return pl.Series([None] * len(cells), dtype=pl.Datetime) if dates is None else dates


def _format(cell: str, order: str) -> str:
    """The strptime format of a date, or "". A long year or a month's name settles the order."""
    match = _DATE.fullmatch(cell)
    if match is None:
        return ""
    a, b, c = match["a"], match["b"], match["c"]
    if a.isalpha() or len(a) == 4:
        order = "mdy" if a.isalpha() else "ymd"
    elif b.isalpha() or (len(c) == 4 and order == "ymd"):
        order = "dmy"
    codes = [
        {"d": "%d", "m": "%B" if text.isalpha() else "%m", "y": "%Y" if len(text) > 2 else "%y"}[k]
        for k, text in zip(order, (a, b, c), strict=True)
    ]
    form = re.sub("[A-Za-z]+", "%A", match["weekday"] or "")
    form += codes[0] + match["ab"] + codes[1] + match["bc"] + codes[2]
    if match["gap"]:
        form += match["gap"] + ("%I:%M" if match["half"] else "%H:%M")
        # A fixed number of digits parses several times faster than "%.f".
        digits = len(match["fraction"] or ".") - 1
        fraction = {0: "", 3: ".%3f", 6: ".%6f", 9: ".%9f"}.get(digits, "%.f")
        form += f":%S{fraction}" * bool(match["seconds"]) + re.sub(
            r"\S+", "%p", match["half"] or ""
        )
        form += re.sub(r"\S+", "%#z", match["zone"] or "") + (match["named"] or "")
    return form


def _likeliest(readings: list[Array]) -> int | None:
    """The shortest, if the others differ from it only by longer gaps; or the only even one."""
    steps = np.array([_median_step(seconds) for seconds in readings])
    moves = np.diff(readings)
    if steps.max() <= 1.01 * steps.min():
        return int(np.nansum(abs(moves), axis=1).argmin())
    even = np.flatnonzero(np.nanmax(abs(moves - steps[:, None]), axis=1) < 0.2 * steps)
    return int(even[0]) if len(even) == 1 else None


def _median_step(seconds: Array) -> float:
    steps = abs(np.diff(seconds))
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0


def _refuse_unread(table: Table, column: Column, unread: pl.Series, what: str) -> None:
    if not unread.any():
        return
    rows = (unread & ~column.values.str.contains(BLANK)).arg_true()
    if len(rows):
        raise DataError(
            f"{table.source}, {table.place(rows[0])}: {column.name!r} holds "
            f"{column.values[rows[0]][:60]!r}, which is not {what}. Correct it, or give "
            "dt= (--dt) to do without the time column."
        )
