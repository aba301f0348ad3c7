"""The nonlinear FIR or ARX model whose function is a kernel expansion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from regsysid._blocks import blocks
from regsysid._errors import warn_caller
from regsysid._storable import storable
from regsysid._threads import single_threaded
from regsysid._types import Array, Ints
from regsysid.data.signals import counted, interpolate_missing
from regsysid.models.description import Description, Quantity
from regsysid.models.kernel_system import KernelSystem
from regsysid.models.model import Past, Start
from regsysid.models.scaled import ScaledModel
from regsysid.prediction_error.free_run import fitted_state
from regsysid.prediction_error.runs import Runs

if TYPE_CHECKING:
    from regsysid.models.linear import LinearModel

_STEP = 1e-4
_MARGIN = 0.2
"""How far past the record's range a signal may go without a warning, as a share of that range."""
_STRAY = 0.05
"""The share of samples that may go further still, if the record was too short to show its range."""


@storable
@dataclass(frozen=True, eq=False, repr=False)
class KernelModel(ScaledModel):
    """y(t) = f(y(t−1), …, u(t−nk), …) + e(t), with f(x) = Σ cₘ·k(x, zₘ) over centres zₘ.

    Attributes:
        system: The functions and their regressors, in scaled units.
    """

    system: KernelSystem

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
        from regsysid.models.linearization import of_kernel

        return of_kernel(self, self.u0 if u0 is None else u0, y0)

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
        low, high = self.system.ranges[..., None]
        middle, width = (low + high) / 2, np.maximum(high - low, 1e-9)
        strays, farthest, ny = np.zeros(len(series)), np.zeros(len(series)), len(self.y0)
        for rows in blocks(series.shape[1], len(series)):
            beyond = np.abs(series[:, rows] - middle) / width - 0.5
            strays += np.count_nonzero(beyond > _MARGIN, axis=1)
            farthest = np.maximum(farthest, beyond.max(axis=1))
        outside = strays > _STRAY * series.shape[1]
        # One far output may be a wild measurement, but one far input is meant.
        outside[ny:] |= farthest[ny:] > min(_MARGIN + 50 / max(self.report.samples, 1), 1.0)
        names, (low, high) = self.outputs + self.inputs, self.mean + self.scale * self.system.ranges
        used = np.intersect1d(np.flatnonzero(outside), self.system.columns[:, 0])
        if len(used):
            listed = ", ".join(f"{names[s]} ({low[s]:.4g} to {high[s]:.4g})" for s in used)
            warn_caller(
                f"The run leaves the range that the model was fitted on, in {listed}. The output "
                "there is a guess: see return_std=True, or fit on a record that covers it."
            )

    def with_system(self, system: KernelSystem) -> Self:
        """The model of another system, with ``y0`` at its steady state for ``u0`` if it has one."""
        steady = system.steady(self.scaled_u(self.u0))
        y0 = self.y0 if steady is None else self.unscaled_y(steady)
        return replace(self, system=system, y0=y0)

    @single_threaded
    def _forward(self, u: Array, y: Array | None, start: Start, steps: int | None) -> Array:
        u, y = self.scaled_u(u), None if y is None else self.scaled_y(y)
        recursive = steps is None or steps >= len(u)
        series = self.system.series(self._state(u, y, start), u, None if recursive else y)
        outputs = self.system.ahead(series, 1 if recursive else steps or 1)
        self.warn_outside(series[:, self.system.depth :])
        return self.unscaled_y(outputs)

    def _std(self, u: Array, start: Start, noise: bool) -> Array:
        u = self.scaled_u(u)
        series = self.system.series(self._state(u, None, start), u)
        self.system.run(series)
        covariance = noise * self.scaled_noise(self.noise_covariance)
        return self.scaling.y_scale * np.sqrt(self.system.variance(series, covariance))

    def _state(self, u: Array, y: Any, start: Start) -> Array:
        """The scaled signals before the first sample, (signals, depth or 1)."""
        system = self.system
        if isinstance(start, Past):
            return _state_after(system, self.scaled_u(start.u), self.scaled_y(start.y))
        if start == "estimate":
            return _fitted_past(system, u, y)
        steady = system.steady(u[0]) if start == "steady" else None
        if steady is None:
            return np.r_[self.scaled_y(self.y0), self.scaled_u(self.u0)][:, None]
        return np.r_[steady, u[0]][:, None]


def _held(u: Array, y: Array) -> Array:
    """A past in which the first inputs and the first measured outputs had always been so."""
    return np.r_[np.nan_to_num(interpolate_missing(y)[0]), u[0]][:, None]


def _state_after(system: KernelSystem, u: Array, y: Array) -> Array:
    """The end of a past, with any missing outputs predicted."""
    series = system.series(_held(u, y), u, y)
    if np.isnan(series[:, series.shape[1] - system.depth :]).any():
        system.run(series)
    return series[:, series.shape[1] - system.depth :]


def _fitted_past(system: KernelSystem, u: Array, y: Array) -> Array:
    """The past whose free run fits the first outputs best.

    A slight pull toward the first samples settles what those outputs leave open.
    """
    horizon = max(50, 4 * system.depth) if len(system.fed_back) else system.depth
    run = _FromPast(system, np.repeat(_held(u, y), system.depth, axis=1))
    guess = run.held[run.unknown]
    return run.past(fitted_state(run, Runs.single(u[:horizon], y[:horizon]), guess, 1e-3))


@dataclass(frozen=True)
class _FromPast:
    """A system as a recursion with no parameters, whose state is the past that it depends on."""

    system: KernelSystem
    held: Array
    vector = np.empty(0)

    @cached_property
    def unknown(self) -> tuple[Ints, Ints]:
        signals, lags = self.system.columns[self.system.columns[:, 1] > 0].T
        return signals, self.system.depth - lags

    def past(self, state: Array) -> Array:
        past = self.held.copy()
        past[self.unknown] = state
        return past

    def run(self, u: Array, state: Array, vector: Array) -> Array:
        return self.system.run(self.system.series(self.past(state), u))

    def sensitivities(
        self, u: Array, state: Array, entries: Ints, vector: Array
    ) -> Iterator[tuple[slice, Array]]:
        moved = [self.run(u, state + step, vector) for step in _STEP * np.eye(len(state))]
        yield slice(None), (np.stack(moved, axis=2) - self.run(u, state, vector)[..., None]) / _STEP


def _abridged(names: Any) -> str:
    return ", ".join(names if len(names) <= 3 else [names[0], "…", names[-1]])
