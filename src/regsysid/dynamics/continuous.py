"""Linear systems in continuous time, to and from their sampled forms."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from regsysid._errors import EstimationError, check_choice
from regsysid._extras import python_control
from regsysid._storable import storable
from regsysid._types import Array, Complex
from regsysid.data.signals import as_interval
from regsysid.dynamics.sampling import HOLDS, Matrices, sample, sample_ahead, unsample, whole_lags
from regsysid.dynamics.statespace import StateSpace


@storable
@dataclass(frozen=True, eq=False)
class Continuous:
    """dx/dt = A x(t) + B u(t − delays),  y(t) = C x(t) + D u(t − delays).

    The signals are deviations from the model's operating point, and times are in seconds.
    """

    A: Array
    B: Array
    C: Array
    D: Array
    delays: Array

    @classmethod
    def behind(cls, plant: StateSpace, dt: float, hold: str = "zoh") -> Self:
        """The system whose samples a discrete plant gives, with its poles below Nyquist."""
        check_choice("hold", hold, HOLDS)
        return cls(
            *unsample(Matrices(plant.A, plant.B, plant.C, plant.D), dt, hold),
            dt * plant.lags.astype(float),
        )

    @property
    def poles(self) -> Complex:
        """The eigenvalues of A, in 1/s."""
        return np.linalg.eigvals(self.A).astype(complex)

    def frequency(self, w: Any) -> Complex:
        """G(jω) with its dead times, at frequencies in rad/s: (frequencies, outputs, inputs)."""
        s: Complex = 1j * np.ravel(w)[:, None, None]
        states = np.linalg.solve(s * np.eye(len(self.A)) - self.A, self.B[None])
        return np.asarray((self.C @ states + self.D) * np.exp(-s * self.delays), complex)

    def polynomials(self) -> tuple[Array, Array]:
        """The numerators, (outputs, inputs, n + 1), and their denominator, in falling powers of s.

        The numerator of one input and output is 1-D. Dead times are left out.
        """
        n = len(self.A)
        below = np.atleast_1d(np.poly(self.poles).real)
        markov = [self.D, *(self.C @ np.linalg.matrix_power(self.A, k) @ self.B for k in range(n))]
        above = np.apply_along_axis(lambda g: np.convolve(g, below)[: n + 1], 2, np.dstack(markov))
        return above[0, 0] if self.D.shape == (1, 1) else above, below

    def sampled(self, dt: float, hold: str = "zoh") -> StateSpace:
        """The exact discrete system. A zero-order hold allows a fraction of a sample of delay."""
        check_choice("hold", hold, HOLDS)
        dt, plant = as_interval(dt), Matrices(self.A, self.B, self.C, self.D)
        lags = whole_lags(self.delays / dt)
        ahead = lags * dt - self.delays
        if ahead.max(initial=0) < 1e-9 * dt:
            return StateSpace.of(*sample(plant, dt, hold), lags=lags)
        if hold != "zoh":
            raise EstimationError('A dead time between two samples needs hold="zoh".')
        A, B, C, D = sample_ahead(plant, dt, ahead)
        B, D = (each.diagonal(0, 0, 2).copy() for each in (B, D))  # Each input at its own time
        return StateSpace.of(A[0], B, C, D, lags=lags)

    def to_control(self, pade: int = 5) -> Any:
        """A python-control ``StateSpace``, with Padé approximants of that order for dead times."""
        control = python_control()
        delays = [control.ss(control.tf(*control.pade(float(t), pade))) for t in self.delays]
        return control.ss(self.A, self.B, self.C, self.D) * control.append(*delays)
