"""Process models of one output, with one transfer function for each input."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.dynamics.process import ProcessCode
from regsysid.dynamics.sampling import sample_ahead, whole_lags
from regsysid.dynamics.stability import from_reflections
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.state_space.family import Family, as_vectors, differences

_LARGEST_REFLECTION = 0.9999


@dataclass
class ProcessFamily(Family):
    """θ holds each input's parameters in turn, then those of an ARMA disturbance.

    Gains are in the record's scaled units, and times in samples. The disturbance's denominator and
    numerator are given by reflection coefficients, which keep it and its inverse stable.

    Attributes:
        record: The data, whose length bounds the times.
        code: The structure of every input's transfer function.
        disturbance: The order of the disturbance. With 0 the errors are those of a free run.
        lags: If given, each dead time stays within the sample that ends at its lag. The errors
            are smooth there, and have a corner at each whole sample.
    """

    record: Record
    code: ProcessCode
    bounds: tuple[Array, Array] = field(init=False)
    disturbance: int = 0
    lags: Ints | None = None

    def __post_init__(self) -> None:
        self.free_run = not self.disturbance
        length = float(np.diff(self.record.bounds).max())
        limits = {"Zeta": (0, 1e3), "Td": (0, max(length - 4, 1)), "Kp": (-np.inf, np.inf)}
        limits["Tz"] = limits["Kp"]
        edges = [limits.get(name, (1e-3, 1e3 * length)) for name in self._names]
        edges += [(-_LARGEST_REFLECTION, _LARGEST_REFLECTION)] * 2 * self.disturbance
        low, high = np.array(edges, float).T
        if self.lags is not None:
            delays = self.places("Td")
            low[delays], high[delays] = np.maximum(self.lags - 1 + 1e-8, 0), self.lags
        self.bounds = low, high

    @cached_property
    def _names(self) -> list[str]:
        return self.code.names * self.record.u.shape[1]

    def places(self, name: str) -> Ints:
        """Where each input's parameter of that name is in θ."""
        return np.flatnonzero([name == other for other in self._names])

    def ordered(self, theta: Array) -> Array:
        """The same model with each input's longest time constant first."""
        ordered, places = theta.copy(), [self.code.names.index(name) for name in self.code.lags]
        rows = ordered[: len(self._names)].reshape(-1, len(self.code.names))
        rows[:, places] = -np.sort(-rows[:, places], axis=1)
        return ordered

    def mirrored(self, theta: Array) -> Iterator[Array]:
        """θ with one input's zero mirrored, since (1 + Ts)·e^(−2Ts) is nearly 1 − Ts."""
        for zero, delay in zip(self.places("Tz"), self.places("Td"), strict=False):
            other = theta.copy()
            other[zero], other[delay] = -theta[zero], theta[delay] - 2 * theta[zero]
            if other[delay] > -1:
                yield np.clip(other, *self.bounds)

    def system(self, theta: Array) -> StateSpace:
        lags = self.whole_lags(theta)
        A, B, C, D, K = (part[0] for part in self._stacked(theta[None], lags))
        return StateSpace(A, B, C, D, K, lags)

    def tangent(self, theta: Array) -> Array:
        sizes, lags = np.maximum(np.abs(theta), 1), self.whole_lags(theta)
        for k, name in enumerate(self._names):
            if name not in ("Kp", "Tz", "Zeta"):
                sizes[k] = 1 if name == "Td" else theta[k]
        return differences(lambda points: as_vectors(self._stacked(points, lags)), theta, sizes)

    def whole_lags(self, theta: Array) -> Ints:
        """The samples that cover each input's dead time."""
        values = self.code.named(theta[: len(self._names)])
        return whole_lags(values.get("Td", 0 * values["Kp"]))

    def _stacked(self, points: Array, lags: Ints) -> list[Array]:
        """A, B, C, D and K at each row of ``points``, behind so many samples of delay."""
        count, n, m, nu = len(points), self.code.order, self.disturbance, len(lags)
        values, size = self.code.named(points[:, : len(self._names)]), n * nu + m
        ahead = lags - values.get("Td", np.zeros((count, nu)))
        each = sample_ahead(self.code.continuous(values), 1.0, ahead)
        A, B, K = (np.zeros((count, size, width)) for width in (size, nu, 1))
        for j in range(nu):
            own = slice(j * n, (j + 1) * n)
            A[:, own, own], B[:, own, j] = each.A[:, j], each.B[:, j, :, 0]
        C = np.zeros((count, 1, size))
        C[..., : n * nu] = each.C.reshape(count, 1, -1)
        if m:
            rows = [from_reflections(k)[0] for k in points[:, -2 * m :].reshape(-1, m)]
            below, above = np.array(rows[::2]), np.array(rows[1::2])
            A[:, -m:, -m:] = np.eye(m, k=1) - below[:, :, None] * np.eye(1, m)
            C[..., -m], K[:, -m:, 0] = 1, above - below
        return [A, B, C, each.D.reshape(count, 1, nu), K]
