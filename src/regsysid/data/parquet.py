"""Parquet files, which are read chunk by chunk when they are large."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from regsysid._errors import DataError
from regsysid._limits import MAX_LOADED_BYTES
from regsysid._types import Array
from regsysid.data.assembly import Choice, assemble, choose, signals_of
from regsysid.data.clock import find_clock, stamps
from regsysid.data.data import Data
from regsysid.data.dates import kind_of
from regsysid.data.frames import frame_table
from regsysid.data.options import Options
from regsysid.data.quality import flags_of, signal
from regsysid.data.runs import CHUNK, Run
from regsysid.data.sampling import AGREEMENT
from regsysid.data.table import Table
from regsysid.data.time_axis import even_step, rounded

LAZY_BYTES = 2**28
"""The size of the chosen columns, as floats, past which they stay on disk."""
PREVIEW = 10_000
"""The rows from which the columns are chosen."""


@dataclass(frozen=True)
class ParquetFile:
    """A file at an absolute path, of which nothing is read until it is asked for."""

    path: Path
    options: Options

    def length(self) -> int:
        """The number of rows, from the footer alone."""
        return self._collected(pl.len()).item()

    def names(self) -> list[str]:
        """Those of the columns, as they are stored."""
        return self._collected(pl.all(), range(0)).columns

    def table(self, rows: range, names: Sequence[str] = ()) -> Table:
        """Some rows, in the named columns or in all."""
        frame = self._collected(pl.selectors.by_name(names) if names else pl.all(), rows)
        return frame_table(frame, self.path.name, self.options)

    def _collected(self, columns: pl.Expr, rows: range = range(1)) -> pl.DataFrame:
        try:
            query = pl.scan_parquet(self.path, glob=False).select(columns)
            return query.slice(rows.start, len(rows)).collect()
        except (pl.exceptions.PolarsError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise DataError(
                f"{self.path.name} can't be read as Parquet ({cause}). Write it again."
            ) from None


@dataclass(frozen=True)
class Channels:
    """Columns of a file that slice like an array, and are read when converted to one.

    Attributes:
        names: For each channel, its stored name and that of its quality flags if it has any.
        rows: The rows of the file that they cover.
    """

    file: ParquetFile
    names: Sequence[Sequence[str]]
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
        for k, names in enumerate(self.names):
            table = self.file.table(self.rows, names)
            if len(table.columns[0].values) != len(self):
                raise DataError(f"{table.source} has changed since it was opened. Read it again.")
            values[:, k] = signal(table, table.columns[0])[0]
        return values


def read_parquet(file: ParquetFile, inputs: Choice, outputs: Choice) -> Data:
    """The record in a Parquet file. Only the columns that it needs are ever read in full."""
    rows, preview, options = range(file.length()), file.table(range(PREVIEW)), file.options
    if len(rows) <= PREVIEW:
        return assemble(preview, inputs, outputs)
    stored = dict(zip(preview.columns, file.names(), strict=True))
    columns, nu = choose(preview, inputs, outputs)
    names = [[stored[c] for c in (each, flags_of(preview, each)) if c] for each in columns]
    clock, size = find_clock(preview, columns), 8 * len(rows) * len(columns)
    if size > LAZY_BYTES:
        start, dt = (0.0, options.dt) if clock is None else _sampling(file, stored[clock])
        if clock is None or dt is not None:
            run = Run(Channels(file, names[:nu], rows), Channels(file, names[nu:], rows), start)
            return Data._of([run], signals_of(columns, [c.unit for c in columns], nu, dt), ())
        if size > MAX_LOADED_BYTES:
            raise DataError(
                f"{preview.source} is too large to load, and {clock.name!r} is not evenly spaced. "
                "Split the file at its gaps, or give dt= (--dt) to take the rows as even."
            )
    # The columns that aren't needed keep their places, but have no rows.
    needed = {stored[c] for c in preview.columns if c is clock or kind_of(c)}.union(*names)
    loaded = dict(zip(needed, file.table(rows, [*needed]).columns, strict=True))
    whole = (loaded.get(name, replace(c, values=c.values.clear())) for c, name in stored.items())
    if clock is not None and options.time is None and not options.dt:
        options = replace(options, time=clock.title)
    return assemble(replace(preview, columns=tuple(whole), options=options), inputs, outputs)


def _sampling(file: ParquetFile, clock: str) -> tuple[float, float | None]:
    """The first stamp and the interval, from one pass over the stamps. None if they are uneven."""
    length, start, steps, counts = file.length(), 0.0, [], []
    for first in range(0, length - 1, CHUNK):
        table = file.table(range(first, first + CHUNK + 1), [clock])
        time = stamps(table, table.columns[0])
        start = start if first else float(time[0])
        even = not np.isnan(time).any() and even_step(time, 0.24) is not None
        steps.append((time[-1] - time[0]) / (len(time) - 1) if even else np.nan)
        counts.append(len(time) - 1)
    dt = float(np.average(steps, weights=counts))
    # A short last chunk has too few steps to average the jitter out.
    if not np.all(abs(np.array(steps) - dt) <= dt * (AGREEMENT + 0.5 / np.array(counts))):
        return 0.0, file.options.dt
    return start, file.options.dt or rounded(dt, 0.25 * dt / length)
