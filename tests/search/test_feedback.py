import numpy as np
import pytest
from scipy.signal import lfilter

import regsysid as rs
from regsysid.estimators.preparation import prepare
from regsysid.search.feedback import fed_back, has_feedback

B, A = np.array([0, 0, 0.2]), np.array([1, -0.8, 0])
SAMPLES = 1000


def drift(rng):
    return lfilter([0.44], [1, -0.9], rng.normal(size=SAMPLES))


INPUTS = {
    "white": lambda rng: rng.normal(size=SAMPLES),
    "prbs": lambda rng: rs.prbs(SAMPLES, hold=10, seed=int(rng.integers(99))),
    "square": lambda rng: np.arange(SAMPLES) // rng.integers(10, 70) % 2 * 2.0,
    "step": lambda rng: 2.0 * (np.arange(SAMPLES) > 250),
}


def loop(reference, disturbance, lag):
    """u(t) = r(t) − y(t − lag)."""
    control = np.eye(1, 2, lag)[0]
    below = np.r_[A, 0] + np.convolve(B, control)
    u = lfilter(A, below, reference) - lfilter(np.convolve(A, control), below, disturbance)
    return u, lfilter(B, A, u) + disturbance


def alarms(make):
    records = (rs.Data(*make(np.random.default_rng(seed))) for seed in range(10))
    return sum(has_feedback(prepare(data, outliers="keep")) for data in records)


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize("kind", INPUTS)
def test_a_loop_is_seen_even_if_the_set_point_has_the_spectrum_of_the_disturbance(kind, lag):
    assert alarms(lambda rng: loop(INPUTS[kind](rng), drift(rng), lag)) >= 9


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("kind", INPUTS)
def test_an_open_loop_with_a_direct_term_is_not_taken_for_one(kind, noise):
    def make(rng):
        u = INPUTS[kind](rng)
        return u, lfilter(B, A, u) + rng.normal() * u + noise * drift(rng)

    assert alarms(make) <= (noise > 0)


def test_only_the_controlled_input_is_named():
    rng = np.random.default_rng(0)
    load = drift(rng)
    u, y = loop(INPUTS["prbs"](rng), lfilter(B, A, load) + drift(rng), 0)
    assert fed_back(prepare(rs.Data(u=np.c_[load, u], y=y))).tolist() == [False, True]


def test_a_record_that_is_too_short_to_tell_counts_as_open():
    u, y = np.random.default_rng(0).normal(size=(2, 8))
    assert not has_feedback(prepare(rs.Data(u=u, y=y)))
