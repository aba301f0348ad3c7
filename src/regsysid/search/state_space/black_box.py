"""Fitting a state-space model of a given order without a starting guess."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from regsysid._types import Ints
from regsysid.dynamics.balancing import Balanced, truncate
from regsysid.dynamics.statespace import StateSpace
from regsysid.dynamics.subspace import Subspace
from regsysid.prediction_error.state_space.black_box import BlackBox, black_box, refine
from regsysid.prediction_error.state_space.descent import minimize, started
from regsysid.prediction_error.state_space.fit import Fit
from regsysid.prediction_error.state_space.innovations import Innovations
from regsysid.regression.arx import fit_arx
from regsysid.search.criteria import shows_effect
from regsysid.search.feedback import has_feedback
from regsysid.search.state_space.modes import with_mode

_ITERATIONS = 150
_FEW_ITERATIONS = 20
_REPAIR = 5
"""The steps that a subspace estimate gets after its poles were moved."""
_SETTLING = 3
"""The time constants that a record must last to show a pole without further evidence."""
_CLEAR = 10
"""That evidence, as a χ²."""
_WEAK = 15
"""The evidence for each of its parameters below which a state may be in the wrong place."""
_WORK = 3e9
"""Multiplications, about a second's worth, that a comparison of starts or orders may take."""


@dataclass
class StateSpaceSearch:
    """What the fits of all orders on one record share.

    Attributes:
        errors: The record, as fits are scored on it.
        subspace: Its factorization.
        nk: The first lag of each input.
        free_run: Whether to fit the free-run error.
    """

    errors: Innovations
    subspace: Subspace
    nk: Ints
    free_run: bool

    def first(self, order: int) -> Fit:
        """The subspace estimate."""
        return self._refined(self.subspace.system(order), 0)

    def rough(self, order: int, orders: int) -> Fit:
        """A fit that is good enough to compare with those of so many other orders."""
        steps = min(self._steps(order) // orders, 30)
        return minimize(self._ranked(self._starts(order))[0], steps) if steps else self.first(order)

    def best(self, order: int, near: StateSpace) -> Fit:
        """The best fit from all starts, as far as the allowance goes."""
        affordable = self._steps(order)
        fit = self._race([*self._starts(order), near], affordable)
        if affordable > 150 and not fit.is_exact and (starts := list(self._replaced(fit))):
            fit = min(fit, self._race(starts, affordable), key=_objective)
        return fit

    def supported(self, fit: Fit) -> Fit:
        """The fit, or one without the unstable or very slow poles that the record doesn't show.

        Such poles cost a predictor nothing, but they make a free run drift away.
        """
        if fit.solution:
            return self._supported(fit, self._iterations(fit.system.order))
        repaired = self._supported(fit, _REPAIR)
        return repaired if repaired.converged else replace(repaired, converged=True)

    def _supported(self, fit: Fit, steps: int) -> Fit:
        if fit.system.radius >= 1:
            stable = self._refined(fit.system, min(steps, _FEW_ITERATIONS), 1.0)
            if self._is_unstable(fit, stable):
                return fit
            fit = _continued(stable, steps)
        edge = math.exp(-_SETTLING / len(self.errors.record))
        if fit.system.radius < edge or fit.is_exact:
            return fit
        faster = self._refined(fit.system, min(steps, _FEW_ITERATIONS), edge)
        return fit if fit.evidence(faster) > _CLEAR else _continued(faster, steps)

    def _is_unstable(self, fit: Fit, stable: Fit) -> bool:
        """Whether a stable model predicts clearly worse, and the record allows for an unstable one.

        It does under feedback, and if the output grows as the unstable model's free run does.
        """
        if stable.is_exact or fit.evidence(stable) < _CLEAR:
            return False
        own, other = (self.errors.run(f.system.plant()).loss for f in (fit, stable))
        return own < other / 10 or has_feedback(self.errors.record)

    def _refined(self, system: StateSpace, steps: int, radius: float = np.inf) -> Fit:
        return refine(self.errors, system, steps, radius=radius, **self._options)

    @property
    def _options(self) -> dict[str, Any]:
        return {"free_run": self.free_run, "direct": self.nk == 0}

    def _ranked(self, starts: Iterable[StateSpace]) -> list[Fit]:
        """The starts as they are, the best first. The first gives the outputs' weights to all."""
        first, *others = starts
        fit = self._refined(first, 0)
        fits = [fit, *(black_box(fit.errors, system, **self._options) for system in others)]
        return sorted(fits, key=_objective)

    def _race(self, starts: Iterable[StateSpace], affordable: int) -> Fit:
        """Each start gets a few steps, and the leaders go on."""
        fits = self._ranked(starts)
        for steps, count in ((6, affordable // 12), (30, min(affordable // 60, 4))):
            if count > 1 and not fits[0].is_exact:
                fits = [_continued(fit, steps) for fit in _distinct(fits)[:count]]
                fits.sort(key=_objective)
        return _continued(fits[0], self._iterations(fits[0].system.order))

    def _replaced(self, fit: Fit) -> Iterator[StateSpace]:
        """Starts that put a fit's weakest states to another use, if it does little with them."""
        order, (outputs, inputs) = fit.system.order, fit.system.shape
        for states in (1, 2)[: order - 1]:
            smaller = truncate(fit.system, order - states)
            if smaller.order != order - states:
                return
            rest = self._refined(smaller, 10)
            if fit.evidence(rest) > _WEAK * states * (inputs + 2 * outputs):
                return
            yield from with_mode(rest, states)

    def _starts(self, order: int) -> Iterator[StateSpace]:
        """Subspace estimates, and reductions of larger models."""
        yield from (self.subspace.system(order, stretch) for stretch in (1, 2, 0.5))
        richer = self.subspace.system(min(2 * order + 2, self.subspace.max_order), 2)
        for large in (richer, *self._arx):
            reduced = [Balanced(large.plant()).truncated(order)]
            reduced += [] if self.free_run else [truncate(large, order)]
            yield from (system for system in reduced if system.order == order)

    @cached_property
    def _arx(self) -> list[StateSpace]:
        """A regularized ARX model as long as the subspace window."""
        lags = self.subspace.max_order // len(self.errors.counts)
        system = fit_arx(self.errors.record, lags, lags, self.nk, prior="TC").system.realize()
        wanted = np.maximum(self.nk - 1, 0)
        return [system.with_lags(wanted)] if (system.lags >= wanted).all() else []

    def _steps(self, order: int) -> int:
        """How many Gauss–Newton steps the allowance pays for."""
        (samples, ny), width = self.errors.seen.shape, self._width(order)
        work = samples * (width * (ny * width / 2 + (order + ny) ** 2) + 1000)
        steps = int(_WORK / (work + order**4 * (order**2 + width) + 3e6))
        return min(steps, 12) if self._is_crowded(order) else steps

    def _iterations(self, order: int) -> int:
        return _FEW_ITERATIONS if self._is_crowded(order) else _ITERATIONS

    def _is_crowded(self, order: int) -> bool:
        """Whether samples are so few that a deeper minimum is only a closer fit of the noise."""
        return 6 * self._width(order) > self.errors.seen.size

    def _width(self, order: int) -> int:
        return order * (len(self.nk) + 2 * len(self.errors.counts) + 1)


def without_inputs(fit: Fit) -> Fit | None:
    """The fit with B and D at zero, unless the inputs clearly have an effect."""
    system, family = fit.system, fit.family
    assert isinstance(family, BlackBox)
    family = replace(family, centre=replace(system, B=0 * system.B, D=0 * system.D))
    silent, count = started(fit.errors, family, family.theta), system.B.size + system.order
    effect = shows_effect(fit.evidence(silent), count, fit.errors.counts.sum())
    return None if effect else minimize(silent, 0)


def _continued(fit: Fit, steps: int) -> Fit:
    return fit if fit.solution and fit.converged else minimize(fit, steps)


def _objective(fit: Fit) -> float:
    return fit.objective


def _distinct(fits: list[Fit]) -> list[Fit]:
    """Sorted fits, without those that have reached the same minimum as the one before."""
    gaps = np.diff(np.log([fit.objective for fit in fits]), prepend=-np.inf)
    return [fit for fit, gap in zip(fits, gaps, strict=True) if gap > 1e-6]
