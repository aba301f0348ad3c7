"""Opening whatever a user passes as a record, by its content rather than its name."""

import codecs
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from regsysid._errors import DataError
from regsysid._limits import MAX_FILE_BYTES, check_limit
from regsysid.data.clock import SECONDS
from regsysid.data.dates import ORDERS
from regsysid.data.delimited import read_delimited
from regsysid.data.frames import frame_table, is_frame
from regsysid.data.table import Table, key

_SIGNATURES = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"MATLAB ": "matlab",
    b"\x1f\x8b": "a gzip archive",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy array",
    b"TDSm": "a TDMS file",
    b"%PDF": "a PDF document",
    b"<html": "a web page",
    b"<!DOCTYP": "a web page",
    b"<?xml": "an XML document",
}


@dataclass(frozen=True)
class Options:
    """How to read a source. The fields are the arguments of ``read`` of the same names."""

    time: str | int | None = None
    dt: float | None = None
    time_unit: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | int | None = None
    variable: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.time_unit is not None and key(str(self.time_unit)) not in SECONDS:
            raise DataError(f"The time unit is {self.time_unit!r}. Use ns, us, ms, s, min, h or d.")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"The decimal mark is {self.decimal!r}. Use '.' or ','.")
        if self.date_order not in (None, *ORDERS):
            raise DataError(f"The date order is {self.date_order!r}. Use 'dmy', 'mdy' or 'ymd'.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise DataError(f"The encoding {self.encoding!r} is unknown. Try 'cp1251'.") from None


def locate(source: Any) -> tuple[str, Any]:
    """The kind of a source, with its path or the dataframe itself."""
    if is_frame(source):
        return "frame", source
    if not isinstance(source, str | os.PathLike):
        raise DataError(
            f"A {type(source).__name__} can't be read. Pass a file's path or a dataframe, "
            "and give arrays to Data(u, y)."
        )
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's own raises for "~$book.xlsx")
    try:
        if not path.is_file():
            raise DataError(
                f"{path} is not a file." if path.exists() else f"There is no file {path}."
            )
        with path.open("rb") as stream:
            start = stream.read(8)
    except OSError as error:
        raise DataError(f"{path} can't be opened: {error.strerror}.") from None
    if not start:
        raise DataError(f"{path.name} is empty.")
    kind = next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), "text")
    if " " in kind:
        raise DataError(f"{path.name} is {kind}. Pass text, a workbook, Parquet or a MATLAB file.")
    if path.suffix.lower() == ".mat" and b"\0" in start:  # Version 4 has no signature.
        return "matlab", path
    return ("text" if kind == "matlab" and not start[7:].isdigit() else kind), path


def open_tables(kind: str, source: Any, options: Options, names: Iterable[Any]) -> list[Table]:
    """One table an experiment, for any kind but Parquet. ``names`` help to choose a sheet."""
    if kind == "frame":
        return [frame_table(source, decimal=options.decimal)]
    what, remedy = f"The size of {source.name} in bytes", "Convert it to Parquet, or split it."
    check_limit(what, source.stat().st_size, MAX_FILE_BYTES, remedy, DataError)
    if kind == "matlab":
        from regsysid.data.matlab import read_matlab

        return read_matlab(source, options.variable)
    if kind == "workbook":
        from regsysid.data.workbook import read_sheets

        return [_best_sheet(list(read_sheets(source, options.sheet, options.decimal)), [*names])]
    return [read_delimited(source, options.decimal, options.encoding)]


def _best_sheet(sheets: list[Table], names: list[Any]) -> Table:
    """The first sheet with those columns, leaving out any that is tiny beside another."""
    fitting = [sheet for sheet in sheets if sheet.has(names)] or sheets
    longest = max(len(sheet.columns[0].values) for sheet in fitting)
    first, *others = [sheet for sheet in fitting if 10 * len(sheet.columns[0].values) > longest]
    if others:
        first.notes.append(
            f"Read {first.source}. Other sheets hold data too: choose with sheet= (--sheet)."
        )
    return first
