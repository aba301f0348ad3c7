"""Models beside a record: how closely each follows it, and under what conditions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from regsysid._blocks import blocks
from regsysid._charts import Chart, Panel, Series, in_sequence, labelled
from regsysid._errors import DataError, EstimationError
from regsysid._text import Table, escaped, percent, spoken
from regsysid._types import Array
from regsysid._variation import Variation
from regsysid.data.data import Data
from regsysid.data.fingerprint import fitted_share
from regsysid.models.model import Model, per_experiment

_STATES = {
    "estimate": 'The first state is estimated from these samples (start="estimate").',
    "steady": 'The run starts in the steady state for the first input (start="steady").',
    "zero": 'The run starts at rest about the operating point (start="zero").',
}
_FROM_PAST = "The first state is set by the samples just before these."


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """How closely some models follow one record. It prints as a table.

    Attributes:
        data: The record.
        names: One for each model.
        fit: 100·(1 − ‖y − ŷ‖ / ‖y − ȳ‖), as (models, outputs). NaN for an output that is constant.
        rmse: The root mean square of y − ŷ, in the outputs' units, as (models, outputs).
        outputs: Each model's ŷ, shaped like ``data.y``.
        samples: For each model, whether the record was "held back" from its fit, "fitted",
            "partly fitted", or "not known" to be either.
        steps: How far ahead the models predict; None in a free run.
        state: How the first state was set, in a sentence.
    """

    data: Data
    names: tuple[str, ...]
    fit: Array
    rmse: Array
    outputs: tuple[Any, ...]
    samples: tuple[str, ...]
    steps: int | None
    state: str

    @property
    def kind(self) -> str:
        """Either "free run" or such as "5-step prediction"."""
        return "free run" if self.steps is None else f"{self.steps}-step prediction"

    def rows(self) -> list[dict[str, Any]]:
        """One mapping for each model and output, ready for a dataframe or for JSON."""
        return [
            {
                "model": name,
                "output": output,
                "fit": float(self.fit[m, i]),
                "rmse": float(self.rmse[m, i]),
                "kind": self.kind,
                "samples": self.samples[m],
            }
            for m, name in enumerate(self.names)
            for i, output in enumerate(self.data.outputs)
        ]

    def table(self) -> Table:
        """The rows as people read them."""
        rows = [list({**row, "fit": percent(row["fit"])}.values()) for row in self.rows()]
        return Table(("Model", "Output", "Fit", "RMSE", "Kind", "Samples"), rows)

    def chart(self) -> Chart:
        """Each measured output, under what the models make of it."""
        signals, times = self.data.signals, [part.time for part in self.data.experiments]
        time, measured = in_sequence(times, [y for _, y in self.data.arrays])
        runs = [in_sequence(times, per_experiment(output))[1] for output in self.outputs]
        rows = []
        for i, (name, unit) in enumerate(zip(self.data.outputs, signals.output_units, strict=True)):
            series = [Series(time, measured[:, i], "Measured", measured=True)]
            series += [Series(time, y[:, i], n) for n, y in zip(self.names, runs, strict=True)]
            x_label = labelled("Time", signals.time_unit) * (i == len(self.data.outputs) - 1)
            title = "Fit " + ", ".join(map(percent, self.fit[:, i]))
            rows.append([Panel(series, x_label, labelled(spoken(name, "output"), unit), title)])
        samples = ", ".join(dict.fromkeys(self.samples))
        return Chart(f"{self.kind.capitalize()} (samples: {samples})", rows, self.state)

    def plot(self, axes: Any = None) -> Any:
        """Draw the chart with Matplotlib, and return the figure."""
        return self.chart().plot(axes)

    def __repr__(self) -> str:
        return f"{self.table()}\n{self.state}"

    def _repr_html_(self) -> str:
        return f"{self.table().html()}<p>{escaped(self.state)}</p>"


def compare(
    data: Data,
    *models: Model,
    steps: int | None = None,
    start: str | Data = "estimate",
    names: Sequence[str] | None = None,
    held_back: bool | None = None,
) -> Comparison:
    """Score models of any kind on a record. Missing samples are not scored.

    Args:
        data: The record.
        *models: One or more.
        steps: Predict so many samples ahead, instead of running free.
        start: "estimate" fits the first state of each experiment, as MATLAB's ``compare`` does.
            "steady" gives what ``model.simulate(data.u)`` gives. Also "zero", or the ``Data``
            just before this one.
        names: One for each model; by default their methods.
        held_back: Whether the models were fitted without these samples. By default they are
            recognized, unless they have been filtered or rescaled since.
    """
    check_pairing("compare", data, models)
    if names is not None and (isinstance(names, str) or len(names) != len(models)):
        raise EstimationError(f"names should list {len(models)}, one for each model.")
    outputs = [
        model.free_run(data, start) if steps is None else model.predict(data, steps, start)
        for model in models
    ]
    outputs = [_in_order_of(data, model, y) for model, y in zip(models, outputs, strict=True)]
    measured = [y for _, y in data.arrays]
    variation = Variation.of(measured)
    errors = np.array([_squared_error(measured, per_experiment(y)) for y in outputs])
    with np.errstate(all="ignore"):
        fit = np.where(variation.varies, 100 * (1 - np.sqrt(errors / variation.spread)), np.nan)
        rmse = np.sqrt(errors / variation.count)
    return Comparison(
        data,
        _methods(models) if names is None else tuple(map(str, names)),
        fit,
        rmse,
        tuple(outputs),
        tuple(_samples(data, model, held_back) for model in models),
        steps,
        _STATES[start] if isinstance(start, str) else _FROM_PAST,
    )


def check_pairing(function: str, data: object, models: Sequence[object]) -> None:
    """Refuse arguments that are not a record followed by models."""
    if not (isinstance(data, Data) and models and all(isinstance(m, Model) for m in models)):
        raise DataError(f"Pass a Data first and then the model: rs.{function}(data, model).")


def _in_order_of(data: Data, model: Model, y: Any) -> Any:
    """A model matches channels by name, and answers in its own order."""
    if data.outputs == model.outputs or sorted(set(data.outputs)) != sorted(model.outputs):
        return y
    order = [model.outputs.index(name) for name in data.outputs]
    return [run[:, order] for run in y] if isinstance(y, list) else y[:, order]


@np.errstate(all="ignore")
def _squared_error(measured: list[Array], modelled: list[Array]) -> Array:
    """Over the measured samples of each output. A run that overflows is infinitely wrong."""
    total = np.zeros(measured[0].shape[1])
    for y, run in zip(measured, modelled, strict=True):
        for rows in blocks(*y.shape):
            errors = y[rows] - run[rows]
            errors[np.isnan(y[rows])] = 0
            total += np.einsum("ti,ti->i", errors, errors)
    return np.where(np.isnan(total), np.inf, total)


def _methods(models: Sequence[Model]) -> tuple[str, ...]:
    methods = [model.report.method for model in models]
    counts = Counter(methods)
    return tuple(f"{name} ({k})" if counts[name] > 1 else name for k, name in enumerate(methods, 1))


def _samples(data: Data, model: Model, held_back: bool | None) -> str:
    if held_back is not None:
        return "held back" if held_back else "fitted"
    share = fitted_share(data, model.report.fingerprint, model.report.samples)
    if share is None:
        return "not known"
    return "held back" if share == 0 else "fitted" if share > 0.9 else "partly fitted"
