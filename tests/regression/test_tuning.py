from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

import regsysid as rs
from regsysid.regression.hyperparameters import Space, values
from regsysid.regression.tuning import minimize


@given(st.integers(0, 10_000), st.sampled_from(["curvature", "gradient", "nothing"]))
def test_bounded_quadratics_reach_their_minimum(seed, known):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(7, 4)), 4 * rng.normal(size=7)
    slopes = {
        "curvature": lambda x: (2 * a.T @ (a @ x - b), 2 * a.T @ a),
        "gradient": lambda x: (2 * a.T @ (a @ x - b), None),
        "nothing": None,
    }
    found = minimize(
        lambda x: np.sum((a @ x - b) ** 2),
        [np.zeros(4)],
        (-np.ones(4), np.ones(4)),
        slope=slopes[known],
        tolerance=1e-7,
    )
    assert found.converged
    assert found.value == pytest.approx(2 * lsq_linear(a, b, (-1, 1)).cost, abs=1e-4)


def test_a_second_descent_finds_the_deeper_minimum():
    def score(x):
        return float(10 * (x[0] ** 2 - 4) ** 2 + x[0])

    starts, bounds = np.array([[2.0], [-2.6]]), (np.array([-5.0]), np.array([5.0]))
    assert minimize(score, starts, bounds).x[0] > 0
    assert minimize(score, starts, bounds, keep=2).x[0] == pytest.approx(-2, abs=0.05)


def test_a_score_that_is_never_finite_is_an_error():
    with pytest.raises(rs.EstimationError, match="finite score"):
        minimize(lambda x: np.nan, [np.zeros(1)], (-np.ones(1), np.ones(1)))


def test_a_space_holds_the_free_hyperparameters_of_every_term():
    space = Space(rs.priors.TC(decay=0.5) + rs.priors.DC())
    assert space.names == ["0.scale", "1.scale", "1.decay", "1.correlation"]
    for x in space.grid():
        assert values(space.at(x))["0.decay"] == 0.5
        assert np.log(space.at(x).terms[1].scale) == pytest.approx(x[1])


def test_senseless_declarations_and_values_are_refused():
    with pytest.raises(rs.EstimationError, match="low < high"):

        @dataclass
        class Backwards:
            width: float = rs.hyper(2, 1)

    with pytest.raises(rs.EstimationError, match=r"decay=1\.5"):
        rs.priors.TC(decay=1.5)
