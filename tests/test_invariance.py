"""What must not change a model: its signals' units, levels and order, and a trip through a file."""

from functools import cache

import numpy as np
import pytest
from every_estimator import EVERY, LINEAR, error
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import regsysid as rs

every = pytest.mark.parametrize("name", EVERY)
few = settings(max_examples=2, phases=[Phase.explicit, Phase.generate])
seeds = st.integers(0, 2**32)

SAME = 1e-3
"""Searches stop at a tolerance, so results agree to well within their own uncertainty."""


def channels(name):
    return {"process": (2, 1), "s3i": (1, 1), "block_oriented": (2, 1)}.get(name, (2, 2))


@cache
def fitted(name):
    """A record with a missing sample and a wild one, and its model."""
    nu, ny = channels(name)
    generator = np.random.default_rng(0)
    u, gains = generator.standard_normal((150, nu)), np.array([[0.4, -0.2], [0.1, 0.5]])
    y = [lfilter([0, 1], [1, -(0.8, 0.5)[i]], u @ gains[i, :nu]) for i in range(ny)]
    y = np.transpose(y) + 0.05 * generator.standard_normal((150, ny))
    y[40, 0], y[90, -1] = np.nan, 15
    return u, y, EVERY[name](rs.Data(u, y))


def run(model, u):
    """The free run and its band, each (samples, outputs)."""
    return [x.reshape(len(u), -1) for x in model.simulate(u, return_std=True)]


@every
@few
@given(seeds)
def test_units_and_levels_only_rescale_and_shift_the_result(name, seed):
    u, y, model = fitted(name)
    generator = np.random.default_rng(seed)
    (a, b), (c, d) = (
        (10 ** generator.uniform(-9, 9, n), generator.uniform(-1e3, 1e3, n)) for n in channels(name)
    )
    other = EVERY[name](rs.Data(a * (u + b), c * (y + d), dt=10 ** generator.uniform(-6, 4)))
    (expected, band), (result, other_band) = run(model, u), run(other, a * (u + b))
    assert error(result / c - d, expected) < SAME
    assert other_band / c == pytest.approx(band, rel=0.05)
    assert other.report.outliers == model.report.outliers != ()


@pytest.mark.parametrize("name", [name for name in EVERY if channels(name) != (1, 1)])
def test_the_order_of_the_channels_only_reorders_the_result(name):
    u, y, model = fitted(name)
    other = EVERY[name](rs.Data(u[:, ::-1], y[:, ::-1]))
    assert error(run(other, u[:, ::-1])[0][:, ::-1], run(model, u)[0]) < SAME


@every
def test_the_same_record_gives_the_same_model(name):
    u, y, model = fitted(name)
    assert_array_equal(run(EVERY[name](rs.Data(u, y)), u), run(model, u))


@every
@few
@given(seed=seeds)
def test_a_saved_model_does_everything_as_before(name, seed, tmp_path):
    u, y, model = fitted(name)
    model.save(tmp_path / "model.json")
    loaded, data = rs.load(tmp_path / "model.json"), rs.Data(u, y)
    future = np.random.default_rng(seed).permutation(u)[:30]
    uses = [
        lambda each: run(each, future),
        lambda each: each.forecast(data, future, return_std=True),
        lambda each: each.predict(data, steps=1 + seed % 4),
    ]
    if name in LINEAR:
        uses += [lambda each: each.covariance, lambda each: each.reduce(1).step(9).std]
    for use in uses:
        assert_allclose(use(loaded), use(model), rtol=1e-9, atol=1e-12)
    assert (type(loaded), str(loaded)) == (type(model), str(model))
    assert loaded.to_json() == model.to_json()
