"""Kernel regression on lagged signals: exact on short records, and of low rank on long ones.

The kernel is tuned exactly, on a sample of the rows if they are many. Its features then go through
the regression engine with every row, a block at a time, so that time is linear in their number.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from regsysid._blocks import blocks
from regsysid._errors import EstimationError
from regsysid._progress import track
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.data.signals import counted
from regsysid.regression.engine import FOLDS, Block, Tuned, tune
from regsysid.regression.expansion import Basis, Expansion
from regsysid.regression.gram import Noisy, TunedKernel, tune_kernel
from regsysid.regression.kernels import Kernel
from regsysid.regression.lagged import Lags, depth, full_rows, regressors
from regsysid.regression.moments import Moments
from regsysid.regression.priors import Ridge

FEWEST_ROWS = 4
EXACT_ROWS = 300
"""Up to this many rows are solved exactly unless a rank is given."""
_TUNING_ROWS = 300, 600
"""The rows that a kernel is tuned on: a tenth of them, within these bounds."""
_RANK = 300, 600
"""The most centres, by default: a tenth of the rows, within these bounds."""
_CANDIDATES = 4
"""Rows that each centre is chosen from."""
_NEGLIGIBLE = 0.005
"""Prior variance that the centres may leave unexplained, as a share of the noise variance."""


@dataclass(frozen=True)
class Rows:
    """The regressors of one target signal at some samples, which are made only when needed."""

    series: Array
    lags: list[Lags]
    target: int
    samples: Ints
    outputs: int

    @classmethod
    def of(cls, record: Record, lags: list[Lags], skip: int | None = None) -> list["Rows"]:
        """The usable rows of each output, from ``skip`` samples or the longest lag on."""
        series, outputs = np.array([*record.y.T, *record.u.T]), record.y.shape[1]
        skip = depth(lags) if skip is None else skip
        return [
            cls(series, lags, k, _usable(record, lags, k, skip), outputs) for k in range(outputs)
        ]

    def __len__(self) -> int:
        return len(self.samples)

    def take(self, which: Ints | slice = slice(None)) -> tuple[Array, Array]:
        """The regressors and the targets of some of the rows."""
        samples = self.samples[which]
        return regressors(self.series, self.lags, samples), self.series[self.target, samples]

    def draw(self, count: int, seed: int) -> tuple[Array, Array]:
        """Those of so many rows at random, or of all if there are no more."""
        chosen = np.random.default_rng(seed).choice(len(self), min(count, len(self)), replace=False)
        return self.take(np.sort(chosen))


def _usable(record: Record, lags: list[Lags], output: int, skip: int) -> Ints:
    """The samples, from ``skip`` into each experiment, whose target and regressors were measured.

    Regressors that were filled in are accepted if most rows would otherwise be lost.
    """
    samples = full_rows(record.bounds, skip)
    samples = samples[record.weight[samples, output] > 0]
    if len(samples) < FEWEST_ROWS:
        raise EstimationError(
            f"Lags up to {skip} leave {counted(len(samples), 'sample')} of "
            f"{record.signals.outputs[output]} to fit, and {FEWEST_ROWS} is the least. "
            "Use smaller lags or a longer record."
        )
    whole = np.ones(len(samples), dtype=bool)
    for signal, first, size in lags:
        for lag in range(first, first + size) if signal < record.y.shape[1] else ():
            whole &= record.weight[samples - lag, signal] > 0
    return samples[whole] if whole.sum() >= max(len(samples) / 2, FEWEST_ROWS) else samples


class KernelFit(NamedTuple):
    """A fitted function, its kernel as tuned, and the engine's scores on all the rows."""

    expansion: Expansion
    posterior: Tuned
    tuned: TunedKernel
    exact: bool
    reweighting: float = 0.0
    """What the weights of rows with extra noise add to the posterior's evidence."""


def tune_variants(
    kernel: Kernel, rows: Rows, count: int, tuning: str, seed: int, **search: Any
) -> TunedKernel:
    """The best of a kernel's variants, each by ``tune_kernel`` on up to ``count`` rows."""
    x, y = rows.draw(count, seed)
    fed_back = sum(block.size for block in rows.lags if block.signal < rows.outputs)
    variants = kernel.variants(tuple(block.size for block in rows.lags), fed_back)
    return min((tune_kernel(k, x, y, tuning, **search) for k in variants), key=lambda t: t.score)


def fit_kernel(
    kernel: Kernel, rows: Rows, tuning: str, rank: int | str | None, seed: int, start: Noisy | None
) -> KernelFit:
    """Tune a kernel and find the posterior. ``rank`` is the most centres, "exact" or None."""
    exact = rank == "exact" or (rank is None and len(rows) <= EXACT_ROWS)
    count = len(rows) if exact else int(np.clip(len(rows) // 10, *_TUNING_ROWS))
    tuned = tune_variants(kernel, rows, count, tuning, seed, start=start)
    if exact:
        basis = Basis.spanning(tuned.kernel, rows.take()[0])
    else:
        most = int(rank or np.clip(len(rows) // 10, *_RANK))
        candidates = rows.draw(_CANDIDATES * max(most, EXACT_ROWS), seed)[0]
        basis = Basis.spanning(tuned.kernel, candidates, _NEGLIGIBLE * tuned.noise, most)
    # Rows that the tuning didn't see may ask for more or less smoothing.
    ridge = Ridge(1 / tuned.noise) if count >= len(rows) else Ridge()
    stretches = np.array_split(np.arange(len(rows)), min(FOLDS, len(rows)))
    folds = [_moments(basis, rows, own) for own in track(stretches, "Summing features")]
    return KernelFit(*solve(basis, folds, ridge, tuning), tuned, exact)


def solve(basis: Basis, folds: list[Moments], ridge: Ridge, tuning: str) -> tuple[Expansion, Tuned]:
    """The posterior, from the sums of the features over each of a few sets of rows."""
    # With nothing left to tune, the evidence serves: GCV has no value for a fit through every row.
    criterion = tuning if ridge.scale is None else "evidence"
    fit = tune(reduce(add, folds), [Block(ridge, len(basis))], criterion, folds=folds)
    scale = fit.noise_variance * fit.hyperparameters["scale"]
    return Expansion(basis, fit.theta, fit.factor(hyperparameters=False), scale), fit


def _moments(basis: Basis, rows: Rows, which: Ints) -> Moments:
    chunks = (rows.take(which[own]) for own in blocks(len(which), len(basis), least=2048))
    return reduce(add, (Moments.of(basis.features(x), y) for x, y in chunks))
