"""From --model and its options to a call of an estimator."""

import ast
import inspect
import re
import runpy
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import regsysid as rs
from regsysid.cli.options import Text, option

KINDS = (
    *("auto", "fir", "arx", "oe", "armax", "bj", "state-space", "process", "greybox"),
    *("narx", "block-oriented", "s3i"),
)
_ALIASES = {"auto": "identify", "ss": "state_space"}
_ORDERS = ("na", "nb", "nc", "nd", "nf", "nk", "order")

_flag = partial(option, panel="The model")
_order = partial(option, panel="Orders: 3, a range 1:8, or one an input 2,3; searched if left out")
Band = tuple[float, float] | None
Pairs = list[str] | None


@dataclass(frozen=True)
class Method:
    """The kind of model. The other fields are arguments of its estimator, as they were typed."""

    kind: Annotated[str, _flag("--model", "KIND", f"{', '.join(KINDS)}.")] = "auto"
    nonlinear: Annotated[bool, _flag("--nonlinear", "", "Try nonlinear models too.")] = False
    prior: Annotated[Text, _flag("--prior", "NAME", "Such as TC, DC, ridge or none.")] = None
    tuning: Annotated[Text, _flag("--tuning", "NAME", "evidence, gcv or cv.")] = None
    criterion: Annotated[Text, _flag("--criterion", "NAME", "aic, aicc, bic, fpe or cv.")] = None
    focus: Annotated[Band, _flag("--focus", "LOW HIGH", "The band to fit, in rad/s.")] = None
    outliers: Annotated[Text, _flag("--outliers", "HOW", "auto or keep.")] = None
    no_offset: Annotated[bool, _flag("--no-offset", "", "Fit no operating point.")] = False
    structure: Annotated[Text, _flag("--structure", "CODE", "Such as P1D, or wiener.")] = None
    kernel: Annotated[Text, _flag("--kernel", "NAME", "narx: such as gaussian.")] = None
    copies: Annotated[int | None, _flag("--copies", "N", "s3i: added points a sample.")] = None
    seed: Annotated[int | None, _flag("--seed", "N", "For methods that draw at random.")] = None
    matrices: Annotated[
        Text, _flag("--matrices", "FILE:NAME", "greybox: a Python function giving A, B, C, D.")
    ] = None
    parameters: Annotated[Pairs, _flag("--parameter", "NAME=VALUE", "greybox: a guess.")] = None
    settings: Annotated[Pairs, _flag("--set", "NAME=VALUE", "Any other of its options.")] = None
    na: Annotated[Text, _order("--na", "N", "Past outputs, in A.")] = None
    nb: Annotated[Text, _order("--nb", "N", "Coefficients of B.")] = None
    nc: Annotated[Text, _order("--nc", "N", "The degree of C.")] = None
    nd: Annotated[Text, _order("--nd", "N", "The degree of D.")] = None
    nf: Annotated[Text, _order("--nf", "N", "The degree of F.")] = None
    nk: Annotated[Text, _order("--nk", "N", "The delay, in samples.")] = None
    order: Annotated[Text, _order("--order", "N", "States, or the lags of s3i.")] = None

    def estimator(self) -> "Callable[[rs.Data], rs.Model]":
        """With its arguments, once it is known to take these and to need no others."""
        kind, options = self.kind.lower().replace("_", "-"), self._arguments()
        if re.fullmatch(r"p\d[a-z]*", kind):
            kind, options = "process", {"structure": kind.upper(), **options}
        if kind not in (*KINDS, "ss", "identify"):
            raise rs.EstimationError(
                f"--model {kind} is not known. Use one of {', '.join(KINDS)}, or a code such as "
                "P1D."
            )
        estimator = getattr(rs, _ALIASES.get(kind, kind.replace("-", "_")))
        _, *parameters = inspect.signature(estimator).parameters.values()
        taken = [parameter.name for parameter in parameters]
        for name in options:
            if name not in taken:
                raise rs.EstimationError(
                    f"--model {kind} has no option {name}. It takes: {', '.join(taken)}."
                )
        for each in parameters:
            if each.default is each.empty and each.name not in options:
                flag = each.name.replace("parameters", "parameter")
                raise rs.EstimationError(f"--model {kind} needs --{flag}.")
        return partial(estimator, **options)

    def _arguments(self) -> dict[str, Any]:
        parsers: dict[str, Callable[[Any], Any]] = {
            **{name: partial(parse_order, name) for name in _ORDERS},
            "prior": parse_value,
            "matrices": load_function,
            "parameters": partial(parse_pairs, "parameter"),
        }
        given = {
            name: parsers[name](value) if name in parsers else value
            for name, value in asdict(self).items()
            if name not in ("kind", "no_offset", "settings") and value != getattr(Method, name)
        }
        given |= {"offset": False} if self.no_offset else {}
        return given | parse_pairs("set", self.settings or ())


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
