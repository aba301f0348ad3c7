"""The lines of a text, and rows of cells, as tables in which each knows its line's number."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

import polars as pl

from regsysid.data.cells import COMMENT


def numbered(text: str, before: int = 0) -> pl.DataFrame:
    """Each ``line``, counted on from ``before``, with its ``cells`` yet to be split."""
    lines = pl.Series("cells", [text]).str.split("\n")[0].rename("cells")
    return lines.to_frame().with_row_index("line", before + 1)


def as_rows(lines: Sequence[int], rows: Iterable[Iterable[str]]) -> pl.DataFrame:
    """The ``line`` on which each row starts, and the list of its ``cells``."""
    # Polars splits strings far faster than it converts lists.
    cells = pl.Series(list(map("\x1f".join, rows)), dtype=pl.String).str.split("\x1f")
    return pl.DataFrame({"line": pl.Series(lines, dtype=pl.UInt32), "cells": cells})


def some_lines(text: str) -> list[str]:
    """Lines from the second half of the text, where titles and headers are over."""
    middle = text[len(text) // 2 :][:50_000].split("\n")[1:-1]
    lines = middle if len(middle) > 20 else text[:1_000_000].split("\n")
    filled = (line for line in reversed(lines) if line.strip() and not re.match(COMMENT, line))
    return list(islice(filled, 50))[::-1]
