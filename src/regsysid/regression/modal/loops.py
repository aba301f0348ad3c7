"""The compiled part of the chain: a mode's regressors, and a sweep of moves over all modes.

A mode is a row of numbers: its input, its kind, the log of its decay rate, its angle, the log of
its amplitude, and whether it is idle: a disturbance that rings by itself, which no input drives.
Its regressors are scaled so that their coefficients have the noise's variance beforehand. Those
and the noise variance are integrated out, which leaves the score
−½·ln det(I + XᵀX) − ½·rows·ln(yᵀy − yᵀX(I + XᵀX)⁻¹Xᵀy).
"""

import cmath
import math
from typing import Any, NamedTuple

import numpy as np

from regsysid._compiled import FLOOR, summing
from regsysid._types import Array, Ints

INPUT, KIND, RATE, ANGLE, SIZE, IDLE = range(6)
OFF, REAL, PAIR, TAP = range(4)
"""The kinds. A tap is the one coefficient just before the delay: a fraction of it, or D."""
RATE_SPREAD, SIZE_SPREAD = 0.6, 0.3
"""The scales of the logistic priors on a mode's log rate and log amplitude."""
DRAWS = 9
"""Uniform numbers that a move takes."""
_TAP_CHANCE, _IDLE_CHANCE = 0.2, 0.05
_ANYWHERE = 0.1
SHARPER = 3.0
"""A mode that oscillates within the record may have a log decay rate this far under the least."""
_SLOW, _FASTEST = 0.1, 2.0


class Signals(NamedTuple):
    """The inputs, and how the rows of the regression are made from signals.

    Attributes:
        u: (inputs, samples), each experiment led by the level at which it is taken to have rested.
        starts: The sample of each experiment's first row.
        bounds: The row at which each experiment begins, and the last one ends.
        stride: The samples from one row to the next.
        weight: Of each row.
        filters: Row k whitens the noise from its last k values.
    """

    u: Array
    starts: Ints
    bounds: Ints
    stride: int
    weight: Array
    filters: Array


class Prior(NamedTuple):
    """The hyperparameters of the modes.

    Attributes:
        delays: Of each input, in samples, from 1.
        levels: The log of each input's typical amplitude, in noise deviations.
        chances: That a mode of each input is on.
        transient: The size of the state at the start, relative to a mode's usual one.
        drift: The size of the wandering of the level, in noise deviations; 0 for none.
        real: The chance that a pole is real.
        rate: The typical log decay rate.
        band: The scale of the half-logistic prior on angles.
        slowest: The least log decay rate.
        earliest: The least lag at which an input may act.
    """

    delays: Ints
    levels: Array
    chances: Array
    transient: float
    drift: float
    real: float
    rate: float
    band: float
    slowest: float
    earliest: int


@summing
def residue_scale(pole: Any, stride: int, slowest: float) -> Any:
    """Gives all modes like energy, but slow ones like gain, and those near the slowest less.

    Else a slow mode could hide in the noise with a gain that dwarfs the plant's.
    """
    near = np.abs(1 - pole)
    taper = np.minimum(near * stride / _SLOW, 1.0) * np.minimum(near / (10 * np.exp(slowest)), 1.0)
    return np.sqrt((1 - np.abs(pole) ** 2) * taper)


@summing
def regressors(mode: Array, signals: Signals, prior: Prior, out: Array) -> int:
    """Write a mode's columns as rows of ``out``, and count them.

    First come the real parts of its response to the input and of its transient in each experiment,
    and for a pair then their imaginary parts.
    """
    j, kind, stride, bounds = int(mode[INPUT]), int(mode[KIND]), signals.stride, signals.bounds
    if kind == OFF or (kind == TAP and prior.delays[j] <= prior.earliest):
        return 0
    half, u, delay = len(bounds), signals.u[j], prior.delays[j] - (kind == TAP)
    pole = cmath.exp(complex(-math.exp(mode[RATE]), mode[ANGLE])) * (kind != TAP)
    amplitude = math.exp(prior.levels[j] + mode[SIZE])
    size = amplitude * residue_scale(pole, stride, prior.slowest) * (1 - mode[IDLE])
    powers, leap, energy = np.empty((2, stride)), 1 + 0j, 0.0
    for k in range(stride):
        powers[0, stride - 1 - k], powers[1, stride - 1 - k] = size * leap.real, size * leap.imag
        leap *= pole
    for e in range(half - 1):
        at = signals.starts[e] - delay - stride + 1
        state = size * u[at - 1] / (1 - pole)
        for t in range(bounds[e], bounds[e + 1]):
            real, imaginary = powers[0, 0] * u[np.uint64(at)], powers[1, 0] * u[np.uint64(at)]
            for k in range(1, stride):
                real += powers[0, k] * u[np.uint64(at + k)]
                imaginary += powers[1, k] * u[np.uint64(at + k)]
            state = leap * state + complex(real + FLOOR, imaginary + FLOOR)
            out[0, np.uint64(t)], out[half, np.uint64(t)] = state.real, state.imag
            energy += state.real**2 + state.imag**2
            at += stride
    for e in range(half - 1):
        state = prior.transient * (amplitude if mode[IDLE] else math.sqrt(energy / bounds[-1])) + 0j
        for t in range(bounds[-1]):
            out[1 + e, t] = out[half + 1 + e, t] = 0.0
        for t in range(bounds[e], bounds[e + 1]):
            out[1 + e, t], out[half + 1 + e, t] = state.real, state.imag
            if (t - bounds[e] + 1) * stride >= delay:
                state *= leap
            if state.real**2 + state.imag**2 < 1e-8:
                break
    return 1 if kind == TAP else half * kind


@summing
def whiten(raw: Array, signals: Signals, out: Array) -> None:
    """Filter one column by the inverse of the noise model, and weigh it."""
    filters, bounds, order = signals.filters, signals.bounds, len(signals.filters) - 1
    for e in range(len(bounds) - 1):
        x, y = raw[bounds[e] : bounds[e + 1]], out[bounds[e] : bounds[e + 1]]
        for t in range(len(x)):
            y[t] = x[t]
        for k in range(1, min(order, len(x)) + 1):
            late, early, coefficient = y[order:], x[order - k :], filters[order, k]
            for t in range(len(late)):
                late[t] += coefficient * early[t]
        for t in range(min(order, len(x))):
            y[t] = 0.0
            for k in range(t + 1):
                y[t] += filters[t, k] * x[t - k]
    for t in range(len(out)):
        out[t] *= signals.weight[t]


@summing
def design(
    modes: Array, signals: Signals, prior: Prior, raw: Array, white: Array, widths: Ints
) -> None:
    """Fill in each mode's columns and their number, and whiten (blocks, widest, rows) of them."""
    for k in range(len(widths)):
        if k < len(modes):
            widths[k] = regressors(modes[k], signals, prior, raw[k])
        for c in range(widths[k]):
            whiten(raw[k, c], signals, white[k, c])


@summing
def _dot(a: Array, b: Array, count: int) -> float:
    total = 0.0
    for t in range(count):
        total += a[t] * b[t]
    return total


@summing
def _extend(root: Array, along: Array, first: int, last: int) -> tuple[float, float]:
    """Turn rows of XᵀX and Xᵀy into those of the Cholesky factor L of I + XᵀX, and of L⁻¹Xᵀy.

    Returns what they add to ln det L, and to the part of yᵀy that is explained.
    """
    log_determinant = explained = 0.0
    for i in range(first, last):
        row = root[i]
        for k in range(i):
            row[k] = (row[k] - _dot(row, root[k], k)) / root[k, k]
        row[i] = math.sqrt(1 + max(row[i] - _dot(row, row, i), 0.0))
        along[i] = (along[i] - _dot(row, along, i)) / row[i]
        log_determinant += math.log(row[i])
        explained += along[i] ** 2
    return log_determinant, explained


@summing
def _logit(uniform: float) -> float:
    return math.log((uniform + 1e-12) / (1 - uniform))


@summing
def angle_density(angle: Any, band: Any) -> Any:
    """Half-logistic up to π, but for a share that is even: modes may lie where no input reaches."""
    spread = np.cosh(np.minimum(angle / band, 100.0) / 2) ** 2
    return _ANYWHERE / np.pi + (1 - _ANYWHERE) / (2 * band * np.tanh(np.pi / 2 / band) * spread)


@summing
def _log_prior(mode: Array, prior: Prior) -> float:
    rate, size = (mode[RATE] - prior.rate) / RATE_SPREAD, mode[SIZE] / SIZE_SPREAD
    angle = angle_density(mode[ANGLE], prior.band)
    return math.log(angle) - 2 * math.log(math.cosh(rate / 2) * math.cosh(size / 2))


@summing
def _propose(old: Array, new: Array, is_tap: bool, prior: Prior, draws: Array) -> float:
    """Write a proposal, and return the log of its odds apart from the data; −inf for none."""
    for i in range(len(old)):
        new[i] = old[i]
    chance = _TAP_CHANCE if is_tap else prior.chances[int(old[INPUT])]
    birth = math.log(0.15 * chance / (1 - chance))
    if old[KIND] != OFF and draws[0] < 0.15:
        new[KIND] = OFF
        return -birth
    if old[KIND] != OFF and draws[0] < 0.2 and not is_tap:
        new[IDLE] = 1 - old[IDLE]
        return (new[IDLE] - old[IDLE]) * _logit(_IDLE_CHANCE)
    if old[KIND] == OFF or draws[0] < 0.38:
        anew = old[KIND] == OFF or draws[1] < 0.5
        new[SIZE] = SIZE_SPREAD * _logit(draws[2])
        if is_tap:
            new[KIND] = TAP
        else:
            new[KIND] = REAL if draws[3] < prior.real else PAIR
            new[IDLE] = draws[7] < _IDLE_CHANCE
            widest = math.tanh(math.pi / 2 / prior.band)
            angle = 2 * prior.band * math.atanh(draws[4] * widest)
            new[ANGLE] = (math.pi * draws[4] if draws[6] < _ANYWHERE else angle) * (
                new[KIND] == PAIR
            )
            new[RATE] = prior.rate + RATE_SPREAD * _logit(draws[5]) if anew else old[RATE]
        odds = birth if old[KIND] == OFF else 0.0
    else:
        step = math.exp(-5 * draws[1] ** 2)
        new[SIZE] += 0.3 * _logit(draws[2]) * (draws[3] < 0.5)
        new[RATE] += 0.5 * step * _logit(draws[4]) * (not is_tap)
        turn = 0.5 * step * _logit(draws[5]) * math.exp((old[RATE] + new[RATE]) / 2)
        angle = (old[ANGLE] + turn + math.pi) % (2 * math.pi) - math.pi
        new[ANGLE] = abs(angle) * (old[KIND] == PAIR)
        odds = _log_prior(new, prior) - _log_prior(old, prior)
    least = prior.slowest - SHARPER * (new[ANGLE] > 10 * math.exp(prior.slowest))
    return odds if is_tap or least < new[RATE] < _FASTEST else -math.inf


@summing
def sweep(
    modes: Array,
    signals: Signals,
    prior: Prior,
    white: Array,
    widths: Ints,
    y: Array,
    draws: Array,
) -> None:
    """Try (modes, moves, DRAWS) Metropolis moves: births, deaths, fresh draws and random steps.

    ``white`` and ``widths`` hold the modes' columns, and after them blocks that never move. The
    first modes are the taps, one an input. The other blocks are factored once for all of a mode's
    moves, so that a move costs only its own columns.
    """
    blocks, widest, rows = white.shape
    columns, size = white.reshape(blocks * widest, rows), blocks * widest
    gram, moments = np.empty((size, size)), np.empty(size)
    root, along, others = np.empty((size, size)), np.empty(size), np.empty(size, np.int64)
    raw, trial, proposal = np.empty((widest, rows)), np.empty((widest, rows)), modes[0].copy()
    total, count = _dot(y, y, rows), _dot(signals.weight, signals.weight, rows)
    stale = np.ones(blocks, np.int64)
    for k in range(len(modes)):
        n = 0
        for block in range(blocks):
            for c in range(block * widest, block * widest + widths[block] * (block != k)):
                others[n] = c
                if stale[block]:
                    moments[c] = _dot(columns[c], y, rows)
                for i in range(n + 1):
                    if stale[block] or stale[others[i] // widest]:
                        gram[c, others[i]] = _dot(columns[c], columns[others[i]], rows)
                    root[n, i] = gram[c, others[i]]
                along[n] = moments[c]
                n += 1
        for block in range(blocks):
            stale[block] = block == k
        left = total - _extend(root, along, 0, n)[1]
        score = -math.inf
        for move in range(-1, draws.shape[1] if k >= len(prior.delays) else 1):
            odds, width, tried = 0.0, widths[k], white[k]
            if move >= 0:
                odds = _propose(modes[k], proposal, k < len(prior.delays), prior, draws[k, move])
                if odds == -math.inf:
                    continue
                width, tried = regressors(proposal, signals, prior, raw), trial
            for c in range(width):
                if move >= 0:
                    whiten(raw[c], signals, tried[c])
                for i in range(n + c + 1):
                    other = columns[others[i]] if i < n else tried[i - n]
                    root[n + c, i] = _dot(tried[c], other, rows)
                along[n + c] = _dot(tried[c], y, rows)
            log_determinant, explained = _extend(root, along, n, n + width)
            new = -log_determinant - count / 2 * math.log(max(left - explained, 1e-12 * total))
            if move < 0:
                score = new
            elif math.log(draws[k, move, DRAWS - 1] + 1e-300) < new - score + odds:
                score, widths[k] = new, width
                for i in range(len(proposal)):
                    modes[k, i] = proposal[i]
                for c in range(width):
                    for t in range(rows):
                        white[k, c, t] = trial[c, t]
