"""Lines as programs print them and terminals log them: wrapped, stamped, or with named values."""

import re
from collections import Counter
from itertools import chain

import polars as pl

from regsysid.data.lines import as_rows, numbered, some_lines

_WRAPPINGS = {
    r'(?m)^"((?:[^"\n,;\t]*+[,;\t]){2}[^"\n]*+)"$': r"\1",  # A spreadsheet saved it as one cell.
    r'=("[^"\n]*")': r"\1",
    r"(?m)^[(\[]([^()\[\]\n,]*+,[^()\[\]\n]*+)[)\]],?$": r"\1",
    r"(?m)^((?:[^;\n,]*+,){2}[^;\n]*+);+$": r"\1",
}
_STAMP = r"^\[?((?:\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d[.:]\d{3})(?: ->|\]| >) *"
"""What a serial monitor puts before each line."""
_NAME = r"(?!(?:INFO|DEBUG) )[^\W\d]\w*(?: [^\W\d]\w*)?(?: ?[(\[][^()\[\]]*[)\]])?"
_VALUE = r'"[^"]*"|[-+]?\.?\d(?:[\d.:]|[eE][-+]?\d)*|(?i:-?nan|-?inf|null|ovf|true|false)'
_PAIR = rf'(?:^|[\s,;|>{{])"?({_NAME})"?\s*[:=]\s*(?:{_VALUE})(?: ?[^\s\d,;:=]{{1,3}}(?=\s))?'
"""A name, its value, and any short word after that, which is the unit and not the next name."""
_LOGGED = r"^\[?((?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(?:[.,:]\d+)?)"


def unwrapped(text: str) -> str:
    """The text without the quotes, brackets or ending that most of its lines have around them."""
    lines = some_lines(text)
    for pattern, inside in _WRAPPINGS.items():
        if _most(pattern, lines):
            text = re.sub(pattern, inside, text)
            lines = some_lines(text)
    return text


def without_stamps(lines: list[str]) -> list[str]:
    """The lines as the device sent them."""
    return [re.sub(_STAMP, "", line) for line in lines]


def stamps_last(text: str, lines: list[str], separator: str) -> str:
    """The text with a monitor's stamps as a last column, so that the others keep their numbers."""
    if not _most(_STAMP, lines):
        return text
    text = re.sub(rf"(?m){_STAMP}([-+.\d].*)", rf"\2{separator}\1", text)
    return re.sub(rf"(?m){_STAMP}(.+)", rf"\2{separator}Received", text)


def named_rows(text: str, lines: list[str]) -> pl.DataFrame | None:
    """The header and rows of lines such as ``u: 1, y: 2``, ``u=1 y=2`` and ``{"u": 1, "y": 2}``.

    None if the sample of the text's ``lines`` isn't like that.
    """
    lines = [re.sub(_LOGGED, "", line[:10_000]) for line in lines]
    named = [re.findall(_PAIR, x) for x in lines if not re.search(r"\d", re.sub(_PAIR, "", x))]
    names = [name for name, count in Counter(chain(*named)).items() if count > 1]
    if not names or 2 * sum(map(bool, named)) <= len(lines):
        return None
    line = pl.col("cells")
    cells = {
        name: line.str.extract(rf'(?:^|\W){pl.escape_regex(name)}"?\s*[:=]\s*({_VALUE})')
        for name in names
    }
    rows = numbered(text).filter(pl.any_horizontal(cell.is_not_null() for cell in cells.values()))
    if rows["cells"].str.contains(_LOGGED).any():
        cells["Received"] = line.str.extract(_LOGGED)
    rows = rows.select("line", *(cell.alias(str(k)) for k, cell in enumerate(cells.values())))
    if max(map(len, named)) == 1:  # Each value has a line of its own, and the first starts a row.
        row = pl.col("0").is_not_null().cum_sum().alias("row")
        rows = (
            rows.group_by(row, maintain_order=True).agg(pl.all().drop_nulls().first()).drop("row")
        )
    body = rows.select("line", cells=pl.concat_list(pl.exclude("line").fill_null("")))
    return pl.concat([as_rows([0], [cells]), body])


def _most(pattern: str, lines: list[str]) -> bool:
    return 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines)
