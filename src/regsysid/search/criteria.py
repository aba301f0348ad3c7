"""Criteria that weigh a model's fit against its size. Lower is better."""

import math
from typing import NamedTuple

CRITERIA = ("aic", "aicc", "bic", "fpe", "cv")

EXACT_VARIANCE = 1e-20
"""Errors below this, on signals of unit variance, are rounding: such fits are equally good."""


class Quality(NamedTuple):
    """How well a model fits the samples that it was fitted to.

    Attributes:
        variance: V, the mean squared error; with several outputs, the determinant of EᵀE/N.
        parameters: p, the number of estimated parameters; the effective number under a prior.
        samples: N, the number of errors of one output.
        outputs: The number of outputs.
    """

    variance: float
    parameters: float
    samples: float
    outputs: int = 1

    def scores(self, log_scale: float = 0.0) -> dict[str, float]:
        """V as "loss", and the criteria in MATLAB's forms::

            AIC  = N·ln V + 2p + N·ny·(ln 2π + 1)
            AICc = AIC + 2p(p + 1)/(N − p − 1)
            BIC  = AIC with p·ln N for 2p
            FPE  = V·(1 + p/N)/(1 − p/N)

        Args:
            log_scale: ln of what turns V into the user's units: ``Scaling.log_variance``.
        """
        p, n = self.parameters, self.samples
        variance = max(self.variance, EXACT_VARIANCE**self.outputs, 1e-300)
        log_variance, scale = math.log(variance) + log_scale, bounded_exp(log_scale)
        misfit = n * (log_variance + self.outputs * (math.log(2 * math.pi) + 1))
        return {
            "loss": self.variance * scale,
            "aic": misfit + 2 * p,
            "aicc": misfit + 2 * p * n / (n - p - 1) if n > p + 1 else math.inf,
            "bic": misfit + p * math.log(n),
            "fpe": variance * scale * (n + p) / (n - p) if n > p else math.inf,
        }


def bounded_exp(log_scale: float) -> float:
    """A scale that is kept within the range of a float, so that scaled losses keep their order."""
    return math.exp(min(max(log_scale, -650), 650))


def shows_effect(gain: float, parameters: float, samples: float) -> bool:
    """Whether the inputs explain more than a search among models finds in pure noise.

    Args:
        gain: What they take off the sum of squared errors, in noise variances: N·ln(V₀/V).
        parameters: How many describe their effect. Each gains about 2 by chance, as in AIC.
        samples: N. The search over poles and delays gains up to 3·ln N more.
    """
    return bool(gain > 2 * parameters + 3 * math.log(samples))
