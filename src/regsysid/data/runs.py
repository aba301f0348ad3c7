"""The samples of one experiment, in memory or read on demand."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data.signals import as_columns, as_signal, counted

CHUNK = 2**20
"""The samples in a chunk of a long record."""


@dataclass(frozen=True)
class Run:
    """One experiment.

    Attributes:
        u: The inputs, (samples, channels): an array, or anything that slices and converts to one.
        y: The outputs, likewise.
        start: The time of the first sample.
    """

    u: Any
    y: Any
    start: float = 0.0

    def __post_init__(self) -> None:
        for x in (self.u, self.y):
            if isinstance(x, np.ndarray):
                x.flags.writeable = False

    def __len__(self) -> int:
        return len(self.u)

    @property
    def lazy(self) -> bool:
        """Whether any samples have yet to be read."""
        return not (isinstance(self.u, np.ndarray) and isinstance(self.y, np.ndarray))

    def load(self) -> tuple[Array, Array]:
        """(u, y) in memory."""
        if not self.lazy:
            return self.u, self.y
        u, y = self.u, self.y
        if _is_dask(u) or _is_dask(y):
            from dask.base import compute

            u, y = compute(u, y)  # Together, since one is often computed from the other.
        run = Run(as_signal(u, "u", self.u.shape[1]), as_signal(y, "y", self.y.shape[1]))
        return run.u, run.y

    def chunks(self) -> Iterator[tuple[Array, Array]]:
        """(u, y) in pieces of at most ``CHUNK`` samples. Each Dask block is computed once."""
        for first, last in pairwise(self._edges()):
            u, y = Run(self.u[first:last], self.y[first:last]).load()
            for k in range(0, len(u), CHUNK):
                yield u[k : k + CHUNK], y[k : k + CHUNK]

    def _edges(self) -> list[int]:
        blocks = [x.chunks[0] for x in (self.u, self.y) if _is_dask(x)]
        ends = np.cumsum(min(blocks, key=len)) if blocks else range(CHUNK, len(self), CHUNK)
        edges = [0]
        for end in ends:
            if 2 * (end - edges[-1]) >= CHUNK and end < len(self):
                edges.append(int(end))
        return [*edges, len(self)]


def split_experiments(x: Any) -> list[Any]:
    """Tell a list of experiments from a list of numbers, or of rows of numbers."""
    if x is None:
        return []
    if not isinstance(x, list | tuple) or not x or not hasattr(x[0], "__len__"):
        return [x]
    first = x[0]
    if isinstance(first, str | bytes) or getattr(first, "ndim", 1) == 0:
        return [x]
    if isinstance(first, list | tuple):
        flat = not any(isinstance(value, list | tuple) for value in first)
        rows = flat and len(first) <= len(x) and all(np.shape(row) == (len(first),) for row in x)
    else:
        rows = all(np.size(row) == 1 for row in x)
        x = [np.ravel(row) for row in x] if rows else x
    return [x] if rows else list(x)


def as_runs(
    pairs: Iterable[tuple[Any, Any]], nu: int | None = None, ny: int | None = None
) -> tuple[Run, ...]:
    """Checked copies of the experiments, which must all have the channels of the first."""
    runs: list[Run] = []
    for number, (u, y) in enumerate(pairs, start=1):
        where = f" of experiment {number}" if runs else ""
        u, y = _checked(u, "u" + where, nu), _checked(y, "y" + where, ny)
        u = np.empty((len(y), 0)) if u is None else u
        y = np.empty((len(u), 0)) if y is None else y
        if len(u) != len(y):
            wide = u.shape[1] > len(u) or y.shape[1] > len(y)
            raise DataError(
                f"u{where} has {counted(len(u), 'sample')} and y has {len(y):,}. "
                + ("Time comes first: (samples, channels)." if wide else "Cut them to one length.")
            )
        if not len(u):
            raise DataError(f"u and y{where} hold no samples.")
        nu, ny = u.shape[1], y.shape[1]
        runs.append(Run(u, y))
    return tuple(runs)


def _checked(x: Any, what: str, channels: int | None) -> Any:
    if not _is_dask(x):
        return None if x is None else as_signal(x, what, channels).copy()
    if np.isnan(x.shape).any():
        raise DataError(f"The length of {what} is unknown. Call its compute_chunk_sizes() first.")
    return as_columns(x, what, channels)


def _is_dask(x: Any) -> bool:
    return hasattr(x, "dask") and hasattr(x, "chunks")
