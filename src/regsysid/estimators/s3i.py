"""Semi-supervised system identification (Formentin, Mazzoleni, Scandella and Previdi)."""

import math
from dataclasses import replace
from functools import partial
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from regsysid._errors import DataError, EstimationError, check_choice, whole_number
from regsysid._limits import MAX_KERNEL_REGRESSORS, MAX_LAGS, MAX_S3I_POINTS, check_limit
from regsysid._threads import single_threaded
from regsysid.data.data import Data
from regsysid.data.record import Record
from regsysid.data.signals import as_signal, interpolate_missing
from regsysid.estimators.narx import fit_narx
from regsysid.estimators.narx_outliers import Fit, cleaned
from regsysid.estimators.preparation import prepare
from regsysid.estimators.s3i_model import s3i_model
from regsysid.models.manifold import S3IModel
from regsysid.models.model import warned
from regsysid.regression.engine import TUNINGS
from regsysid.regression.manifold import Smoothing
from regsysid.regression.manifold_graph import GRAPHS
from regsysid.search.manifold import TUNING_ROWS, Problem, Structure, Unlabeled, rank
from regsysid.search.orders import by_channel, order_choices

_ORDERS = (*range(1, 11), 14, 20, 30)
"""Those that are searched, up to a third of an experiment's length."""
_OUTPUT_ORDERS = range(4)
_EXTREME = 1e12


@single_threaded
def s3i(
    data: Data,
    order: Any = None,
    copies: int = 3,
    seed: int = 0,
    *,
    na: Any = 0,
    nk: Any = 1,
    unlabeled: Any = None,
    graph: str = "dynamic",
    tuning: str | None = None,
    width: float | None = None,
    edge_width: float | None = None,
    alpha: float | None = None,
    tikhonov: float | None = None,
    manifold: float | None = None,
    offset: bool = True,
    outliers: str = "keep",
) -> S3IModel:
    """Fit y(t) = g(u(t−1), …, u(t−order)) + e(t), smoothed along a graph of added regressors.

    g minimizes Σ(y − g)² + λ_T·‖g‖² + λ_M·Σ wᵢⱼ·(g(φᵢ) − g(φⱼ))² under a Gaussian kernel, where
    the last sum is over the graph's edges. The defaults are the paper's. The five hyperparameters
    are tuned unless they are given, and both widths count standard deviations of each signal.

    Args:
        data: The record, of one or several experiments.
        order: Lags of each input: a number, a range to search, or None to search.
        copies: How many randomly perturbed copies of the regressors to add.
        seed: Of the perturbations.
        na: Lags of the outputs: a number, a range to search, or None for 0 to 3.
        nk: The delay in samples, for all inputs or for each.
        unlabeled: Inputs that have no measured output: an array, a list of arrays or a ``Data``.
        graph: "dynamic" links copies to their parent and to each other, and measured regressors
            that share a sample. "spatial" leaves the latter out, "linked" has them among added
            points too, "nearest" links measured regressors by distance, "full" links all points,
            and "auto" takes the one of these that scores best.
        tuning: "gcv", "cv" (leave-one-out) or "evidence", for hyperparameters, orders and graph.
            By default the paper's GCV, but the evidence with ``na``, where GCV's models run away.
        width: σ in the kernel exp(−‖φ − φ′‖²/σ²).
        edge_width: σₑ in wᵢⱼ = exp(−‖φᵢ − φⱼ‖²/(2σₑ²)).
        alpha: Copies lie within 1/α of half the least distance between two measured regressors.
        tikhonov: λ_T, which may be zero.
        manifold: λ_M. Zero gives plain Tikhonov regression.
        offset: Centre the signals.
        outliers: "auto" leaves out wild samples of the outputs, and "keep" keeps them.
    """
    check_choice("outliers", outliers, ("auto", "keep"))
    given = _checked(Smoothing(width, edge_width, alpha, manifold, tikhonov))  # type: ignore[arg-type]
    record = prepare(data, offset, "keep")
    delays = _delays(record, nk)
    structures = _structures(record, order, na, max(delays), graph)
    recursive = any(structure.na for structure in structures)
    tuning = ("evidence" if recursive else "gcv") if tuning is None else tuning
    check_choice("tuning", tuning, TUNINGS)
    if outliers == "auto":
        record = cleaned(data, offset, outliers, _judge(structures, delays))[0]
    extra = _unlabeled(record, unlabeled)
    problem = Problem(record, delays, _draws(record, copies, seed), extra, given, tuning)
    if extra.series.size and recursive:
        problem = replace(problem, unlabeled=_simulated(problem, structures))
    return warned(_fit(problem, structures))


def _fit(problem: Problem, structures: list[Structure]) -> S3IModel:
    ranking = rank(problem, structures) if len(structures) > 1 else []
    return s3i_model(problem, ranking[0][0] if ranking else structures[0], ranking)


def _structures(record: Record, order: Any, na: Any, delay: int, graph: str) -> list[Structure]:
    check_choice("graph", graph, (*GRAPHS, "auto"))
    room = np.median(np.diff(record.bounds)) // 3 - delay + 1
    orders = order_choices("order", order, (m for m in _ORDERS if m <= max(room, 1)), least=1)
    output_orders = order_choices("na", na, _OUTPUT_ORDERS)
    count = orders[-1] * record.u.shape[1] + output_orders[-1] * record.y.shape[1]
    check_limit("The number of regressors", count, MAX_KERNEL_REGRESSORS, "Use a lower order.")
    # The full graph can't be tuned on a part of the record, as the others are if it is long.
    open_to_choice = [name for name in GRAPHS if name != "full" or len(record) <= TUNING_ROWS]
    graphs = open_to_choice if graph == "auto" else [graph]
    return [Structure(*choice) for choice in product(orders, output_orders, graphs)]


def _delays(record: Record, nk: Any) -> tuple[int, ...]:
    delays = by_channel("nk", 1 if nk is None else nk, record.u.shape[1]).values()
    return tuple(_whole("nk", delay, MAX_LAGS) for delay in delays)


def _draws(record: Record, copies: int, seed: int) -> Any:
    """The perturbations are drawn once and then scaled by h, so that the score is smooth in α."""
    copies, signals = _whole("copies", copies, 100), record.y.shape[1] + record.u.shape[1]
    remedy = "Use fewer copies or samples, or rs.narx, which takes any length."
    check_limit("The number of points", (copies + 1) * len(record), MAX_S3I_POINTS, remedy)
    rng = np.random.default_rng(_whole("seed", seed, 2**128))
    return rng.uniform(-1, 1, (copies, signals, len(record)))


def _whole(name: str, value: Any, limit: int) -> int:
    check_limit(name, whole_number(name, value), limit, "Use a smaller value.")
    return int(value)


def _checked(given: Smoothing) -> Smoothing:
    fixed = {name: value for name, value in vars(given).items() if value is not None}
    for name, value in fixed.items():
        least = 0 if name in ("tikhonov", "manifold") else 1 / _EXTREME
        if not isinstance(value, Real) or not least <= float(value) <= _EXTREME:
            raise EstimationError(
                f"{name} is {value!r}. Give a number from {least:g} to {_EXTREME:g}, or None to "
                "tune it."
            )
    return replace(given, **{name: float(value) for name, value in fixed.items()})


def _judge(structures: list[Structure], delays: tuple[int, ...]) -> Fit:
    """Wild samples are judged by ``narx``'s model, since S³I by GCV may well pass through them."""
    (order, na, _), (top_order, top_na, _) = structures[0], structures[-1]
    return partial(fit_narx, na=range(na, top_na + 1), nb=range(order, top_order + 1), nk=delays)


def _unlabeled(record: Record, given: Any) -> Unlabeled:
    """The user's inputs in the record's units, after outputs of zero."""
    names, ny = record.signals.inputs, record.y.shape[1]
    if isinstance(given, Data):
        by_name = set(given.inputs) == set(names)
        columns = [given.inputs.index(name) for name in names] if by_name else slice(None)
        runs = [u[:, columns] for u, _ in given.arrays]
    else:
        runs = [] if given is None else [u for u, _ in Data(u=given).arrays]
    runs = [interpolate_missing(as_signal(u, "unlabeled", len(names))) for u in runs]
    u = np.vstack([record.u[:0], *runs])
    if not math.isfinite(u.sum()):
        raise DataError("An unlabelled input has no sample that isn't missing. Give its values.")
    scaled = (u - record.scaling.u_mean) / record.scaling.u_scale
    return Unlabeled(np.vstack([np.zeros((ny, len(u))), scaled.T]), np.cumsum([0, *map(len, runs)]))


def _simulated(problem: Problem, structures: list[Structure]) -> Unlabeled:
    """The unlabelled inputs with the outputs of a model that was fitted without them."""
    system = _fit(replace(problem, unlabeled=_unlabeled(problem.record, None)), structures).system
    series, bounds = problem.unlabeled.series.copy(), problem.unlabeled.bounds
    for run in np.split(series, bounds[1:-1], axis=1):
        run[: system.outputs] = system.run(system.series(run[:, :1], run[system.outputs :].T)).T
    return Unlabeled(series, bounds)
