"""Numbers and tables as people read them, and users' names kept as text wherever they go."""

import csv
import html
import io
import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self


def printable(text: object) -> str:
    """The text with control characters spelled out, so that it can't steer a terminal."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(ascii(each)[1:-1] if _steers(each) else each for each in text)


def _steers(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")


def number(value: float, digits: int = 4) -> str:
    """A number to so many significant digits, with an exponent only when it is far from 1."""
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    rounded = float(f"{value:.{digits}g}") + 0.0
    return f"{rounded:.0f}" if 10 ** (digits - 1) <= abs(rounded) < 1e7 else f"{rounded:.{digits}g}"


def uncertain(value: float, std: float | None = None, unit: str = "") -> str:
    """Such as "0.603 ± 0.012 °C": the value to the last place of the rounded deviation."""
    if std is None or not math.isfinite(value) or not std > 1e-5 * abs(value):
        text = number(value)
    elif std > abs(value) > 0 or math.isinf(std):
        text = f"{number(value, 2)} ± {number(std, 2)}"
    elif 1e-5 < std < 1e6:
        places = -math.floor(math.log10(std / 3))  # two digits if it starts with 1 or 2
        text = " ± ".join(f"{round(x, places) + 0.0:.{max(places, 0)}f}" for x in (value, std))
    else:
        digits = 2 + math.floor(math.log10(max(abs(value) / std, 1)))
        text = f"{value:.{digits}g} ± {std:.2g}"
    return f"{text} {'sample' if (text, unit) == ('1', 'samples') else unit}".rstrip()


def cell(value: object) -> str:
    """Any value of a table or a report, as text."""
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        # Scores differ by a few units, however large they are.
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else number(value)
    if isinstance(value, dict):
        return ", ".join(f"{cell(key)} = {cell(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(cell, value)) + "]"
    return cell(value.tolist()) if hasattr(value, "tolist") else printable(value)


@dataclass(frozen=True)
class Table:
    """Rows of values under a header, for a terminal, a page or a CSV file."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, object]]) -> Self:
        """From one mapping a row, with a column for every key that any of them has."""
        header = list(dict.fromkeys(key for row in rows for key in row))
        return cls(header, [[row.get(key) for key in header] for row in rows])

    def __str__(self) -> str:
        lines = [[cell(value) for value in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def html(self) -> str:
        """A <table> element."""

        def line(row: Sequence[object], tag: str) -> str:
            cells = (f'<{tag} style="text-align:left">{escaped(value)}</{tag}>' for value in row)
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line(row, "td") for row in self.rows)
        return f"<table><thead>{line(self.header, 'th')}</thead><tbody>{body}</tbody></table>"

    def csv(self) -> str:
        """Numbers in full, and text that a spreadsheet won't run as a formula."""
        return csv_text([self.header, *self.rows])


def escaped(value: object) -> str:
    """A value as HTML text. A notebook would read dollar signs in one element as mathematics."""
    return html.escape(cell(value)).replace("$", "<span>$</span>")


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Rows as CSV. Text that starts like a formula gets the apostrophe that marks it as text."""

    def guarded(value: object) -> object:
        if not isinstance(value, str):
            return value
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)

    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(map(guarded, row) for row in rows)
    return stream.getvalue()


def superscript(power: int) -> str:
    """Such as "⁻¹²"."""
    return str(power).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def percent(fit: float) -> str:
    """A fit, such as "87.3 %". One near 100 keeps the digits that tell it from 100."""
    if math.isnan(fit):
        return "–"
    if fit < -999:
        return "diverges" if fit < -1e6 else "below -999 %"
    return f"{fit:.{2 if fit > 99 else 1}f} %"


def spoken(name: str, role: str) -> str:
    """A channel's name in a sentence, where a bare column number would read as a figure."""
    return f"{role} {name}" if name.isdigit() else name


def listed(items: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def per(above: str, below: str) -> str:
    """The unit of a ratio, such as "°C/%", as far as its parts are known."""
    if not (above and below):
        return f"{above} per unit" if above else f"per {below}" if below else ""
    return f"{above}/({below})" if any(mark in below for mark in "/ ·*") else f"{above}/{below}"
