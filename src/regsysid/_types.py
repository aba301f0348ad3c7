"""The types of arrays, for signatures and for compiled loops."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Complex = NDArray[np.complex128]
Inexact = NDArray[np.inexact[Any]]
"""Real or complex, as the roots and eigenvalues that NumPy gives."""
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def read_only(x: Array) -> Array:
    """An array as a ``Data`` holds it, so that a loop is compiled for one type only."""
    if x.flags.writeable or not x.flags.c_contiguous:
        x = np.ascontiguousarray(x).view()
        x.flags.writeable = False
    return x
