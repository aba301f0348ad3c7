"""A linear model run over one experiment: its start, its predictions and their uncertainty."""

import math
from typing import TYPE_CHECKING

import numpy as np

from regsysid._blocks import blocks
from regsysid._types import Array
from regsysid.dynamics.initial_state import estimate_start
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
        start = _remembered(model.innovations_form, start)
        u, fitted_on, known = np.vstack([start.u, u]), start.y, len(start.y)
        y = start.y if y is None else np.vstack([start.y, y])
    system = model.plant if y is None else model.innovations_form
    rest = (model.u0, model.y0) if start == "zero" else model.rest(u[0])
    x0, before = None, None
    if fitted_on is not None and not (known and _forgets(system, fitted_on)):
        noise = np.maximum(np.sqrt(model.noise_covariance.diagonal()) / model.y_scale, 1e-10)
        noise = model.y_scale * (noise.min() if y is None else noise)
        x0, before = estimate_start(system, u, fitted_on, rest, model.u_scale, noise)

    predicted = system.run(u, y, x0, before, rest)[known:]
    if y is not None and steps and steps > 1:
        _forget_recent(system, y[known:], predicted, steps)
    return predicted


def _forgets(system: StateSpace, y: Array) -> bool:
    """Whether so many outputs are measured that the predictor's first state no longer matters."""
    return np.count_nonzero(np.isfinite(y)) > y.shape[1] * system.predictor.memory(len(y))


def _remembered(system: StateSpace, past: Past) -> Past:
    """The end of a past, if nothing before that has any effect."""
    latest = slice(-2 * system.predictor.memory(len(past.y)), None)
    return past if np.isnan(past.y[latest]).any() else Past(past.u[latest], past.y[latest])


@np.errstate(over="ignore", invalid="ignore")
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
    resting = lead - len(y) if start != "zero" and model.settles else 0
    y = np.pad(y - model.y0, ((resting, 0), (0, 0)), constant_values=np.nan)
    signals = np.pad(u - model.u0, ((resting, 0), (0, 0)), "edge")
    errors = np.nan_to_num(y - system.run(signals[: len(y)], y))
    head = len(y) + system.memory(count) if errors.any() else 0
    silence = np.zeros_like(signals[:head])
    if head:
        signals = np.hstack([signals, np.pad(errors, ((0, count), (0, 0)))])

    def correct(changes: Array) -> None:
        for change in changes.transpose(1, 2, 0)[:, :head] if head else ():
            change -= system.run(silence, change[: len(y)] + 0 * y)

    levels = np.diag(model.y0_std)[:, :, None] * np.ones(head)
    correct(levels)
    variance = np.repeat(model.y0_std[:, None] ** 2, len(signals), axis=1)
    variance[:, :head] = np.sum(levels**2, axis=1)
    for rows, changes in bands.responses(signals, head):
        if rows.start == 0:
            correct(changes)
        variance[:, rows] += np.einsum("idt,idt->it", changes, changes)
    variance = variance.T[len(y) :]
    if noise:
        h = system.noise().impulse(system.noise().memory(count))
        added = np.cumsum(np.sum(h @ model.noise_covariance * h, axis=2), axis=0)
        variance[: len(h)] += added
        variance[len(h) :] += added[-1]
    return np.sqrt(variance, order="C")


@np.errstate(over="ignore", invalid="ignore")
def _forget_recent(system: StateSpace, y: Array, predicted: Array, steps: int) -> None:
    """Take from one-step predictions their debt to recent outputs: Σ h(j)e(t−j), 0 < j < steps."""
    from regsysid.dynamics.running import convolved

    noise = system.noise()
    h = noise.impulse(noise.memory(min(steps, len(y))))
    h[0] = 0
    for rows in reversed(blocks(len(y), y.shape[1], least=4 * len(h))):
        reach = slice(max(rows.start - len(h), 0), rows.stop)
        errors = y[reach] - predicted[reach]
        errors[np.isnan(errors)] = 0
        predicted[rows] -= convolved(h, errors)[rows.start - reach.start :]
