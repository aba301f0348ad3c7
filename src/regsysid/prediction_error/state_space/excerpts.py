"""Excerpts of a long record whose weighted sums of products stand for those of all of it.

The record is cut into blocks. Each is taken with a chance that grows with its share of an input's
moves, and counts by the inverse of that chance (Horvitz and Thompson). So rare steps are seen.
"""

from typing import NamedTuple

import numpy as np

from regsysid._types import Array

_TAKEN = 48
"""How many blocks are taken where the inputs move evenly."""
_SHORTEST = 256
_GOLDEN = (5**0.5 - 1) / 2
"""Its multiples fill [0, 1) evenly, and keep step with no period of the input."""


class Excerpt(NamedTuple):
    """Samples of one experiment.

    Attributes:
        lead: The samples before ``start`` that only let the predictor settle. With none, the
            excerpt is the head of its experiment.
    """

    number: int
    start: int
    stop: int
    lead: int = 0
    weight: float = 1.0


def excerpts(u: Array, whole: list[Excerpt], memory: int) -> list[Excerpt]:
    """Some blocks of the experiments, or all of them whole if that would save little.

    Args:
        u: The inputs.
        whole: The experiments. The head of each is always taken, for its first state.
        memory: The samples in which the predictor all but forgets how it was started.
    """
    size = max(3 * memory, _SHORTEST)
    heads = [e._replace(stop=min(e.start + size, e.stop)) for e in whole]
    later = [(e, a) for e in whole for a in range(e.start + size, e.stop, size)]
    if len(later) < 2 * _TAKEN:
        return whole
    moves = np.add.reduceat(np.diff(u, axis=0) ** 2, [a - size for _, a in later]) + 1e-100
    moves[:-1] += moves[1:]  # A block shows its own moves, and the effects of those just before.
    chance = np.clip(_TAKEN * (moves / moves.sum(axis=0)).max(axis=1), _TAKEN / len(later), 1)
    taken = np.flatnonzero(np.arange(len(later)) * _GOLDEN % 1 < chance)
    weights, rare = 1 / chance[taken], chance[taken] < 1
    weights[rare] *= np.sum(chance < 1) / max(weights[rare].sum(), 1)
    return heads + [
        Excerpt(e.number, start, min(start + size, e.stop), memory, weight)
        for (e, start), weight in zip((later[k] for k in taken), weights.tolist(), strict=True)
    ]
