"""What the library raises and warns with. Each message gives the cause and the remedy."""

import inspect
import warnings
from collections.abc import Collection
from contextlib import AbstractContextManager
from numbers import Integral
from pathlib import Path


class RegsysidError(Exception):
    """The base of every error that a user can mend."""


class DataError(RegsysidError, ValueError):
    """A file, a record or a saved model can't be used as it is."""


class EstimationError(RegsysidError, ValueError):
    """The model that was asked for can't be estimated or used in that way."""


class FitWarning(UserWarning):
    """The result is one that the data can't support."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse an option that is none of its choices."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise EstimationError(f"{name}={value!r} is not known. Use one of {listed}.")


def whole_number(name: str, value: object, least: int = 0) -> int:
    """An option as an int, or a refusal."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise EstimationError(f"{name} is {value!r}. Give a whole number from {least}.")
    return int(value)


def warn_caller(message: str) -> None:
    """Issue a ``FitWarning`` at the first line outside the library."""
    package, frame, level = str(Path(__file__).parent), inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitWarning, stacklevel=level)


def quietly() -> AbstractContextManager[object]:
    """A block without the warnings of fits and runs that the user did not ask for."""
    return warnings.catch_warnings(action="ignore", category=FitWarning)
