"""Linear models whose parameters have physical meaning: process models and grey boxes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from regsysid._errors import EstimationError
from regsysid._storable import storable
from regsysid._text import number
from regsysid._types import Array
from regsysid.data.signals import counted
from regsysid.dynamics.continuous import Continuous
from regsysid.dynamics.process import ProcessCode
from regsysid.models.description import Description, Quantity
from regsysid.models.linear import LinearModel


@dataclass(frozen=True, eq=False, repr=False)
class PhysicalModel(LinearModel):
    """A linear model with named parameters.

    Attributes:
        parameter_names: In the order of ``covariance``.
        parameter_values: In the user's units.
        parameter_factor: F with FFᵀ their covariance.
    """

    parameter_names: tuple[str, ...]
    parameter_values: Array
    parameter_factor: Array

    @property
    def parameters(self) -> dict[str, float]:
        return self._named(self.parameter_values)

    @property
    def covariance(self) -> Array:
        return self.parameter_factor @ self.parameter_factor.T

    @property
    def standard_errors(self) -> dict[str, float]:
        """The standard deviation of each parameter, by name."""
        return self._named(np.linalg.norm(self.parameter_factor, axis=1))

    def _named(self, values: Array) -> dict[str, float]:
        return dict(zip(self.parameter_names, values.tolist(), strict=True))


@storable
@dataclass(frozen=True, eq=False, repr=False)
class GreyBoxModel(PhysicalModel):
    """A state-space model built from physical parameters. Its states are the user's.

    Attributes:
        fixed: The parameters that weren't estimated.
        matrices: What the function returns at the estimate, by name.
        hold: How a continuous model was sampled; None for one in discrete time.
        unidentifiable: The parameters that the data can't determine.
    """

    fixed: dict[str, float]
    matrices: dict[str, Array]
    hold: str | None
    unidentifiable: tuple[str, ...]

    def to_continuous(self, hold: str = "zoh") -> Continuous:
        if self.hold is None:
            return super().to_continuous(hold)
        A, B, C, D = (self.matrices[name] for name in "ABCD")
        return Continuous(A, B, C, D, np.zeros(len(self.inputs)))

    def describe(self) -> Description:
        errors, time = self.standard_errors, "continuous" if self.hold else "discrete"
        return Description(
            f"Grey box in {time} time, {counted(len(self.matrices['A']), 'state')}",
            [f"{'dx/dt' if self.hold else 'x(t+1)'} = A x + B u", "y = C x + D u"],
            [Quantity(name, value, errors[name]) for name, value in self.parameters.items()]
            + [Quantity(f"{name} (fixed)", value) for name, value in self.fixed.items()],
        )


@storable
@dataclass(frozen=True, eq=False, repr=False)
class ProcessModel(PhysicalModel):
    """Kp·(1 + Tz·s)·e^(−Td·s) / (s·(1 + Tp1·s)(1 + Tp2·s)(1 + Tp3·s)), or parts of it.

    An underdamped pair of poles is 1 + 2·Zeta·Tw·s + (Tw·s)². Times are in seconds. With several
    inputs each has such a model, and every attribute gains the leading axes (1, inputs).

    Attributes:
        structure: The code, such as "P2DUZ".
    """

    structure: str

    @property
    def gain(self) -> Any:
        """Kp. With an integrator it is the output's slope for a unit of input."""
        return self._each("Kp")

    @property
    def gain_std(self) -> Any:
        return self._each("Kp", np.linalg.norm(self.parameter_factor, axis=1))

    @property
    def time_constants(self) -> Array:
        """Those of the real poles, the longest first, after Tw if there is an underdamped pair."""
        names = ["Tw"] * self._code.underdamped + self._code.lags
        rows = np.array([[values[name] for name in names] for values in self._inputs])
        return rows[0] if len(rows) == 1 else rows[None]

    @property
    def damping(self) -> Any:
        """Zeta, the damping ratio of the underdamped pair."""
        if not self._code.underdamped:
            raise EstimationError(f'{self.structure} has only real poles. Fit a code with "U".')
        return self._each("Zeta")

    @property
    def delay(self) -> Any:
        """The dead time Td, which needn't be a whole number of samples."""
        return self._each("Td")

    @property
    def zero(self) -> Any:
        """Tz, the time constant of the zero. It is negative for an inverse response."""
        return self._each("Tz")

    def to_continuous(self, hold: str = "zoh") -> Continuous:
        A, B, C, D = zip(*map(self._code.continuous, self._inputs), strict=True)
        delays = np.ravel(self.delay)
        return Continuous(block_diag(*A), block_diag(*B), np.hstack(C), np.hstack(D), delays)

    def describe(self) -> Description:
        labels = ["G(s)"] if len(self.inputs) == 1 else [f"from {name}" for name in self.inputs]
        lines = [
            f"{a} = {_formula(self._code, b)}" for a, b in zip(labels, self._inputs, strict=True)
        ]
        units = [self._unit(name, j) for j in range(len(labels)) for name in self._code.names]
        rows = self.parameter_names, self.parameter_values, self.standard_errors.values(), units
        quantities = [Quantity(*row) for row in zip(*rows, strict=True)]
        return Description(f"Process model {self.structure}", lines, quantities)

    @property
    def _code(self) -> ProcessCode:
        return ProcessCode.parse(self.structure)

    @property
    def _inputs(self) -> list[dict[str, float]]:
        rows = self.parameter_values.reshape(len(self.inputs), -1).tolist()
        return [dict(zip(self._code.names, row, strict=True)) for row in rows]

    def _each(self, name: str, values: Array | None = None) -> Any:
        named = self._code.named(self.parameter_values if values is None else values)
        found = named.get(name, np.zeros(len(self.inputs)))
        return found.item() if len(found) == 1 else np.array([found])

    def _unit(self, name: str, j: int) -> str:
        signals = self.signals
        if name != "Kp":
            return "" if name == "Zeta" else signals.time_unit
        units = [signals.output_units[0], signals.input_units[j]]
        return "/".join(units + [signals.time_unit] * self._code.integrator) if all(units) else ""


def _formula(code: ProcessCode, values: dict[str, float]) -> str:
    above = [number(values["Kp"])]
    if code.zero:
        above.append(f"(1 {'−' if values['Tz'] < 0 else '+'} {number(abs(values['Tz']))} s)")
    if code.delay:
        above.append(f"exp(−{number(values['Td'])} s)")
    below = ["s"] * code.integrator
    if code.underdamped:
        time = values["Tw"]
        below.append(f"(1 + {number(2 * values['Zeta'] * time)} s + {number(time**2)} s²)")
    below += [f"(1 + {number(values[name])} s)" for name in code.lags]
    return f"{' '.join(above)} / " + (below[0] if len(below) == 1 else f"({' '.join(below)})")
