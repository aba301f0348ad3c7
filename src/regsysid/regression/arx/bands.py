"""The error of a regularized estimate, allowing for two ways in which its prior may be wrong.

Where the input has little power, a smooth prior is all that speaks, and its posterior is narrow
whether the response is smooth or not. So it is mixed with the posterior under a rough rival, DI,
each weighted by its evidence. And the tuned decay is that of the strongest modes, which weaker
ones outlast. So both posteriors are taken at a slower decay.
"""

import math

import numpy as np
from scipy.linalg.lapack import dpstrf

from regsysid._types import Array
from regsysid.regression.engine import Layout, Tuned, tune
from regsysid.regression.moments import Moments
from regsysid.regression.priors import DC, DI, HF, SS, TC

_SMOOTH = (TC(), DC(), SS(), HF())
"""The priors that are doubted. One that the user wrote, or fixed in part, is believed."""
_NEGLIGIBLE = 0.01
_FAINT = 2.0
"""Over the rows, it is added to each scale: a response so faint can't be told from none."""
_SMOOTH_SHIFT, _ROUGH_SHIFT = (-0.3, 0.5), (0.3, 0.5)
"""Added to each log scale and logit decay. They were set on simulated systems of order 30."""


def error_factor(theta: Array, moments: Moments, tuned: Tuned) -> Array:
    """F with FFᵀ the posterior mean of (θ₀ − θ)(θ₀ − θ)ᵀ, for any estimate θ."""
    layout = tuned.layout
    if not all(block.prior in _SMOOTH for block in layout.blocks):
        return np.column_stack([tuned.factor(), tuned.theta - theta])
    rough = Layout([block._replace(prior=DI()) for block in layout.blocks])
    start = np.concatenate([tuned.x[place][:2] for place in layout.coordinates])
    rival = tune(moments, rough, starts=[start], tolerance=0.5 * len(layout.blocks))
    doubt = 0.5 + 0.5 * math.tanh((tuned.evidence - rival.evidence) / 4)
    parts = []
    for share, fit, shift in [(1 - doubt, tuned, _SMOOTH_SHIFT), (doubt, rival, _ROUGH_SHIFT)]:
        if share > _NEGLIGIBLE:
            wider = _widened(fit, shift)
            columns = [wider.factor(hyperparameters=False), wider.theta - theta]
            parts.append(math.sqrt(share) * np.column_stack(columns))
    return parts[0] if len(parts) == 1 else _narrowed(np.hstack(parts))


def _widened(tuned: Tuned, shift: tuple[float, float]) -> Tuned:
    x = tuned.x.copy()
    for place in tuned.layout.coordinates:
        x[place][:2] += shift
        x[place.start] = np.logaddexp(x[place.start], math.log(_FAINT / tuned.rows))
    return tuned.at(x)


def _narrowed(factor: Array) -> Array:
    """A factor of the same covariance with no more columns than rows."""
    sizes = np.sqrt(np.einsum("ij,ij->i", factor, factor))[:, None]
    unit = factor / sizes
    upper, pivots, rank, _ = dpstrf(unit @ unit.T)
    return sizes * np.triu(upper[:rank]).T[np.argsort(pivots)]
