"""The mean squared error of a regularized estimate, for a known true system."""

from typing import Any

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array


def mse_matrix(gram: Any, covariance: Any, truth: Any, noise_variance: float = 1.0) -> Array:
    """E(θ̂ − θ₀)(θ̂ − θ₀)ᵀ for θ̂ = (R + σ²Π⁻¹)⁻¹Φᵀy, as in Ljung and Chen's slides.

    It is A(σ²ΠRΠ + σ⁴θ₀θ₀ᵀ)Aᵀ with A = (ΠR + σ²I)⁻¹, and is least at Π = θ₀θ₀ᵀ.

    Args:
        gram: R = ΦᵀΦ, (n, n).
        covariance: The prior's Π, (n, n). It may be singular.
        truth: θ₀, (n,), less the prior's mean if it has one.
        noise_variance: σ².
    """
    gram, prior, truth = (np.asarray(x, dtype=float) for x in (gram, covariance, truth))
    if not (
        truth.ndim == 1 and gram.shape == prior.shape == 2 * truth.shape and noise_variance > 0
    ):
        raise EstimationError(
            f"mse_matrix needs shapes (n, n), (n, n) and (n,), and a noise variance above 0. It "
            f"got {gram.shape}, {prior.shape}, {truth.shape} and {noise_variance}."
        )
    shrinkage = prior @ gram + noise_variance * np.eye(len(truth))
    gain = np.linalg.solve(shrinkage, prior)
    bias = noise_variance * np.linalg.solve(shrinkage, truth)
    return noise_variance * gain @ gram @ gain.T + np.outer(bias, bias)
