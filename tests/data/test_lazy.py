"""Records that stay in Dask arrays or on disk."""

import dask.array as da
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import regsysid as rs

N = 12_000
U, Y = np.random.default_rng(0).standard_normal((N, 2)), np.arange(float(N))


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr("regsysid.data.runs.CHUNK", 2500)
    monkeypatch.setattr("regsysid.data.parquet.CHUNK", 2500)
    monkeypatch.setattr("regsysid.data.parquet.LAZY_BYTES", 1000)


def parquet(path, time, **more):
    columns = {"Time (ms)": time, "a": U[:, 0], "b": U[:, 1], "y (K)": Y, **more}
    pl.DataFrame(columns).write_parquet(path / "a.parquet", row_group_size=1000)
    return path / "a.parquet"


@pytest.fixture(params=["dask", "parquet"])
def lazy(request, tmp_path):
    if request.param == "dask":
        return rs.Data(da.from_array(U, chunks=(700, 1)), da.from_array(Y, chunks=7000), dt=0.01)
    return rs.read(parquet(tmp_path, 10 * np.arange(N)), ["a", "b"], "y")


def test_chunks_and_windows_hold_the_same_samples_as_the_arrays(lazy):
    window = lazy[100:].split(0.5)[1]
    assert (window.lazy, window.dt, len(window)) == (True, 0.01, 5950)
    indices, us, ys = zip(*window.chunks(), strict=True)
    assert set(indices) == {0}
    assert max(map(len, us)) <= 2500
    assert_array_equal(np.concatenate(us), U[6050:])
    assert_array_equal(np.concatenate(ys)[:, 0], Y[6050:])
    assert_array_equal(lazy.u, U)


def test_loading_past_the_limit_is_refused(lazy, monkeypatch):
    monkeypatch.setattr("regsysid.data.data.MAX_LOADED_BYTES", 1000)
    with pytest.raises(rs.DataError, match="fir or arx"):
        lazy.arrays  # noqa: B018
    assert_array_equal(lazy[:10].y, Y[:10])


def test_each_dask_block_is_computed_once_and_only_when_asked_for():
    calls = []
    u = da.from_array(Y, chunks=6000).map_blocks(lambda x: calls.append(1) or x, meta=Y[:0])
    data = rs.Data(u, 2 * u)
    assert "12,000 samples" in repr(data)
    assert not calls
    assert sum(len(y) for _, _, y in data.chunks()) == N
    assert len(calls) == 2


def test_flags_apply_in_every_chunk(tmp_path):
    flags = np.where(Y == 11_000, "Bad", "Good")
    data = rs.read(parquet(tmp_path, np.arange(N), y_quality=flags), "a", "y")
    assert data.lazy
    assert np.flatnonzero(np.isnan(data.y)).tolist() == [11_000]


@pytest.mark.parametrize("gap", [2500, 11_000, N - 1])
def test_a_file_with_a_gap_is_loaded_if_it_fits_and_refused_if_not(tmp_path, monkeypatch, gap):
    path = parquet(tmp_path, np.arange(N) + (gap <= Y))
    data = rs.read(path, "a", "y")
    assert (data.lazy, len(data), data.dt) == (False, N + 1, 0.001)
    monkeypatch.setattr("regsysid.data.parquet.MAX_LOADED_BYTES", 1000)
    with pytest.raises(rs.DataError, match="not evenly spaced"):
        rs.read(path, "a", "y")
    assert rs.read(path, "a", "y", dt=0.001).lazy
