"""A model as an engineer would write it, at the prompt and in a notebook."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from regsysid._charts import labelled
from regsysid._text import Table, cell, escaped, number, per, printable, superscript, uncertain
from regsysid._types import Array
from regsysid.data.signals import counted
from regsysid.dynamics.polynomials import Polynomials
from regsysid.dynamics.statespace import StateSpace
from regsysid.models.description import Description
from regsysid.models.fit_report import FitReport
from regsysid.models.linear import LinearModel
from regsysid.models.model import Model

_TERMS = 6
"""Of a polynomial, and rows or columns of a matrix, that are written out."""
_LINES = 12
"""Polynomials of a model that are written out."""


def text(model: Model) -> str:
    """Lines of plain text."""
    description = model.describe()
    lines = [description.title, _channels(model), ""]
    lines += [f"  {line}".rstrip() for line in description.equations]
    parts = ["\n".join(map(printable, lines)).rstrip(), *map(str, _tables(model, description))]
    return "\n\n".join([*parts, "\n".join(map(printable, _remarks(model)))])


def html(model: Model) -> str:
    """The same for a notebook."""
    description = model.describe()
    equations = "\n".join(map(escaped, description.equations))
    return (
        f"<div><p><b>{escaped(description.title)}</b><br>{escaped(_channels(model))}</p>"
        f"<pre>{equations}</pre>{''.join(table.html() for table in _tables(model, description))}"
        f"<p>{'<br>'.join(map(escaped, _remarks(model)))}</p></div>"
    )


def report_text(report: FitReport) -> str:
    """How a model was fitted, with the table of what else was tried."""
    lines = [f"{report.method}, fitted on {counted(report.samples, 'sample')}"]
    if report.iterations or not report.converged:
        ending = "Converged" if report.converged else "Not converged"
        lines.append(f"{ending} after {counted(report.iterations, 'iteration')}")
    for name in ("orders", "hyperparameters", "scores", "findings"):
        if values := getattr(report, name):
            lines.append(f"{name.capitalize()}: {cell(values)}")
    lines += [*report.notes, *(f"Warning: {warning}" for warning in report.warnings)]
    tried = f"\n\n{Table.of(report.candidates)}" if report.candidates else ""
    return "\n".join(map(printable, lines)) + tried


def describe_linear(model: LinearModel) -> Description:
    """A linear model in the form in which it was estimated."""
    system, report = model.system, model.report
    title = f"{report.method[:1].upper()}{report.method[1:]} model"
    if orders := {name: n for name, n in report.orders.items() if np.size(n) <= 4}:
        title += f" ({cell(orders)})"
    if isinstance(system, Polynomials):
        return Description(title, _polynomial_lines(system))
    plant, whole = model.plant, model.innovations_form
    if plant.order == whole.order:
        return Description(title, _state_space_lines(whole))
    # The noise has states of its own, as after a reduction, and they would bury the plant's.
    if system.shape == (1, 1):
        lines = ["y(t) = B(q)/A(q) u(t) + H(q) e(t)"]
        lines += [f"B(q) = {_polynomial(model.b)}", f"A(q) = {_polynomial(model.a)}"]
    else:
        lines = [line.replace("+ e(t)", "+ H(q) e(t)") for line in _state_space_lines(plant)]
    return Description(title, [*lines, f"H(q): a noise model of order {whole.noise().order}"])


def _channels(model: Model) -> str:
    signals = model.signals
    inputs = ", ".join(map(labelled, signals.inputs, signals.input_units))
    outputs = ", ".join(map(labelled, signals.outputs, signals.output_units))
    timed = signals.time_unit == "s" or model.dt != 1
    sampling = f"dt = {model.dt:.6g} {signals.time_unit}" if timed else "time in samples"
    return f"{inputs} → {outputs}; {sampling}"


def _tables(model: Model, description: Description) -> Iterator[Table]:
    """A model's own figures or, of a linear one that has none, its gains and delays."""
    if description.quantities:
        own = [(quantity.name, str(quantity)) for quantity in description.quantities]
        yield Table(("Quantity", "Value ± one standard deviation"), own)
    elif isinstance(model, LinearModel):
        signals, shape, rows = model.signals, model.system.shape, []
        gain, std, delay = (np.reshape(x, shape) for x in (model.gain, model.gain_std, model.delay))
        for i, j in np.ndindex(shape):
            unit = per(signals.output_units[i], signals.input_units[j])
            figures = (
                uncertain(float(gain[i, j]), float(std[i, j]), unit),
                uncertain(float(delay[i, j]), unit=signals.time_unit),
            )
            rows.append((signals.inputs[j], signals.outputs[i], *figures))
        yield Table(("From", "To", "Gain", "Delay"), rows)


def _remarks(model: Model) -> list[str]:
    point = {"u0": np.squeeze(model.u0), "y0": np.squeeze(model.y0)}
    return [
        f"Operating point: {cell(point)}",
        f"Fitted on {counted(model.report.samples, 'sample')}; model.report says how.",
        *(f"Warning: {warning}" for warning in model.report.warnings),
    ]


def _polynomial_lines(system: Polynomials) -> list[str]:
    used = [name for name in "abfcd" if name == "b" or getattr(system, name)[..., 1:].any()]

    def fraction(above: str, below: str) -> str:
        top = f"{above.upper()}(q)" if above in used else "1"
        return f"{top}/{below.upper()}(q) " if below in used else f"{top} " * (above in used)

    lines = [f"{fraction('a', '')}y(t) = {fraction('b', 'f')}u(t) + {fraction('c', 'd')}e(t)"]
    parts = {name.upper(): getattr(system, name) for name in used}
    if sum(part[..., 0].size for part in parts.values()) > _LINES:
        return lines + [
            f"{name}(q): {' × '.join(map(str, part.shape[:-1]))} polynomials, "
            f"up to {_power(part.shape[-1] - 1) or '1'}"
            for name, part in parts.items()
        ]
    return lines + [
        f"{name}{''.join(str(k + 1) for k in channel) * (part[..., 0].size > 1)}(q) = "
        + _polynomial(part[channel])
        for name, part in parts.items()
        for channel in np.ndindex(part.shape[:-1])
    ]


def _polynomial(coefficients: Array) -> str:
    lags = np.flatnonzero(coefficients).tolist()
    shown = lags if len(lags) <= _TERMS else [*lags[:3], lags[-1]]
    terms = [
        f"{'−' if coefficients[k] < 0 else '+'} {number(abs(coefficients[k]))} {_power(k)}".rstrip()
        for k in shown
    ]
    if len(shown) < len(lags):
        terms.insert(-1, "+ …")
    line = " ".join(terms)
    return "−" + line[2:] if line.startswith("−") else line[2:] or "0"


def _power(lag: int) -> str:
    return "q" + superscript(-lag) if lag else ""


def _state_space_lines(system: StateSpace) -> list[str]:
    lags = system.lags.tolist()
    u = "u(t)" if not any(lags) else f"u(t−{lags[0]})" if len(set(lags)) == 1 else "u(t−d)"
    noisy, direct = system.K.any(), system.D.any()
    lines = [
        f"x(t+1) = A x(t) + B {u}" + " + K e(t)" * bool(noisy),
        "y(t)   = C x(t)" + f" + D {u}" * bool(direct) + " + e(t)",
    ]
    if len(set(lags)) > 1:
        lines.append(f"d = {cell(lags)} samples, one for each input")
    if max(system.order, *system.shape) > _TERMS:
        poles = [_complex(pole) for pole in system.poles if pole.imag >= 0]
        listed = ", ".join(poles[:4]) + ", …" * (len(poles) > 4)
        return [*lines, f"{counted(system.order, 'state')}, with poles at z = {listed}"]
    for name in "ABC" + "D" * bool(direct) + "K" * bool(noisy):
        lines += _matrix(name, getattr(system, name))
    return lines


def _matrix(name: str, matrix: Array) -> list[str]:
    cells = [[number(value) for value in row] for row in matrix]
    width = max((len(value) for row in cells for value in row), default=0)
    rows = ["[" + "  ".join(value.rjust(width) for value in row) + "]" for row in cells]
    return [("    " if k else f"{name} = ") + row for k, row in enumerate(rows)]


def _complex(pole: Any) -> str:
    return number(pole.real) + f" ± {number(pole.imag)}j" * bool(pole.imag)
