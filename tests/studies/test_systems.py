import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from regsysid.studies import systems

seeds = st.integers(0, 2**32).map(np.random.default_rng)


@given(seeds, st.sampled_from(["disc", "low"]))
def test_random_system_has_unit_energy_and_responses_that_agree(rng, poles):
    system = systems.random_system(rng, poles=poles)
    g = system.impulse(1024)
    assert len(system.poles) == 15
    assert np.abs(system.poles).max() <= 0.95
    assert_allclose(g @ g, 1)
    assert_allclose(system.frequency(2 * np.pi * np.fft.rfftfreq(1024)), np.fft.rfft(g), atol=1e-9)


@given(seeds)
def test_noise_model_is_monic_and_minimum_phase(rng):
    h = systems.random_noise_model(rng, systems.random_system(rng)).impulse(2**13)
    assert h[0] == 1
    # By Jensen's formula, the mean of log|H| is zero only with no zero outside the circle.
    assert abs(np.log(np.abs(np.fft.fft(h))).mean()) < 1e-6


def test_coloured_noise_has_unit_variance_and_its_pole():
    u = systems.coloured_noise(np.random.default_rng(0), 100_000, 0.8)
    assert_allclose([u.var(), u[1:] @ u[:-1] / len(u)], [1, 0.8], atol=0.03)


def test_equation_27_answers_a_pulse_term_by_term():
    assert_allclose(
        systems.equation_27(2 * np.eye(1, 9)[0]), [0, 4, 1.2, 6.7, 0.8, 0.7, 0.4, 0.4, 0]
    )
