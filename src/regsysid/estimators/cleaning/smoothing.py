"""Missing samples filled with the values that pilot models find most likely."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regsysid._types import Array, Mask
from regsysid.data.record import Record
from regsysid.estimators.cleaning.pilot import Pilot, fit_pilot
from regsysid.search.delay import find_delays

_PASSES = 3


def filled(record: Record, lost: Mask) -> Record:
    """The record with its holes smoothed, by fitting pilot models and smoothing in turn.

    A missing input, which ``lost`` marks, is told by its own past and future, and by the outputs
    that it moved. Outputs count for nothing where inputs are long lost.
    """
    outputs, u = record.y.shape[1], record.u
    if lost.any():
        # An input that is moved in rare steps stayed where it was, if it is there on both sides.
        moves = np.diff(u, axis=0, prepend=u[:1]) != 0
        lost = lost & (moves | (moves.mean(axis=0) > 0.25))
    holes, signals = (
        np.array([*y.T, *u.T]) for y, u in [(record.weight == 0, lost), (record.y, u)]
    )
    delays = find_delays(record).tolist()
    equations = [(i, dict(enumerate(row, outputs))) for i, row in enumerate(delays)]
    equations += [(j, {}) for j in range(outputs, len(signals)) if holes[j].any()]
    for _ in range(_PASSES):
        pilots = [fit_pilot(signals, *equation, record.bounds, holes) for equation in equations]
        signals = smooth(signals, holes, pilots)
    y, u = signals[:outputs].T.copy(), signals[outputs:].T.copy()
    return replace(record, u=u, y=y, weight=record.weight * ~unseen(lost))


def unseen(lost: Mask) -> Mask:
    """Where an input has been unknown for four samples, as a column."""
    return (np.convolve(lost.any(axis=1), np.ones(4))[: len(lost)] == 4)[:, None]


def smooth(signals: Array, holes: Mask, pilots: Sequence[Pilot]) -> Array:
    """The signals with the holes set to minimize the pilots' errors, each over its variance."""
    from scipy.sparse import coo_array, diags_array
    from scipy.sparse.linalg import spsolve

    channels, times = np.nonzero(holes)
    if not len(times):
        return signals
    # A hole that the errors say little about, as at the start of a record, stays near its value.
    early = ~np.all([pilot.holds(times) for pilot in pilots], axis=0)
    roughness = np.mean(np.diff(signals) ** 2, axis=1) + 1e-12
    gram, moment = diags_array(np.where(early, 1 / roughness[channels], 1e-2)), np.zeros(len(times))
    for pilot in pilots:
        errors, entries = pilot.errors(signals), []
        for signal, taps in pilot.terms:
            unknown, lags = np.flatnonzero(channels == signal), np.flatnonzero(taps)
            rows = (times[unknown, None] + lags).ravel()
            parts = np.tile(taps[lags], len(unknown)), rows, np.repeat(unknown, len(lags))
            entries.append([part[pilot.holds(rows)] for part in parts])
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        slopes = coo_array((values, (rows, columns)), (len(errors), len(times))).tocsc()
        variance = np.mean(errors[~holes[pilot.terms[0][0]]] ** 2) + 1e-14
        gram, moment = gram + slopes.T @ slopes / variance, moment + errors @ slopes / variance
    smoothed = signals.copy()
    smoothed[holes] -= spsolve(gram.tocsc(), moment)
    return smoothed
