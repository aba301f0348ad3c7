"""The polynomial form: FIR, ARX, ARMAX, output error and Box–Jenkins are its special cases."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from regsysid._blocks import blocks
from regsysid._storable import storable
from regsysid._types import Array, Complex, Ints
from regsysid.dynamics.form import Form
from regsysid.dynamics.statespace import StateSpace, parallel


@storable
@dataclass(frozen=True, eq=False)
class Polynomials(Form):
    """A(q) y = (B(q) / F(q)) u + (C(q) / D(q)) e, with the divisions taken entry by entry.

    The last axis holds the coefficients of q⁰, q⁻¹, …, with leading ones and the delays' zeros.

    Attributes:
        a: (outputs, outputs, lags).
        b: (outputs, inputs, lags).
        f: (outputs, inputs, lags).
        c: (outputs, lags).
        d: (outputs, lags).
    """

    PARTS = "abcdf"

    a: Array
    b: Array
    f: Array
    c: Array
    d: Array

    @classmethod
    def of(cls, b: Any, *, a: Any = None, f: Any = None, c: Any = None, d: Any = None) -> Self:
        """A system whose omitted polynomials are 1. Those of one channel may be 1-D."""
        b = np.array(b, float, ndmin=3)
        outputs, inputs, _ = b.shape
        return cls(
            np.eye(outputs)[:, :, None] if a is None else np.array(a, float, ndmin=3),
            b,
            np.ones((outputs, inputs, 1)) if f is None else np.array(f, float, ndmin=3),
            np.ones((outputs, 1)) if c is None else np.array(c, float, ndmin=2),
            np.ones((outputs, 1)) if d is None else np.array(d, float, ndmin=2),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.b.shape[0], self.b.shape[1]

    def frequency(self, z: Complex) -> Complex:
        a, b, c, d, f = _at(z, (self.a, self.b, self.c, self.d, self.f))
        whole = np.concatenate([b / f, (c / d)[..., None] * np.eye(len(self.c))], axis=2)
        return _divided(whole, a)

    def tangents(self, z: Complex, columns: slice) -> Callable[[Array], Complex]:
        outputs, inputs = self.shape
        a, b, c, d, f = _at(z, (self.a, self.b, self.c, self.d, self.f))
        value = self.frequency(z)[:, None, :, columns].swapaxes(2, 3)

        def along(directions: Array) -> Complex:
            moves = (np.moveaxis(part, 0, -2) for part in self.unpack(directions).values())
            da, db, dc, dd, df = _at(
                z, [part if part.any() else part[..., :1, :1] for part in moves]
            )
            change = np.zeros((len(z), outputs, inputs + outputs, len(directions)), complex)
            for place, above, below, rise, fall in [
                (change[:, :, :inputs], b, f, db, df),
                (np.einsum("wiid->wid", change[:, :, inputs:]), c, d, dc, dd),
            ]:
                np.subtract(rise, (above / below)[..., None] * fall, out=place)
                place *= 1 / below[..., None]
            change = change[:, :, columns]
            if self.a.shape[-1] == 1:
                return change
            change = change - value @ da
            return _divided(change.reshape(len(z), outputs, -1), a).reshape(change.shape)

        return along

    def realize(self) -> StateSpace:
        outputs, inputs = self.shape
        lags = np.maximum(self.b.any(axis=0).argmax(axis=1) - 1, 0)
        b = np.stack([np.roll(self.b[:, j], -lags[j], axis=1) for j in range(inputs)], axis=1)
        identity = np.eye(outputs)[:, :, None]
        if not (self.f[..., 1:].any() or self.d[..., 1:].any()):
            return _observer_form(self.a, b, identity * self.c, lags)

        parts, one = [], np.ones((1, 1, 1))
        for i in range(outputs):
            fractions = [(self.d[i], 0 * b[i], self.c[i])] * (len(self.c[i]) + len(self.d[i]) > 2)
            for f in map(np.array, sorted(set(map(tuple, self.f[i])))):
                fractions.append((f, b[i] * (self.f[i] == f).all(axis=1)[:, None], f))
            for below, above, noise in fractions:
                part, row = _observer_form(one * below, one * above, one * noise, lags), identity[i]
                parts.append(replace(part, C=row @ part.C, D=row @ part.D, K=part.K @ row.T))
        inner = parallel(parts)
        if self.a.shape[-1] == 1:
            return inner
        outer = _observer_form(self.a, identity, identity, np.zeros(outputs, np.int64))
        return StateSpace(
            np.block(
                [[inner.A, np.zeros((inner.order, outer.order))], [outer.B @ inner.C, outer.A]]
            ),
            np.vstack([inner.B, outer.B @ inner.D]),
            np.hstack([inner.C, outer.C]),
            inner.D,
            np.vstack([inner.K, outer.B]),
            lags,
        )

    def plant(self) -> StateSpace:
        system = Polynomials.of(self.b, a=self.a, f=self.f).realize()
        return replace(system, K=np.zeros_like(system.K))

    def rescaled(self, u_scale: Array, y_scale: Array) -> Self:
        rows = y_scale[:, None, None]
        a, b = self.a * (rows / y_scale[:, None]), self.b * (rows / u_scale[:, None])
        return type(self)(a, b, self.f, self.c, self.d)

    def names(self) -> list[str]:
        several = self.shape != (1, 1)
        return [
            f"{part}{lag}" + several * f"[{','.join(map(str, channel))}]"
            for part in self.PARTS
            for *channel, lag in np.ndindex(getattr(self, part).shape)
        ]


def to_polynomials(system: StateSpace) -> Polynomials:
    """G = B / A over the characteristic polynomial of the plant; for one output, H = C / (A D).

    The noise model of several outputs is coupled, which this form can't hold, so it is left out.
    """
    plant, outputs = system.plant(), len(system.C)
    a = _characteristic(plant.poles)
    length = plant.order + int(plant.lags.max()) + 1
    b = np.apply_along_axis(lambda g: np.convolve(g, a)[:length], 0, plant.impulse(length))
    b *= np.arange(length)[:, None, None] <= plant.order + plant.lags
    b, scalar = b.transpose(1, 2, 0), np.eye(outputs)[:, :, None]
    if outputs > 1:
        return Polynomials.of(b, a=scalar * a)
    others = list(system.poles)
    for pole in plant.poles:
        others.pop(int(np.argmin(np.abs(np.array(others) - pole))))
    c, d = _characteristic(system.predictor.poles), _characteristic(np.array(others))
    return Polynomials.of(b, a=a, c=c, d=d)


def _characteristic(poles: Complex) -> Array:
    return np.atleast_1d(np.real(np.poly(poles)))


def _observer_form(a: Array, b: Array, c: Array, lags: Ints) -> StateSpace:
    """A realization of A(q) y = B(q) u + C(q) e, where all three are matrix polynomials."""
    outputs = len(a)
    degree = max(np.flatnonzero(p.any(axis=(0, 1))).max(initial=0) for p in (a, b, c))

    def stacked(p: Array) -> Array:
        stack = np.zeros((degree, *p.shape[:2]))
        stack[: p.shape[2] - 1] = p[:, :, 1 : degree + 1].transpose(2, 0, 1)
        return stack.reshape(degree * outputs, p.shape[1])

    feedback, D = stacked(a), b[:, :, 0]
    C = np.eye(outputs, degree * outputs)
    A = np.eye(degree * outputs, k=outputs) - feedback @ C
    return StateSpace(A, stacked(b) - feedback @ D, C, D, stacked(c) - feedback, lags)


def _divided(values: Complex, a: Complex) -> Complex:
    """a⁻¹·values, at each point."""
    return values * (1 / a) if a.shape[-1] == 1 else np.asarray(np.linalg.inv(a) @ values, complex)


def _at(z: Complex, parts: Collection[Array]) -> list[Complex]:
    """Polynomials in 1/z along their last axis, as (points, *other axes)."""
    longest = max(part.shape[-1] for part in parts)
    flats = [part.reshape(-1, part.shape[-1]).T for part in parts]
    values = [np.empty((len(z), flat.shape[1]), complex) for flat in flats]
    for points in blocks(len(z), longest, least=64):
        powers = np.vander(1 / z[points], longest, increasing=True)
        halves = np.array([powers.real, powers.imag])
        for flat, value in zip(flats, values, strict=True):
            value.real[points], value.imag[points] = halves[..., : len(flat)] @ flat
    return [v.reshape(len(z), *part.shape[:-1]) for v, part in zip(values, parts, strict=True)]
