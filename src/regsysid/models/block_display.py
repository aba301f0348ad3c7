"""A block-oriented model in words and pictures."""

from numbers import Integral

import numpy as np

from regsysid._charts import Chart, Panel, Series, labelled
from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.data.signals import counted
from regsysid.dynamics.blocks import structure_name
from regsysid.models.block import BlockModel
from regsysid.models.description import Description, Quantity

_PLACES = {
    "input": "before the dynamics",
    "middle": "between two linear parts",
    "loop": "in a feedback loop",
    "output": "after the dynamics",
    "general": "connected throughout",
}


def describe(model: BlockModel) -> Description:
    """The equations, where each curve sits, and the size of the errors."""
    name, lags = structure_name(model.roles), model.lags.tolist()
    title = f"{name[0].upper()}{name[1:]} model with {counted(model.order, 'state')}"
    u = "u(t−d)" if any(lags) else "u(t)"
    equations = [f"[z(t); x(t+1); y(t)] = M·[w(t); x(t); {u}; 1]"]
    equations += [f"d = {lags} samples, one for each input"] * any(lags)
    for i, (role, curve) in enumerate(zip(model.roles, model.system.curves, strict=True)):
        z, w = (name for name, *_ in _ends(model, i))
        equations.append(f"{w} = f{i + 1}({z}), {_PLACES[role]}: {' + '.join(curve.shapes)}")
    quantities = [
        Quantity(f"{what} of {name}", float(np.sqrt(covariance[k, k])), unit=unit)
        for k, (name, unit) in enumerate(
            zip(model.outputs, model.signals.output_units, strict=True)
        )
        for what, covariance in (
            ("Free-run error", model.error_covariance),
            ("One-step error", model.noise_covariance),
        )
    ]
    return Description(title, equations, quantities)


def curve_points(model: BlockModel, index: int) -> tuple[Array, Array]:
    """z and f(z), each in the units of the input or output that it is."""
    if not isinstance(index, Integral) or not 0 <= index < len(model.roles):
        raise EstimationError(
            f"The model has {counted(len(model.roles), 'curve')}, counted from 0. "
            f"There is no curve {index!r}."
        )
    z = np.linspace(*model.ranges[:, index], 400)
    (*_, z_mean, z_scale), (*_, w_mean, w_scale) = _ends(model, index)
    return z_mean + z_scale * z, w_mean + w_scale * model.system.curves[index](z)


def curves_chart(model: BlockModel) -> Chart:
    """One panel a curve."""
    panels = []
    for i, role in enumerate(model.roles):
        labels = (labelled(name, unit) for name, unit, *_ in _ends(model, i))
        title = f"f{i + 1}, {_PLACES[role]}"
        panels.append(Panel([Series(*curve_points(model, i))], next(labels), next(labels), title))
    caption = (
        "Each curve is drawn over the range that the record covered. A hidden signal's scale and "
        "offset are arbitrary. In a loop, so is a straight line added to the curve."
    )
    return Chart("Static curves", [panels], caption)


def _ends(model: BlockModel, index: int) -> list[tuple[str, str, float, float]]:
    """The name, unit, offset and scale of what goes into a curve and of what comes out."""
    system, signals, ny = model.system, model.signals, len(model.y0)
    ends = [(f"z{index + 1}", "", 0.0, 1.0), (f"w{index + 1}", "", 0.0, 1.0)]
    if model.roles[index] == "input":
        j = int(np.argmax(system.matrix[index, system.inputs]))
        ends[0] = model.inputs[j], signals.input_units[j], model.mean[ny + j], model.scale[ny + j]
    if model.roles[index] == "output":
        rows = system.matrix[system.outputs]
        k = int(np.argmax(rows[:, index]))
        offset = model.mean[k] + model.scale[k] * rows[k, -1]
        ends[1] = model.outputs[k], signals.output_units[k], offset, model.scale[k]
    return ends
