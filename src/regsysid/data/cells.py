"""Numbers as people and instruments write them: "1.234,5", "(3.2)", "12 mV", "n/a"."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import polars as pl

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data.table import Column, Table

BLANK = (
    r"(?i)^(?:|-+|[–—?.*]|\?+|[-+]?(?:nan|inf|infinity|∞|1\.#[a-z]+0*)|n/?a|n\.a\.|<na>|nat|null|"
    r"none|nil|missing|ovf|over(?:flow|load|range)?|err(?:or)?|bad(?: input)?|no (?:data|value)|"
    r"i/o timeout|comm fail|shutdown|(?:calc )?failed|intf shut|pt created|scan off|not connect|"
    r"configure|no (?:result|sample)|arc off-line|(?:\[-\d+\] )?no good data.*|-?ol|burnout|"
    r"(?:over|under) range|unavailable|unknown|undefined|invalid|#[a-z/0]+[!?]|#n/a|#nv|##+)$"
)
"""A cell that stands for a missing value."""
COMMENT = r"^\s*(?:#(?:[^A-Z#]|[A-Z](?:[^A-Z/]|$)|$)|#+ |%|//|```)"
"""The start of a comment, but not of a spreadsheet's #N/A or #DIV/0!."""

_UNIT = r"(?:[^\W\d_]|[%°℃‰])[^\s,;|:=]{0,11}"
_DIGITS = r"\(?[-+−–]?[.,]?\d(?:\d|[.,'’]\d|\s\d{3})*[.,]?(?:[ed][-+−]?\d+)?[-)]?"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_COMPACT = r"\d{8}(?:[-_ ]\d{6})?"
_DAY = rf"\d{{1,4}}[-/. ](?:\d\d?|{_MONTH})[-/. ]\d{{1,4}}|{_MONTH} \d\d?,? \d{{4}}|{_COMPACT}"
_CLOCK = r"\d+:\d\d[\d:.]*(?:,\d+)?\s?(?:[ap]m)?"
_DATE = rf"(?:[a-z]+,? )?(?:{_DAY})(?:(?:[T_ ]+|, ){_CLOCK}\s?(?:[a-z]{{1,4}}|[-+][\d:]+)?)?"
VALUE = rf"(?i)^(?:{_DIGITS}\s?(?:{_UNIT})?|{_DATE}|(?:\d+ days?,? )?{_CLOCK}|true|false|on|off)$"
"""A cell that looks like a number, a date or a time. It serves to tell data from headers."""

PLAIN_NUMBER = re.compile(r"[-+]?\d{1,7}(?:[.,]\d+)?(?:[eE][-+]?\d+)?")
"""What nearly all values are. It is too short to be a date."""

_VALUE = re.compile(VALUE)
_NUMBER = re.compile(
    rf"(?P<sign>[-+(]?) ?(?P<digits>[.,]?\d(?:[\d.,]|['’ ]\d{{3}})*)(?:[eEdD](?P<power>[-+]?\d+))?"
    rf"(?P<after>[-)]?) ?(?P<unit>{_UNIT})?"
)
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+") for mark in ".,"}
_SWITCHES = dict.fromkeys(("true", "on", "yes", "open", "running"), 1.0)
_SWITCHES |= dict.fromkeys(("false", "off", "no", "closed", "stopped"), 0.0)
_NO_NUMBER = "which is not a number. Correct it, or empty the cell if it is missing."


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time."""
    return bool(PLAIN_NUMBER.fullmatch(cell) or _VALUE.match(_plain(cell)))


def is_text(cell: str) -> bool:
    """Whether a cell is neither a value nor blank."""
    return not is_value(cell) and re.match(BLANK, cell) is None


def sample(values: pl.Series, size: int = 200) -> list[str]:
    """Some cells of a column of text, spread over its length."""
    some = values.gather_every(len(values) // (50 * size) + 1)
    filled = some.filter(some != "") if (some != "").any() else values.filter(values != "")
    return filled.gather_every(len(filled) // size + 1).to_list()


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove. "1,234" proves none, and "1.234,5" a comma."""
    matches = (_NUMBER.fullmatch(_plain(cell)) for cell in cells)
    return {_own_mark(match) for match in matches if match} - {""}


def numbers(table: Table, column: Column) -> tuple[Array, str]:
    """The values of a column, with NaN for the missing ones, and their unit."""
    values = column.values
    if values.dtype == pl.String:
        return _parsed(table, column)
    if not (values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null)):
        raise DataError(
            f"{column.name!r} in {table.source} holds {values.dtype.base_type()} values, "
            "not numbers. Choose another column."
        )
    return values.cast(pl.Float64).to_numpy(writable=True), column.unit


def _parsed(table: Table, column: Column) -> tuple[Array, str]:
    """Cast the plain cells in one pass, and parse each distinct other cell on its own."""
    cells = column.values
    marks = decimal_marks(sample(cells)) or set(table.mark)
    plain = cells
    if "," in marks:
        plain = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False)
    odd = cells.filter(values.is_null()).drop_nulls().unique(maintain_order=True).to_list()
    # Among measurements, "open" or "off" may be a sensor's complaint.
    parsed, first, switch = [], "", bool(odd) and values.drop_nulls().is_in([0.0, 1.0]).all()
    for cell in odd:
        try:
            value, unit = _parse(cell, marks, switch)
            first = first or unit
            if unit not in ("", first):
                raise ValueError(f"but earlier cells are in {first}. Use one unit.")
        except ValueError as error:
            place = table.place(int((cells == cell).arg_true()[0]))
            raise DataError(
                f"{table.source}, {place}: {column.name!r} holds {cell[:60]!r}, {error}"
            ) from None
        parsed.append(value)
    if odd:
        rest = cells.replace_strict(odd, parsed, default=None, return_dtype=pl.Float64)
        values = values.fill_null(rest)
    return values.to_numpy(writable=True), first or column.unit


def _parse(cell: str, marks: set[str], switch: bool) -> tuple[float, str]:
    """One cell's number and unit. A ValueError ends the sentence "The column holds …, "."""
    text = _plain(cell)
    if re.match(BLANK, text):
        return np.nan, ""
    if switch and text.lower() in _SWITCHES:
        return _SWITCHES[text.lower()], ""
    match = _NUMBER.fullmatch(text)
    if match is None or (match["sign"] == "(") != (match["after"] == ")"):
        raise ValueError(_NO_NUMBER)
    digits = re.sub("['’ ]", "", match["digits"])
    mark = _own_mark(match) or ("." if digits.isdigit() else "".join(marks))
    if len(mark) != 1:
        raise ValueError(
            "whose mark could be for decimals or for thousands. "
            "Say which the decimal mark is, with decimal= (--decimal)."
        )
    other = "," if mark == "." else "."
    whole, _, fraction = digits.partition(mark)
    if not f"{fraction}0".isdigit() or (other in whole and not _GROUPED[other].fullmatch(whole)):
        raise ValueError(_NO_NUMBER)
    value = float(f"0{whole.replace(other, '')}.{fraction}e{match['power'] or 0}")
    negative = match["sign"] in ("-", "(") or match["after"] == "-"
    return -value if negative else value, match["unit"] or ""


def _own_mark(number: re.Match[str]) -> str:
    """The decimal mark that a number shows by itself, or ""."""
    digits = number["digits"]
    used = re.findall("[.,]", digits)
    if not used:
        return ""
    if not _GROUPED[used[-1]].fullmatch(digits) or number["power"]:
        return used[-1] if used.count(used[-1]) == 1 else ""
    return "" if len(used) == 1 else {".": ",", ",": "."}[used[0]]


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-").strip()
