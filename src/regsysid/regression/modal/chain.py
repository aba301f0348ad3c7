"""The Markov chain over modes, delays, hyperparameters, drift and noise, for one output."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from regsysid._types import Array, Complex, Ints
from regsysid.regression.modal import loops
from regsysid.regression.modal.loops import ANGLE, INPUT, KIND, OFF, PAIR, RATE, REAL, TAP
from regsysid.regression.modal.noise import draw_filters

_MOVES = 6
_WAVES = 6
"""Cosines that stand for a wandering level, beside a ramp."""
_GRID = np.linspace(-3, 3, 61)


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


class _Fit(NamedTuple):
    score: float
    root: Array
    along: Array
    variance: float


class Chain:
    """The state of the sampler.

    Args:
        signals: The inputs and the rows.
        y: The output in those rows.
        delays: Where each input's delay starts.
        poles: Where each input's poles start; one of a conjugate pair stands for both.
        earliest: The least lag at which an input may act.
        seed: Of the random moves.
    """

    def __init__(
        self,
        signals: loops.Signals,
        y: Array,
        delays: Ints,
        poles: Sequence[Complex],
        earliest: int,
        seed: int,
    ) -> None:
        self.signals, self.y, self.rng = signals, y, np.random.default_rng(seed)
        inputs, rows, half = len(delays), len(y), len(signals.bounds)
        self.slots = max(12 // inputs + 2 * (inputs > 1), 4, *map(len, poles))
        self.pace = -1.5 - math.log(signals.stride)
        slowest = math.log(1.5 / (signals.stride * np.diff(signals.bounds).max()))
        self.modes = np.zeros((inputs * (1 + self.slots), 5))
        self.modes[:, INPUT] = np.r_[:inputs, np.repeat(np.arange(inputs), self.slots)]
        for j, given in enumerate(poles):
            at = self.modes[inputs + j * self.slots :][: len(given)]
            at[:, ANGLE] = np.abs(np.angle(given))
            at[:, KIND] = np.where(at[:, ANGLE] > 0, PAIR, REAL)
            at[:, RATE] = np.log(
                -np.log(np.clip(np.abs(given), 0.01, np.exp(-np.exp(slowest + 0.01))))
            )
        self.prior = loops.Prior(
            delays,
            np.zeros(inputs),
            np.full(inputs, 0.5),
            1.0,
            0.3,
            self.pace,
            1.0,
            slowest,
            earliest,
        )
        self.reach = np.ones(inputs), np.full(inputs, signals.starts[0] - signals.stride - 1)

        time = (np.arange(rows) + 0.5) / rows
        waves = np.arange(1, _WAVES + 1)[:, None]
        self.trends = np.vstack([np.ones(rows), 6 * time - 3, np.cos(np.pi * waves * time) / waves])
        self.drift = -math.inf
        blocks = len(self.modes) - (-len(self.trends) // (2 * half))
        self.raw, self.white = np.zeros((2, blocks, 2 * half, rows))
        self.widths, self.target = np.zeros(blocks, np.int64), np.empty(rows)
        self.fixed = 2 * half * len(self.modes)

    def step(self) -> Draw:
        """Move every part once."""
        self._draw_hyperparameters()
        columns, gram, moments = self._design()
        fit = self._move_delay(self._fit(gram, moments))
        if fit:
            columns, gram, moments = fit
        fit, scales = self._move_scales(columns, gram, moments)
        shocks = math.sqrt(fit.variance) * self.rng.normal(size=len(columns))
        mean, deviation = dtrtrs(fit.root, np.c_[fit.along, shocks], lower=1, trans=1)[0].T
        draw = self._draw(columns, mean, deviation)

        noise = self.y - ((mean + deviation) * scales) @ self.raw.reshape(-1, len(self.y))[columns]
        weight = self.signals.weight
        filters = draw_filters(noise, weight, min(int(weight @ weight) // 10, 30), self.rng)
        self.signals = self.signals._replace(filters=filters)
        self._fill()
        draws = self.rng.random((len(self.modes), _MOVES, loops.DRAWS))
        loops.sweep(
            self.modes, self.signals, self.prior, self.white, self.widths, self.target, draws
        )
        return draw

    def _fill(self) -> None:
        loops.design(self.modes, self.signals, self.prior, self.raw, self.white, self.widths)
        raw, white = (x.reshape(-1, len(self.y))[self.fixed :] for x in (self.raw, self.white))
        raw[: len(self.trends)] = self.trends * math.exp(
            max(self.drift, -99) if self.drift > -math.inf else 0
        )
        raw[0] = 30 * math.exp(max(self.prior.levels.max(), 0) - self.prior.rate / 2)
        for k in range(len(self.trends)):
            loops.whiten(raw[k], self.signals, white[k])
        loops.whiten(self.y, self.signals, self.target)
        widest, count = self.raw.shape[1], len(self.trends) if self.drift > -math.inf else 1
        self.widths[len(self.modes) :] = np.clip(
            np.arange(count, count - len(raw), -widest), 0, widest
        )

    def _design(self) -> tuple[Ints, Array, Array]:
        self._fill()
        used = np.arange(self.raw.shape[1]) < self.widths[:, None]
        used.ravel()[self.fixed : self.fixed + len(self.trends)] = True
        columns = np.flatnonzero(used)
        x = self.white[used]
        return columns, x @ x.T, x @ self.target

    def _fit(self, gram: Array, moments: Array, scales: Array | None = None) -> _Fit:
        if scales is None:
            scales = np.ones(len(moments))
            scales[1 - len(self.trends) :] = self.drift > -math.inf
        matrix = gram * scales * scales[:, None]
        matrix.flat[:: len(matrix) + 1] = matrix.diagonal() * (1 + 1e-13) + 1
        root = dpotrf(matrix, lower=1)[0]
        along = dtrtrs(root, scales * moments, lower=1)[0]
        total, count = self.target @ self.target, self.signals.weight @ self.signals.weight
        left = max(total - along @ along, 1e-12 * total)
        score = -np.log(root.diagonal()).sum() - count / 2 * math.log(left)
        return _Fit(score, root, along, left / max(count - 3, 1))

    def _accepts(self, gain: float) -> bool:
        return -self.rng.exponential() < gain

    def _move_delay(self, fit: _Fit) -> tuple[Ints, Array, Array] | None:
        before, j = self.prior, self.rng.integers(len(self.prior.delays))
        jump = round((2 * self.signals.stride + 1) ** (self.rng.random() ** 2))
        delays = before.delays.copy()
        delays[j] += jump if self.rng.random() < 0.5 else -jump
        if not self.reach[0][j] <= delays[j] <= self.reach[1][j]:
            return None
        self.prior = before._replace(delays=delays)
        design = self._design()
        odds = _delay_odds(delays[j], self.signals.stride) - _delay_odds(
            before.delays[j], self.signals.stride
        )
        if self._accepts(self._fit(*design[1:]).score - fit.score + odds):
            return design
        self.prior = before
        self._fill()
        return None

    def _move_scales(self, columns: Ints, gram: Array, moments: Array) -> tuple[_Fit, Array]:
        prior, rng, widest = self.prior, self.rng, self.raw.shape[1]
        is_mode = columns < self.fixed
        owner = np.where(
            is_mode, self.modes[np.minimum(columns // widest, len(self.modes) - 1), INPUT], -1
        )
        scales, drifting = np.ones(len(columns)), slice(1 - len(self.trends), None)
        scales[drifting] = self.drift > -math.inf
        fit = self._fit(gram, moments, scales)

        def accepted(trial: Array, odds: float) -> bool:
            nonlocal fit, scales
            new = self._fit(gram, moments, trial)
            if good := self._accepts(new.score - fit.score + odds):
                fit, scales = new, trial
            return good

        levels = prior.levels.copy()
        for j in range(len(levels)):
            step = 0.5 * rng.normal()
            if accepted(scales * np.exp(step * (owner == j)), _normal_odds(levels[j], step, 2.5)):
                levels[j] += step
        transient = prior.transient
        new = 1.0 if transient < 1 else 0.01
        if accepted(scales * (new / transient) ** (is_mode & (columns % (widest // 2) > 0)), 0.0):
            transient = new
        now = self.drift if self.drift > -math.inf else 0.0
        if self.drift == -math.inf or rng.random() < 0.5:
            drift = 1.5 * rng.normal() if self.drift == -math.inf else -math.inf
            odds = math.log(0.1 / 2) * (1 if self.drift == -math.inf else -1)
        else:
            drift = self.drift + 0.5 * rng.normal()
            odds = _normal_odds(self.drift, drift - self.drift, 1.5)
        trial = scales.copy()
        trial[drifting] = math.exp(drift - now)
        if accepted(trial, odds):
            self.drift = drift
        self.prior = prior._replace(levels=levels, transient=transient)
        return fit, scales

    def _draw_hyperparameters(self) -> None:
        rng, inputs = self.rng, len(self.prior.delays)
        modes = self.modes[inputs:]
        on = modes[:, KIND] != OFF
        counts = on.reshape(inputs, -1).sum(axis=1)
        angles = modes[modes[:, KIND] == PAIR, ANGLE]
        rates = self.pace + 2 * _GRID
        bands = np.exp(self.pace + 1 + 2 * _GRID)
        prior = -((2 * _GRID / 1.5) ** 2) / 2
        by_rate = _log_logistic((modes[on, RATE, None] - rates) / loops.RATE_SPREAD).sum(axis=0)
        by_band = _log_logistic(angles[:, None] / bands).sum(axis=0)
        by_band -= len(angles) * np.log(bands * np.tanh(np.pi / 2 / bands))
        noise = rng.gumbel(size=(2, len(_GRID)))
        self.prior = self.prior._replace(
            chances=np.clip(rng.beta(1 + counts, 1 + self.slots - counts), 1e-3, 1 - 1e-3),
            real=rng.beta(1 + on.sum() - len(angles), 2 + len(angles)),
            rate=float(rates[np.argmax(prior + by_rate + noise[0])]),
            band=float(bands[np.argmax(prior + by_band + noise[1])]),
        )

    def _draw(self, columns: Ints, mean: Array, deviation: Array) -> Draw:
        on = np.flatnonzero(self.widths[: len(self.modes)])
        modes, widest = self.modes[on], self.raw.shape[1]
        inputs, is_tap = modes[:, INPUT].astype(np.int64), modes[:, KIND] == TAP
        poles = np.exp(-np.exp(modes[:, RATE]) + 1j * modes[:, ANGLE]) * ~is_tap
        sizes = np.exp(self.prior.levels[inputs] + modes[:, loops.SIZE]) * np.sqrt(
            1 - abs(poles) ** 2
        )
        values = np.zeros((2, self.raw.shape[0] * widest))
        values[:, columns] = mean, deviation
        residues = sizes * (values[:, on * widest] - 1j * values[:, on * widest + widest // 2])
        return Draw(inputs, self.prior.delays[inputs] - is_tap, poles, *residues)


def _log_logistic(x: Array) -> Array:
    return -np.abs(x) - 2 * np.log1p(np.exp(-np.abs(x)))


def _normal_odds(value: float, step: float, spread: float) -> float:
    return (value**2 - (value + step) ** 2) / (2 * spread**2)


def _delay_odds(delay: int, stride: int) -> float:
    return 2.0 * (delay == 1) - math.log(stride + delay)
