"""The linear cores that block-oriented models grow from."""

from collections.abc import Iterator, Sequence

import numpy as np

from regsysid.dynamics.balancing import Balanced
from regsysid.dynamics.blocks import BlockSystem
from regsysid.dynamics.statespace import StateSpace
from regsysid.dynamics.subspace import Subspace
from regsysid.prediction_error.block_fit import BlockFit
from regsysid.prediction_error.runs import Runs
from regsysid.search.block_moves import standardized, with_states

_HORIZON = 20
_MOST_STARTS = 5
"""Several inputs give more starts than this. Those that lead after one step then go on."""


def linear_cores(runs: Runs, orders: Sequence[int], guide: StateSpace | None) -> list[BlockFit]:
    """The best linear fit of each order.

    Each starts from a subspace estimate, from the guide's balanced truncation, and from the
    order below with a state added.
    """
    subspace, cores = _subspace(runs), list[BlockFit]()
    balanced = Balanced(guide) if guide else None

    def starts(order: int) -> Iterator[BlockFit]:
        if order <= subspace.max_order:
            yield _core(subspace.system(order), runs)
        if balanced and balanced.kept.order <= order <= balanced.order:
            yield _core(balanced.truncated(order), runs)
        yield from with_states(cores[-1] if cores else _static(runs))

    for order in range(1, max(orders) + 1):
        fits = [start.reweighted() for start in starts(order)]
        if len(fits) > _MOST_STARTS:
            fits = sorted((fit.refined(1).reweighted() for fit in fits), key=lambda fit: fit.loss)
        fits = [fit.refined(8).reweighted() for fit in fits[:_MOST_STARTS]]
        fits.sort(key=lambda fit: fit.loss)
        best = next((fit for fit in fits if fit.is_sound), fits[0])
        cores.append(standardized(standardized(best).refined(30)).reweighted())
    return [cores[order - 1] for order in orders]


def _subspace(runs: Runs) -> Subspace:
    signals, inputs = np.hstack([runs.u, runs.y]), runs.u.shape[1]
    longest = max(part.stop - part.start for part in runs.parts)
    horizon = max(min(_HORIZON, longest // (4 * len(signals.T))), 2)
    rows = np.concatenate([np.arange(part.start + horizon, part.stop) for part in runs.parts])
    windows = np.hstack([signals[rows - lag] for lag in range(horizon + 1)])
    windows -= windows.mean(axis=0)
    # As if the signals held a little white noise: a very smooth input would get vast gains.
    gram = windows.T @ windows + 1e-8 * len(rows) * np.eye(len(windows.T))
    none = np.zeros(inputs, np.int64)
    return Subspace(gram, len(rows), runs.y.shape[1], none, none == 0)


def _core(system: StateSpace, runs: Runs) -> BlockFit:
    """A start that doesn't diverge: its poles are drawn in as far as that takes."""
    matrix = np.pad(np.block([[system.A, system.B], [system.C, system.D]]), ((0, 0), (0, 1)))
    n, free = system.order, np.ones(matrix.shape, bool)
    matrix[:n, :n] /= max(system.radius, 1)
    fit = BlockFit(BlockSystem(matrix, n), free, (), runs, np.zeros((len(runs.parts), n)))
    return standardized(fit.damped())


def _static(runs: Runs) -> BlockFit:
    """The system of no states whose outputs are zero."""
    matrix = np.zeros((runs.y.shape[1], runs.u.shape[1] + 1))
    return BlockFit(BlockSystem(matrix, 0), matrix == 0, (), runs, np.zeros((len(runs.parts), 0)))
