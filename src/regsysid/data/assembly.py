"""From a table and the user's choice of columns to a record."""

import re
from dataclasses import replace

import numpy as np

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data.cells import numbers
from regsysid.data.clock import SECONDS, find_clock, stamps
from regsysid.data.data import Data
from regsysid.data.quality import signal
from regsysid.data.runs import Run
from regsysid.data.signals import Signals, counted
from regsysid.data.sources import Options
from regsysid.data.table import Column, Table, key
from regsysid.data.tags import on_one_clock
from regsysid.data.time_axis import Stretch, regularize

Choice = list[str | int] | None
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


def assemble(table: Table, inputs: Choice, outputs: Choice, options: Options) -> Data:
    """The record in these columns of a table, on an even time grid."""
    names, nu = [*(inputs or ()), *(outputs or ())], len(inputs or ())
    if aligned := on_one_clock(table, names, nu, options):
        table, columns = aligned, list(aligned.columns[1:])
        options = replace(options, time=None, time_unit=None)
        read = [numbers(table, column) for column in columns]
    else:
        columns, nu = choose(table, inputs, outputs)
        read = [signal(table, column) for column in columns]
    values, units = _stacked(table, columns, [x for x, _ in read]), [unit for _, unit in read]
    del read  # A long record's memory serves again.
    for k in range(nu):
        values[:, k] = _held_if_sparse(table, columns[k], values[:, k])
    _, parts, dt = on_grid(table, columns, values, nu, options)
    parts = [part for part in map(_trimmed, parts) if len(part)]
    runs = [
        Run(np.ascontiguousarray(u), np.ascontiguousarray(y), float(part.time[0]))
        for part in parts
        for u, y in [np.hsplit(part.values, [nu])]
    ]
    return Data._of(runs, signals_of(columns, units, nu, dt), table.notes)


def choose(table: Table, inputs: Choice, outputs: Choice) -> tuple[list[Column], int]:
    """The chosen columns with the inputs first, and the number of inputs."""
    if inputs is None and outputs is None:
        inputs, outputs = [*table.inputs], [*table.outputs]
    inputs, outputs = inputs or [], outputs or []
    if not inputs and not outputs:
        names = ", ".join(repr(column.name) for column in table.columns[:40])
        raise DataError(
            f"Name the inputs and the outputs (--input, --output). {table.source} has {names}."
        )
    columns = [table.find(name) for name in (*inputs, *outputs)]
    for k, column in enumerate(columns):
        if column in columns[:k]:
            raise DataError(f"The column {column.name!r} is chosen twice. Name each column once.")
    return columns, len(inputs)


def signals_of(columns: list[Column], units: list[str], nu: int, dt: float | None) -> Signals:
    """The description of these channels. Names that are alike are told apart."""
    names = [column.name for column in columns]
    names = [c.title if names.count(c.name) > 1 else c.name for c in columns]
    names = [f"{name} #{k}" if names.count(name) > 1 else name for k, name in enumerate(names, 1)]
    labels = (names[:nu], names[nu:], units[:nu], units[nu:])
    u_names, y_names, u_units, y_units = map(tuple, labels)
    return Signals(u_names, y_names, u_units, y_units, dt or 1.0, "s" if dt else "samples")


def on_grid(
    table: Table, columns: list[Column], values: Array, nu: int, options: Options
) -> tuple[Column | None, list[Stretch], float | None]:
    """The time column that was used, the evenly sampled experiments, and their interval.

    A given ``dt`` always holds. A time column that was only found, and not named, then serves for
    order and gaps if it agrees with it, and is set aside if it doesn't.
    """
    named = options.time is not None
    clock = table.find(options.time) if options.time is not None else find_clock(table, columns)
    dt = options.dt or table.dt
    if clock is not None and (named or len(clock.values) == len(values) > 1):
        kept = len(table.notes)
        sampled = replace(table, dt=dt or _stated_interval(replace(table, notes=[]), columns))
        try:
            parts, step = _by_clock(sampled, clock, values, nu, options)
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
    dt = dt or _stated_interval(table, columns)
    return None, [Stretch((dt or 1.0) * np.arange(len(values), dtype=np.float64), values)], dt


def _by_clock(
    table: Table, clock: Column, values: Array, nu: int, options: Options
) -> tuple[list[Stretch], float]:
    if len(clock.values) != len(values):
        raise DataError(
            f"In {table.source}, {clock.name!r} has {counted(len(clock.values), 'sample')} and "
            f"the signals have {len(values):,}. Choose columns of one length."
        )
    time = stamps(table, clock, options.time_unit, options.date_order)
    if not np.fmax.reduce(time) > np.fmin.reduce(time):
        raise DataError(
            f"The time in {clock.name!r} of {table.source} never moves on. "
            "Choose another column with time= (--time), or give dt= (--dt)."
        )
    if not table.headed and options.time is None:
        table.notes.append(f"Took column {clock.name}, which rises evenly, as the time.")
    return regularize(Stretch(time, values), nu, table.notes)


def _stated_interval(table: Table, signals: list[Column]) -> float | None:
    """The interval from a setting above the data, or from a lone number such as Ts or fs."""
    lines = [table.preamble]
    for column in table.columns:
        named = key(column.name) in ("ts", "dt", "fs", "tinterval") and column not in signals
        if named and (column.values.head(10_000).cast(str).fill_null("") != "").sum() == 1:
            lines.append(f"{column.title} = {np.fmax.reduce(numbers(table, column)[0])}")
    for match in _SETTING.finditer("\n".join(lines)):
        value, unit = float(match["value"].replace(",", ".")), match["before"] or match["after"]
        unit = key(unit or ("hz" if match["rate"] else "s"))
        if value > 0 and (unit in SECONDS or unit in _HERTZ):
            table.notes.append(f"Took the sampling from {match[0].strip()!r}.")
            return value * SECONDS[unit] if unit in SECONDS else 1 / (value * _HERTZ[unit])
    return None


def _held_if_sparse(table: Table, column: Column, values: Array) -> Array:
    """Fill in an input that is logged only now and then, as when it changes."""
    known = ~np.isnan(values)
    if (
        2 * np.count_nonzero(known) > len(known)
        or 2 * np.sum(known[1:] & known[:-1]) >= known.sum()
    ):
        return values
    table.notes.append(f"Held {column.name!r} from each of its values to the next.")
    return values[np.maximum.accumulate(np.arange(len(values)) * known)]


def _stacked(table: Table, columns: list[Column], channels: list[Array]) -> Array:
    for column, values in zip(columns, channels, strict=True):
        if len(values) != len(channels[0]):
            raise DataError(
                f"In {table.source}, {columns[0].name!r} has {counted(len(channels[0]), 'sample')} "
                f"and {column.name!r} has {len(values):,}. Choose columns of one length."
            )
        if np.isnan(values).all():
            raise DataError(
                f"{column.name!r} in {table.source} holds no good values. Choose another column."
            )
    return np.array(channels).T


def _trimmed(part: Stretch) -> Stretch:
    """Without the rows at either end in which every channel is missing."""
    if not np.isnan(part.values[[0, -1]]).all(axis=1).any():
        return part
    filled = np.flatnonzero(~np.isnan(part.values).all(axis=1))
    return part[filled[0] : filled[-1] + 1] if len(filled) else part[:0]
