"""The Markov chain over modes, delays, hyperparameters, drift and noise, for one output."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from regsysid._types import Array, Complex, Ints
from regsysid.regression.modal import loops
from regsysid.regression.modal.loops import ANGLE, INPUT, KIND, OFF, PAIR, RATE, REAL, SIZE, TAP
from regsysid.regression.modal.noise import draw_filters

_MOVES = 6
"""Of each mode, in a step."""
_WAVES = 6
"""Cosines that stand for a wandering level, beside a ramp."""
_GRID = np.linspace(-6, 6, 61)
_AT_REST = 0.01
"""The size of the transient in a record that starts in a steady state."""
_DRIFT_ODDS = 0.1


class Draw(NamedTuple):
    """Impulse responses Σ Re(residue·pole^(t − lag)) over t ≥ lag, each term from one input.

    Attributes:
        means: The residues' mean, given the rest of the draw.
        deviations: A draw of their distance from it.
    """

    inputs: Ints
    lags: Ints
    poles: Complex
    means: Complex
    deviations: Complex


class _Regression(NamedTuple):
    """Which columns are in use, their sums of products, and the posterior if they are scaled."""

    columns: Ints
    gram: Array
    moments: Array
    scales: Array
    root: Array
    along: Array
    variance: float
    score: float


def first_state(
    signals: loops.Signals, delays: Ints, poles: Sequence[Complex], earliest: int
) -> tuple[Array, loops.Prior]:
    """Modes and a prior to start from.

    Args:
        signals: The inputs and the rows.
        delays: Of each input, from 1.
        poles: Of each input; one of a conjugate pair stands for both.
        earliest: The least lag at which an input may act.
    """
    inputs = len(delays)
    slots = max(12 // inputs + 2 * (inputs > 1), 4, *map(len, poles))
    slowest = 1 / (signals.stride * np.diff(signals.bounds).max())
    modes = np.zeros((inputs * (1 + slots), 6))
    modes[:, INPUT] = np.r_[:inputs, np.repeat(np.arange(inputs), slots)]
    for j, given in enumerate(poles):
        at = modes[inputs + j * slots :][: len(given)]
        at[:, ANGLE] = np.abs(np.angle(given))
        at[:, KIND] = np.where(at[:, ANGLE] > 0, PAIR, REAL)
        least = 1.01 * slowest * np.exp(-loops.SHARPER * (at[:, ANGLE] > 10 * slowest))
        at[:, RATE] = np.log(np.maximum(-np.log(np.maximum(np.abs(given), 1e-3)), least))
    each = np.zeros(inputs), np.full(inputs, 0.5)
    return modes, loops.Prior(delays, *each, 1.0, 0.0, 0.3, 0.0, 1.0, math.log(slowest), earliest)


class Chain:
    """The state of the sampler.

    Attributes:
        reach: The least and the most that each input's delay may be.
    """

    def __init__(self, signals: loops.Signals, y: Array, modes: Array, prior: loops.Prior) -> None:
        self.signals, self.y, self.modes, self.prior = signals, y, modes.copy(), prior
        self.rng, self.steps = np.random.default_rng(0), 0
        self.reach = np.outer([1, signals.starts[0] - signals.stride - 1], prior.delays > 0)
        time, waves = (np.arange(len(y)) + 0.5) / len(y), np.arange(1, _WAVES + 1)[:, None]
        constant = np.full(len(y), 1e4)
        self.trends = np.vstack([constant, 6 * time - 3, np.cos(np.pi * waves * time) / waves])
        self.widest = 2 * len(signals.bounds)
        blocks = len(modes) - (-len(self.trends) // self.widest)
        self.raw, self.white = np.zeros((2, blocks, self.widest, len(y)))
        self.widths, self.target = np.zeros(blocks, np.int64), np.empty(len(y))
        self.rows = float(signals.weight @ signals.weight)

    def step(self) -> Draw:
        """Move the modes and the noise, and in turn one half of the rest."""
        self.steps += 1
        fit = self._regression()
        if self.steps % 2:
            self._draw_hyperparameters()
            fit = self._move_delay(fit)
        else:
            fit = self._move_drift(self._move_sizes(fit))
        # With these signs, a signal's own sign changes nothing but the residues'.
        shocks = math.sqrt(fit.variance) * self.rng.normal(size=len(fit.along)) * np.sign(fit.along)
        mean, deviation = dtrtrs(fit.root, np.array([fit.along, shocks]).T, lower=1, trans=1)[0].T
        draw = self._draw(fit.columns, mean, deviation)

        noise = self.y - ((mean + deviation) * fit.scales) @ self.raw[self.used]
        filters = draw_filters(noise, self.signals.weight, min(int(self.rows) // 10, 30), self.rng)
        self.signals = self.signals._replace(filters=filters)
        self._fill()
        draws = self.rng.random((len(self.modes), _MOVES, loops.DRAWS))
        state = self.modes, self.signals, self.prior
        loops.sweep(*state, self.white, self.widths, self.target, draws)
        return draw

    def _fill(self) -> None:
        """Make the columns: the modes', then the trends', which count only if there is a drift."""
        first, count = len(self.modes), len(self.trends)
        trends = self.raw[first:].reshape(-1, len(self.y))[:count]
        trends[:] = self.trends
        trends[1:] *= self.prior.drift or 1.0
        places = np.arange(0, count, self.widest)
        self.widths[first:] = np.minimum(count - places, self.widest)
        loops.design(self.modes, self.signals, self.prior, self.raw, self.white, self.widths)
        loops.whiten(self.y, self.signals, self.target)
        self.used = np.arange(self.widest) < self.widths[:, None]
        if not self.prior.drift:
            self.widths[first:] = places == 0

    def _regression(self) -> _Regression:
        self._fill()
        x = self.white[self.used]
        scales = np.ones(len(x))
        scales[1 - len(self.trends) :] = self.prior.drift > 0
        return self._solved(np.flatnonzero(self.used), x @ x.T, x @ self.target, scales)

    def _solved(self, columns: Ints, gram: Array, moments: Array, scales: Array) -> _Regression:
        matrix = gram * scales * scales[:, None]
        matrix.flat[:: len(matrix) + 1] = matrix.diagonal() * (1 + 1e-13) + 1
        root = dpotrf(matrix, lower=1)[0]
        along, total = dtrtrs(root, scales * moments, lower=1)[0], self.target @ self.target
        left = max(total - along @ along, 1e-12 * total, 1e-300)
        score = -np.log(root.diagonal()).sum() - self.rows / 2 * math.log(left)
        variance = float(left / max(self.rows - 3, 1))
        return _Regression(columns, gram, moments, scales, root, along, variance, score)

    def _rescaled(
        self, fit: _Regression, scales: Array, odds: float, **moved: object
    ) -> _Regression:
        """A Metropolis step to a prior under which only the columns' scales differ."""
        new = self._solved(fit.columns, fit.gram, fit.moments, scales)
        if -self.rng.exponential() > new.score - fit.score + odds:
            return fit
        self.prior = self.prior._replace(**moved)  # type: ignore[arg-type]
        return new

    def _move_delay(self, fit: _Regression) -> _Regression:
        before, stride, rng = self.prior, self.signals.stride, self.rng
        delays, j = before.delays.copy(), rng.integers(len(before.delays))
        delays[j] += round((2 * stride + 1) ** (rng.random() ** 2)) * (2 * rng.integers(2) - 1)
        if not self.reach[0, j] <= delays[j] <= self.reach[1, j]:
            return fit
        self.prior = before._replace(delays=delays)
        new = self._regression()
        old_cost, new_cost = (
            math.log(stride + d[j]) - 2 * (d[j] == 1) for d in (before.delays, delays)
        )
        if -rng.exponential() < new.score - fit.score + old_cost - new_cost:
            return new
        self.prior = before
        self._fill()
        return fit

    def _move_sizes(self, fit: _Regression) -> _Regression:
        """Each input's amplitude, and whether the record starts at rest."""
        blocks = fit.columns[: -len(self.trends)] // self.widest
        owner = np.concatenate([self.modes[blocks, INPUT], np.full(len(self.trends), -1)])
        for j, step in enumerate(0.5 * self.rng.normal(size=len(self.prior.levels))):
            levels = self.prior.levels.copy()
            odds = _normal_odds(levels[j], step, 2.5)
            levels[j] += step
            fit = self._rescaled(fit, fit.scales * np.exp(step * (owner == j)), odds, levels=levels)
        other = 1.0 if self.prior.transient == _AT_REST else _AT_REST
        transients = (owner >= 0) & (fit.columns % (self.widest // 2) > 0)
        scales = fit.scales * (other / self.prior.transient) ** transients
        return self._rescaled(fit, scales, 0.0, transient=other)

    def _move_drift(self, fit: _Regression) -> _Regression:
        now, step = self.prior.drift, self.rng.normal()
        if not now:
            drift, odds = math.exp(1.5 * step), math.log(_DRIFT_ODDS / 2)
        elif self.rng.random() < 0.5:
            drift, odds = 0.0, -math.log(_DRIFT_ODDS / 2)
        else:
            drift, odds = now * math.exp(step / 2), _normal_odds(math.log(now), step / 2, 1.5)
        scales = fit.scales.copy()
        scales[1 - len(self.trends) :] = drift / (now or 1.0)
        return self._rescaled(fit, scales, odds, drift=drift)

    def _draw_hyperparameters(self) -> None:
        """Those on which the data bear only through the modes: from a Beta, or on a grid."""
        rng, inputs = self.rng, len(self.prior.delays)
        modes = self.modes[inputs:]
        on = modes[:, KIND] != OFF
        counts, angles = on.reshape(inputs, -1).sum(axis=1), modes[modes[:, KIND] == PAIR, ANGLE]
        rates = _GRID - 1.5 - math.log(self.signals.stride)
        bands = np.exp(rates + 1)
        by_rate = _log_logistic((modes[on, RATE, None] - rates) / loops.RATE_SPREAD).sum(axis=0)
        by_band = np.log(loops.angle_density.py_func(angles[:, None], bands)).sum(axis=0)
        rate, band = np.argmax(
            rng.gumbel(size=(2, len(_GRID)))
            + np.array([by_rate, by_band])
            - (_GRID / 1.5) ** 2 / 2,
            axis=1,
        )
        self.prior = self.prior._replace(
            chances=np.clip(rng.beta(1 + counts, 1 + len(modes) // inputs - counts), 1e-3, 0.999),
            real=rng.beta(1 + on.sum() - len(angles), 2 + len(angles)),
            rate=float(rates[rate]),
            band=float(bands[band]),
        )

    def _draw(self, columns: Ints, mean: Array, deviation: Array) -> Draw:
        on = np.flatnonzero(self.widths[: len(self.modes)] * (1 - self.modes[:, loops.IDLE]))
        modes, first = self.modes[on], on * self.widest
        inputs, is_tap = modes[:, INPUT].astype(np.int64), modes[:, KIND] == TAP
        poles = np.exp(-np.exp(modes[:, RATE]) + 1j * modes[:, ANGLE]) * ~is_tap
        sizes = np.exp(self.prior.levels[inputs] + modes[:, SIZE])
        sizes *= loops.residue_scale.py_func(poles, self.signals.stride, self.prior.slowest)
        values = np.zeros((2, self.used.size))
        values[:, columns] = mean, deviation
        residues = sizes * (values[:, first] - 1j * values[:, first + self.widest // 2])
        return Draw(inputs, self.prior.delays[inputs] - is_tap, poles, *residues)


def _log_logistic(x: Array) -> Array:
    return -np.abs(x) - 2 * np.log1p(np.exp(-np.abs(x)))


def _normal_odds(value: float, step: float, spread: float) -> float:
    return (value**2 - (value + step) ** 2) / (2 * spread**2)
