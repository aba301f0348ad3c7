import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot

import regsysid as rs

DATA = rs.example(600)
TRAIN, TEST = DATA.split(0.7)


@pytest.fixture(scope="module")
def model():
    return rs.arx(TRAIN, na=4, nb=4, nk=5, prior=None)


def fit_of(y, guess):
    return 100 * (1 - np.linalg.norm(y - guess) / np.linalg.norm(y - y.mean()))


def test_the_fit_is_that_of_a_plain_simulation_from_the_same_state(model):
    result = rs.compare(TEST, model, start="steady")
    guess = model.simulate(TEST.u)
    assert result.fit[0, 0] == pytest.approx(fit_of(TEST.y, guess))
    assert result.rmse[0, 0] == pytest.approx(np.sqrt(np.mean((TEST.y - guess) ** 2)))
    assert "steady state" in str(result)
    assert rs.compare(TEST, model).fit > result.fit


def test_every_fit_says_what_it_is(model):
    result = rs.compare(TEST, model, steps=3, start=TRAIN)
    assert result.fit[0, 0] == pytest.approx(fit_of(TEST.y, model.predict(TEST, 3, TRAIN)))
    for shown in (str(result), result._repr_html_()):
        assert all(words in shown for words in ("3-step prediction", "held back", "just before"))
    assert "free run" in str(rs.compare(TEST, model))


def test_fitted_samples_are_recognized_even_after_saving(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = rs.load(tmp_path / "model.json")
    parts = [TRAIN, TRAIN[100:300], TEST, DATA, rs.example(600, seed=1), TEST[:5]]
    assert [rs.compare(part, loaded).samples[0] for part in parts] == [
        *("fitted", "fitted", "held back", "partly fitted", "held back", "not known")
    ]
    assert rs.compare(TEST[:5], loaded, held_back=True).samples == ("held back",)


@given(st.sets(st.integers(0, 179), max_size=30))
def test_missing_samples_are_not_scored(model, holes):
    y = TEST.y.copy()
    y[list(holes)] = np.nan
    known, guess = ~np.isnan(y), model.simulate(TEST.u)
    result = rs.compare(rs.Data(u=TEST.u, y=y, dt=2), model, start="steady")
    assert result.fit[0, 0] == pytest.approx(fit_of(y[known], guess[known]))


def test_a_constant_output_has_an_error_but_no_fit(model):
    result = rs.compare(rs.Data(u=np.full(50, 50.0), y=np.full(50, 0.1)), model, start="steady")
    assert np.isnan(result.fit[0, 0])
    assert result.rmse[0, 0] == pytest.approx(55, abs=1)


def test_outputs_are_matched_by_name():
    y = np.c_[DATA.y, np.roll(DATA.y, 3) * -100 + rs.example(600, 1).y]
    data = rs.Data(u=DATA.u, y=y, outputs=["a", "b"])
    model = rs.fir(data, nb=60, nk=0, prior=None)
    swapped = rs.Data(u=DATA.u, y=y[:, ::-1], outputs=["b", "a"])
    assert rs.compare(swapped, model).fit[:, ::-1] == pytest.approx(rs.compare(data, model).fit)


def test_models_of_several_kinds_are_drawn_over_several_experiments(model):
    data = rs.Data(u=[TEST.u, TRAIN.u], y=[TEST.y, TRAIN.y], dt=2)
    result = rs.compare(data, model, model, rs.narx(TRAIN, na=0, nb=2, nk=15))
    assert len(set(result.names)) == 3
    figure = result.plot()
    assert len(figure.axes[0].lines) == 4
    pyplot.close(figure)


def test_swapped_arguments_are_named(model):
    with pytest.raises(rs.DataError, match=r"compare\(data, model\)"):
        rs.compare(model, TEST)


def test_a_long_record_that_changes_its_level_is_scored_as_a_whole(model):
    u, y = np.random.default_rng(0).normal(size=(2, 150_000))
    y += 1e6 + 5 * (np.arange(len(y)) > 100_000)
    y[:70_000] = np.nan
    result = rs.compare(rs.Data(u, y, dt=DATA.dt), model, start="steady")
    assert result.fit[0, 0] == pytest.approx(fit_of(y[70_000:], model.simulate(u)[70_000:]))
