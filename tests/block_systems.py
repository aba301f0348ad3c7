"""Systems with a static curve on a hidden signal. Each takes an input and gives the output."""

import numpy as np
from scipy.signal import lfilter

import regsysid as rs

RESONANT = [0, 0.3, 0.1], [1, -1.2, 0.6]
LAG = [0, 0.3], [1, -0.7]


def dead_zone(u):
    return np.sign(u) * np.maximum(np.abs(u) - 0.5, 0)


def linear(u):
    return lfilter(*RESONANT, u)


def hammerstein(u):
    return linear(dead_zone(u))


def wiener(u):
    return np.tanh(1.5 * linear(u))


def wiener_hammerstein(u):
    return linear(np.maximum(lfilter(*LAG, u), -0.2))


def friction(u):
    """The position of a mass on a spring, with Coulomb friction."""
    x, v, y = 0.0, 0.0, []
    for force in u:
        y.append(x)
        for _ in range(5):
            v += 0.05 * (force - x - 0.3 * v - 0.4 * np.tanh(v / 0.1))
            x += 0.05 * v
    return np.array(y)


def bilinear(u):
    """A product of input and output, with no hidden signal."""
    y = np.zeros(len(u))
    for t in range(1, len(u)):
        y[t] = (0.5 + 0.3 * u[t - 1]) * y[t - 1] + u[t - 1]
    return y


def record(system, samples=300, noise=0.03, seed=0, hold=4):
    """Random levels, from mid-run, with white noise of that share of the output's spread."""
    generator = np.random.default_rng(seed)
    u = np.repeat(generator.uniform(-1.5, 1.5, samples + 40), hold)[: samples + 40]
    y = system(u)[40:]
    return rs.Data(u=u[40:], y=y + noise * y.std() * generator.standard_normal(samples))


def miss(model, system, hold=4):
    """The free run's error on a new input, as a share of the output's spread."""
    test = record(system, 500, noise=0, seed=99, hold=hold)
    return np.sqrt(np.mean((model.simulate(test.u) - test.y)[50:] ** 2)) / test.y.std()
