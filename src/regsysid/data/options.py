"""What the user says about a file, where the file leaves it in doubt."""

import codecs
from dataclasses import dataclass

from regsysid._errors import DataError
from regsysid.data.names import SECONDS, key
from regsysid.data.signals import as_interval

DATE_ORDERS = ("dmy", "mdy", "ymd")
GIVE_TIME_UNIT = "give time_unit= (--time-unit) as ns, us, ms, s, min, h or d"


@dataclass
class Options:
    """The arguments of ``read`` of the same names, checked."""

    time: str | int | None = None
    dt: float | None = None
    time_unit: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | int | None = None
    variable: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        self.dt = None if self.dt is None else as_interval(self.dt)
        if self.time_unit is not None and key(str(self.time_unit)) not in SECONDS:
            raise DataError(f"The time unit {self.time_unit!r} is not known: {GIVE_TIME_UNIT}.")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"The decimal mark is {self.decimal!r}. Use '.' or ','.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise DataError(f"The date order is {self.date_order!r}. Use 'dmy', 'mdy' or 'ymd'.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise DataError(f"The encoding {self.encoding!r} is unknown. Try 'cp1251'.") from None
