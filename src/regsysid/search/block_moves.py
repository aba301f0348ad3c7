"""The ways in which a block-oriented fit can grow. None changes its output, so none diverges."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from regsysid._types import Array
from regsysid.dynamics.blocks import BlockSystem
from regsysid.dynamics.curves import Curve
from regsysid.prediction_error.block_fit import BlockFit

_RANDOM_DIRECTIONS = 4
_TERM_PLACES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
_NEW_POLES = (0.0, 0.6, 0.95)


def standardized(fit: BlockFit, split: int = 0) -> BlockFit:
    """The same system, with uncorrelated states of unit variance.

    The first ``split`` states are kept apart from the others, so a cascade stays a cascade.
    """
    if not np.isfinite(fit.loss):
        return fit
    system, x = fit.system, fit.trace[:, fit.system.states]
    covariance = np.atleast_2d(np.cov(x.T))
    covariance[split:, :split] = covariance[:split, split:] = 0
    root = np.linalg.cholesky(covariance + np.diag(1e-9 * covariance.diagonal() + 1e-20))
    inverse = solve_triangular(root, np.eye(len(root)), lower=True)
    matrix = system.matrix.copy()
    matrix[system.states] = inverse @ matrix[system.states]
    matrix[:, system.states] = matrix[:, system.states] @ root
    system = replace(system, matrix=matrix)
    return replace(fit, system=system, states=fit.states @ inverse.T, solution=None)


def at_inputs(fit: BlockFit) -> Iterator[BlockFit]:
    """Hammerstein: an input passes through a curve first."""
    for j, u in enumerate(fit.runs.u.T):
        if "general" in fit.roles or not fit.free[:, fit.system.inputs.start + j].any():
            continue
        for term in _first_terms(u, 0.0):
            new = _with_curve(fit, 0, Curve.of("line") + term, "input")
            matrix, free, column = new.system.matrix, new.free, new.system.inputs.start + j
            for table in (matrix, free):
                table[:, [0, column]] = table[:, [column, 0]]
            matrix[0, column] = 1
            yield new


def at_outputs(fit: BlockFit) -> Iterator[BlockFit]:
    """Wiener: an output passes through a curve last."""
    last = len(fit.roles)
    for i, y in enumerate(fit.trace[:, fit.system.outputs].T):
        if not fit.free[fit.system.outputs.start + i, fit.system.states].any():
            continue
        for term in _first_terms(y, 0.0):
            new = _with_curve(fit, last, Curve.of("line") + term, "output")
            matrix, free, row = new.system.matrix, new.free, new.system.outputs.start + i
            for table in (matrix, free):
                table[[last, row]] = table[[row, last]]
            matrix[row, last] = free[row, -1] = 1
            yield new


def in_loops(fit: BlockFit, generator: np.random.Generator) -> Iterator[BlockFit]:
    """Feedback: a curve of some mix of the states drives the states.

    The mixes to start from are the outputs, their rates of change, and some random ones.
    """
    x, y = fit.trace[:, fit.system.states], fit.trace[:, fit.system.outputs]
    inside = np.delete(np.arange(len(x)), [part.stop - 1 for part in fit.runs.parts])
    targets = np.hstack([y[inside], y[inside + 1] - y[inside]])
    mixes = np.linalg.lstsq(x[inside] - x[inside].mean(axis=0), targets)[0].T
    random = generator.standard_normal((_RANDOM_DIRECTIONS * (len(x.T) > 1), len(x.T)))
    place = len(fit.roles) - fit.roles.count("output")
    for mix in [*mixes, *random]:
        z = x @ mix
        mean, scale = z.mean(), z.std() + 1e-12
        for term in _first_terms((z - mean) / scale, 1.0):
            new = _with_curve(fit, place, term, "loop")
            states = new.system.states
            new.system.matrix[place, states] = mix / scale
            new.system.matrix[place, -1] = -mean / scale
            new.free[place, states] = new.free[states, place] = True
            yield loosened(new) if "general" in fit.roles else new


def with_terms(fit: BlockFit) -> Iterator[BlockFit]:
    """One more term in one curve."""
    for i, curve in enumerate(fit.system.curves):
        z = fit.trace[:, i]
        terms = [Curve.of("bend", 0, at, 0.15 * z.std()) for at in np.quantile(z, _TERM_PLACES)]
        terms += [Curve.of("step", 0, at, 0.1 * z.std()) for at in np.quantile(z, (0.2, 0.5, 0.8))]
        for term in terms:
            curves = (*fit.system.curves[:i], curve + term, *fit.system.curves[i + 1 :])
            yield replace(fit, system=replace(fit.system, curves=curves), solution=None)


def with_states(fit: BlockFit) -> Iterator[BlockFit]:
    """One more state, which lags a curve's output or an input, and may then drive anything."""
    system, new = fit.system, fit.system.states.stop
    for source in [*range(len(fit.roles)), *range(new + 1, system.matrix.shape[1])]:
        for pole in _NEW_POLES:
            matrix = _inserted(system.matrix, new)
            matrix[new, new], matrix[new, source] = pole, 1 - pole
            larger = BlockSystem(matrix, system.order + 1, system.curves)
            states = np.pad(fit.states, ((0, 0), (0, 1)))
            yield standardized(loosened(replace(fit, system=larger, states=states)))


def loosened(fit: BlockFit) -> BlockFit:
    """The same system, with every connection free that makes no algebraic loop."""
    free, curves = np.ones(fit.system.matrix.shape, bool), len(fit.roles)
    free[:curves, :curves] = np.tri(curves, k=-1)
    return replace(fit, free=free, roles=("general",) * curves, solution=None)


def _first_terms(z: Array, size: float) -> list[Curve]:
    """What a new curve may start from. None may be mistaken for another's local minimum."""
    low, middle, high = np.quantile(z, (0.15, 0.5, 0.85))
    return [
        Curve.of("bend", size, low, 0.3),
        Curve.of("bend", size, high, 0.3),
        Curve.of("step", size, middle, 0.2),
        Curve.of("cubic", size, middle, 5.0),
        Curve.of("bend", size, low / 2, 0.2) + Curve.of("bend", -size, high / 2, 0.2),
    ]


def _with_curve(fit: BlockFit, place: int, curve: Curve, role: str) -> BlockFit:
    """The fit with a curve that is not connected yet."""
    curves, roles = list(fit.system.curves), list(fit.roles)
    curves.insert(place, curve)
    roles.insert(place, role)
    system = BlockSystem(_inserted(fit.system.matrix, place), fit.system.order, tuple(curves))
    return BlockFit(system, _inserted(fit.free, place), tuple(roles), fit.runs, fit.states)


def _inserted(table: Any, place: int) -> Any:
    return np.insert(np.insert(table, place, 0, axis=0), place, 0, axis=1)
