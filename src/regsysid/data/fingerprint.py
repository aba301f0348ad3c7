"""Recognizing the samples that a model was fitted on, without keeping them."""

from collections.abc import Sequence

import numpy as np

from regsysid._compiled import compiled
from regsysid._types import Array, Ints
from regsysid.data.data import Data

MARKS = 32
"""Snippets that stand for a record, spread evenly over it."""
LENGTH = 12
"""Samples in a snippet."""
_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_FLAT = -1


def fingerprint(data: Data) -> tuple[int, ...]:
    """Hashes of short snippets of the outputs. Any record may hold a flat one, so none is."""
    if data.lazy:
        return ()
    marks, samples = [], len(data)
    for y in (y for _, y in data.arrays if len(y) >= LENGTH):
        count = min(-(-MARKS * len(y) // samples), len(y) - LENGTH + 1)
        marks += [mark for mark in _hashes(y, count).tolist() if mark != _FLAT]
    return tuple(marks)


def fitted_share(data: Data, marks: Sequence[int], samples: int) -> float | None:
    """Roughly how much of the data is among the ``samples`` that the marks stand for.

    None if that can't be told, as the data is short enough to lie between two marks.
    """
    runs = [y for _, y in data.arrays if len(y) >= LENGTH]
    if not marks or not runs:
        return None
    hashes = np.concatenate([_hashes(y, len(y) - LENGTH + 1) for y in runs])
    found = sum(bool((hashes == mark).any()) for mark in marks)
    spacing = samples / len(marks)
    if not found and len(data) < spacing + LENGTH:
        return None
    return min((found + 1) * spacing / len(data), 1.0) if found else 0.0


@compiled
def _hashes(y: Array, count: int) -> Ints:
    """Those of so many snippets, evenly spread, whatever the order of the channels.

    JSON holds their 52 bits exactly. A snippet with fewer than four values is flat.
    """
    values, channels = y.reshape(-1), y.shape[1]
    bits, hashes = values.view(np.uint64), np.empty(count, np.int64)
    for k in range(count):
        first = k * (len(y) - LENGTH) // max(count - 1, 1) * channels
        total, power = np.uint64(0), np.uint64(1)
        for row in range(first, first + LENGTH * channels, channels):
            power *= _FACTOR
            for i in range(row, row + channels):
                total += power * (bits[i] ^ (bits[i] >> np.uint64(32)))
        hashes[k], one, two, three = _FLAT, np.nan, np.nan, np.nan
        for value in values[first : first + LENGTH * channels]:
            if not np.isnan(value) and value not in (one, two, three):
                if not np.isnan(three):
                    hashes[k] = total >> np.uint64(12)
                    break
                one, two, three = value, one, two
    return hashes
