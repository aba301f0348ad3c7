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
    holes, signals = np.array([*(record.weight.T == 0), *lost.T]), np.array([*record.y.T, *u.T])
    delays = find_delays(record).tolist()
    equations = [(i, dict(enumerate(row, outputs))) for i, row in enumerate(delays)]
    equations += [(j, {}) for j in range(outputs, len(signals)) if holes[j].any()]
    for _ in range(_PASSES):
        pilots = [fit_pilot(signals, *equation, record.bounds, holes) for equation in equations]
        smooth(signals, holes, pilots)
    y, u = signals[:outputs].T.copy(), signals[outputs:].T.copy()
    return replace(record, u=u, y=y, weight=record.weight * ~unseen(lost))


def unseen(lost: Mask) -> Mask:
    """Where an input has been unknown for four samples, as a column."""
    return (np.convolve(lost.any(axis=1), np.ones(4))[: len(lost)] == 4)[:, None]


def smooth(signals: Array, holes: Mask, pilots: Sequence[Pilot]) -> None:
    """Set the signals' holes to minimize the pilots' errors, each over its variance."""
    from scipy.sparse import coo_array, diags_array
    from scipy.sparse.linalg import spsolve

    channels, times = np.divmod(np.flatnonzero(holes), holes.shape[1])
    if not len(times):
        return
    # A hole that the errors say little about, as at the start of a record, stays near its value.
    early = ~np.all([pilot.holds(times) for pilot in pilots], axis=0)
    stiffness = np.full(len(times), 1e-2)
    for channel in np.unique(channels[early]):
        roughness = np.mean(np.diff(signals[channel]) ** 2) + 1e-12
        stiffness[early & (channels == channel)] = 1 / roughness
    gram, moment = diags_array(stiffness), np.zeros(len(times))
    for pilot in pilots:
        errors, entries = pilot.errors(signals), []
        for signal, taps in pilot.terms:
            unknown, lags = np.flatnonzero(channels == signal), np.flatnonzero(taps)
            rows = (times[unknown, None] + lags).ravel()
            parts = np.tile(taps[lags], len(unknown)), rows, np.repeat(unknown, len(lags))
            held = pilot.holds(rows)
            entries.append([part[held] for part in parts])
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        slopes = coo_array((values, (rows, columns)), (len(errors), len(times))).tocsc()
        measured = errors[~holes[pilot.terms[0][0]]]
        variance = measured @ measured / len(measured) + 1e-14
        gram, moment = gram + slopes.T @ slopes / variance, moment + errors @ slopes / variance
    signals[channels, times] -= spsolve(gram.tocsc(), moment)
