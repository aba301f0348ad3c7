"""The linear model of a block-oriented model's small deviations from a steady state."""

from typing import Any

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.dynamics.blocks import BlockSystem
from regsysid.dynamics.statespace import StateSpace
from regsysid.models.block import BlockModel
from regsysid.models.linear import LinearModel
from regsysid.models.scaled import checked_point

_STEP = 1e-5


def linearized(model: BlockModel, u0: Any) -> LinearModel:
    """The tangent system, with the covariance that the parameters' own gives it."""
    system, n = model.system, model.order
    u = model._scaled_u(checked_point(u0, "u0", len(model.u0)))
    state = model.steady(u)
    if state is None:
        raise EstimationError(
            "The model has no stable steady state for these inputs near its record. Try other u0."
        )

    def tangent(system: BlockSystem, state: Array) -> StateSpace:
        matrix = system.tangent(system.trace(u[None], state)[:, : len(model.roles)])[0]
        parts = matrix[:n, :n], matrix[:n, n:], matrix[n:, :n], matrix[n:, n:]
        return StateSpace.of(*parts, lags=model.lags)

    form, columns = tangent(system, state), []
    shift = system.equilibrium_slopes(u, state, model.entries)
    for direction in _STEP * model.factor.T:
        vector = system.vector
        vector[model.entries] += direction
        moved = tangent(system.with_vector(vector), state + shift @ direction)
        columns.append((moved.vector - form.vector) / _STEP)
    entries = np.arange(len(form.vector) - form.K.size)
    return model._linear(
        form,
        {"order": n},
        noise=model._scaled_noise(model.error_covariance),
        offset=system.run(u[None], state)[0],
        input_offset=u,
        entries=entries,
        factor=np.transpose(columns)[entries],
    )
