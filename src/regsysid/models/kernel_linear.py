"""The linear model of a kernel model's small deviations from an operating point."""

from typing import Any

import numpy as np
from scipy.linalg import block_diag

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.dynamics.polynomials import Polynomials
from regsysid.models.building import linear_model
from regsysid.models.fit_report import FitReport
from regsysid.models.kernel import KernelModel
from regsysid.models.linear import LinearModel
from regsysid.models.linearization import checked_point, empty_record
from regsysid.regression.expansion import Expansion

_STEP = 1e-3


def linearized(model: KernelModel, u0: Any, y0: Any) -> LinearModel:
    """The ARX model whose coefficients are ∂f/∂x at (u0, y0), with their posterior covariance."""
    system, ny = model.system, len(model.y0)
    u = (checked_point(u0, "u0", len(model.u0)) - model.mean[ny:]) / model.scale[ny:]
    y = (
        system.steady(u)
        if y0 is None
        else (checked_point(y0, "y0", ny) - model.mean[:ny]) / model.scale[:ny]
    )
    if y is None:
        raise EstimationError(
            "The model has no steady state for these inputs near its record. Give y0 as well."
        )
    model.warn_outside(np.r_[y, u][:, None])
    signals, lags = system.columns.T
    x, signs = np.r_[y, u][signals], np.where(signals < ny, -1.0, 1.0)

    both = np.zeros((ny, len(model.mean), system.depth + 1))
    both[range(ny), range(ny), 0] = 1
    both[:, signals, lags] = signs * system.slopes(x[None])[0]
    a, b = both[:, :ny, : lags[signals < ny].max(initial=0) + 1], both[:, ny:]
    form = Polynomials.of(b[..., : lags[signals >= ny].max(initial=0) + 1], a=a)
    places = form.unpack(np.arange(len(form.vector), dtype=float))
    entries = np.array(
        [
            places["a"][output, signal, lag]
            if signal < ny
            else places["b"][output, signal - ny, lag]
            for output in range(ny)
            for signal, lag in system.columns.tolist()
        ]
    )
    factor = block_diag(*(signs[:, None] * _slope_factor(e, x) for e in system.expansions))
    order, scale = np.argsort(entries), model.scale[:ny]
    report = FitReport(
        f"Linearized {model.report.method}", model.report.samples, model.report.orders
    )
    return linear_model(
        empty_record(model.signals, model.mean, model.scale),
        form,
        report,
        noise=model.noise_covariance / np.outer(scale, scale),
        offset=y,
        input_offset=u,
        entries=entries[order].astype(np.int64),
        factor=factor[order],
    )


def _slope_factor(expansion: Expansion, x: Array) -> Array:
    """A factor of the covariance of ∂f/∂x at one point, by central differences."""
    points = x + _STEP * np.vstack([np.eye(len(x)), -np.eye(len(x))])
    differences = np.hstack([np.eye(len(x)), -np.eye(len(x))]) / (2 * _STEP)
    features = differences @ expansion.basis.features(points)
    prior = differences @ expansion.basis.kernel(points, points) @ differences.T
    tied = features @ expansion.factor
    covariance = tied @ tied.T + expansion.scale * (prior - features @ features.T)
    variances, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(np.maximum(variances, 0))
