"""Progress of long work, told to whoever watches. The library itself prints nothing."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Watcher = Callable[[str, int, int], None]
Item = TypeVar("Item")

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher | None) -> Iterator[None]:
    """Call ``watcher(task, done, total)`` as the work inside the block goes on.

    Tasks nest, and one that has ended reports ``done == total``. ``None`` silences the block.
    """
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def track(items: Collection[Item], task: str) -> Iterator[Item]:
    """Yield the items, and report each as a step of the task."""
    watcher = _watcher.get() or (lambda *_: None)
    try:
        for done, item in enumerate(items):
            watcher(task, done, len(items))
            yield item
    finally:
        watcher(task, len(items), len(items))
