"""Named columns, whatever kind of file they came from, and finding one by a user's name for it."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from numbers import Integral

import polars as pl

from regsysid._errors import DataError
from regsysid.data.names import key, split_unit
from regsysid.data.options import Options
from regsysid.data.signals import counted

_LISTED = 40


@dataclass(frozen=True, eq=False)
class Column:
    """One column, as it is stored: numbers, dates, or text that is yet to be parsed.

    Attributes:
        name: Its name, without the unit.
        values: Its cells.
        unit: Its unit, or "".
        aliases: What other header rows call it.
    """

    name: str
    values: pl.Series
    unit: str = ""
    aliases: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """The name with the unit."""
        return f"{self.name} ({self.unit})" if self.unit else self.name


@dataclass(frozen=True, eq=False)
class Table:
    """The columns of one file, sheet, variable or dataframe.

    Attributes:
        source: What messages call it.
        columns: The columns, from left to right.
        options: What the user says about them.
        lines: The line of the file on which each row stands, if it has lines.
        headed: Whether the columns have names of their own, rather than numbers.
        decimal: The decimal mark that the file shows, if any.
        dt: The sampling interval that the file states, in seconds.
        inputs: The columns that the file itself marks as inputs.
        outputs: Those that it marks as outputs.
        preamble: The text above the data.
        notes: What was done in reading it. Each later step adds its own.
    """

    source: str
    columns: tuple[Column, ...]
    options: Options
    lines: pl.Series | None = None
    headed: bool = True
    decimal: str | None = None
    dt: float | None = None
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    preamble: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def mark(self) -> str:
        """The decimal mark of numbers that don't show their own, or "" if it is in doubt."""
        return self.options.decimal or self.decimal or ""

    def place(self, row: int) -> str:
        """Where a row is, as its owner would look it up."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[int(row)]}"

    def find(self, name: str | int) -> Column:
        """The column of that name, or else the one with that number, counted from 1."""
        if not isinstance(name, str | Integral):
            raise DataError(f"{name!r} is not a column's name. Give its name or its number.")
        for matches in _tests(str(name)):
            found = [column for column in self.columns if matches(column)]
            if len(found) == 1:
                return found[0]
            if found:
                numbers = [f"{self.columns.index(c) + 1} for {c.title!r}" for c in found]
                raise DataError(
                    f"{self.source} has {len(found)} columns that {name!r} could mean. "
                    f"Give the number instead: {', '.join(numbers[:_LISTED])}."
                )
        if re.fullmatch(r"\s*\d{1,9}\s*", str(name)) and 1 <= int(name) <= len(self.columns):
            return self.columns[int(name) - 1]
        raise DataError(f"{self.source} has no column {name!r}. {self._choices(str(name))}")

    def has(self, names: Iterable[str | int]) -> bool:
        """Whether each of these names finds one column."""
        try:
            return all(self.find(name) for name in names)
        except DataError:
            return False

    def check_lengths(self, columns: list[Column]) -> None:
        """Refuse columns that differ in length, as a MATLAB file's variables may."""
        first, *others = columns
        for other in others:
            if len(other.values) != len(first.values):
                raise DataError(
                    f"In {self.source}, {first.name!r} has {counted(len(first.values), 'sample')} "
                    f"and {other.name!r} has {len(other.values):,}. Choose columns of one length."
                )

    def _choices(self, wanted: str) -> str:
        if not self.headed and len(self.columns) > 5 * len(self.columns[0].values):
            return "Its signals seem to run along the rows. Transpose it, to one row a sample."
        if not self.headed:
            return (
                f"No line names all its {len(self.columns)} columns, "
                f"so give a number from 1 to {len(self.columns)}."
            )
        names = {key(column.name): column.name for column in self.columns}
        close = get_close_matches(key(wanted), names, n=1)
        close += [name for name in names if name.startswith(key(wanted))]
        listed = ", ".join(repr(name[:60]) for name in list(names.values())[:_LISTED])
        more = ", …" if len(names) > _LISTED else ""
        hint = f"Did you mean {names[close[0]]!r}? " if close else ""
        return f"{hint}Its columns are {listed}{more}."


def _tests(wanted: str) -> Iterator[Callable[[Column], bool]]:
    """Ways for a name to match, from the strictest, so that "t" and "T" can be told apart."""
    loose, (bare, unit) = key(wanted), split_unit(wanted)
    yield lambda column: wanted in (column.name, column.title)
    yield lambda column: loose == key(column.name)
    yield lambda column: (key(bare), key(unit)) == (key(column.name), key(column.unit))
    yield lambda column: loose in map(key, column.aliases)
    # "x(3)" is not "x(1)" in another unit.
    yield lambda column: key(bare) == key(column.name) and not unit.isdigit()
    yield lambda column: loose == key(re.sub(r"(?:/| in ) ?\S+$", "", column.name))
