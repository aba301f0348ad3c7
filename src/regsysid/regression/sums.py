"""The sums of lagged products of a record, gathered in one pass and shared by all its outputs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from regsysid._limits import MAX_COEFFICIENTS, check_limit
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.regression.lagged import Lags, depth, lag_sums, regressors, spans, with_ones

OPENING = 2_000
"""Samples at the start of each experiment that are kept, to judge what came before it."""
_BATCH = 2**21
"""Numbers in a piece of the regressor matrix, where its rows are needed."""


class Stretch(NamedTuple):
    """Consecutive samples of one experiment, with the fields of a ``Record``."""

    experiment: int
    u: Array
    y: Array
    weight: Array


Source = Callable[[], Iterable[Stretch]]


class Window(NamedTuple):
    """Consecutive samples as signals, outputs first, and the place of the first in the record."""

    position: int
    signals: Sequence[Array]
    weight: Array


def stretches(record: Record) -> Iterator[Stretch]:
    """The experiments of a record that is in memory."""
    for number, rows in enumerate(record.experiments):
        yield Stretch(number, record.u[rows], record.y[rows], record.weight[rows])


class LagSums:
    """XᵀWX, where X holds every lag that some output needs, the outputs, and a column of ones.

    The sums cover the body: the rows whose lags all lie within their own experiment.

    Args:
        record: The data; with a ``source``, only its channels and options count.
        lags: The regressors that will be asked for, in any order. They may overlap.
        folds: Into how many consecutive parts the sums are split.
        extra: Lags to add to each signal, for a filter of that degree.
        source: Gives the samples in stretches, each time that it is called.
        length: How many samples the source holds.

    Attributes:
        lags: The columns of X, but for the last one of ones.
        depth: The longest lag, and so the rows of each experiment that are not in the body.
        openings: The first samples of each experiment.
    """

    def __init__(
        self,
        record: Record,
        lags: Iterable[Lags],
        folds: int = 1,
        extra: int = 0,
        source: Source | None = None,
        length: int | None = None,
    ) -> None:
        self.outputs, self.offset = record.y.shape[1], record.offset
        self.source, self.length = source or partial(stretches, record), length or len(record)
        self.lags = _covering([*lags, *(Lags(i, 0, 1) for i in range(self.outputs))], extra)
        self.places = spans([block.size for block in self.lags])
        self.depth, self.folds, self.extra = depth(self.lags), folds, extra
        self.width = self.places[-1].stop + 1
        check_limit("The number of regressors", self.width, MAX_COEFFICIENTS, "Lower the orders.")

        self.whole = np.zeros((folds, self.width, self.width))
        self.rows = np.zeros((self.outputs, folds))
        self._lost: dict[int, Array] = {}
        self.openings: list[Window] = []
        for window in self._windows(self.openings):
            self._add(window)

    def body(self, output: int) -> Array:
        """The sums under one output's weights, (folds, width, width)."""
        return self.whole - self._lost[output] if output in self._lost else self.whole

    def columns(self, output: int, lags: Sequence[Lags]) -> Ints:
        """Where X holds the given regressors, and then the output itself."""
        zero = {b.signal: at.start - b.first for b, at in zip(self.lags, self.places, strict=True)}
        wanted = [*lags, Lags(output, 0, 1)]
        return np.concatenate([zero[s] + first + np.arange(size) for s, first, size in wanted])

    def fold_of(self, positions: Ints) -> Ints:
        """The fold of samples, by their places in the record."""
        return positions * self.folds // self.length

    def batches(self, output: int) -> Iterator[Array]:
        """The rows of √W·X in the body, a piece at a time."""
        for window in self._windows([]):
            for rows in self._batched(np.arange(self.depth, len(window.weight))):
                yield self._matrix(window, rows) * np.sqrt(window.weight[rows, output, None])

    def _windows(self, openings: list[Window]) -> Iterator[Window]:
        """The stretches, each with the ``depth`` samples before it. Openings are noted."""
        position, keep = 0, max(OPENING, self.depth)
        for _, experiment in groupby(self.source(), key=lambda stretch: stretch.experiment):
            began, first, before = position, [], None
            for _, *parts in experiment:
                if position - began < keep:
                    first.append([x[: keep - position + began] for x in parts])
                position += len(parts[0])
                u, y, weight = _joined([before, parts]) if before else parts
                yield Window(position - len(y), [*y.T, *u.T], weight)
                before = [x[max(len(x) - self.depth, 0) :] for x in (u, y, weight)]
            u, y, weight = _joined(first)
            openings.append(Window(began, [*y.T, *u.T], weight))

    def _add(self, window: Window) -> None:
        for fold in range(self.folds):
            edges = (-(-k * self.length // self.folds) - window.position for k in (fold, fold + 1))
            start, stop = (min(max(edge, self.depth), len(window.weight)) for edge in edges)
            if start >= stop:
                continue
            self.whole[fold] += lag_sums(window.signals, self.lags, start, stop)
            for output, weight in enumerate(window.weight.T):
                lighter = start + np.flatnonzero(weight[start:stop] != 1)
                self.rows[output, fold] += stop - start - np.count_nonzero(weight[lighter] == 0)
                for rows in self._batched(lighter):
                    lost = self._lost.setdefault(output, np.zeros_like(self.whole))
                    matrix = self._matrix(window, rows)
                    lost[fold] += (matrix.T * (1 - weight[rows])) @ matrix

    def _batched(self, rows: Ints) -> Iterator[Ints]:
        size = max(_BATCH // self.width, 2 * self.width)
        return (rows[start : start + size] for start in range(0, len(rows), size))

    def _matrix(self, window: Window, rows: Ints) -> Array:
        first = rows[0] - self.depth
        signals = [x[first : rows[-1] + 1] for x in window.signals]
        return with_ones(regressors(signals, self.lags, rows - first))


def _covering(lags: Sequence[Lags], extra: int) -> list[Lags]:
    """One block for each signal, which covers all of its blocks."""
    covering = []
    for signal, group in groupby(sorted(lags), key=lambda block: block.signal):
        blocks = list(group)
        first = blocks[0].first
        covering.append(Lags(signal, first, depth(blocks) + 1 - first + extra))
    return covering


def _joined(pieces: Sequence[Sequence[Array]]) -> list[Array]:
    return [np.concatenate(parts) for parts in zip(*pieces, strict=True)]
