"""The linear model of a nonlinear one's small deviations from an operating point."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import block_diag

from regsysid._errors import DataError, EstimationError
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.dynamics.form import Form
from regsysid.dynamics.polynomials import Polynomials
from regsysid.dynamics.statespace import StateSpace
from regsysid.models.building import linear_model
from regsysid.models.fit_report import FitReport
from regsysid.models.linear import LinearModel
from regsysid.models.scaled import ScaledModel

if TYPE_CHECKING:
    from regsysid.dynamics.blocks import BlockSystem
    from regsysid.models.block import BlockModel
    from regsysid.models.kernel import KernelModel
    from regsysid.regression.expansion import Expansion

_SLOPE_STEP, _PARAMETER_STEP = 1e-3, 1e-5


def of_kernel(model: "KernelModel", u0: Any, y0: Any) -> LinearModel:
    """The ARX model whose coefficients are ∂f/∂x at (u0, y0), with their posterior covariance."""
    system, ny = model.system, len(model.y0)
    u = model.scaled_u(_point(u0, "u0", len(model.u0)))
    y = system.steady(u) if y0 is None else model.scaled_y(_point(y0, "y0", ny))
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
    return _linear(
        model,
        form,
        model.report.orders,
        noise=model.scaled_noise(model.noise_covariance),
        offset=y,
        input_offset=u,
        entries=entries[order],
        factor=factor[order],
    )


def _slope_factor(expansion: "Expansion", x: Array) -> Array:
    """A factor of the covariance of ∂f/∂x at one point, by central differences."""
    steps = np.vstack([np.eye(len(x)), -np.eye(len(x))])
    covariance = expansion.covariance(x + _SLOPE_STEP * steps, steps.T / (2 * _SLOPE_STEP))
    variances, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(np.maximum(variances, 0))


def of_blocks(model: "BlockModel", u0: Any) -> LinearModel:
    """The tangent system, with the covariance that the parameters' own gives it."""
    system, n = model.system, model.order
    u = model.scaled_u(_point(u0, "u0", len(model.u0)))
    state = model.steady(u)
    if state is None:
        raise EstimationError(
            "The model has no stable steady state for these inputs near its record. Try other u0."
        )

    def tangent(system: "BlockSystem", state: Array) -> StateSpace:
        matrix = system.tangent(system.trace(u[None], state)[:, : len(model.roles)])[0]
        parts = matrix[:n, :n], matrix[:n, n:], matrix[n:, :n], matrix[n:, n:]
        return StateSpace.of(*parts, lags=model.lags)

    form, columns = tangent(system, state), []
    shift = system.equilibrium_slopes(u, state, model.entries)
    for direction in _PARAMETER_STEP * model.factor.T:
        vector = system.vector
        vector[model.entries] += direction
        moved = tangent(system.with_vector(vector), state + shift @ direction)
        columns.append((moved.vector - form.vector) / _PARAMETER_STEP)
    entries = np.arange(len(form.vector) - form.K.size)
    return _linear(
        model,
        form,
        {"order": n},
        noise=model.scaled_noise(model.error_covariance),
        offset=system.run(u[None], state)[0],
        input_offset=u,
        entries=entries,
        factor=np.transpose(columns)[entries],
    )


def _linear(model: ScaledModel, form: Form, orders: dict[str, Any], **scaled: Any) -> LinearModel:
    """From ``linear_model``'s arguments, on a record with no samples and the model's scaling."""
    u, y = np.empty((0, len(model.u0))), np.empty((0, len(model.y0)))
    record = Record(u, y, y, np.zeros(1, np.int64), model.scaling, model.signals)
    report = FitReport(f"Linearized {model.report.method}", model.report.samples, orders)
    return linear_model(record, form, report, **scaled)


def _point(value: Any, name: str, count: int) -> Array:
    """The user's value of each channel at an operating point."""
    point = np.ravel(value)
    if point.shape != (count,) or point.dtype.kind not in "iuf" or not np.isfinite(point).all():
        raise DataError(
            f"{name} is {value!r}. Give one finite number for each of {count} channels."
        )
    return point.astype(float)
