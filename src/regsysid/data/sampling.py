"""The sampling of a table: from its time column, from a setting that it states, or as given."""

import re
from dataclasses import replace

import numpy as np

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data.cells import numbers
from regsysid.data.clock import find_clock, stamps
from regsysid.data.names import SECONDS, key
from regsysid.data.table import Column, Table
from regsysid.data.time_axis import Stretch, regularize

AGREEMENT = 0.02
"""The share by which two sampling intervals may differ and still be taken as the same."""

_SETTING = re.compile(
    r"(?i)\b(?:(?P<rate>fs|(?:sampl(?:e|ing)|scan)[ _]?(?:rate|freq(?:uency)?))|dt|ts|tinc|delta_x|"
    r"tinterval|increment|sampl(?:e|ing)[ _]?(?:interval|period|time))"
    r" ?(?:[(\[](?P<before>[^\d)\]]+)[)\]])?[ :=(]+"
    r"(?P<value>(?>\d+(?:\.\d+|,(?!\d{3}\b)\d+)?(?:e[-+]?\d+)?))(?![-:/.,]\d)"
    r"\)? ?(?P<after>[a-zµμ/]+)?"
)
_HERTZ = {"hz": 1, "khz": 1e3, "s/s": 1, "sa/s": 1, "sps": 1, "ks/s": 1e3, "ksa/s": 1e3}


def on_grid(
    table: Table, columns: list[Column], values: Array, nu: int
) -> tuple[Column | None, list[Stretch], float | None]:
    """The time column that was used, the evenly sampled experiments, and their interval.

    A given ``dt`` always holds. A time column that was only found, and not named, then serves for
    order and gaps if it agrees with it, and is set aside if it doesn't.
    """
    named, clock = table.options.time is not None, find_clock(table, columns)
    dt, (stated, note) = table.options.dt or table.dt, _stated_interval(table, columns)
    if clock is not None and named:
        table.check_lengths([clock, *columns])
    if clock is not None and (named or len(clock.values) == len(values) > 1):
        kept = len(table.notes)
        try:
            parts, step = _by_clock(replace(table, dt=dt or stated), clock, values, nu)
        except DataError:
            if named or dt is None:
                raise
        else:
            if dt is None or abs(step / dt - 1) <= AGREEMENT:
                return clock, parts, dt or step
            if named:
                table.notes.append(f"Took dt as {dt:g} s, though {clock.name!r} steps by {step:g}.")
                return clock, [Stretch(p.time * dt / step, p.values) for p in parts], dt
        table.notes[kept:] = [f"Took the rows as {dt:g} s apart, and set {clock.name!r} aside."]
    if stated and not dt:
        dt = stated
        table.notes.append(note)
    return None, [Stretch((dt or 1.0) * np.arange(len(values), dtype=np.float64), values)], dt


def _by_clock(table: Table, clock: Column, values: Array, nu: int) -> tuple[list[Stretch], float]:
    time = stamps(table, clock)
    if not np.fmax.reduce(time) > np.fmin.reduce(time):
        raise DataError(
            f"The time in {clock.name!r} of {table.source} never moves on. "
            "Choose another column with time= (--time), or give dt= (--dt)."
        )
    if not table.headed and table.options.time is None:
        table.notes.append(f"Took column {clock.name}, which rises evenly, as the time.")
    return regularize(Stretch(time, values), nu, table.notes)


def _stated_interval(table: Table, signals: list[Column]) -> tuple[float | None, str]:
    """The interval from a setting above the data or a lone number such as Ts, and a note on it."""
    lines = [table.preamble]
    for column in table.columns:
        named = key(column.name) in ("ts", "dt", "fs", "tinterval") and column not in signals
        if named and (column.values.head(10_000).cast(str).fill_null("") != "").sum() == 1:
            lines.append(f"{column.title} = {np.fmax.reduce(numbers(table, column)[0])}")
    for match in _SETTING.finditer("\n".join(lines)):
        value, unit = float(match["value"].replace(",", ".")), match["before"] or match["after"]
        unit = key(unit or ("hz" if match["rate"] else "s"))
        if value > 0 and (unit in SECONDS or unit in _HERTZ):
            dt = value * SECONDS[unit] if unit in SECONDS else 1 / (value * _HERTZ[unit])
            return dt, f"Took the sampling from {match[0].strip()!r}."
    return None, ""
