"""Delimited text: from bytes to rows of cells, with the separator found from the cells it gives."""

import csv
import io
import re
from collections import Counter

import polars as pl
from bs4.dammit import UnicodeDammit

from regsysid._errors import DataError
from regsysid.data import prints
from regsysid.data.cells import is_text, is_value
from regsysid.data.layout import HEAD, tabulate
from regsysid.data.lines import as_rows, numbered, some_lines
from regsysid.data.options import Options
from regsysid.data.table import Table

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
"""Tried in turn without a byte-order mark. A file of numbers has too few letters to guess from."""

_TALLEST = 8
"""The lines that a quoted cell may span. One that spans more has swallowed rows of data."""
_SPACED = r'"[^"]*"|(?:^[#%]+ *)?\S+(?: [(\[][^\d)\]][^)\]]*[)\]])?'
"""A cell between spaces, with a comment's marker before it and a unit after it."""


def text_table(source: str, text: str, options: Options) -> Table:
    """The table in a text."""
    rows, separator = split_cells(source, text)
    return tabulate(source, rows, options, separator)


def decoded(content: bytes, encoding: str | None) -> str:
    """The text, with the line ends of any system as line feeds."""
    text = UnicodeDammit(content, [encoding] if encoding else [], user_encodings=ENCODINGS)
    return io.IncrementalNewlineDecoder(None, True).decode(text.unicode_markup or "", final=True)


def split_cells(source: str, text: str) -> tuple[pl.DataFrame, str]:
    """The rows of cells in a text, and what parts them."""
    text = prints.unwrapped(text)
    lines = some_lines(text)
    if (rows := prints.named_rows(text, lines)) is not None:
        return rows, ""
    separator = _separator(prints.without_stamps(lines))
    stamped = prints.stamps_last(text, lines, separator or "\t")
    separator = separator or "\t" * (stamped is not text)
    try:
        return _rows(stamped, separator), separator
    except csv.Error:
        raise DataError(f"{source} has a stray quotation mark. Remove or close it.") from None


def _separator(lines: list[str]) -> str:
    """The separator that gives the most values. "" is none, and " " is any run of spaces."""
    if _is_one_column(lines):
        return ""
    counts = {mark: _count(lines, mark) for mark in "\t;|, "}
    best = max("\t;|,", key=lambda mark: counts[mark][0])
    (values, texts, even), (spaced_values, spaced_texts, spaced_even) = counts[best], counts[" "]
    if not values:
        return " " if spaced_values else ""
    cleaner = spaced_values > values and spaced_texts < texts
    aligned = (spaced_values, spaced_texts) == (values, texts) and spaced_even > even
    return " " if cleaner or aligned else best


def _is_one_column(lines: list[str]) -> bool:
    """Whether commas are decimal marks in a single column, to judge by lines without one."""
    numbers = [line for line in lines if re.fullmatch(r"[-+]?\d+(,\d+)?\s*", line)]
    others = [line for line in lines if line not in numbers]
    whole = sum("," not in line for line in numbers)
    titled = len(others) == 1 and not re.search("[,;\t]", others[0])
    return bool(numbers) and (titled or (not others and whole > 2))


def _count(lines: list[str], separator: str) -> tuple[int, int, int]:
    """The values and texts in the lines that a separator splits, and the lines of equal width."""
    rows = [row for line in lines if len(row := _split(line, separator)) > 1]
    if 2 * len(rows) < len(lines) or not rows:
        return 0, 0, 0
    # Here "5 200" is more likely the halves of two numbers than five thousand two hundred.
    rows = [[re.sub(r"^\d+ \d{3}$", "text", cell.strip(' \t"')) for cell in row] for row in rows]
    cells = [cell for row in rows if any(map(is_value, row)) for cell in row]
    even = max(Counter(map(len, rows)).values())
    return sum(map(is_value, cells)), sum(map(is_text, cells)), even


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return re.findall(_SPACED, line)
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))


def _rows(text: str, separator: str) -> pl.DataFrame:
    """The rows, as a list of ``cells`` and the ``line`` on which they start."""
    if separator == " ":
        return _spaced_rows(numbered(text))
    # Only what holds quotes needs the CSV parser; that is often just the header.
    quoted = text.find("\n", text.rfind('"')) + 1 or len(text) if '"' in text else 0
    head = _quoted_rows(text[:quoted], separator or "\n")
    rest = numbered(text[quoted:], text.count("\n", 0, quoted))
    return pl.concat([head, rest.with_columns(pl.col("cells").str.split(separator or "\n"))])


def _quoted_rows(text: str, separator: str) -> pl.DataFrame:
    delimiter = separator.replace("\n", "\x1f")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    lines, rows = [1], []
    for row in reader:
        rows.append(row)
        lines.append(reader.line_num + 1)
        if lines[-1] - lines[-2] > _TALLEST:
            raise csv.Error
    return as_rows(lines[:-1], rows)


def _spaced_rows(lines: pl.DataFrame) -> pl.DataFrame:
    """Split at spaces. A header's names may hold single spaces, if wider ones part them."""
    text = pl.col("cells").str.strip_chars()
    body = lines.slice(HEAD).with_columns(text.str.extract_all(r'"[^"]*"|\S+'))
    narrow = text.str.extract_all(_SPACED)
    wide = text.str.extract_all(r"\S+(?: \S+)*")
    width = narrow.list.len().filter(text != "").tail(50).median()
    fits = (wide.list.len() == width) & (narrow.list.len() != width)
    head = lines.head(HEAD).with_columns(pl.when(fits).then(wide).otherwise(narrow))
    return pl.concat([head, body])
