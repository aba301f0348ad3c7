"""Recognizing the samples that a model was fitted on, without keeping them."""

from collections.abc import Sequence

import numpy as np

from regsysid._types import Array, Ints
from regsysid.data.data import Data

MARKS = 32
"""Snippets that stand for a record, spread evenly over it."""
LENGTH = 12
"""Samples in a snippet."""
_WEIGHTS = np.full(LENGTH, 0x9E3779B97F4A7C15, np.uint64).cumprod()


def fingerprint(data: Data) -> tuple[int, ...]:
    """Hashes of short snippets of the outputs. Any record may hold a flat one, so none is."""
    if data.lazy:
        return ()
    marks, samples = [], len(data)
    for y in (y for _, y in data.arrays if len(y) >= LENGTH):
        count = min(-(-MARKS * len(y) // samples), len(y) - LENGTH + 1)
        starts = np.arange(count) * (len(y) - LENGTH) // max(count - 1, 1)
        snippets = y.take((starts[:, None] + np.arange(LENGTH)).ravel(), axis=0)
        values = np.sort(snippets.reshape(count, -1))
        lively = (values[:, 1:] > values[:, :-1]).sum(axis=1) > 2
        marks += _hashes(snippets)[::LENGTH][lively].tolist()
    return tuple(marks)


def fitted_share(data: Data, marks: Sequence[int], samples: int) -> float | None:
    """Roughly how much of the data is among the ``samples`` that the marks stand for.

    None if that can't be told, as the data is short enough to lie between two marks.
    """
    runs = [y for _, y in data.arrays if len(y) >= LENGTH]
    if not marks or not runs:
        return None
    hashes = np.concatenate([_hashes(y) for y in runs])
    found = sum(bool((hashes == mark).any()) for mark in marks)
    spacing = samples / len(marks)
    if not found and len(data) < spacing + LENGTH:
        return None
    return min((found + 1) * spacing / len(data), 1.0) if found else 0.0


def _hashes(y: Array) -> Ints:
    """One for each snippet, whatever the order of the channels. JSON holds its 52 bits exactly."""
    bits = y.view(np.uint64)
    mixed = (bits ^ (bits >> np.uint64(32))).sum(axis=1)
    return (np.correlate(mixed, _WEIGHTS) >> np.uint64(12)).astype(np.int64)
