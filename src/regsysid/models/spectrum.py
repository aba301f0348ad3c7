"""A frequency response that comes from the data's spectra, without a model."""

from dataclasses import dataclass, replace
from typing import Any

from regsysid._charts import Chart, Panel, Series
from regsysid._types import Array
from regsysid.models.responses import FrequencyResponse


@dataclass(frozen=True, eq=False, kw_only=True)
class Spectrum(FrequencyResponse):
    """A frequency response with, for each output, (n,) or (n, outputs):

    Attributes:
        coherence: The share of the output's power that the inputs explain linearly, from 0 to 1.
        noise_spectrum: The power that they don't. White noise of variance σ² has σ² throughout.
    """

    coherence: Array
    noise_spectrum: Array

    def chart(self, spectrum: Any = None) -> Chart:
        """What ``plot`` draws: a Bode plot, with the coherence below it."""
        bode, w = super().chart(spectrum), self.frequency
        names = self.signals.outputs if len(self.signals.outputs) > 1 else ("",)
        lines = zip(self.coherence.reshape(len(w), -1).T, names, strict=True)
        series = [Series(w, coherence, name) for coherence, name in lines]
        last = [
            Panel(series, panel.x_label, "Coherence", log_x=True, y_limits=(0, 1.05))
            for panel in bode.rows[-1]
        ]
        rows = [list(map(_unlabelled, row)) for row in bode.rows]
        return replace(bode, title="Frequency response from the spectra", rows=[*rows, last])


def _unlabelled(panel: Panel) -> Panel:
    """Its line is no model's, and the frequencies are named further down."""
    *others, own = panel.series
    return replace(panel, x_label="", series=[*others, replace(own, label="")])
