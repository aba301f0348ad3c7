"""Starts that add to a fitted model a mode for what its errors still hold.

The errors e are modelled as c·(q − λ)⁻¹·bᵀz + e′, where z is the inputs and the errors themselves.
For every pole λ of a grid, their correlations give the best b and c, and what those would gain.
"""

from collections.abc import Iterator

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from regsysid._types import Array, Complex
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.state_space.fit import Fit

_LAGS = 256
_REAL_POLES = (0.99, 0.93, 0.7, 0.0, -0.7, -0.95)
_PAIRS = ((0.99, 3), (0.95, 2), (0.8, 2))
"""Magnitudes of a complex pair, and how many of the best angles are tried at each."""


def with_mode(fit: Fit, states: int) -> Iterator[StateSpace]:
    """The fit's system with one more real pole, or with a complex pair."""
    crossed, own = _correlations(fit)
    if states == 1:
        for pole in _REAL_POLES:
            _, b, c = _best_modes(crossed, own, np.array([complex(pole)]))
            yield _joined(fit, np.array([[pole]]), b.real, c.real.T)
        return
    for radius, count in _PAIRS:
        poles = radius * np.exp(1j * np.linspace(0, np.pi, int(4 / (1 - radius)))[1:-1])
        gain, b, c = _best_modes(crossed, own, poles)
        peaks = np.flatnonzero((gain >= np.r_[0, gain[:-1]]) & (gain >= np.r_[gain[1:], 0]))
        for k in peaks[np.argsort(-gain[peaks])[:count]]:
            turn = np.array([[poles[k].real, -poles[k].imag], [poles[k].imag, poles[k].real]])
            yield _joined(
                fit, turn, np.vstack([b[k].real, b[k].imag]), np.c_[c[k].real, -c[k].imag]
            )


def _correlations(fit: Fit) -> tuple[Array, Array]:
    """Σ e(t)·z(t − k)ᵀ with e whitened, and each z's own sums, for lags from 0."""
    errors, lags = fit.run.errors, fit.system.lags
    u = np.column_stack(
        [np.roll(x, lag) for x, lag in zip(fit.errors.record.u.T, lags, strict=True)]
    )
    size = next_fast_len(len(u) + _LAGS, real=True)
    z = rfft(u if fit.family.free_run else np.hstack([u, errors]), size, axis=0)
    e = rfft(np.linalg.solve(np.linalg.cholesky(fit.weighting), errors.T).T, size, axis=0)
    crossed = irfft(e[:, :, None] * z.conj()[:, None], size, axis=0)[:_LAGS]
    return crossed, irfft(np.abs(z) ** 2, size, axis=0)[:_LAGS]


def _best_modes(crossed: Array, own: Array, poles: Complex) -> tuple[Array, Complex, Complex]:
    """For each pole: the gain, b, and c for the whitened errors."""
    powers = np.vander(poles, len(own), increasing=True)
    energy = np.maximum(2 * (powers @ own).real - own[0], 1e-3 * own[0] + 1e-100)
    size = np.sqrt(energy / (1 - np.abs(poles[:, None]) ** 2))
    match = np.tensordot(powers[:, :-1].conj(), crossed[1:], 1) / size[:, None]
    left, values, right = np.linalg.svd(match, full_matrices=False)
    return values[:, 0], right[:, 0] / size, left[:, :, 0] * values[:, :1]


def _joined(fit: Fit, A: Array, b: Array, c: Array) -> StateSpace:
    """The system whose errors are the output of a mode plus e′."""
    system, c = fit.system, np.linalg.cholesky(fit.weighting) @ c
    (outputs, inputs), zeros = system.shape, np.zeros((len(A), system.order))
    K = np.zeros((len(A), outputs)) if fit.family.free_run else b[:, inputs:]
    return StateSpace(
        np.block([[system.A, system.K @ c], [zeros, A]]),
        np.vstack([system.B, b[:, :inputs]]),
        np.hstack([system.C, c]),
        system.D,
        np.vstack([system.K, K]),
        system.lags,
    )
