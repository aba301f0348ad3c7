"""Comparing fits of state-space families: their size, and how the experiments began."""

import math
from collections.abc import Sequence

from regsysid.prediction_error.runs import correlation_time
from regsysid.prediction_error.state_space.fit import SETTLED, Fit
from regsysid.search.criteria import Quality

SKETCH = 4096
"""The most samples on which starting points are tried."""
INITIAL = {"auto": (True, False), "steady": (True,), "estimate": (False,)}
"""For each value of ``initial``, the values of ``at_rest`` that are tried."""
DISTURBANCES = ("auto", "none", "estimate")


def quality(fit: Fit) -> Quality:
    """What the criteria need to know of a fit."""
    outputs, share = len(fit.errors.counts), fit.errors.share
    samples = share * float(fit.errors.counts.mean())
    return Quality((fit.variance / share) ** outputs, fit.optimism, samples, outputs)


def likeliest(fits: Sequence[Fit]) -> Fit:
    """The fit with the least BIC, counting errors that move together as one.

    A sample that is spent on a dead time is as if it had a parameter of its own.
    """
    closest = min(fits, key=lambda fit: fit.variance)
    total = float((closest.errors.record.weight > 0).sum())
    smooth = len(fits) > 1 and not closest.is_exact and correlation_time(closest.run.errors)
    independent = max(total / max(smooth, 1), 3)

    def bic(fit: Fit) -> float:
        spent = (total - fit.errors.counts.sum()) / total
        misfit = math.log(max(fit.variance, SETTLED) * (1 - spent))
        return independent * misfit + (fit.parameters + independent * spent) * math.log(independent)

    return min(fits, key=bic)


def start_note(fit: Fit) -> str:
    """How the first state was set, in a sentence."""
    if fit.errors.at_rest:
        return "Each experiment was found, or taken, to start in a steady state."
    return "The state at the start of each experiment was estimated."
