"""Which candidates count, and for how much."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from regsysid._errors import DataError
from regsysid._progress import track
from regsysid._types import Array, Mask
from regsysid.data.record import Record
from regsysid.dynamics.balancing import Balanced
from regsysid.estimators.cleaning.checks import lone_period
from regsysid.models.linear import LinearModel
from regsysid.regression.lagged import with_ones
from regsysid.search.ladder import STRUCTURES
from regsysid.selection.linear.findings import unmoved
from regsysid.selection.linear.integrators import (
    diverges,
    integrates,
    integrating_plant,
    may_integrate,
)
from regsysid.selection.linear.members import MODAL, Member, candidates
from regsysid.selection.linear.survey import Survey
from regsysid.selection.linear.weights import folds, held_back_errors, shares

_LEAD = 15.0
"""Where one model takes all, the head start of ARMAX in squared errors: it is the least biased."""

Kind = Literal["exact", "unstable", "integrating", "stable"]


@dataclass(frozen=True)
class Choice:
    """The candidates, and the verdict on them.

    Attributes:
        kind: What the plant was found to be. Only stable models are averaged.
        one_step: Whether they were compared one step ahead, or in free run.
        errors: Their root mean square, (members, outputs); NaN for those of the wrong kind.
        weights: (members, outputs).
        silent: The outputs on which the inputs show no effect.
    """

    members: list[Member]
    kind: Kind
    one_step: bool
    errors: Array
    weights: Array
    silent: Mask | bool = False


def choose(survey: Survey) -> Choice:
    """Fit a model of each kind, and weigh them."""
    members, record = candidates(survey), survey.record
    sizes = np.full((len(members), record.y.shape[1]), np.nan)
    weights, one_step = np.zeros_like(sizes), survey.feedback or survey.is_unstable
    if members and members[-1].is_exact:
        weights[-1] = 1
        return Choice(members, "exact", one_step, sizes, weights)

    models = [member.model for member in members]
    unstable = [
        k for k, m in enumerate(models) if survey.is_unstable and diverges(m.plant, len(record))
    ]
    stable = [k for k, m in enumerate(models) if _settles(m, record)]
    if all(map(lone_period, record.u.T)):
        # Every structure fits a single sine, and only a prior can say how little that tells.
        stable = [k for k in stable if members[k].name == "ARX (TC)"] or stable
    slow = [k for k, m in enumerate(models) if _may_integrate(m, record)]
    if not stable + slow + unstable:
        raise DataError("No stable model could be fitted to so few samples. Use a longer record.")
    poles = min(models, key=lambda model: model.report.method != "ARMAX").poles

    def weighed(pool: list[int], integrating: bool = False) -> Array:
        errors = [
            held_back_errors(members[k], record, poles, one_step, integrating)
            for k in track(pool, "Weighing models")
        ]
        return np.reshape(errors, (len(pool), *record.y.shape))

    def winner(pool: list[int], errors: Array, kind: Kind) -> Choice:
        sizes[pool] = _rms(errors)
        costs = len(record) * np.log(sizes[pool] ** 2).sum(axis=1)
        costs += [3 * len(models[k].entries) - _LEAD * (members[k].name == "ARMAX") for k in pool]
        weights[pool[np.argmin(costs)]] = 1
        return Choice(members, kind, one_step, sizes, weights)

    if unstable:
        return winner(unstable, weighed(unstable), "unstable")
    errors, integrated = weighed(stable), weighed(slow, integrating=True)
    sizes[stable] = _rms(errors)
    ratios = _rms(integrated) / sizes[stable].min(axis=0, initial=np.inf)
    bars = [_bar(models[k], record, e) for k, e in zip(slow, integrated, strict=True)]
    if len(won := np.flatnonzero(np.log(ratios).mean(axis=1) < bars)):
        return winner([slow[k] for k in won], integrated[won], "integrating")
    if not stable:
        return winner(slow, integrated, "integrating")
    for i, favour in enumerate(_favour([members[k] for k in stable]).T):
        weights[stable, i] = shares(errors[..., i], favour)
    if folds(record):
        _hedge(members, sizes, weights)
    mixed = np.einsum("ki,kti->ti", weights[stable], errors)
    silent = not one_step and unmoved(mixed, int(survey.delays.max()), record)
    return Choice(members, "stable", one_step, sizes, weights, silent)


def _hedge(members: list[Member], sizes: Array, weights: Array) -> None:
    """Move weight from the modal average to the members that hedge it."""
    modal = np.array([member.name == MODAL for member in members])
    for k, member in enumerate(members):
        moved = member.hedge * weights[modal] * (sizes[k] < 1.1 * sizes[modal])
        weights[modal] -= moved
        weights[k] += moved.sum(axis=0)


def _rms(errors: Array) -> Array:
    return np.sqrt(np.mean(errors**2, axis=1)) + 1e-100


def _settles(model: LinearModel, record: Record) -> bool:
    """A resonance may ring for longer than the record, but a step response must not creep so."""
    return model.plant.radius < 1 - 0.01 / len(record) and model.plant.creep > 0.3 / len(record)


def _may_integrate(model: LinearModel, record: Record) -> bool:
    if model.report.method not in STRUCTURES or diverges(model.plant, len(record)):
        return False
    return may_integrate(model.bands.spreads[0], len(record))


def _bar(model: LinearModel, record: Record, errors: Array) -> float:
    """The log of the error, over the best stable model's, that an integrating one must be under.

    Unless its noise model shows the pole beyond doubt, it must win clearly. And its integrator must
    do more than draw a line, which would be a drift.
    """
    spread = model.bands.spreads[0]
    if model.report.method != "OE" and integrates(spread, len(record)):
        return 0.2
    run = Balanced(integrating_plant(spread, len(record))).kept.run(record.u)
    line = with_ones(np.linspace(0, 1, len(run))[:, None])
    bends = run - line @ np.linalg.lstsq(line, run)[0]
    return -0.7 if (bends.var(axis=0) > errors.var(axis=0)).any() else -np.inf


def _favour(members: list[Member]) -> Array:
    """Each one's for each output, less where its gain is far vaguer than the others'.

    Such a gain comes from a slow pole that stands for a drift, which errors hardly show.
    """
    shape = len(members), *members[0].model.system.shape
    vagueness = np.linalg.norm(np.reshape([m.model.gain_std for m in members], shape), axis=2)
    favour = np.array([[member.favour] for member in members])
    modal = np.array([[member.name == MODAL] for member in members])
    usual = np.maximum(np.median(vagueness, axis=0), (vagueness * modal).max(axis=0) / 2)
    return favour - 2.0 * (vagueness > 4 * usual)
