"""The linear model y − y0 = G (u − u0) + H e, whichever estimator made it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from regsysid._blocks import blocks
from regsysid._deferred import deferrable
from regsysid._errors import EstimationError, whole_number
from regsysid._limits import MAX_RESPONSE, check_limit
from regsysid._storable import storable
from regsysid._threads import single_threaded
from regsysid._types import Array, Complex, Ints
from regsysid.data.signals import Signals
from regsysid.dynamics.continuous import Continuous
from regsysid.dynamics.features import static_gain, transmission_zeros
from regsysid.dynamics.form import Form
from regsysid.dynamics.polynomials import Polynomials, to_polynomials
from regsysid.dynamics.stability import EDGE
from regsysid.dynamics.statespace import StateSpace
from regsysid.models import export, linear_runs
from regsysid.models.model import Model, Start
from regsysid.models.responses import FrequencyResponse, Response
from regsysid.models.uncertainty import Bands, Spread
from regsysid.regression.penalty import Penalty

if TYPE_CHECKING:
    from regsysid._charts import Chart
    from regsysid.models.description import Description


@storable
@deferrable("factor", "y0_std", "penalty")
@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Model):
    """A linear model in discrete time, with its noise model and its uncertainty.

    Attributes:
        system: G and H, as polynomials or in state space.
        entries: The places in ``system.vector`` that hold parameters.
        factor: F with FFᵀ their covariance; None if the model comes from other estimates.
        sources: Those estimates, for a reduced or averaged model.
        u_scale: The typical size of each input, by which channels are weighed against each other.
        y_scale: The same for each output.
        y0_std: The standard deviation of ``y0``.
        penalty: The prior, with its tuned hyperparameters, to pass as ``prior=`` to another fit.
    """

    system: Form
    entries: Ints
    factor: Array | None
    sources: tuple[Spread, ...]
    u_scale: Array
    y_scale: Array
    y0_std: Array
    penalty: Penalty | None

    @property
    def parameters(self) -> dict[str, float]:
        """The estimated parameters by name, in the order of ``covariance``."""
        names, values = self.system.names(), self.system.vector
        return {names[entry]: float(values[entry]) for entry in self.entries}

    @property
    def covariance(self) -> Array:
        """The covariance of ``parameters``."""
        factor = self.factor
        if factor is None:
            factor = self.bands.projected(self.entries, self.u_scale, self.y_scale)
        return factor @ factor.T

    @cached_property
    def bands(self) -> Bands:
        """What turns the covariance into the uncertainty of responses."""
        own = () if self.factor is None else (Spread(self.system, self.entries, self.factor),)
        return Bands(self.system, own or self.sources)

    @cached_property
    def innovations_form(self) -> StateSpace:
        """G and H in state space, with the dead times apart."""
        return self.system.realize()

    @cached_property
    def plant(self) -> StateSpace:
        """G alone in state space, with the dead times apart."""
        return self.system.plant()

    @property
    def order(self) -> int:
        """The number of states of G, without those that would only hold dead times."""
        return self.plant.order

    @property
    def poles(self) -> Complex:
        """The poles of G in the z-plane, the slowest first."""
        return self.plant.poles.copy()

    @property
    def zeros(self) -> Complex:
        """The zeros of G in the z-plane; with several channels, its transmission zeros."""
        return transmission_zeros(self.plant.rescaled(1 / self.u_scale, 1 / self.y_scale))

    @property
    def stable(self) -> bool:
        """Whether every pole of G is inside the unit circle."""
        return self.plant.radius < EDGE

    def rest(self, u: Array) -> tuple[Array, Array]:
        """The steady state (u, y) for an input, or the operating point if there is none."""
        return (u, self.y0 + self._gain.dot(u - self.u0)) if self.settles else (self.u0, self.y0)

    @cached_property
    def settles(self) -> bool:
        """Whether it has steady states that the fitted record could show."""
        return self.plant.settles(self.report.samples or np.inf)

    @cached_property
    def _gain(self) -> Array:
        return static_gain(self.plant)

    @property
    def gain(self) -> Any:
        """The static gain: a number, or (outputs, inputs). It is infinite for an integrator."""
        return _channels(self._gain)

    @property
    def gain_std(self) -> Any:
        """The standard deviation of ``gain``."""
        with np.errstate(divide="ignore", invalid="ignore"):
            std = np.reshape(self.bode([1e-12 / self.dt]).magnitude_std, self.system.shape)
        return _channels(np.where(np.isfinite(self.gain), std, np.inf))

    @cached_property
    def delay(self) -> Any:
        """The time, in seconds, until an input first moves an output: a number, or one a channel.

        Leading coefficients that can't be told from zero count as delay.
        """
        response = self.impulse(self.plant.memory(self.order + int(self.plant.lags.max()) + 64))
        lags = np.arange(len(response.std)).reshape(-1, *np.ones(response.std.ndim - 1, int))
        damping = max(self.plant.radius, 1.0) ** -lags
        size, std = np.abs(response.value) * damping, response.std * damping
        peak = size.max(axis=0)
        clear = (size > 4 * std + 1e-6 * peak) | (size >= 0.5 * peak)
        faint = size <= 2 * std + 1e-6 * peak

        first = np.where(faint & (lags < clear.argmax(axis=0)), lags + 1, 0).max(axis=0)
        return _channels(np.reshape(first * self.dt, self.system.shape))

    @cached_property
    def polynomials(self) -> Polynomials:
        """The model as A y = (B / F) u + (C / D) e. From state space, G = B / A."""
        system = self.system
        return system if isinstance(system, Polynomials) else to_polynomials(system.realize())

    a = property(lambda self: self._polynomial("a"), doc="A(q): 1-D, or (outputs, outputs, lags).")
    b = property(lambda self: self._polynomial("b"), doc="B(q): 1-D, or (outputs, inputs, lags).")
    c = property(lambda self: self._polynomial("c"), doc="C(q): 1-D, or (outputs, lags).")
    d = property(lambda self: self._polynomial("d"), doc="D(q): 1-D, or (outputs, lags).")
    f = property(lambda self: self._polynomial("f"), doc="F(q): 1-D, or (outputs, inputs, lags).")

    A = property(lambda self: self._undelayed.A, doc="x⁺ = A x + B u + K e, dead times included.")
    B = property(lambda self: self._undelayed.B, doc="(states, inputs).")
    C = property(lambda self: self._undelayed.C, doc="y = C x + D u + e.")
    D = property(lambda self: self._undelayed.D, doc="(outputs, inputs).")
    K = property(lambda self: self._undelayed.K, doc="The Kalman gain, (states, outputs).")

    def impulse(self, n: int | None = None, noise: bool = False) -> Response:
        """The first ``n`` coefficients of G from lag 0, not divided by dt.

        Args:
            n: By default, as many as the response takes to die away.
            noise: Give those of the noise model H instead.
        """
        return self._response("impulse", n, noise)

    def step(self, n: int | None = None, noise: bool = False) -> Response:
        """The first ``n`` samples of the response to a unit step; arguments as for ``impulse``."""
        return self._response("step", n, noise)

    @single_threaded
    def bode(self, w: Any = None, noise: bool = False) -> FrequencyResponse:
        """The frequency response of G.

        Args:
            w: The frequencies, in rad/s. By default, from below the slowest pole to Nyquist.
            noise: Give that of the noise model H instead.
        """
        if w is None:
            w = np.geomspace(min(0.3 / self._duration(noise), 0.01), np.pi, 300) / self.dt
        w = np.array(w, float, ndmin=1)
        if w.ndim != 1 or not len(w) or not np.isfinite(w).all():
            raise EstimationError("Give the frequencies as a list of finite numbers, in rad/s.")
        check_limit("The number of frequencies", len(w), MAX_RESPONSE, "Ask for fewer.")
        columns, signals = self._side(noise)
        shape = len(w), len(self.outputs), len(signals.inputs)
        value, along, phase = np.empty(shape, complex), np.empty(shape), np.empty(shape)
        for at in blocks(len(w), 16 * value[0].size, least=400):
            z = np.exp(1j * w[at] * self.dt)
            value[at] = self.system.frequency(z)[..., columns]
            along[at], across = self.bands.frequency(z, value[at], columns)
            phase[at] = across / np.maximum(np.abs(value[at]), 1e-300)
        return FrequencyResponse(w, _series(value), _series(along), _series(phase), signals, noise)

    @single_threaded
    def reduce(self, order: int) -> "LinearModel":
        """G with ``order`` states, by balanced truncation.

        Dead times, and poles on or outside the unit circle, are kept. So is the noise model, on
        states of its own. The bands are the original's, widened by the error of the reduction.
        """
        from regsysid.models.reduction import reduced

        return reduced(self, whole_number("The order", order))

    def to_control(self, noise: bool = False) -> Any:
        """G, or H, for python-control: a transfer function or a state-space system.

        It acts on deviations from ``u0`` and ``y0``, and includes the dead times.
        """
        return export.to_control(*self._exported(noise))

    def to_scipy(self, noise: bool = False) -> Any:
        """G, or H, as a ``scipy.signal.dlti``; see ``to_control``."""
        return export.to_scipy(*self._exported(noise))

    def to_continuous(self, hold: str = "zoh") -> Continuous:
        """G in continuous time: matrices A, B, C, D and each input's dead time.

        Args:
            hold: How the input behaved between samples: "zoh" (held) or "foh" (straight lines).
        """
        return Continuous.behind(self.plant, self.dt, hold)

    def pole_chart(self) -> "Chart":
        """What ``plot_poles`` draws."""
        from regsysid.models import plots

        return plots.roots_chart(self)

    def plot_poles(self, axes: Any = None) -> Any:
        """Draw the poles and zeros in the z-plane, and return the Matplotlib figure."""
        return self.pole_chart().plot(axes)

    def describe(self) -> "Description":
        from regsysid.models import display

        return display.describe_linear(self)

    def _forward(self, u: Array, y: Array | None, start: Start, steps: int | None) -> Array:
        return linear_runs.forward(self, u, y, start, steps)

    def _std(self, u: Array, start: Start, noise: bool) -> Array:
        return linear_runs.deviation(self, u, start, noise)

    @single_threaded
    def _response(self, kind: str, n: int | None, noise: bool) -> Response:
        n = self._duration(noise) if n is None else whole_number("The number of samples", n, 1)
        check_limit("The number of samples", n, MAX_RESPONSE, "Ask for fewer.")
        columns, signals = self._side(noise)
        value = (self.innovations_form.noise() if noise else self.plant).impulse(n)
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in blocks(n, value[0].size) if kind == "step" else ():
                part = value[max(rows.start - 1, 0) : rows.stop]
                part.cumsum(axis=0, out=part)
            std = self.bands.impulse(n, columns, summed=kind == "step")
        return Response(
            kind, self.dt * np.arange(n, dtype=float), _series(value), _series(std), signals, noise
        )

    def _duration(self, noise: bool) -> int:
        """Samples until the step response has all but settled, or else enough to show its trend."""
        system = self.innovations_form.noise() if noise else self.plant
        if system.radius >= EDGE:
            growing = 3 / max(np.log(system.radius), 0.02)
            return int(growing) + int(system.lags.max()) + 10
        length = system.memory(max(4 * self.report.samples, 1000))
        scale = (self.y_scale if noise else self.u_scale) / self.y_scale[:, None]
        steps = system.impulse(length).cumsum(axis=0) * scale
        away = np.abs(steps - steps[-1]).max(axis=(1, 2)) > 0.01 * np.abs(steps).max()
        return int(1.3 * np.flatnonzero(away).max(initial=0)) + 10

    def _side(self, noise: bool) -> tuple[slice, Signals]:
        """The columns of [G H] that are G, or H, and their channels."""
        signals = self.signals
        if not noise:
            return slice(len(self.inputs)), signals
        names = tuple(f"noise in {name}" for name in self.outputs)
        return slice(len(self.inputs), None), replace(
            signals, inputs=names, input_units=signals.output_units
        )

    def _exported(self, noise: bool) -> tuple[Form, Signals]:
        return self.innovations_form.noise() if noise else self.system, self._side(noise)[1]

    def _polynomial(self, name: str) -> Array:
        if name in "cd" and len(self.outputs) > 1 and isinstance(self.system, StateSpace):
            raise EstimationError(
                "The noise model couples the outputs, so it has no C and D polynomials. "
                "Use model.K, or model.to_control(noise=True)."
            )
        polynomial = getattr(self.polynomials, name)
        return polynomial.ravel() if self.system.shape == (1, 1) else polynomial

    @cached_property
    def _undelayed(self) -> StateSpace:
        return self.innovations_form.with_lags(0 * self.innovations_form.lags)


def _channels(values: Array) -> Any:
    values.flags.writeable = False
    return values.item() if values.size == 1 else values


def _series(values: Any) -> Any:
    return values[:, 0, 0] if values.shape[1:] == (1, 1) else values
