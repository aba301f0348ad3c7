"""Charts of a linear model: its responses with their bands, and its poles and zeros."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from regsysid._charts import Z95, Chart, Panel, Series, band, labelled
from regsysid._errors import EstimationError
from regsysid._text import per, spoken
from regsysid._types import Array, Complex
from regsysid.data.signals import Signals

if TYPE_CHECKING:
    from regsysid.models.linear import LinearModel
    from regsysid.models.responses import FrequencyResponse, Response

_BAND = (
    "The shaded band holds the true response with 95 % probability, if the model's form is right."
)
_VAGUE = 0.3
"""Points of a spectrum whose deviation is more than this share of their size are not drawn."""


def response_chart(response: "Response") -> Chart:
    """A step or impulse response: a row for each output, and a column for each input."""
    signals = response.signals
    value, std = (_by_channel(x, signals) for x in (response.value, response.std))
    style: Any = "stems" if response.kind == "impulse" and len(value) <= 60 else "line"
    rows: list[list[Panel]] = [[] for _ in signals.outputs]
    for i, j, title, unit in _channels(signals):
        y = value[:, i, j]
        series = Series(response.time, y, style=style, band=band(y, std[:, i, j]))
        x_label = labelled("Time", signals.time_unit) * (i == len(rows) - 1)
        rows[i].append(Panel([series], x_label, unit, title))
    return Chart(f"{response.kind.capitalize()} response{_of(response.noise)}", rows, _BAND)


def bode_chart(response: "FrequencyResponse", spectrum: Any = None) -> Chart:
    """Magnitude above phase for each channel, in front of a spectral estimate if one is given."""
    signals, w = response.signals, response.frequency
    magnitude, phase, magnitude_std, phase_std = (
        _by_channel(x, signals)
        for x in (response.magnitude, response.phase, response.magnitude_std, response.phase_std)
    )
    rows: list[list[Panel]] = [[] for _ in 2 * signals.outputs]
    for i, j, title, unit in _channels(signals):
        size, angle = magnitude[:, i, j], np.degrees(phase[:, i, j])
        doubt = np.minimum(np.degrees(phase_std[:, i, j]), 180 / Z95)
        above = [Series(w, size, "Model", band=band(size, magnitude_std[:, i, j]))]
        below = [Series(w, angle, "Model", band=band(angle, doubt))]
        if spectrum is not None:
            at, value = _trusted(spectrum, signals, i, j, w)
            near = np.interp(at, w, angle)
            turned = near + (np.angle(value, deg=True) - near + 180) % 360 - 180
            above.insert(0, Series(at, np.abs(value), "From the spectra", "points", measured=True))
            below.insert(0, Series(at, turned, "From the spectra", "points", measured=True))
        # Where the phase is unknown it winds on by whole turns, which would flatten the rest.
        known = np.r_[angle[0], angle[doubt < 30]]
        shown = (known.min() - 45, known.max() + 45) if np.isfinite(known).all() else None
        per_time = "rad/s" if signals.time_unit == "s" else "rad/sample"
        x_label = labelled("Frequency", per_time) * (i == len(signals.outputs) - 1)
        rows[2 * i].append(Panel(above, "", labelled("Gain", unit), title, log_x=True, log_y=True))
        rows[2 * i + 1].append(Panel(below, x_label, "Phase (°)", log_x=True, y_limits=shown))
    dots = " The dots come from the data's spectra, without a model." * (spectrum is not None)
    return Chart(f"Frequency response{_of(response.noise)}", rows, _BAND + dots)


def roots_chart(model: "LinearModel") -> Chart:
    """The poles and zeros of G in the z-plane, without those of the dead times."""
    poles, zeros = model.poles, model.zeros
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 121))
    sizes = np.abs(np.r_[poles, zeros])
    reach = 1.12 * sizes[sizes < 3].max(initial=1)
    near = zeros[np.abs(zeros) < reach]
    series = [
        Series(circle.real, circle.imag, measured=True),
        Series(poles.real, poles.imag, "Poles", "crosses"),
        Series(near.real, near.imag, "Zeros", "rings"),
    ]
    panel = Panel(series, "Real part", "Imaginary part", y_limits=(-reach, reach), square=True)
    caption = "Poles inside the unit circle are stable, and those near it are slow or resonant."
    if len(near) < len(zeros):
        caption += f" Zeros too far out to show: {len(zeros) - len(near)}."
    return Chart("Poles and zeros", [[panel]], caption)


def _channels(signals: Signals) -> Iterator[tuple[int, int, str, str]]:
    """Each pair's output and input index, its title, and the unit of its gain."""
    for i, j in np.ndindex(len(signals.outputs), len(signals.inputs)):
        title = f"{spoken(signals.inputs[j], 'input')} → {spoken(signals.outputs[i], 'output')}"
        yield i, j, title, per(signals.output_units[i], signals.input_units[j])


def _by_channel(values: Any, signals: Signals) -> Any:
    return np.reshape(values, (len(values), len(signals.outputs), len(signals.inputs)))


def _of(noise: bool) -> str:
    return " of the noise model" * noise


def _trusted(spectrum: Any, signals: Signals, i: int, j: int, w: Array) -> tuple[Array, Complex]:
    """The frequencies and values of one channel of a spectrum, where it says something."""
    if np.size(spectrum.value[0]) != len(signals.outputs) * len(signals.inputs):
        raise EstimationError("The spectrum has other channels than the model. Use the same data.")
    value, std = (
        _by_channel(x, signals)[:, i, j] for x in (spectrum.value, spectrum.magnitude_std)
    )
    at = spectrum.frequency
    kept = (std < _VAGUE * np.abs(value)) & (at >= w.min()) & (at <= w.max())
    return at[kept], value[kept]
