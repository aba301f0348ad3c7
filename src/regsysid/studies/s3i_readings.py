"""The plausible readings of the experiment behind figure 9 of Formentin et al."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from regsysid._charts import Chart
from regsysid._text import Table
from regsysid.studies import nonlinear, summaries
from regsysid.studies.nonlinear import LEAD, NOISES, ORDERS, TRUE_ORDER, Case, Method, proposed
from regsysid.studies.systems import coloured_noise
from regsysid.studies.trials import Measurements, Presentation, Study, Trial, generator

FIXED_INPUTS = 10
_READINGS: dict[str, int | range] = {"order given": TRUE_ORDER, "order searched": ORDERS}


def _three(order: int | range) -> dict[str, Method]:
    return {
        "Tikhonov": partial(nonlinear.by_evidence, kernel="gaussian", order=order),
        "Ref. 22": partial(nonlinear.by_evidence, kernel="windows", order=order),
        "S³I": partial(proposed, order=order),
    }


def _on_own_samples(case: Case, method: str, score: str) -> Any:
    """Equation 26 to the letter: each order is scored on all the samples that it leaves."""
    models = (_three(order)[method](case) for order in ORDERS)
    return min(models, key=lambda model: model.report.scores[score])


def _oracle(case: Case, manifolds: Sequence[float], edge_widths: Sequence[float]) -> Any:
    """Tuned on the first 1,000 samples of the test record, which no user can do."""
    grid = nonlinear.Grid((2, 3, 5, 9, 16), edge_widths, manifolds, (3e-3, 0.02, 0.06, 0.2, 0.6))
    best = nonlinear.best_on_grid(case, case.test[:1000], "dynamic", 1, grid)
    return proposed(case, TRUE_ORDER, **best)


_given = partial(proposed, order=TRUE_ORDER)
_VARIANTS: dict[str, dict[str, Method]] = {
    "order given": {
        "Tikhonov by GCV": partial(_given, manifold=0, copies=0),
        "S³I by evidence": partial(_given, tuning="evidence"),
        "S³I, centred": partial(_given, offset=True),
        "S³I, α = 0.3": partial(_given, alpha=0.3),
        "S³I, linked": partial(_given, graph="linked"),
        "S³I, λ_T = 0.1": partial(_given, tikhonov=0.1),
        "Tikhonov, oracle": partial(_oracle, manifolds=[0], edge_widths=[1]),
        "S³I, oracle": partial(_oracle, manifolds=[0, 0.03, 1, 30], edge_widths=[0.4, 1.2]),
    },
    "order searched": {
        "Tikhonov, own samples": partial(_on_own_samples, method="Tikhonov", score="evidence"),
        "S³I, own samples": partial(_on_own_samples, method="S³I", score="gcv"),
    },
}


def trials(seed: int, run: int) -> Iterator[Trial]:
    """The readings with an input of this run's own, and with one of the fixed inputs."""
    which = run % FIXED_INPUTS
    u = coloured_noise(generator(seed, which, 1), LEAD + 30)
    for (noise, variance), (reading, order) in product(NOISES.items(), _READINGS.items()):
        redrawn = nonlinear.paper_case(generator(seed, run), variance)
        for name, method in (_three(order) | _VARIANTS[reading]).items():
            yield redrawn.trial(f"{noise}, {reading}", name, method)
        fixed = nonlinear.paper_case(generator(seed, run), variance, u)
        for name, method in _three(order).items():
            yield fixed.trial(f"{noise}, {reading}, input fixed", name, method, input=which)


def _by_input(measured: Measurements, setting: str) -> list[object]:
    """S³I's median less the better of the other two methods', on each fixed input."""
    leads = []
    for which in range(min(FIXED_INPUTS, measured.runs)):
        *others, own = (
            summaries.median(measured.values(setting, method, "NMAE")[which::FIXED_INPUTS])
            for method in _three(TRUE_ORDER)
        )
        leads.append(own - min(others))
    return [setting, int(np.less(leads, 0).sum()), len(leads), min(leads), max(leads)]


def present(measured: Measurements) -> Presentation:
    """Each reading's difference from Tikhonov regression, and how much a fixed input matters."""
    pairs = [
        (setting, method, "Tikhonov")
        for setting in measured.settings
        for method in measured.methods(setting)[1:]
    ]
    like_for_like = [
        ("S³I", "Tikhonov by GCV"),
        ("S³I, linked", "S³I"),
        ("S³I, oracle", "Tikhonov, oracle"),
    ]
    alike = [(f"{noise}, order given", *pair) for noise in NOISES for pair in like_for_like]
    own = "S³I, own samples", "Tikhonov, own samples"
    alike += [(f"{noise}, order searched", *own) for noise in NOISES]
    inputs = [_by_input(measured, each) for each in measured.settings if each.endswith("fixed")]
    tables = {
        "NMAE on the test record": summaries.spread(measured, "NMAE", ["order", "dof"]),
        "Paired differences from Tikhonov by evidence": summaries.differences(
            measured, "NMAE", pairs
        ),
        "Paired differences under one tuning": summaries.differences(measured, "NMAE", alike),
        "S³I's median less the best other's, on each fixed input": Table(
            ["Setting", "Lower on", "Of", "Least", "Greatest"], inputs
        ),
    }
    panels = [[_gaps(measured, noise) for noise in NOISES]]
    caption = "Below zero, S³I is the better. A fixed input is one of ten, each held over its runs."
    return Presentation(tables, {"readings": Chart("S³I less Tikhonov", panels, caption)})


def _gaps(measured: Measurements, noise: str) -> Any:
    samples = {
        f"{reading.split()[1]}{label}": summaries.paired(
            measured, "NMAE", (f"{noise}, {reading}{suffix}", "S³I", "Tikhonov")
        )
        for suffix, label in (("", ""), (", input fixed", ", fixed"))
        for reading in _READINGS
    }
    return summaries.boxes(samples, "Difference in NMAE", noise)


STUDY = Study(
    "Does another reading of the paper give S³I its lead?",
    """
    The records are those of s3i-benchmark. The order is given as 7, or searched from 1 to 10. The
    input is drawn anew in each run, or is one of ten that are held while only the noise changes.

    The other readings change one thing each: GCV without the manifold term; the evidence in
    place of GCV; centred signals; copies whose regions mix (α = 0.3); temporal links among the
    copies; a λ_T that is held away from interpolation, as a local search might leave it; and each
    order scored on its own samples. The oracles pick from a grid by the test error. No user can,
    but they show what ideal tuning gets from the manifold term.
    """,
    trials,
    present,
)
