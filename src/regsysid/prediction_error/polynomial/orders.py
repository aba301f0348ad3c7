"""The orders of a polynomial model with one output, and where its coefficients lie in θ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from regsysid._types import Array, Ints
from regsysid.dynamics.polynomials import Polynomials
from regsysid.regression.lagged import spans


@dataclass(frozen=True)
class Orders:
    """A y = Σ (B/F) u + (C/D) e, where a model has A or F and not both. θ lists a, b, c, d, f."""

    na: int
    nb: tuple[int, ...]
    nc: int
    nd: int
    nf: tuple[int, ...]
    nk: tuple[int, ...]

    @classmethod
    def of(
        cls,
        nk: Sequence[int] | Ints,
        *,
        na: int = 0,
        nb: int | Sequence[int] | Ints = 1,
        nc: int = 0,
        nd: int = 0,
        nf: int | Sequence[int] | Ints = 0,
    ) -> Self:
        """From a delay for each input; ``nb`` and ``nf`` may be one number for all of them."""
        b, f, k = (tuple(np.full(len(nk), order).tolist()) for order in (nb, nf, nk))
        return cls(int(na), b, int(nc), int(nd), f, k)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of coefficients in a, each b, c, d and each f."""
        return (self.na, *self.nb, self.nc, self.nd, *self.nf)

    @cached_property
    def count(self) -> int:
        """The number of coefficients in all."""
        return sum(self.sizes)

    @cached_property
    def places(self) -> dict[str, list[slice]]:
        """Where each polynomial's coefficients lie in θ: one slice, or one for each input."""
        at, nu = spans(self.sizes), len(self.nk)
        return {
            "a": at[:1],
            "b": at[1 : nu + 1],
            "c": at[nu + 1 : nu + 2],
            "d": at[nu + 2 : nu + 3],
            "f": at[nu + 3 :],
        }

    @property
    def plant_places(self) -> Ints:
        """Where θ holds the coefficients of A, B and F."""
        return np.delete(np.arange(self.count), self.noise_places)

    @property
    def noise_places(self) -> slice:
        """Where θ holds those of C and D."""
        return slice(self.places["c"][0].start, self.places["d"][0].stop)

    @property
    def skip(self) -> int:
        """How many first outputs owe more to unknown inputs than an initial state can stand for."""
        inputs = zip(self.nk, self.nb, self.nf, strict=True)
        return max([0, *(nk + nb - 1 - (nf or self.na) for nk, nb, nf in inputs)])

    @property
    def noise_states(self) -> int:
        """The order of the filter AD/C from the output to the errors."""
        return max(self.na + self.nd, self.nc)

    def monic(self, theta: Array, part: str, channel: int = 0) -> Array:
        """A, C, D or one input's F, with its leading one."""
        return np.concatenate([[1.0], theta[self.places[part][channel]]])


def blank(outputs: Sequence[Orders]) -> tuple[Polynomials, list[Ints]]:
    """A system of zeros and leading ones, and where each output's θ lies in its ``vector``."""
    ny, nu = len(outputs), len(outputs[0].nk)
    lags = max(nk + nb for each in outputs for nk, nb in zip(each.nk, each.nb, strict=True))
    a = np.zeros((ny, ny, 1 + max(each.na for each in outputs)))
    c = np.zeros((ny, 1 + max(each.nc for each in outputs)))
    d = np.zeros((ny, 1 + max(each.nd for each in outputs)))
    f = np.zeros((ny, nu, 1 + max(max(each.nf) for each in outputs)))
    a[..., 0], c[..., 0], d[..., 0], f[..., 0] = np.eye(ny), 1, 1, 1
    system = Polynomials(a, np.zeros((ny, nu, lags)), f, c, d)
    at = system.unpack(np.arange(len(system.vector)))
    entries = [
        np.concatenate(
            [
                at["a"][i, i, 1 : 1 + each.na],
                *(at["b"][i, j, nk : nk + each.nb[j]] for j, nk in enumerate(each.nk)),
                at["c"][i, 1 : 1 + each.nc],
                at["d"][i, 1 : 1 + each.nd],
                *(at["f"][i, j, 1 : 1 + nf] for j, nf in enumerate(each.nf)),
            ]
        ).astype(np.int64)
        for i, each in enumerate(outputs)
    ]
    return system, entries


def ranks(outputs: Sequence[Orders]) -> list[Ints]:
    """Where each output's θ lies among the model's parameters, which follow the ``vector``."""
    entries = blank(outputs)[1]
    return [np.searchsorted(np.sort(np.concatenate(entries)), own) for own in entries]
