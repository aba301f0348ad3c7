"""A record's subspace factorization, which gives state-space models of every order."""

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Ints
from regsysid.data.record import Record
from regsysid.dynamics.subspace import Subspace
from regsysid.regression.lagged import Lags, lag_sums
from regsysid.search.delay import find_delays
from regsysid.search.feedback import without_direct_term

_CLEAR = 25
"""The χ² above which a coefficient is there beyond doubt."""
_PROMPT = 5
"""The lags, from 0, among which the factorization itself may settle a delay."""
_LONGEST = 40
"""Lags in the window, unless the order needs more."""
_WIDEST = 240
"""Lags of all channels together, likewise."""


def subspace(record: Record, nk: int | Ints = 1, order: int = 1) -> Subspace:
    """Factor a record, in one pass over it.

    Args:
        record: The data.
        nk: The first lag at which each input reaches the outputs; 0 gives it a column of D.
        order: The highest order that will be asked for.
    """
    nu, ny = record.u.shape[1], record.y.shape[1]
    delays = np.full(nu, nk, np.int64)
    lags = np.maximum(delays - 1, 0)
    lengths = np.diff(record.bounds) - lags.max()
    horizon = _horizon(lengths, nu + ny, -(-order // ny))
    blocks = [Lags(k, first, horizon + 1) for k, first in enumerate([*lags.tolist(), *[0] * ny])]
    signals, skip = [*record.u.T, *record.y.T], horizon + int(lags.max())
    spans = [(e.start + skip, e.stop) for e in record.experiments]
    sums = np.sum([lag_sums(signals, blocks, *span) for span in spans], axis=0)
    gram, totals, rows = sums[:-1, :-1], sums[-1, :-1], sums[-1, -1]
    if record.offset:
        gram = gram - np.outer(totals, totals) / rows
    by_time = np.arange(len(gram)).reshape(nu + ny, -1).T.ravel()
    return Subspace(gram[np.ix_(by_time, by_time)], rows, ny, lags, delays == 0)


def first_lags(record: Record, probe: Subspace) -> Ints:
    """The first lag at which each input acts, given the record's factorization for nk = 0.

    An input that clearly acts within a few samples needs no search for a delay. It gets no column
    of D if what acts at once is a controller.
    """
    evidence, outputs = probe.onsets(_PROMPT), record.y.shape[1]
    acting = evidence > 2 * outputs + 2
    acting[:, 0] = evidence[:, 0] > outputs * np.log(len(record)) + 4
    indirect = without_direct_term(record, acting[:, 0]) if acting[:, 0].any() else np.False_
    acting[:, 0] &= ~indirect
    prompt = np.any(acting & (evidence > _CLEAR + 3 * outputs), axis=1)
    if prompt.all():
        return acting.argmax(axis=1)
    searched = np.maximum(find_delays(record).min(axis=0), indirect)
    return np.where(prompt, acting.argmax(axis=1), searched)


def _horizon(lengths: Ints, channels: int, least: int) -> int:
    """The longest window that leaves several rows for each coefficient of its regression."""
    windows = np.arange(1, max(min(_LONGEST, _WIDEST // channels), 2 * least) + 1)
    rows = np.maximum(lengths[:, None] - windows, 0).sum(axis=0)
    enough = rows >= np.where(windows <= least, windows + 2, 3 * windows) * channels
    if not enough.any():
        raise EstimationError(
            "The experiments are too short for a state-space model. Use rs.arx, whose prior needs "
            "fewer samples."
        )
    return int(windows[enough][-1])
