"""The model with static curves on hidden signals: Wiener, Hammerstein, friction and their like."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from regsysid._blocks import blocks
from regsysid._errors import warn_caller
from regsysid._storable import storable
from regsysid._threads import single_threaded
from regsysid._types import Array, Ints
from regsysid.dynamics.blocks import BlockSystem, delayed
from regsysid.dynamics.stability import spectral_radius
from regsysid.dynamics.tracking import Belief, Tracker
from regsysid.models.model import Past, Start
from regsysid.models.scaled import ScaledModel
from regsysid.prediction_error.free_run import fitted_state
from regsysid.prediction_error.runs import Runs

if TYPE_CHECKING:
    from regsysid._charts import Chart
    from regsysid.models.description import Description
    from regsysid.models.linear import LinearModel

_SETTLING = 500
_MEMORY = 5_000
"""The samples of a past that set the state."""
_FITTED = 500
"""The samples of a record that its first state is fitted to."""
_MARGIN = 0.4
"""How far a hidden signal may leave its range without a warning, as a share of that range."""


@storable
@dataclass(frozen=True, eq=False, repr=False)
class BlockModel(ScaledModel):
    """A linear state-space core in a loop with static curves wᵢ = fᵢ(zᵢ) of hidden signals.

    Attributes:
        tracker: The system and its noise, in scaled units.
        roles: Where each curve sits: "input", "middle", "loop", "output" or "general".
        lags: The dead time of each input, in samples.
        ranges: The least and the greatest value of each hidden signal in the record, (2, curves).
        entries: The places in ``system.vector`` that were estimated.
        factor: F with FFᵀ their covariance.
        error_covariance: Of the errors of the free run on the record, (outputs, outputs).
    """

    tracker: Tracker
    roles: tuple[str, ...]
    lags: Ints
    ranges: Array
    entries: Ints
    factor: Array
    error_covariance: Array

    @property
    def system(self) -> BlockSystem:
        """The core and the curves, in scaled units."""
        return self.tracker.system

    @property
    def order(self) -> int:
        """The number of states."""
        return self.system.order

    def curve(self, index: int = 0) -> tuple[Array, Array]:
        """Points (z, f(z)) of a static curve, over the range that the record covered.

        An input or output is in the user's units. A hidden signal has no scale of its own.
        """
        from regsysid.models.block_display import curve_points

        return curve_points(self, index)

    def charts(self) -> list["Chart"]:
        """The chart of the static curves."""
        from regsysid.models.block_display import curves_chart

        return [curves_chart(self)] if self.roles else []

    def plot_curves(self, axes: Any = None) -> Any:
        """Draw the static curves with Matplotlib, and return the figure."""
        from regsysid.models.block_display import curves_chart

        return curves_chart(self).plot(axes)

    def describe(self) -> "Description":
        from regsysid.models.block_display import describe

        return describe(self)

    @single_threaded
    def linearize(self, u0: Any = None) -> "LinearModel":
        """The model of small deviations from the steady state for ``u0``, with its uncertainty."""
        from regsysid.models.linearization import of_blocks

        return of_blocks(self, self.u0 if u0 is None else u0)

    def steady(self, u: Array) -> Array | None:
        """The stable state that scaled inputs hold the system in, if it is near the record."""
        system, n = self.system, self.order
        heading = system.trace(np.tile(u, (_SETTLING, 1)), self.tracker.anchors.mean(axis=0))
        state = system.equilibrium(u, heading[-1, system.states])
        if state is None:
            return None
        point = system.trace(u[None], state)
        A = system.tangent(point[:, : len(self.roles)])[0, :n, :n]
        near = np.abs(point[0, system.outputs]).max() < 6 + 10 * np.abs(u).max()
        slow = 1 - 0.2 / max(self.report.samples, 1)
        return state if near and spectral_radius(A) < slow else None

    @cached_property
    def rest(self) -> Array:
        """The state at the operating point: steady if it can be, or else the record's mean."""
        steady = self.steady(np.zeros(len(self.u0)))
        return self.tracker.anchors.mean(axis=0) if steady is None else steady

    def _forward(self, u: Array, y: Array | None, start: Start, steps: int | None) -> Array:
        outputs, inside = self._checked_run(u, y, start, steps)
        if not inside:
            warn_caller(
                "The run takes a static curve far outside the range that it was fitted on. The "
                "output there is a guess: see return_std=True, or fit on a record that covers it."
            )
        return outputs

    @single_threaded
    def _checked_run(
        self, u: Array, y: Array | None, start: Start, steps: int | None
    ) -> tuple[Array, bool]:
        """The outputs, and whether the hidden signals stay near their ranges."""
        u, system, (low, high) = self._inputs(u, start), self.tracker.disturbed, self.ranges
        belief, outputs, inside = self._belief(u, y, start), np.empty((len(u), len(self.y0))), True
        traces = system.traces(u, belief.state)
        if y is not None and steps and steps < len(u):
            traces = self.tracker.ahead(u, self.scaled_y(y), belief, steps)
        for rows, trace in traces:
            outputs[rows] = self.unscaled_y(trace[:, system.outputs])
            away = np.abs(trace[:, : len(self.roles)] - (low + high) / 2)
            inside &= bool((away <= (0.5 + _MARGIN) * (high - low)).all())
        return outputs, inside

    def _std(self, u: Array, start: Start, noise: bool) -> Array:
        u = self._inputs(u, start)
        belief = self._belief(u, None, start)
        steady = isinstance(start, str) and self.steady(u[0] * (start == "steady")) is not None
        variance = self._variance(u, belief.state[: self.order], start if steady else None)
        if noise or isinstance(start, Past):
            tracker = self.tracker if noise else self.tracker.quiet()
            variance += tracker.follow(u, np.full_like(variance, np.nan), belief).variances
        return self.scaling.y_scale * np.sqrt(np.nan_to_num(variance, nan=np.inf))

    def _variance(self, u: Array, state: Array, steady: Start | None) -> Array:
        """That of the outputs due to the parameters, to first order.

        The first state moves with them: it stays steady, or else keeps the first outputs.
        """
        system, count = self.system, len(self.entries)
        chunks = (slopes for _, slopes in system.sensitivities(u, state, self.entries))
        first = next(chunks)
        if steady:
            shift = system.equilibrium_slopes(u[0] * (steady == "steady"), state, self.entries)
        else:
            head = first[: 4 * self.order].reshape(-1, count + self.order)
            shift = -np.linalg.lstsq(head[:, count:], head[:, :count], rcond=1e-8)[0].astype(float)
        factor = np.vstack([self.factor, shift @ self.factor])
        with np.errstate(over="ignore", invalid="ignore"):
            moves = (s.reshape(-1, len(factor)) @ factor for s in chain([first], chunks))
            return np.concatenate([np.einsum("ij,ij->i", m, m) for m in moves]).reshape(len(u), -1)

    def _inputs(self, u: Array, start: Start) -> Array:
        """Scaled, and delayed from what came before them."""
        before = start.u[-self.lags.max() - 1 :] if isinstance(start, Past) else u[:1]
        whole = delayed(np.vstack([self.u0 if start == "zero" else before, u]), self.lags)[
            -len(u) :
        ]
        for rows in blocks(*whole.shape):
            whole[rows] = self.scaled_u(whole[rows])
        return whole

    def _belief(self, u: Array, y: Array | None, start: Start) -> Belief:
        """The state before scaled inputs, which the outputs in the user's units may help to set."""
        tracker = self.tracker
        if isinstance(start, Past):
            u = self._inputs(start.u[-_MEMORY - self.lags.max() :], "steady")[-_MEMORY:]
            y = self.scaled_y(start.y[-_MEMORY:])
            return tracker.follow(u, y, tracker.likeliest(u, y)).end
        if start == "estimate" and y is not None:
            u, y = u[:_FITTED], self.scaled_y(y[:_FITTED])
            guess = tracker.likeliest(u, y).state[: self.order]
            return tracker.near(fitted_state(self.system, Runs.single(u, y), guess, 1e-6), 1e-3)
        steady = self.steady(u[0]) if start == "steady" else None
        return tracker.near(self.rest if steady is None else steady, 0.1)
