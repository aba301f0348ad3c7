"""The average of all sums of modes, each weighed by its posterior probability given a record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from regsysid._progress import track
from regsysid._types import Array, Complex, Ints
from regsysid.data.record import Record
from regsysid.dynamics.factors import compressed
from regsysid.dynamics.orthonormal import basis, coordinates
from regsysid.dynamics.statespace import StateSpace
from regsysid.models.uncertainty import Spread
from regsysid.regression.modal.chain import Chain, Draw, first_state
from regsysid.regression.modal.loops import Prior, Signals

_WORK = 0.9e5
"""Rows times steps, for one input and one experiment."""
_STEPS = 16, 260
_WIDER = 1.2
"""A short chain sees less than the whole posterior, and plants have weak modes that it omits."""
_SETTLED = 3
"""How far a delay may move once draws are kept. Each sample of that costs a state."""


def steps_for(record: Record, stride: int) -> int:
    """How many steps of each output's chain the allowance pays for; 0 if too few to be of use."""
    size = len(record) / stride * (len(record.bounds) / 2) ** 1.5 * record.u.shape[1] ** 0.5
    steps = int(_WORK / size / record.y.shape[1] ** 0.5)
    return min(max(steps, 2 * _STEPS[0]), _STEPS[1]) if steps >= _STEPS[0] / 2 else 0


@dataclass(frozen=True, eq=False)
class ModalAverage:
    """The draws of a chain for each output.

    Attributes:
        stride: The samples that are averaged into one row. The model is exact whatever it is.
        ranks: The order in which the chains hold the inputs.
        draws: For each output, those after the chain has settled.
        states: Where each chain ended.
    """

    record: Record
    stride: int
    ranks: Ints
    draws: list[list[Draw]]
    states: list[tuple[Array, Prior]]

    @classmethod
    def sample(
        cls,
        record: Record,
        stride: int,
        delays: Ints,
        poles: Sequence[Sequence[Complex]],
        direct: bool,
    ) -> "ModalAverage":
        """Run the chains from first guesses of each channel's delay and poles.

        ``direct`` allows an input to act within the sample.
        """
        ranks, signals = record.ranks, _signals(record, stride, 0, delays[0])
        states = [
            first_state(signals, np.maximum(lags[ranks], 1), [each[j] for j in ranks], 1 - direct)
            for lags, each in zip(delays, poles, strict=True)
        ]
        return cls(record, stride, ranks, [], states)._run(record, steps_for(record, stride))

    def refitted(self, record: Record) -> "ModalAverage":
        """A short run on another record of the same plant, from where this one ended."""
        return self._run(record, len(self.draws[0]) // 7 + 4)

    def _run(self, record: Record, steps: int) -> "ModalAverage":
        draws, ends, y = [], [], record.coarse(self.stride).y
        ranked = replace(record, u=record.u[:, self.ranks])
        for i, (modes, prior) in enumerate(track(self.states, "Averaging over modes")):
            signals = _signals(ranked, self.stride, i, prior.delays)
            chain = Chain(signals, y[:, i].copy(), modes, prior)
            for _ in range(steps // 4):
                chain.step()
            near = np.add.outer([-_SETTLED, _SETTLED], chain.prior.delays)
            chain.reach = np.clip(near, *chain.reach)
            kept = (chain.step() for _ in range(steps - steps // 4))
            draws.append([draw._replace(inputs=self.ranks[draw.inputs]) for draw in kept])
            ends.append((chain.modes, chain.prior))
        return replace(self, record=record, draws=draws, states=ends)

    @property
    def modes(self) -> float:
        """The mean number of modes of a channel."""
        counts = [np.count_nonzero(draw.poles) for draws in self.draws for draw in draws]
        return float(np.mean(counts)) / self.record.u.shape[1]

    @property
    def delays(self) -> Ints:
        """Each channel's, at the end of its chain."""
        return np.array([prior.delays for _, prior in self.states])[:, np.argsort(self.ranks)]

    @cached_property
    def spread(self) -> Spread:
        """The mean and the covariance, on a basis in which every draw is a C and a D."""
        count, outputs, inputs = len(self.draws[0]), len(self.draws), self.record.u.shape[1]
        every = [draw for draws in self.draws for draw in draws]
        whose = np.repeat(np.arange(len(every)), [len(draw.poles) for draw in every])
        source, lag, pole, *parts = map(np.concatenate, zip(*every, strict=True))
        residues = np.transpose(parts)
        sizes = np.abs(residues) / np.sqrt(1 - np.abs(pole[:, None]) ** 2)
        allowed = 0.05 * np.median(sizes[:, 1]) + 1e-12 if len(sizes) else 1.0

        D: Array = np.zeros((len(every), 2, inputs))
        bases, columns, lags = [], [], []
        np.add.at(D.swapaxes(1, 2), (whose[lag == 0], source[lag == 0]), residues[lag == 0].real)
        for j in range(inputs):
            at = (source == j) & (lag > 0)
            first = lag[at].min() if at.any() and not D[..., j].any() else 1
            shifts = lag[at] - first
            A, B = basis(pole[at], sizes[at, 0] / allowed, int(shifts.max(initial=0)))
            terms = residues[at, :, None] * coordinates(A, B, pole[at], shifts)[:, None]
            columns.append(np.zeros((len(every), 2, len(A))))
            np.add.at(columns[-1], whose[at], terms.real)
            bases.append((A, B))
            lags.append(first - 1)

        C, D = (x.reshape(outputs, count, 2, -1) for x in (np.concatenate(columns, axis=2), D))
        A, B = (block_diag(*part) for part in zip(*bases, strict=True))
        system = StateSpace.of(
            A, B, C[:, :, 0].mean(axis=1), D[:, :, 0].mean(axis=1), lags=np.array(lags)
        )
        values = np.hstack([np.moveaxis(x, 0, 2).reshape(2 * count, -1) for x in (C, D)])
        values[::2] -= values[::2].mean(axis=0)
        entries = A.size + B.size + np.arange(values.shape[1])
        return Spread(system, entries, compressed(_WIDER * values.T / np.sqrt(count)))


def _signals(record: Record, stride: int, output: int, delays: Ints) -> Signals:
    """One output's rows. An input that begins by standing still is taken to have done so before.

    Otherwise it is taken to have been at its mean, and the rows within its delay don't count.
    """
    coarse, lead = record.coarse(stride), int(delays.max()) + 24 * stride
    weight, runs = coarse.weight[:, output].copy(), []
    for rows, first in zip(record.experiments, coarse.bounds, strict=False):
        u = record.u[rows]
        still = (u[:3] == u[0]).all(axis=0)
        run = np.vstack([np.tile(u[0] * still, (lead, 1)), u])
        if stride > 1:
            sums = np.cumsum(run, axis=0)
            run[stride:] = (sums[stride:] - sums[:-stride]) / stride
        runs.append(run)
        weight[first : first + (delays[~still].max(initial=1) - 1) // stride] = 0
    starts = np.cumsum([0, *map(len, runs[:-1])]) + lead + stride - 1
    return Signals(np.vstack(runs).T.copy(), starts, coarse.bounds, stride, weight, np.ones((1, 1)))
