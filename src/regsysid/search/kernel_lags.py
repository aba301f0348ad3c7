"""The lags of a kernel model: those that were given, or the best by the tuning's own score."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from regsysid._errors import EstimationError
from regsysid._limits import MAX_KERNEL_REGRESSORS, MAX_LAGS, check_limit
from regsysid.data.record import Record
from regsysid.regression.gram import TunedKernel
from regsysid.regression.kernel_fit import Rows, tune_variants
from regsysid.regression.kernels import Kernel
from regsysid.regression.lagged import Lags, arx_lags, depth
from regsysid.search.delay import find_delays
from regsysid.search.orders import Grid, by_channel, channel_names, is_list, order_choices

_LADDER = 0, 1, 2, 3, 5, 8, 12, 20, 32
_SEARCH_ROWS = 150
_STEPS = 12
"""The steps that a candidate is tuned for, from the hyperparameters of the leader."""
_LAG_COST = 0.1
"""Added to a score for each regressor, to break ties. Too few lags do more harm than too many."""
_DELAY_COST = 2.0
"""Added for each delay other than the usual one sample."""


class Structure(NamedTuple):
    """Regressors, the orders that name them, and the candidates that they were chosen from."""

    lags: list[Lags]
    orders: dict[str, Any]
    candidates: tuple[dict[str, float], ...] = ()


Candidate = tuple[Structure, list[TunedKernel]]


def choose_lags(
    record: Record, na: Any, nb: Any, nk: Any, kernel: Kernel, tuning: str, seed: int
) -> Structure:
    """Walk over the orders that are None or a range. All are scored on the same samples."""
    signals = record.signals
    choices = {
        **_choices("na", na, signals.outputs, _LADDER[:-2]),
        **_choices("nb", nb, signals.inputs, _LADDER[1:]),
        **_choices("nk", nk, signals.inputs, ()),
    }
    start = {"na": 1 if len(record) < _SEARCH_ROWS else 3}
    if nk is None:
        del choices["nk"]
        delays = find_delays(record).min(axis=0).tolist()
        for name, delay in zip(channel_names("nk", len(signals.inputs)), delays, strict=True):
            choices[name] = tuple(sorted({0, 1, max(delay - 1, 0), delay, delay + 1}))
            start[name] = delay
    least = _structure(record, {name: values[0] for name, values in choices.items()})
    if all(len(values) == 1 for values in choices.values()):
        return _checked(least)

    deepest = depth(_structure(record, {name: c[-1] for name, c in choices.items()}).lags)
    length = int(np.median(np.diff(record.bounds)))
    delay = max(start.get(name, c[0]) for name, c in choices.items() if name[:2] == "nk")
    affordable = max(length // 3, delay + (length - delay) // 5)
    skip = max(depth(least.lags), min(deepest, affordable))
    start["nb"] = min(8, skip + 1 - delay)
    if nb is None:
        choices["nb"] = tuple(sorted({min(size, max(skip, 1)) for size in choices["nb"]}))
    # Rows that need a missing output are kept: leaving them out would favour short memories.
    common = Rows.of(record, [], skip)

    def assess(orders: dict[str, int]) -> tuple[Candidate, dict[str, float]]:
        structure = _checked(_structure(record, orders))
        if depth(structure.lags) > skip:
            raise EstimationError("The record is too short for these lags. Give smaller ones.")
        rows = [replace(own, lags=structure.lags) for own in common]
        searches: list[dict[str, Any]] = [{}] * len(rows)
        if grid.leader and _signals(grid.leader[1][0]) == _signals(structure):
            searches = [{"start": near, "iterations": _STEPS} for near in grid.leader[1][1]]
        pairs = zip(rows, searches, strict=True)
        tuned = [tune_variants(kernel, r, _SEARCH_ROWS, tuning, seed, **how) for r, how in pairs]
        score = sum(own.score for own in tuned)
        count = sum(block.size for block in structure.lags)
        score += _LAG_COST * count + _DELAY_COST * np.sum(np.array(structure.orders["nk"]) != 1)
        return (structure, tuned), {"parameters": count, "score": float(score)}

    grid: Grid[Candidate] = Grid(choices, assess, "score")
    grid.walk(start, [])
    return grid.best()[0][0]._replace(candidates=grid.table())


def _signals(structure: Structure) -> list[int]:
    return [block.signal for block in structure.lags]


def _choices(
    order: str, given: Any, signals: Sequence[str], default: Sequence[int]
) -> dict[str, tuple[int, ...]]:
    """One set of values that the signals share, or one for each if a list was given."""
    if not is_list(given) or len(signals) == 1:
        return {order: order_choices(order, given, default, limit=MAX_LAGS)}
    pairs = by_channel(order, given, len(signals), "output" if order == "na" else "input").items()
    return {name: order_choices(order, v, default or range(5), limit=MAX_LAGS) for name, v in pairs}


def _structure(record: Record, point: dict[str, int]) -> Structure:
    orders = {
        order: point[order] if order in point else [v for n, v in point.items() if n[:2] == order]
        for order in ("na", "nb", "nk")
    }
    return Structure(arx_lags(record.y.shape[1], record.u.shape[1], *orders.values()), orders)


def _checked(structure: Structure) -> Structure:
    count = sum(block.size for block in structure.lags)
    if not count:
        raise EstimationError("The model has no regressors. Give na or nb a value above 0.")
    check_limit("The number of regressors", count, MAX_KERNEL_REGRESSORS, "Use a smaller na or nb.")
    return structure
