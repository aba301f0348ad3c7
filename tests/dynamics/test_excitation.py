import numpy as np
import pytest

import regsysid as rs


def test_a_whole_period_of_a_prbs_has_a_flat_spectrum():
    power = np.abs(np.fft.rfft(rs.prbs(127))) ** 2
    assert power == pytest.approx([1, *[128] * 63])


def test_prbs_channels_keep_their_levels_and_hold_and_are_uncorrelated():
    u = rs.prbs(3000, hold=3, levels=(35, 65), channels=3, seed=4)
    assert set(u.ravel()) == {35, 65}
    assert np.array_equal(u, np.repeat(u[::3], 3, axis=0))
    assert np.abs(np.corrcoef(u.T) - np.eye(3)).max() < 0.1
    assert not np.array_equal(u, rs.prbs(3000, hold=3, levels=(35, 65), channels=3, seed=5))


def test_a_multisine_fills_its_band_evenly_with_a_low_peak():
    u = rs.multisine(400, band=(0.1, 0.9), dt=2.0, levels=(2, 6))
    w, size = 2 * np.pi * np.fft.rfftfreq(400, 2.0), np.abs(np.fft.rfft(u - 4))
    assert np.allclose(size, size.max() * ((w >= 0.1) & (w <= 0.9)), atol=1e-9)
    assert np.abs(u - 4).max() == pytest.approx(2)
    assert 2 / u.std() < 1.7


def test_multisine_channels_take_turns_at_the_lines():
    u = rs.multisine(256, lines=10, channels=2, periods=2)
    assert np.array_equal(u[:256], u[256:])
    excited = np.abs(np.fft.rfft(u[:256], axis=0)) > 1e-9
    assert excited.sum(axis=0).tolist() == [10, 10]
    assert not excited.all(axis=1).any()


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (rs.prbs, {"samples": 0}),
        (rs.prbs, {"samples": 10**9}),
        (rs.prbs, {"samples": 9, "hold": 1.5}),
        (rs.prbs, {"samples": 9, "levels": (1, 1)}),
        (rs.multisine, {"samples": 100, "band": (4, 5)}),
        (rs.multisine, {"samples": 100, "periods": 10**9}),
    ],
)
def test_bad_requests_are_refused(function, options):
    with pytest.raises(rs.EstimationError):
        function(**options)
