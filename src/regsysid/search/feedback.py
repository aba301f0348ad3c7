"""Whether a record was taken in closed loop.

Two things show it. Past outputs may help to predict an input. Or an input and an output move within
one sample, and a controller explains that better than a direct term of the plant does.
"""

import math

import numpy as np
from scipy.special import chdtri

from regsysid._types import Array, Ints, Mask
from regsysid.data.record import Record
from regsysid.dynamics.form import Form
from regsysid.regression.lagged import Lags, full_rows, regressors

_ROWS = 4000
_LEVEL = 1e-3
"""How often a test may find what isn't there."""
_CLEAR = 2
"""The coefficients by which one direction must be briefer, to settle the matter."""
_CAUSAL = 10
"""The evidence that gives an input a direct term although it follows the outputs."""
_EXACT = 1e-4
"""A residual this small, on signals of unit variance, comes from the ridge alone."""
_RIDGE = 1e-11


def has_feedback(record: Record) -> bool:
    """Whether any input follows the outputs."""
    return bool(fed_back(record).any())


def fed_back(record: Record) -> Mask:
    """For each input, whether it follows the outputs."""
    return _Loop(record).fed_back()


def without_direct_term(record: Record, at_once: Mask) -> Mask:
    """For each input, whether a controller is taken to be what ties it to outputs within a sample.

    That holds for those that are fed back, unless several others act within a sample too, and show
    that the tie runs from the input to the outputs.

    Args:
        record: The data.
        at_once: For each input, whether it has such a tie.
    """
    loop = _Loop(record)
    controlled = loop.fed_back()
    if controlled.any() and np.sum(at_once & ~controlled) > 1:
        controlled[controlled] = loop.causes(controlled) < _CAUSAL
    return controlled


def hides_feedback(record: Record, system: Form, noise: float) -> bool:
    """Whether the direct term of one channel's model looks like a controller's answer to the noise.

    It then opposes the plant, comes with coloured noise, and is small beside the innovations, whose
    variance is ``noise``. Less small will do if the input is smooth, which blinds the other tests.
    """
    whole, u = system.realize(), record.u[:, 0]
    g, h = whole.impulse(50).ravel(), whole.noise().impulse(50)
    most = noise * (5.0 if u[1:] @ u[:-1] > 0.5 * (u @ u) else 0.3)
    return bool(np.sum(h**2) > 1.1 and g[0] * g[1:].sum() < 0 and g[0] ** 2 < most)


class _Loop:
    """Regressions among a record's present samples, (u, y), and their past."""

    def __init__(self, record: Record) -> None:
        record = record.liveliest(_ROWS)
        self.inputs, outputs = record.u.shape[1], record.y.shape[1]
        self.channels = self.inputs + outputs
        length = int(np.diff(record.bounds).max())
        most = min(len(record) // (6 * self.channels), length // 4, max(40 // self.inputs, 10))
        depths = np.clip(most, 1, [40] * self.inputs + [8] * outputs)
        lags = [Lags(k, 0, 1) for k in range(self.channels)]
        lags += [Lags(k, 1, depth) for k, depth in enumerate(depths)]
        firsts = self.channels + np.cumsum(depths) - depths
        self.past = self.channels + np.arange(depths.sum())
        self.past_inputs = self.past[self.past < firsts[self.inputs]]
        self.recent_outputs = np.add.outer(firsts[self.inputs :], range(min(depths[0], 3))).ravel()

        rows = full_rows(record.bounds, depths[0])
        self.telling = len(rows) >= 2 * (len(self.past) + self.channels)
        if self.telling:
            self.columns = regressors([*record.u.T, *record.y.T], lags, rows)
            self.columns -= self.columns.mean(axis=0)
            self.gram = self.columns.T @ self.columns
            self.gram += _RIDGE * len(rows) * np.eye(len(self.gram))
            # Without a disturbance there is nothing to feed back.
            noise = self._left(np.r_[self.inputs : self.channels], np.r_[: self.inputs, self.past])
            self.telling = bool(noise.any())

    def fed_back(self) -> Mask:
        """For each input, whether either test finds that it follows the outputs."""
        return self.follows() | (self.lead() > _CLEAR)

    def causes(self, controlled: Mask) -> Array:
        """For each of these inputs, 2·ln(odds) that it moves the outputs at once, not they it.

        Other inputs that act at once reach a controller through the outputs, so knowing those
        unties them from it. Two causes of an output are tied by knowing it instead.
        """
        inputs, free = np.flatnonzero(controlled), np.flatnonzero(~controlled)
        outputs = np.arange(self.inputs, self.channels)
        past, past_free, now, now_free = (
            self._left(inputs, np.r_[self.past, known]).var(axis=0) + _RIDGE
            for known in (free[:0], free, outputs, np.r_[outputs, free])
        )
        return len(self.columns) * np.log(now / now_free * past_free / past)

    def follows(self) -> Mask:
        """For each input, whether past outputs predict it beyond what past inputs do (Granger).

        The score test allows for uneven variance, so a few steps that happen to come at peaks of
        the output don't count.
        """
        if not self.telling:
            return np.zeros(self.inputs, bool)
        left = self._left(np.r_[: self.inputs, self.recent_outputs], self.past_inputs)
        moves, tested = np.split(left, [self.inputs], axis=1)
        limit = chdtri(tested.shape[1], _LEVEL / self.inputs)
        return np.array([_score(move[:, None] * tested) > limit for move in moves.T])

    def lead(self) -> Array:
        """For each input, by how much "y(t) moves u(t)" describes the record more briefly.

        With all their coefficients and Gaussian errors, both directions fit alike. The true one
        needs fewer coefficients, and leaves errors that are more peaked, such as the steps of a
        set point. The unit is one coefficient, and an input without such a tie has 0.
        """
        found = np.zeros(self.inputs)
        if not self.telling:
            return found
        left = self._left(np.arange(self.channels), self.past)
        left /= np.linalg.norm(left, axis=0) + 1e-100
        ties = len(left) * (left[:, : self.inputs].T @ left[:, self.inputs :]) ** 2
        for u in np.flatnonzero(ties.max(axis=1) > chdtri(1, _LEVEL / ties.size)).tolist():
            y = self.inputs + int(ties[u].argmax())
            found[u] = self._cost(u) + self._cost(y, u) - self._cost(y) - self._cost(u, y)
        return found

    def _left(self, targets: Ints, known: Ints) -> Array:
        """What some of the columns leave unexplained of others."""
        weights = np.eye(len(self.gram))[:, targets]
        gram = self.gram[known]
        weights[known] -= np.linalg.solve(gram[:, known], gram[:, targets])
        left = self.columns @ weights
        return left * (left.std(axis=0) > _EXACT)

    def _cost(self, target: int, *present: int) -> float:
        """The BIC, in coefficients, of a regression on the past after backward elimination."""
        places, rows = np.array([*present, *self.past, target]), len(self.columns)
        inverse = np.linalg.inv(self.gram[np.ix_(places, places)])
        kept, price = list(range(len(places) - 1)), math.log(rows) / rows
        while kept:
            shares = inverse[-1, kept] ** 2 / inverse[kept, kept] / inverse[-1, -1]
            if shares.min() > price:
                break
            k = kept.pop(int(shares.argmin()))
            inverse -= np.outer(inverse[k], inverse[k] / inverse[k, k])
        errors = self.columns[:, places[[*kept, -1]]] @ inverse[[*kept, -1], -1]
        return len(kept) - (math.log(inverse[-1, -1]) + 2 * _peakedness(errors)) / price


def _score(products: Array) -> float:
    """A statistic that is χ² if the columns have mean zero."""
    total = products.sum(axis=0)
    return float(total @ np.linalg.pinv(products.T @ products, hermitian=True) @ total)


def _peakedness(x: Array) -> float:
    """The log-likelihood a sample by which a Laplace distribution beats a Gaussian, if it does."""
    spread = np.abs(x - np.median(x)).mean() + 1e-100
    return math.log(max(math.sqrt(math.pi / (2 * math.e)) * float(x.std() / spread), 1))
