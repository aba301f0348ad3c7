"""A long record, prepared a piece at a time, so that memory doesn't grow with its length.

The pieces don't depend on how the samples are stored, so arrays, Dask and Parquet give one result.
"""

from collections.abc import Iterator

import numpy as np

from regsysid._progress import track
from regsysid._types import Array
from regsysid._variation import Variation
from regsysid.data.data import Data
from regsysid.data.record import Record
from regsysid.estimators.preparation import Faults, check_usable, mended, prepare, stacked
from regsysid.regression.arx.sums import Stretch, stretches

PIECE = 2**18 - 1
"""Samples that are screened and summed at a time."""
_LONG = 4
"""The pieces past which a record is streamed."""

Runs = list[tuple[Array, Array]]


def is_long(data: Data) -> bool:
    """Whether a record is to be streamed."""
    return isinstance(data, Data) and len(data) > _LONG * PIECE


class Stream:
    """The stretches of a long record. Each iteration is one pass over it.

    Attributes:
        sample: The pieces in which each signal varies most. They set the units and the delays.
    """

    def __init__(self, data: Data, offset: bool, outliers: str) -> None:
        check_usable(data, outliers)
        self.data, self.outliers = data, outliers
        self.sample = prepare(data.with_arrays(_liveliest(data)), offset, outliers)

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Stretch]:
        sample = self.sample
        began: dict[int, int] = {}
        self.faults = Faults([0] * len(self.data.inputs + self.data.outputs))
        for count, (first, runs) in enumerate(_pieces(self.data, "Summing")):
            piece, faults = mended(
                runs, sample.signals, sample.offset, self.outliers, sample.scaling
            )
            self.faults.add(faults, count * PIECE)
            for number, stretch in enumerate(stretches(piece, count * PIECE), first):
                age = stretch.position - began.setdefault(number, stretch.position)
                yield stretch._replace(age=age)

    def record(self) -> Record:
        """The sample, with what the last pass found in the whole record."""
        return self.faults.noted(self.sample, self.data)


def _pieces(data: Data, task: str) -> Iterator[tuple[int, Runs]]:
    """The number of each piece's first experiment, and its part of each experiment."""
    chunks, (number, u, y) = data.chunks(), (0, np.empty(0), np.empty(0))
    for start in track(range(0, len(data), PIECE), task):
        parts: dict[int, Runs] = {}
        room = min(PIECE, len(data) - start)
        while room:
            if not len(u):
                number, u, y = next(chunks)
            taken = min(room, len(u))
            parts.setdefault(number, []).append((u[:taken], y[:taken]))
            u, y, room = u[taken:], y[taken:], room - taken
        yield min(parts), [stacked(runs) for runs in parts.values()]


def _liveliest(data: Data) -> Runs:
    """The pieces in which the inputs vary most, and those in which the outputs are measured."""
    best: dict[int, tuple[float, int, Runs]] = {}
    for number, (_, runs) in enumerate(_pieces(data, "Scanning")):
        inputs, outputs = (Variation.of([x]) for x in stacked(runs))
        for signal, merit in enumerate([*inputs.spread, *outputs.count]):
            # A piece must be clearly better, so that an even record needs only its first.
            if signal not in best or merit > 2 * best[signal][0]:
                best[signal] = merit, number, runs
    chosen = {number: runs for _, number, runs in best.values()}
    return [run for number in sorted(chosen) for run in chosen[number]]
