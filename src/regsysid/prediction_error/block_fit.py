"""A block-oriented system on its way to fit a record: what may move in it, and how well it fits."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regsysid._types import Array, Ints, Mask
from regsysid.dynamics.blocks import BlockSystem, structure_name
from regsysid.prediction_error.driver import Quadratic, Solution, gauss_newton
from regsysid.prediction_error.free_run import FreeRun, fitted_state, is_bounded
from regsysid.prediction_error.runs import Runs, correlation_time

# Standard deviations of the prior. Signals, states and hidden signals all have unit variance.
_ENTRY_SPREAD = 1.0
_TERM_SPREAD = 1.0
_STATE_SPREAD = 2.0
_HEAD = 200
_STRESS = 1.3, -1.3


@dataclass(frozen=True, eq=False)
class BlockFit:
    """A system, its pattern of free entries, and its states on some runs.

    Attributes:
        free: Which entries of the system's matrix are estimated.
        roles: Where each curve sits: "input", "middle", "loop", "output" or "general".
        states: The state at the start of each run, (runs, order).
        solution: Where the last refinement ended; None if there has been none.
    """

    system: BlockSystem
    free: Mask
    roles: tuple[str, ...]
    runs: Runs
    states: Array
    solution: Solution | None = None

    @cached_property
    def entries(self) -> Ints:
        """The places in the system's vector that are estimated. A line has a slope alone."""
        curved = self.system.tables()[2] > 0
        terms = np.column_stack([np.ones_like(curved), curved, curved])
        return np.flatnonzero(np.concatenate([self.free.ravel(), terms.ravel()]))

    @cached_property
    def trace(self) -> Array:
        """[z, x, y] of every sample."""
        pairs = zip(self.runs.parts, self.states, strict=True)
        return np.concatenate([self.system.trace(self.runs.u[part], x) for part, x in pairs])

    @cached_property
    def errors(self) -> Array:
        """y − ŷ of the free run."""
        return self.runs.y - self.trace[:, self.system.outputs]

    @cached_property
    def loss(self) -> float:
        """The sum of squared errors; infinity if the run diverges."""
        if self.solution:
            return self.solution.loss
        bounded = is_bounded(self.system, self.system.vector, self.runs, self.states)
        if not (bounded and np.all(np.abs(self.trace) < 1e9)):
            return math.inf
        return float(np.sum(self.runs.whitened(self.errors) ** 2))

    @cached_property
    def noise(self) -> float:
        """The variance of white errors that would leave the parameters as uncertain as these."""
        return max(self.loss / self.runs.count * self._lasting, 1e-16)

    @property
    def independent(self) -> float:
        """How many independent errors would tell as much as these."""
        return max(self.loss, 1e-16 * self.runs.count) / self.noise

    @cached_property
    def rmse(self) -> float:
        """Of the free run, with all outputs alike and no whitening."""
        return math.sqrt(np.sum((self.runs.weight * self.errors) ** 2) / self.runs.count)

    @cached_property
    def score(self) -> float:
        """The mean loss, raised by BIC's penalty for as many samples as are independent.

        It is raised further if an error in the state grows over a run. A slightly unstable mode
        fits slow noise well, and ruins a longer run. An integrator costs nothing.
        """
        if not math.isfinite(self.loss):
            return math.inf
        independent = self.independent
        penalty = self._solved.degrees_of_freedom() * max(math.log(independent), 2) / independent
        state = self.states[self.runs.probe[0]]
        growth = max(1.0, *(self.system.growth(u, state) for u in self._stresses))
        return max(self.loss / self.runs.count, 1e-16) * math.exp(min(penalty, 50)) * growth**0.5

    @cached_property
    def is_sound(self) -> bool:
        """Whether the system stays tame on inputs that are larger and rougher than the record's.

        Noise in the probe reaches what the record left unexcited, and a mode that flips its sign
        at every sample must not grow at any slope that a curve takes on the way.
        """
        if not math.isfinite(self.score):
            return False
        (k, _, limit), system, n = self.runs.probe, self.system, self.system.order
        trace = np.vstack([system.trace(u, self.states[k]) for u in self._stresses])
        if not np.abs(trace[:, system.outputs]).max() < 10 * limit:
            return False
        z = trace[:, : len(self.roles)]
        points = z[np.r_[z.argmin(axis=0), z.argmax(axis=0), 0 : len(z) : len(z) // 40 + 1]]
        poles = np.linalg.eigvals(system.tangent(points)[:, :n, :n])
        return not np.any((poles.real < 0) & (np.abs(poles) > 1))

    @property
    def is_complete(self) -> bool:
        """Whether the errors are white, or negligible, so that no other model could do better."""
        return correlation_time(self.runs.weight * self.errors) < 1.3 or self.rmse < 1e-5

    @property
    def is_settled(self) -> bool:
        """Whether another step would bring the loss down by less than a percent."""
        return self._solved.converged or self._solved.gain < 0.01 * self.loss

    @property
    def name(self) -> str:
        """The structure's usual name."""
        return structure_name(self.roles)

    def covariance_factor(self) -> Array:
        """F with FFᵀ the posterior covariance of the entries."""
        return math.sqrt(self._lasting) * self._solved.covariance_factor(len(self.entries))

    def refined(self, iterations: int, tolerance: float = 0.02) -> "BlockFit":
        """The fit after some Gauss–Newton steps, under a prior that is centred where it starts.

        A step must gain ``tolerance`` times the variance of the correlated errors.
        """
        if not math.isfinite(self.loss):
            return self
        solution = self._solve(iterations, tolerance)
        vector, states = self._structure.split(solution.theta)
        system = self.system.with_vector(vector)
        return replace(self, system=system, states=states, solution=solution)

    def reweighted(self) -> "BlockFit":
        """The fit on runs that are weighted for its own errors."""
        if not math.isfinite(self.loss):
            return self
        return replace(self, runs=self.runs.weighted_for(self.errors), solution=None)

    def moved(self, runs: Runs) -> "BlockFit":
        """The same system on other runs, from the states that fit their beginnings."""
        state = self.trace[:, self.system.states].mean(axis=0)
        runs = replace(runs, pole=self.runs.pole, gain=self.runs.gain)
        heads = (runs.cut([slice(p.start, min(p.stop, p.start + _HEAD))]) for p in runs.parts)
        pull = self.noise / _STATE_SPREAD**2
        states = np.array([fitted_state(self.system, head, state, pull) for head in heads])
        return replace(self, runs=runs, states=states, solution=None).damped()

    def damped(self) -> "BlockFit":
        """The fit with its states leaking as much as it takes for the run not to diverge."""
        fit, system = self, self.system
        for leak in np.geomspace(0.3 / len(self.runs.y), 0.9, 10):
            if math.isfinite(fit.loss):
                break
            matrix = system.matrix.copy()
            matrix[system.states, : system.states.stop] *= 1 - leak
            fit = replace(self, system=replace(system, matrix=matrix), solution=None)
        return fit

    @cached_property
    def _stresses(self) -> list[Array]:
        u = self.runs.probe[1]
        noise = 0.2 * np.random.default_rng(0).standard_normal(u.shape)
        return [size * u + noise for size in _STRESS]

    @cached_property
    def _lasting(self) -> float:
        return correlation_time(self.runs.whitened(self.errors))

    @property
    def _structure(self) -> FreeRun:
        return FreeRun(self.system, self.entries, self.runs)

    @cached_property
    def _solved(self) -> Solution:
        return self.solution or self._solve(0, 0.0)

    def _solve(self, iterations: int, tolerance: float) -> Solution:
        prior = self._prior()
        tolerance *= self.noise * self.runs.count / max(self.loss, 1e-300)
        with np.errstate(over="ignore", invalid="ignore"):
            return gauss_newton(
                self._structure,
                prior.nominal,
                penalty=prior,
                iterations=iterations,
                tolerance=tolerance,
            )

    def _prior(self) -> Quadratic:
        """A state's row is as uncertain as that state changes in a sample."""
        system = self.system
        x = self.trace[:, system.states]
        changes = np.concatenate([np.diff(x[part], axis=0) for part in self.runs.parts])
        matrix = np.full(system.matrix.shape, _ENTRY_SPREAD)
        matrix[system.states] *= changes.std(axis=0)[:, None] + 1e-6
        matrix[:, -1] *= 3
        vector = np.append(matrix, np.full(len(system.vector) - matrix.size, _TERM_SPREAD))
        spread = np.append(vector[self.entries], np.full(self.states.size, _STATE_SPREAD))
        theta = np.append(system.vector[self.entries], self.states)
        return Quadratic(np.diag(self.noise / spread**2), theta)
