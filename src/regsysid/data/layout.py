"""Finding the table among rows of cells: titles, headers and units above it, totals below."""

import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

from regsysid._errors import DataError
from regsysid._limits import MAX_COLUMNS, check_limit
from regsysid.data.cells import BLANK, COMMENT, VALUE, decimal_marks, is_text, is_value, sample
from regsysid.data.header import name_columns
from regsysid.data.options import Options
from regsysid.data.signals import counted
from regsysid.data.table import Table

HEAD = 1000
"""The rows among which the table must begin."""
SPACE = ' \t\n\xa0\ufeff\0\x1a"'
_SUMMARY = re.compile(
    r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|average|avg|median|min(imum)?|max(imum)?|low|high"
    r"|std?\.? ?(dev\w*)?|rms|range|span|zero|count)[.:]?"
)
_REMARK = re.compile(
    r"(?:(?:about|approx|ca|over|under)\.? ?|[<>~≈≤≥=] ?)-?[\d.,]+.*|[\d.,]+[?*].*"
)
_COMMAS = "If commas both part columns and mark decimals, save the file again with semicolons."
_ROWS = 200


@dataclass(frozen=True)
class _Shape:
    """What a row of data looks like: its usual number of cells, and which of them are values."""

    width: int
    values: tuple[int, ...]
    worded: bool
    """Whether its first cell is text."""

    @classmethod
    def of(cls, rows: list[list[str]]) -> "_Shape":
        rows = [row for row in rows if any(map(is_value, row)) and not re.match(COMMENT, row[0])]
        rows = rows[len(rows) // 2 :]
        widths = Counter(map(len, rows))
        votes: Counter[int] = Counter()
        for row in rows:
            for k, cell in enumerate(row):
                votes[k] += is_value(cell) or -is_text(cell)
        width = max(widths, key=lambda n: (widths[n], n), default=0)
        return cls(width, tuple(k for k in range(width) if votes[k] > 0), votes[0] < 0)

    def tally(self, row: list[str]) -> tuple[int, int]:
        """The values and the texts that stand where values should."""
        cells = [row[k] for k in self.values if k < len(row)]
        return sum(map(is_value, cells)), sum(map(is_text, cells))

    def holds(self, row: list[str]) -> bool:
        """Whether a row is mostly data. A label with its value, as in "Rate, 100", is not."""
        values, texts = self.tally(row)
        labelled = values == 1 and len(self.values) > 1 and is_text(row[0])
        data = (values > texts and not labelled) or self.is_spoiled(row)
        return data and not re.match(COMMENT, row[0])

    def is_labelled(self, row: list[str]) -> bool:
        """Whether a row starts with text, though rows of data don't."""
        return is_text(row[0]) and not self.worded and not self.is_spoiled(row)

    def is_spoiled(self, row: list[str]) -> bool:
        """Whether a row is data but for one remark on a number, such as "about 3.5" or "<0.1"."""
        remarks = sum(bool(_REMARK.fullmatch(row[k])) for k in self.values if k < len(row))
        return remarks == 1 and self.tally(row) == (len(self.values) - 1, 1)


def tabulate(source: str, rows: pl.DataFrame, options: Options, separator: str = "") -> Table:
    """The table in rows that each have a ``line`` and a list of ``cells``, as text."""
    widths = rows["cells"].list.len()
    widest = int(widths.to_numpy().max(initial=0))
    check_limit(f"The width of {source}", widest, MAX_COLUMNS, "Put time down the rows.", DataError)
    rows = rows.filter(~_is_empty(rows))
    shape = _Shape.of(_cells(rows.gather_every(len(rows) // _ROWS + 1)))
    head = _cells(rows.head(HEAD))
    first = _first_row(head, shape)
    if first is None:
        raise DataError(
            f"{source} is empty."
            if rows.is_empty()
            else f"{source} holds no rows of numbers. It should have one row a sample, in columns "
            "that are parted by commas, semicolons, tabs or spaces."
        )
    notes: list[str] = []
    above = head[:first]
    if separator == "," and above and _is_split_at_decimals(above[-1], head[first:]):
        raise DataError(
            f"{source}, {_at(rows, first)}: there are more values than the {len(above[-1])} names "
            f"above them. {_COMMAS}"
        )
    while first + 1 < len(head) and _is_summary(rows, head[first]):
        first += 1
    body = _without_text_rows(_without_footer(rows.slice(first), shape, notes), shape, notes)
    width = max([shape.width, *(len(row) for row in above[-1:] if shape.tally(row)[1] > 1)])
    body = _without_torn_rows(source, body, shape, width, notes)
    cells = [_column(body, k) for k in range(width)]
    columns, headed = name_columns(above, cells, shape.values)
    preamble = "\n".join([*map(" ".join, above), *(column.title for column in columns)])
    lines, mark = body["line"], _decimal_mark(cells, separator)
    return Table(source, columns, options, lines, headed, mark, preamble=preamble, notes=notes)


def _cells(rows: pl.DataFrame) -> list[list[str]]:
    return [[cell.strip(SPACE) for cell in row] for row in rows["cells"].to_list()]


def _column(rows: pl.DataFrame, k: int) -> pl.Series:
    return rows["cells"].list.get(k, null_on_oob=True).str.strip_chars(SPACE).fill_null("")


def _is_empty(rows: pl.DataFrame) -> pl.Series:
    empty = _column(rows, 0) == ""
    rest = rows["cells"].filter(empty).list.join("").str.strip_chars(SPACE) == ""
    return empty.scatter(empty.arg_true(), rest)


def _first_row(head: list[list[str]], shape: _Shape) -> int | None:
    """The first row of data: the one after the last header, before the data are under way."""
    first, run = None, 0
    for k, row in enumerate(head):
        values, texts = shape.tally(row)
        if shape.holds(row):
            # A row such as "Vertical scale, 1, 2" may yet be followed by the header.
            first, run = k if first is None else first, run + (not shape.is_labelled(row))
        elif 2 * texts > len(shape.values) and not re.match(COMMENT, row[0]):
            named = first is not None and any(_is_header(r, shape) for r in head[:first])
            if not (named and len(row) < shape.width) and not values and k + 1 < len(head):
                first, run = None, 0
        if run > 2:
            break
    if first is None or any(_is_header(row, shape) for row in head[:first][-4:]):
        return first
    # Names can be numbers: an oscilloscope's "x-axis,1,2", and a dataframe's "0,1,2".
    row = head[first]
    counts = len(row) > 2 and [c for c in row if c] == [str(k) for k in range(sum(map(bool, row)))]
    counts = counts and all("." in cell for below in head[first + 1 :][:1] for cell in below[1:])
    named = counts or (shape.tally(row)[1] > 0 and not shape.is_spoiled(row))
    return first + 1 if named and first + 1 < len(head) else first


def _is_header(row: list[str], shape: _Shape) -> bool:
    return 2 * shape.tally(row)[1] > len(shape.values)


def _is_split_at_decimals(header: list[str], rows: list[list[str]]) -> bool:
    widths = [len(row) for row in rows[:20] if all(re.fullmatch(r"-?\d+", cell) for cell in row)]
    named = len(header) > 1 and all(map(is_text, header)) and not re.match(COMMENT, header[0])
    return named and len(widths) == len(rows[:20]) and len(header) < max(widths) <= 2 * len(header)


def _without_footer(rows: pl.DataFrame, shape: _Shape, notes: list[str]) -> pl.DataFrame:
    """Drop what follows the data: totals, remarks, and a last line that was cut short."""
    count = 0
    for row in reversed(_cells(rows.slice(1).tail(50))):
        cut = len(row) <= shape.values[-1] and not count
        if shape.holds(row) and not (cut or shape.is_labelled(row) or _is_summary(rows, row)):
            break
        count += 1
    if count:
        notes.append(f"Left out {counted(count, 'line')} below the data, from {_at(rows, -count)}.")
    return rows.head(len(rows) - count)


def _is_summary(rows: pl.DataFrame, row: list[str]) -> bool:
    """Whether a word such as "max" marks this row out, and isn't an entry of a text column."""
    labels = [(k, cell) for k, cell in enumerate(row) if _SUMMARY.fullmatch(cell)]
    return any((_column(rows, k) == cell).sum() == 1 for k, cell in labels)


def _without_text_rows(rows: pl.DataFrame, shape: _Shape, notes: list[str]) -> pl.DataFrame:
    """Drop comments, messages and repeated headers from among the data."""
    lead = _column(rows, shape.values[0])
    comment = _column(rows, 0).str.contains(COMMENT)
    doubtful = comment | ~lead.str.contains(r"^[-+]?\d") | (rows["cells"].list.len() < shape.width)
    suspects = rows.filter(doubtful)
    if suspects.is_empty():
        return rows
    cells = pl.DataFrame({str(k): _column(suspects, k) for k in shape.values})
    values = pl.sum_horizontal(pl.all().str.contains(VALUE))
    texts = pl.sum_horizontal(~pl.all().str.contains(VALUE) & ~pl.all().str.contains(BLANK))
    short = suspects["cells"].list.len() < shape.width
    # With one column of values, text in it is a spoiled sample and not a message.
    wordy = (texts > values) & (short | (texts > 1)) | ((values == 0) & short)
    dropped = suspects.filter(cells.select(wordy).to_series() | comment.filter(doubtful))
    if dropped.is_empty():
        return rows
    notes.append(
        f"Skipped {counted(len(dropped), 'line')} of text among the data, from {_at(dropped, 0)}."
    )
    return rows.filter(~rows["line"].is_in(dropped["line"].implode()))


def _without_torn_rows(
    source: str, rows: pl.DataFrame, shape: _Shape, width: int, notes: list[str]
) -> pl.DataFrame:
    """Blank the few rows with too many or too few values, since theirs may be out of place."""
    long = _column(rows, width).str.contains(VALUE)
    short = rows["cells"].list.len() <= shape.values[-1]
    few = max(2, len(rows) // 50)
    if long.sum() > few:
        raise DataError(
            f"{source}, {_at(rows.filter(long), 0)}: there are more than the {width} values of "
            f"other lines. {_COMMAS}"
        )
    torn = long | short if short.sum() <= few else long
    if not torn.any():
        return rows
    notes.append(
        f"Took {counted(int(torn.sum()), 'line')} with the wrong number of values as missing, "
        f"from {_at(rows.filter(torn), 0)}."
    )
    return rows.with_columns(pl.when(~torn).then("cells"))


def _decimal_mark(columns: list[pl.Series], separator: str) -> str | None:
    some = {cell for cells in columns for cell in sample(cells, 100)}
    marks = decimal_marks(some)
    if not marks and separator == ";":
        return "," if any(re.search(r"\d,\d", cell) for cell in some) else None
    return marks.pop() if len(marks) == 1 else None


def _at(rows: pl.DataFrame, row: int) -> str:
    return f"line {rows['line'][row]}"
