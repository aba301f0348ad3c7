"""One quick call of every estimator, and a plant that all of them can describe."""

import warnings
from functools import partial

import numpy as np
from scipy.signal import lfilter

import regsysid as rs

PLANT = [0, 0.4], [1, -0.8]


def tanks(data):
    """A grey box with one lag an output, and a gain for every pair of channels."""
    ny, nu = len(data.outputs), len(data.inputs)
    guess = {f"lag{i}": 3 * data.dt for i in range(ny)}
    for i, y in enumerate(data.arrays[0][1].T):
        for j, u in enumerate(data.arrays[0][0].T):
            guess[f"gain{i}{j}"] = np.nanstd(y) / (np.nanstd(u) or 1)

    def matrices(**values):
        lags, gains = np.split(np.array([values[name] for name in guess]), [ny])
        B = gains.reshape(ny, nu) / lags[:, None]
        return np.diag(-1 / lags), B, np.eye(ny), np.zeros((ny, nu))

    return rs.greybox(data, matrices, guess)


def hammerstein(data):
    """The plants here are linear, which this estimator rightly points out."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A linear model does as well", rs.FitWarning)
        return rs.block_oriented(data, "hammerstein", order=1, nk=1)


LINEAR = {
    "identify": rs.identify,
    "fir": partial(rs.fir, nb=30, nk=1),
    "arx": partial(rs.arx, na=10, nb=10, nk=1),
    "oe": partial(rs.oe, nb=1, nf=1, nk=1),
    "armax": partial(rs.armax, na=1, nb=1, nc=1, nk=1),
    "bj": partial(rs.bj, nb=1, nc=1, nd=1, nf=1, nk=1),
    "state_space": lambda data: rs.state_space(data, order=len(data.outputs), nk=1),
    "process": partial(rs.process, structure="P1"),
    "greybox": tanks,
}
NONLINEAR = {
    "narx": partial(rs.narx, na=1, nb=1, nk=1, kernel="gaussian"),
    "s3i": partial(rs.s3i, order=1, na=1, copies=1, outliers="auto"),
    "block_oriented": hammerstein,
}
EVERY = LINEAR | NONLINEAR


def record(samples=200, plant=PLANT, noise=0.02, seed=0):
    """A white input, and the plant's output with white noise on it."""
    u, e = np.random.default_rng(seed).standard_normal((2, samples))
    return u, lfilter(*plant, u) + noise * e


def impulse(plant, n):
    return lfilter(*plant, np.eye(1, n)[0])


def error(estimate, truth):
    """The size of the miss, as a share of the truth's variation."""
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth - np.mean(truth, axis=0))
