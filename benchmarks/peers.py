"""Other libraries' calls that do the work of ours in ``operations``, on the same records."""

from functools import partial

import control
import llsi
import numpy as np
import pysib
from impulseest import impulseest
from scipy.signal import dlsim
from sippy_unipi import system_identification


def peers(name, model):
    """By library, a function that takes a record and gives the call to time.

    Args:
        name: That of our operation.
        model: The linear model whose methods are timed. Most peers take one channel only.
    """
    channels = len(model.inputs)
    each, square = [4] * channels, np.ones((channels, channels), int)
    arx_orders = [each, (4 * square).tolist(), (0 * square).tolist()]

    def of(call):
        return lambda data: partial(call, np.array(data.u), np.array(data.y))

    def by_llsi(order, method):
        def call(u, y):
            return llsi.sysid(llsi.SysIdData(Ts=1.0, u=u, y=y), "y", "u", order, method=method)

        return call

    def by_sippy(method, **options):
        return lambda u, y: system_identification(y.T, u.T, method, **options)

    scipy_system, control_system = model.to_scipy(), model.to_control()
    found = {
        "arx, least squares": {
            "SIPPY": by_sippy("ARX", ARX_orders=arx_orders if channels > 1 else [4, 4, 0])
        },
        "state_space, subspace": {"SIPPY": by_sippy("N4SID", SS_fixed_order=3 * channels)},
        "linear simulate": {
            "SciPy": lambda u, _: dlsim(scipy_system, u),
            "python-control": lambda u, _: control.forced_response(control_system, U=u.T),
        },
    }.get(name, {})
    if channels == 1:
        parts = {letter: getattr(model, letter.lower()) for letter in "ABCDF"}
        found |= {
            "fir": {"impulseest": lambda u, y: impulseest(u, y, min(len(u) // 2, 100), "TC")},
            "arx, least squares": {
                "pysib": lambda u, y: pysib.arx(u, y, 4, 4, 1),
                "llsi": by_llsi((4, 4, 1), "arx"),
            },
            "oe": {"pysib": lambda u, y: pysib.oe(u, y, 2, 2, 1)},
            "armax": {"pysib": lambda u, y: pysib.armax(u, y, 2, 2, 2, 1)},
            "bj": {"pysib": lambda u, y: pysib.bj(u, y, 2, 1, 1, 2, 1)},
            "state_space, subspace": {"llsi": by_llsi(3, "n4sid")},
            "linear simulate": {"pysib": lambda u, _: pysib.simulate(u, parts)},
            "linear predict": {"pysib": lambda u, y: pysib.predict(u, y, parts)},
        }.get(name, {})
    return {library: of(call) for library, call in found.items()}
