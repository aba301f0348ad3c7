"""Parquet files, which are read chunk by chunk when they are large."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from regsysid._errors import DataError
from regsysid._limits import MAX_LOADED_BYTES
from regsysid._types import Array
from regsysid.data.assembly import AGREEMENT, Choice, assemble, choose, signals_of
from regsysid.data.clock import find_clock, stamps
from regsysid.data.data import Data
from regsysid.data.dates import kind_of
from regsysid.data.frames import parquet_rows, parquet_shape
from regsysid.data.quality import flags_of, signal
from regsysid.data.runs import CHUNK, Run
from regsysid.data.sources import Options
from regsysid.data.table import Column, Table
from regsysid.data.time_axis import even_step, rounded

LAZY_BYTES = 2**28
"""The size of the chosen columns, as floats, past which they stay on disk."""
PREVIEW = 10_000
"""The rows from which the columns are chosen."""


@dataclass(frozen=True)
class Channels:
    """Columns of a Parquet file that slice like an array, and are read when converted to one.

    Attributes:
        path: The file.
        names: The stored names of the channels.
        flags: The stored name of each channel's quality flags, or None.
        rows: The rows of the file that they cover.
    """

    path: Path
    names: tuple[str, ...]
    flags: tuple[str | None, ...]
    rows: range

    @property
    def shape(self) -> tuple[int, int]:
        """(samples, channels)."""
        return len(self.rows), len(self.names)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, window: slice) -> "Channels":
        return replace(self, rows=self.rows[window])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        values = np.empty(self.shape)
        for k, (name, flags) in enumerate(zip(self.names, self.flags, strict=True)):
            stored = [name] if flags is None else [name, flags]
            table = parquet_rows(self.path, self.rows.start, len(self), stored)
            if len(table.columns[0].values) != len(self):
                raise DataError(f"{self.path.name} has changed since it was opened. Read it again.")
            values[:, k] = signal(table, table.columns[0])[0]
        return values


def read_parquet(path: Path, inputs: Choice, outputs: Choice, options: Options) -> Data:
    """The record in a Parquet file. Only the columns that it needs are ever read in full."""
    length, names = parquet_shape(path)
    if length <= PREVIEW:
        return assemble(parquet_rows(path, 0, length), inputs, outputs, options)
    preview = parquet_rows(path, 0, PREVIEW)
    stored = dict(zip(preview.columns, names, strict=True))
    columns, nu = choose(preview, inputs, outputs)
    flags = [flags_of(preview, column) for column in columns]
    clock = find_clock(preview, columns) if options.time is None else preview.find(options.time)
    size = 8 * length * len(columns)
    if size > LAZY_BYTES:
        start, dt = (0.0, options.dt) if clock is None else _sampling(path, stored[clock], options)
        if clock is None or dt is not None:
            parts = [(stored[c], f and stored[f]) for c, f in zip(columns, flags, strict=True)]
            u, y = (_channels(path, side, length) for side in (parts[:nu], parts[nu:]))
            signals = signals_of(columns, [column.unit for column in columns], nu, dt)
            return Data._of([Run(u, y, start)], signals, ())
        if size > MAX_LOADED_BYTES:
            raise DataError(
                f"{path.name} is too large to load, and {clock.name!r} is not evenly spaced. "
                "Split the file at its gaps, or give dt= (--dt) to take the rows as even."
            )
    dated = [column for column in preview.columns if kind_of(column)]
    needed = [c for c in preview.columns if c in (*columns, *flags, clock, *dated)]
    table = _in_full(preview, parquet_rows(path, 0, length, [stored[c] for c in needed]), needed)
    if clock is not None and options.time is None:
        options = options if options.dt else replace(options, time=clock.title)
    return assemble(table, inputs, outputs, options)


def _in_full(preview: Table, full: Table, needed: list[Column]) -> Table:
    """The preview with these columns in full. The others keep their places, but no rows."""
    loaded = dict(zip(needed, full.columns, strict=True))
    columns = [loaded.get(c, replace(c, values=c.values.clear())) for c in preview.columns]
    return replace(preview, columns=tuple(columns))


def _channels(path: Path, parts: list[tuple[str, Any]], length: int) -> Channels:
    names, flags = tuple(name for name, _ in parts), tuple(flag for _, flag in parts)
    return Channels(path.resolve(), names, flags, range(length))


def _sampling(path: Path, clock: str, options: Options) -> tuple[float, float | None]:
    """The first stamp and the interval, from one pass over the stamps. None if they are uneven."""
    length, _ = parquet_shape(path)
    start, steps, counts = 0.0, [], []
    for first in range(0, length - 1, CHUNK):
        table = parquet_rows(path, first, CHUNK + 1, [clock])
        time = stamps(table, table.columns[0], options.time_unit, options.date_order)
        start = start if first else float(time[0])
        even = not np.isnan(time).any() and even_step(time, 0.24) is not None
        steps.append((time[-1] - time[0]) / (len(time) - 1) if even else np.nan)
        counts.append(len(time) - 1)
    dt = float(np.average(steps, weights=counts))
    # A short last chunk has too few steps to average the jitter out.
    if not np.all(abs(np.array(steps) - dt) <= dt * (AGREEMENT + 0.5 / np.array(counts))):
        return 0.0, options.dt
    return start, options.dt or rounded(dt, 0.25 * dt / length)
