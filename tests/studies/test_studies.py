from itertools import product

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import regsysid as rs
from regsysid.studies import ljung_arx, nonlinear, systems


def run(name, runs):
    """The study's tables, once it has run without a failure and made its page."""
    result = rs.study(name, runs)
    assert [row.error for row in result.rows if row.error] == []
    assert result.html().count("<figure") == len(result.charts) > 0
    next(iter(result.charts.values())).plot()
    pyplot.close("all")
    return list(result.summary()["tables"].values())


def medians(table):
    return {(row["Setting"], row["Method"]): row["Median"] for row in table}


def test_ljung_arx(monkeypatch):
    monkeypatch.setattr(ljung_arx, "ORDERS", (2, 4, 8))
    fits = {method: fit for (_, method), fit in medians(run("ljung-arx", 2)[0]).items()}
    assert fits["SS, oracle"] >= max(fits["SS, AIC"], fits["SS, BIC"]) > 50
    assert fits["ARX, TC"] > 70


def test_ljung_fir_and_the_formula_agree_with_the_runs():
    fits, errors, sweep = run("ljung-fir", 30)
    ranked = [row["Method"] for row in sorted(fits, key=lambda row: row["Median"])]
    assert (ranked[0], ranked[-1]) == ("LS 50", "TC")
    assert errors[-1]["MSE"] < min(row["MSE"] for row in sweep)
    assert_allclose(*([row[key] for row in sweep] for key in ("MSE of the runs", "MSE")), rtol=0.5)


def test_s3i_illustrations():
    shares, errors = map(medians, run("s3i-illustrations", 3))
    assert shares["Figure 1", "1000 samples"] == pytest.approx(90, abs=2)
    assert errors["Figure 6", "λ_M = 0.5, σ = 0.05"] < errors["Figure 5", "λ_T = 0, σ = 0.05"]


def test_s3i_benchmark():
    errors, gaps = run("s3i-benchmark", 2)
    assert len(gaps) == 8
    assert medians(errors)["Noise variance 0.2", "Truth"] == pytest.approx(0.14, abs=0.02)


def test_s3i_readings():
    errors = medians(run("s3i-readings", 1)[0])
    setting = "Noise variance 0.2, order given"
    assert errors[setting, "S³I, oracle"] < errors[setting, "S³I"]


def test_s3i_assessment():
    errors = medians(run("s3i-assessment", 1)[-1])
    assert errors["100 samples", "S³I, evidence"] < errors["15 samples", "S³I, evidence"]


def test_five_decibels_follow_from_the_variance_of_equation_27():
    variance = systems.equation_27(np.random.default_rng(0).normal(size=10**6)).var()
    assert 10 * np.log10(variance / nonlinear.NOISES["SNR 5 dB"]) == pytest.approx(5, abs=0.05)


@pytest.mark.filterwarnings("ignore::regsysid.FitWarning")
@pytest.mark.parametrize(("graph", "power"), [("full", 2), ("dynamic", 1)])
def test_grid_search_picks_the_best_of_the_fitted_models(graph, power):
    case = nonlinear.paper_case(np.random.default_rng(0), 0.2)
    grid, judge = nonlinear.Grid((3, 9), (0.4, 1.5), (0.01, 1), (0.01, 0.3)), case.test[:200]

    def miss(options):
        estimate = nonlinear.proposed(case, 7, **options).simulate(judge.u)
        return np.sum(np.abs(estimate - judge.y)[7:] ** power)

    fixed = {"graph": graph, "alpha": 1}
    tried = [fixed | dict(zip(grid._fields, point, strict=True)) for point in product(*grid)]
    assert nonlinear.best_on_grid(case, judge, graph, power, grid) == min(tried, key=miss)
