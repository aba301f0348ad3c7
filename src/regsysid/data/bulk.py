"""A long text file, whose middle Polars parses once its two ends have shown the layout."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from regsysid._errors import DataError
from regsysid.data.cells import COMMENT
from regsysid.data.dates import kind_of
from regsysid.data.delimited import decoded, split_cells
from regsysid.data.layout import SPACE, tabulate
from regsysid.data.options import Options
from regsysid.data.table import Column, Table

END = 2**15
"""About how many bytes each end has."""
_BLOCK = 2**22


@dataclass(frozen=True)
class _Middle:
    """Whole lines of a file, from one byte to another."""

    path: Path
    start: int
    stop: int

    def blocks(self) -> Iterator[bytes]:
        """A few megabytes at a time, so that the same memory serves again and again."""
        with self.path.open("rb") as stream:
            stream.seek(self.start)
            while (left := self.stop - stream.tell()) > 0:
                yield stream.read(min(left, _BLOCK) - 1) + stream.readline()

    def count(self, character: str) -> int:
        blocks = (np.frombuffer(block, np.uint8) for block in self.blocks())
        return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)

    @cached_property
    def lines(self) -> int:
        return self.count("\n")


def read_in_bulk(path: Path, options: Options) -> Table | None:
    """The table of a long file, or None unless its middle has only rows like those of its ends."""
    with path.open("rb") as stream:
        head = stream.read(END) + stream.readline()
        if b"\0" in head or path.stat().st_size < len(head) + 3 * END:
            return None
        stream.seek(-END, 2)
        stream.readline()
        middle, tail = _Middle(path, len(head), stream.tell()), stream.read()
    line, before = pl.col("line"), decoded(head, options.encoding).count("\n")
    try:
        rows, separator = split_cells(path.name, decoded(head + tail, options.encoding))
        rows = rows.with_columns(pl.when(line > before).then(line + middle.lines).otherwise(line))
        ends = tabulate(path.name, rows, options, separator)
    except DataError:
        return None
    assert ends.lines is not None
    at, mark = int((ends.lines <= before).sum()), ends.mark or "."
    known = [_typed(column, mark) for column in ends.columns]
    if not (separator and at) or all(cells.dtype == pl.String for cells in known):
        return None
    width = len(rows.filter(line == ends.lines[at - 1])["cells"][0])
    body = _parsed(middle, known, width, separator, mark)
    if body is None:
        # Words may stand for some values. A line that starts with a number is still no message.
        known = [column.values for column in ends.columns]
        body = _parsed(middle, known, width, separator, mark)
        if body is None or not body["0"].str.contains(r"^[-+]?\d").all():
            return None

    def spliced(cells: pl.Series, more: pl.Series) -> pl.Series:
        return pl.concat([cells[:at], more, cells[at:]])

    columns = (
        replace(c, values=spliced(known[k], body[str(k)])) for k, c in enumerate(ends.columns)
    )
    return replace(ends, columns=tuple(columns), lines=spliced(ends.lines, body["line"] + before))


def _parsed(
    middle: _Middle, like: list[pl.Series], width: int, separator: str, mark: str
) -> pl.DataFrame | None:
    """Each ``line`` that isn't empty, in columns of these types. None if any is no such row."""
    schema = {str(k): like[k].dtype if k < len(like) else pl.String for k in range(width)}
    # Polars takes the number of columns from the first line, which here may be an empty one.
    header = f"{separator.join(schema)}\n".encode()
    options: dict[str, Any] = {"separator": separator, "decimal_comma": mark == ","}
    try:
        rows = pl.concat(
            pl.read_csv(
                header + block, schema=schema, quote_char='"' if b'"' in block else None, **options
            )
            for block in middle.blocks()
        )
    except pl.exceptions.PolarsError:
        return None
    if len(rows) != middle.lines or width < len(like):  # A quoted cell may span lines.
        return None
    rows = rows.with_columns(pl.col(pl.String).str.strip_chars(SPACE).fill_null(""))
    blank = [cells == "" if cells.dtype == pl.String else cells.is_null() for cells in rows]
    filled = ~pl.select(pl.all_horizontal(blank)).to_series()
    # The parser refuses a long line, but fills a short one with empty cells.
    short = (blank[-1] & filled).any() and middle.count(separator) != len(rows) * (width - 1)
    unnamed = not all(cells.all() for cells in blank[len(like) :])
    comments = like[0].dtype == pl.String and rows["0"].str.contains(COMMENT).any()
    return None if short or unnamed or comments else rows.with_row_index("line", 1).filter(filled)


def _typed(column: Column, mark: str) -> pl.Series:
    """The cells as numbers if all are plain ones, and otherwise as they are."""
    cells = column.values
    plain = cells.str.contains(rf"^(?:[-+]?\d+(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?)?$")
    if not plain.all() or (cells == "").all() or kind_of(column):
        return cells
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
