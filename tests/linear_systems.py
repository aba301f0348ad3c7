"""Random linear systems and models of them, and the plain recursion that fast paths must match."""

import numpy as np

import regsysid as rs
from regsysid.dynamics.polynomials import Polynomials
from regsysid.dynamics.statespace import StateSpace
from regsysid.estimators.preparation import prepare
from regsysid.models.building import linear_model

KINDS = ("fir", "arx", "armax", "oe", "bj", "general", "state space")


def random_system(kind, outputs, inputs, seed):
    rng = np.random.default_rng(seed)

    def monic(*shape):
        return np.concatenate([np.ones((*shape, 1)), rng.uniform(-0.4, 0.4, (*shape, 2))], axis=-1)

    if kind == "state space":
        A = rng.normal(size=(4, 4))
        A *= 0.7 / max(abs(np.linalg.eigvals(A)))
        B, C, D = (rng.normal(size=s) for s in [(4, inputs), (outputs, 4), (outputs, inputs)])
        K = 0.03 * rng.normal(size=(4, outputs))
        return StateSpace(A, B, C, D, K, rng.integers(0, 4, inputs))
    b = rng.normal(size=(outputs, inputs, 6)) * (np.arange(6) >= rng.integers(0, 4, (inputs, 1)))
    a = monic(outputs, outputs) / outputs
    a[:, :, 0] = np.eye(outputs)
    parts = {"a": a, "f": monic(outputs, inputs), "c": monic(outputs), "d": monic(outputs)}
    used = {"fir": "", "arx": "a", "armax": "ac", "oe": "f", "bj": "fcd", "general": "afcd"}[kind]
    return Polynomials.of(b, **{name: parts[name] for name in used})


def free_entries(system):
    return np.flatnonzero((system.vector != 0) & (system.vector != 1))


def model_of(system, seed=0, spread=1e-3, noise=0.01):
    """A model of the system about a random operating point, with a random covariance."""
    rng = np.random.default_rng(seed)
    outputs, inputs = system.shape
    u, y = 3 + 2 * rng.normal(size=(400, inputs)), 5 * rng.normal(size=(400, outputs)) - 7
    record, entries = prepare(rs.Data(u=u, y=y, dt=0.5), outliers="keep"), free_entries(system)
    factor = spread * rng.normal(size=(len(entries), 3))
    report = rs.FitReport.of(record, "test")
    return linear_model(
        record, system, report, noise=noise, entries=entries, factor=factor, offset_std=0.0
    )


def plain_run(system, u, e):
    """y = G u + H e from rest, one sample at a time."""
    y = np.zeros(e.shape)
    if isinstance(system, StateSpace):
        x = np.zeros(system.order)
        for t in range(len(u)):
            late = np.array([u[t - k, j] if t >= k else 0 for j, k in enumerate(system.lags)])
            y[t] = system.C @ x + system.D @ late + e[t]
            x = system.A @ x + system.B @ late + system.K @ e[t]
        return y
    from scipy.signal import lfilter

    for i in range(y.shape[1]):
        y[:, i] = lfilter(system.c[i], system.d[i], e[:, i])
        for j in range(u.shape[1]):
            y[:, i] += lfilter(system.b[i, j], system.f[i, j], u[:, j])
    for t in range(len(u)):
        for lag in range(1, min(t + 1, system.a.shape[2])):
            y[t] -= system.a[:, :, lag] @ y[t - lag]
    return y
