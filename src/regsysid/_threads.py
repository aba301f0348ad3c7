"""BLAS on one thread: the matrices here are small, and several threads slow them down."""

from contextlib import ContextDecorator
from functools import cache
from threading import Lock
from typing import Any


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Limit(ContextDecorator):
    """The limit is the process's, so the first call in sets it and the last out restores it."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._calls = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._before = [(each, n) for each in _libraries() if (n := each.num_threads) != 1]
                for library, _ in self._before:
                    library.set_num_threads(1)
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                for library, threads in self._before:
                    library.set_num_threads(threads)


single_threaded = _Limit()
"""Decorates a function to run with BLAS on one thread, then restore the caller's setting."""
