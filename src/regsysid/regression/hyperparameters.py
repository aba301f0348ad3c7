"""Hyperparameters: dataclass fields that declare their bounds, and the space that they span."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache, lru_cache
from itertools import product
from numbers import Real
from typing import Any, Generic, TypeVar

import numpy as np

from regsysid._errors import EstimationError, check_choice
from regsysid._types import Array

Owner = TypeVar("Owner")

# For each axis: from a value to its coordinate, and back.
_AXES: dict[str, Any] = {
    "log": (math.log, math.exp),
    "logit": (lambda value: math.log(value / (1 - value)), lambda x: 1 / (1 + math.exp(-x))),
    "atanh": (math.atanh, math.tanh),
    "linear": (float, float),
}
_DOMAINS = {"log": (0, math.inf), "logit": (0, 1), "atanh": (-1, 1)}
_MOST_STARTS = 64


@dataclass(frozen=True)
class Hyper:
    """The declaration of one hyperparameter. The search moves in its coordinate x."""

    low: float
    high: float
    axis: str
    starts: tuple[float, ...]
    spread: float = math.inf

    def coordinate(self, value: float) -> float:
        return _AXES[self.axis][0](value)

    def value(self, x: float) -> float:
        return _AXES[self.axis][1](x)

    def start_coordinates(self) -> list[float]:
        low, high = self.coordinate(self.low), self.coordinate(self.high)
        even = [low + share * (high - low) for share in (0.5, 0.25, 0.75)]
        return [self.coordinate(value) for value in self.starts] or even


def hyper(
    low: float,
    high: float,
    *,
    axis: str | None = None,
    starts: Sequence[float] = (),
    spread: float = math.inf,
    default: float | None = None,
) -> Any:
    """Declare a dataclass field as a hyperparameter. ``None`` is tuned, and a number fixes it.

    Args:
        low: The least value that the search tries.
        high: The greatest.
        axis: The coordinate of the search: "log", "logit" (within 0 to 1), "atanh" (within −1
            to 1) or "linear". By default "log" if ``low`` is positive, and "linear" otherwise.
        starts: Values for the starting grid, the likeliest first. By default three, evenly spread.
        spread: The standard deviation of a normal hyperprior on the coordinate, about the first
            start. By default the hyperprior is flat.
        default: A value that fixes it unless the user passes ``None``.
    """
    axis = axis or ("log" if low > 0 else "linear")
    check_choice("axis", axis, _AXES)
    least, most = _DOMAINS.get(axis, (-math.inf, math.inf))
    if not least < low < high < most or not all(low <= value <= high for value in starts):
        raise EstimationError(
            f"A hyperparameter on a {axis} axis needs {least} < low < high < {most}, with its "
            f"starts between them. It has low={low}, high={high} and starts={tuple(starts)}."
        )
    return field(default=default, metadata={"hyper": Hyper(low, high, axis, tuple(starts), spread)})


@cache
def declared(kind: type) -> dict[str, Hyper | None]:
    """The fields of a dataclass, each with its declaration if it is a hyperparameter."""
    own = fields(kind) if is_dataclass(kind) else ()
    return {f.name: f.metadata.get("hyper") for f in own if f.init}


def check_fixed(owner: Any) -> None:
    """Refuse a fixed value that makes no sense. It may lie outside the bounds of the search."""
    for name, declaration in declared(type(owner)).items():  # type: ignore[arg-type]
        value = getattr(owner, name)
        if declaration and value is not None:
            least, most = _DOMAINS.get(declaration.axis, (-math.inf, math.inf))
            if not isinstance(value, (float, Real)) or not least < float(value) < most:
                raise EstimationError(
                    f"{type(owner).__name__}({name}={value!r}) is out of range. Give a number "
                    f"above {least} and below {most}, or None to tune it."
                )


def values(owner: Any) -> dict[str, float]:
    """The hyperparameters that have a value, by name. Those of parts are named like "0.decay"."""
    return {name: float(value) for name, _, value in _walk(owner) if value is not None}


class Space(Generic[Owner]):
    """The hyperparameters that are still ``None``, as one vector of coordinates.

    The owner is a dataclass or a tuple, and may hold others, as a sum holds its terms.

    Attributes:
        names: The name of each coordinate, as in ``values``.
        hypers: The declaration of each.
        bounds: The lowest and the highest coordinates.
        centre: The mean of the hyperprior, which adds Σ stiffness·(x − centre)² to a score.
        stiffness: Its inverse variances.
    """

    def __init__(self, owner: Owner) -> None:
        free = [(name, hyper) for name, hyper, value in _walk(owner) if value is None]
        self.owner = owner
        self.names = [name for name, _ in free]
        self.hypers = [hyper for _, hyper in free]
        low, high, self.centre, self.stiffness = _axes(tuple(self.hypers)).copy()
        self.bounds = low, high

    def __len__(self) -> int:
        return len(self.names)

    def at(self, x: Array) -> Owner:
        """A copy of the owner with every hyperparameter set."""
        return _filled(self.owner, map(Hyper.value, self.hypers, x.tolist()))

    def grid(self) -> Array:
        """Starting points, (points, coordinates). Fields of one name and range move together."""
        pairs = zip(self.names, self.hypers, strict=True)
        return _grid(tuple((name.rpartition(".")[2], hyper) for name, hyper in pairs)).copy()


@lru_cache
def _axes(hypers: tuple[Hyper, ...]) -> Array:
    """Rows of the lowest, the highest and the likeliest coordinates, and of the stiffnesses."""
    columns = [
        (h.coordinate(h.low), h.coordinate(h.high), h.start_coordinates()[0], h.spread**-2)
        for h in hypers
    ]
    return np.reshape(columns, (-1, 4)).T


@lru_cache
def _grid(keys: tuple[tuple[str, Hyper], ...]) -> Array:
    axes = {key: key[1].start_coordinates() for key in keys}
    if math.prod(map(len, axes.values())) <= _MOST_STARTS:
        points = list(product(*axes.values()))
    else:
        rng = np.random.default_rng(0)
        drawn = zip(*(rng.choice(axis, _MOST_STARTS) for axis in axes.values()), strict=True)
        points = [tuple(axis[0] for axis in axes.values()), *drawn]
    return np.array(points)[:, [list(axes).index(key) for key in keys]]


def _walk(owner: Any, prefix: str = "") -> Iterator[tuple[str, Hyper, float | None]]:
    if isinstance(owner, tuple):
        for index, part in enumerate(owner):
            yield from _walk(part, f"{prefix}{index}.")
    for name, declaration in declared(type(owner)).items():  # type: ignore[arg-type]
        value = getattr(owner, name)
        if declaration:
            yield prefix + name, declaration, value
        else:
            yield from _walk(value, prefix if isinstance(value, tuple) else f"{prefix}{name}.")


def _filled(owner: Any, numbers: Iterator[float]) -> Any:
    if type(owner) is tuple:
        return tuple(_filled(part, numbers) for part in owner)
    given = {}
    for name, declaration in declared(type(owner)).items():  # type: ignore[arg-type]
        value = getattr(owner, name)
        if not declaration:
            value = _filled(value, numbers)
        given[name] = next(numbers) if declaration and value is None else value
    return type(owner)(**given) if given else owner
