"""Random plants of low order, as process engineers meet them: in open and in closed loop."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

import regsysid as rs

SETTLING = 300


@dataclass(frozen=True)
class Case:
    """y = (b / a)·u + noise, a record of it, and the fit that is told the true orders."""

    b: np.ndarray
    a: np.ndarray
    data: rs.Data
    informed: object = None
    lags: int = 100

    @property
    def truth(self):
        return lfilter(self.b, self.a, np.eye(1, self.lags)[0])

    def fit(self, model):
        """The fit of the impulse response, in percent."""
        miss = np.linalg.norm(self.truth - model.plant.impulse(self.lags).ravel())
        return 100 * (1 - miss / np.linalg.norm(self.truth - self.truth.mean()))


def _plant(rng, slowest=None):
    """One to three poles with time constants of 2 to 20 samples, unit gain, and a delay."""
    order = rng.integers(1, 4)
    poles = np.exp(-1 / np.exp(rng.uniform(np.log(2), np.log(20), order))).astype(complex)
    if order > 1 and rng.random() < 0.4:
        poles[-2:] = poles[-1] * np.exp(np.array([1j, -1j]) * rng.uniform(0.1, 0.8))
    if slowest:
        poles = np.array([slowest, *rng.uniform(0.1, 0.7, order // 2)])
    a, b = np.poly(poles).real, np.array([1, rng.uniform(-0.5, 0.8)][: 1 + (len(poles) > 1)])
    delay = 1 if slowest else rng.integers(1, 5)
    return np.r_[np.zeros(delay), b * abs(a.sum()) / b.sum()], a


def open_loop(kind, run, seed=0):
    """A record under a binary input, with "white" or "coloured" noise, or a "drift"."""
    rng = np.random.default_rng([seed, run])
    (b, a), samples = _plant(rng), int(rng.integers(300, 1001))
    hold = rng.choice([1, 5, 15])
    u = np.repeat(rng.choice([-1.0, 1.0], SETTLING + samples), hold)[: SETTLING + samples]
    y, (e, other) = lfilter(b, a, u)[SETTLING:], rng.normal(size=(2, samples))
    noise = {"white": e, "coloured": lfilter([0.436], [1, -0.9], e), "drift": e / 3}[kind]
    noise = noise + (kind == "drift") * 4 * np.cumsum(other) / np.sqrt(samples)
    return Case(b, a, rs.Data(u[SETTLING:], y + rng.choice([0.05, 0.3]) * y.std() * noise))


def closed_loop(stable, run, seed=0, samples=1000):
    """A record under u = r − k·y. A stable plant has Box–Jenkins noise, and an unstable ARMAX."""
    rng = np.random.default_rng([seed, stable, run])
    while True:
        b, a = _plant(rng, None if stable else rng.uniform(1.02, 1.25))
        gain, size = np.exp(rng.uniform(np.log(0.5), np.log(5))), max(len(a), len(b))
        loop = np.pad(a, (0, size - len(a))) + gain * np.pad(b, (0, size - len(b)))
        if np.abs(np.roots(loop)).max() < 0.96:
            break
    c, d = np.array([1, rng.uniform(-0.5, 0.7)]), np.array([1, -rng.uniform(0.6, 0.95)])
    r, e = rng.normal(size=(2, SETTLING + samples))
    r = lfilter([1], [1, -rng.choice([0, 0.8])], r)
    moved = lfilter(b, loop, r)
    disturbed = lfilter(
        np.convolve(c, a) if stable else c, np.convolve(loop, d if stable else 1), e
    )
    y = moved + disturbed * rng.choice([0.3, 1]) * moved.std() / disturbed.std()
    data, nk = rs.Data((r - gain * y)[SETTLING:], y[SETTLING:]), int(np.flatnonzero(b)[0])
    if stable:
        return Case(
            b, a, data, lambda: rs.bj(data, nb=len(b) - nk, nc=1, nd=1, nf=len(a) - 1, nk=nk)
        )
    return Case(b, a, data, lambda: rs.armax(data, na=len(a) - 1, nb=len(b) - nk, nc=1, nk=nk), 20)
