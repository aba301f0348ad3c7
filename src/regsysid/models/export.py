"""A linear system in other libraries' terms."""

from typing import Any

import numpy as np

from regsysid._extras import python_control
from regsysid._types import Array
from regsysid.data.signals import Signals
from regsysid.dynamics.form import Form
from regsysid.dynamics.polynomials import Polynomials


def to_control(system: Form, signals: Signals) -> Any:
    """G as a python-control system."""
    control, parts = python_control(), _parts(system)
    build = control.tf if len(parts) == 2 else control.ss
    return build(*parts, float(signals.dt), **_names(signals))


def to_scipy(system: Form, signals: Signals) -> Any:
    """G as a SciPy system."""
    from scipy.signal import dlti

    parts = _parts(system)
    # SciPy drops a numerator's leading coefficients below 1e-14, whatever their units.
    if len(parts) == 2 and abs(parts[0][0]) < 1e-13:
        parts = _parts(system.plant())
    return dlti(*parts, dt=float(signals.dt))


def _parts(system: Form) -> tuple[Array, ...]:
    """The numerator and denominator in powers of z for one channel of polynomials, else A to D."""
    if isinstance(system, Polynomials) and system.shape == (1, 1) and system.b.any():
        above, below = system.b.ravel(), np.convolve(system.a.ravel(), system.f.ravel())
        above, below = np.trim_zeros(above, "b"), np.trim_zeros(below, "b")
        length = max(len(above), len(below))
        above, below = (np.pad(p, (0, length - len(p))) for p in (above, below))
        return np.trim_zeros(above, "f"), below
    plant = system.plant()
    plant = plant.with_lags(0 * plant.lags)
    return tuple(np.array(part) for part in (plant.A, plant.B, plant.C, plant.D))


def _names(signals: Signals) -> dict[str, list[str]]:
    """Signal names as python-control wants them: without dots, and all different."""
    names: list[str] = []
    for name in (*signals.inputs, *signals.outputs):
        name = name.replace(".", "_")
        while not name or name in names:
            name += "_"
        names.append(name)
    return {"inputs": names[: len(signals.inputs)], "outputs": names[len(signals.inputs) :]}
