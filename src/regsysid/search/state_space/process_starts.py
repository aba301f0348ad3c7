"""Starting points for a process model: a grid of time constants, each at its best dead time.

For fixed poles the output is linear in the gain, the zero and the first state, and a dead time only
shifts the response. So a few correlations give the least-squares loss at every whole dead time.
"""

from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from regsysid._blocks import blocks
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.dynamics.process import ProcessCode
from regsysid.dynamics.sampling import Matrices, sample
from regsysid.dynamics.statespace import StateSpace

Values = dict[str, float]

_EXPERIMENTS = 8
"""The most experiments, the longest ones, that the grid looks at."""


def process_starts(record: Record, code: ProcessCode, count: int) -> list[Array]:
    """About ``count`` parameter vectors, in scaled units and samples, the best first."""
    nu, y = record.u.shape[1], record.measured[:, 0]
    if nu == 1:
        return [_vector(code, [values]) for values in _ranked(record, code, 0, y, count)]
    # Each input in turn explains what the others leave.
    chosen: list[Values] = [{}] * nu
    parts, starts = np.zeros((nu, len(record))), []
    for _ in range(min(count, 3)):
        for j in range(nu):
            chosen[j] = _ranked(record, code, j, y - parts.sum(axis=0) + parts[j], 1)[0]
            parts[j] = _response(record, code, j, chosen[j])
        starts.append(_vector(code, chosen))
    return starts[::-1]


def _vector(code: ProcessCode, inputs: list[Values]) -> Array:
    return np.array([values[name] for values in inputs for name in code.names])


def _ranked(record: Record, code: ProcessCode, j: int, y: Array, count: int) -> list[Values]:
    """The points of the grid at which input j explains y best, the best first.

    An inverse response resembles a longer dead time, so a zero gets points of either sign.
    """
    experiments = sorted(record.experiments, key=lambda e: e.start - e.stop)[:_EXPERIMENTS]
    length = experiments[0].stop - experiments[0].start
    delays, grid = max(int(0.7 * length), 1) if code.delay else 1, list(_shapes(code, length))
    sides: list[list[tuple[float, Values]]] = [[] for _ in range(1 + code.zero)]
    for shapes in (grid[block] for block in blocks(len(grid), 4 * length)):
        systems = _basis(code, shapes)
        sums = [_sums(code, systems, record.u[e, j], y[e], delays) for e in experiments]
        for side, found in zip(sides, _best_delays(np.sum(sums, axis=0)), strict=True):
            for shape, loss, delay, weights in zip(shapes, *found, strict=True):
                gain = weights[0] or 1e-12
                side.append((loss, {**shape, "Kp": gain, "Td": delay, "Tz": weights[-1] / gain}))
    ranked = (sorted(side, key=itemgetter(0))[: -(-count // len(sides))] for side in sides)
    return [values for _, values in sorted(chain(*ranked), key=itemgetter(0))]


def _shapes(code: ProcessCode, length: int) -> Iterator[Values]:
    """Poles from half a sample to the length of the record."""
    if not code.poles:
        yield {}
        return
    if code.underdamped:
        for damping, step in ((0.1, 1.25), (0.4, 1.6), (1.0, 2.0)):
            for time in _ladder(0.4, length / 4, step):
                for ratio in (0.3, 3.0)[: code.poles - 1]:
                    yield {"Tw": time, "Zeta": damping, "Tp3": ratio * time}
        return
    for time in _ladder(0.5, length, 1.7):
        for ratio in (0.7, 0.25, 0.06)[: 1 if code.poles == 1 else 3]:
            yield {"Tp1": time, "Tp2": ratio * time, "Tp3": ratio * time * 0.4}


def _ladder(low: float, high: float, step: float) -> list[float]:
    return (low * step ** np.arange(max(np.log(high / low) / np.log(step), 0) + 1)).tolist()


def _basis(code: ProcessCode, shapes: list[Values]) -> Matrices:
    """The stack of systems whose outputs are the terms of Kp and Kp·Tz."""
    values = {name: np.array([shape[name] for shape in shapes]) for name in shapes[0]}
    ones = np.ones(len(shapes))
    plain, led = (code.continuous({**values, "Kp": ones, "Tz": zero}) for zero in (0.0, 1.0))
    pairs = zip(plain[2:], led[2:], strict=True)
    C, D = (np.hstack([a, b - a])[:, : 1 + code.zero] for a, b in pairs)
    return sample(plain._replace(C=C, D=D), 1.0)


def _sums(code: ProcessCode, systems: Matrices, u: Array, y: Array, delays: int) -> Array:
    """[W y]ᵀ[W y] for each system and dead time of the terms W, less the free responses."""
    (A, B, C, D), seen, length = systems, ~np.isnan(y), len(y)
    size = next_fast_len(max(2 * length, length + delays), real=True)
    free, power = C[..., None], A.mT[:, None]  # (CAᵗ)ᵀ: (systems, terms, states, t)
    while free.shape[-1] < length:
        free, power = np.concatenate([free, power @ free], axis=-1), power @ power
    impulse = np.concatenate([D, (B.mT[:, None] @ free)[:, :, 0, : length - 1]], axis=-1)
    terms = irfft(rfft(impulse, size) * rfft(u - u[0], size), size)[..., :length]

    trends = np.linspace(0, 1, length) ** np.arange(1 + code.integrator)[:, None]
    basis = np.hstack([np.tile(trends, (len(A), 1, 1)), free[:, 0, :, :length]]) * seen
    left, sizes, _ = np.linalg.svd(basis.mT, full_matrices=False)
    basis, y = left.mT * (sizes > 1e-9 * sizes[:, :1])[..., None], np.where(seen, y, 0)
    rest = y - (basis @ y)[:, None] @ basis

    def shifted(a: Array, b: Array) -> Array:
        """Σₜ a(t)·b(t − delay): (systems, delays, rows of a, rows of b)."""
        product = rfft(a, size)[:, :, None] * rfft(b, size).conj()[:, None]
        return np.moveaxis(irfft(product, size)[..., :delays], -1, 1)

    count, crossed = terms.shape[1], shifted(np.hstack([basis, rest]), terms)
    products = (terms[:, :, None] * terms[:, None]).reshape(len(A), -1, length)
    squares = shifted(1.0 * seen[None, None], products).reshape(len(A), delays, count, count)
    sums = np.empty((len(A), delays, count + 1, count + 1))
    sums[..., :-1, :-1] = squares + (1e-9 * squares[:, :1] + 1e-30) * np.eye(count)
    sums[..., :-1, :-1] -= np.einsum("sdki,sdkj->sdij", crossed[:, :, :-1], crossed[:, :, :-1])
    sums[..., -1, :-1] = sums[..., :-1, -1] = crossed[:, :, -1]
    sums[..., -1, -1] = np.sum(rest**2, axis=-1)
    return sums


def _best_delays(sums: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Each system's least loss, its dead time and weights, for a positive zero and a negative one.

    Of equal fits, as a periodic input gives, the earliest is taken.
    """
    gram, moment, energy = sums[..., :-1, :-1], sums[..., :-1, -1:], sums[..., -1, -1]
    weights: Any = moment / gram if gram.shape[-1] == 1 else np.linalg.solve(gram, moment)
    losses = np.maximum(energy - np.sum(weights * moment, axis=(2, 3)), 0)
    losses += 0.05 * energy * np.linspace(0, 1, losses.shape[1]) ** 2
    inverse, each = weights[..., 0, 0] * weights[..., -1, 0] < 0, np.arange(len(sums))
    for side in (~inverse, inverse)[: gram.shape[-1]]:
        delays = np.argmin(np.where(side, losses, np.inf), axis=1)
        yield losses[each, delays], 1.0 * delays, weights[each, delays, :, 0]


def _response(record: Record, code: ProcessCode, j: int, values: Values) -> Array:
    lags = np.array([int(values["Td"])])
    system = StateSpace.of(*sample(code.continuous(values), 1.0), lags=lags)
    inputs = (record.u[e, j : j + 1] for e in record.experiments)
    return np.concatenate([system.run(u - u[0])[:, 0] for u in inputs])
