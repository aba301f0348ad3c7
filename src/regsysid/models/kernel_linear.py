"""The linear model of a kernel model's small deviations from an operating point."""

from typing import Any

import numpy as np
from scipy.linalg import block_diag

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.dynamics.polynomials import Polynomials
from regsysid.models.kernel import KernelModel
from regsysid.models.linear import LinearModel
from regsysid.models.scaled import checked_point
from regsysid.regression.expansion import Expansion

_STEP = 1e-3


def linearized(model: KernelModel, u0: Any, y0: Any) -> LinearModel:
    """The ARX model whose coefficients are ∂f/∂x at (u0, y0), with their posterior covariance."""
    system, ny = model.system, len(model.y0)
    u = model._scaled_u(checked_point(u0, "u0", len(model.u0)))
    y = system.steady(u) if y0 is None else model._scaled_y(checked_point(y0, "y0", ny))
    if y is None:
        raise EstimationError(
            "The model has no steady state for these inputs near its record. Give y0 as well."
        )
    model.warn_outside(np.r_[y, u][:, None])
    signals, lags = system.columns.T
    x, signs = np.r_[y, u][signals], np.where(signals < ny, -1.0, 1.0)

    both = np.zeros((ny, len(model.mean), system.depth + 1))
    both[range(ny), range(ny), 0] = 1
    both[:, signals, lags] = signs * system.tangent(x[None])[1][0]
    a, b = both[:, :ny, : lags[signals < ny].max(initial=0) + 1], both[:, ny:]
    form = Polynomials.of(b[..., : lags[signals >= ny].max(initial=0) + 1], a=a)
    places = form.unpack(np.arange(len(form.vector), dtype=float))
    index = np.zeros(both.shape, np.int64)
    index[:, :ny, : a.shape[2]], index[:, ny:, : places["b"].shape[2]] = places["a"], places["b"]
    entries = index[:, signals, lags].ravel()
    factor = block_diag(*(signs[:, None] * _slope_factor(e, x) for e in system.expansions))
    order = np.argsort(entries)
    return model._linear(
        form,
        model.report.orders,
        noise=model._scaled_noise(model.noise_covariance),
        offset=y,
        input_offset=u,
        entries=entries[order],
        factor=factor[order],
    )


def _slope_factor(expansion: Expansion, x: Array) -> Array:
    """A factor of the covariance of ∂f/∂x at one point, by central differences."""
    steps = np.vstack([np.eye(len(x)), -np.eye(len(x))])
    covariance = expansion.covariance(x + _STEP * steps, steps.T / (2 * _STEP))
    variances, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(np.maximum(variances, 0))
