"""Runs in blocks, and by single steps, give what the plain recursion does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from regsysid.dynamics.polynomials import Polynomials
from regsysid.dynamics.running import convolved
from regsysid.dynamics.statespace import StateSpace


def plain_predictions(system, u, y, x, before):
    padded, predicted = np.vstack([before[[0] * 50], before, u]), []
    for t in range(len(u)):
        late = padded[len(padded) - len(u) + t - system.lags, np.arange(u.shape[1])]
        predicted.append(system.C @ x + system.D @ late)
        e = np.nan_to_num(y[t] - predicted[-1]) if t < len(y) else 0 * predicted[-1]
        x = system.A @ x + system.B @ late + system.K @ e
    return np.array(predicted)


@pytest.mark.parametrize("measured", [None, "all", "holes", "some"])
@pytest.mark.parametrize("finite", [False, True])
@pytest.mark.parametrize(
    ("order", "outputs", "lags"), [(0, 1, [2]), (1, 1, [0]), (5, 2, [7, 0, 40]), (70, 1, [1])]
)
def test_every_way_agrees_with_the_recursion(order, outputs, lags, finite, measured):
    rng, inputs, samples = np.random.default_rng(order), len(lags), 4503
    A = 0.9 * np.linalg.qr(rng.normal(size=(order, order)))[0]
    shapes = (order, inputs), (outputs, order), (outputs, inputs), (order, outputs)
    B, C, D, K = (rng.normal(size=shape) for shape in shapes)
    A, K = (np.eye(order, k=1), 0 * K) if finite else (A, 1e-3 * K)
    system = StateSpace(A, B, C, D, K, np.array(lags))
    u, y = rng.normal(size=(samples, inputs)), rng.normal(size=(samples, outputs))
    if measured == "holes":
        y[500] = np.nan
    y = y[: {None: 0, "some": 100}.get(measured)]
    rest = rng.normal(size=inputs), rng.normal(size=outputs)
    start = rng.normal(size=order), rng.normal(size=(3, inputs))
    expected = plain_predictions(system, u - rest[0], y - rest[1], *start) + rest[1]
    found = system.run(u, y if measured else None, *start, rest)
    assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("poles", [[1], [1, 0.99], [0.9999] * 2, [0.9] * 3, [0.98] * 5, [0.7] * 8])
def test_slow_and_repeated_poles_keep_their_digits(poles):
    u, a = np.random.default_rng(0).normal(size=(50_000, 1)), np.poly(poles)
    expected = lfilter([0, 1], a, u, axis=0)
    found = Polynomials.of([0, 1], a=a).plant().run(u)
    assert_allclose(found, expected, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize(("taps", "samples"), [(1, 1), (9, 5), (11, 700), (12, 700), (3000, 9000)])
def test_a_convolution_is_numpys(taps, samples):
    rng = np.random.default_rng(taps)
    h, x = rng.normal(size=(taps, 2, 3)), rng.normal(size=(samples, 3))
    expected = [sum(map(np.convolve, row, x.T))[:samples] for row in h.transpose(1, 2, 0)]
    assert_allclose(convolved(h, x), np.transpose(expected), atol=1e-10)
