"""From --model and its options to a call of an estimator."""

import ast
import inspect
import re
import runpy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import regsysid as rs

KINDS = (
    "auto",
    "fir",
    "arx",
    "oe",
    "armax",
    "bj",
    "state-space",
    "process",
    "greybox",
    "narx",
    "block-oriented",
    "s3i",
)
_ALIASES = {"auto": "identify", "ss": "state_space"}


@dataclass(frozen=True)
class Method:
    """The name of a public estimator, and its keyword arguments. Workers can unpickle it."""

    name: str
    options: Mapping[str, Any]

    def __call__(self, data: "rs.Data") -> "rs.Model":
        return getattr(rs, self.name)(data, **self.options)


def choose_method(kind: str, options: Mapping[str, Any]) -> Method:
    """The estimator of a kind, once it is known to take these options and to need no others."""
    if re.fullmatch(r"P\d[A-Z]*", kind.upper()):
        kind, options = "process", {"structure": kind.upper(), **options}
    kind = kind.lower().replace("_", "-")
    if kind not in (*KINDS, "ss", "identify"):
        raise rs.EstimationError(
            f"--model {kind} is not known. Use one of {', '.join(KINDS)}, or a code such as P1D."
        )
    name = _ALIASES.get(kind, kind.replace("-", "_"))
    _, *parameters = inspect.signature(getattr(rs, name)).parameters.values()
    taken = [parameter.name for parameter in parameters]
    for option in options:
        if option not in taken:
            raise rs.EstimationError(
                f"--model {kind} has no option {option}. It takes: {', '.join(taken)}."
            )
    for parameter in parameters:
        if parameter.default is parameter.empty and parameter.name not in options:
            flag = parameter.name.removesuffix("s" * (parameter.name == "parameters"))
            raise rs.EstimationError(f"--model {kind} needs --{flag}.")
    return Method(name, options)


def parse_order(flag: str, text: str) -> Any:
    """One order, "3"; a range to search, "1:8" with both ends; or one for each input, "2,1:4"."""
    orders: list[int | range] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,9})(?:(?::|-|\.\.)(\d{1,9}))?\s*", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise rs.EstimationError(
                f"--{flag} {text} is not an order. Give a whole number such as 3, a range to "
                "search such as 1:8, or one for each input such as 2,3."
            )
        orders.append(range(int(match[1]), int(match[2]) + 1) if match[2] else int(match[1]))
    return orders[0] if len(orders) == 1 else orders


def parse_value(text: str) -> Any:
    """A Python literal, in which none, true and false may be in any case, or else the text."""
    word = text.capitalize() if text.lower() in ("none", "true", "false") else text
    try:
        return ast.literal_eval(word)
    except (ValueError, SyntaxError):
        return text


def parse_pairs(flag: str, pairs: Iterable[str]) -> dict[str, Any]:
    """The values of a repeated NAME=VALUE option."""
    values = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise rs.EstimationError(f"--{flag} {pair} has no value. Write --{flag} NAME=VALUE.")
        values[name.strip()] = parse_value(value.strip())
    return values


def load_function(place: str) -> Callable[..., Any]:
    """Run the user's file of "plant.py:matrices", and take that function from it."""
    file, _, name = place.rpartition(":")
    if not Path(file).is_file():
        raise rs.EstimationError(
            f"--matrices {place} names no file. Write FILE:FUNCTION, such as plant.py:matrices."
        )
    try:
        function = runpy.run_path(file).get(name)
    except Exception as error:
        raise rs.EstimationError(f"{file} can't be run. {type(error).__name__}: {error}") from None
    if not callable(function):
        raise rs.EstimationError(f"{file} defines no function {name}.")
    return function
