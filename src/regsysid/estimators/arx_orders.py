"""The orders of a FIR or ARX model: reading those that are given, and choosing the others."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from regsysid._errors import EstimationError, check_choice
from regsysid._limits import MAX_LAGS, check_limit
from regsysid._progress import track
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.regression.arx import ArxFit, Structure, fit_structure, gather, keeps_start
from regsysid.regression.penalty import Penalty
from regsysid.regression.sums import LagSums, Source
from regsysid.search.criteria import CRITERIA, Quality
from regsysid.search.orders import Grid, Orders, order_choices, search_orders

_ALIVE = 0.5
"""The effective parameters in the last quarter of a polynomial, past which it may be too short."""
_WORTHWHILE = 2.0
"""The gain in −2·ln(evidence) for which a model is made longer still."""
_EXACT = 1e-11
"""A noise variance that is rounding, on signals of unit variance."""


class Found(NamedTuple):
    """The chosen fit, and a table of what was tried."""

    fit: ArxFit
    candidates: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True)
class Fitter:
    """A record, and how it is to be fitted. ``source`` and ``length`` are as for ``LagSums``."""

    record: Record
    prior: Any = "TC"
    tuning: str = "evidence"
    source: Source | None = None
    length: int | None = None

    def sums(self, *orders: dict[str, Any]) -> LagSums:
        return self._sums([Structure(self.record.scaling, **each) for each in orders])

    def _sums(self, structures: list[Structure]) -> LagSums:
        return gather(self.record, structures, self.prior, self.tuning, self.source, self.length)

    def fit(
        self, orders: dict[str, Any], sums: LagSums | None = None, earlier: ArxFit | None = None
    ) -> ArxFit:
        structure = Structure(self.record.scaling, **orders)
        sums = sums or self._sums([structure])
        return fit_structure(structure, sums, self.prior, self.tuning, earlier)


def choose(fitter: Fitter, na: Any, nb: Any, nk: Any, criterion: str | None = None) -> Found:
    """Fit a model, searching the orders that are None or a range."""
    record, tuned = fitter.record, keeps_start(fitter.prior)
    check_choice("criterion", criterion or "aic", CRITERIA)
    ny, nu = record.y.shape[1], record.u.shape[1]
    shapes = {"na": (ny, ny), "nb": (ny, nu), "nk": (ny, nu)}
    given = {"na": na, "nb": nb if nu else 0, "nk": nk if nu else 0}
    ranges = {
        k: order_choices(k, v, (), limit=MAX_LAGS) for k, v in given.items() if isinstance(v, range)
    }
    fixed = {
        k: _fixed(k, v, shapes[k]) for k, v in given.items() if v is not None and k not in ranges
    }
    if "nk" not in fixed and "nk" not in ranges:
        from regsysid.search.delay import find_delays

        fixed["nk"] = find_delays(record)
    open_names = [name for name in ("na", "nb") if given[name] is None]
    if not ranges and not open_names:
        return Found(fitter.fit(fixed))
    if isinstance(fitter.prior, Penalty) and (open_names or ranges.keys() - {"nk"}):
        raise EstimationError("A fixed Penalty is for given orders. Give na and nb as numbers.")

    finite = "na" in fixed and not fixed["na"].any()
    if tuned and not ranges and not criterion:
        return _lengthen(fitter, fixed, open_names, _lengths(record, finite))
    values = _lengths(record, finite) if tuned else _plain_orders(record, finite)
    choices = {**ranges, **dict.fromkeys(open_names, values)}
    if tuned and not criterion:
        return _by_score(fitter, fixed, choices)
    return _by_criterion(fitter, fixed, choices, criterion or "aicc")


def _fixed(name: str, value: Any, shape: tuple[int, int]) -> Any:
    """An order as an array of the given shape."""
    try:
        orders = np.full(shape, value)
    except ValueError:
        orders = np.full(shape, np.nan)
    listed = orders.ravel().tolist() or [0]
    if orders.dtype.kind not in "iu" or min(listed) < 0:
        raise EstimationError(
            f"{name} must be a whole number from 0, a list with one for each of the {shape[1]} "
            f"{'outputs' if name == 'na' else 'inputs'}, an array of shape {shape}, a range to "
            "search, or None."
        )
    check_limit(name, max(listed), MAX_LAGS, "Decimate the record, or use rs.oe.")
    return orders.astype(np.int64)


def _lengths(record: Record, finite: bool) -> tuple[int, ...]:
    """The lengths to try under a prior, which does the finer work of shortening the response."""
    signals = record.u.shape[1] + (0 if finite else record.y.shape[1])
    longest = int(np.diff(record.bounds).max())
    if finite:
        first, most = (100 if signals == 1 else 50), min(max(longest, 50), 1600 // signals)
    else:
        first, most = (30 if signals < 5 else 15), min(longest // 4, 120, 600 // signals)
    return tuple(sorted({min(first << doublings, max(most, 2)) for doublings in range(5)}))


def _plain_orders(record: Record, finite: bool) -> tuple[int, ...]:
    """The orders to try without a prior: those that leave a few rows for each coefficient."""
    signals = record.u.shape[1] + (0 if finite else record.y.shape[1])
    longest = int(np.diff(record.bounds).max())
    most = min(len(record) // (3 * signals + 1), longest // 3, 100 if finite else 30)
    return tuple(range(1, max(most, 1) + 1))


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
        for row, estimate in zip(sizes, fit.estimates, strict=True):
            for (signal, _, size), tail in zip(estimate.equation.lags, estimate.tails, strict=True):
                if tail > _ALIVE and estimate.noise_variance > _EXACT:
                    row[signal] = min(2 * size, lengths[-1])
        if gain < _WORTHWHILE or before == sum(order.sum() for order in orders.values()):
            break
    assert best is not None
    return Found(best, tuple(sorted(rows, key=lambda row: row["score"])))


def _by_score(fitter: Fitter, fixed: dict[str, Any], choices: dict[str, tuple[int, ...]]) -> Found:
    """Search by the criterion that tunes the prior."""
    sums = fitter.sums(*_corners(fixed, choices))

    def assess(orders: Orders) -> tuple[ArxFit, dict[str, float]]:
        fit = fitter.fit(fixed | orders, sums)
        return fit, _scores(fit)

    grid = Grid(choices, assess, "score")
    if math.prod(map(len, choices.values())) <= 64:
        grid.sweep()
    else:
        grid.walk(
            {name: values[len(values) // 2] for name, values in choices.items() if name != "nk"},
            _MOVES,
        )
    return Found(grid.best()[0], grid.table())


_MOVES = ({"na": 1, "nb": 1}, {"nk": 1, "nb": -1})


def _by_criterion(
    fitter: Fitter, fixed: dict[str, Any], choices: dict[str, tuple[int, ...]], criterion: str
) -> Found:
    """Search on the rows that all candidates have, and fit the winner on all of its own."""
    sums: dict[int, LagSums] = {}

    def fit(record: Record, orders: Orders) -> ArxFit:
        own = fitter if record is fitter.record else Fitter(record, fitter.prior, fitter.tuning)
        if len(record) not in sums:
            sums[len(record)] = own.sums(*_corners(fixed, choices))
        return own.fit(fixed | orders, sums[len(record)])

    def search(choices: Any, fit: Any, **options: Any) -> Any:
        return search_orders(
            fitter.record,
            choices,
            fit,
            quality=quality,
            errors=one_step_errors,
            criterion=criterion,
            **options,
        )

    start = {}
    if choices.keys() == {"na", "nb"} and (shared := sorted({*choices["na"]} & {*choices["nb"]})):
        equal = search({"n": shared}, lambda record, n: fit(record, {"na": n["n"], "nb": n["n"]}))
        start = dict.fromkeys(choices, equal.orders["n"])
    chosen = search(choices, fit, start=start, moves=_MOVES, whole_grid=128)
    return Found(fitter.fit(fixed | chosen.orders), chosen.candidates)


def quality(fit: ArxFit) -> Quality:
    """A fit's loss and size, for the criteria."""
    return Quality(fit.variance, fit.dof, fit.rows, len(fit.estimates))


def _scores(fit: ArxFit) -> dict[str, float]:
    return {"parameters": fit.dof, "score": fit.score}


def _corners(
    fixed: dict[str, Any], choices: dict[str, tuple[int, ...]]
) -> Iterator[dict[str, Any]]:
    """Orders whose lags, together, cover those of every candidate."""
    longest = {name: values[-1] for name, values in choices.items()}
    ends = [{"nk": choices["nk"][0]}] if "nk" in choices else []
    return (fixed | longest | end for end in itertools.chain([{}], ends))


def one_step_errors(fit: ArxFit, record: Record) -> Array:
    """A y − B u − constant, with each experiment at rest before it begins."""
    polynomials = (fit.system.a, record.y), (-fit.system.b, record.u)
    errors = np.zeros_like(record.y) - fit.constant
    for rows, (p, x) in itertools.product(record.experiments, polynomials):
        padded = np.pad(x[rows], ((p.shape[2] - 1, 0), (0, 0)), mode="edge")
        for i, j in np.ndindex(p.shape[:2]):
            errors[rows, i] += np.convolve(padded[:, j], p[i, j], mode="valid")
    return errors
