"""Tables that are typed already: dataframes, and mappings of arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from regsysid._errors import DataError
from regsysid.data.names import split_unit
from regsysid.data.options import Options
from regsysid.data.table import Column, Table


def is_frame(source: Any) -> bool:
    """Whether something is a table with named columns."""
    return isinstance(source, Mapping | pl.LazyFrame) or hasattr(source, "columns")


def frame_table(frame: Any, source: str, options: Options) -> Table:
    """The columns of a mapping, or of a pandas, Polars or Arrow table, and a pandas time index."""
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    if hasattr(frame, "items"):
        items = list(frame.items())
    else:
        items = [(column.name, column) for column in pl.DataFrame(frame).get_columns()]
    index = getattr(frame, "index", None)
    kind = getattr(getattr(index, "dtype", None), "kind", "")
    if index is not None and (kind in ("M", "m", "f") or index.name is not None):
        items.append(("Time" if index.name is None else index.name, index))
    if not items:
        raise DataError(f"There are no columns in {source}.")
    return Table(source, tuple(_column(*item) for item in items), options)


def _column(name: object, values: Any) -> Column:
    """A column of several levels of names answers to each."""
    levels = tuple(map(str, name)) if isinstance(name, tuple) else (str(name),)
    bare, unit = split_unit(" ".join(levels))
    return Column(bare, _series(name, values), unit, levels)


def _series(name: object, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        is_label = values.dtype in (pl.Categorical, pl.Enum, pl.String)
        return values.cast(pl.String).str.strip_chars().fill_null("") if is_label else values
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "tz", None) is not None:
        instants = np.asarray(values, dtype="datetime64[ns]")
        return pl.Series(instants).dt.replace_time_zone("UTC")
    array = np.asarray(values)
    if array.ndim != 1:
        raise DataError(f"The column {name!r} has shape {array.shape}. Give one value a row.")
    if array.dtype.kind in "Mm":
        return pl.Series(array.astype(f"{array.dtype.kind}8[ns]"))
    if array.dtype.kind in "biuf":
        return pl.Series(array if array.dtype.kind != "f" else array.astype(float))
    return pl.Series([str(cell).strip() for cell in array], dtype=pl.String)
