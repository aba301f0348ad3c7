"""Opening whatever a user passes as a record, by its content rather than its name."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from regsysid._errors import DataError
from regsysid._limits import MAX_FILE_BYTES, check_limit
from regsysid.data.bulk import read_in_bulk
from regsysid.data.delimited import decoded, text_table
from regsysid.data.frames import frame_table, is_frame
from regsysid.data.options import Options
from regsysid.data.table import Table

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


def open_tables(kind: str, source: Any, options: Options, names: Sequence[Any]) -> list[Table]:
    """One table an experiment, for any kind but Parquet. ``names`` help to choose a sheet."""
    if kind == "frame":
        return [frame_table(source, "Dataframe", options)]
    what, remedy = f"The size of {source.name} in bytes", "Convert it to Parquet, or split it."
    check_limit(what, source.stat().st_size, MAX_FILE_BYTES, remedy, DataError)
    if kind == "matlab":
        from regsysid.data.matlab import read_matlab

        return read_matlab(source, options)
    if kind == "workbook":
        from regsysid.data.workbook import read_workbook

        return [read_workbook(source, options, names)]
    if table := read_in_bulk(source, options):
        return [table]
    return [text_table(source.name, decoded(source.read_bytes(), options.encoding), options)]
