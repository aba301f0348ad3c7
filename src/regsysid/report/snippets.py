"""A linear model as code to paste into Python or MATLAB."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

import regsysid as rs
from regsysid._text import number, printable
from regsysid._types import Array

_ORDERS = (12, 24, 48)
"""A model with more states than the last is reduced to the first that keeps ``_TOLERANCE``."""
_TOLERANCE = 1e-3
_MOST_AS_FRACTION = 6
"""States past which the coefficients of a fraction lose the poles to rounding."""

_FRACTION = """\
num = {num}
den = {den}
G = signal.dlti(np.trim_zeros(num, "f"), den, dt=dt)  # or control.tf(num, den, dt)


def simulate(u):
    return y0 + signal.lfilter(num, den, np.asarray(u) - u0)"""

_MATRICES = """\
A = {A}
B = {B}
C = {C}
D = {D}
delays = {delays}  # in samples, on each input ahead of G
G = signal.dlti(A, B, C, D, dt=dt)  # or control.ss(A, B, C, D, dt)


def simulate(u):
    v = (np.reshape(u, (len(u), -1)) - u0).T
    v = [np.pad(x, (k, 0))[: len(x)] for x, k in zip(v, delays)]
    return np.squeeze(y0 + signal.dlsim(G, np.transpose(v))[1])"""


@dataclass(frozen=True)
class Snippets:
    """Code that defines G, and a remark if that G is not exactly the model's."""

    python: str
    matlab: str
    remark: str = ""


def snippets(model: "rs.LinearModel") -> Snippets:
    """One channel of low order, or in polynomials, is a fraction. All else is state space."""
    names = f"{', '.join(model.inputs)} -> {', '.join(model.outputs)}"
    comment = f"{printable(names)}, as deviations from u0 and y0"
    u0, y0 = (x.tolist() if len(x) > 1 else float(x[0]) for x in (model.u0, model.y0))
    python = f"import numpy as np\nfrom scipy import signal\n\n# {comment}\n"
    python += f"dt, u0, y0 = {model.dt}, {u0}, {y0}\n"
    matlab = f"% {comment}\ndt = {model.dt}; u0 = {u0}; y0 = {y0};\n"
    run = "\n% y = y0 + lsim(G, u - u0);"

    if isinstance(model, rs.ProcessModel) and len(model.inputs) == 1:
        above, below = (np.trim_zeros(p, "f").tolist() for p in model.to_continuous().polynomials())
        python += (
            f"Gc, dead_time = signal.lti({above}, {below}), {model.delay}  # in continuous time\n"
        )
        matlab += f"Gc = tf({above}, {below}, 'InputDelay', {model.delay});  % in continuous time\n"

    exact = model.system is model.polynomials or model.order <= _MOST_AS_FRACTION
    if exact and model.system.shape == (1, 1):
        den = np.convolve(model.a, model.f)
        size = max(len(model.b), len(den))
        parts = {
            "num": np.pad(model.b, (0, size - len(model.b))),
            "den": np.pad(den, (0, size - len(den))),
        }
        python += _FRACTION.format(**{name: _python(p) for name, p in parts.items()})
        return Snippets(python, f"{matlab}{_matlab(parts)}G = tf(num, den, dt);{run}")

    plant, remark = _small_plant(model)
    parts, delays = {name: getattr(plant, name) for name in "ABCD"}, plant.lags.tolist()
    python += _MATRICES.format(delays=delays, **{name: _python(p) for name, p in parts.items()})
    matlab += f"{_matlab(parts)}G = ss(A, B, C, D, dt, 'InputDelay', {delays});{run}"
    return Snippets(python, matlab, remark)


def _small_plant(model: "rs.LinearModel") -> tuple[Any, str]:
    if model.order <= _ORDERS[-1]:
        return model.plant, ""
    length, scale = model.plant.memory(2000), model.u_scale / model.y_scale[:, None]
    exact = model.plant.impulse(length) * scale
    for order in _ORDERS:
        plant = model.reduce(order).plant
        error = np.linalg.norm(plant.impulse(length) * scale - exact) / np.linalg.norm(exact)
        if error < _TOLERANCE:
            break
    return plant, (
        f"The code holds {plant.order} of the model's {model.order} states, after balancing. "
        f"That changes the impulse response by {number(100 * float(error), 2)} %."
    )


def _python(array: Array) -> str:
    if not array.size:
        return f"np.zeros({array.shape})"
    if array.ndim == 1:
        return f"np.array([\n{_wrapped(array, '')}\n])"
    rows = ",\n".join(f"    [{_wrapped(row, '').lstrip()}]" for row in array)
    return f"np.array([\n{rows},\n])"


def _matlab(arrays: dict[str, Array]) -> str:
    def literal(array: Array) -> str:
        if not array.size:
            return f"zeros{array.shape}"
        return "[\n" + ";\n".join(_wrapped(row, " ...") for row in np.atleast_2d(array)) + "]"

    return "".join(f"{name} = {literal(array)};\n" for name, array in arrays.items())


def _wrapped(values: Iterable[float], continued: str) -> str:
    """Numbers with every digit, as a model of high order needs them all."""
    text = ", ".join(repr(float(value)).removesuffix(".0") for value in values)
    lines = textwrap.wrap(text, 92, break_on_hyphens=False)
    return f"{continued}\n".join(f"    {line}" for line in lines)
