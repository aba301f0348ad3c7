"""Starting points for a polynomial model, with no guess from the user.

Once C, D and each F are chosen, the errors are linear in everything else. So a start is a choice
of those denominators, and one least-squares solution.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dposv

from regsysid._types import Array, Inexact, Ints
from regsysid.dynamics.polynomials import Polynomials
from regsysid.dynamics.stability import from_roots, stabilized
from regsysid.prediction_error.driver import NormalEquations, Quadratic
from regsysid.prediction_error.polynomial.errors import PolynomialErrors
from regsysid.search.polynomial.pilot import Pilot

_STEIGLITZ_STEPS = 5
_REAL_PROBES = [np.array([root + 0j]) for root in (0.97, 0.8, 0.0, -0.85)]
_PAIR_PROBES = [
    radius * np.exp([1j * angle, -1j * angle])
    for radius, angle in zip(
        (0.96, 0.93, 0.88, 0.85, 0.85, 0.85, 0.85, 0.85),
        (0.06, 0.2, 0.45, 0.85, 1.35, 1.85, 2.35, 2.85),
        strict=True,
    )
]


class Starts:
    """Ways to begin, and to begin again, the search for one structure's minimum."""

    def __init__(self, errors: PolynomialErrors, pilot: Pilot, penalty: Quadratic | None) -> None:
        self.errors, self.orders, self.pilot, self.penalty = errors, errors.orders, pilot, penalty
        self.linear = self._all_but(*errors.denominators, *self.orders.places["d"])
        self.with_d = self._all_but(*errors.denominators)

    def fresh(self) -> Iterator[Array]:
        """Starts from the record alone, the likeliest first."""
        orders, pilot = self.orders, self.pilot
        if orders.na and orders.nc:
            yield self._solved(self._with(c=[pilot.predictor.denominator(orders.nc)]))[1]
            yield self._solved(self._with())[1]
            yield self._solved(self._with(c=[pilot.plants[0].denominator(orders.nc)]))[1]
            return
        part, sizes = ("a", [orders.na]) if orders.na else ("f", orders.nf)
        reduced = [pilot.plants[i].denominator(n) for i, n in enumerate(sizes)]
        c, d = [np.ones(1)], [np.ones(1)]
        if orders.nc or orders.nd:
            c, d = (
                [pilot.inverse_noise.denominator(orders.nc)],
                [pilot.noise.denominator(orders.nd)],
            )
        yield self._iterated(self._with(c=c, d=d, **{part: reduced}))
        yield self._iterated(self._with(d=d))
        slow = [from_roots(np.full(n, 0.8 + 0j)) for n in sizes]
        yield self._iterated(self._with(**{part: slow}))
        yield self._solved(self._with(c=c, d=d, **{part: reduced}))[1]

    def following(self, system: Polynomials) -> Array:
        """A start from a model of one output. Poles that it lacks are put where they help most."""
        given = {"a": system.a[0], "c": system.c, "d": system.d, "f": system.f[0]}
        theta, short = self._with(), []
        for part, polynomials in given.items():
            for at, p in zip(self.orders.places[part], polynomials, strict=True):
                p, size = np.trim_zeros(p, "b"), at.stop - at.start
                if len(p) > size + 1:
                    p = from_roots(_largest(np.roots(p), size))
                theta[at][: len(p) - 1] = stabilized(p)[1:]
                if len(p) <= size and at in self.errors.denominators:
                    short.append((at, np.roots(p)))
        theta = self._solved(theta)[1]
        for at, roots in short:
            theta = min(self._completed(theta, at, roots), key=lambda probe: probe[0])[1]
        return theta

    def noise_free(self, theta: Array) -> Array:
        """A start that is exact if there is no noise, where Gauss–Newton steps may only crawl."""
        theta = theta.copy()
        theta[self.orders.noise_places] = 0.0
        return self._iterated(theta, with_noise=False)

    def swaps(self, theta: Array, at: slice, count: int) -> list[Array]:
        """The most promising ways to move one real root of a denominator, or two roots, elsewhere.

        A local minimum has usually spent a mode on noise, and missed a weak one of the system.
        """
        roots = np.roots(np.append(1.0, theta[at]))
        real, upper = np.flatnonzero(roots.imag == 0), np.flatnonzero(roots.imag > 0)
        groups = [[k, k + 1] for k in upper] + [[k] for k in real]
        groups += [list(pair) for pair in itertools.combinations(real, 2)]
        rests = [np.delete(roots, group) for group in groups]
        losses = [self._moved(theta, at, rest)[0] for rest in rests]
        probes = []
        for missing in (1, 2):
            ranked = [k for k in np.argsort(losses) if len(groups[k]) == missing]
            if ranked:
                probes += self._completed(theta, at, rests[ranked[0]])
        probes.sort(key=lambda probe: probe[0])
        return [start for _, start in probes[:count]]

    def _completed(self, theta: Array, at: slice, roots: Inexact) -> list[tuple[float, Array]]:
        probes = _REAL_PROBES if at.stop - at.start - len(roots) == 1 else _PAIR_PROBES
        return [self._moved(theta, at, np.append(roots, probe)) for probe in probes]

    def _moved(self, theta: Array, at: slice, roots: Inexact) -> tuple[float, Array]:
        """The point solved with other roots in a denominator. D follows those of C."""
        theta = theta.copy()
        theta[at] = 0.0
        theta[at][: len(roots)] = from_roots(roots)[1:]
        return self._solved(theta, with_d=at == self.orders.places["c"][0])

    def _with(self, **polynomials: list[Array]) -> Array:
        theta = np.zeros(self.errors.size)
        for part, given in polynomials.items():
            for at, p in zip(self.orders.places[part], given, strict=True):
                theta[at][: len(p) - 1] = p[1:]
        return theta

    def _solved(self, theta: Array, with_d: bool = False) -> tuple[float, Array]:
        """The point with its linear parameters at their best, and the objective there."""
        loss = self.errors.loss(theta)
        if not math.isfinite(loss):
            return math.inf, theta
        loss += self.penalty.at(theta) if self.penalty else 0.0
        free = self.with_d if with_d else self.linear
        gain, theta = self._step(self.errors.linearize(theta), theta, free)
        return loss - gain, theta

    def _iterated(self, theta: Array, with_noise: bool = True) -> Array:
        """The end of a few Steiglitz–McBride steps, which ignore most local minima.

        D joins in once there is a plant whose errors it can describe.
        """
        places = self.orders.places
        free = self._all_but(*places["c"], *places["d"])
        later = self._all_but(*places["c"]) if with_noise else free
        for _ in range(_STEIGLITZ_STEPS):
            if not math.isfinite(self.errors.loss(theta)):
                break
            theta, free = (
                self._step(self.errors.equation_errors(), theta, free)[1],
                later,
            )
            for at in self.errors.denominators:
                theta[at] = stabilized(np.append(1.0, theta[at]))[1:]
        return self._solved(theta)[1]

    def _step(self, normal: NormalEquations, theta: Array, free: Ints) -> tuple[float, Array]:
        gram, moment, _ = self.penalty.added_to(normal, theta) if self.penalty else normal
        gram, moment = gram.take(free, 0).take(free, 1), moment[free]
        gram.flat[:: len(free) + 1] = gram.diagonal() * (1 + 2e-15) + 1e-100
        _, step, failed = dposv(gram, moment)
        theta = theta.copy()
        if failed:
            return 0.0, theta
        theta[free] += step
        return float(step @ moment), theta

    def _all_but(self, *places: slice) -> Ints:
        free = np.ones(self.errors.size, bool)
        for at in places:
            free[at] = False
        return np.flatnonzero(free)


def _largest(roots: Inexact, count: int) -> Inexact:
    """At most that many of the slowest roots, with no conjugate pair split."""
    kept = roots[np.argsort(-np.abs(roots), kind="stable")][:count]
    return kept[:-1] if np.count_nonzero(kept.imag) % 2 else kept
