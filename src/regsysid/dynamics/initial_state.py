"""The state at the start of a record, estimated from the outputs that follow it."""

import math

import numpy as np

from regsysid._threads import single_threaded
from regsysid._types import Array
from regsysid.dynamics.balancing import gramian_root
from regsysid.dynamics.statespace import StateSpace

_MOST_ROWS = 20_000


@single_threaded
@np.errstate(over="ignore", invalid="ignore")
def estimate_start(
    system: StateSpace,
    u: Array,
    y: Array,
    rest: tuple[Array, Array],
    u_scale: Array,
    noise_std: Array,
) -> tuple[Array, Array]:
    """The ``x0`` and ``before`` of ``StateSpace.run`` that explain the prediction errors best.

    Both are what unseen earlier inputs and noise have left behind, which gives them a Gaussian
    prior. So a record that is shorter than the model's memory is not fitted exactly.

    Args:
        system: The predictor's system; with K = 0, the errors are those of a free run.
        u: The inputs, (samples, inputs).
        y: The outputs, with NaN for missing ones. They may end before the inputs.
        rest: As for ``StateSpace.run``.
        u_scale: The typical size of each input.
        noise_std: The least size of each output's errors.
    """
    rows, radius = system.predictor.memory(_MOST_ROWS), system.predictor.radius
    if radius > 1:
        rows = min(rows, system.order + int(25 / math.log(radius)) + 1)
    rows += int(np.isfinite(y).argmax()) // y.shape[1]
    u, y = u[: min(rows, len(y))] - rest[0], y[:rows] - rest[1]
    silence, nothing, seen = np.zeros_like(u), 0 * y, np.isfinite(y)

    states = gramian_root(system.A, np.hstack([system.B * u_scale, system.K * noise_std]), 14)
    effects = [system.run(silence, nothing, x0) for x0 in states.T]
    lead = int(system.lags.max(initial=0))
    before = np.zeros((lead + 1, u.shape[1]))
    unseen = np.arange(lead + 1)[:, None] > lead - system.lags
    for row, column in np.argwhere(unseen):
        before[row, column] = u_scale[column]
        effects.append(system.run(silence, nothing, before=before))
        before[row, column] = 0
    if not effects or not seen.any():
        return np.zeros(system.order), before

    errors = (y - system.run(u, y)) / noise_std
    weights = _shrunk((np.array(effects) / noise_std)[:, seen].T, errors[seen])
    before[unseen] = weights[states.shape[1] :]
    return states @ weights[: states.shape[1]], before * u_scale


def _shrunk(effects: Array, errors: Array) -> Array:
    """Ridge regression, with the variances of weights and noise, both at least 1, by evidence."""
    left, values, right = np.linalg.svd(effects, full_matrices=False)
    along = left.T @ errors
    ratios = np.logspace(-2, 24, 53) / max(values[0] ** 2, 1e-100)
    growth = 1 + np.outer(ratios, values**2)
    energy = np.sum((errors - left @ along) ** 2) + (along**2 / growth).sum(axis=1)
    noise = np.maximum(energy / len(errors), np.maximum(1, 1 / ratios))
    best = np.argmin(np.log(growth).sum(axis=1) + len(errors) * np.log(noise) + energy / noise)
    return right.T @ (ratios[best] * values / growth[best] * along)
