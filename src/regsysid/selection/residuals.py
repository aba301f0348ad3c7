"""What a model leaves unexplained: is it white, and is it independent of the inputs?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import chdtrc, ndtr

from regsysid._blocks import blocks
from regsysid._charts import Chart, Panel, Series
from regsysid._errors import whole_number
from regsysid._text import Table, escaped, number, spoken
from regsysid._threads import single_threaded
from regsysid._types import Array, Mask
from regsysid._variation import Variation
from regsysid.data.data import Data
from regsysid.data.signals import Signals
from regsysid.models.model import Model, as_returned, per_experiment
from regsysid.selection.compare import check_pairing

LEVEL = 0.01
"""How often a test fails for a model that is right."""
_Z99 = 2.5758293035489004
_READING = (
    "Errors that are not white leave the noise model to improve. Errors that depend on past inputs "
    "leave dynamics unmodelled. Dependence on future inputs points to feedback."
)


@dataclass(frozen=True, eq=False, repr=False)
class Residuals:
    """The one-step prediction errors e of a model on a record, and tests on them at 99 %.

    Attributes:
        signals: The model's channels.
        errors: Shaped like ``data.y``.
        samples: How many of each output are not missing.
        lags: From −n to n.
        autocorrelation: Of e(t) with e(t − lag), as (lags, outputs).
        cross_correlation: Of e(t) with u(t − lag), as (lags, outputs, inputs).
        cross_std: Its deviation if e and u are independent, (outputs, inputs). By Bartlett's
            formula, its square is Σₖ rₑ(k)·rᵤ(k) / N.
    """

    signals: Signals
    errors: Any
    samples: Array
    lags: Array
    autocorrelation: Array
    cross_correlation: Array
    cross_std: Array

    @property
    def whiteness(self) -> Array:
        """For each output, the p-value of Ljung and Box's N(N + 2) Σₖ rₑ(k)² / (N − k)."""
        lags, r = self.lags[self.lags > 0, None], self.autocorrelation[self.lags > 0]
        n = self.samples
        return chdtrc(len(r), n * (n + 2) * np.sum(r**2 / np.maximum(n - lags, 1), axis=0))

    @property
    def white(self) -> Mask:
        """Whether each output's errors pass as white."""
        return self.whiteness > LEVEL

    @property
    def independent(self) -> Mask:
        """Whether each output's errors pass as independent of present and past inputs."""
        return self._independence(self.lags >= 0) > LEVEL

    @property
    def feedback(self) -> Mask:
        """Whether each output's errors move later inputs, as they do in a closed loop."""
        return self._independence(self.lags < 0) <= LEVEL

    def _independence(self, chosen: Mask) -> Array:
        """The p-value of the largest correlation, with Bonferroni's allowance for their number."""
        scores = np.abs(self.cross_correlation[chosen]) / self.cross_std
        return 2 * ndtr(-scores.max(axis=(0, 2), initial=0)) * max(scores[:, 0].size, 1)

    def table(self) -> Table:
        """The outcome of each test, for each output."""
        largest = np.abs(self.cross_correlation[self.lags >= 0]).max(axis=(0, 2), initial=0)
        columns = (self.white, self.independent, [number(r, 2) for r in largest], self.feedback)
        return Table(
            ("Output", "White", "Independent of past inputs", "Largest correlation", "Feedback"),
            list(zip(self.signals.outputs, *columns, strict=True)),
        )

    def chart(self) -> Chart:
        """A row for each output: its errors against themselves, then against each input."""
        ahead, rows = self.lags > 0, []
        for i, output in enumerate(self.signals.outputs):
            r, std = self.autocorrelation[ahead, i], 1 / np.sqrt(self.samples[i])
            row = [_panel(f"Error of {spoken(output, 'output')}", self.lags[ahead], r, std)]
            for j, name in enumerate(self.signals.inputs):
                r = self.cross_correlation[:, i, j]
                row.append(
                    _panel(f"… with {spoken(name, 'input')}", self.lags, r, self.cross_std[i, j])
                )
            rows.append(row)
        caption = f"By chance, 99 % of the correlations lie in the shaded band. {_READING}"
        return Chart("Correlations of the one-step errors", rows, caption)

    def plot(self, axes: Any = None) -> Any:
        """Draw the chart with Matplotlib, and return the figure."""
        return self.chart().plot(axes)

    def __repr__(self) -> str:
        return f"Tests at 99 % on the one-step errors\n{self.table()}"

    def _repr_html_(self) -> str:
        return f"{self.table().html()}<p>{escaped(_READING)}</p>"


@single_threaded
def residuals(
    data: Data, model: Model, lags: int = 25, start: str | Data = "estimate"
) -> Residuals:
    """Test a model's one-step errors. Missing samples are left out.

    Args:
        data: The record; one that was held back gives the stricter test.
        model: Of any kind.
        lags: How far to look each way. A short record gets at most a quarter of its length.
        start: How the first state is set, as for ``compare``.
    """
    check_pairing("residuals", data, [model])
    inputs, outputs = zip(*model.arrays(data), strict=True)
    reach = max(min(whole_number("lags", lags, 1), max(map(len, outputs)) // 4), 1)
    predicted = per_experiment(model.predict(data, 1, start))
    errors = [np.subtract(y, guess, out=guess) for y, guess in zip(outputs, predicted, strict=True)]

    count, (e, u) = len(model.outputs), (Variation.of(runs) for runs in (errors, inputs))
    runs = zip(errors, inputs, strict=True)
    r = np.sum([_correlations([(x, e), (v, u)], reach) for x, v in runs], axis=0)
    r = np.concatenate([r[:0:-1].swapaxes(1, 2), r])
    own, samples = r.diagonal(axis1=1, axis2=2), np.maximum(e.count, 1.0)
    colouring = own[:, :count].T @ own[:, count:]
    return Residuals(
        model.signals,
        as_returned(errors),
        samples,
        np.arange(-reach, reach + 1.0),
        own[:, :count],
        r[:, :count, count:],
        np.sqrt(np.maximum(colouring, 1) / samples[:, None]),
    )


def _correlations(signals: list[tuple[Array, Variation]], reach: int) -> Array:
    """Σₜ x(t) x(t − lag)ᵀ up to ``reach``, where x is all the signals, centred and of unit norm."""
    channels, total = sum(x.shape[1] for x, _ in signals), 0
    parts = blocks(len(signals[0][0]), 4 * channels, least=4 * reach)
    size = next_fast_len(parts[0].stop + 2 * reach, real=True)
    for rows in parts:
        early = min(rows.start, reach)
        window = np.vstack([m.standardized(x[rows.start - early : rows.stop]) for x, m in signals])
        whole = rfft(window, size).conj()
        window[:, :early] = 0
        total += rfft(window, size)[:, None] * whole
    return irfft(total, size)[..., : reach + 1].transpose(2, 0, 1)


def _panel(title: str, lags: Array, correlation: Array, std: float) -> Panel:
    edge = np.full(len(lags), _Z99 * std)
    series = Series(lags, correlation, style="stems", band=(-edge, edge))
    return Panel([series], "Lag (samples)", title=title)
