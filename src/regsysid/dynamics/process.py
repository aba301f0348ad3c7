"""The structures of process models, and their state-space forms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.dynamics.sampling import Matrices, sample_ahead


@dataclass(frozen=True)
class ProcessCode:
    """What a code such as "P2DUZ" asks for."""

    poles: int
    integrator: bool
    delay: bool
    underdamped: bool
    zero: bool

    @classmethod
    def parse(cls, code: object) -> Self:
        """Read a code, whose letters may come in any order and case."""
        match = re.fullmatch(r"P([0-3])([IDUZ]*)", code.upper()) if isinstance(code, str) else None
        if match and len(set(match[2])) == len(match[2]):
            found = cls(int(match[1]), *(letter in match[2] for letter in "IDUZ"))
            if found.order and (found.poles >= 2 or not found.underdamped):
                return found
        raise EstimationError(
            f"{code!r} is not a process model. Write P, the number of poles (1 to 3, or 0 beside "
            "an integrator), then any of I (integrator), D (dead time), U (two of the poles may be "
            'underdamped) and Z (zero), such as "P1D" or "P2DUZ".'
        )

    def __str__(self) -> str:
        flags = self.integrator, self.delay, self.underdamped, self.zero
        return f"P{self.poles}" + "".join(a * flag for a, flag in zip("IDUZ", flags, strict=True))

    @property
    def order(self) -> int:
        """The number of states."""
        return self.poles + self.integrator

    @property
    def lags(self) -> list[str]:
        """The names of the real poles' time constants."""
        return [f"Tp{k + 1}" for k in range(2 * self.underdamped, self.poles)]

    @property
    def names(self) -> list[str]:
        """The parameters, named as in MATLAB."""
        pair = ["Tw", "Zeta"] * self.underdamped
        return ["Kp", *pair, *self.lags, *["Td"] * self.delay, *["Tz"] * self.zero]

    def named(self, parameters: Array) -> list[dict[str, float]]:
        """Each input's parameters by name, from those of all inputs in turn."""
        rows = parameters.reshape(-1, len(self.names)).tolist()
        return [dict(zip(self.names, row, strict=True)) for row in rows]

    def continuous(self, values: Mapping[str, float]) -> Matrices:
        """The model without its dead time, as a chain of blocks of unit gain."""
        n, first = self.order, 0
        chain = np.zeros((n, n + 1))  # Column 0 is the input, and column k + 1 is state k.
        if self.underdamped:
            rate, first = 1 / values["Tw"], 2
            chain[0, :3], chain[1, 1] = (rate, -2 * values["Zeta"] * rate, -rate), rate
        for k, name in enumerate(self.lags, first):
            chain[k, k : k + 2] = 1 / values[name], -1 / values[name]
        if self.integrator:
            chain[-1, -2] = 1
        readout = values["Kp"] * (np.eye(1, n + 1, n) + values.get("Tz", 0.0) * chain[-1:])
        return Matrices(chain[:, 1:], chain[:, :1], readout[:, 1:], readout[:, :1])

    def sampled(self, values: Mapping[str, float], lag: int) -> Matrices:
        """The model with times in samples, held and sampled, behind ``lag`` samples of delay."""
        return sample_ahead(self.continuous(values), 1.0, lag - values.get("Td", 0.0))
