"""A record to try things on."""

import numpy as np

from regsysid.data.data import Data


def example(samples: int = 1000, seed: int = 0) -> Data:
    """A simulated test of a water heater, sampled every 2 s.

    The power steps between 35 and 65 % at random, and the outlet temperature follows::

        G(s) = 0.6·exp(−8s) / ((30s + 1)(8s + 1))   °C per %

    about 55 °C at 50 %. A slow disturbance and the sensor's noise are added, and the record
    starts while the plant is moving.
    """
    from scipy.signal import lfilter

    dt, gain, slow, fast, delay, settling = 2.0, 0.6, 30.0, 8.0, 4, 200
    generator = np.random.default_rng(seed)
    total = samples + settling
    switches = generator.random(total) < 0.06
    power = 15.0 * (-1.0) ** np.cumsum(switches)

    def lag(signal: np.ndarray, seconds: float) -> np.ndarray:
        pole = np.exp(-dt / seconds)
        return lfilter(np.r_[np.zeros(delay + 1), 1 - pole], [1, -pole], signal)

    # Partial fractions, so that the samples are exact under a zero-order hold.
    rise = gain * (slow * lag(power, slow) - fast * lag(power, fast)) / (slow - fast)
    disturbance = lfilter([0.15], [1, -0.9], generator.standard_normal(total))
    sensor = 0.1 * generator.standard_normal(total)
    return Data(
        u=50 + power[settling:],
        y=(55 + rise + disturbance + sensor)[settling:],
        dt=dt,
        inputs=["Power"],
        outputs=["Temperature"],
        input_units=["%"],
        output_units=["°C"],
    )
