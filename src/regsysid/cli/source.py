"""From the options that describe a record to its Data."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Annotated

import regsysid as rs
from regsysid.cli.options import Text, option

_flag = partial(option, panel="The record")

Names = list[str] | None
Inputs = Annotated[Names, _flag("--input", "NAME", "An input's column. Repeat it for more.")]
Outputs = Annotated[Names, _flag("--output", "NAME", "An output's column. Repeat it for more.")]


@dataclass(frozen=True)
class Reading:
    """How to read a file. The fields are arguments of ``regsysid.read``."""

    time: Annotated[Text, _flag("--time", "NAME", "The time column, if it isn't found.")] = None
    dt: Annotated[float | None, _flag("--dt", "SECONDS", "The time between samples.")] = None
    time_unit: Annotated[Text, _flag("--time-unit", "UNIT", "Such as ms or min.")] = None
    variable: Annotated[Text, _flag("--variable", "NAME", "That of a MATLAB file.")] = None
    sheet: Annotated[Text, _flag("--sheet", "NAME", "That of a workbook.")] = None
    decimal: Annotated[Text, _flag("--decimal", "MARK", "The decimal mark, if in doubt.")] = None
    date_order: Annotated[Text, _flag("--date-order", "ORDER", "dmy or mdy, if in doubt.")] = None
    encoding: Annotated[Text, _flag("--encoding", "NAME", "Of text, such as cp1251.")] = None


@dataclass(frozen=True)
class Source(Reading):
    """How to read a file, and which part of it to keep."""

    start: Annotated[float | None, _flag("--from", "TIME", "Leave out what is earlier.")] = None
    stop: Annotated[float | None, _flag("--to", "TIME", "Leave out what is later.")] = None
    decimate: Annotated[int, _flag("--decimate", "K", "Filter, and keep every K-th sample.")] = 1

    def read(
        self, files: Sequence[Path], inputs: Sequence[str] | None, outputs: Sequence[str] | None
    ) -> "rs.Data":
        """One record, in which each file is an experiment."""
        reading = {field.name: getattr(self, field.name) for field in fields(Reading)}
        data = rs.read(files, inputs, outputs, **reading)
        return data.between(self.start, self.stop).decimate(self.decimate)

    def notes(self) -> tuple[str, ...]:
        """What the window left out, as the record's own notes don't say."""
        edges = {"from": self.start, "to": self.stop}
        window = " ".join(f"{word} {time:g}" for word, time in edges.items() if time is not None)
        return (f"Only the times {window} were used.",) if window else ()
