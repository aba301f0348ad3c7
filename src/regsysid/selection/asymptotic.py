"""The variance of a frequency response, in the limit of high orders and long records."""

import math
from typing import Any

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array, Complex
from regsysid.data.data import Data
from regsysid.data.signals import interpolate_missing
from regsysid.models.linear import LinearModel
from regsysid.models.model import per_experiment


def asymptotic_variance(data: Data, model: LinearModel, w: Any) -> Array:
    """Ljung's E|Ĝ − G|² ≈ (n/N)·Φv(ω)/Φu(ω), for a model of order n fitted to N samples.

    It holds in open loop, whatever the structure, and shows where an experiment lacks power. The
    bands of ``model.bode`` are more exact. With several inputs, 1/Φu is the diagonal of Φu⁻¹.

    Args:
        data: The record that the model was fitted on. Φu is the spectrum of its inputs, and Φv that
            of the free run's errors, both by Welch's method.
        model: A stable, linear model.
        w: The frequencies, in rad/s.

    Returns:
        The variances, shaped like ``model.bode(w).value``.
    """
    if not isinstance(model, LinearModel) or not model.stable:
        raise EstimationError("The formula needs a stable, linear model. Use model.bode(w).")
    response, runs = model.bode(w), model.arrays(data)
    simulated = per_experiment(model.free_run(data))
    errors = [y - run for (_, y), run in zip(runs, simulated, strict=True)]
    width = min(2 * math.isqrt(len(data)), *map(len, errors))
    angles = response.frequency * model.dt
    inputs = _spectra([u for u, _ in runs], width, angles)
    noise = _spectra([interpolate_missing(e) for e in errors], width, angles)
    inverse = np.linalg.inv(inputs * (1 + 1e-12 * np.eye(len(model.inputs))))
    ratio = np.einsum("wii,wjj->wij", noise, inverse).real
    return (model.order / len(data) * ratio).reshape(response.value.shape)


def _spectra(runs: list[Array], width: int, angles: Array) -> Complex:
    """The spectral matrices, (angles, channels, channels), up to a factor that the width sets."""
    from scipy.signal import csd

    spectra = [csd(x.T[:, None], x.T[None], nperseg=width, return_onesided=False)[1] for x in runs]
    total = np.average(spectra, axis=0, weights=[len(x) for x in runs])
    nearest = np.round(angles * width / (2 * np.pi)).astype(int)
    # Each segment loses its mean, so the lowest frequency stands for zero.
    return np.moveaxis(total, -1, 0)[np.maximum(nearest % width, 1)]
