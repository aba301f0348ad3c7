"""Random polynomial systems, their records, and a plain prediction-error search to compare with."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

import regsysid as rs
from regsysid.dynamics.stability import is_stable

KINDS = ("oe", "armax", "bj")
ONE = np.ones(1)


@dataclass
class System:
    """A y = Σ (B/F) u + (C/D) e, with lists of B and F for the inputs."""

    kind: str
    b: list
    f: list
    a: np.ndarray
    c: np.ndarray
    d: np.ndarray

    @classmethod
    def of(cls, kind, b, poles, c=ONE, d=ONE):
        """One input, with ``poles`` as A or F. What the kind lacks of C and D is dropped."""
        b, poles, c, d = (np.array(p, float) for p in (b, poles, c, d))
        if kind == "armax":
            return cls(kind, [b], [ONE], poles, c, ONE)
        return cls(kind, [b], [poles], ONE, *((c, d) if kind == "bj" else (ONE, ONE)))

    @property
    def orders(self):
        nk = [int(np.flatnonzero(b)[0]) for b in self.b]
        every = {name: len(getattr(self, name[1])) - 1 for name in ("na", "nc", "nd")}
        every["nb"] = [len(b) - k for b, k in zip(self.b, nk, strict=True)]
        every["nf"] = [len(f) - 1 for f in self.f]
        used = {"oe": "bf", "armax": "abc", "bj": "bcdf"}[self.kind]
        return {**{f"n{part}": every[f"n{part}"] for part in used}, "nk": nk}

    @property
    def theta(self):
        b = [np.trim_zeros(b, "f") for b in self.b]
        return np.concatenate([self.a[1:], *b, self.c[1:], self.d[1:], *(f[1:] for f in self.f)])

    def at(self, theta):
        rest = iter(theta.tolist())

        def taken(p, fixed=1):
            return np.array([*p[:fixed], *islice(rest, len(p) - fixed)])

        a, b = taken(self.a), [taken(b, np.flatnonzero(b)[0]) for b in self.b]
        c, d = taken(self.c), taken(self.d)
        return System(self.kind, b, [taken(f) for f in self.f], a, c, d)

    def fit(self, data, **options):
        return getattr(rs, self.kind)(data, **{**self.orders, **options})

    def driven(self, u):
        columns = u.reshape(len(u), -1).T
        return sum(lfilter(b, f, x) for b, f, x in zip(self.b, self.f, columns, strict=True))

    def free_run(self, u):
        return lfilter(ONE, self.a, self.driven(u))

    def errors(self, data, offset=False):
        """The one-step errors from rest: at zero, or with ``offset`` at the best levels."""
        errors = lfilter(self.d, self.c, lfilter(self.a, ONE, data.y) - self.driven(data.u))
        if not offset:
            return errors
        step = lfilter(self.d, self.c, np.ones(len(data)))
        pairs = zip([self.a, *self.b], [ONE, *self.f], strict=True)
        by_levels = np.transpose([lfilter(above, below, step) for above, below in pairs])
        return errors - by_levels @ np.linalg.lstsq(by_levels, errors)[0]

    def loss(self, data, offset=False):
        return float(np.mean(self.errors(data, offset) ** 2))

    def refined(self, data, offset=False):
        """The nearest minimum of ``loss`` among stable predictors, by SciPy."""

        def errors(theta):
            system = self.at(theta)
            stable = all(map(is_stable, (system.c, *system.f)))
            return system.errors(data, offset) if stable else np.full(len(data), 1e9)

        return self.at(least_squares(errors, self.theta, x_scale="jac", ftol=1e-7).x)

    def record(self, rng, samples, noise=0.3, pole=0.0, settling=300):
        """A record whose noise has this size against the free run, cut from a longer one."""
        u = lfilter(ONE, [1, -pole], rng.normal(size=(len(self.b), settling + samples))).T
        y = self.free_run(u)
        v = lfilter(self.c, np.convolve(self.a, self.d), rng.normal(size=len(u)))
        return rs.Data(u=u[settling:], y=(y + noise * y.std() / v.std() * v)[settling:])

    def loop(self, rng, samples, gain, noise=0.3):
        """A record under the feedback u = r − gain·y, with white r."""
        (b,), (f,), (r, e) = self.b, self.f, rng.normal(size=(2, samples + 300))
        closed = np.polynomial.polynomial.polyadd(np.convolve(self.a, f), gain * b)
        y = lfilter(b, closed, r)
        y += noise * lfilter(np.convolve(f, self.c), np.convolve(closed, self.d), e)
        return rs.Data(u=(r - gain * y)[300:], y=y[300:])


def estimates(model):
    return np.array(list(model.parameters.values()))


def errors_of(model):
    return np.sqrt(model.covariance.diagonal())


def random_polynomial(rng, order, radius=0.95):
    """Monic, with real roots and pairs at radii from 0.3 up."""
    roots = []
    while len(roots) < order:
        size = rng.uniform(0.3, radius)
        if order - len(roots) > 1 and rng.random() < 0.7:
            roots += list(size * np.exp(np.array([1j, -1j]) * rng.uniform(0, np.pi)))
        else:
            roots.append(size * rng.choice([1, 1, -1]))
    return np.atleast_1d(np.poly(roots).real)


def random_system(rng, kind, order, inputs=1):
    """Every polynomial has this order, but the noise of Box–Jenkins at most the second."""
    b = [np.r_[np.zeros(1 + j), rng.normal(size=order)] for j in range(inputs)]
    if kind == "armax":
        a, c = random_polynomial(rng, order), random_polynomial(rng, order, 0.9)
        return System(kind, b, [ONE] * inputs, a, c, ONE)
    f = [random_polynomial(rng, order) for _ in b]
    c, d = (random_polynomial(rng, min(order, 2) * (kind == "bj"), r) for r in (0.9, 0.95))
    return System(kind, b, f, ONE, c, d)
