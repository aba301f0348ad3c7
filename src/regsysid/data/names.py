"""Names and units as people spell them."""

import re
import unicodedata

DAY, HOUR = 86_400.0, 3_600.0
_SPELLINGS = {
    1e-9: "ns nsec nanos nanosecond",
    1e-6: "us μs usec μsec micros microsec microsecond",
    1e-3: "ms msec millis millisec millisecond",
    1.0: "s sec second seg segundo sek sekunde sekunden seconde",
    60.0: "min minute minuto minuten",
    HOUR: "h hr hour hora std stunden heure",
    DAY: "d day",
}
TIME_UNITS = [words.split()[0] for words in _SPELLINGS.values()]
SECONDS = {
    word + plural: size
    for size, words in _SPELLINGS.items()
    for word in words.split()
    for plural in (("", "s") if len(word) > 1 and not word.endswith("s") else ("",))
}
"""The seconds in each unit of time, however it is spelled."""

_UNIT = re.compile(r"(.*\S)\s*[(\[{]([^()\[\]{}]*(?:\([^()]*\)[^()\[\]{}]*)?)[)\]}]", re.DOTALL)


def key(name: str) -> str:
    """A name without its case, spaces and typographic variants."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def split_unit(title: str) -> tuple[str, str]:
    """Split "Flow (l/s)" into "Flow" and "l/s". A number in brackets is part of the name."""
    title = " ".join(unicodedata.normalize("NFC", title).split())
    match = _UNIT.fullmatch(title.translate(str.maketrans("（）［］", "()[]")))
    if match is None or match[2].isdigit():
        return title, ""
    return match[1], match[2].strip()
