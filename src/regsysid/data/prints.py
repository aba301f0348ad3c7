"""Lines as programs print them and terminals log them: wrapped, stamped, or with named values."""

import re
from collections import Counter
from collections.abc import Callable

import polars as pl

_WRAPPINGS = {
    r'(?m)^"([^"\n]*[,;\t][^"\n]*[,;\t][^"\n]*)"$': r"\1",  # A spreadsheet saved it as one cell.
    r'=("[^"\n]*")': r"\1",
    r"(?m)^[(\[]([^()\[\]\n]*,[^()\[\]\n]*)[)\]],?$": r"\1",
    r"(?m)^([^;\n]*,[^;\n]*,[^;\n]*);+$": r"\1",
}
_STAMP = r"^\[?((?:\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d[.:]\d{3})(?: ->|\]| >) *"
"""What a serial monitor puts before each line."""
_NAME = r"[^\W\d]\w*(?: [^\W\d]\w*)?(?: ?[(\[][^()\[\]]*[)\]])?"
_VALUE = r'"[^"]*"|[-+]?\.?\d(?:[\d.:]|[eE][-+]?\d)*|(?i:-?nan|-?inf|null|ovf|true|false)'


def unwrapped(text: str, sample: Callable[[str], list[str]]) -> str:
    """The text without the quotes, brackets or ending that most of its lines have around them."""
    lines = sample(text)
    for pattern, inside in _WRAPPINGS.items():
        if _most(pattern, lines):
            text = re.sub(pattern, inside, text)
            lines = sample(text)
    return text


def without_stamps(lines: list[str]) -> list[str]:
    """The lines as the device sent them."""
    return [re.sub(_STAMP, "", line) for line in lines]


def stamps_last(text: str, lines: list[str], separator: str) -> str:
    """The text with a monitor's stamps as a last column, so that the others keep their numbers."""
    if not _most(_STAMP, lines):
        return text
    text = re.sub(rf"(?m){_STAMP}([-+.\d].*)", rf"\2{separator}\1", text)
    return re.sub(rf"(?m){_STAMP}(.+)", rf"\2{separator}Received", text)


def value_names(lines: list[str]) -> list[str]:
    """The names in lines such as ``u: 1, y: 2``, ``u=1 y=2`` and ``{"u": 1, "y": 2}``."""
    # A word that follows a number and precedes a name is the number's unit.
    pair = rf'(?:^|[\s,;|{{])"?({_NAME})"?\s*[:=]\s*(?:{_VALUE})(?: ?[^\s\d,;:=]{{1,3}}(?=\s))?'
    found = [re.findall(pair, line[:10_000]) for line in without_stamps(lines)]
    named = [
        names
        for names, line in zip(found, without_stamps(lines), strict=True)
        if names and not re.search(r"\d", re.sub(pair, "", line[:10_000]))
    ]
    counts = Counter(name for names in named for name in names)
    return [name for name, n in counts.items() if n > 1] if 2 * len(named) > len(lines) else []


def named_rows(lines: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """A header of these names, and a row for each line that gives any of them a value."""
    line = pl.col("cells")
    cells = [
        line.str.extract(rf'(?:^|\W){pl.escape_regex(name)}"?\s*[:=]\s*({_VALUE})')
        for name in names
    ]
    rows = lines.filter(pl.any_horizontal(cell.is_not_null() for cell in cells))
    if rows["cells"].str.contains(_STAMP).any():
        names, cells = [*names, "Received"], [*cells, line.str.extract(_STAMP)]
    header = pl.DataFrame({"line": [0], "cells": [names]}, {"line": pl.UInt32, "cells": list[str]})
    return pl.concat([header, rows.with_columns(pl.concat_list(c.fill_null("") for c in cells))])


def _most(pattern: str, lines: list[str]) -> bool:
    return 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines)
