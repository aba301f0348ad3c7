"""The search for hyperparameters: a grid of starts, then bounded Newton steps from the best."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from regsysid._errors import EstimationError
from regsysid._types import Array

Score = Callable[[Array], float]
Slope = Callable[[Array], tuple[Array, Array | None]]

_FIRST_REACH = 2.0
_LEAST_REACH = 1e-4
_DIFFERENCE = 1e-5


class Minimum(NamedTuple):
    """Where a search ended."""

    x: Array
    value: float
    converged: bool
    iterations: int


def minimize(
    score: Score,
    starts: Iterable[Array],
    bounds: tuple[Array, Array],
    *,
    slope: Slope | None = None,
    keep: int = 1,
    tolerance: float = 1e-2,
    iterations: int = 60,
) -> Minimum:
    """Minimize a score within bounds, over coordinates in which 1 is a fair step.

    Args:
        score: The score at a point, best on the scale of −2·ln(likelihood). Infinity or NaN
            rejects the point.
        starts: Points to try. The search descends from the best ``keep`` of them.
        bounds: The lowest and the highest coordinates.
        slope: The gradient at the point that ``score`` was last given, and a positive
            semidefinite stand-in for the Hessian, or None for BFGS updates. Without ``slope``,
            the gradient is taken by differences.
        keep: How many descents to make.
        tolerance: Stop when a step promises to gain less than this.
        iterations: The most steps of one descent.
    """
    points = list(np.minimum(np.maximum(list(starts), bounds[0]), bounds[1]))
    scores = [score(point) for point in points]
    # Rounding can spoil a loose prior's score, and the lowest bounds give the tightest prior.
    if not any(map(math.isfinite, scores)) and np.isfinite(bounds[0]).all():
        points, scores = [bounds[0]], [score(bounds[0])]
    ranked = sorted((value, k) for k, value in enumerate(scores) if math.isfinite(value))
    if not ranked:
        raise EstimationError(
            "No value of the hyperparameters gives a finite score. Check the fixed ones, and "
            "that the prior or kernel is a positive semidefinite matrix."
        )
    minima: list[Minimum] = []
    for value, k in ranked[:keep]:
        if slope and (minima or k != len(points) - 1):
            score(points[k])
        minima.append(_descend(score, slope, points[k], value, bounds, tolerance, iterations))
    return min(minima, key=lambda minimum: minimum.value)


def _descend(
    score: Score,
    slope: Slope | None,
    x: Array,
    value: float,
    bounds: tuple[Array, Array],
    tolerance: float,
    iterations: int,
) -> Minimum:
    """Newton steps within a reach that grows after a good step and shrinks after a bad one."""
    curvature, reach = np.eye(len(x)), _FIRST_REACH
    if not len(x):
        return Minimum(x, value, True, 0)
    moved = last_gradient = np.zeros(len(x))
    gained = math.inf
    for taken in range(iterations):
        gradient, given = slope(x) if slope else (_differences(score, x, value, bounds[1]), None)
        if given is not None:
            curvature = given
        elif taken:
            curvature = _bfgs(curvature, moved, gradient - last_gradient, rescale=taken == 1)
        # A BFGS estimate may promise too little, so the last step has to agree with it.
        trusted = given is not None or gained < 10 * tolerance
        while True:
            moved = _step(gradient, curvature, bounds[0] - x, bounds[1] - x, reach)
            promised = -float(moved.dot(gradient) + 0.5 * moved.dot(curvature).dot(moved))
            if not promised > (tolerance if trusted else 1e-6 * tolerance) or reach < _LEAST_REACH:
                return Minimum(x, value, True, taken)
            trial, length = score(there := x + moved), _longest(moved)
            if trial < value:
                break
            reach = 0.3 * length
        gained = value - trial
        # A small Newton step that went as promised leaves less than the tolerance to gain.
        small = gained < 5 * tolerance and length < 0.5 * reach
        if given is not None and small and abs(gained / promised - 1) < 0.4:
            return Minimum(there, trial, True, taken + 1)
        if gained > 0.7 * promised:
            reach = max(reach, 2 * length)
        elif gained < 0.3 * promised:
            reach = 0.5 * length
        x, value, last_gradient = there, trial, gradient
    return Minimum(x, value, False, iterations)


def _step(gradient: Array, curvature: Array, low: Array, high: Array, reach: float) -> Array:
    """A Newton step between low and high, damped until no coordinate moves beyond the reach."""
    damping = 1e-10 * curvature.diagonal() + 1e-12
    pinned, room = np.zeros(len(gradient), bool), min(*high.tolist(), *(-low).tolist())
    for _ in range(60):
        damped = curvature.copy()
        damped.ravel()[:: len(damped) + 1] += damping
        _, step, failed = dposv(damped, -gradient)
        if not failed and _longest(step) <= min(reach, room):
            return step
        held = ((low > -1e-9) & (step < 0)) | ((high < 1e-9) & (step > 0))
        excess = np.abs(step) / reach
        if failed:
            damping = 100 * damping
        elif (held & ~pinned).any():
            downhill_is_out = held & ~pinned & (step * gradient < 0)
            pinned |= downhill_is_out if downhill_is_out.any() else held
            damping = np.where(pinned, 1e100, damping)
        elif excess.max() > 1.01:
            stiffer = np.maximum(2 * damping, 0.5 * np.abs(gradient) / reach)
            damping = np.where(excess > 1, np.maximum(stiffer, 1e-3 * damping.min()), damping)
        else:
            clipped = np.clip(step, low, high)
            if clipped @ (gradient + 0.5 * curvature @ clipped) < 0 or (clipped == step).all():
                return clipped
            reach = 0.5 * _longest(step)
    return np.zeros_like(gradient)


def _longest(step: Array) -> float:
    return max(map(abs, step.tolist()))


def _differences(score: Score, x: Array, value: float, high: Array) -> Array:
    steps = np.where(x + _DIFFERENCE > high, -_DIFFERENCE, _DIFFERENCE)
    gradient = (np.array([score(x + step) for step in np.diag(steps)]) - value) / steps
    return np.where(np.isfinite(gradient), gradient, 0.0)


def _bfgs(curvature: Array, step: Array, change: Array, rescale: bool) -> Array:
    """Powell's damped update, which keeps the estimate positive definite."""
    bend = float(step @ change)
    if rescale and bend > 0:
        curvature = curvature * bend / float(step @ step)
    expected = curvature @ step
    expected_bend = float(step @ expected)
    if bend < 0.2 * expected_bend:
        share = 0.8 * expected_bend / (expected_bend - bend)
        change, bend = share * change + (1 - share) * expected, 0.2 * expected_bend
    return (
        curvature - np.outer(expected, expected) / expected_bend + np.outer(change, change) / bend
    )
