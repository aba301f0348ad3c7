"""The nonlinear FIR or ARX model whose function is a kernel expansion."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from regsysid._errors import warn_caller
from regsysid._storable import storable
from regsysid._threads import single_threaded
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.data.signals import counted, interpolate_missing
from regsysid.models.description import Description, Quantity
from regsysid.models.fit_report import FitReport
from regsysid.models.kernel_system import KernelSystem
from regsysid.models.model import Model, Past, Start
from regsysid.regression.expansion import Expansion
from regsysid.regression.lagged import Lags

if TYPE_CHECKING:
    from regsysid.models.linear import LinearModel

_MARGIN = 0.2
"""How far past the record's range a signal may go without a warning, as a share of that range."""
_STRAY = 0.05
"""The share of samples that may go further still, if the record was too short to show its range."""


@storable
@dataclass(frozen=True, eq=False, repr=False)
class KernelModel(Model):
    """y(t) = f(y(t−1), …, u(t−nk), …) + e(t), with f(x) = Σ cₘ·k(x, zₘ) over centres zₘ.

    Attributes:
        system: The functions and their regressors, in scaled units.
        mean: What is taken off each signal to scale it: the outputs, then the inputs.
        scale: What each is then divided by.
    """

    system: KernelSystem
    mean: Array
    scale: Array

    @property
    def kernel(self) -> Any:
        """The kernel as it was tuned, on scaled signals; with several outputs, one for each."""
        kernels = tuple(expansion.basis.kernel for expansion in self.system.expansions)
        return kernels[0] if len(kernels) == 1 else kernels

    @property
    def regressors(self) -> tuple[str, ...]:
        """The arguments of f, in order, such as "u(t−1)"."""
        names = self.outputs + self.inputs
        columns = self.system.columns.tolist()
        return tuple(f"{names[s]}(t−{lag})" if lag else f"{names[s]}(t)" for s, lag in columns)

    @single_threaded
    def linearize(self, u0: Any = None, y0: Any = None) -> "LinearModel":
        """The ARX model of small deviations from an operating point, with its uncertainty.

        Args:
            u0: The inputs there. By default the model's own operating point.
            y0: The outputs there. By default the steady state for ``u0``.
        """
        from regsysid.models.kernel_linear import linearized

        return linearized(self, self.u0 if u0 is None else u0, y0)

    def describe(self) -> Description:
        names, signals = np.array(self.regressors), self.system.columns[:, 0]
        arguments = ", ".join(_abridged(names[signals == s]) for s in np.unique(signals))
        equations, quantities = [], []
        noises = np.sqrt(self.noise_covariance.diagonal())
        for k, (name, expansion) in enumerate(
            zip(self.outputs, self.system.expansions, strict=True)
        ):
            centres = counted(len(expansion.basis), "centre")
            equations.append(f"{name}(t) = f({arguments}) + e(t)")
            equations.append(
                f"f(x) = Σ c·k(x, z) over {centres}, k = {expansion.basis.kernel.name}"
            )
            unit = self.signals.output_units[k]
            quantities.append(Quantity(f"One-step noise of {name}", float(noises[k]), unit=unit))
        title = f"{self.report.method} model with {counted(len(names), 'regressor')}"
        return Description(title, equations, quantities)

    def warn_outside(self, series: Array) -> None:
        """Warn if signals, (signals, samples) in scaled units, leave the range of the record."""
        low, high = self.system.ranges
        beyond = np.maximum(low[:, None] - series, series - high[:, None])
        beyond /= np.maximum(high - low, 1e-9)[:, None]
        farthest, ny = min(_MARGIN + 50 / max(self.report.samples, 1), 1.0), len(self.y0)
        outside = (beyond > _MARGIN).mean(axis=1) > _STRAY
        # One far output may be a wild measurement, but one far input is meant.
        outside[ny:] |= (beyond[ny:] > farthest).any(axis=1)
        names, (low, high) = self.outputs + self.inputs, self.mean + self.scale * self.system.ranges
        used = np.intersect1d(np.flatnonzero(outside), self.system.columns[:, 0])
        if len(used):
            listed = ", ".join(f"{names[s]} ({low[s]:.4g} to {high[s]:.4g})" for s in used)
            warn_caller(
                f"The run leaves the range that the model was fitted on, in {listed}. The output "
                "there is a guess: see return_std=True, or fit on a record that covers it."
            )

    def _forward(self, u: Array, y: Array | None, start: Start, steps: int | None) -> Array:
        u, y = self._scaled(u, y)
        recursive = steps is None or steps >= len(u)
        series = self.system.series(self._state(u, y, start), u, None if recursive else y)
        outputs = self.system.ahead(series, 1 if recursive else steps or 1)
        self.warn_outside(series[:, self.system.depth :])
        return self.mean[: len(self.y0)] + self.scale[: len(self.y0)] * outputs

    def _std(self, u: Array, start: Start, noise: bool) -> Array:
        u, scale = self._scaled(u, None)[0], self.scale[: len(self.y0)]
        series = self.system.series(self._state(u, None, start), u)
        self.system.run(series)
        covariance = noise * self.noise_covariance / np.outer(scale, scale)
        return scale * np.sqrt(self.system.variance(series, covariance))

    def _scaled(self, u: Array, y: Array | None) -> tuple[Array, Any]:
        ny = len(self.y0)
        u = (u - self.mean[ny:]) / self.scale[ny:]
        return u, None if y is None else (y - self.mean[:ny]) / self.scale[:ny]

    def _state(self, u: Array, y: Any, start: Start) -> Array:
        """The scaled signals before the first sample, (signals, depth or 1)."""
        system = self.system
        if isinstance(start, Past):
            return _state_after(system, *self._scaled(*start))
        if start == "estimate":
            return _fitted_state(system, u, y)
        steady = system.steady(u[0]) if start == "steady" else None
        if steady is None:
            return ((np.r_[self.y0, self.u0] - self.mean) / self.scale)[:, None]
        return np.r_[steady, u[0]][:, None]


def kernel_model(
    record: Record,
    lags: list[Lags],
    expansions: Sequence[Expansion],
    noise: Array,
    report: FitReport,
    kind: type[KernelModel] = KernelModel,
    **fields: Any,
) -> Any:
    """A model in the user's units, from expansions and a noise covariance in the record's."""
    system = KernelSystem.of(lags, expansions, np.vstack([record.y.T, record.u.T]))
    units = record.scaling
    steady = system.steady(np.zeros(len(units.u_mean))) if record.offset else None
    return kind(
        record.signals,
        units.u_mean.copy(),
        units.y_mean + (0 if steady is None else units.y_scale * steady),
        noise * np.outer(units.y_scale, units.y_scale),
        report,
        system,
        np.r_[units.y_mean, units.u_mean],
        np.r_[units.y_scale, units.u_scale],
        **fields,
    )


def _held(u: Array, y: Array) -> Array:
    """A past in which the first inputs and the first measured outputs had always been so."""
    return np.r_[np.nan_to_num(interpolate_missing(y)[0]), u[0]][:, None]


def _state_after(system: KernelSystem, u: Array, y: Array) -> Array:
    """The end of a past, with any missing outputs predicted."""
    series = system.series(_held(u, y), u, y)
    if np.isnan(series[:, series.shape[1] - system.depth :]).any():
        system.run(series)
    return series[:, series.shape[1] - system.depth :]


def _fitted_state(system: KernelSystem, u: Array, y: Array) -> Array:
    """The past whose free run fits the first outputs best, by damped Gauss–Newton steps.

    A slight pull toward the first samples settles what those outputs leave open.
    """
    horizon = max(50, 4 * system.depth) if len(system.fed_back) else system.depth
    held = np.repeat(_held(u, y), system.depth, axis=1)
    u, y = u[:horizon], y[:horizon]
    signals, lags = system.columns[system.columns[:, 1] > 0].T
    unknown = signals, system.depth - lags
    if not len(lags):
        return held

    def misses(change: Array) -> Array:
        past = held.copy()
        past[unknown] += change
        return np.r_[np.nan_to_num(system.run(system.series(past, u)) - y).ravel(), 0.03 * change]

    change = np.zeros(len(lags))
    miss = misses(change)
    for _ in range(5):
        jacobian = np.column_stack([misses(change + h) - miss for h in 1e-4 * np.eye(len(lags))])
        step = -1e-4 * np.linalg.lstsq(jacobian, miss)[0]
        trials = [change + share * step for share in (0, 0.1, 0.4, 1)]
        change = min(trials, key=lambda trial: float(np.sum(misses(trial) ** 2)))
        miss = misses(change)
    held[unknown] += change
    return held


def _abridged(names: Any) -> str:
    return ", ".join(names if len(names) <= 3 else [names[0], "…", names[-1]])
