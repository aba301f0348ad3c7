"""From the options that describe a record to its Data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import regsysid as rs

_READING = (
    "time",
    "dt",
    "time_unit",
    "variable",
    "sheet",
    "decimal",
    "date_order",
    "encoding",
)


@dataclass(frozen=True)
class Source:
    """Which columns to take from a file, how to read it, and which part to keep."""

    inputs: Sequence[str] | None
    outputs: Sequence[str] | None
    reading: Mapping[str, Any]
    start: float | None
    stop: float | None
    decimate: int

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From a command's arguments, by their names."""
        return cls(
            arguments.get("inputs") or None,
            arguments.get("outputs") or None,
            {name: arguments[name] for name in _READING},
            arguments.get("start"),
            arguments.get("stop"),
            arguments.get("decimate", 1),
        )

    def read(self, files: Sequence[Path]) -> "rs.Data":
        """One record, in which each file is an experiment."""
        paths = files[0] if len(files) == 1 else list(files)
        data = rs.read(paths, self.inputs, self.outputs, **self.reading)
        if self.start is not None or self.stop is not None:
            data = data.between(self.start, self.stop)
        return data.decimate(self.decimate)

    def notes(self) -> list[str]:
        """What the window left out, as the record's own notes don't say."""
        edges = [
            f"{word} {time:g}"
            for word, time in (("from", self.start), ("to", self.stop))
            if time is not None
        ]
        return [f"Only the times {' '.join(edges)} were used."] if edges else []
