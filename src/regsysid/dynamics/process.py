"""The structures of process models, and their state-space forms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.dynamics.sampling import Matrices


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

    @cached_property
    def lags(self) -> list[str]:
        """The names of the real poles' time constants."""
        return [f"Tp{k + 1}" for k in range(2 * self.underdamped, self.poles)]

    @cached_property
    def names(self) -> list[str]:
        """The parameters, named as in MATLAB."""
        pair = ["Tw", "Zeta"] * self.underdamped
        return ["Kp", *pair, *self.lags, *["Td"] * self.delay, *["Tz"] * self.zero]

    def named(self, parameters: Array) -> dict[str, Array]:
        """Parameters by name, (..., inputs), from those of all inputs in turn on the last axis."""
        return {name: parameters[..., k :: len(self.names)] for k, name in enumerate(self.names)}

    def units(self, gains: Array, time: float) -> Array:
        """The unit of each input's parameters in turn, from those of its gain and of time."""
        slopes = gains / time**self.integrator
        return np.array(
            [{"Kp": k, "Zeta": 1}.get(name, time) for k in slopes for name in self.names]
        )

    def continuous(self, values: Mapping[str, Any]) -> Matrices:
        """The model without its dead time, as a chain of blocks of unit gain.

        Values that are arrays give a stack of models.
        """
        n, first, gain = self.order, 0, np.asarray(values["Kp"])[..., None]
        # Column 0 is the input, and column k + 1 is state k. The last row is the output's.
        chain = np.zeros((*gain.shape[:-1], n + 1, n + 1))
        if self.underdamped:
            rate, first = 1 / values["Tw"], 2
            chain[..., 0, 0] = chain[..., 1, 1] = rate
            chain[..., 0, 1], chain[..., 0, 2] = -2 * values["Zeta"] * rate, -rate
        for k, name in enumerate(self.lags, first):
            chain[..., k, k], chain[..., k, k + 1] = 1 / values[name], -1 / values[name]
        if self.integrator:
            chain[..., n - 1, n - 1] = 1
        if self.zero:
            chain[..., n, :] = gain * np.asarray(values["Tz"])[..., None] * chain[..., n - 1, :]
        chain[..., n, n:] += gain
        return Matrices(
            chain[..., :n, 1:], chain[..., :n, :1], chain[..., n:, 1:], chain[..., n:, :1]
        )
