"""The wider test of S³I that Formentin et al. leave open."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import regsysid as rs
from regsysid._charts import Chart, Panel
from regsysid._types import Array
from regsysid.studies import summaries, systems
from regsysid.studies.nonlinear import LEAD, Case, Method
from regsysid.studies.trials import Measurements, Presentation, Study, Trial, generator

_TESTS = 2000
_UNLABELED = 150


@dataclass(frozen=True)
class Experiment:
    """A system with its true orders, and how it is recorded. ``pole`` colours the input."""

    system: Callable[[Array], Array]
    na: int
    nb: int
    samples: int = 30
    snr: float = 20
    pole: float = 0.0

    def case(self, rng: np.random.Generator) -> Case:
        """A noisy record, and a noise-free test with the same kind of input."""
        seed, test = int(rng.integers(2**32)), systems.coloured_noise(rng, LEAD + _TESTS, self.pole)
        u, truth = systems.coloured_noise(rng, LEAD + self.samples, self.pole), self.system(test)
        y = self.system(u) + rng.normal(0, truth.std() / 10 ** (self.snr / 20), len(u))
        return Case(rs.Data(u=u, y=y)[LEAD:], rs.Data(u=test, y=truth), seed)

    def s3i(self, case: Case, tuning: str = "gcv", unlabeled: int = 0, **options: Any) -> Any:
        """S³I, with so many samples of a further input of the same kind."""
        extra = systems.coloured_noise(generator(case.seed, 0), unlabeled, self.pole)
        options |= {"unlabeled": extra} if unlabeled else {}
        return rs.s3i(case.train, self.nb, na=self.na, seed=case.seed, tuning=tuning, **options)

    def narx(self, case: Case, **options: Any) -> Any:
        return rs.narx(case.train, self.na, self.nb, 1, **options)

    def methods(self) -> dict[str, Method]:
        """S³I under two tunings, each also without its manifold term, and the library's default."""
        return {
            "S³I": self.s3i,
            "λ_M = 0": partial(self.s3i, manifold=0, copies=0),
            "S³I, evidence": partial(self.s3i, tuning="evidence"),
            "λ_M = 0, evidence": partial(self.s3i, tuning="evidence", manifold=0, copies=0),
            "rs.narx": self.narx,
        }


SYSTEMS = {
    "Equation 27": Experiment(systems.equation_27, 0, 7),
    "Wiener": Experiment(systems.wiener, 0, 5),
    "Hammerstein": Experiment(systems.hammerstein, 0, 4),
    "Relay": Experiment(systems.relay, 0, 2),
    "Rational NARX": Experiment(systems.rational, 1, 1),
    "Pendulum NARX": Experiment(systems.pendulum, 2, 1),
}
RECORDS: dict[str, dict[str, Any]] = {
    "15 samples": {"samples": 15},
    "60 samples": {"samples": 60},
    "100 samples": {"samples": 100},
    "SNR 5 dB": {"snr": 5},
    "SNR 40 dB": {"snr": 40},
    "Input pole 0.8": {"pole": 0.8},
    "Input pole 0.95": {"pole": 0.95},
}
OPTIONS: dict[str, dict[str, Any]] = {
    "λ_M = 0": {"manifold": 0, "copies": 0},
    "3 copies": {},
    "0 copies": {"copies": 0},
    "1 copy": {"copies": 1},
    "8 copies": {"copies": 8},
    "unlabelled": {"copies": 0, "unlabeled": _UNLABELED},
    **{name: {"graph": name} for name in ("spatial", "linked", "nearest", "full", "auto")},
}
_TUNINGS = {
    "Options, by GCV": ("gcv", list(OPTIONS)),
    "Options, by evidence": ("evidence", list(OPTIONS)),
    "Options, by leave-one-out": ("cv", list(OPTIONS)[:2]),
}


def trials(seed: int, run: int) -> Iterator[Trial]:
    """Every system on the base record; then each change, on the system whose turn it is."""
    base = list(SYSTEMS.values())[run % len(SYSTEMS)]
    changed = {setting: replace(base, **change) for setting, change in RECORDS.items()}
    for stream, (setting, experiment) in enumerate((SYSTEMS | changed).items()):
        case = experiment.case(generator(seed, run, stream))
        yield from (case.trial(setting, *method) for method in experiment.methods().items())
    coloured = replace(base, pole=0.8)
    case = coloured.case(generator(seed, run))
    for setting, (tuning, names) in _TUNINGS.items():
        for name in names:
            yield case.trial(setting, name, partial(coloured.s3i, tuning=tuning, **OPTIONS[name]))


def present(measured: Measurements) -> Presentation:
    """What the manifold term adds in each setting, and how S³I stands to ``rs.narx``."""
    settings, differences = [*SYSTEMS, *RECORDS], partial(summaries.differences, measured, "NMAE")
    term = [(s, "S³I" + by, "λ_M = 0" + by) for by in ("", ", evidence") for s in settings]
    default = [(s, "S³I, evidence", "rs.narx") for s in settings]
    options = [(s, name, "λ_M = 0") for s, (_, names) in _TUNINGS.items() for name in names[1:]]
    tables = {
        "What the manifold term adds to the NMAE": differences(term),
        "S³I by evidence, less S³I by GCV": differences(
            (s, "S³I, evidence", "S³I") for s in settings
        ),
        "S³I by evidence, less rs.narx": differences(default),
        "What the manifold term adds under each option": differences(options),
        "NMAE on the noise-free test record": summaries.spread(measured, "NMAE", ["dof"]),
    }
    caption = "Free-run errors on a noise-free test record. Lower is better."
    grids = {"systems": ("Each system", [*SYSTEMS]), "records": ("Other records", [*RECORDS])}
    charts = {
        name: Chart(title, _in_pairs([_panel(measured, each) for each in shown]), caption)
        for name, (title, shown) in grids.items()
    }
    rows = [[summaries.method_boxes(measured, setting, "NMAE")] for setting in list(_TUNINGS)[:2]]
    return Presentation(tables, charts | {"options": Chart("S³I's options", rows, caption)})


def _panel(measured: Measurements, setting: str) -> Panel:
    panel = summaries.method_boxes(measured, setting, "NMAE")
    return replace(panel, categories=[name.replace("evidence", "ev.") for name in panel.categories])


def _in_pairs(panels: list[Panel]) -> list[list[Panel]]:
    return [panels[first : first + 2] for first in range(0, len(panels), 2)]


STUDY = Study(
    "When does S³I's manifold term help?",
    """
    The base record has 30 samples of white input at an SNR of 20 dB, and the true orders are
    given. Four NFIR and two NARX systems are run on it. The other settings change one thing each,
    and take the six systems in turn. λ_M = 0 is S³I without its manifold term: Tikhonov regression
    under the same search. Both are tuned by GCV, unless the evidence is named.

    The options are tried with a coloured input (pole 0.8), whose regressors lie near a manifold.
    "unlabelled" has 150 samples of a further such input in place of the copies.
    """,
    trials,
    present,
)
