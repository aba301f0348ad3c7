"""The chart of a record."""

from typing import TYPE_CHECKING

import numpy as np

from regsysid._charts import Chart, Panel, Series, in_sequence, labelled

if TYPE_CHECKING:
    from regsysid.data.data import Data


def record_chart(data: "Data") -> Chart:
    """A panel for each output, and then for each input."""
    signals, runs = data.signals, [np.hstack([y, u]) for u, y in data.arrays]
    time, values = in_sequence([part.time for part in data.experiments], runs)
    names = map(labelled, data.outputs + data.inputs, signals.output_units + signals.input_units)
    rows = []
    for k, name in enumerate(names):
        x_label = labelled("Time", signals.time_unit) * (k == values.shape[1] - 1)
        if k < len(data.outputs):
            rows.append([Panel([Series(time, values[:, k])], x_label, name, "Output")])
        else:
            held = Series(time, values[:, k], style="steps", colour=2)
            rows.append([Panel([held], x_label, name, "Input")])
    return Chart("The record", rows)
