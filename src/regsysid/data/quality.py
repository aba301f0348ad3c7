"""Samples that a file itself marks as bad: by a flag beside them, or by a code in their place."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

import numpy as np
import polars as pl

from regsysid._limits import MAX_COLUMNS
from regsysid._types import Array, Mask
from regsysid.data.cells import numbers
from regsysid.data.names import key
from regsysid.data.signals import counted
from regsysid.data.table import Column, Table

CODES = (-9999.0, -99999.0, -999.0, -999.25, -32768.0, 9.9e37, -9.9e37, 9.91e37)
"""What historians and instruments write when they have no value."""

_FLAG = re.compile(
    r"(.*?)[\W_]*(quality|qual|valid|validity|status|flag|(?<![a-z])q)(?:[\W_]*(?:flag|\d+))?"
)
_BAD = r"(?i)^(?:b|u|(?:bad|uncertain|questionable|suspect|invalid|err|fault|fail).*)$"
_OPC_GOOD = 192


def signal(table: Table, column: Column) -> tuple[Array, str]:
    """The values of a column with NaN for every bad sample, and their unit."""
    values, unit = numbers(table, column)
    flags = flags_of(table, column)
    reasons = {"no value": np.isnan(values), "infinite": np.isinf(values)}
    if flags is not None:
        reasons[f"flagged bad in {flags.name!r}"] = bad_rows(flags) & np.isfinite(values)
    for reason, bad in reasons.items():
        _mark(table, column, values, bad, reason)
    if max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) >= 999:
        for code in CODES:
            _mark(table, column, values, _coded(values, code), f"the code {code:g}")
    return values, unit


def flags_of(table: Table, column: Column) -> Column | None:
    """The flags named after a column, or else bare ones: on its right, or alone for the row."""
    if is_flags(column):
        return None
    place, name = table.columns.index(column), key(column.name)
    subjects = {other: _subject(other.name) for other in table.columns}
    named = [other for other, subject in subjects.items() if subject == name]
    beside = [other for other in table.columns[place + 1 : place + 2] if subjects[other] == ""]

    def real(columns: Iterable[Column]) -> list[Column]:
        fitting = (other for other in columns if len(other.values) == len(column.values))
        return list(islice(filter(is_flags, fitting), 2))

    if found := real(named + beside):
        return found[0]
    bare = real(other for other, subject in subjects.items() if subject == "")
    return bare[0] if len(bare) == 1 else None


@lru_cache(MAX_COLUMNS)
def _subject(name: str) -> str | None:
    """What a column of this name would flag: "flow" for "Flow_quality", and "" for "Quality"."""
    match = _FLAG.fullmatch(key(name))
    return None if match is None else match[1]


def is_flags(column: Column) -> bool:
    """Whether a column holds flags, and not a measurement such as a steam quality or a flow Q."""
    match = _FLAG.fullmatch(key(column.name))
    if match is None or column.values.dtype.is_temporal() or column.values.dtype.is_nested():
        return False
    codes = _codes(column)
    if codes is None:
        return True
    levels = set(np.unique(codes[~np.isnan(codes)]))
    coded = levels <= {0, 1} or (_OPC_GOOD in levels and len(levels) < 9)
    return bool(levels) and coded and match[2].startswith(("qual", "valid"))


def bad_rows(flags: Column) -> Mask:
    """Which flags are bad: by their word, by OPC's codes, or as the rarer of 0 and 1."""
    codes = _codes(flags)
    if codes is None:
        return flags.values.cast(pl.String).str.contains(_BAD).fill_null(False).to_numpy()
    if (codes >= _OPC_GOOD).any():
        return codes < _OPC_GOOD
    return codes == (0 if "valid" in key(flags.name) or np.nanmean(codes) >= 0.5 else 1)


def _codes(column: Column) -> Array | None:
    """The flags as numbers, or None if they are words."""
    cells = column.values
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String).str.to_lowercase().replace({"true": "1", "false": "0"})
        cells = cells.str.replace(",", ".", literal=True)
    codes = cells.cast(pl.Float64, strict=False)
    return codes.to_numpy() if 2 * codes.null_count() < len(codes) else None


def _coded(values: Array, code: float) -> Mask:
    """The samples that equal a code, if it lies far outside all the others."""
    hits = values == code
    if hits.any():
        rest = values[~np.isin(values, CODES) & ~np.isnan(values)]
        hits &= len(np.unique(rest)) > 1 and abs(rest - code).min() > 3 * np.ptp(rest)
    return hits


def _mark(table: Table, column: Column, values: Array, bad: Mask, reason: str) -> None:
    if bad.any():
        values[bad] = np.nan
        samples = counted(int(bad.sum()), "sample")
        table.notes.append(f"Took {samples} of {column.name!r} as missing: {reason}.")
