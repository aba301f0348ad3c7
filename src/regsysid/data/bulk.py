"""The middle of a long text file, parsed in blocks once its two ends have shown the layout."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from regsysid.data.dates import kind_of
from regsysid.data.layout import COMMENT, SPACE
from regsysid.data.table import Column, Table

END = 2**15
"""About how many bytes each end has."""
_BLOCK = 2**23


@dataclass(frozen=True)
class Middle:
    """Whole lines of a file, from one byte to another."""

    path: Path
    start: int
    stop: int

    def blocks(self) -> Iterator[bytes]:
        """A few megabytes at a time, so that the same memory serves again and again."""
        with self.path.open("rb") as stream:
            stream.seek(self.start)
            while (first := stream.tell()) < self.stop:
                stream.seek(min(first + _BLOCK, self.stop) - 1)
                size = stream.tell() + len(stream.readline()) - first
                stream.seek(first)
                yield stream.read(size)

    @cached_property
    def lines(self) -> int:
        """How many they are; 0 unless they are all ASCII."""
        counts = [_count(block, "\n") if block.isascii() else 0 for block in self.blocks()]
        return sum(counts) * all(counts)


def in_three(path: Path) -> tuple[bytes, Middle, bytes]:
    """The first lines, the middle and the last lines of a file of more than four ends' length."""
    with path.open("rb") as stream:
        head = stream.read(END) + stream.readline()
        stream.seek(-END, 2)
        stream.readline()
        return head, Middle(path, len(head), stream.tell()), stream.read()


def with_middle(ends: Table, middle: Middle, separator: str, before: int) -> Table | None:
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
    whole = _spliced(known, at, middle, separator, mark)
    if whole is None:
        # Words may stand for some values. A line that starts with a number is still no message.
        known = [column.values for column in ends.columns]
        whole = _spliced(known, at, middle, separator, mark)
        if whole is None or not whole[0].slice(at, middle.lines).str.contains(r"^[-+]?\d").all():
            return None
    columns = (replace(c, values=cells) for c, cells in zip(ends.columns, whole, strict=True))
    lines = pl.Series(np.arange(before + 1, before + 1 + middle.lines, dtype=np.uint32))
    lines = pl.concat([ends.lines[:at], lines, ends.lines[at:]])
    return replace(ends, columns=tuple(columns), lines=lines)


def _spliced(
    ends: list[pl.Series], at: int, middle: Middle, separator: str, mark: str
) -> list[pl.Series] | None:
    """The columns of the ends, with the middle's rows put in at a row."""
    row, length = at, len(ends[0]) + middle.lines
    texts = {k: [cells[:at]] for k, cells in enumerate(ends) if cells.dtype == pl.String}
    numbers = {k: np.empty(length) for k in range(len(ends)) if k not in texts}
    for block in middle.blocks():
        rows = _parsed(block, ends, separator, mark)
        if rows is None:
            return None
        for k, parts in texts.items():
            parts.append(rows.to_series(k))
        for k, values in numbers.items():
            chunks = [chunk.to_numpy() for chunk in rows.to_series(k).get_chunks()]
            np.concatenate(chunks, out=values[row : row + len(rows)])
        row += len(rows)
    if row != at + middle.lines:  # A quoted cell spans lines.
        return None
    for k, values in numbers.items():
        values[:at], values[row:] = np.split(ends[k].to_numpy(), [at])
    return [
        pl.concat([*texts[k], cells[at:]])
        if k in texts
        else pl.Series(cells.name, numbers[k], nan_to_null=True)
        for k, cells in enumerate(ends)
    ]


def _count(block: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def _parsed(block: bytes, like: list[pl.Series], separator: str, mark: str) -> pl.DataFrame | None:
    """Columns of these types, or None if a line is a comment, is empty or has another width."""
    width = block.count(separator.encode(), 0, block.find(b"\n")) + 1
    schema = {str(k): like[k].dtype if k < len(like) else pl.String for k in range(width)}
    try:
        rows = pl.read_csv(
            block,
            quote_char='"' if b'"' in block else None,
            has_header=False,
            separator=separator,
            schema=schema,
            decimal_comma=mark == ",",
        )
    except pl.exceptions.PolarsError:
        return None
    if pl.String not in schema.values() and not any(cells.has_nulls() for cells in rows):
        return rows if width == len(like) else None
    rows = rows.with_columns(pl.col(pl.String).str.strip_chars(SPACE).fill_null(""))
    blank = pl.DataFrame([c == "" if c.dtype == pl.String else c.is_null() for c in rows])
    # The parser refuses a long line, but fills a short one with empty cells.
    short = blank[:, -1].any() and _count(block, separator) != len(rows) * (width - 1)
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
