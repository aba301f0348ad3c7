"""The chart of a record."""

from dataclasses import replace
from typing import TYPE_CHECKING

from regsysid._charts import Chart, Panel, Series, in_sequence, labelled

if TYPE_CHECKING:
    from regsysid.data.data import Data


def record_chart(data: "Data") -> Chart:
    """A panel for each output, and then for each input."""
    signals, times = data.signals, [part.time for part in data.experiments]
    (time, u), (_, y) = (in_sequence(times, runs) for runs in zip(*data.arrays, strict=True))
    outputs = zip(y.T, map(labelled, data.outputs, signals.output_units), strict=True)
    inputs = zip(u.T, map(labelled, data.inputs, signals.input_units), strict=True)
    panels = [Panel([Series(time, x)], "", name, "Output") for x, name in outputs]
    panels += [
        Panel([Series(time, x, "", "steps", colour=2)], "", name, "Input") for x, name in inputs
    ]
    panels[-1] = replace(panels[-1], x_label=labelled("Time", signals.time_unit))
    return Chart("The record", [[panel] for panel in panels])
