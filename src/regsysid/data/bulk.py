"""The middle of a long text file, parsed in one pass once its two ends have shown the layout."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from regsysid.data.dates import kind_of
from regsysid.data.layout import COMMENT, SPACE
from regsysid.data.table import Column, Table

END = 2**15
"""About how many bytes each end has."""


def in_three(path: Path) -> tuple[bytes, bytes, bytes]:
    """The first lines, the middle and the last lines of a file of more than four ends' length."""
    with path.open("rb") as stream:
        head = stream.read(END) + stream.readline()
        stream.seek(-END, 2)
        stream.readline()
        stop, tail = max(stream.tell(), len(head)), stream.read()
        stream.seek(len(head))
        return head, stream.read(stop - len(head)), tail


def with_middle(ends: Table, middle: bytes, separator: str, before: int) -> Table | None:
    """The whole table, or None unless every line of the middle is a row like those of the ends.

    Args:
        ends: The table in the first and the last lines.
        middle: The lines between them.
        separator: What parts their cells.
        before: How many the first lines are.
    """
    assert ends.lines is not None
    mark, at = ends.decimal or ".", int((ends.lines <= before).sum())
    known = [_typed(column, mark) for column in ends.columns]
    width = middle.count(separator.encode(), 0, middle.find(b"\n")) + 1
    if not at or width < len(known) or all(cells.dtype == pl.String for cells in known):
        return None
    schema = {str(k): known[k].dtype if k < len(known) else pl.String for k in range(width)}
    try:
        rows = pl.read_csv(
            middle, has_header=False, separator=separator, schema=schema, decimal_comma=mark == ","
        )
    except pl.exceptions.PolarsError:
        return None
    rows = rows.with_columns(pl.col(pl.String).str.strip_chars(SPACE).fill_null(""))
    whole = not _lacks_cells(rows, middle, separator)
    unnamed = any((cells != "").any() for cells in rows.get_columns()[len(known) :])
    comments = known[0].dtype == pl.String and rows["0"].str.contains(COMMENT).any()
    if not whole or unnamed or comments:
        return None
    columns = [
        replace(column, values=pl.concat([cells[:at], rest, cells[at:]]))
        for column, cells, rest in zip(ends.columns, known, rows, strict=False)
    ]
    lines = pl.int_range(before + 1, before + 1 + len(rows), dtype=pl.UInt32, eager=True)
    lines = pl.concat([ends.lines[:at], lines, ends.lines[at:]])
    return replace(ends, columns=tuple(columns), lines=lines)


def _typed(column: Column, mark: str) -> pl.Series:
    """The cells as numbers if all are plain ones, and otherwise as they are."""
    cells = column.values
    plain = cells.str.contains(rf"^(?:[-+]?\d+(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?)?$")
    if not plain.all() or (cells == "").all() or kind_of(column):
        return cells
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _lacks_cells(rows: pl.DataFrame, middle: bytes, separator: str) -> bool:
    """Whether a line is short or empty. The parser gives it empty cells, and refuses a long one."""
    last = rows[:, -1]
    if not ((last == "").any() if last.dtype == pl.String else last.has_nulls()):
        return False
    return middle.count(separator.encode()) != len(rows) * (rows.width - 1)
