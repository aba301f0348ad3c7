import html
import re
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_systems import KINDS, model_of, random_system
from scipy.signal import lfilter

import regsysid as rs
from regsysid._page.svg import Axis
from regsysid.dynamics.polynomials import Polynomials
from regsysid.report.holdout import hold_back
from regsysid.report.snippets import snippets

DATA = rs.example()
arx = partial(rs.arx, na=8, nb=8, nk=5, prior=None)
oe = partial(rs.oe, nb=1, nf=1, nk=2)


def lag_record(u, noise=0.02):
    y = lfilter([0, 0, 0.3], [1, -0.9], u) + noise * np.random.default_rng(0).normal(size=len(u))
    return rs.Data(u=u, y=y, dt=1.0)


def run(code):
    namespace = {}
    exec(code, namespace)
    return namespace


def test_the_scored_model_never_saw_the_scored_samples():
    seen = []
    result = rs.assess(DATA, lambda data: seen.append(data) or arx(data))
    assert sorted(map(len, seen)) == [700, 1000]
    assert (result.model.report.samples, result.trial.report.samples) == (1000, 700)
    train, test = DATA.split(0.7)
    error = test.y - arx(train).simulate(test.u, start=train)
    (score,) = result.summary()["scores"]
    assert score["rmse"] == pytest.approx(np.sqrt(np.mean(error**2)))
    assert (score["kind"], score["samples"]) == ("free run", "held back")
    assert result.verdict.grade == "good"


def test_gain_delay_and_time_scale_are_the_plants():
    u = np.repeat(np.random.default_rng(1).normal(size=40), 15)
    (channel,) = rs.assess(lag_record(u), oe).evidence.channels
    assert channel.gain == pytest.approx(3, abs=3 * channel.gain_std)
    assert channel.delay == 2
    assert channel.time_scale == pytest.approx(-1 / np.log(0.9), abs=0.1)
    assert 0 < channel.time_scale_std < 0.1


def test_a_process_model_shows_and_pastes_its_own_parameters():
    result = rs.assess(DATA[:400], partial(rs.process, structure="P1D"))
    model, (channel,) = result.model, result.evidence.channels
    assert (channel.delay, channel.delay_std) == (model.delay, model.standard_errors["Td"])
    assert channel.time_scale == pytest.approx(model.time_constants[0], rel=0.01)
    assert "Tp1" in str(result)
    pasted = run(snippets(model).python)
    assert pasted["Gc"].poles == pytest.approx(-1 / model.time_constants)
    assert pasted["Gc"].num[-1] / pasted["Gc"].den[-1] == pytest.approx(model.gain)


@given(st.integers(3, 190))
def test_one_step_is_never_split(at):
    assert isinstance(hold_back(lag_record(1.0 * (np.arange(200) >= at))), str)


def test_one_step_with_a_flat_tail_is_not_validated_nor_condemned():
    result = rs.assess(lag_record(1.0 * (np.arange(200) >= 20)), oe)
    assert result.verdict.grade == "not validated"
    assert re.search(r"not validated.*RMSE of 0\.0[12]", result.verdict.text)
    assert "held back" not in result.html()


def test_an_idle_end_gives_way_to_the_start():
    u = np.zeros(400)
    u[20:70] = u[150:200] = 1
    result = rs.assess(lag_record(u), oe)
    assert (result.test.time[0], result.verdict.grade) == (0, "good")


def test_a_model_too_large_for_a_part_is_not_validated():
    result = rs.assess(DATA[:200], partial(rs.fir, nb=80, nk=0, prior=None))
    assert "can't be fitted on a part" in result.verdict.text


def test_an_unrelated_output_is_called_so():
    u, y = np.random.default_rng(0).normal(size=(2, 500))
    result = rs.assess(rs.Data(u=u, y=y), partial(rs.fir, nb=20, nk=0))
    assert result.verdict.grade == "no effect"
    assert "No effect" in result.html()


def test_missed_dynamics_are_named_in_the_advice():
    u = np.random.default_rng(0).normal(size=1000)
    result = rs.assess(lag_record(u), partial(rs.fir, nb=4, nk=2, prior=None))
    assert result.verdict.grade == "poor"
    assert "higher orders" in result.verdict.advice[0]


def test_wild_samples_are_listed_and_do_not_spoil_the_score():
    y = DATA.y.copy()
    y[[300, 900]] += 100
    result = rs.assess(DATA.with_arrays([(DATA.u, y)]), partial(arx, outliers="auto"))
    assert result.verdict.grade == "good"
    assert "<td>900</td><td>1800</td>" in result.html()


def test_an_unstable_model_is_scored_by_prediction():
    r, e = np.random.default_rng(0).normal(size=(2, 600))
    y = lfilter([0, 1], [1, -0.7], r + 0.02 * e)
    data = rs.Data(u=r - 0.35 * y, y=y)
    result = rs.assess(data, partial(rs.arx, na=1, nb=1, nk=1, prior=None))
    assert result.model.poles == pytest.approx([1.05], abs=0.01)
    assert result.evidence.main.kind == "10-step prediction"
    assert "doesn't settle" in str(result)


def test_the_python_on_the_page_runs_and_matches(tmp_path):
    train, test = DATA.split()
    model = arx(train)
    rs.Assessment(model, train, test).save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    pasted = run(html.unescape(re.search(r'id="python">(.*?)</pre>', page, re.S)[1]))
    np.testing.assert_allclose(pasted["simulate"](test.u), model.simulate(test.u, start="zero"))
    np.testing.assert_allclose(pasted["G"].impulse(n=30)[1][0][:, 0], model.impulse(30).value)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3)])
@pytest.mark.parametrize("kind", KINDS)
def test_every_form_pastes_with_the_same_numbers_in_both_languages(kind, shape):
    model = model_of(random_system(kind, *shape, 0))
    u = np.random.default_rng(0).normal(size=(40, shape[1])).squeeze()
    code = snippets(model)
    pasted = run(code.python)
    np.testing.assert_allclose(pasted["simulate"](u), model.simulate(u, start="zero"), atol=1e-9)
    matrices = re.findall(r"^(\w+) = \[\n(.*?)\];", code.matlab.replace("...", ""), re.S | re.M)
    assert len(matrices) in (2, 4)
    for name, text in matrices:
        rows = [list(map(float, row.split(","))) for row in text.split(";")]
        np.testing.assert_array_equal(rows, np.atleast_2d(pasted[name]))


def test_a_large_model_is_reduced_to_paste_and_says_so():
    model = model_of(Polynomials.of(np.array([0.8, -0.7])[:, None, None] ** np.arange(60)))
    code, u = snippets(model), np.random.default_rng(0).normal(size=100)
    assert "12 of the model's" in code.remark
    np.testing.assert_allclose(
        run(code.python)["simulate"](u), model.simulate(u, "zero"), atol=1e-2
    )


def test_a_nonlinear_model_gets_a_page():
    u = np.random.default_rng(0).uniform(-2, 2, 150)
    data = rs.Data(u=u, y=lag_record(np.tanh(2 * u)).y)
    result = rs.assess(data, partial(rs.narx, na=1, nb=1, nk=2))
    page = result.html()
    assert result.verdict.grade == "good"
    assert "Python, linearized" in page
    assert "Step response" in page


def test_a_long_record_makes_a_small_page_with_a_close_up():
    page = rs.Assessment(arx(DATA), rs.example(200_000)).html()
    assert len(page) < 150_000
    assert "close-up" in page


def test_a_plant_that_all_but_integrates_is_given_no_time_scale():
    model = model_of(Polynomials.of(np.array([0, 1.0]), a=np.array([1, -0.99999])))
    u = np.random.default_rng(0).normal(size=200)
    result = rs.Assessment(model, rs.Data(u=u, y=model.simulate(u, "zero"), dt=model.dt))
    assert np.isnan(result.evidence.channels[0].time_scale)
    assert "integrates" in result.verdict.advice[-1]


def test_a_warning_reaches_the_headline():
    result = rs.assess(lag_record(np.sin(0.3 * np.arange(300))), rs.arx)
    assert result.verdict.headline.endswith("with a warning")


def test_a_model_that_fits_nothing_is_not_said_to_fit_its_own_samples():
    rng = np.random.default_rng(0)
    data = lag_record(rng.normal(size=1000))
    drift = np.linspace(0, 8, 1000) ** 2
    result = rs.assess(rs.Data(data.u, data.y + drift), partial(rs.fir, nb=30, nk=2, prior=None))
    own, unseen = (score.fit.item() for score in (result.evidence.fitted, result.evidence.main))
    assert unseen + 20 < own < 40
    assert not any("own samples" in advice for advice in result.verdict.advice)


@pytest.mark.parametrize(
    ("low", "high", "labels"),
    [
        (0.015, 0.7, "0.02 0.05 0.1 0.2 0.5"),
        (1.5e-5, 9.5e-5, "2·10⁻⁵ 5·10⁻⁵"),
        (5e-5, 0.02, "10⁻⁴ 0.001 0.01"),
        (1.05, 1.45, "1.1 1.2 1.3 1.4"),
    ],
)
def test_a_logarithmic_axis_has_round_ticks_along_its_length(low, high, labels):
    assert [label for _, label in Axis(low, high, True).ticks(5)] == labels.split()
