import numpy as np
import pytest
from state_space_systems import random_system, record_of

import regsysid as rs
from regsysid.dynamics.statespace import StateSpace

RESONANT = StateSpace.of(np.array([[1.7, 1], [-0.93, 0]]), np.c_[[0.1, 0.05]], np.eye(1, 2))


def truth(system, estimate):
    return system.frequency(np.exp(1j * estimate.frequency))[..., : system.shape[1]].reshape(
        estimate.value.shape
    )


def test_a_noise_free_resonance_has_no_leakage():
    estimate = rs.spectrum(record_of(np.random.default_rng(0), RESONANT, 4000, 0))
    assert np.allclose(estimate.value, truth(RESONANT, estimate), rtol=5e-3)
    assert estimate.coherence.min() > 0.999


@pytest.mark.parametrize("lag", [0, 30])
def test_the_bands_cover_the_truth_and_the_noise_is_measured(lag):
    system = StateSpace.of(RESONANT.A, RESONANT.B, RESONANT.C, lags=np.array([lag]))
    estimate = rs.spectrum(record_of(np.random.default_rng(1), system, 8000, 0.2))
    errors = np.abs(estimate.value - truth(system, estimate)) / estimate.std
    assert 0.7 < np.sqrt(np.mean(errors**2)) < 1.4
    assert np.median(estimate.noise_spectrum) == pytest.approx(0.04, rel=0.15)
    power = np.abs(truth(system, estimate)) ** 2
    assert np.median(np.abs(estimate.coherence - power / (power + 0.04))) < 0.05


def test_several_channels_and_experiments():
    rng = np.random.default_rng(2)
    system = random_system(rng, 3, 2, 3)
    parts = [record_of(rng, system, samples, 0.01) for samples in (1000, 1000, 701)]
    data = rs.Data(u=[p.u for p in parts], y=[p.y for p in parts])
    estimate = rs.spectrum(data, [0.3, 1, np.pi], resolution=0.1)
    assert estimate.coherence.shape == (3, 3)
    assert np.allclose(estimate.value, truth(system, estimate), atol=0.03)
    assert len(estimate.chart().rows) == 7


def test_bands_are_wide_where_the_input_has_no_power():
    u = rs.multisine(2000, band=(0.1, 0.6))
    y = RESONANT.run(u[:, None]) + 0.01 * np.random.default_rng(3).normal(size=(2000, 1))
    inside, outside = rs.spectrum(rs.Data(u=u, y=y), [0.3, 2]).std
    assert inside < 0.01
    assert outside > 10


@pytest.mark.parametrize(
    ("samples", "options"),
    [(20, {}), (200, {"w": [4]}), (200, {"w": "all"}), (200, {"resolution": 0})],
)
def test_bad_requests_are_refused(samples, options):
    with pytest.raises(rs.EstimationError):
        rs.spectrum(record_of(np.random.default_rng(0), RESONANT, samples), **options)
