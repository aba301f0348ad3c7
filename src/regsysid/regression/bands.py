"""The error of a regularized estimate, allowing for the chance that its prior is too smooth.

Where the input has little power, a smooth prior is all that speaks, and its posterior is narrow
whether the response is smooth or not. So it is mixed with the posterior under a rough rival, DI,
each weighted by its evidence.
"""

import math

import numpy as np
from scipy.linalg import qr

from regsysid._types import Array
from regsysid.regression.engine import Layout, Tuned, tune
from regsysid.regression.moments import Moments
from regsysid.regression.priors import DC, DI, HF, SS, TC

_SMOOTH = (TC(), DC(), SS(), HF())
"""The priors that get a rival. One that the user wrote, or fixed in part, is believed."""
_NEGLIGIBLE = 0.01
_LATE = np.array([1.0, 2.0])
"""How DI's coordinates, scale and decay, raise the log variance two time constants in."""


def error_factor(theta: Array, moments: Moments, layout: Layout, tuned: Tuned) -> Array:
    """F with FFᵀ the posterior mean of (θ₀ − θ)(θ₀ − θ)ᵀ, for any estimate θ."""
    shares = [(1.0, tuned)]
    if all(block.prior in _SMOOTH for block in layout.blocks):
        rough = Layout([block._replace(prior=DI()) for block in layout.blocks])
        start = np.concatenate([tuned.x[place][:2] for place in layout.coordinates])
        rival = tune(moments, rough, starts=[start], tolerance=0.3)
        share = 0.5 + 0.5 * math.tanh((tuned.evidence - rival.evidence) / 4)
        if share > _NEGLIGIBLE:
            shares = [(1 - share, tuned), (share, _widened(moments, rough, rival))]
    parts = [
        math.sqrt(share) * np.column_stack([fit.factor(), fit.theta - theta])
        for share, fit in shares
        if share > _NEGLIGIBLE / 2
    ]
    return qr(np.hstack(parts).T, mode="raw", overwrite_a=True, check_finite=False)[1].T


def _widened(moments: Moments, layout: Layout, tuned: Tuned) -> Tuned:
    """The fit with each block's prior one deviation larger and longer.

    A variance is exponential in the hyperparameters, so over their posterior its mean lies well
    above its value at their mode.
    """
    x = tuned.x.copy()
    for place in layout.coordinates:
        along = _LATE @ tuned.spreads[place]
        x[place] += tuned.spreads[place] @ along / np.linalg.norm(along)
    return tune(moments, layout, starts=[x], iterations=0)
