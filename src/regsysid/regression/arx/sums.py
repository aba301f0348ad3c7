"""The sums of lagged products of a record, gathered in one pass and shared by all its outputs."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from regsysid._blocks import blocks
from regsysid._limits import MAX_COEFFICIENTS, check_limit
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.regression.lagged import Lags, depth, lag_sums, regressors, spans, with_ones

_OPENING = 2_000
"""Samples at the start of each experiment that are kept, to judge what came before it."""


class Stretch(NamedTuple):
    """Consecutive samples of one experiment.

    Attributes:
        signals: The outputs, then the inputs.
        weight: As in a ``Record``.
        position: The place of the first sample in the whole record.
        age: Its place in the experiment.
    """

    signals: Sequence[Array]
    weight: Array
    position: int
    age: int = 0

    def part(self, start: int, stop: int) -> "Stretch":
        """A copy of some of the samples."""
        *signals, weight = (x[start:stop].copy() for x in (*self.signals, self.weight))
        return Stretch(signals, weight, self.position + start, self.age + start)

    def then(self, other: "Stretch") -> "Stretch":
        """With the samples that follow."""
        pairs = zip((*self.signals, self.weight), (*other.signals, other.weight), strict=True)
        *signals, weight = map(np.concatenate, pairs)
        return Stretch(signals, weight, self.position, self.age)


def stretches(record: Record, position: int = 0) -> list[Stretch]:
    """The experiments of a record, or of a piece that begins at the given position."""
    return [
        Stretch([*record.y[at].T, *record.u[at].T], record.weight[at], position + at.start)
        for at in record.experiments
    ]


class Columns(NamedTuple):
    """The matrix X: every lag that some output needs, the outputs, and a last column of ones.

    Attributes:
        lags: One block for each signal, outputs first.
        depth: The longest lag.
        extra: The lags that were added to each signal, for a filter of that degree.
    """

    lags: tuple[Lags, ...]
    places: tuple[slice, ...]
    width: int
    depth: int
    extra: int


@lru_cache(32)
def covering(lags: tuple[Lags, ...], outputs: int, extra: int) -> Columns:
    """The columns for regressors in any order, which may overlap."""
    covers, wanted = [], sorted([*lags, *(Lags(i, 0, 1) for i in range(outputs))])
    for signal, group in groupby(wanted, key=lambda block: block.signal):
        own = list(group)
        covers.append(Lags(signal, own[0].first, depth(own) + 1 - own[0].first + extra))
    places = tuple(spans([block.size for block in covers]))
    width = places[-1].stop + 1
    check_limit("The number of regressors", width, MAX_COEFFICIENTS, "Lower the orders.")
    return Columns(tuple(covers), places, width, depth(covers), extra)


class LagSums:
    """XᵀWX over the body: the rows whose lags all lie within their own experiment.

    Args:
        source: The record's stretches, in order.
        length: How many samples they hold.
        folds: Into how many consecutive parts the sums are split.
        openings: Whether to keep the first samples of each experiment.

    Attributes:
        edges: Where in the record each fold begins, and the last one ends.
        whole: The sums with every weight 1, (folds, width, width).
        rows: How many rows have any weight, (outputs, folds).
    """

    def __init__(
        self,
        record: Record,
        columns: Columns,
        source: Iterable[Stretch],
        length: int,
        folds: int = 1,
        openings: bool = False,
    ) -> None:
        self.outputs, self.offset = record.y.shape[1], record.offset
        self.lags, self.places, self.width, self.depth, self.extra = columns
        self.length, self.edges = length, [-(-k * length // folds) for k in range(folds + 1)]
        self.whole = np.zeros((folds, self.width, self.width))
        self.rows = np.zeros((self.outputs, folds))
        self._lost: dict[int, Array] = {}
        firsts = {}
        for window, start in self._windows(source):
            self._add(window, start)
            if openings and not window.age:
                firsts[window.position] = window.part(0, max(_OPENING, self.depth))
        self.openings = list(firsts.values())

    def body(self, output: int) -> Array:
        """The sums under one output's weights, (folds, width, width)."""
        return self.whole - self._lost[output] if output in self._lost else self.whole

    def batches(self, source: Iterable[Stretch], output: int) -> Iterator[Array]:
        """The rows of √W·X in the body, a piece at a time."""
        for window, start in self._windows(source):
            for rows, matrix in self._matrices(window, np.arange(start, len(window.weight))):
                yield matrix * np.sqrt(window.weight[rows, output, None])

    def _windows(self, source: Iterable[Stretch]) -> Iterator[tuple[Stretch, int]]:
        """Each stretch behind the last samples before it, and its first new row of the body."""
        window = None
        for stretch in source:
            if window and stretch.age:
                held = len(window.weight)
                before = window.part(max(held - max(_OPENING, self.depth), 0), held)
                yield (window := before.then(stretch)), max(len(before.weight), self.depth)
            else:
                yield (window := stretch), self.depth

    def _add(self, window: Stretch, first: int) -> None:
        for fold, (begin, end) in enumerate(pairwise(self.edges)):
            start = max(begin - window.position, first)
            if start >= (stop := min(end - window.position, len(window.weight))):
                continue
            self.whole[fold] += lag_sums(window.signals, self.lags, start, stop)
            self.rows[:, fold] += stop - start
            if window.weight[start:stop].min() == 1:
                continue
            for output, weight in enumerate(window.weight.T):
                lighter = start + np.flatnonzero(weight[start:stop] != 1)
                self.rows[output, fold] -= np.count_nonzero(weight[lighter] == 0)
                for rows, matrix in self._matrices(window, lighter):
                    if output not in self._lost:
                        self._lost[output] = np.zeros_like(self.whole)
                    matrix *= np.sqrt(1 - weight[rows, None])
                    self._lost[output][fold] += matrix.T @ matrix

    def _matrices(self, window: Stretch, rows: Ints) -> Iterator[tuple[Ints, Array]]:
        """Some of the rows, and X there."""
        for some in (rows[block] for block in blocks(len(rows), self.width, 4 * self.width)):
            first = some[0] - self.depth
            signals = [x[first : some[-1] + 1] for x in window.signals]
            yield some, with_ones(regressors(signals, self.lags, some - first))
