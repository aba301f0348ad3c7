import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

import regsysid as rs
from regsysid.search import manifold as search
from regsysid.studies import systems

FIXED = {"width": 2.0, "edge_width": 1.0, "alpha": 1.0, "tikhonov": 0.05, "manifold": 0.1}


def nfir(u):
    return np.tanh(np.r_[0, u[:-1]]) + 0.5 * np.r_[0, 0, u[:-2]] ** 2


def record(samples=40, seed=0, system=nfir, u=None):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1.5, 1.5, samples) if u is None else u
    return rs.Data(u=u, y=system(u) + 0.03 * rng.normal(size=len(u)))


def miss(model, system=nfir):
    """The free run's error on a new input, as a share of the output's spread."""
    u = np.random.default_rng(99).uniform(-1.2, 1.2, 200)
    return np.sqrt(np.mean((model.simulate(u) - system(u))[5:] ** 2)) / system(u).std()


def gaussian(x, z, width):
    return np.exp(-cdist(x, z, "sqeuclidean") / width**2)


def test_tuned_model_is_equation_18_on_what_it_shows():
    data = record(30, system=systems.equation_27)
    model = rs.s3i(data, order=4, offset=False)
    tuned, shown = model.report.hyperparameters, model.manifold
    points, size = shown.points / np.sqrt(np.mean(data.u**2)), len(shown.points)
    kernel, selection = gaussian(points, points, tuned["width"]), np.eye(size, 26)
    matrix = (selection @ selection.T + tuned["manifold"] * shown.laplacian.toarray()) @ kernel
    smoother = kernel[:26] @ np.linalg.solve(matrix + tuned["tikhonov"] * np.eye(size), selection)
    y = data.y[4:]
    assert_allclose(model.predict(data)[4:], smoother @ y, atol=1e-4)
    assert_allclose(shown.degrees_of_freedom, smoother.trace(), atol=1e-4)
    gcv = np.mean((y - smoother @ y) ** 2) / (1 - smoother.trace() / 26) ** 2
    assert_allclose(model.report.scores["gcv"], gcv, rtol=1e-3)


def test_without_the_manifold_term_it_is_tikhonov_regression():
    data = record()
    model = rs.s3i(data, 2, **FIXED | {"manifold": 0})
    u = (data.u - data.u.mean()) / data.u.std()
    x = np.c_[u[1:-1], u[:-2]]
    kernel, y = gaussian(x, x, 2.0), data.y[2:] - data.y.mean()
    expected = kernel @ np.linalg.solve(kernel + 0.05 * np.eye(38), y)
    assert_allclose(model.predict(data)[2:], data.y.mean() + expected, atol=1e-7)


@pytest.mark.filterwarnings("ignore::regsysid.FitWarning")
@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(1, 4), st.sampled_from([1, 2.5, None]))
def test_copies_keep_the_bound_of_equation_21_and_are_lagged_signals(seed, order, copies, alpha):
    shown = rs.s3i(record(20, 1), order, copies, seed, **FIXED | {"alpha": alpha}).manifold
    shifts = (shown.points - shown.points[shown.parents]).reshape(copies + 1, 20 - order, order)
    bound = pdist(shown.measured).min() / 2 / (alpha or 1)
    assert 0.5 * bound / np.sqrt(order) < np.abs(shifts).max() or alpha is None
    assert np.linalg.norm(shifts, axis=2).max() <= bound
    assert_allclose(shifts[:, 1:, 1:], shifts[:, :-1, :-1], atol=1e-12)


def test_order_is_searched_on_common_samples_and_refitted_on_all():
    data = record()
    model = rs.s3i(data, range(1, 5))
    scores = {row["order"]: row["gcv"] for row in model.report.candidates}
    assert model.report.orders["order"] == min(scores, key=scores.get) == 2
    assert len(model.manifold.measured) == 38
    assert_allclose(scores[4], rs.s3i(data, 4).report.scores["gcv"], rtol=1e-3)
    assert miss(model) < 0.1


def test_defaults_are_the_papers():
    report = rs.s3i(record(30)).report
    assert report.orders | {"order": 0} == {
        "order": 0,
        "na": 0,
        "nk": 1,
        "copies": 3,
        "graph": "dynamic",
    }
    assert sorted(row["order"] for row in report.candidates) == list(range(1, 11))


@pytest.mark.parametrize("tuning", ["gcv", "cv", "evidence"])
def test_graph_is_chosen_from_the_data(tuning):
    model = rs.s3i(record(25), 2, graph="auto", tuning=tuning)
    scores = {row["graph"]: row[tuning] for row in model.report.candidates}
    assert len(scores) == 5
    assert model.report.orders["graph"] == min(scores, key=scores.get)
    assert miss(model) < 0.2


@pytest.mark.parametrize(
    "u", [np.random.default_rng(1).choice([-1.0, 1.0], 30), np.repeat([0.0, 1.0], [10, 20])]
)
def test_binary_and_step_inputs(u):
    model = rs.s3i(record(u=u), 2)
    assert_allclose(model.simulate(u)[2:], nfir(u)[2:], atol=0.1)
    shown = model.manifold
    assert np.abs(shown.points - shown.points[shown.parents]).max() > 1e-3


def test_seed_fixes_the_model_and_units_only_rescale_it():
    data = record()
    model, again, other = (rs.s3i(data, 2, seed=seed) for seed in (3, 3, 4))
    assert model.to_json() == again.to_json()
    assert not np.allclose(model.manifold.added, other.manifold.added)
    scaled = rs.s3i(rs.Data(u=300 + 1e3 * data.u, y=1e-9 * data.y), 2, seed=3)
    assert_allclose(1e9 * scaled.simulate(300 + 1e3 * data.u), model.simulate(data.u), atol=1e-3)


def test_unlabelled_inputs_come_in_any_form_and_change_the_fit():
    data, u = record(), np.random.default_rng(5).uniform(-1, 1, 12)
    models = [rs.s3i(data, 2, 0, unlabeled=x, **FIXED) for x in (u, rs.Data(u=u), [u, u[:5]], None)]
    assert_allclose(models[0].manifold.added, np.c_[u[1:-1], u[:-2]])
    assert [len(model.manifold.added) for model in models] == [10, 10, 13, 0]
    assert np.abs(models[0].simulate(u) - models[3].simulate(u)).max() > 1e-3


def test_autoregressive_terms_with_simulated_outputs_for_unlabelled_inputs():
    u = np.random.default_rng(5).uniform(-1.2, 1.2, 30)
    model = rs.s3i(record(50, system=systems.rational), 1, na=range(3), unlabeled=u)
    assert model.report.orders["na"] >= 1 and "evidence" in model.report.candidates[0]
    assert miss(model, systems.rational) < 0.3
    lagged = model.manifold.points[model.manifold.sequences < 0][:, 0]
    assert np.corrcoef(lagged[-20:], systems.rational(u)[-21:-1])[0, 1] > 0.95


def test_several_channels_and_experiments_with_a_missing_sample():
    rng = np.random.default_rng(0)
    us = [rng.uniform(-1, 1, (20, 2)) for _ in range(2)]
    ys = [np.c_[np.sin(u[:, 0]), u[:, 0] * np.roll(u[:, 1], 1)] for u in us]
    ys[0][7, 1] = np.nan
    model = rs.s3i(rs.Data(u=us, y=ys), 1, nk=[0, 1])
    assert [len(shown.measured) for shown in model.manifold] == [38, 37]
    assert_allclose(model.simulate(us[1])[1:], ys[1][1:], atol=0.02)


def test_no_temporal_edge_spans_two_experiments():
    data = record()
    shown = rs.s3i(rs.Data(u=np.split(data.u, 2), y=np.split(data.y, 2)), 3, nk=0, **FIXED).manifold
    later = shown.samples[shown.edges[shown.temporal]] >= 20
    assert_array_equal(later[:, 0], later[:, 1])
    assert len(later) == 2 * (17 + 16)


def test_wild_sample_is_left_out_on_request():
    data = record(60)
    y = data.y + 8 * (np.arange(60) == 30)
    model = rs.s3i(rs.Data(u=data.u, y=y), 2, outliers="auto")
    assert model.report.outliers == ((30, 0),)
    assert miss(model) < 0.1


def test_long_record_is_tuned_on_stretches_and_solved_in_low_rank(monkeypatch):
    monkeypatch.setattr(search, "TUNING_ROWS", 48)
    model = rs.s3i(record(800), 2, unlabeled=record(2000, 1).u)
    assert "y was tuned on 48 of its 798 rows." in model.report.notes
    assert "800 of the 1,998 unlabelled regressors were used." in model.report.notes
    assert miss(model) < 0.05


def test_model_saves_forecasts_compares_linearizes_and_plots(tmp_path):
    data = record(60)
    rs.s3i(data[:45], 2).save(tmp_path / "model.json")
    model = rs.load(tmp_path / "model.json")
    y, std = model.forecast(data[:45], data.u[45:], return_std=True)
    assert np.all(np.abs(y - data.y[45:]) < 4 * std) and std.max() < 0.3
    assert_allclose(model.linearize(0.0).b, [0, 1, 0], atol=0.15)
    assert "S³I" in str(rs.compare(data[45:], model)) and str(rs.residuals(data, model))
    assert "Degrees of freedom" in repr(model) and "43 measured and 129 added" in repr(
        model.manifold
    )
    assert len(model.manifold.plot().axes) == 2
    pyplot.close("all")


def test_output_unrelated_to_the_input_is_said_to_be_so():
    with pytest.warns(rs.FitWarning, match="explains next to nothing"):
        rs.s3i(record(60, system=np.zeros_like), 2, tuning="evidence")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 0}, "order must be"),
        ({"order": 39}, "Use smaller lags"),
        ({"copies": -1}, "copies is -1"),
        ({"copies": 99}, "limit is 2,500"),
        ({"seed": "a"}, "seed is 'a'"),
        ({"nk": [1, 2]}, "nk lists 2 values"),
        ({"graph": "ring"}, "graph='ring'"),
        ({"tuning": "aic"}, "tuning='aic'"),
        ({"width": 0}, "width is 0"),
        ({"manifold": np.nan}, "manifold is nan"),
        ({"unlabeled": np.ones((9, 2))}, "unlabeled has 2 channels"),
        ({"unlabeled": np.full(9, np.nan)}, "no sample that isn't missing"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rs.RegsysidError, match=message):
        rs.s3i(record(), **{"order": 2} | options)


def test_record_past_the_limit_is_refused_at_once():
    with pytest.raises(rs.EstimationError, match=r"rs\.narx"):
        rs.s3i(record(20_000))


def test_longer_record_tunes_the_manifold_term_on_a_shortlist_of_orders():
    model = rs.s3i(record(70), range(1, 7), copies=1)
    assert len(model.report.candidates) == search.SHORTLIST
    assert model.report.orders["order"] == 2
