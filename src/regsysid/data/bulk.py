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
    if not at or all(cells.dtype == pl.String for cells in known):
        return None
    rows = _parsed(middle, known, separator, mark)
    if rows is None:
        # Words may stand for some values. A line that starts with a number is still no message.
        known = [column.values for column in ends.columns]
        rows = _parsed(middle, known, separator, mark)
        if rows is None or not rows["0"].str.contains(r"^[-+]?\d").all():
            return None
    columns = [
        replace(column, values=pl.concat([cells[:at], rest, cells[at:]]))
        for column, cells, rest in zip(ends.columns, known, rows, strict=False)
    ]
    lines = pl.int_range(before + 1, before + 1 + len(rows), dtype=pl.UInt32, eager=True)
    lines = pl.concat([ends.lines[:at], lines, ends.lines[at:]])
    return replace(ends, columns=tuple(columns), lines=lines)


def _parsed(middle: bytes, like: list[pl.Series], separator: str, mark: str) -> pl.DataFrame | None:
    """Columns of these types, or None if a line is a comment, is empty or has another width."""
    width = middle.count(separator.encode(), 0, middle.find(b"\n")) + 1
    schema = {str(k): like[k].dtype if k < len(like) else pl.String for k in range(width)}
    try:
        rows = pl.read_csv(
            middle, has_header=False, separator=separator, schema=schema, decimal_comma=mark == ","
        )
    except pl.exceptions.PolarsError:
        return None
    rows = rows.with_columns(pl.col(pl.String).str.strip_chars(SPACE).fill_null(""))
    blank = pl.DataFrame([c == "" if c.dtype == pl.String else c.is_null() for c in rows])
    # The parser refuses a long line, but fills a short one with empty cells.
    short = blank[:, -1].any() and middle.count(separator.encode()) != len(rows) * (width - 1)
    empty = blank.select(pl.all_horizontal(pl.all()).any()).item()
    unnamed = not all(cells.all() for cells in blank.get_columns()[len(like) :])
    comments = like[0].dtype == pl.String and rows["0"].str.contains(COMMENT).any()
    return None if width < len(like) or short or empty or unnamed or comments else rows


def _typed(column: Column, mark: str) -> pl.Series:
    """The cells as numbers if all are plain ones, and otherwise as they are."""
    cells = column.values
    plain = cells.str.contains(rf"^(?:[-+]?\d+(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?)?$")
    if not plain.all() or (cells == "").all() or kind_of(column):
        return cells
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
