"""One function over many tasks, on local workers or on a Dask cluster."""

import gc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from regsysid._errors import RegsysidError
from regsysid._threads import single_threaded

Task = TypeVar("Task")
Value = TypeVar("Value")

_DIED = "The worker died on this task. It may have run out of memory."


@dataclass(frozen=True)
class Outcome(Generic[Value]):
    """How the task at ``index`` ended: with a ``value``, or with the message of an ``error``."""

    index: int
    value: Value | None = None
    error: str | None = None


def collect_seldom() -> None:
    """For a process of our own, whose start would spend a fifth of its time on finding garbage."""
    gc.set_threshold(100_000)


def map_tasks(
    function: Callable[[Task], Value],
    tasks: Sequence[Task],
    jobs: int = 1,
    scheduler: str | None = None,
) -> Iterator[Outcome[Value]]:
    """Yield one outcome for each task, in the order in which they finish.

    A task that raises, or that kills its worker, fails alone. Each runs on one BLAS thread.

    Args:
        function: Called with one task. Workers must be able to unpickle both.
        tasks: The arguments.
        jobs: Local worker processes: 1 works in this process, and -1 takes every core.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
    """
    if jobs < 1 and jobs != -1:
        raise RegsysidError(f"jobs is {jobs}. Give a number of workers, or -1 for every core.")
    calls = [(function, index, task) for index, task in enumerate(tasks)]
    if scheduler is not None:
        return _on_cluster(calls, scheduler)
    if jobs == 1 or not calls:
        return map(_attempt, calls)
    local = {"backend": "loky", "inner_max_num_threads": 1, "initializer": collect_seldom}
    return _dispatch(_attempt_in_own_process, calls, n_jobs=jobs, **local)


_Call = tuple[Callable[[Any], Any], int, Any]
_Outcomes = Iterator[Outcome[Any]]


def _attempt(call: _Call) -> Outcome[Any]:
    function, index, task = call
    try:
        return Outcome(index, single_threaded(function)(task))
    except (RegsysidError, OSError) as error:
        return Outcome(index, error=str(error))
    except Exception as error:
        return Outcome(index, error=f"{type(error).__name__}: {error}")


def _attempt_in_own_process(call: _Call) -> Outcome[Any]:
    """A worker collects garbage every second. Freezing what survives spares it the modules."""
    outcome = _attempt(call)
    gc.collect()
    gc.freeze()
    return outcome


def _dispatch(
    attempt: Callable[[_Call], Outcome[Any]], calls: list[_Call], **config: Any
) -> _Outcomes:
    """A death takes innocent tasks with it, so those in flight run again, one at a time."""
    from joblib import Parallel, delayed, parallel_config

    waiting = iter(calls)
    in_flight: dict[int, _Call] = {}

    def hand_out() -> Iterator[_Call]:
        for call in waiting:
            in_flight[call[1]] = call
            yield call

    def run(some: Iterator[_Call]) -> _Outcomes:
        with parallel_config(**config):
            parallel = Parallel(return_as="generator_unordered", batch_size=1)
        return parallel(delayed(attempt)(call) for call in some)

    while True:
        try:
            for outcome in run(hand_out()):
                del in_flight[outcome.index]
                yield outcome
            return
        except BrokenExecutor:
            while in_flight:
                index, call = in_flight.popitem()
                try:
                    yield from run(iter([call]))
                except BrokenExecutor:
                    yield Outcome(index, error=_DIED)


def _on_cluster(calls: list[_Call], scheduler: str) -> _Outcomes:
    try:
        from distributed import Client
    except ImportError:
        raise RegsysidError("A scheduler needs Dask: pip install 'regsysid[dask]'.") from None
    from regsysid._cluster import Cluster

    try:
        with Client(scheduler, set_as_default=False) as client:
            yield from _dispatch(_attempt, calls, backend=Cluster(client), n_jobs=-1)
    except (OSError, ValueError) as error:
        raise RegsysidError(
            f"The Dask scheduler at {scheduler} can't be used. Check its address and that it "
            f"has workers. {error}"
        ) from None
