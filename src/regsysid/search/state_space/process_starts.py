"""Starting points for a process model: a grid of time constants, each at its best dead time.

For fixed poles the output is linear in the gain, the zero and the first state, and a dead time only
shifts the response. So a few correlations give the least-squares loss at every whole dead time.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from operator import itemgetter

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.dynamics.process import ProcessCode
from regsysid.dynamics.sampling import sample
from regsysid.dynamics.statespace import StateSpace

Values = dict[str, float]

_EXPERIMENTS = 8
"""The most experiments, the longest ones, that the grid looks at."""


def process_starts(record: Record, code: ProcessCode, count: int) -> list[Array]:
    """About ``count`` parameter vectors, in scaled units and samples, the best first."""
    nu = record.u.shape[1]
    if nu == 1:
        return [_vector(code, [values]) for values in _ranked(record, code, 0, count)]
    # Each input in turn explains what the others leave.
    chosen: list[Values] = [{}] * nu
    parts, starts = np.zeros((nu, len(record), 1)), []
    for _ in range(min(count, 3)):
        for j in range(nu):
            rest = replace(record, y=record.y - parts.sum(axis=0) + parts[j])
            chosen[j] = _ranked(rest, code, j, 1)[0]
            parts[j] = _response(record, code, j, chosen[j])
        starts.append(_vector(code, chosen))
    return starts[::-1]


def _vector(code: ProcessCode, inputs: list[Values]) -> Array:
    return np.array([values[name] for values in inputs for name in code.names])


def _ranked(record: Record, code: ProcessCode, j: int, count: int) -> list[Values]:
    """The best points of the grid for input j, the best first.

    An inverse response resembles a longer dead time, so a zero gets points of either sign.
    """
    experiments = sorted(record.experiments, key=lambda e: e.start - e.stop)[:_EXPERIMENTS]
    length = experiments[0].stop - experiments[0].start
    delays = max(int(0.7 * length), 1) if code.delay else 1
    sides: list[list[tuple[float, Values]]] = [[] for _ in range(1 + code.zero)]
    for shape in _shapes(code, length):
        system = _basis(code, shape)
        sums = [_sums(system, record.u[e, j], record.measured[e, 0], delays) for e in experiments]
        for side, (loss, delay, weights) in enumerate(_best_delays(np.sum(sums, axis=0))):
            gain = weights[0] or 1e-12
            values = {**shape, "Kp": gain, "Td": delay, "Tz": weights[-1] / gain}
            sides[side].append((loss, {name: values[name] for name in code.names}))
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


def _basis(code: ProcessCode, shape: Values) -> StateSpace:
    """The system whose outputs are the terms of Kp and Kp·Tz."""
    plain, led = (code.continuous({**shape, "Kp": 1.0, "Tz": zero}) for zero in (0.0, 1.0))
    C, D = (np.vstack([a, b - a])[: 1 + code.zero] for a, b in zip(plain[2:], led[2:], strict=True))
    return StateSpace.of(*sample(plain._replace(C=C, D=D), 1.0))


def _sums(system: StateSpace, u: Array, y: Array, delays: int) -> Array:
    """[W y]ᵀ[W y] for each dead time of the terms W, once the free responses are taken out."""
    seen, length = ~np.isnan(y), len(y)
    terms = system.run((u - u[0])[:, None])[0]
    free = [system.run(0 * u[:, None], x0=x0)[0][:, 0] for x0 in np.eye(system.order)]
    drift = np.arange(length) / length if system.radius > 1 - 1e-9 else np.ones(length)
    basis, sizes, _ = np.linalg.svd(np.c_[np.ones(length), drift, *free] * seen[:, None], False)
    basis, y = basis[:, sizes > 1e-9 * sizes[0]], np.where(seen, y, 0)
    y = y - basis @ (basis.T @ y)

    size = next_fast_len(length + delays, real=True)

    def shifted(a: Array, b: Array) -> Array:
        """Σₜ a(t)·b(t − delay): (delays, columns of a, columns of b)."""
        product = rfft(a, size, axis=0)[:, :, None] * rfft(b, size, axis=0).conj()[:, None]
        return irfft(product, size, axis=0)[:delays]

    count = terms.shape[1]
    crossed = shifted(np.c_[basis, y], terms)
    squares = shifted(seen[:, None] * 1.0, (terms[:, :, None] * terms[:, None]).reshape(length, -1))
    squares = squares.reshape(delays, count, count)
    sums = np.full((delays, count + 1, count + 1), y @ y)
    sums[:, :-1, :-1] = squares - crossed[:, :-1].transpose(0, 2, 1) @ crossed[:, :-1]
    sums[:, :-1, :-1] += np.diag(1e-9 * squares[0].diagonal() + 1e-30)
    sums[:, -1, :-1] = sums[:, :-1, -1] = crossed[:, -1]
    return sums


def _best_delays(sums: Array) -> Iterator[tuple[float, float, Array]]:
    """The least loss, its dead time and weights, for a positive zero and for a negative one.

    Of equal fits, as a periodic input gives, the earliest is taken.
    """
    weights = np.linalg.solve(sums[:, :-1, :-1], sums[:, :-1, -1:])[:, :, 0]
    losses = sums[:, -1, -1] - np.sum(weights * sums[:, -1, :-1], axis=1)
    losses = np.maximum(losses, 0) + 0.05 * sums[0, -1, -1] * np.linspace(0, 1, len(losses)) ** 2
    inverse = weights[:, 0] * weights[:, -1] < 0
    for side in (~inverse, inverse)[: weights.shape[1]]:
        delay = int(np.argmin(np.where(side, losses, np.inf)))
        yield float(losses[delay]), float(delay), weights[delay]


def _response(record: Record, code: ProcessCode, j: int, values: Values) -> Array:
    lag = int(values.get("Td", 0))
    system = StateSpace.of(*code.sampled(values, lag), lags=np.array([lag]))
    inputs = (record.u[e, j : j + 1] for e in record.experiments)
    return np.concatenate([system.run(u - u[0])[0] for u in inputs])
