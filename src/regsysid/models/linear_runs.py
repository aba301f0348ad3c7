"""A linear model run over one experiment: its start, its predictions and their uncertainty."""

import math
from typing import TYPE_CHECKING

import numpy as np

from regsysid._types import Array
from regsysid.dynamics.initial_state import estimate_start
from regsysid.dynamics.lifting import run_about
from regsysid.dynamics.statespace import StateSpace
from regsysid.models.model import Past, Start

if TYPE_CHECKING:
    from regsysid.models.linear import LinearModel

_LONGEST_LEAD = 2**14
"""The most samples before a run that count in its uncertainty."""


def forward(
    model: "LinearModel", u: Array, y: Array | None, start: Start, steps: int | None
) -> Array:
    """The outputs ``steps`` ahead, or in free run for None."""
    fitted_on = y if start == "estimate" else None
    y, known = y if steps else None, 0
    if isinstance(start, Past):
        u, fitted_on, known = np.vstack([start.u, u]), start.y, len(start.y)
        y = start.y if y is None else np.vstack([start.y, y])
    system = model.plant if y is None else model.innovations_form
    u_rest, y_rest = (model.u0, model.y0) if start == "zero" else _rest(model, u[0])
    x0, before = None, None

    forgotten = known and np.isfinite(start[1]).sum() > len(y_rest) * system.predictor.memory(known)
    if fitted_on is not None and not forgotten:
        noise = np.maximum(np.sqrt(model.noise_covariance.diagonal()) / model.y_scale, 1e-10)
        noise = model.y_scale * (noise.min() if y is None else noise)
        first = u[: len(fitted_on)] - u_rest, fitted_on - y_rest
        x0, before = estimate_start(system, *first, model.u_scale, noise)

    predicted = run_about(system, u, y, (u_rest, y_rest), x0, before)[known:]
    if y is not None and steps and steps > 1:
        predicted -= _recent(system, np.nan_to_num(y[known:] - predicted), steps)
    return predicted


def deviation(model: "LinearModel", u: Array, start: Start, noise: bool) -> Array:
    """The standard deviation of a free run.

    An error in the model changes the whole output by some w. What the predictor can tell of w from
    a measured past is corrected, and the rest is the error of the run.
    """
    system, bands, count = model.innovations_form, model.bands, len(u)
    lead = bands.memory(_LONGEST_LEAD)
    if system.radius > 1:
        lead = min(lead, int(10 / math.log(system.radius)) + 1)
    y = start.y[-lead:] if isinstance(start, Past) else np.empty((0, len(model.y0)))
    u = np.vstack([start.u[-lead:], u]) if isinstance(start, Past) else u
    resting = lead - len(y) if start != "zero" and _settles(model) else 0
    u = np.pad(u - model.u0, ((resting, 0), (0, 0)), "edge")
    y = np.pad(y - model.y0, ((resting, 0), (0, 0)), constant_values=np.nan)
    errors = np.nan_to_num(y - system.run(u[: len(y)], y)[0])
    signals = np.hstack([u, np.pad(errors, ((0, count), (0, 0)))]) if errors.any() else u

    levels = (np.broadcast_to(level, (len(u), len(level))) for level in np.diag(model.y0_std))
    variance, silence = np.zeros((count, len(model.y0))), np.zeros_like(u)
    for changes in (bands.responses(signals), levels):
        for change in changes:
            corrected = system.run(silence, change[: len(y)] + 0 * y)[0] if errors.any() else 0
            variance += (change - corrected)[len(y) :] ** 2
    if noise:
        h = system.noise().impulse(count)
        variance += np.cumsum(np.sum(h @ model.noise_covariance * h, axis=2), axis=0)
    return np.sqrt(variance)


def _rest(model: "LinearModel", u: Array) -> tuple[Array, Array]:
    """The steady state for an input, or the operating point if there is none."""
    if not _settles(model):
        return model.u0, model.y0
    return u, model.y0 + np.reshape(model.gain, model.system.shape) @ (u - model.u0)


def _settles(model: "LinearModel") -> bool:
    """A pole that is ten times slower than the fitted record is long counts as an integrator."""
    return model.stable and model.plant.creep > max(0.1 / (model.report.samples or math.inf), 1e-7)


def _recent(system: StateSpace, errors: Array, steps: int) -> Array:
    """Σ h(j) e(t − j) over 0 < j < steps: what a one-step prediction owes to recent outputs."""
    noise = system.noise()
    h = noise.impulse(noise.memory(min(steps, len(errors))))
    h[0] = 0
    recent = np.zeros_like(errors)
    for i, j in np.argwhere(h.any(axis=0)):
        recent[:, i] += np.convolve(errors[:, j], h[:, i, j])[: len(errors)]
    return recent
