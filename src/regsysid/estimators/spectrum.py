"""The frequency response of a record, without a model."""

from numbers import Real
from typing import Any

import numpy as np

from regsysid._errors import EstimationError
from regsysid._limits import MAX_FREQUENCIES, check_limit
from regsysid._threads import single_threaded
from regsysid._types import Array
from regsysid.data.data import Data
from regsysid.data.signals import squeeze
from regsysid.dynamics.local_polynomial import LocalPolynomials
from regsysid.estimators.preparation import prepare
from regsysid.models.spectrum import Spectrum

_POINTS = 100


@single_threaded
def spectrum(
    data: Data, w: Any = None, *, resolution: float | None = None, outliers: str = "auto"
) -> Spectrum:
    """Estimate the frequency response and the coherence by local polynomials.

    It assumes only that the response is smooth, so it is a check on any model: pass it to
    ``model.bode().plot(spectrum)``. Under feedback it is biased toward the controller's inverse.

    Args:
        data: The record.
        w: The frequencies in rad/s, up to Nyquist. By default about 100, on a log axis.
        resolution: The width in rad/s of the band behind each estimate. By default, the widest
            that the response's curvature allows there.
        outliers: "auto" fills in wild samples like missing ones, and "keep" uses them.
    """
    if resolution is not None and not (isinstance(resolution, Real) and 0 < resolution < np.inf):
        raise EstimationError(f"resolution={resolution!r} is no width. Give one above 0, in rad/s.")
    record = prepare(data, True, outliers)
    dt, scaling = record.signals.dt, record.scaling
    local = LocalPolynomials([(record.u[e], record.y[e]) for e in record.experiments])
    if local.narrowest > np.pi / 2:
        raise EstimationError(
            "The experiments are too short for a spectrum. Fit a model with rs.arx instead."
        )
    w = _usual(local.narrowest) / dt if w is None else _checked(w, dt)
    width = max((resolution or 0) * dt / 2, local.narrowest)
    estimates = [local.at(x, width) if resolution else local.adaptive(x) for x in w * dt]

    value, variance, coherence, noise = map(np.array, zip(*estimates, strict=True))
    units = scaling.y_scale[:, None] / scaling.u_scale
    value, std = value * units, np.sqrt(variance / 2) * units
    if units.size == 1:
        value, std = value.ravel(), std.ravel()
    phase_std = std / np.maximum(np.abs(value), 1e-20 * std)
    coherence, noise = squeeze(coherence), squeeze(noise * scaling.y_scale**2)
    return Spectrum(
        w, value, std, phase_std, record.signals, coherence=coherence, noise_spectrum=noise
    )


def _usual(narrowest: float) -> Array:
    """Log-spaced frequencies, thinned where neighbours would share most of their lines."""
    step = narrowest / 4
    places = np.unique(np.floor(np.geomspace(narrowest / 2, np.pi, _POINTS) / step + 1e-9))
    return np.minimum(places * step, np.pi)


def _checked(given: Any, dt: float) -> Array:
    try:
        w = np.array(given, float, ndmin=1)
    except (TypeError, ValueError):
        w = np.empty(0)
    if w.ndim != 1 or not len(w) or not np.all((w >= 0) & (w * dt <= np.pi + 1e-9)):
        raise EstimationError(
            f"Give the frequencies as a list, from 0 to Nyquist: {np.pi / dt:.6g} rad/s."
        )
    check_limit("The number of frequencies", len(w), MAX_FREQUENCIES, "Ask for fewer.")
    return w
