"""Figure 9 of Formentin et al.: S³I against three kernel methods, on 30 samples of equation 27."""

from collections.abc import Iterator
from functools import partial

import regsysid as rs
from regsysid._charts import Chart
from regsysid.studies import nonlinear, summaries
from regsysid.studies.nonlinear import NOISES, ORDERS, Case, Method
from regsysid.studies.systems import equation_27
from regsysid.studies.trials import Measurements, Presentation, Study, Trial, generator

METHODS: dict[str, Method] = {
    "Tikhonov": partial(nonlinear.by_evidence, kernel="gaussian", order=ORDERS),
    "Ref. 4": nonlinear.belkin,
    "Ref. 22": partial(nonlinear.by_evidence, kernel="windows", order=ORDERS),
    "S³I": partial(nonlinear.proposed, order=ORDERS),
    "rs.narx": lambda case: rs.narx(case.train, na=0, nb=ORDERS, nk=1),
}


def trials(seed: int, run: int) -> Iterator[Trial]:
    """Every method, and the true system, at both levels of the same noise."""
    for setting, variance in NOISES.items():
        case = nonlinear.paper_case(generator(seed, run), variance)
        yield from (case.trial(setting, name, method) for name, method in METHODS.items())
        yield Trial(setting, "Truth", partial(_floor, case))


def _floor(case: Case) -> dict[str, float]:
    return {"NMAE": case.nmae(equation_27(case.test.u))}


def present(measured: Measurements) -> Presentation:
    """Figure 9, and S³I's difference from each other method."""
    pairs = [(setting, "S³I", other) for setting in NOISES for other in METHODS if other != "S³I"]
    panels = [summaries.method_boxes(measured, setting, "NMAE") for setting in NOISES]
    caption = "Lower is better, and 1 is what the test record's own mean scores."
    tables = {
        "NMAE on the test record": summaries.spread(measured, "NMAE", ["order", "dof"]),
        "Paired differences in NMAE": summaries.differences(measured, "NMAE", pairs),
    }
    return Presentation(tables, {"figure-9": Chart("Figure 9: test errors", [panels], caption)})


STUDY = Study(
    "Does S³I lead on 30 samples of equation 27?",
    """
    Each run draws a white Gaussian input and its noise: 30 samples to fit, and 10,000 to test on.
    The paper states both a noise variance of 0.2 and an SNR of 5 dB, so both are run.

    Tikhonov regression has the Gaussian kernel, and reference 22 a fading sum of Gaussian kernels
    on windows of lags; both are tuned by evidence. Reference 4 has the full graph and the true
    order, and is tuned over a grid of 144 points on the last 10 samples. S³I has three copies, and
    is tuned by GCV. These four have no offset, as in the paper. rs.narx has its defaults. All but
    reference 4 search the orders 1 to 10.
    """,
    trials,
    present,
)
