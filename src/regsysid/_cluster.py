"""joblib's Dask back end, made to report a task that the scheduler has given up."""

from concurrent.futures import BrokenExecutor
from typing import Any

from joblib import ParallelBackendBase, parallel_config

_PATIENCE = 60
"""Seconds to wait for the cluster to have a worker, which may be restarting."""


class Cluster(ParallelBackendBase):  # type: ignore[misc]
    """Hands every task to joblib's "dask" back end, on the cluster of a ``distributed.Client``."""

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__()
        with parallel_config("dask", client=client, wait_for_workers_timeout=_PATIENCE) as config:
            self._dask = dask = config["backend"]
        self.start_call, self.stop_call = dask.start_call, dask.stop_call
        self.abort_everything = dask.abort_everything
        self.retrieve_result_callback = dask.retrieve_result_callback

    def effective_n_jobs(self, n_jobs: int) -> int:
        """At least two: joblib takes one as a request to work in this process."""
        return max(2, self._dask.effective_n_jobs(n_jobs))

    def submit(self, func: Any, callback: Any = None) -> Any:
        """A task that kills its workers fails as a local one does. joblib would wait for ever."""
        future = self._dask.submit(func, callback)
        future.add_done_callback(lambda done: done.exception() and callback(BrokenExecutor()))
        return future
