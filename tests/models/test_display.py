from dataclasses import replace

import numpy as np
import pytest
from linear_systems import KINDS, model_of, random_system
from matplotlib import pyplot

import regsysid as rs
from regsysid.dynamics.polynomials import Polynomials

HOSTILE = "_<b>$\\frac$\x1b[2J"


def test_a_model_prints_as_its_equations():
    u = np.random.default_rng(0).normal(size=50)
    y = np.zeros(50)
    for t in range(2, 50):
        y[t] = 0.5 * y[t - 1] - 0.8 * u[t - 2]
    data = rs.Data(u=u, y=y, dt=0.1, input_units="V", output_units="m")
    model = rs.arx(data, na=1, nb=1, nk=2, prior=None, offset=False)
    lines = [line.strip() for line in str(model).splitlines()]
    assert {"A(q) y(t) = B(q) u(t) + e(t)", "A(q) = 1 − 0.5 q⁻¹", "B(q) = −0.8 q⁻²"} < set(lines)
    assert all(words in str(model) for words in ("-1.6 m/V", "0.2 s", "dt = 0.1 s"))
    assert "50 samples" in str(model.report)


@pytest.mark.parametrize(
    ("kind", "equation"),
    [
        ("fir", "y(t) = B(q) u(t) + e(t)"),
        ("armax", "A(q) y(t) = B(q) u(t) + C(q) e(t)"),
        ("bj", "y(t) = B(q)/F(q) u(t) + C(q)/D(q) e(t)"),
        ("state space", "x(t+1) = A x(t) + B u(t"),
    ],
)
def test_each_structure_has_its_equation(kind, equation):
    assert model_of(random_system(kind, 1, 1, 0)).describe().equations[0].startswith(equation)


@pytest.mark.parametrize("kind", KINDS)
def test_five_by_five_stays_short(kind):
    lines = str(model_of(random_system(kind, 5, 5, 0))).splitlines()
    assert len(lines) < 65
    assert max(map(len, lines)) <= 120


def test_a_long_polynomial_is_abridged():
    (_, line) = model_of(Polynomials.of(0.9 ** np.arange(200))).describe().equations
    assert "…" in line
    assert line.endswith("q⁻¹⁹⁹")


def test_names_stay_text():
    model = model_of(random_system("arx", 1, 1, 0))
    model = replace(model, signals=replace(model.signals, inputs=(HOSTILE,)))
    assert "\x1b" not in str(model)
    assert "_&lt;b&gt;" in model._repr_html_()
    figure = model.step(20).plot()
    figure.draw_without_rendering()
    assert figure.axes[0].get_title().startswith("_<b>$\\frac$")
    pyplot.close(figure)


def test_charts_show_each_channel_with_its_band():
    model = model_of(random_system("bj", 2, 3, 0))
    step, bode = model.step(30), model.bode()
    (series,) = step.chart().rows[1][2].series
    np.testing.assert_allclose(series.y, step.value[:, 1, 2])
    np.testing.assert_allclose(series.band[1] - series.y, 1.96 * step.std[:, 1, 2], 1e-4, 1e-12)
    magnitude, phase = (bode.chart().rows[row][0].series[0].y for row in (2, 3))
    np.testing.assert_allclose(magnitude * np.exp(1j * np.radians(phase)), bode.value[:, 1, 0])


def test_the_spectrum_lies_behind_the_bode_plot():
    data = rs.example(2000)
    chart = rs.arx(data, na=8, nb=8, nk=5, prior=None).bode().chart(rs.spectrum(data))
    for (panel,), tolerance in zip(chart.rows, (0.06, 15), strict=True):
        dots, line = panel.series
        slow = dots.x < 0.1
        assert slow.sum() > 3
        assert dots.y[slow] == pytest.approx(np.interp(dots.x[slow], line.x, line.y), abs=tolerance)


def test_poles_and_zeros_are_drawn_where_they_are():
    figure = model_of(Polynomials.of([0, 1, 0.5], f=[1, -1.2, 0.72])).plot_poles()
    _, poles, zeros = (line.get_xydata() for line in figure.axes[0].lines)
    np.testing.assert_allclose(np.abs(poles), 0.6)
    np.testing.assert_allclose(zeros, [[-0.5, 0]], atol=1e-9)
    pyplot.close(figure)


def test_a_second_plot_on_the_same_axes_takes_another_colour():
    first, second = (model_of(random_system("bj", 1, 1, seed)).step(30) for seed in (0, 1))
    figure = second.plot(first.plot().axes)
    assert len({line.get_color() for line in figure.axes[0].lines}) == 2
    pyplot.close(figure)


def test_a_reduced_model_prints_its_plant_apart_from_its_noise():
    model = rs.arx(rs.example(), na=8, nb=8, nk=5, prior=None).reduce(2)
    assert "y(t) = B(q)/A(q) u(t) + H(q) e(t)" in str(model)
    assert f"A(q) = 1 − {-model.a[1]:.4g} q⁻¹ + {model.a[2]:.4g} q⁻²\n" in str(model)
