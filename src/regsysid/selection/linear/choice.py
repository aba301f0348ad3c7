"""Which candidates count, and for how much."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from regsysid._errors import DataError
from regsysid._progress import track
from regsysid._types import Array
from regsysid.selection.linear.integrators import integrates
from regsysid.selection.linear.leftovers import diverges
from regsysid.selection.linear.members import MODAL, Member, Survey
from regsysid.selection.linear.weights import held_back_errors, shares

_EXACT = 1e-16
"""A noise variance that is rounding, on signals of unit variance."""

Kind = Literal["exact", "unstable", "integrating", "stable"]


@dataclass(frozen=True)
class Choice:
    """The candidates, and the verdict on them.

    Attributes:
        kind: What the plant was found to be. Only stable models are averaged.
        one_step: Whether they were compared one step ahead, or in free run.
        errors: Their root mean square, (members, outputs); NaN for those of the wrong kind.
        weights: (members, outputs).
    """

    members: list[Member]
    kind: Kind
    one_step: bool
    errors: Array
    weights: Array


def choose(survey: Survey) -> Choice:
    """Fit a model of each kind, and weigh them."""
    members, record = _members(survey), survey.record
    kind, pool = _eligible(members, survey)
    one_step = survey.feedback or kind == "unstable"
    sizes = np.full((len(members), record.y.shape[1]), np.nan)
    weights = np.zeros_like(sizes)
    if len(pool) == 1:
        weights[pool] = 1
        return Choice(members, kind, one_step, sizes, weights)

    poles = min((m.model for m in members), key=lambda m: m.report.method != "ARMAX").poles
    errors = np.array(
        [held_back_errors(members[k], record, poles, one_step) for k in track(pool, "Weighing")]
    )
    sizes[pool] = np.sqrt(np.mean(errors**2, axis=1))
    if kind == "stable":
        for i, favour in enumerate(_favour([members[k] for k in pool]).T):
            weights[pool, i] = shares(errors[..., i], favour)
        _hedge(members, sizes, weights)
    else:
        costs = len(record) * np.log(sizes[pool] ** 2 + 1e-300).sum(axis=1)
        weights[pool[np.argmin(costs + [len(members[k].model.entries) for k in pool])]] = 1
    return Choice(members, kind, one_step, sizes, weights)


def _favour(members: list[Member]) -> Array:
    """Each one's for each output, less where its gain is far vaguer than the others'.

    Such a gain comes from a slow pole that stands for a drift, which errors hardly show.
    """
    shape = len(members), *members[0].model.system.shape
    vagueness = np.linalg.norm(np.reshape([m.model.gain_std for m in members], shape), axis=2)
    vague = vagueness > 4 * np.median(vagueness, axis=0)
    return np.array([member.favour for member in members])[:, None] - 2.0 * vague


def _hedge(members: list[Member], errors: Array, weights: Array) -> None:
    """Where the data say little, the prior decides. So share the modal one's weight with TC's."""
    places = {member.name: k for k, member in enumerate(members)}
    if {MODAL, "ARX (TC)"} <= places.keys():
        modal, tc = places[MODAL], places["ARX (TC)"]
        model = members[modal].model
        response = model.impulse(int(model.plant.lags.max()) + 100)
        variance, energy = (
            np.sum(np.reshape(x, (-1, *model.system.shape)) ** 2, axis=(0, 2))
            for x in (response.std, response.value)
        )
        share = np.minimum(3 * variance / (energy + 1e-300), 0.4)
        moved = weights[modal] * share * (share > 0.1) * (errors[tc] < 1.1 * errors[modal])
        weights[modal] -= moved
        weights[tc] += moved


def _members(survey: Survey) -> list[Member]:
    members = []
    for member in survey.members():
        members.append(member)
        if _is_exact(member):
            break
    return members


def _is_exact(member: Member) -> bool:
    model = member.model
    spare = model.report.samples * len(model.y0) - len(model.entries)
    return bool(spare > 5 and model.noise_covariance.diagonal().max() < _EXACT)


def _eligible(members: list[Member], survey: Survey) -> tuple[Kind, list[int]]:
    record, models = survey.record, [member.model for member in members]
    if members and _is_exact(members[-1]):
        return "exact", [len(members) - 1]
    tests = {
        "unstable": lambda model: survey.is_unstable and diverges(model.plant, record),
        "integrating": lambda model: (
            model.report.method in ("BJ", "ARMAX")
            and not diverges(model.plant, record)
            and integrates(model.bands.spreads[0], len(record))
        ),
        "stable": lambda model: model.plant.radius < 1 - 0.3 / len(record),
    }
    for kind, holds in tests.items():
        if pool := [k for k, model in enumerate(models) if holds(model)]:
            return kind, pool  # type: ignore[return-value]
    raise DataError("No stable model could be fitted to so few samples. Use a longer record.")
