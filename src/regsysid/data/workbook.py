"""Spreadsheets: Excel's formats and OpenDocument."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from regsysid._errors import DataError
from regsysid._limits import MAX_FILE_BYTES, check_limit
from regsysid.data.delimited import text_table
from regsysid.data.layout import tabulate
from regsysid.data.lines import as_rows
from regsysid.data.names import key
from regsysid.data.options import Options
from regsysid.data.table import Table


def read_workbook(path: Path, options: Options, names: Sequence[Any]) -> Table:
    """The first sheet with those columns, leaving out any that is tiny beside another."""
    sheets, errors = [], []
    for source, rows in _sheets(path, options.sheet):
        try:
            sheets.append(_table(source, rows, options))
        except DataError as error:
            errors.append(error)
    if not sheets:
        raise errors[0] if errors else DataError(f"{path.name} has no worksheet.")
    fitting = [sheet for sheet in sheets if sheet.has(names)] or sheets
    longest = max(len(sheet.columns[0].values) for sheet in fitting)
    first, *others = [sheet for sheet in fitting if 10 * len(sheet.columns[0].values) > longest]
    if others:
        first.notes.append(
            f"Read {first.source}. Other sheets hold data too: choose with sheet= (--sheet)."
        )
    return first


def _sheets(path: Path, sheet: str | int | None) -> Iterator[tuple[str, list[list[Any]]]]:
    """What messages call the sheet that is asked for, or each sheet, and its cells."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(entry.file_size for entry in archive.infolist())
            what = f"The unpacked size of {path.name} in bytes"
            check_limit(what, size, MAX_FILE_BYTES, "Save it as Parquet.", DataError)
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
            for name in names if sheet is None else [_sheet_name(path.name, names, sheet)]:
                page = book.get_sheet_by_name(name, load_merged_cells=False)
                source = f"{path.name}, sheet {name!r}" if names[1:] else path.name
                yield source, page.to_python(skip_empty_area=False, preserve_errors=True)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{path.name} can't be read as a workbook ({error}). It may be damaged, protected by "
            "a password or an archive: unpack it, or save it again as .xlsx or .csv."
        ) from None


def _table(source: str, rows: list[list[Any]], options: Options) -> Table:
    if rows and len(rows[0]) == 1:  # Such as a CSV file that was opened with the wrong separator.
        return text_table(source, "\n".join(_text(cell) for (cell,) in rows), options)
    cells = as_rows(range(1, len(rows) + 1), (map(_text, row) for row in rows))
    return tabulate(source, cells, options)


def _sheet_name(source: str, names: list[str], sheet: str | int) -> str:
    choices = {str(k): name for k, name in enumerate(names, 1)}
    choices |= {key(name): name for name in names}
    if key(str(sheet)) not in choices:
        listed = ", ".join(map(repr, names))
        raise DataError(f"{source} has no sheet {sheet!r}. Its sheets are {listed}.")
    return choices[key(str(sheet))]


def _text(cell: Any) -> str:
    """A cell as text that reads back as the same value, so that sheets and text share one path."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # With a fourth decimal, the point can't be taken for a mark of thousands.
        return text + "0" if re.fullmatch(r"-?\d{1,3}\.\d{3}", text) else text
    if isinstance(cell, timedelta):
        return str(cell).replace(",", "")
    return str(cell)
