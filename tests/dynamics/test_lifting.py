"""Long runs in blocks give what a run sample by sample does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from regsysid.dynamics.lifting import run_about
from regsysid.dynamics.polynomials import Polynomials
from regsysid.dynamics.statespace import StateSpace


@pytest.mark.parametrize("measured", [None, "all", "holes", "some"])
@pytest.mark.parametrize(
    ("order", "outputs", "lags"), [(0, 1, [2]), (1, 1, [0]), (5, 2, [7, 0, 40]), (70, 1, [1])]
)
def test_blocks_agree_with_single_steps(order, outputs, lags, measured):
    rng, inputs, samples = np.random.default_rng(order), len(lags), 70_003
    A = 0.9 * np.linalg.qr(rng.normal(size=(order, order)))[0]
    shapes = (order, inputs), (outputs, order), (outputs, inputs), (order, outputs)
    B, C, D, K = (rng.normal(size=shape) for shape in shapes)
    system = StateSpace(A, B, C, D, 1e-3 * K, np.array(lags))
    u, y = rng.normal(size=(samples, inputs)), rng.normal(size=(samples, outputs))
    if measured == "holes":
        y[5000] = np.nan
    y = {None: None, "some": y[:100]}.get(measured, y)
    rest = rng.normal(size=inputs), rng.normal(size=outputs)
    start = rng.normal(size=order), rng.normal(size=(3, inputs))
    expected = system.run(u - rest[0], None if y is None else y - rest[1], *start)[0] + rest[1]
    assert_allclose(run_about(system, u, y, rest, *start), expected, atol=1e-10)


@pytest.mark.parametrize("poles", [[1], [1, 0.99], [0.9999] * 2, [0.9] * 3, [0.98] * 5, [0.7] * 8])
def test_slow_and_repeated_poles_keep_their_digits(poles):
    u, a = np.random.default_rng(0).normal(size=(50_000, 1)), np.poly(poles)
    found = run_about(Polynomials.of([0, 1], a=a).plant(), u, None, (np.zeros(1), np.zeros(1)))
    expected = lfilter([0, 1], a, u, axis=0)
    assert_allclose(found, expected, atol=1e-6 * abs(expected).max())
