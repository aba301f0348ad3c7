"""The figures that an engineer quotes: gain, delay and time scale, read off the step response."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import regsysid as rs
from regsysid._text import per, uncertain
from regsysid._types import Array

CLEAR = 3.0
"""Standard deviations by which a step response must leave zero for the input to have an effect."""
RISEN = 1 - math.exp(-1)
SETTLED = 0.05


@dataclass(frozen=True)
class Channel:
    """How one input moves one output. Each ``_std`` is a standard deviation.

    Attributes:
        clear: Whether the effect can be told from none. If not, only the gain means anything.
        delay: The time until the output first moves.
        time_scale: How long it takes to rise to 63 % of the final value, or of the peak if that is
            more than twice as large: the time constant of a first-order lag. NaN if the response
            doesn't settle.
        settling_time: The time after which it stays near its final value, within 5 % of its peak.
            NaN if that is far beyond the length of the record.
    """

    input: str
    output: str
    clear: bool
    gain: float
    gain_std: float
    gain_unit: str
    delay: float
    delay_std: float
    time_scale: float
    time_scale_std: float
    settling_time: float
    time_unit: str

    def texts(self) -> dict[str, str]:
        """The gain, delay and time scale, each with its deviation and its unit."""
        gain = uncertain(self.gain, self.gain_std, self.gain_unit)
        delay = uncertain(self.delay, self.delay_std, self.time_unit)
        scale = uncertain(self.time_scale, self.time_scale_std, self.time_unit)
        if not self.clear:
            delay, scale = "no clear effect", "–"
        elif math.isnan(self.time_scale):
            scale = "doesn't settle"
        elif self.time_scale_std > self.time_scale:
            scale = "unclear"
        gain = gain if math.isfinite(self.gain) else "none: it integrates"
        return {"Gain": gain, "Delay": delay, "Time scale": scale}


def channels(model: "rs.LinearModel", step: "rs.Response") -> list[Channel]:
    """One for each output and input, in that order, from the model's step response."""
    signals, shape = model.signals, (len(model.outputs), len(model.inputs))
    gains, gain_stds, delays = (
        np.reshape(x, shape).tolist() for x in (model.gain, model.gain_std, model.delay)
    )
    values, stds = (np.reshape(x, (-1, *shape)) for x in (step.value, step.std))
    process = isinstance(model, rs.ProcessModel)
    found = []
    for i, j in np.ndindex(shape):
        gain, gain_std, delay = gains[i][j], gain_stds[i][j], delays[i][j]
        size, std = np.abs(values[:, i, j]), stds[:, i, j]
        # The time of 63 % is in doubt through the response there, and through its final value.
        doubt = np.maximum(std, RISEN * gain_std)
        rise, rise_std, settling = (
            _rise(step.time, values[:, i, j], doubt, gain) if model.stable else [math.nan] * 3
        )
        unit = per(signals.output_units[i], signals.input_units[j])
        if process:
            began, delay_std = delay, _dead_time_std(model, j)
            if not model.stable:  # Its gain is the slope of a ramp.
                unit = f"{unit} per {'s' if signals.time_unit == 's' else 'sample'}".lstrip()
        else:
            # The rise begins a sample before it shows, and the output has moved by the time that
            # the response leaves its band.
            began = max(delay - model.dt, 0)
            delay_std = max(step.time[np.argmax(size > 2 * std)] - delay, model.dt) / 2
        found.append(
            Channel(
                signals.inputs[j],
                signals.outputs[i],
                bool((size > CLEAR * std).any()),
                gain,
                gain_std,
                unit,
                delay,
                float(delay_std),
                max(rise - began, 0.0),
                rise_std,
                settling,
                signals.time_unit,
            )
        )
    return found


def _dead_time_std(model: Any, j: int) -> float:
    stds = [std for name, std in model.standard_errors.items() if name.startswith("Td")]
    return stds[j] if stds else 0.0


def _rise(time: Array, step: Array, std: Array, final: float) -> tuple[float, float, float]:
    """When a step response reaches 63 %, how far its band moves that time, and when it settles."""
    peak = step[np.argmax(np.abs(step))]
    if not peak:
        return math.nan, math.nan, math.nan
    size = final if abs(peak) <= 2 * abs(final) else peak
    early, middle, late = (_crossing(time, step / size + k * std / abs(size)) for k in (1, 0, -1))
    away = np.flatnonzero(np.abs(step - final) > SETTLED * abs(peak))
    settling = float(np.r_[time, np.nan][away.max(initial=-1) + 1])
    return middle, (np.fmin(late, time[-1]) - early) / 2, settling


def _crossing(time: Array, share: Array) -> float:
    k = int(np.argmax(share >= RISEN))
    around = slice(max(k - 1, 0), k + 1)
    return float(np.interp(RISEN, share[around], time[around], right=np.nan))
