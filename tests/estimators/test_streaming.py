"""Records that are summed a piece at a time."""

import dask.array as da
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import regsysid as rs

N = 9_003


def signals():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(N, 2))
    y = lfilter([0, 1], [1, -0.8], u[:, 0]) + lfilter([0, 0, 0, 0, 2], [1, -0.5], u[:, 1])
    return 5 + u, 300 + y + 0.1 * rng.normal(size=N)


@pytest.fixture
def in_pieces(monkeypatch):
    def switch():
        monkeypatch.setattr("regsysid.estimators.streaming.PIECE", 1500)
        monkeypatch.setattr("regsysid.data.runs.CHUNK", 2500)
        monkeypatch.setattr("regsysid.data.parquet.CHUNK", 2500)
        monkeypatch.setattr("regsysid.data.parquet.LAZY_BYTES", 1000)
        monkeypatch.setattr("regsysid.data.parquet.PREVIEW", 1000)
        monkeypatch.setattr("regsysid.data.data.MAX_LOADED_BYTES", 1000)

    return switch


@pytest.mark.parametrize("cuts", [[], [10, 1500, 1700, 8000]])
@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({"prior": None}, 1e-10), ({"prior": rs.Penalty(3.0)}, 1e-10), ({"tuning": "cv"}, 1e-3)],
)
def test_pieces_give_the_model_of_the_whole(in_pieces, cuts, options, tolerance):
    u, y = signals()
    data = rs.Data(np.split(u, cuts), np.split(y, cuts))
    whole = rs.arx(data, 2, 6, 1, **options)
    in_pieces()
    streamed = rs.arx(data, 2, 6, 1, **options)
    assert_allclose(streamed.simulate(u), whole.simulate(u), rtol=0, atol=100 * tolerance)
    assert_allclose(streamed.b, whole.b, atol=tolerance)
    assert streamed.noise_variance == pytest.approx(whole.noise_variance, 10 * tolerance)
    assert streamed.report.samples == N


@pytest.mark.parametrize("estimator", [rs.fir, rs.arx])
def test_arrays_dask_and_parquet_give_one_model(in_pieces, estimator, tmp_path):
    u, y = signals()
    y[[77, 4000]], y[5000:5010], u[8000, 1] = -9999, np.nan, np.nan
    pl.DataFrame({"a": u[:, 0], "b": u[:, 1], "y": y}).write_parquet(tmp_path / "long.parquet")
    in_pieces()
    model = estimator(rs.Data(u, y))
    assert_allclose(model.gain, [[5, 4]], rtol=0.01)
    assert model.report.outliers == ((77, 0), (4000, 0))
    assert "Fitted around 10 missing samples of y." in model.report.notes
    for lazy in (
        rs.Data(da.from_array(u, chunks=(700, 1)), da.from_array(y, chunks=7000)),
        rs.read(tmp_path / "long.parquet", ["a", "b"], "y"),
    ):
        assert lazy.lazy
        assert_array_equal(estimator(lazy).b, model.b)


def test_inputs_that_move_in_turn_and_a_sensor_that_is_out_for_whole_pieces(in_pieces):
    rng, t = np.random.default_rng(0), np.arange(N)
    u = rng.normal(size=(N, 2)) * np.c_[(t > 3000) & (t < 4400), t > 7600]
    y = lfilter([0, 1], [1, -0.8], u @ [1, 2]) + 0.1 * rng.normal(size=N)
    y[:3100] = np.nan
    in_pieces()
    assert_allclose(rs.fir(rs.Data(u, y)).gain, [[5, 10]], rtol=0.02)


def test_a_lone_short_pulse_is_not_overlooked(in_pieces):
    u = 1.0 * (abs(np.arange(N) - 4530) < 5)
    y = lfilter([0, 1], [1, -0.8], u) + 0.01 * np.random.default_rng(0).normal(size=N)
    in_pieces()
    assert rs.arx(rs.Data(u, y), 1, 1, 1, prior=None).gain == pytest.approx(5, 0.05)
