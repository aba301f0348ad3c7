"""A frequency response that comes from the data's spectra, without a model."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from regsysid._types import Array
from regsysid.models.responses import FrequencyResponse

if TYPE_CHECKING:
    from regsysid._charts import Chart


@dataclass(frozen=True, eq=False, kw_only=True)
class Spectrum(FrequencyResponse):
    """A frequency response with, for each output, (n,) or (n, outputs):

    Attributes:
        coherence: The share of the output's power that the inputs explain linearly, from 0 to 1.
        noise_spectrum: The power that they don't. White noise of variance σ² has σ² throughout.
    """

    coherence: Array
    noise_spectrum: Array

    def chart(self, spectrum: Any = None) -> "Chart":
        """What ``plot`` draws: a Bode plot, with the coherence below it."""
        from regsysid._charts import Panel, Series

        bode, w = super().chart(spectrum), self.frequency
        rows = [
            [
                replace(
                    panel,
                    x_label="",
                    series=[*panel.series[:-1], replace(panel.series[-1], label="")],
                )
                for panel in row
            ]
            for row in bode.rows
        ]
        names = self.signals.outputs if len(self.signals.outputs) > 1 else ("",)
        series = [
            Series(w, c, name)
            for c, name in zip(self.coherence.reshape(len(w), -1).T, names, strict=True)
        ]
        last = [
            Panel(series, panel.x_label, "Coherence", log_x=True, y_limits=(0, 1.05))
            for panel in bode.rows[-1]
        ]
        return replace(bode, title="Frequency response from the spectra", rows=[*rows, last])
