"""The criteria, and the search over a grid of orders."""

import numpy as np
import pytest

import regsysid as rs
from regsysid.estimators.preparation import prepare
from regsysid.search.criteria import Quality
from regsysid.search.orders import search_orders


def test_criteria_match_matlabs_documented_example():
    scores = Quality(1.6575, 6, 300).scores()
    found = [scores[name] for name in ("fpe", "aic", "bic")]
    np.testing.assert_allclose(found, [1.7252, 1015.0, 1037.2], rtol=5e-5)
    assert scores["aicc"] - scores["aic"] == pytest.approx(2 * 6 * 7 / 293)


def search(fit, choices, criterion="aic", errors=None):
    record = prepare(rs.Data(*np.random.default_rng(0).normal(size=(2, 90))))
    options = {"quality": lambda found: Quality(found, 1, 90), "errors": errors}
    return search_orders(record, choices, fit, criterion=criterion, **options)


def test_a_walk_crosses_a_bump_and_passes_over_failures():
    def fit(record, orders):
        if orders["b"] == 1:
            raise rs.EstimationError("Not this one.")
        return 1 + (orders["a"] - 7) ** 2 + (orders["b"] - 4) ** 2 + 99 * (orders["a"] == 3)

    chosen = search(fit, {"a": range(20), "b": range(20)})
    assert chosen.orders == {"a": 7, "b": 4}
    assert len(chosen.candidates) < 40


def test_a_search_in_which_all_fail_says_why():
    def fit(record, orders):
        raise rs.EstimationError("Too few samples.")

    with pytest.raises(rs.EstimationError, match="Too few"):
        search(fit, {"a": range(3)})


def test_cross_validation_scores_the_last_third_and_refits_on_everything():
    def errors(found, record):
        return np.where(np.arange(90) < 60, -found, found - 58)[:, None] + 0.0

    chosen = search(lambda record, orders: len(record) - orders["a"], {"a": range(5)}, "cv", errors)
    assert chosen.orders == {"a": 2}
    assert chosen.fit == 88


@pytest.mark.parametrize("log_scale", [-900.0, 900.0])
def test_criteria_keep_their_order_in_units_past_the_range_of_a_float(log_scale):
    better, worse = (Quality(v, 6, 300, outputs=60).scores(log_scale) for v in (0.1, 0.2))
    assert all(better[name] < worse[name] < np.inf for name in better)
