"""Grey boxes: physical parameters in a model whose equations are known."""

import inspect
from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np

from regsysid._errors import EstimationError, check_choice
from regsysid._text import listed
from regsysid._threads import single_threaded
from regsysid.data.data import Data
from regsysid.dynamics.sampling import HOLDS
from regsysid.dynamics.stability import spectral_radius
from regsysid.estimators.from_family import model_of, physical
from regsysid.estimators.preparation import prepare
from regsysid.models.model import warned
from regsysid.models.physical import GreyBoxModel
from regsysid.prediction_error.focus import band_filter
from regsysid.prediction_error.regularized import check_prior
from regsysid.prediction_error.state_space.descent import penalized
from regsysid.prediction_error.state_space.fit import Fit
from regsysid.prediction_error.state_space.greybox import GreyFamily, Guess, Physics
from regsysid.search.feedback import has_feedback
from regsysid.search.state_space.fits import DISTURBANCES, INITIAL, start_note
from regsysid.search.state_space.greybox import fit_greybox

Bounds = Mapping[str, tuple[float | None, float | None]]


@single_threaded
def greybox(
    data: Data,
    matrices: Callable[..., Any],
    parameters: Mapping[str, float],
    *,
    continuous: bool = True,
    hold: str = "zoh",
    bounds: Bounds | None = None,
    fixed: Mapping[str, float] | Collection[str] = (),
    disturbance: str = "auto",
    initial: str = "auto",
    prior: Any = None,
    tuning: str = "evidence",
    focus: tuple[float, float] | None = None,
    offset: bool = True,
    outliers: str = "auto",
) -> GreyBoxModel:
    """Fit the physical parameters of dx/dt = A x + B u, y = C x + D u.

    Args:
        data: The record.
        matrices: A function of the parameters, by name. It returns (A, B, C, D), (A, B, C, D, K),
            or (A, B, C, D, Q, R) with the covariances of the process and the measurement noise.
            In continuous time Q is an intensity, and R is the covariance of one sample.
        parameters: A first guess of each.
        continuous: False if the matrices are those of x(t+1) = A x(t) + B u(t).
        hold: Whether the inputs are held between samples, "zoh", or follow straight lines, "foh".
        bounds: (low, high) for any of the parameters; None is no bound.
        fixed: Parameters that aren't estimated: names among ``parameters``, or names with values.
        disturbance: For a function that returns four matrices: "none" fits the free run, and
            "estimate" fits a K too. "auto" does so under feedback, or for an unstable guess.
        initial: Whether experiments start in a "steady" state, in one to "estimate", or "auto".
        prior: A ``Penalty`` on the free parameters, or "ridge" to pull them toward the guess.
        tuning: How a prior's weight is chosen: "evidence", "gcv" or "cv".
        focus: The band, in rad/s, that the free run is weighted toward.
        offset: Whether to estimate the operating point, or take it as zero.
        outliers: "auto" leaves out wild samples, and "keep" fits them.
    """
    check_choice("hold", hold, HOLDS)
    check_choice("disturbance", disturbance, DISTURBANCES)
    check_choice("initial", initial, INITIAL)
    check_prior(prior, tuning)
    guess, held = _guess(matrices, parameters, bounds or {}, fixed)
    record = prepare(data, offset, outliers)
    physics = Physics(matrices, held, record, hold if continuous else None)
    family = _family(physics, guess, disturbance, focus is not None)

    fit = fit_greybox(family, initial, band_filter(focus, record.signals.dt))
    fit = penalized(fit, prior, tuning, guess.size, guess.start)
    values, unsure = family.values(fit.theta), _unidentifiable(family, fit)
    limits = zip(values.items(), guess.low, guess.high, guess.size, strict=True)
    notes = [start_note(fit), *["A Kalman gain K was estimated too."] * family.fenced]
    notes += [
        f"{k} ended at a bound." for (k, v), a, b, size in limits if min(v - a, b - v) < 1e-9 * size
    ]
    warning = (
        f"The data can't determine {listed(unsure)}: other values fit as well. Fix one of them, "
        "combine them into fewer parameters, or measure another signal."
    )
    report = {
        "orders": {"order": fit.system.order},
        "notes": notes,
        "warnings": [warning] * bool(unsure),
    }
    model = model_of(
        fit,
        "Grey box",
        report,
        kind=GreyBoxModel,
        **physical(fit, guess.names, np.array(list(values.values())), guess.size),
        fixed=held,
        matrices=physics.matrices(values),
        hold=physics.hold,
        unidentifiable=unsure,
    )
    return warned(model)


def _guess(
    function: Any, parameters: Any, bounds: Bounds, fixed: Mapping[str, float] | Collection[str]
) -> tuple[Guess, dict[str, float]]:
    """The free parameters and the fixed ones, checked."""
    if not callable(function) or not isinstance(parameters, Mapping):
        raise EstimationError(
            'Give a function and a guess for its arguments: greybox(data, matrices, {"m": 1.0}).'
        )
    values = {**parameters, **(fixed if isinstance(fixed, Mapping) else {})}
    fixed = [fixed] if isinstance(fixed, str) else fixed
    for name, value in values.items():
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise EstimationError(f"The parameter {name} is {value!r}. Give one finite number.")
    for name in (*fixed, *bounds):
        if name not in values:
            raise EstimationError(
                f"{name!r} is not among the parameters: {', '.join(map(str, values))}."
            )
    try:
        inspect.signature(function).bind(**values)
    except TypeError as error:
        raise EstimationError(
            f"The parameters don't match the function's arguments: {error}."
        ) from None
    names = tuple(name for name in values if name not in fixed)
    if not names:
        raise EstimationError("There is nothing to estimate. Leave at least one parameter free.")
    start = np.array([values[name] for name in names], float)
    low, high = np.array([_bounds(name, values[name], bounds.get(name)) for name in names]).T
    size = np.where(start != 0, np.abs(start), np.where(np.isfinite(high - low), high - low, 1))
    return Guess(names, start, size, low, high), {name: float(values[name]) for name in fixed}


def _bounds(name: str, value: float, pair: Any) -> tuple[float, float]:
    try:
        low, high = (None, None) if pair is None else pair
        low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    except (TypeError, ValueError):
        low = high = np.nan
    if not (low <= value <= high and low < high):
        raise EstimationError(
            f"The bounds of {name} are {pair!r}. Give (low, high) around its guess, {value}."
        )
    return low, high


def _family(physics: Physics, guess: Guess, disturbance: str, focused: bool) -> GreyFamily:
    """The family, with the treatment of the noise that the function and the record call for."""
    start = dict(zip(guess.names, guess.start.tolist(), strict=True))
    given = physics.matrices(start)
    try:
        with np.errstate(all="ignore"):
            radius = spectral_radius(physics.sampled([start])["A"][0])
    except np.linalg.LinAlgError as error:
        raise EstimationError(
            f"The grey box gives no usable model at the guess ({error}). Change the guess."
        ) from None
    if len(given) > 4 and (focused or disturbance != "auto"):
        raise EstimationError(
            "The function gives the noise model, so leave out focus and disturbance."
        )
    if focused and disturbance == "estimate":
        raise EstimationError("An estimated K would undo the focus. Leave out one of them.")
    if len(given) > 4:
        return GreyFamily(physics, guess, "given", _variances(physics, guess, given))
    if disturbance == "auto" and not focused:
        growing = len(physics.record) * np.log(max(radius, 1)) > 1
        disturbance = "estimate" if growing or has_feedback(physics.record) else "none"
    return GreyFamily(physics, guess, "estimated" if disturbance == "estimate" else "given")


def _variances(physics: Physics, guess: Guess, given: dict[str, Any]) -> tuple[int, ...]:
    """The places of the parameters that move Q or R and nothing else."""
    places, inward = [], np.where(guess.start < guess.high, 1, -1)
    for k, step in enumerate(np.diag(1e-3 * guess.size * inward)):
        moved = physics.matrices(dict(zip(guess.names, (guess.start + step).tolist(), strict=True)))
        changed = {name for name in given if not np.array_equal(given[name], moved[name])}
        if changed and changed <= {"Q", "R"}:
            places.append(k)
    return tuple(places)


def _unidentifiable(family: GreyFamily, fit: Fit) -> tuple[str, ...]:
    """The parameters that others can stand in for, or whose error exceeds their size."""
    solution, count = fit.linearized, len(names := family.guess.names)
    alone = np.maximum(solution.normal.gram.diagonal()[:count], 1e-100)
    inflation = np.sum(solution.inverse_factor()[:count] ** 2, axis=1) * alone
    size = np.maximum(np.abs(family.relative(fit.theta)), 1)
    unsure = (inflation > 1e10) | (np.linalg.norm(fit.factor[:count], axis=1) > size)
    return tuple(name for name, bad in zip(names, unsure, strict=True) if bad)
