"""The options that several commands share."""

from typing import Annotated, Any

import typer


def option(*names: str, panel: str | None = None, **settings: Any) -> Any:
    """An option, listed in the help under ``panel``."""
    return typer.Option(*names, rich_help_panel=panel, **settings)


def _record(name: str, metavar: str, text: str) -> Any:
    return option(name, metavar=metavar, help=text, panel="The record", show_default=False)


Inputs = Annotated[
    list[str] | None, _record("--input", "NAME", "An input's column. Repeat it for more.")
]
Outputs = Annotated[
    list[str] | None, _record("--output", "NAME", "An output's column. Repeat it for more.")
]
Time = Annotated[str | None, _record("--time", "NAME", "The time column, if it isn't found.")]
Dt = Annotated[float | None, _record("--dt", "SECONDS", "The time between samples.")]
TimeUnit = Annotated[
    str | None, _record("--time-unit", "UNIT", "The time column's unit, such as ms or min.")
]
Variable = Annotated[str | None, _record("--variable", "NAME", "The variable of a MATLAB file.")]
Sheet = Annotated[str | None, _record("--sheet", "NAME", "The sheet of a workbook.")]
Decimal = Annotated[
    str | None, _record("--decimal", "MARK", "The decimal mark, if the file leaves it in doubt.")
]
DateOrder = Annotated[
    str | None, _record("--date-order", "ORDER", "The order of dates, dmy or mdy, if in doubt.")
]
Encoding = Annotated[
    str | None, _record("--encoding", "NAME", "The encoding of a text file, such as cp1251.")
]
Start = Annotated[float | None, _record("--from", "TIME", "Leave out what is before this time.")]
Stop = Annotated[float | None, _record("--to", "TIME", "Leave out what is after this time.")]
Decimate = Annotated[int, _record("--decimate", "K", "Filter, and keep every K-th sample.")]

Json = Annotated[bool, option("--json", help="Print the result as JSON.")]
Jobs = Annotated[int, option("--jobs", metavar="N", help="Local workers; -1 for every core.")]
Scheduler = Annotated[
    str | None,
    option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster at this address."),
]
