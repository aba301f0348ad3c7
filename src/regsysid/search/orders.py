"""Trying orders and delays under a criterion, for any estimator."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy as np

from regsysid._errors import EstimationError, check_choice
from regsysid._limits import MAX_ORDER, check_limit
from regsysid._progress import track
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.data.signals import counted
from regsysid.search.criteria import CRITERIA, EXACT_VARIANCE, Quality, bounded_exp

Fit = TypeVar("Fit")
Orders = dict[str, int]

WHOLE_GRID = 64
"""Up to this many candidates are all tried; a larger grid is walked."""
HELD_BACK = 1 / 3
"""The share of each experiment, at its end, that cross-validation scores."""
_PATIENCE = 2


def order_choices(
    name: str, value: object, default: Iterable[int], *, least: int = 0, limit: int = MAX_ORDER
) -> tuple[int, ...]:
    """The values to try for an order that is an int, a range or list of them, or None."""
    if value is None:
        return tuple(default)
    if isinstance(value, range) and value:
        check_limit(name, max(value[0], value[-1]), limit, "Use a smaller value.")
        value = value if min(value[0], value[-1]) >= least else ()
    values = list(value) if isinstance(value, Iterable) else [value]
    whole = [int(v) for v in values if isinstance(v, Integral) and not isinstance(v, bool)]
    if not whole or len(whole) < len(values) or min(whole) < least:
        raise EstimationError(
            f"{name} must be a whole number of at least {least}, a range of such numbers to "
            "search, or None."
        )
    check_limit(name, max(whole), limit, "Use a smaller value.")
    return tuple(sorted(set(whole)))


def is_list(value: object) -> bool:
    """Whether an order is given channel by channel, and not as a number, a range or None."""
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def channel_names(name: str, channels: int) -> list[str]:
    """What a table of candidates calls each channel's order."""
    return [f"{name}[{k}]" for k in range(channels)] if channels > 1 else [name] * channels


def by_channel(name: str, value: Any, channels: int, role: str = "input") -> dict[str, Any]:
    """Each channel's order by name, from one for all or a list with one for each."""
    values = value if is_list(value) else [value] * channels
    if len(values) != channels:
        raise EstimationError(
            f"{name} lists {counted(len(values), 'value')} for {counted(channels, role)}. Give one "
            f"number, or one for each {role}."
        )
    return dict(zip(channel_names(name, channels), values, strict=True))


@dataclass(frozen=True)
class Chosen(Generic[Fit]):
    """The winner of a search.

    Attributes:
        fit: What the estimator gave at the best orders, on the whole record.
        orders: Those orders.
        scores: Its loss and criteria, in the user's units.
        candidates: Orders, parameter count and scores of all that were tried, best first; empty
            if there was no choice.
    """

    fit: Fit
    orders: Orders
    scores: dict[str, float]
    candidates: tuple[dict[str, float], ...]


def search_orders(
    record: Record,
    choices: Mapping[str, Sequence[int]],
    fit: Callable[[Record, Orders], Fit],
    *,
    quality: Callable[[Fit], Quality],
    errors: Callable[[Fit, Record], Array],
    criterion: str,
    start: Mapping[str, int] | None = None,
    moves: Sequence[Mapping[str, int]] = (),
    whole_grid: int = WHOLE_GRID,
) -> Chosen[Fit]:
    """Fit candidates and keep the one with the lowest criterion.

    Args:
        record: The data.
        choices: The values that each order may take, in rising order.
        fit: The estimator. All candidates must be scored on the same samples. One that raises
            ``EstimationError`` is passed over, unless all do.
        quality: A fit's loss and size, in the record's units.
        errors: A fit's errors on a record, (N, ny). Only "cv" asks for them: it fits the first
            two thirds of each experiment, scores the rest, and refits the winner on everything.
        criterion: "aic", "aicc", "bic", "fpe" or "cv".
        start: Where a walk begins; the lowest choice of each order that it leaves out.
        moves: Directions that a walk tries before the single orders, in steps along the
            choices, such as ``{"nb": 1, "nf": 1}``.
        whole_grid: The most candidates that are all tried.
    """
    check_choice("criterion", criterion, CRITERIA)
    log_scale = record.scaling.log_variance
    size = math.prod(map(len, choices.values()))
    validating = criterion == "cv" and size > 1
    training, held_back = _split(record) if validating else (record, record.weight)

    def assess(orders: Orders) -> tuple[Fit, dict[str, float]]:
        found = fit(training, orders)
        measured = quality(found)
        scores = {"parameters": measured.parameters, **measured.scores(log_scale)}
        if validating:
            scores["cv"] = bounded_exp(log_scale) * _mean_square(errors(found, record), held_back)
        return found, scores

    grid = Grid(choices, assess, criterion if size > 1 else "loss")
    grid.search(start or {}, moves, whole_grid)
    found, orders = grid.best()
    if validating:
        found = fit(record, orders)
    return Chosen(found, orders, quality(found).scores(log_scale), grid.table() if size > 1 else ())


def _split(record: Record) -> tuple[Record, Array]:
    """The head of each experiment, and the weights of the samples after it."""
    lengths = np.diff(record.bounds)
    kept = lengths - (HELD_BACK * lengths).astype(int)
    head = np.arange(len(record.y)) < np.repeat(record.bounds[:-1] + kept, lengths)
    held_back = record.weight * ~head[:, None]
    if not held_back.any(axis=0).all():
        raise EstimationError(
            "The last third of the record has no measured output, so cross-validation has nothing "
            'to score. Use criterion="bic".'
        )
    bounds = np.r_[0, np.cumsum(kept)]
    parts = record.u[head], record.y[head], record.weight[head]
    return replace(record, u=parts[0], y=parts[1], weight=parts[2], bounds=bounds), held_back


def _mean_square(errors: Array, weight: Array) -> float:
    """The product of the outputs' mean squared errors."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.sum(np.where(weight > 0, errors, 0.0) ** 2 * weight, axis=0)
        product = float(np.prod(np.maximum(squares / weight.sum(axis=0), EXACT_VARIANCE)))
    return math.inf if math.isnan(product) else product


Point = tuple[int, ...]


class Grid(Generic[Fit]):
    """The candidates that were tried, each named by its places in the lists of choices."""

    def __init__(
        self,
        choices: Mapping[str, Sequence[int]],
        assess: Callable[[Orders], tuple[Fit, dict[str, float]]],
        criterion: str,
    ) -> None:
        self.choices, self.assess, self.criterion = choices, assess, criterion
        self.rows: dict[Point, dict[str, float]] = {}
        self.failures: dict[Point, EstimationError] = {}
        self.leader: tuple[Point, Fit] | None = None

    def search(
        self,
        start: Mapping[str, int],
        moves: Sequence[Mapping[str, int]] = (),
        whole_grid: int = WHOLE_GRID,
    ) -> None:
        """Try every candidate of a small grid, or walk over a larger one."""
        if math.prod(map(len, self.choices.values())) <= whole_grid:
            self._sweep()
        else:
            self.walk(start, moves)

    def _sweep(self) -> None:
        points = list(itertools.product(*(range(len(c)) for c in self.choices.values())))
        for point in track(points, "Trying orders") if len(points) > 1 else points:
            self._improves(point)

    def walk(self, start: Mapping[str, int], moves: Sequence[Mapping[str, int]]) -> None:
        """Follow each direction both ways from the leader, until none leads to a better one."""
        first = tuple(
            int(np.argmin(np.abs(np.subtract(values, start.get(name, values[0])))))
            for name, values in self.choices.items()
        )
        self._improves(first)
        directions = [
            tuple(sign * move.get(name, 0) * (len(c) > 1) for name, c in self.choices.items())
            for move in (*moves, *({name: 1} for name in self.choices))
            for sign in (1, -1)
        ]
        improved = True
        while improved:
            improved = False
            for direction in track(directions, "Trying orders"):
                improved |= self._follow(self.leader[0] if self.leader else first, direction)

    def best(self) -> tuple[Fit, Orders]:
        if self.leader is None:
            raise next(iter(self.failures.values()))
        return self.leader[1], self._orders(self.leader[0])

    def table(self) -> tuple[dict[str, float], ...]:
        return tuple(self.rows[point] for point in sorted(self.rows, key=self._rank))

    def _follow(self, point: Point, direction: Point) -> bool:
        improved, misses = False, 0
        while misses < _PATIENCE:
            point = tuple(place + step for place, step in zip(point, direction, strict=True))
            if not all(0 <= i < len(c) for i, c in zip(point, self.choices.values(), strict=True)):
                break
            if self._improves(point):
                improved, misses = True, 0
            else:
                misses += 1
        return improved

    def _improves(self, point: Point) -> bool:
        """Try a candidate, unless it was tried, and tell whether it takes the lead."""
        if point in self.rows or point in self.failures:
            return False
        orders = self._orders(point)
        try:
            found, scores = self.assess(orders)
        except EstimationError as failure:
            self.failures[point] = failure
            return False
        self.rows[point] = {**orders, **scores}
        if self.leader and self._rank(point) >= self._rank(self.leader[0]):
            return False
        self.leader = point, found
        return True

    def _rank(self, point: Point) -> tuple[float, float]:
        score = self.rows[point][self.criterion]
        return math.inf if math.isnan(score) else score, self.rows[point]["parameters"]

    def _orders(self, point: Point) -> Orders:
        return {name: c[i] for (name, c), i in zip(self.choices.items(), point, strict=True)}
