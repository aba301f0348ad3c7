"""The weighted average of models, and the lowest order that the data can't tell from it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from regsysid._types import Array, Complex, Ints
from regsysid.data.record import Record
from regsysid.dynamics.balancing import Balanced
from regsysid.dynamics.statespace import StateSpace, parallel
from regsysid.models.uncertainty import Bands, Spread

_ALLOWED, _MANY = 0.5, 55
"""What the reduction may add to the error, in what one more estimated parameter would add."""
_VAGUE, _MISSED = 0.02, 0.05
"""Past these shares of the response's energy and of the errors', variance allows no more change."""
_ROUNDING = 1e-18


def average(sources: Sequence[Spread]) -> StateSpace:
    """The sum of the estimates' G, each output by its weight."""
    parts = []
    for source in sources:
        plant, weight = source.system.plant(), np.asarray(source.weight)[:, :1]
        parts.append(replace(plant, C=weight * plant.C, D=weight * plant.D))
    balanced = Balanced(parallel(parts))
    return balanced.truncated(balanced.kept.order + int(np.sum(balanced.hankel > 1e-11)))


def simplest(
    system: StateSpace,
    sources: Sequence[Spread],
    record: Record,
    delays: Sequence[Ints],
    missed: Array,
    nonlinear: bool = False,
) -> StateSpace:
    """The system with its dead times taken out, and cut to the lowest order that loses nothing.

    The loss is the squared change of G over its variance, summed over frequencies in four ways:
    evenly, as the record's inputs weigh them, as a step does, and by their precision. For a model
    with p parameters a channel, it may be ``_ALLOWED``/p. As p nears ``_MANY`` it rises again:
    so many states only keep the chance details of each estimate.

    Args:
        system: The average.
        sources: The estimates that give its variance.
        record: What they were fitted to.
        delays: Guesses of each input's first lag. At each order, the longest that will do is taken.
        missed: The variance of what the system leaves unexplained in each output.
        nonlinear: Whether that is distortion, which doesn't average out as the estimates assume.
    """
    bands, (outputs, inputs) = Bands(system, tuple(sources)), system.shape
    z, target, weights = _weights(bands, record, _MISSED * missed[:, None], nonlinear)
    guesses = {
        tuple(np.maximum(each, system.lags)) for each in (*delays, system.lags + 1, system.lags)
    }
    forms = [
        Balanced(_advanced(system, np.array(each)))
        for each in sorted(guesses, key=lambda g: (sum(g), g))
    ]
    kept, highest = forms[0].kept.order, forms[0].order

    @cache
    def fitted(order: int) -> StateSpace | None:
        parameters = 1 + order * (inputs + outputs) / (inputs * outputs)
        allowed = _ALLOWED * max(1 / parameters, (parameters / _MANY) ** 2)
        for form in reversed(forms):
            small, loss = _matched(form.truncated(order), kept, z, target, weights)
            if loss.mean() <= allowed and loss.max() <= 2 * allowed:
                return small
        return small if order == highest else None

    low, high = kept, max(kept, 1)
    while high < highest and not fitted(high):
        low, high = high + 1, 2 * high
    orders = range(low, min(high, highest))
    found = fitted(low + bisect_left(orders, True, key=lambda order: bool(fitted(order))))
    assert found
    return found


def _weights(
    bands: Bands, record: Record, doubt: Array, nonlinear: bool
) -> tuple[Complex, Complex, Array]:
    """Points just outside the unit circle, G there, and the weights of its squared errors."""
    count, (_, inputs) = len(record), bands.system.shape
    poles = bands.system.realize().poles
    sharp = poles[(poles.imag > 0) & (abs(poles) > 0.97)]
    peaks = np.angle(sharp) + np.outer([-1, 0, 1], 1 - abs(sharp) + 1 / count)
    spread = np.linspace(0, np.pi, 100 + len(poles)), np.geomspace(1 / count, 0.5, 40)
    angles = np.unique(np.clip(np.concatenate([*spread, peaks.ravel()]), 0, np.pi))
    edges = np.concatenate([[0], (angles[1:] + angles[:-1]) / 2, [np.pi]])
    z = np.exp(0.2 / count + 1j * angles) + (abs(poles).max(initial=0) >= 1) / count

    power = np.cumsum(np.abs(np.fft.rfft(record.u, axis=0)) ** 2, axis=0)
    power /= power[-1]
    places = np.linspace(0, np.pi, len(power))
    excited = np.diff([np.interp(edges, places, column) for column in power.T]).T
    even = np.diff(edges)[:, None] * np.ones(inputs)
    step = even / (angles[:, None] + 10 / count) ** 2
    value = bands.system.frequency(z)[..., :inputs]
    floor = (doubt / inputs if nonlinear else 0.0) + _ROUNDING
    variance = np.sum(np.square(bands.frequency(z, value, slice(inputs))), axis=0) + floor
    ways = np.array([even, excited, step, even])[:, :, None] + 0 * variance
    ways[-1] /= variance
    totals = np.sum(ways * variance, axis=(1, 3), keepdims=True)
    most = _VAGUE * np.sum(ways * (abs(value) ** 2 + floor), axis=(1, 3), keepdims=True)
    most[1], most[-1] = doubt, np.inf
    totals = np.minimum(totals, most + _ROUNDING)
    return z, value, np.mean(ways / totals, axis=0)


def _advanced(system: StateSpace, firsts: Ints) -> StateSpace:
    """The system without the coefficients that come before each input's first lag."""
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
