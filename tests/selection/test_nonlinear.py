from functools import partial

import numpy as np
import pytest
from block_systems import bilinear, friction, hammerstein, linear, miss, record, wiener
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import regsysid as rs
from regsysid.search import blocks
from regsysid.selection import nonlinear


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Fewer starts and rounds than users get."""
    monkeypatch.setattr(blocks, "_MOST_STARTS", 10)
    monkeypatch.setattr(blocks, "_ROUNDS", 2)


def test_friction_is_found_with_no_hint_and_progress_is_shown():
    tasks = set()
    with rs.watching(lambda task, done, total: tasks.add(task)):
        model = rs.identify(record(friction, 400, hold=10), nonlinear=True)
    assert miss(model, friction, hold=10) < 0.06
    assert {"Trying nonlinear models", "Placing a curve"} <= tasks
    errors = [row["held-back RMSE"] for row in model.report.candidates]
    assert min(errors) < 0.4 * errors[0]


@pytest.mark.parametrize("pole", [0, 0.9])
def test_a_linear_system_gets_the_linear_model(pole):
    data, e = record(linear, 200, noise=0), np.random.default_rng(1).standard_normal(200)
    data = rs.Data(u=data.u, y=data.y + 0.1 * lfilter([1], [1, -pole], e))
    model = rs.identify(data, nonlinear=True)
    assert isinstance(model, rs.LinearModel)
    assert_allclose(model.simulate(data.u), rs.identify(data).simulate(data.u))
    assert "No nonlinear model" in model.report.notes[-1]


def test_a_product_of_signals_is_modelled():
    model = rs.identify(record(bilinear, 200, noise=0.01, hold=1), nonlinear=True)
    assert miss(model, bilinear, hold=1) < 0.05


def test_a_very_short_record_gets_the_linear_model():
    model = rs.identify(record(wiener, 35, hold=1), nonlinear=True)
    assert isinstance(model, rs.LinearModel)
    assert "too short" in model.report.notes[-1]


def test_under_coloured_noise_the_models_that_tie_run_as_one(tmp_path):
    data, e = record(hammerstein, 250, noise=0), np.random.default_rng(1).standard_normal(250)
    data = rs.Data(u=data.u, y=data.y + 0.02 * lfilter([1], [1, -0.8], e))
    model = rs.identify(data, nonlinear=True)
    assert isinstance(model, rs.EnsembleModel)
    assert miss(model, hammerstein) < 0.08
    runs = np.array([member.simulate(data.u) for member in model.members])
    y, std = model.forecast(data[:50], data.u[50:], return_std=True)
    assert np.mean(np.abs(y - data.y[50:]) < 2 * std) > 0.85
    model.save(tmp_path / "model.json")
    y = rs.load(tmp_path / "model.json").simulate(data.u)
    assert np.all((runs.min(axis=0) - 1e-12 <= y) & (y <= runs.max(axis=0) + 1e-12))
    assert model.linearize([1.1]).gain == pytest.approx(1, rel=0.25)
    assert "Ensemble of" in repr(model)


@pytest.mark.parametrize(
    "fit",
    [lambda data: rs.block_oriented(data, "wiener", 2), partial(rs.identify, nonlinear=True)],
    ids=["block_oriented", "identify"],
)
def test_a_long_record_is_searched_on_parts_and_finished_on_all(fit, monkeypatch):
    for name, samples in {"SCREENED": 300, "_GROWN": 400, "RANKED": 600}.items():
        monkeypatch.setattr(blocks, name, samples)
        monkeypatch.setattr(nonlinear, name, samples, raising=False)
    data = record(wiener, 20_000)
    model = fit(data)
    assert model.report.samples == 20_000
    assert miss(model, wiener) < 0.015
    # The bands are those of all the samples: 600 would leave a fifth of the noise.
    assert np.median(model.simulate(data.u[:300], return_std=True)[1]) < 0.06 * 0.03 * data.y.std()


def test_the_command_reports_the_curve(tmp_path):
    from regsysid.cli.main import main

    data = record(hammerstein, 250)
    np.savetxt(tmp_path / "log.csv", np.c_[data.u, data.y], delimiter=",")
    flags = ["--input", "1", "--output", "2", "--nonlinear", "--out", str(tmp_path / "out")]
    assert main(["fit", str(tmp_path / "log.csv"), *flags]) == 0
    assert "Static curves" in (tmp_path / "out" / "report.html").read_text()
    assert miss(rs.load(tmp_path / "out" / "model.json"), hammerstein) < 0.06


def test_a_long_record_with_few_independent_errors_gets_an_ensemble(monkeypatch):
    monkeypatch.setattr(blocks, "SCREENED", 300)
    monkeypatch.setattr(nonlinear, "SCREENED", 300)
    data, e = record(hammerstein, 600, noise=0), np.random.default_rng(1).standard_normal(600)
    slow = lfilter([1], np.poly([0.9, 0.9]), e)
    model = rs.identify(rs.Data(u=data.u, y=data.y + 0.03 * slow / slow.std()), nonlinear=True)
    sizes = [(len(member.roles), member.order > 2) for member in model.members]
    assert len(set(sizes)) == len(sizes) > 1
    assert miss(model, hammerstein) < 0.1
