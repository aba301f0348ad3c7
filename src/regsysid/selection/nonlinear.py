"""The choice among linear, block-oriented and kernel models, by held-back free-run error."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regsysid._errors import EstimationError, quietly
from regsysid._limits import MAX_BLOCK_CHANNELS
from regsysid._progress import track
from regsysid._types import Array, Ints, Mask
from regsysid.data.data import Data
from regsysid.data.record import Record
from regsysid.dynamics.statespace import StateSpace
from regsysid.estimators.block_oriented import LEAST_SAMPLES, block_model, dead_times, screened
from regsysid.estimators.narx import fit_narx
from regsysid.models.ensemble import EnsembleModel
from regsysid.models.kernel import KernelModel
from regsysid.models.linear import LinearModel
from regsysid.models.model import Model, per_experiment
from regsysid.prediction_error.block_fit import BlockFit
from regsysid.prediction_error.runs import Runs
from regsysid.search.blocks import RANKED, SCREENED, Growth, affordable, finished, ranked, rivals
from regsysid.search.kernel_free_run import refined_on_free_run

_BLOCKS = 12
"""A record is cut into so many blocks, and every fourth is held back."""
_SETTLING = 15
"""The first samples of an experiment set its state, so they are never held back."""
_MARGINS = {"blocks": 1.1, "kernel": 1.2, "refined": 1.2}
"""The factor by which each kind of model must beat the linear ones."""
_MOST_REFINED = 1_200
"""Centres of a kernel model that is refined on its free run, at a cost of their number squared."""
_NEAR = 1.5
"""A fit joins an ensemble if its score is within this factor of the best."""


def identify_nonlinear(
    data: Data, fit_linear: Callable[[Data], LinearModel], outliers: str = "auto"
) -> Model:
    """The kind of model whose free run is best on held-back samples, refitted on all of them."""
    linear, record = fit_linear(data), screened(data, outliers)
    if np.diff(record.bounds).max() < LEAST_SAMPLES:
        return _reported(linear, (), "The record is too short to try nonlinear models on.")
    part = record.liveliest(affordable(RANKED, record.y.shape[1]))
    contest, misses = _Contest(data, part, linear, dead_times(record)), dict[str, list[Array]]()
    for fold in track((2, 0), "Trying nonlinear models"):
        held = contest.held_back(fold)
        trials, fits = contest.trials(held)
        for kind, model in trials.items():
            misses.setdefault(kind, []).append(contest.miss(model, held))
        winner = _winner({kind: misses[kind] for kind in trials})
        # A few blocks of a short record can mislead, so a clear gain in fit gets a second chance.
        clear = "blocks" in trials and all(f.roles or f.score > 2 * fits[0].score for f in fits)
        if winner == "blocks" or not clear or not contest.is_short:
            break

    rows = tuple(
        {"model": model.describe().title, "held-back RMSE": _rmse(misses[kind], record)}
        for kind, model in trials.items()
    )
    if winner == "linear":
        return _reported(linear, rows, "No nonlinear model beat a linear one on held-back samples.")
    share = _size(misses[winner]) / _size(misses["linear"])
    note = (
        f"On held-back samples, this kind of model had {share:.2g} of the linear model's error in "
        "free run. It was then fitted to all samples."
    )
    if winner == "blocks":
        return _reported(contest.final_blocks(record, fits, 4 - len(misses["linear"])), rows, note)
    model = fit_narx(record, **trials[winner].report.orders)
    return _reported(
        refined_on_free_run(model, record) if winner == "refined" else model, rows, note
    )


@dataclass(frozen=True)
class _Contest:
    """A record or a long part of it, its best linear model, and those that may beat that."""

    data: Data
    record: Record
    linear: LinearModel
    lags: Ints

    @property
    def guide(self) -> StateSpace:
        """The linear model as the block-oriented search sees it: scaled, and less the dead time."""
        units = self.record.scaling
        plant = self.linear.plant.rescaled(1 / units.u_scale, 1 / units.y_scale)
        return replace(plant, lags=np.maximum(plant.lags, self.lags)).with_lags(self.lags)

    @property
    def is_short(self) -> bool:
        """Whether structures are screened on all the samples."""
        return len(self.record) <= affordable(SCREENED, self.record.y.shape[1])

    def held_back(self, fold: int) -> Mask:
        """Every fourth block of samples, from the given one."""
        held = np.arange(len(self.record)) * _BLOCKS // len(self.record) % 4 == fold
        for rows in self.record.experiments:
            held[rows][: min(_SETTLING, (rows.stop - rows.start) // 4)] = False
        return held

    def trials(self, held: Mask) -> tuple[dict[str, Model], list[BlockFit]]:
        """A model of each kind, fitted without some samples, and the block-oriented fits.

        The linear model has seen them all. The best linear core stands beside it, so that a
        nonlinear model can't win just because it was fitted on the free run.
        """
        kept = replace(self.record, weight=self.record.weight * ~held[:, None])
        trials, fits = dict[str, Model](linear=self.linear), []
        if kept.u.shape[1] + kept.y.shape[1] <= MAX_BLOCK_CHANNELS:
            count = 1 if self.is_short else 2  # A short record is searched again later.
            fits = Growth().search(Runs.of(kept, self.lags), self.guide, count)
        if core := next((fit for fit in fits if not fit.roles), None):
            trials["core"] = block_model(kept, core, self.lags)
        if fits and fits[0].roles:
            trials["blocks"] = block_model(kept, fits[0], self.lags)
        with suppress(EstimationError):  # The record is past a limit of kernel models.
            trials |= _kernel_models(kept)
        return trials, fits

    def miss(self, model: Model, held: Mask) -> Array:
        """The mean squared error of a run through the record, (held-back blocks, outputs)."""
        record, units = self.record, self.record.scaling
        u = units.u_mean + units.u_scale * record.u
        y = np.where(held[:, None], np.nan, units.y_mean + units.y_scale * record.measured)
        shown = self.data.with_arrays((u[rows], y[rows]) for rows in record.experiments)
        blocks = np.arange(len(record)) * _BLOCKS // len(record)
        with quietly(), np.errstate(all="ignore"):
            run = np.concatenate(per_experiment(model.free_run(shown)))
            errors = record.y - (run - units.y_mean) / units.y_scale
            squares = np.minimum(np.nan_to_num(errors**2, nan=math.inf), 1e100)
        chosen = 1.0 * (blocks == np.unique(blocks[held])[:, None]) * held
        return chosen @ (record.weight * squares) / np.maximum(chosen @ record.weight, 1)

    def final_blocks(self, record: Record, known: list[BlockFit], count: int) -> Model:
        """The block-oriented model of all samples, or an ensemble if several fit about as well.

        Args:
            record: The whole of it.
            known: The fits of a trial.
            count: How many cores of a short record to grow afresh.
        """
        runs, growth = Runs.of(record, self.lags), Growth()
        known = [fit for fit in known if fit.roles]
        fits = growth.refit(known[:2] if self.is_short else known, runs) or known
        if self.is_short and not fits[0].is_complete:
            families = [fits, *growth.families(runs, self.guide, count)[1:]]
            fits = ranked(fit for family in families for fit in family[:2])
            near = [fit for fit in fits if fit.score <= _NEAR * fits[0].score]
            near = near[:1] if fits[0].is_complete else near
        else:
            near = rivals(fits)
        best, *others = (block_model(record, finished(fit, runs), self.lags) for fit in near)
        if not others:
            return best
        report = replace(best.report, method="ensemble", orders={"members": len(near)})
        common = best.signals, best.u0, best.y0, best.noise_covariance
        return EnsembleModel(*common, report, (best, *others))


def _kernel_models(record: Record) -> dict[str, KernelModel]:
    model = fit_narx(record)
    centres = sum(len(expansion.basis) for expansion in model.system.expansions)
    if not len(model.system.fed_back) or centres > _MOST_REFINED:
        return {"kernel": model}
    return {"kernel": model, "refined": refined_on_free_run(model, record)}


def _winner(misses: dict[str, list[Array]]) -> str:
    """The kind of model to fit. Kernels extrapolate worse, so one must win on every block."""
    sizes = {kind: _size(own) for kind, own in misses.items()}
    linear = min(sizes["linear"], sizes.get("core", math.inf))
    better = [kind for kind in sizes if _MARGINS.get(kind, math.inf) * sizes[kind] < linear]
    if not better:
        return "linear"
    best = min(better, key=sizes.__getitem__)
    if "blocks" not in misses:
        return best
    own, others = (np.concatenate(misses[kind][::-1]) for kind in (best, "blocks"))
    pairs = zip(own, others, strict=False)  # The first trial may lack one of the two.
    return best if all(_size([a]) < _size([b]) for a, b in pairs) else "blocks"


def _size(misses: list[Array]) -> float:
    """The geometric mean of the RMSEs, so that no one block decides, above those of rounding."""
    return math.exp(np.mean(np.log(np.concatenate(misses) + 1e-12)) / 2)


def _rmse(misses: list[Array], record: Record) -> Any:
    rmse = np.sqrt(np.concatenate(misses).mean(axis=0)) * record.scaling.y_scale
    return rmse.squeeze().tolist()


def _reported(model: Model, rows: tuple[dict[str, Any], ...], note: str) -> Model:
    report = model.report
    report = replace(report, candidates=rows or report.candidates, notes=(*report.notes, note))
    return replace(model, report=report)
