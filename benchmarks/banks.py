"""Banks of random order-30 systems, each with a short, noisy record that starts mid-run."""

from dataclasses import dataclass
from itertools import product

import numpy as np

import regsysid as rs
from regsysid.studies.systems import SETTLING, ModalSystem, coloured_noise, random_system

LAGS = 125
FREQUENCIES = np.linspace(0.01, np.pi, 200)
BANKS = list(product(("disc", "low"), (1, 10), ("white", "low-pass")))
"""Where the poles lie, the signal-to-noise ratio in power, and the input."""


@dataclass(frozen=True)
class Case:
    """A true system and a record of it."""

    system: ModalSystem
    data: rs.Data

    def fit(self, model):
        """The fit of the first impulse-response coefficients, in percent."""
        truth = self.system.impulse(LAGS)
        miss = np.linalg.norm(truth - model.plant.impulse(LAGS).ravel())
        return 100 * (1 - miss / np.linalg.norm(truth - truth.mean()))

    def coverage(self, model):
        """The shares of the impulse response and of the magnitude that their 95% bands hold."""
        impulse, bode = model.impulse(LAGS), model.bode(FREQUENCIES)
        magnitude = np.abs(self.system.frequency(FREQUENCIES))
        return (
            _held(self.system.impulse(LAGS), impulse.value, impulse.std),
            _held(magnitude, np.abs(bode.value), bode.magnitude_std),
        )


def _held(truth, value, std):
    matters = np.abs(truth) > 0.05 * np.abs(truth).max()
    return np.mean((np.abs(value - truth) <= 1.96 * std)[matters])


def case(bank, run, seed=0, noise_pole=0.0):
    """One system of a bank. The noise is white, or filtered by one pole."""
    poles, ratio, colour = bank
    rng = np.random.default_rng([seed, BANKS.index(bank), run])
    system, samples = random_system(rng, 30, poles), int(rng.integers(210, 501))
    u = coloured_noise(rng, SETTLING + samples, 0.0 if colour == "white" else 0.9)
    y = system.run(u)[SETTLING:]
    y += y.std() / np.sqrt(ratio) * coloured_noise(rng, samples, noise_pole)
    return Case(system, rs.Data(u=u[SETTLING:], y=y))
