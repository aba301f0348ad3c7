"""The steps of an ARX fit, each against its plain formula."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import regsysid as rs
from regsysid.estimators.arx import arx_model
from regsysid.estimators.preparation import prepare
from regsysid.regression.arx import Fitter, fit_arx
from regsysid.regression.arx.start import Start
from regsysid.regression.arx.structure import Structure


def record(count=200, cut=90):
    rng = np.random.default_rng(0)
    u = lfilter([1], [1, -0.6], rng.normal(size=(count, 2)), axis=0)
    y = lfilter([0, 1], [1, -0.7], u @ [[1, 2], [-1, 1]], axis=0) + rng.normal(size=(count, 2))
    return prepare(rs.Data(np.split(u, [cut]), np.split(y, [cut])))


@given(st.integers(0, 3), st.integers(1, 6), st.integers(0, 4))
def test_the_transient_is_the_covariance_of_the_pasts_effect(na, nb, nk):
    fitter = Fitter(record())
    sums = fitter.sums(Structure.of(fitter.record, na, nb, nk))
    start, depth = Start(sums), sums.depth
    coefficients, expected = np.random.default_rng(1).normal(size=sums.width), np.zeros(2 * [depth])
    for place in sums.places:
        coefficients[place] *= 0.01 ** np.arange(place.stop - place.start)
    for (signal, first, _), place in zip(sums.lags, sums.places, strict=True):
        _, pole, spread = start.pasts[signal]
        for innovation in np.eye(depth):
            past = lfilter([spread], [1, -pole], innovation)[::-1]
            taps = np.r_[np.zeros(first), coefficients[place]]
            effect = lfilter(taps, [1], np.r_[past, np.zeros(depth)])[depth:]
            expected += np.outer(effect, effect)
    assert_allclose(start.transient(coefficients), expected, rtol=1e-9)


def test_errors_are_those_of_the_equation():
    data = record()
    fit = fit_arx(data, [[2, 1], [0, 3]], 2, [1, 4], prior=None)
    a, b, errors = fit.system.a, fit.system.b, fit.errors(data)
    for t in (0, 2, 89, 90, 93, 199):
        earlier = np.maximum(t - np.arange(6), 90 * (t >= 90))
        left = np.einsum("ijk,kj->i", a, data.y[earlier[:4]])
        assert_allclose(errors[t], left - np.einsum("ijk,kj->i", b, data.u[earlier]) - fit.constant)


@pytest.mark.parametrize("prior", [None, "TC"])
def test_a_model_does_not_keep_its_record_for_its_covariance(prior):
    data = record()
    samples = weakref.ref(data.y.base)
    fit = fit_arx(data, 2, 2, 1, prior)
    model = arx_model(data, fit, fit.penalty if prior else None)
    del data, fit
    gc.collect()
    assert samples() is None
    assert model.covariance.shape == (16, 16)


def test_a_long_transient_at_the_start_is_no_shock():
    u, e = np.random.default_rng(0).normal(size=(2, 900))
    y = lfilter(np.r_[0, 1, np.zeros(38), 1], [1, -0.5], u) + 0.01 * e
    assert rs.arx(rs.Data(u[100:], y[100:]), 4, 45, 1).report.notes == ()
