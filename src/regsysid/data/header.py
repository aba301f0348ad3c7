"""The names and units of columns, from the rows above the data."""

import re

import polars as pl

from regsysid.data.cells import COMMENT, is_value
from regsysid.data.names import split_unit
from regsysid.data.table import Column

_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,8}[/%°²³·^].{0,8}|-|1|"
    r"[nuµμmckMG]?(?:s|m|g|V|A|W|N|J|Pa|Hz|l|L|bar|Nm|Ohm|Ω|Wh|mol)|[KCFh]|"
    r"(?i:(?:milli|micro)?(?:sec|second|volt|amp|ampere|watt|min|minute|hour|meter|metre|degree)s?"
    r"|deg ?[cfk]?|rad|rpm|ppm|psi[ag]?|gpm|pct|percent|kelvin|celsius|mol|counts|units?|db|ph"
    r"|[hms:]{5,8}|ts|rn)|Value"
)
_ROWS = 6


def name_columns(
    above: list[list[str]], cells: list[pl.Series], values: tuple[int, ...]
) -> tuple[tuple[Column, ...], bool]:
    """The columns with their names, and whether any row gave names.

    Of several header rows, the one that tells most columns apart gives the names, and one of
    units gives the units. The others give further names by which a column can be chosen.

    Args:
        above: The rows above the data.
        cells: The cells of each column.
        values: The columns that hold values, as opposed to text or nothing.
    """
    rows = _header_rows(above, cells, values)
    blank = [""] * len(cells)
    at = next((k for k in range(len(rows) - 1, 0, -1) if _is_units(rows[k], values)), len(rows))
    units = rows[at] if at < len(rows) else blank
    names = max(reversed(rows[:at]), key=lambda row: _distinct(row, values), default=blank)
    columns = []
    for k, column in enumerate(cells):
        others = [row[k] for row in rows if row[k] and row is not names]
        name, unit = split_unit(names[k] or next(iter(others), str(k + 1)))
        unit = unit or re.sub(r"^[(\[](.*)[)\]]$", r"\1", units[k])
        aliases = (*others, *(f"{other} {name}" for other in others))
        columns.append(Column(name, column, "" if unit in ("-", "Value") else unit, aliases))
    for k in range(len(cells) - 1, values[-1], -1):
        if any(row[k] for row in rows) or (cells[k] != "").any():
            break
        columns.pop()
    return tuple(columns), bool(rows)


def _header_rows(
    above: list[list[str]], cells: list[pl.Series], values: tuple[int, ...]
) -> list[list[str]]:
    """The last rows that speak of most columns. Comments count only if nothing else does."""
    width = len(cells)
    plain = [row for row in above if not re.match(COMMENT, row[0])]
    commented = [_uncommented(row, values) for row in above if re.match(COMMENT, row[0])]
    commented = [row for row in commented if not any(row[width:]) and not any(map(is_value, row))]
    if plain and len(plain[-1]) == width - 1 and _lacks_first_name(cells):
        plain[-1] = ["", *plain[-1]]
    found = []
    for rows in (plain, commented):
        rows = [[*row, *[""] * width][:width] for row in rows if len(row) > values[-1]]
        rows = [row for row in rows if _speaks(row, values)][-_ROWS:]
        # The header starts below the last setting, such as "Vertical scale, 1, 2".
        settings = [k for k, row in enumerate(rows[:-1]) if _is_setting(row, rows[k + 1], values)]
        found.append(rows[max(settings, default=-1) + 1 :])
    if found[0] and found[1] and _is_units(found[0][0], values):
        return found[1][-1:] + found[0]
    return found[0] or found[1]


def _lacks_first_name(cells: list[pl.Series]) -> bool:
    """Whether the first column is R's row numbers, or a date that a space parts from its time."""
    counts = cells[0].head(3).to_list() == ["1", "2", "3"]
    return counts or bool(re.match(r"\d+[-/.]\d+[-/.]\d+ \d+:", f"{cells[0][0]} {cells[1][0]}"))


def _speaks(row: list[str], values: tuple[int, ...]) -> bool:
    filled = sum(bool(row[k]) for k in values)
    return 2 * filled > len(values) or (filled > 0 and not row[0] and not is_value(row[values[-1]]))


def _is_setting(row: list[str], below: list[str], values: tuple[int, ...]) -> bool:
    numbers = sum(is_value(row[k]) for k in values)
    return 2 * numbers >= len(values) and not _is_units(below, values)


def _uncommented(row: list[str], values: tuple[int, ...]) -> list[str]:
    """A comment without its marker. NumPy's header need not use the data's separator."""
    row = [row[0].lstrip("#%/ "), *row[1:]]
    words = re.split(r"[,;]\s*|\s+(?![(\[])", row[0])
    return words if len(row) == 1 and len(words) == values[-1] + 1 else row


def _is_units(row: list[str], values: tuple[int, ...]) -> bool:
    cells = [row[k] for k in values if row[k]]
    units = [cell for cell in cells if _UNIT.fullmatch(cell) and not split_unit(cell)[1]]
    return 2 * len(units) > len(cells)


def _distinct(row: list[str], values: tuple[int, ...]) -> int:
    return len({row[k] for k in values} - {""})
