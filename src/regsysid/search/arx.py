"""The orders of a FIR or ARX model: reading those that are given, and choosing the others."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regsysid._errors import EstimationError, check_choice
from regsysid._limits import MAX_LAGS, check_limit
from regsysid._progress import track
from regsysid.data.record import Record
from regsysid.regression.arx import ArxFit, Fitter
from regsysid.regression.arx.structure import Structure
from regsysid.regression.arx.sums import LagSums
from regsysid.regression.penalty import Penalty
from regsysid.search.criteria import CRITERIA, Quality
from regsysid.search.delay import find_delays
from regsysid.search.orders import Grid, Orders, order_choices, search_orders

_ALIVE = 0.5
"""The effective parameters in the last quarter of a polynomial, past which it may be too short."""
_WORTHWHILE = 2.0
"""The gain in −2·ln(evidence) for which a model is made longer still."""
_EXACT = 1e-11
"""A noise variance that is rounding, on signals of unit variance."""
_MOVES = ({"na": 1, "nb": 1}, {"nk": 1, "nb": -1})


class Found(NamedTuple):
    """The chosen fit, and a table of what was tried."""

    fit: ArxFit
    candidates: tuple[dict[str, Any], ...] = ()


def choose(fitter: Fitter, na: Any, nb: Any, nk: Any, criterion: str | None = None) -> Found:
    """Fit a model, searching the orders that are None or a range."""
    record = fitter.record
    check_choice("criterion", criterion or "aic", CRITERIA)
    ny, nu = record.y.shape[1], record.u.shape[1]
    fixed, ranges, open_names = {}, {}, []
    for name, order, signals in ("na", na, ny), ("nb", nb, nu), ("nk", nk, nu):
        if isinstance(order, range):
            ranges[name] = order_choices(name, order, (), limit=MAX_LAGS)
        elif order is not None:
            fixed[name] = _checked(name, order, (ny, signals))
        elif name == "nk":
            fixed[name] = find_delays(record)
        else:
            open_names.append(name)
    if not ranges and not open_names:
        return Found(fitter.fit(fixed))
    if isinstance(fitter.prior, Penalty) and (open_names or ranges.keys() - {"nk"}):
        raise EstimationError("A fixed Penalty is for given orders. Give na and nb as numbers.")

    values = _usual_orders(fitter, finite="na" in fixed and not np.any(fixed["na"]))
    choices = {**ranges, **dict.fromkeys(open_names, values)}
    if criterion or not fitter.regularized:
        return _by_criterion(fitter, fixed, choices, criterion or "aicc")
    if ranges:
        return _by_score(fitter, fixed, choices)
    return _lengthen(fitter, fixed, open_names, values)


def _checked(name: str, order: Any, shape: tuple[int, int]) -> Any:
    """An order as an int, or as an array of the given shape."""
    if type(order) is not int or order < 0:
        try:
            order = np.full(shape, order)
        except ValueError:
            order = np.full(shape, np.nan)
        if order.dtype.kind not in "iu" or order.min() < 0:
            raise EstimationError(
                f"{name} must be a whole number from 0, a list with one for each of the {shape[1]} "
                f"{'outputs' if name == 'na' else 'inputs'}, an array of shape {shape}, a range to "
                "search, or None."
            )
    longest = order if type(order) is int else int(order.max())
    check_limit(name, longest, MAX_LAGS, "Decimate the record, or use rs.oe.")
    return order


def _usual_orders(fitter: Fitter, finite: bool) -> tuple[int, ...]:
    """The values to try for an order that is left out.

    Without a prior, they are those that leave a few rows for each coefficient. A prior does the
    finer work of shortening a response, so there they only double.
    """
    record = fitter.record
    signals = record.u.shape[1] + (0 if finite else record.y.shape[1])
    longest = int(np.diff(record.bounds).max())
    if not fitter.regularized:
        most = min(len(record) // (3 * signals + 1), longest // 3, 100 if finite else 30)
        return tuple(range(1, max(most, 1) + 1))
    if finite:
        first, most = (100 if signals == 1 else 50), min(max(longest, 50), 1600 // signals)
    else:
        first, most = (30 if signals < 5 else 15), min(longest // 4, 120, 600 // signals)
    return tuple(sorted({min(first << doublings, max(most, 2)) for doublings in range(5)}))


def _lengthen(
    fitter: Fitter, fixed: dict[str, Any], names: list[str], lengths: tuple[int, ...]
) -> Found:
    """Double each polynomial whose tail the data still shape, for as long as that gains.

    All the models are scored on all the rows.
    """
    ny, nu = fitter.record.y.shape[1], fitter.record.u.shape[1]
    sizes = np.full((ny, ny + nu), lengths[0])
    orders = {name: sizes[:, :ny] if name == "na" else sizes[:, ny:] for name in names}
    rows: list[dict[str, Any]] = []
    best = None
    for _ in track(lengths, "Trying orders"):
        fit = fitter.fit(fixed | orders, earlier=best)
        rows.append({**{name: int(orders[name].max()) for name in names}, **_scores(fit)})
        gain = best.score - fit.score if best else math.inf
        best = best if best and gain < -_WORTHWHILE else fit
        before = sum(order.sum() for order in orders.values())
        for row, estimate, tuned in zip(sizes, fit.estimates, fit.tuned, strict=True):
            for (signal, _, size), tail in zip(estimate.equation.lags, tuned.tails, strict=True):
                if tail > _ALIVE and estimate.noise_variance > _EXACT:
                    row[signal] = min(2 * size, lengths[-1])
        if gain < _WORTHWHILE or before == sum(order.sum() for order in orders.values()):
            break
    assert best is not None
    return Found(best, tuple(sorted(rows, key=lambda row: row["score"])))


def _by_score(fitter: Fitter, fixed: dict[str, Any], choices: dict[str, tuple[int, ...]]) -> Found:
    """Search by the criterion that tunes the prior."""
    sums = _shared_sums(fitter, fixed, choices)

    def assess(orders: Orders) -> tuple[ArxFit, dict[str, float]]:
        fit = fitter.fit(fixed | orders, sums)
        return fit, _scores(fit)

    grid = Grid(choices, assess, "score")
    middle = {name: values[len(values) // 2] for name, values in choices.items() if name != "nk"}
    grid.search(middle, _MOVES)
    return Found(grid.best()[0], grid.table())


def _by_criterion(
    fitter: Fitter, fixed: dict[str, Any], choices: dict[str, tuple[int, ...]], criterion: str
) -> Found:
    """Search on the rows that all candidates have, and fit the winner on all of its own."""
    sums: dict[int, LagSums] = {}

    def fit(record: Record, orders: Orders) -> ArxFit:
        own = fitter if record is fitter.record else Fitter(record, fitter.prior, fitter.tuning)
        if len(record) not in sums:
            sums[len(record)] = _shared_sums(own, fixed, choices)
        return own.fit(fixed | orders, sums[len(record)])

    def equal(record: Record, orders: Orders) -> ArxFit:
        return fit(record, {"na": orders["n"], "nb": orders["n"]})

    search = partial(
        search_orders, fitter.record, quality=quality, errors=ArxFit.errors, criterion=criterion
    )
    start = {}
    if choices.keys() == {"na", "nb"} and (shared := sorted({*choices["na"]} & {*choices["nb"]})):
        start = dict.fromkeys(choices, search({"n": shared}, equal).orders["n"])
    chosen = search(choices, fit, start=start, moves=_MOVES, whole_grid=128)
    return Found(fitter.fit(fixed | chosen.orders), chosen.candidates)


def quality(fit: ArxFit) -> Quality:
    """A fit's loss and size, for the criteria."""
    return Quality(fit.variance, fit.dof, fit.rows, len(fit.estimates))


def _scores(fit: ArxFit) -> dict[str, float]:
    return {"parameters": fit.dof, "score": fit.score}


def _shared_sums(
    fitter: Fitter, fixed: dict[str, Any], choices: dict[str, tuple[int, ...]]
) -> LagSums:
    """Sums that cover every candidate: the longest, at the longest delay and at the shortest."""
    longest = fixed | {name: values[-1] for name, values in choices.items()}
    corners = [longest, longest | {"nk": choices["nk"][0]}] if "nk" in choices else [longest]
    return fitter.sums(*(Structure.of(fitter.record, **orders) for orders in corners))
