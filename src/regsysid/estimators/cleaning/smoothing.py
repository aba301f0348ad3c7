"""Missing samples filled with the values that pilot models find most likely."""

from collections.abc import Sequence

import numpy as np

from regsysid._types import Array, Ints, Mask
from regsysid.estimators.cleaning.pilot import Pilot, fit_pilot

_PASSES = 3


def fill(signals: Array, holes: Mask, delays: Ints, bounds: Ints) -> Array:
    """Fit pilot models and smooth the holes, in turn.

    A missing input is told by its own past and future, and by the outputs that it moved.

    Args:
        signals: (outputs + inputs, samples), of about unit size, with the holes roughly filled.
        holes: Like ``signals``.
        delays: (outputs, inputs).
        bounds: Those of the experiments.
    """
    outputs = len(delays)
    equations = [(i, dict(enumerate(row.tolist(), outputs))) for i, row in enumerate(delays)]
    equations += [(j, {}) for j in range(outputs, len(signals)) if holes[j].any()]
    for _ in range(_PASSES):
        pilots = [fit_pilot(signals, own, others, bounds, holes) for own, others in equations]
        signals = smooth(signals, holes, pilots)
    return signals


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
