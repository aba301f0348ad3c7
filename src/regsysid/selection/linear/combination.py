"""The weighted average of models, and the lowest order that the data can't tell from it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from regsysid._types import Array, Complex
from regsysid.data.record import Record
from regsysid.dynamics.balancing import Balanced
from regsysid.dynamics.statespace import StateSpace, parallel
from regsysid.models.uncertainty import Bands, Spread

_ALLOWED = 0.6
"""What the reduction may add to the error, in what one more estimated parameter would add."""
_ROUNDING = 1e-18


def average(sources: Sequence[Spread]) -> StateSpace:
    """The sum of the estimates' G, each output by its weight."""
    parts = []
    for source in sources:
        plant, weight = source.system.plant(), np.asarray(source.weight)[:, :1]
        parts.append(replace(plant, C=weight * plant.C, D=weight * plant.D))
    return parallel(parts)


def simplest(system: StateSpace, sources: Sequence[Spread], record: Record) -> StateSpace:
    """The system with its dead times taken out, and cut to the lowest order that loses nothing.

    The loss is the squared change of G over its variance, summed over frequencies in three ways:
    evenly, as the record's inputs weigh them, and as a step does. For a model with p parameters a
    channel, it may be ``_ALLOWED``/p.
    """
    balanced = Balanced(system)
    whole = balanced.truncated(balanced.order)
    bands, (outputs, inputs) = Bands(whole, tuple(sources)), system.shape
    z, weights = _weights(bands, record)
    target = whole.frequency(z)[..., :inputs]
    balanced = Balanced(_advanced(whole, bands))

    @cache
    def fitted(order: int) -> tuple[StateSpace, bool]:
        small, loss = _matched(balanced.truncated(order), balanced.kept.order, z, target, weights)
        parameters = 1 + order * (inputs + outputs) / (inputs * outputs)
        return small, bool(
            loss.mean() <= _ALLOWED / parameters and loss.max() <= 2 * _ALLOWED / parameters
        )

    low, high = balanced.kept.order, max(balanced.kept.order, 1)
    while high < balanced.order and not fitted(high)[1]:
        low, high = high + 1, 2 * high
    orders = range(low, min(high, balanced.order))
    return fitted(low + bisect_left(orders, True, key=lambda order: fitted(order)[1]))[0]


def _weights(bands: Bands, record: Record) -> tuple[Complex, Array]:
    """Points just outside the unit circle, and the weight of each channel's squared error there."""
    count, (_, inputs) = len(record), bands.system.shape
    poles = bands.system.realize().poles
    sharp = poles[(poles.imag > 0) & (abs(poles) > 0.97)]
    peaks = np.angle(sharp) + np.outer([-1, 0, 1], 1 - abs(sharp) + 1 / count)
    spread = np.linspace(0, np.pi, 100 + len(poles)), np.geomspace(1 / count, 0.5, 40)
    angles = np.unique(np.clip(np.concatenate([*spread, peaks.ravel()]), 0, np.pi))
    edges = np.concatenate([[0], (angles[1:] + angles[:-1]) / 2, [np.pi]])
    z = np.exp(0.2 / count + 1j * angles) + (abs(poles).max(initial=0) >= 1) / count

    power = np.cumsum(np.abs(np.fft.rfft(record.u, axis=0)) ** 2, axis=0)
    places = np.linspace(0, np.pi, len(power))
    excited = np.diff([np.interp(edges, places, column) for column in power.T]).T
    even = np.diff(edges)[:, None] * np.ones(inputs)
    step = even / (angles[:, None] + 10 / count) ** 2
    value = bands.system.frequency(z)[..., :inputs]
    variance = np.sum(np.square(bands.frequency(z, value, slice(inputs))), axis=0) + _ROUNDING
    ways = np.array([even, excited, step])[:, :, None]
    return z, np.mean(ways / np.sum(ways * variance, axis=(1, 3), keepdims=True), axis=0)


def _advanced(system: StateSpace, bands: Bands) -> StateSpace:
    """The system without the first coefficients of each input, as far as they are negligible."""
    count, inputs = system.memory(int(system.lags.max()) + system.order + 50), system.shape[1]
    squares = system.impulse(count) ** 2
    variance = bands.impulse(count, slice(inputs), summed=False) ** 2 + _ROUNDING
    small = (squares < 0.5 * variance) & (squares < 0.05 * squares.max(axis=0) + _ROUNDING)
    dropped = np.cumsum(squares, axis=0) < 0.03 * variance.sum(axis=0)
    firsts = (small & dropped).all(axis=1).argmin(axis=0)
    lags, B = np.maximum(firsts - 1, system.lags), system.B.copy()
    for j, extra in enumerate(lags - system.lags):
        B[:, j] = np.linalg.matrix_power(system.A, extra) @ B[:, j]
    return replace(system, B=B, D=system.D * (firsts <= system.lags), lags=lags)


def _matched(
    system: StateSpace, kept: int, z: Complex, target: Complex, weights: Array
) -> tuple[StateSpace, Array]:
    """The system with the C that comes nearest to the target, and each output's loss.

    The columns of the first ``kept`` states stay, since the noise model depends on them.
    """
    inputs = system.shape[1]
    gap = target - system.frequency(z)[..., :inputs]
    states = system.states(z)[:, kept:, :inputs] * z[:, None, None] ** -system.lags
    C, losses = system.C.copy(), []
    for i, roots in enumerate(np.sqrt(weights).transpose(1, 0, 2)):
        rows = (states.transpose(1, 0, 2) * roots).reshape(-1, roots.size).copy().view(float)
        wanted = (gap[:, i] * roots).ravel().view(float)
        change = np.linalg.lstsq(rows.T, wanted, rcond=1e-10)[0]
        C[i, kept:] += change
        losses.append(np.sum((wanted - change @ rows) ** 2))
    return replace(system, C=C), np.array(losses)
