"""Simulated nonlinear systems: the family that the default kernel was designed on, and others.

A system is a function from an input to its noise-free output, with the lags that it needs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter


class System(NamedTuple):
    """A response to inputs, and the orders of its true regressors."""

    respond: Callable
    na: int
    nb: int


def past(u, count):
    """Columns u(t−1), …, u(t−count), with zeros before the start."""
    return np.column_stack([np.r_[np.zeros(lag), u[:-lag]] for lag in range(1, count + 1)])


def response(rng, count):
    """The impulse response of a random second-order filter, of unit norm."""
    pole = rng.uniform(0.3, 0.85) * np.exp(1j * np.pi * rng.uniform() ** 2)
    values = lfilter(rng.normal(size=2), np.poly([pole, pole.conjugate()]), np.eye(count)[0])
    return values / np.linalg.norm(values)


def recursive(step):
    """The system y(t) = step(y(t−1), y(t−2), u(t−1), u(t−2))."""

    def respond(u):
        y = np.zeros(len(u))
        for t in range(2, len(u)):
            y[t] = step(y[t - 1], y[t - 2], u[t - 1], u[t - 2])
        return y

    return System(respond, 2, 2)


def linear(rng, nb):
    weights = response(rng, nb)
    return System(lambda u: past(u, nb) @ weights, 0, nb)


def sparse_volterra(rng, nb):
    weights = response(rng, nb)
    odds = np.abs(weights) / np.abs(weights).sum()
    products = [rng.choice(nb, rng.choice([2, 2, 3]), p=odds) for _ in range(rng.integers(1, 6))]
    gains = [0.6 * rng.normal() / (len(lags) - 1) for lags in products]

    def respond(u):
        x = past(u, nb)
        terms = np.column_stack([x[:, lags].prod(axis=1) for lags in products])
        return x @ weights + terms @ gains

    return System(respond, 0, nb)


def network(rng, nb):
    inner = np.column_stack([response(rng, nb) for _ in range(3)]) * rng.uniform(0.5, 2, 3)
    bias, outer = rng.normal(size=(2, 3))
    return System(lambda u: np.tanh(past(u, nb) @ inner + bias) @ outer, 0, nb)


def additive(rng, nb):
    weights, phases = response(rng, nb), rng.uniform(0, 2 * np.pi, nb)
    speeds = rng.uniform(0.3, 2, nb)
    return System(lambda u: np.sin(past(u, nb) * speeds + phases) @ weights, 0, nb)


def scheduled(rng, nb):
    first, second, schedule = (response(rng, nb) for _ in range(3))

    def respond(u):
        x = past(u, nb)
        return x @ first + (x @ second) * np.tanh(x @ schedule)

    return System(respond, 0, nb)


def bilinear(rng, _):
    a, b, c = rng.uniform(-0.6, 0.6), rng.normal(), rng.uniform(-0.35, 0.35)
    return recursive(lambda y1, y2, u1, u2: a * y1 - 0.1 * y2 + u1 + b * u2 + c * y1 * u1)


def rational(rng, _):
    a, b, c = rng.uniform(0.5, 2), rng.uniform(-1, 1), rng.uniform(-0.5, 0.5)
    return recursive(lambda y1, y2, u1, u2: y1 * (a + b * y2) / (1 + y1**2 + y2**2) + u1 + c * u2)


def pendulum(rng, _):
    damping, pull = rng.uniform(0.3, 0.7), rng.uniform(0.3, 0.8)
    return recursive(
        lambda y1, y2, u1, u2: y1 + damping * (y1 - y2) - pull * (0.7 * np.sin(y1) + 0.3 * y1) + u1
    )


DESIGN = (linear, sparse_volterra, network, additive, scheduled, bilinear, rational, pendulum)


def _static(rng):
    """A dead zone, a rectifier, a cubic or an exponential."""
    a = rng.uniform(0.3, 0.9)
    curves = [
        lambda v: np.sign(v) * np.maximum(np.abs(v) - a, 0),
        lambda v: np.maximum(v, (a - 0.6) * v),
        lambda v: v + 0.5 * a * v**2 + 0.2 * a * v**3,
        lambda v: np.exp(a * v),
    ]
    return curves[rng.integers(len(curves))]


def saturating(rng, nb):
    """A saturating actuator, a filter and a saturating sensor."""
    weights, (first, second) = response(rng, nb), rng.uniform(0.5, 1.2, 2)
    return System(lambda u: np.tanh(past(np.clip(u, -first, first), nb) @ weights / second), 0, nb)


def wiener(rng, nb):
    weights, curve = response(rng, nb), _static(rng)
    return System(lambda u: curve(past(u, nb) @ weights), 0, nb)


def hammerstein(rng, nb):
    weights, curve = response(rng, nb), _static(rng)
    return System(lambda u: past(curve(u), nb) @ weights, 0, nb)


UNSEEN = (saturating, wiener, hammerstein)
"""These played no part in the design of the default kernel."""


def case(family, seed, samples, tests=1000):
    """A random system of a family, with a noisy record and a noise-free test record."""
    rng = np.random.default_rng(seed)
    system = family(rng, int(rng.integers(4, 11)))
    total, colour = 50 + samples + tests, rng.choice([0, 0, 0.7])
    white = rng.normal(size=total) if rng.uniform() < 0.6 else rng.uniform(-1.73, 1.73, total)
    u = lfilter([np.sqrt(1 - colour**2)], [1, -colour], white)
    u, y = u[50:], system.respond(u)[50:]
    noise = y.std() * 10 ** (-rng.uniform(10, 30) / 20) * rng.normal(size=samples)
    return system, (u[:samples], y[:samples] + noise), (u[samples:], y[samples:])
