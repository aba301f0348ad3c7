"""Which samples to hold back, decided from the signals alone, before any model is fitted."""

from dataclasses import dataclass

import numpy as np

import regsysid as rs
from regsysid._types import Array
from regsysid._variation import Variation

SHARE = 0.3
"""Of the record, that is held back."""
FEWEST = 50
"""Samples in a record that is worth splitting."""
MOVES = 0.2
"""A signal moves in a part if its spread there is this share of its spread in the record."""
MOST_LOADED = 1_000_000
"""Samples that are looked at, of a record that stays on disk."""


@dataclass(frozen=True)
class Split:
    """The window of samples to fit, and that to score on."""

    train: slice
    test: slice


def hold_back(data: "rs.Data") -> Split | str:
    """The end of the record or, if that is idle, its start. Failing both, the reason.

    What is fitted must hold a move of every input. What is scored must hold a move of some input
    and of every output, as a fit in percent means nothing on a flat line.
    """
    if len(data) < FEWEST:
        return f"the record has only {len(data)} samples"
    whole = _spreads(data)
    late, early = (len(data.split(share)[0]) for share in (1 - SHARE, SHARE))
    for split in (Split(slice(late), slice(late, None)), Split(slice(early, None), slice(early))):
        (fitted, _), (inputs, outputs) = (
            [spread >= MOVES * full for spread, full in zip(_spreads(part), whole, strict=True)]
            for part in (data[split.train], data[split.test])
        )
        if fitted.all() and outputs.all() and (inputs & (whole[0] > 0)).any():
            return split
    return "the record has no moves to spare for a test, as with a single step"


def in_memory(data: "rs.Data") -> "rs.Data":
    """The record or, of one that stays on disk, as much of its start as is cheap to load."""
    return data[:MOST_LOADED] if data.lazy else data


def _spreads(data: "rs.Data") -> list[Array]:
    """The standard deviation of each input, and of each output, within the experiments."""
    return [_spread(runs) for runs in zip(*in_memory(data).arrays, strict=True)]


def _spread(runs: tuple[Array, ...]) -> Array:
    each = [Variation.of([run]) for run in runs]
    return np.sqrt(sum(v.spread for v in each) / np.maximum(sum(v.count for v in each), 1))
