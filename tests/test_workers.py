import os

import pytest

import regsysid as rs
from regsysid._workers import map_tasks


def make_task():
    # A local function is pickled by value, so workers need not import this file.
    def task(number):
        if number == "die":
            os._exit(1)
        if number == "bad":
            raise rs.DataError("No such column.")
        return 12 // number

    return task


def outcomes(tasks, **options):
    found = sorted(map_tasks(make_task(), tasks, **options), key=lambda outcome: outcome.index)
    assert [outcome.index for outcome in found] == list(range(len(tasks)))
    return [outcome.error or outcome.value for outcome in found]


def test_a_task_that_raises_fails_alone():
    one, bad, zero, two = outcomes([1, "bad", 0, 2])
    assert (one, bad, two) == (12, "No such column.", 6)
    assert zero.startswith("ZeroDivisionError")


def test_a_local_worker_that_dies_fails_only_its_task():
    found = outcomes([1, 2, "die", 3, 4, "bad", 6, 12], jobs=2)
    assert "worker died" in found.pop(2)
    assert found == [12, 6, 4, 3, "No such column.", 2, 1]


def test_tasks_see_one_blas_thread():
    def threads(_):
        from threadpoolctl import threadpool_info

        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    assert [outcome.value for outcome in map_tasks(threads, [0])] == [{1}]


def test_no_workers_is_refused():
    with pytest.raises(rs.RegsysidError, match="number of workers"):
        map_tasks(abs, [1], jobs=0)


def test_a_cluster_survives_a_task_that_kills_its_workers():
    distributed = pytest.importorskip("distributed")
    import dask

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
    ):
        found = outcomes([1, "die", "bad", 3], scheduler=cluster.scheduler_address)
    assert "worker died" in found.pop(1)
    assert found == [12, "No such column.", 4]
